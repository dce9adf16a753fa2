//! Which record a node gets and what is added to it, against the boot services' own scripts.

use serde_json::{Value, json};

use crate::common::NETWORK;
use crate::fixture::*;
use crate::recordings::{exchanges, replay};
use crate::stand_in::{StandIn, Storage};

/// The first word of what each node boots, or `disk`.
fn chosen(controller: &Controller, count: u8) -> Vec<String> {
    let first_word = |boot: Boot| boot.cmdline.split(' ').next().unwrap().into();
    (1..=count).map(|number| controller.boot(number).map_or("disk".into(), first_word)).collect()
}

/// Makes the recorded site as it was at the last of `numbers`, and compares the scripts of those exchanges.
fn assert_boots_as_recorded(numbers: [usize; 4]) {
    let (mut site, exchanges) = (Site(StandIn::start()), exchanges());
    replay(&site, &exchanges[..numbers[3]]);
    site.0.listen(7070, None);
    for name in ["vmlinuz", "initramfs.img", "rootfs"] {
        site.services().images.put(&format!("/b/{name}"), name);
    }
    let mut controller = Controller::prepare(&site, "");
    site.host.add_address("down0", "172.16.0.254/32");
    controller.server.run("ip route add 172.16.0.254/32 via 198.51.100.1");
    controller.server.run("ip address flush dev prov0");
    controller.server.add_address("prov0", "172.16.0.253/24");
    controller
        .daemon
        .configure(&config("").replace("192.0.2.254", "172.16.0.252").replace("192.0.2", "172.16.0"));
    controller.daemon.launch();
    controller.sync();

    for (node, number) in (1..).zip(numbers) {
        let exchange = &exchanges[number - 1];
        assert!(text(&exchange["request"]["path"]).ends_with(&format!("mac=02:00:00:00:00:0{node}")));
        let script = text(&exchange["response"]["body_text"]).replace("172.16.0.254:8081", "172.16.0.253");
        let recorded = Boot::read(&script, |url| Some(url.rsplit_once("/b/")?.1.into()));
        let boot = || controller.boot_from(&format!("172.16.0.{node}"), "http://172.16.0.253");
        wait_for(&format!("node {node} gets {recorded:#?}"), boot, |boot| *boot == recorded);
    }
    assert_eq!(controller.names("all").len(), 4);
}

#[test]
fn nodes_get_the_recorded_scripts_of_bss_on_postgres() {
    assert_boots_as_recorded([66, 67, 68, 69]);
}

#[test]
fn nodes_get_the_recorded_scripts_of_bss_on_etcd() {
    assert_boots_as_recorded([92, 93, 94, 95]);
}

#[test]
fn bss_on_postgres_goes_by_the_mac_alone() {
    let site = Site::with_bss(7, Storage::Postgres);
    site.set_params([1, 5], "bymac");
    site.put_record(record(json!({"hosts": [xname_of(1), xname_of(2)]}), "byhost"));
    site.put_record(record(json!({"nids": [1, 3]}), "bynid"));
    site.set_params([4], "own xname=keep nid=99 BOOTIF=eth0 ds=none");
    site.set_field(5, "State", "Empty");
    site.put_record(
        json!({"macs": [mac_of(6)], "kernel": image_url("vmlinuz"), "params": "bare guid=7 oldds=1"}),
    );
    site.put_record(json!({"macs": [mac_of(7)], "params": "kernelless"}));
    let controller = Controller::follow(&site, "");

    controller.wait_until_boots_match(&site, 1..=7);
    assert_eq!(chosen(&controller, 7), ["bymac", "disk", "disk", "own", "disk", "bare", "disk"]);
    let additions =
        "xname=x1000c0s1b0n0 nid=1 BOOTIF=01-02-00-00-00-00-11 ds=nocloud-net;s=http://192.0.2.1/cloud-init";
    assert_eq!(controller.cmdline(1), format!("bymac {additions}"));
    assert!(controller.node("nid0001")["profile"].is_string(), "the node is pinned");
    assert_eq!(controller.daemon.json("status")["nodes_on_own_disk"], 4);

    site.set_params([1, 2], "changed");
    site.services().smd.component_endpoints.remove(&xname_of(2));
    controller.sync();
    assert_eq!(chosen(&controller, 2), ["changed", "changed"], "endpoints are not looked at");
}

#[test]
fn bss_on_etcd_goes_by_xname_then_mac_then_role_then_default() {
    let site = Site::with_bss(5, Storage::Etcd);
    site.set_field(4, "Role", "Storage");
    site.set_field(5, "State", "Empty");
    for (hosts, params) in [
        (json!([xname_of(1)]), "byxname"),
        (json!([mac_of(1), mac_of(2)]), "bymac"),
        (json!(["Compute"]), "byrole"),
        (json!(["Default"]), "default"),
        (json!(["Global", "Unknown-x86_64"]), "neither"),
    ] {
        site.put_record(record(json!({"hosts": hosts}), params));
    }
    let controller = Controller::follow(&site, "");
    controller.wait_until_boots_match(&site, 1..=5);
    assert_eq!(chosen(&controller, 5), ["byxname", "bymac", "byrole", "default", "disk"]);
    assert!(!controller.daemon.cli("render nid0001").contains("bss_referral_token"));
}

