//! Kernels, initrds and the root images that command lines name.

use nix::sys::signal::Signal;
use rackboot_lab::S3;
use serde_json::json;

use crate::fixture::*;
use crate::stand_in::{Request, Response, Storage, TLS_URL, Validator};

/// How often a file was sent.
fn downloads(site: &Site, name: &str) -> usize {
    let log = &site.services().log;
    log.iter()
        .filter(|(request, status)| request.method == "GET" && request.path.ends_with(name) && *status == 200)
        .count()
}

#[test]
fn root_images_are_copied_from_http_and_https_and_other_urls_are_left_alone() {
    let site = Site::with_bss(1, Storage::Postgres);
    ["fetched", "metal", "coreos"].into_iter().for_each(|name| site.publish(name, name));
    let [fetched, metal, coreos] = ["fetched", "metal", "coreos"].map(image_url);
    let params = format!(
        "root=live:{TLS_URL}/images/rootfs fetch={fetched} metal.server={metal} coreos.live.rootfs_url={coreos} \
        syslog=http://198.51.100.1:8081/log"
    );
    let kernel = format!("{TLS_URL}/images/vmlinuz");
    site.put_record(
        json!({"macs": [mac_of(1)], "kernel": kernel, "initrd": image_url("initrd"), "params": params}),
    );
    let mut controller = Controller::prepare(&site, "ca_cert = 'FOLDER/ca.pem'");
    controller.write("ca.pem", site.authority.pem());
    controller.daemon.launch();
    controller.sync();

    let expected = site.boot(&mac_of(1));
    assert!(site.services().requests("/log").is_empty());
    drop(site);
    controller.crash_and_restart();
    controller.assert_boots(&expected);
    assert_says(
        &controller.cmdline(1),
        "root=live:<first rootfs> fetch=<fetched> metal.server=<metal> coreos",
    );
}

#[test]
fn images_in_s3_are_copied_and_a_changed_object_is_noticed() {
    let site = Site::with_bss(1, Storage::Postgres);
    let mut controller = Controller::prepare(&site, "");
    let s3 = S3::start(&site.host, "198.51.100.1:9000");
    let put = |controller: &Controller, name: &str, content: &str| {
        controller.write("object", content);
        s3.put(&format!("compute/{name}"), &controller.daemon.path("object"));
        format!("s3://{}/compute/{name}", S3::BUCKET)
    };
    let [kernel, initrd, root] = ["vmlinuz", "initrd", "rootfs"].map(|name| put(&controller, name, name));
    let params = format!("root=live:{root}");
    site.put_record(json!({"macs": [mac_of(1)], "kernel": kernel, "initrd": initrd, "params": params}));
    let mut serve = controller.daemon.serve_command(&[]);
    controller.daemon.launch_with(serve.envs(s3.environment()).env_remove("AWS_SESSION_TOKEN"));
    controller.sync();
    let boot = controller.boot(1).unwrap();
    assert_eq!([&boot.kernel, &boot.initrds[0]], ["vmlinuz", "initrd"]);
    assert_says(&boot.cmdline, "root=live:<rootfs> ");

    put(&controller, "rootfs", "ROOTFS");
    controller.sync();
    wait_for("the new image is served", || controller.cmdline(1), |cmdline| cmdline.contains("<ROOTFS>"));
}

#[test]
fn a_poll_notices_a_changed_file_by_its_etag_or_date_and_reads_no_other() {
    for validator in [Validator::Etag, Validator::Date] {
        let site = Site::start(1);
        site.services().images.validator = validator;
        let mut controller = Controller::follow(&site, "poll_seconds = 1");
        let before = downloads(&site, "/vmlinuz");
        controller.crash_and_restart();
        site.publish("rootfs", "later rootfs");
        controller.wait_until_boots_match(&site, [1]);
        assert_says(&controller.cmdline(1), "<later rootfs>");
        assert_eq!(downloads(&site, "/vmlinuz"), before, "{validator:?}");
    }
}

#[test]
fn a_file_with_no_validator_is_read_again_at_sync_now_and_not_at_each_poll() {
    let site = Site::start(1);
    site.services().images.validator = Validator::Neither;
    let controller = Controller::follow(&site, "poll_seconds = 1");
    site.wait_for_poll();
    let (before, first) = (downloads(&site, "/vmlinuz"), site.boot(&mac_of(1)));
    site.publish("vmlinuz", "later vmlinuz");
    site.wait_for_poll();
    assert_eq!(downloads(&site, "/vmlinuz"), before);
    controller.assert_boots(&first);
    controller.sync();
    controller.wait_until_boots_match(&site, [1]);
}

