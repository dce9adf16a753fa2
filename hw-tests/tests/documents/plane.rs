//! Documents and installs that come from a plane.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::fleet::{Controller, Site, wait_for};
use crate::installing::{KERNEL, install_state, installs, wait_for_state};
use crate::rack::*;

/// `n1` and `n2` boot `linux`. The installer `alma`, whose kernel is returned, selects nothing.
fn site_with_installer() -> (Site, Vec<u8>) {
    let (site, _) = Site::start(2);
    let kickstart = site.write("ks.cfg", "network --hostname={{ name }}\n");
    let kernel = site.set_profile(&format!("alma --install --template ks={kickstart}"));
    (site, kernel)
}

fn joined(site: &Site, token_arguments: &str) -> Controller {
    let controller = Controller::start(site);
    controller.join(&site.token(token_arguments));
    controller
}

#[test]
fn the_plane_renders_what_the_controller_serves_even_with_the_uplink_cut() {
    let (site, _) = Site::start(2);
    site.plane.cli("node set all --var key=größe:#1");
    site.write("user-data", example("yaml\n#cloud-config"));
    site.write("network", "{{ server_url }} {{ ip }}/{{ prefix }} {{ documents_url }}\n");
    site.plane.cli("profile set linux --template user-data=user-data --template network=network");
    let mut controller = site.joined_controller();
    controller.cut();
    controller.crash_and_restart();

    let n2 = controller.n(2);
    assert_eq!(parse_yaml(&n2.document("user-data"))["ssh_authorized_keys"], json!(["größe:#1"]));
    assert_eq!(site.plane.json("render n2")["cmdline"], n2.cmdline());
    for name in ["user-data", "meta-data", "network"] {
        assert_eq!(site.plane.json(&format!("render n2 {name}"))["content"], n2.document(name), "{name}");
    }

    n2.call_home();
    controller.mend();
    controller.sync();
    wait_for("the plane hears of it", || site.node("n2"), |node| node["last_event"]["kind"] == "up");
}

#[test]
fn the_plane_refuses_an_edit_that_makes_a_template_fail() {
    let (site, _) = site_with_installer();
    site.write("ks.cfg", "{{ vars.key }} {{ server }}\n");
    site.plane.cli("node set n1 --var key=k");
    assert_says(&site.plane.refusal("profile set linux --template ks=ks.cfg"), &["n2", "vars.key"]);
    site.plane.cli("node set n2 --var key=k");
    site.plane.cli("profile set linux --template ks=ks.cfg");
    assert_says(&site.plane.refusal("node set n1 --unset vars.key"), &["n1", "vars.key"]);

    site.write("busy", "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}");
    assert_says(&site.plane.refusal("profile set linux --template busy=busy"), &["busy"]);
    site.write("all.yaml", "profiles: [{ name: alma, kernel: vmlinuz }]");
    assert_says(&site.plane.refusal("apply all.yaml"), &["install"]);
}

#[test]
fn a_local_template_is_an_override_beside_the_planes() {
    let (site, _) = Site::start(1);
    let controller = site.joined_controller();
    controller.set_template("local", "the controller's");
    site.write("note", "the plane's");
    site.plane.cli("profile set linux --template note=note");
    controller.sync();
    let documents = ["local", "note"].map(|name| controller.n(1).document(name));
    assert_eq!(documents, ["the controller's", "the plane's"]);
    assert_eq!(controller.overrides(), ["profile linux changed templates.local"]);
}

#[test]
fn an_install_from_the_plane_runs_once_without_the_uplink_and_is_reported() {
    let (site, kernel) = site_with_installer();
    let mut controller = site.joined_controller();
    site.plane.cli("node install n1");
    assert_eq!(install_state(&controller.daemon, "n1"), "armed");
    wait_for_state(&site.plane, "n1", "armed");

    controller.cut();
    controller.crash_and_restart();
    assert!(controller.n(1).fetch(&controller.n(1).kernel_url()) == Some(kernel));
    assert_eq!(controller.n(1).document("ks"), "network --hostname=n1\n");
    controller.assert_does_not_install(1);
    controller.mend();
    controller.crash_and_restart();
    controller.sync();
    wait_for_state(&site.plane, "n1", "started");
    assert_eq!(installs(&site.plane), ["started n1"]);
    controller.assert_does_not_install(1);

    controller.n(1).call_home();
    wait_for_state(&site.plane, "n1", "done");
    assert_eq!(site.node("n1")["profile"], "local-disk");
    assert_eq!(controller.overrides(), [""; 0]);
    assert_eq!(controller.n(2).cmdline(), "host=n2");
}

#[test]
fn the_plane_cancels_an_install() {
    let (site, _) = site_with_installer();
    let controller = site.joined_controller();
    site.plane.cli("node install n1");
    wait_for_state(&site.plane, "n1", "armed");
    site.plane.cli("node install n1 --cancel");
    assert_eq!(controller.n(1).fetch(KERNEL), None);
    wait_for("the plane forgets it", || install_state(&site.plane, "n1"), Value::is_null);
}

