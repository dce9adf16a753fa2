//! Copies of each node's cloud-init documents.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::stand_in::{Generation, Request, TLS_URL};

const LOCAL: &str = "http://192.0.2.1/cloud-init";
const COMPUTE: &str = "## template: jinja\n#cloud-config\nfqdn: {{ ds.meta_data.hostname }}\n";
const SECRET: &str = "#cloud-config\npassword: only-for-login\n";

/// Three nodes, of which the second is also in the group `login`.
fn legacy_site() -> Site {
    let site = Site::start(3);
    site.services().smd.add_to_group("login", [xname_of(2)]);
    site.services().smd.add_to_group("fileless", [xname_of(1)]);
    let files = [("compute".into(), COMPUTE.into()), ("login".into(), SECRET.into())];
    site.services().cloud_init.group_files.extend(files);
    site
}

fn metadata_service_site() -> Site {
    let site = legacy_site();
    let mut services = site.services();
    services.bss = None;
    services.cloud_init.generation = Generation::MetadataService;
    services.cloud_init.group_files.insert("compute".into(), "#cloud-config\nfqdn: {{ hostname }}\n".into());
    let params = format!("ds=nocloud-net;s={}", services.cloud_init.base_url());
    drop(services);
    site.put_configuration("all", record(json!({}), &params));
    site
}

/// All that the site's server gives the nodes, with rackboot's address in place of its own.
fn originals(site: &Site) -> Vec<(u8, &'static str, Option<String>)> {
    let mut services = site.services();
    let base = services.cloud_init.base_url();
    let names = ["meta-data", "user-data", "vendor-data", "network-config", "compute.yaml", "login.yaml"];
    let wanted = (1..=3).flat_map(|number| names.map(|name| (number, name)));
    let fetch = |(number, name)| {
        let path = format!("{}/{name}", base.trim_start_matches(crate::stand_in::URL));
        let response = services.answer(Request { source: ip_of(number), ..Request::new("GET", &path, "") });
        let text = (response.status == 200).then(|| response.text().replace(&base, LOCAL));
        // One of cloud-init's own four documents is empty where the server has none.
        (number, name, text.or((name == "network-config").then(String::new)))
    };
    wanted.map(fetch).collect()
}

#[track_caller]
fn assert_serves(controller: &Controller, originals: &[(u8, &str, Option<String>)]) {
    for (number, name, original) in originals {
        assert_eq!(controller.document(*number, name), *original, "{name} of node {number}");
    }
}

#[test]
fn the_legacy_servers_documents_are_served_offline_with_local_includes() {
    let site = legacy_site();
    let mut controller = Controller::follow(&site, "");
    assert!(!site.services().requests("/admin/impersonation/x1000c0s2b0n0/login.yaml").is_empty());
    let originals = originals(&site);
    drop(site);
    controller.crash_and_restart();

    assert_serves(&controller, &originals);
    let includes = format!("#include\n{LOCAL}/compute.yaml\n{LOCAL}/fileless.yaml\n");
    assert_eq!(controller.document(1, "vendor-data").unwrap(), includes);
    assert_eq!(controller.document(1, "fileless.yaml").unwrap(), "#cloud-config");
    assert_eq!(controller.document(1, "compute.yaml").unwrap(), COMPUTE, "the node renders it");
    assert_eq!(controller.daemon.cli("render nid0002 login.yaml").trim(), SECRET.trim());
    assert_eq!(controller.daemon.cli("render nid0001 vendor-data").trim(), includes.trim());
}

#[test]
fn metadata_services_documents_are_fetched_by_x_forwarded_for() {
    let site = metadata_service_site();
    let controller = Controller::follow(&site, "");
    controller.wait_until_boots_match(&site, [1]);
    assert_serves(&controller, &originals(&site));
    assert_says(&controller.document(3, "compute.yaml").unwrap(), "fqdn: de0003");
    assert_says(&controller.document(3, "network-config").unwrap(), &mac_of(3));
}

#[test]
fn without_impersonation_the_legacy_server_is_asked_by_x_forwarded_for() {
    let site = legacy_site();
    site.services().cloud_init.lacks_impersonation = true;
    let controller = Controller::follow(&site, "");
    assert_serves(&controller, &originals(&site));
}

#[test]
fn a_gateway_on_tls_serves_the_documents_that_nodes_would_get_on_its_plain_port() {
    let site = legacy_site();
    let mut controller = Controller::prepare(&site, &format!("url = '{TLS_URL}'\nca_cert = 'FOLDER/ca.pem'"));
    controller.write("ca.pem", site.authority.pem());
    controller.daemon.launch();
    controller.sync();
    controller.wait_until_boots_match(&site, [1]);
    assert_serves(&controller, &originals(&site));
}

