//! A site of 10,000 nodes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::stand_in::Storage;

const NODES: usize = 10_000;
/// More than one poll refreshes. The others name no cloud-init server, which keeps `sync now` short.
const WITH_DOCUMENTS: usize = 250;

fn xname(nid: usize) -> String {
    format!("x{}c0s{}b0n0", 1000 + nid / 100, nid % 100)
}

fn large_site() -> Site {
    let site = Site::with_bss(0, Storage::Postgres);
    let mac = |nid: usize| format!("02:00:00:01:{:02x}:{:02x}", nid / 256, nid % 256);
    let component = |nid| json!({"ID": xname(nid), "NID": nid, "State": "Off"});
    let components = json!({"Components": (1..=NODES).map(component).collect::<Value>()});
    site.services().administer("POST", "/hsm/v2/State/Components", components);
    for nid in 1..=NODES {
        site.put_interface(&xname(nid), &mac(nid), &[&format!("10.1.{}.{}", 1 + nid / 250, 1 + nid % 250)]);
    }
    site.services().smd.add_to_group("compute", (1..=NODES).map(xname));
    let root = format!("root=live:{}", image_url("rootfs"));
    for (nids, params) in
        [(1..=WITH_DOCUMENTS, root.clone()), (WITH_DOCUMENTS + 1..=NODES, format!("{root} ds=none"))]
    {
        site.put_record(record(json!({"macs": nids.map(mac).collect::<Value>()}), &params));
    }
    site
}

/// When each file and folder was last written.
fn modified(path: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let below =
        std::fs::read_dir(path).into_iter().flatten().flat_map(|entry| modified(&entry.unwrap().path()));
    below.chain([(path.into(), path.metadata().unwrap().modified().unwrap())]).collect()
}

#[test]
fn a_poll_of_10_000_unchanged_nodes_writes_nothing_to_disk() {
    let site = large_site();
    let mut controller = Controller::prepare(&site, "");
    controller.server.add_address("prov0", "10.1.0.1/16");
    controller
        .daemon
        .configure(&config("").replace("192.0.2.0/24", "10.1.0.0/16").replace("192.0.2", "10.1.0"));
    controller.daemon.launch();
    controller.sync();
    assert_eq!(controller.daemon.json("status")["nodes_bootable"], NODES);
    let state = controller.daemon.path("state");
    let (files, generation) = (modified(&state), controller.sync_status()["accepted"].clone());

    // Each answer has another order too.
    site.services().smd.components.values_mut().for_each(|component| component["State"] = "Ready".into());
    site.services()
        .smd
        .interfaces
        .values_mut()
        .for_each(|each| each["LastUpdate"] = "2026-02-03T00:00:00Z".into());
    site.services().log.clear();
    controller.sync();
    assert_eq!(site.services().requests("/meta-data").len(), WITH_DOCUMENTS);
    assert_eq!((modified(&state), &controller.sync_status()["accepted"]), (files.clone(), &generation));

    site.services().smd.add_to_group("spare", [xname(NODES)]);
    controller.sync();
    assert_ne!(modified(&state), files, "a write would not have been seen");
}