#[test]
fn an_install_that_is_not_claimed_in_time_never_runs() {
    let (site, _) = site_with_installer();
    let mut controller = site.joined_controller();
    controller.cut();
    assert_says(&site.plane.refusal("node install n1 --wait 1"), &["r1"]);
    controller.mend();
    controller.crash_and_restart();
    controller.sync();
    assert_eq!(install_state(&controller.daemon, "n1"), Value::Null);
    assert_eq!(controller.n(1).fetch(KERNEL), None);
    assert_eq!(site.node("n1")["profile"], Value::Null);
    assert_eq!(controller.n(1).cmdline(), "host=n1");
}

#[test]
fn a_whole_rack_is_installed_at_once_by_an_installer_that_selects_none_of_it() {
    let (site, _) = Site::start(8);
    site.set_profile("alma --install --select role=storage");
    let mut controller = site.joined_controller();
    site.plane.cli("node install all");
    assert_eq!(installs(&controller.daemon), ["armed n[1-8]"]);
    assert_eq!(site.node("n8")["profile"], "local-disk");
    site.plane.cli("node set n1 --label later=yes");
    controller.sync();
    assert_eq!(controller.overrides(), [""; 0]);
    assert_eq!(controller.daemon.json("node show n1")["labels"]["later"], "yes");

    // A restart reports the outcome again, which must not bring the pin back.
    site.plane.cli("node set n2 --unset profile");
    controller.crash_and_restart();
    controller.sync();
    assert_eq!(site.node("n2")["profile"], Value::Null);
}

#[test]
fn an_install_from_the_plane_replaces_no_local_pin_and_changes_nothing() {
    let (site, _) = site_with_installer();
    let controller = site.joined_controller();
    controller.daemon.cli("node set n1 --profile linux");
    assert_says(&site.plane.refusal("node install all"), &["n1", "overridden"]);
    assert_eq!(installs(&controller.daemon), [""; 0]);
    assert_eq!([1, 2].map(|number| controller.n(number).cmdline()), ["host=n1", "host=n2"]);
    assert_eq!(site.node("n2")["profile"], Value::Null);
    assert_says(&site.plane.refusal("render n1"), &["overrides n1"]);
}

#[test]
fn a_controller_that_is_no_longer_the_primary_is_disarmed() {
    let (site, _) = site_with_installer();
    let first = site.joined_controller();
    site.plane.cli("node install n1");
    let second = joined(&site, "r1");
    wait_for_state(&first.daemon, "n1", "disarmed");
    first.assert_does_not_install(1);

    site.plane.cli("node install n2");
    second.join(&site.token("r1 --secondary"));
    assert_eq!(install_state(&second.daemon, "n2"), "disarmed");
    second.assert_does_not_install(2);
}

#[test]
fn the_plane_refuses_a_template_that_needs_a_router_which_the_controller_lacks() {
    let (site, _) = Site::start(1);
    site.joined_controller().sync();
    site.write("net", "{{ router }}\n");
    assert_says(&site.plane.refusal("profile set linux --template net=net"), &["n1", "router"]);
}

#[test]
fn a_secondary_never_installs() {
    let (site, _) = site_with_installer();
    let (mut primary, secondary) = (site.joined_controller(), joined(&site, "r1 --secondary"));
    site.plane.cli("node install n1");
    secondary.sync();
    assert_eq!(install_state(&primary.daemon, "n1"), "armed");
    secondary.assert_does_not_install(1);
    assert_says(&secondary.daemon.refusal("node install n2"), &["secondary"]);

    primary.daemon.stop(Signal::SIGKILL);
    site.plane.refusal("node install n2 --wait 1");
    secondary.sync();
    assert_eq!(secondary.n(2).fetch(KERNEL), None);
}

#[test]
fn a_node_that_leaves_its_domain_is_armed_in_neither_even_when_it_returns() {
    let (site, _) = site_with_installer();
    site.add_nodes(3..=3, "r2");
    site.plane.cli("domain add r2 --select rack=r2");
    let (first, second) = (site.joined_controller(), joined(&site, "r2"));
    site.plane.cli("node install n1");
    for (rack, controller) in [("r2", &second), ("r1", &first)] {
        site.plane.cli(&format!("node set n1 --label rack={rack}"));
        wait_for("the node arrives", || controller.attempt("node show n1"), |&has_arrived| has_arrived);
        controller.sync();
        controller.assert_does_not_install(1);
        assert_ne!(install_state(&controller.daemon, "n1"), "armed");
    }
}

#[test]
fn a_board_swap_on_the_plane_disarms() {
    let (site, _) = site_with_installer();
    let controller = site.joined_controller();
    site.plane.cli("node install n1");
    site.plane.cli("node set n1 --mac 02:00:00:00:09:09");
    controller.sync();
    controller.assert_does_not_install(1);
    wait_for_state(&site.plane, "n1", "disarmed");
}

#[test]
fn a_controller_installs_on_its_own_during_an_outage() {
    let (site, kernel) = site_with_installer();
    let mut controller = site.joined_controller();
    controller.cut();
    controller.daemon.cli("node install n1");
    assert!(controller.n(1).fetch(KERNEL) == Some(kernel));
    controller.mend();
    controller.crash_and_restart();
    controller.sync();
    controller.assert_does_not_install(1);
    wait_for_state(&site.plane, "n1", "started");
}