/// The kernel and the initrd are both replaced, and those requests for the initrd fail that `fails` picks.
fn assert_old_revision_is_served_whole(fails: fn(&Request) -> bool) {
    let site = Site::start(1);
    let mut controller = Controller::follow(&site, "");
    let first = site.boot(&mac_of(1));
    let script = controller.get_from(&ip_of(1), "http://192.0.2.1/boot.ipxe").unwrap();
    site.services().intercept(move |request| {
        (request.path.ends_with("/initrd") && fails(request)).then(|| Response::new(503, ""))
    });
    site.publish("vmlinuz", "later vmlinuz");
    site.publish("initrd", "later initrd");
    controller.try_to_sync();
    assert_says(&controller.wait_for_trouble("FilesFetched", "FetchFailed"), "503");
    controller.assert_boots(&first);
    controller.crash_and_restart();
    controller.try_to_sync();
    controller.assert_boots(&first);

    site.services().repair();
    controller.sync();
    controller.wait_until_boots_match(&site, [1]);
    let under_way = Boot::read(&script, |url| controller.get_from(&ip_of(1), url));
    assert_eq!(under_way, first, "a boot that was under way gets other files");
}

#[test]
fn the_old_revision_is_served_whole_until_all_of_the_new_one_is_here() {
    assert_old_revision_is_served_whole(|request| request.header("range") != Some("bytes=0-0"));
}

#[test]
fn a_new_kernel_waits_while_its_initrd_cannot_be_asked_about() {
    assert_old_revision_is_served_whole(|_| true);
}

#[test]
fn a_node_keeps_its_last_boot_while_a_new_records_image_is_missing() {
    let site = Site::start(2);
    let controller = Controller::follow(&site, "");
    let first = site.boot(&mac_of(1));
    site.set_params([1], &format!("root=live:{}", image_url("unbuilt")));
    site.add_node(3);
    site.set_params([2, 3], "others-go-on");
    controller.daemon.cli("sync now");
    assert_says(&controller.wait_for_trouble("FilesFetched", "FetchFailed"), "404");
    controller.wait_until_boots_match(&site, 2..=3);
    controller.assert_boots(&first);

    site.publish("unbuilt", "built");
    controller.sync();
    controller.wait_until_boots_match(&site, [1]);
}

#[test]
fn a_node_whose_image_never_came_is_not_counted_as_able_to_boot() {
    let site = Site::start(2);
    site.set_params([2], &format!("root=live:{}", image_url("unbuilt")));
    let mut controller = Controller::prepare(&site, "");
    controller.daemon.launch();
    assert_says(&controller.wait_for_trouble("FilesFetched", "FetchFailed"), "unbuilt");
    controller.wait_until_boots_match(&site, [1]);
    let status = controller.daemon.json("status");
    assert_eq!(
        [&status["nodes"], &status["nodes_bootable"], &status["nodes_on_own_disk"]],
        [2, 1, 0],
        "{status:#}"
    );
}

#[test]
fn many_nodes_with_their_own_parameters_share_one_copy_of_each_image() {
    let site = Site::with_bss(200, Storage::Postgres);
    for number in 1..=200 {
        site.set_params([number], &format!("root=live:{} seat={number}", image_url("rootfs")));
    }
    let mut controller = Controller::follow(&site, "");
    assert_eq!(["/vmlinuz", "/initrd", "/rootfs"].map(|name| downloads(&site, name)), [1; 3]);
    controller.daemon.stop(Signal::SIGKILL);
    controller.server.cut("up0");
    controller.daemon.launch();

    for node in items(&controller.daemon.json("node list")) {
        let seat =
            format!(" seat={} xname={} ", text(&node["labels"]["nid"]), text(&node["labels"]["xname"]));
        assert_says(text(&node["next_boot"]["cmdline"]), &seat);
    }
    controller.wait_until_boots_match(&site, [1, 77, 200]);
    assert_eq!(controller.daemon.json("status")["nodes_bootable"], 200);
}