#[test]
fn boot_service_adds_up_matches_and_breaks_ties_by_priority_and_name() {
    let site = Site::without_boot_service(10);
    for group in ["a", "b", "c"] {
        site.services().smd.add_to_group(group, [xname_of(4)]);
    }
    site.services().smd.add_to_group("tied", [5, 6].map(xname_of));
    site.services().smd.add_to_group("urgent", [xname_of(6)]);
    site.set_field(7, "Role", "Application");
    (8..=9).for_each(|number| site.set_field(number, "Role", "Storage"));
    for (name, selectors) in [
        ("mac", json!({"macs": [mac_of(1), mac_of(3), mac_of(8), mac_of(10).to_uppercase()]})),
        ("nid", json!({"nids": [1, 2], "priority": 50})),
        ("host", json!({"hosts": [xname_of(2), xname_of(4)], "priority": 99})),
        ("nid-and-host", json!({"nids": [3], "hosts": [xname_of(3)]})),
        ("groups", json!({"groups": ["a", "b", "c"], "profile": "ignored"})),
        ("tie-b", json!({"groups": ["tied"]})),
        ("tie-a", json!({"groups": ["tied"]})),
        ("urgent", json!({"groups": ["urgent"], "priority": 1})),
        ("hostname", json!({"hosts": ["store1"]})),
        ("fallback", json!({"priority": 100})),
    ] {
        site.put_configuration(name, record(selectors, name));
    }
    let storage = json!({"xname": xname_of(9), "nid": 9, "bootMac": mac_of(9), "hostname": "store1"});
    site.services().boot_service.as_mut().unwrap().own_nodes.push(storage);
    let controller = Controller::follow(&site, "");

    controller.wait_until_boots_match(&site, 1..=10);
    let expected =
        ["mac", "nid", "nid-and-host", "groups", "tie-a", "urgent", "fallback", "disk", "hostname", "mac"];
    assert_eq!(chosen(&controller, 10), expected);
    assert_eq!(controller.cmdline(1), "mac BOOTIF=01-02-00-00-00-00-11");

    site.put_configuration("star", record(json!({"hosts": ["*"]}), "star BOOTIF=own"));
    controller.sync();
    controller.wait_until_boots_match(&site, 1..=10);
    assert_eq!(controller.cmdline(5), "star BOOTIF=own");
}

#[test]
fn auto_keeps_the_service_that_had_records_and_the_setting_overrules_it() {
    let site = Site::with_bss(1, Storage::Postgres);
    site.set_params([1], "from-bss");
    site.services().boot_service = Some(Default::default());
    let mut controller = Controller::follow(&site, "");
    assert_eq!(chosen(&controller, 1), ["from-bss"]);

    site.put_configuration("all", record(json!({}), "from-boot-service"));
    controller.crash_and_restart();
    controller.sync();
    assert_eq!(chosen(&controller, 1), ["from-bss"]);
    controller.reconfigure("boot_service = 'boot-service'");
    controller.sync();
    assert_eq!(chosen(&controller, 1), ["from-boot-service"]);
}

#[test]
fn auto_takes_boot_service_if_both_have_records() {
    let site = Site::with_bss(1, Storage::Postgres);
    site.set_params([1], "from-bss");
    site.put_configuration("all", record(json!({}), "from-boot-service"));
    let controller = Controller::follow(&site, "");
    assert_eq!(chosen(&controller, 1), ["from-boot-service"]);
    controller.reconfigure("boot_service = 'bss'");
    controller.sync();
    assert_eq!(chosen(&controller, 1), ["from-bss"]);
}

#[test]
fn with_no_boot_service_local_profiles_select_by_smds_labels() {
    let site = Site::start(2);
    site.services().smd.add_to_group("gpu", [xname_of(2)]);
    let controller = Controller::follow(&site, "boot_service = 'none'");
    controller.write("vmlinuz", "local kernel");
    controller
        .daemon
        .cli("profile set gpu --kernel vmlinuz --select group.gpu=true --cmdline {{labels.slot}}");
    assert_eq!(chosen(&controller, 2), ["disk", "x1000c0s2"]);
    assert!(site.services().requests("/boot").is_empty());
}

#[test]
fn each_service_may_have_an_address_of_its_own() {
    let site = Site::start(1);
    let base = crate::stand_in::URL;
    let mut controller = Controller::prepare(&site, "");
    let urls =
        format!("smd_url = '{base}'\nboot_url = '{base}/apis/bss/'\ncloud_init_url = '{base}/cloud-init'");
    controller.daemon.configure(&format!("{NETWORK}[openchami]\nurl = '{base}/nowhere'\n{urls}"));
    controller.daemon.launch();
    controller.sync();
    controller.assert_boots(&site.boot(&mac_of(1)));
    assert_says(&controller.document(1, "meta-data").unwrap(), "de0001");
    assert!(site.services().requests("/nowhere").is_empty());
}

#[test]
fn ipxe_settings_are_filled_in_and_a_record_that_needs_the_cloud_is_set_aside() {
    let site = Site::start(3);
    site.set_params([1], "ip=${ip}::${gateway}:${netmask}:${hostname} hw=${mac} ds=none");
    site.set_params([3], "braces={{name}} tag={%x%} note={#y#} ds=none");
    let controller = Controller::follow(&site, "");
    assert_says(
        &controller.cmdline(1),
        "ip=192.0.2.11::192.0.2.254:255.255.255.0:nid0001 hw=02:00:00:00:00:11 ",
    );
    controller.wait_until_boots_match(&site, 2..=3);

    let last_good = controller.boot(2);
    site.set_params([2], "spire_join_token=${SPIRE_JOIN_TOKEN}");
    site.set_params([1], "later");
    controller.sync();
    controller.wait_for_trouble("RecordsAccepted", "SetAside");
    let set_aside: Value = controller.sync_status()["set_aside"].clone();
    assert_says(&set_aside.to_string(), "SPIRE_JOIN_TOKEN");
    assert_eq!(controller.boot(2), last_good);
    controller.wait_until_boots_match(&site, [1, 3]);
}