#[test]
fn a_node_never_gets_anothers_documents() {
    let site = legacy_site();
    let controller = Controller::follow(&site, "");
    assert_eq!(controller.document(2, "login.yaml").unwrap(), SECRET);
    assert_eq!(controller.document(1, "login.yaml"), None);
    assert_eq!(controller.document(1, &format!("admin/impersonation/{}/login.yaml", xname_of(2))), None);
    let forwarded = format!("-H X-Forwarded-For:{} {LOCAL}/meta-data", ip_of(2));
    assert_says(&controller.get_from(&ip_of(1), &forwarded).unwrap(), "hostname: de0001");
    assert_eq!(controller.document(9, "meta-data"), None);

    // Documents go with the node, and not with its address.
    site.put_interface(&xname_of(1), &mac_of(1), &[&ip_of(2)]);
    site.put_interface(&xname_of(2), &mac_of(2), &[&ip_of(1)]);
    site.services().break_route("/cloud-init", 503, "");
    controller.try_to_sync();
    assert_eq!(controller.node("nid0001")["ip"], ip_of(2));
    assert_eq!(controller.document(2, "login.yaml"), None);
    assert_eq!(controller.document(1, "login.yaml").unwrap(), SECRET);

    site.services().repair();
    site.services().administer("PUT", "/hsm/v2/groups/login/members", json!({"ids": []}));
    controller.sync();
    assert_eq!(controller.document(1, "login.yaml"), None);
}

#[test]
fn behind_a_gateway_that_strips_x_forwarded_for_nothing_is_copied() {
    let site = metadata_service_site();
    site.services().strips_forwarded_for = true;
    let mut controller = Controller::prepare(&site, "");
    controller.daemon.launch();
    controller.wait_for_trouble("DocumentsFetched", "FetchFailed");
    assert_eq!(controller.document(1, "meta-data"), None);

    // If SMD knows the controller's own host, the server answers, but with that host's documents.
    site.add_component(json!({"ID": "x9c0s0b0n0", "NID": 900}), "02:00:00:00:09:00", "198.51.100.2");
    controller.try_to_sync();
    assert_says(&controller.wait_for_trouble("DocumentsFetched", "FetchFailed"), "X-Forwarded-For");
    assert_eq!(controller.document(1, "meta-data"), None);

    site.services().strips_forwarded_for = false;
    controller.sync();
    assert_serves(&controller, &originals(&site));
}

#[test]
fn documents_outlive_the_legacy_servers_failure_and_its_lost_memory() {
    let site = legacy_site();
    let mut controller = Controller::follow(&site, "");
    let (first, files) = (originals(&site), site.services().cloud_init.group_files.clone());
    site.services().break_route("/login.yaml", 500, "");
    controller.try_to_sync();
    controller.wait_for_trouble("DocumentsFetched", "FetchFailed");
    assert_serves(&controller, &first);

    site.services().repair();
    site.services().cloud_init.lose_memory();
    controller.crash_and_restart();
    controller.try_to_sync();
    assert_serves(&controller, &first);

    // The site loads it again. A new instance id would make each node run its first-boot steps again.
    site.services().cloud_init.cluster_name = "demo".into();
    site.services().cloud_init.group_files = files;
    site.services().cloud_init.group_files.insert("login".into(), "#cloud-config\nlater: true\n".into());
    controller.sync();
    assert_says(&controller.document(2, "login.yaml").unwrap(), "later");
    assert_eq!(controller.document(1, "meta-data"), first[0].2);
}

#[test]
fn only_nodes_that_name_the_sites_server_get_copies() {
    let site = legacy_site();
    site.set_params([2], "ds=nocloud-net;s=http://203.0.113.7/seed/");
    site.set_params([3], "ds=none");
    let controller = Controller::follow(&site, "");
    controller.wait_until_boots_match(&site, 1..=3);
    assert_eq!(
        [1, 2, 3].map(|number| controller.document(number, "meta-data").is_some()),
        [true, false, false]
    );
    assert!(site.services().requests(&xname_of(2)).is_empty());
}

#[test]
fn with_cloud_init_off_nodes_are_sent_to_the_sites_server() {
    let site = legacy_site();
    let base = site.services().cloud_init.base_url();
    site.set_params([1], &format!("ds=nocloud-net;s={base}"));
    let controller = Controller::follow(&site, "cloud_init = false");
    assert_says(&controller.cmdline(1), &format!("ds=nocloud-net;s={base}"));
    assert!(!controller.cmdline(2).contains(LOCAL));
    assert_eq!(controller.document(1, "meta-data"), None);
    assert!(site.services().requests("/cloud-init").is_empty());
}

#[test]
fn each_poll_refreshes_200_nodes_in_turn_and_a_changed_one_at_once() {
    let site = Site::start(230);
    site.services().cloud_init.group_files.insert("login".into(), SECRET.into());
    let controller = Controller::follow(&site, "poll_seconds = 1");
    // The nodes whose documents were asked for, between one listing of the components and the next.
    let polls = || -> Vec<BTreeSet<String>> {
        let requests = site.services().requests("/");
        let polls = requests.split(|request| request.path.ends_with("/State/Components"));
        let node = |request: &Request| Some(request.path.strip_suffix("/meta-data")?.to_owned());
        polls.map(|poll| poll.iter().filter_map(node).collect()).collect()
    };
    site.wait_for_poll();
    site.services().log.clear();
    wait_for("two whole polls have run", || polls().len(), |&count| count >= 4);
    let polls = polls();
    assert_eq!([polls[1].len(), polls[2].len(), polls[1].union(&polls[2]).count()], [200, 200, 230]);

    site.services().smd.add_to_group("login", (1..=230).map(xname_of));
    site.wait_for_poll();
    let fetched: BTreeSet<_> =
        site.services().requests("/login.yaml").into_iter().map(|request| request.path).collect();
    assert_eq!(fetched.len(), 230);
    let login = |number| controller.document(number, "login.yaml").map(Value::from);
    wait_for("the new file is served", || [1, 230].map(login), |files| files.iter().all(Option::is_some));
}
