//! Power cuts at every write, and the samples of each format.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rackboot_contract::api::BmcLogin;
use rackboot_contract::edit::Changes;
use rackboot_contract::features::Definition;
use rackboot_contract::hardware::{Features, Identity, Observed, Origin, Survey};
use rackboot_contract::intent::{Intent, Interim};
use rackboot_contract::inventory::Inventory;
use rackboot_contract::layers::Baseline;
use rackboot_contract::model::{Mac, Node, NodeId, ProfileHistory};
use rackboot_contract::sync::Offer;
use rackboot_netboot::dhcp::{Lease, LeaseState};
use rackboot_netboot::event::Subject;
use redb::{BackendError, StorageBackend};
use serde_json::{Value, json};

use super::database::Access;
use super::hardware::{BMCS, BOARDS, DEVICES, SIGHTINGS, SUMMARIES, Writes};
use super::*;
use crate::history::History;

/// A disk with a volatile cache. It loses power after a set number of operations.
#[derive(Debug, Default)]
struct Platter {
    synced: Vec<u8>,
    cached: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
    operations_left: usize,
}

#[derive(Debug, Clone, Default)]
struct Disk(Arc<Mutex<Platter>>);

impl Disk {
    /// With an empty database on it, as `create_whole` leaves it.
    fn formatted() -> Self {
        let disk = Self::default();
        disk.cut_power_after(usize::MAX);
        redb::Builder::new().create_with_backend(disk.clone()).unwrap().close().unwrap();
        disk
    }

    fn database(&self) -> Database {
        let disk = self.clone();
        let opener = move |builder: &redb::Builder, access| match access {
            Access::Write => Ok(builder.create_with_backend(disk.clone())?),
            Access::Read => {
                let mut file = tempfile::tempfile()?;
                file.write_all(&disk.0.lock().cached)?;
                Ok(builder.create_with_backend(overlay::Overlay::new(file)?)?)
            }
        };
        Database::new("the test disk".into(), Box::new(opener))
    }

    fn cut_power_after(&self, operations: usize) {
        self.0.lock().operations_left = operations;
    }

    /// Each 512-byte sector that was not synced has landed or not, by chance; so has a change of length.
    fn after_power_cut(&self, random: &mut fastrand::Rng) -> Self {
        let platter = self.0.lock();
        let mut bytes = platter.synced.clone();
        if random.bool() {
            bytes.resize(platter.cached.len(), 0);
        }
        let chance = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        for (offset, data) in &platter.unsynced {
            for (number, sector) in data.chunks(512).enumerate().filter(|_| random.f64() < chance) {
                bytes
                    .get_mut(offset + 512 * number..)
                    .and_then(|rest| rest.get_mut(..sector.len()))
                    .into_iter()
                    .for_each(|place| place.copy_from_slice(sector));
            }
        }
        Self(Arc::new(Mutex::new(Platter {
            synced: bytes.clone(),
            cached: bytes,
            unsynced: Vec::new(),
            operations_left: usize::MAX,
        })))
    }

    fn operate(&self, operation: impl FnOnce(&mut Platter)) -> Result<(), BackendError> {
        let mut platter = self.0.lock();
        platter.operations_left =
            platter.operations_left.checked_sub(1).ok_or(std::io::Error::other("no power"))?;
        operation(&mut platter);
        Ok(())
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let platter = self.0.lock();
        out.copy_from_slice(
            platter
                .cached
                .get(offset as usize..offset as usize + out.len())
                .ok_or(std::io::Error::other("past the end"))?,
        );
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.operate(|platter| platter.cached.resize(len as usize, 0))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.operate(|platter| (platter.synced, platter.unsynced) = (platter.cached.clone(), Vec::new()))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.operate(|platter| {
            platter.cached[offset as usize..][..data.len()].copy_from_slice(data);
            platter.unsynced.push((offset as usize, data.into()));
        })
    }
}

/// Cuts the power at each operation of `commits` commits in turn, opening and closing included. `run` returns how
/// many were acknowledged. What `recover` finds must be the state after those, or after the next one, whole.
fn cut_power_everywhere<S: PartialEq + std::fmt::Debug>(
    states: &[S],
    run: impl Fn(Database) -> usize,
    recover: impl Fn(Database) -> S,
) {
    for cut in 0.. {
        let disk = Disk::formatted();
        disk.cut_power_after(cut);
        let acknowledged = run(disk.database());
        for seed in 0..4 {
            let mut random = fastrand::Rng::with_seed(4 * cut as u64 + seed);
            let torn = disk.after_power_cut(&mut random);
            let found = recover(torn.database());
            // The first write repairs the file, and the power may fail again meanwhile.
            torn.cut_power_after(random.usize(..24));
            let _ = torn.database().write(|_| Ok(()));
            assert!(recover(torn.after_power_cut(&mut random).database()) == found, "cut {cut}, seed {seed}");
            assert!(
                states.iter().skip(acknowledged).take(2).any(|state| *state == found),
                "cut {cut}, seed {seed}: {acknowledged} acknowledged"
            );
        }
        if disk.0.lock().operations_left > 0 {
            assert!(acknowledged == states.len() - 1 && cut > 3 * acknowledged);
            return;
        }
    }
}

#[test]
fn n5_no_power_cut_loses_an_acknowledged_lease() {
    let lease = |number: u32, round: u8| Lease {
        address: Ipv4Addr::from_bits(0xc612_0000 + number).into(),
        mac: Mac([2, 0, round, 0, (number >> 8) as u8, number as u8]),
        state: LeaseState::Bound,
        until: 1000 + u32::from(round),
        hostname: Some(format!("host-{round}-{number}").into()),
    };
    // Each batch takes over some addresses of the one before.
    let batches: Vec<Vec<Lease>> = (0..6)
        .map(|round| (0..200).map(|number| lease(u32::from(round) * 150 + number, round)).collect())
        .collect();
    let by_address = |leases: &[Lease]| {
        leases.iter().map(|lease| (lease.address, lease.clone())).collect::<BTreeMap<_, _>>()
    };
    let states: Vec<_> =
        (0..=batches.len()).map(|done| (by_address(&batches[..done].concat()), done as u64)).collect();
    let run = |database| {
        let mut file = LeaseFile::new(database);
        (1..)
            .zip(&batches)
            .take_while(|(second, batch)| file.commit(*batch, Duration::from_secs(*second)).is_ok())
            .count()
    };
    let recover = |database| {
        LeaseFile::new(database)
            .load()
            .map(|(leases, clock)| (by_address(leases.records()), clock.as_secs()))
            .unwrap()
    };
    cut_power_everywhere(&states, run, recover);
}

fn contents_of(intent: &Intent) -> Value {
    let nodes: BTreeMap<String, Node> =
        intent.inventory.nodes().map(|node| (node.id().to_string(), node.to_node())).collect();
    let profiles: BTreeMap<_, _> = intent
        .profiles
        .iter()
        .map(|(name, history)| (name, json!([history.last_number, history.revisions])))
        .collect();
    let boots = intent
        .inventory
        .nodes()
        .map(|node| json!([intent.resolve(node).target(), intent.resolve(node).to_string()]));
    json!({"nodes": nodes, "profiles": profiles, "boots": boots.collect::<Value>()})
}

#[test]
fn no_power_cut_loses_or_halves_an_acknowledged_edit() {
    let edit = |round: u64| {
        let node = |id: u64| json!({"name": format!("n{id}"), "interfaces": [{"mac": format!("02{id:010x}")}], "labels": {"round": round.to_string().repeat(100)}});
        Changes {
            nodes: (round * 20..round * 20 + 40)
                .map(|id| (NodeId(id), serde_json::from_value(node(id)).unwrap()))
                .collect(),
            removed_nodes: vec![NodeId(round)],
            profiles: [(
                "p".parse().unwrap(),
                ProfileHistory { last_number: round as u32, revisions: Vec::new() },
            )]
            .into(),
            ..Changes::default()
        }
    };
    let edits: Vec<Changes> = (0..5).map(edit).collect();
    let commit = |database, edits: &[Changes]| {
        let mut file = IntentFile::new(database, None);
        // What is stored about the plane must change with the intent, or not at all.
        let parts = |changes: &Changes| [Part::Seed.set(&changes.removed_nodes)];
        edits.iter().take_while(|changes| file.commit(changes, &[], &parts(changes)).is_ok()).count()
    };
    let recover = |database| {
        let mut file = IntentFile::new(database, None);
        let mut contents = contents_of(&file.load().unwrap());
        contents["part"] = file.read_part::<Value>(Part::Seed).unwrap().into();
        contents
    };
    let state_after = |done: usize| {
        let disk = Disk::formatted();
        commit(disk.database(), &edits[..done]);
        recover(disk.database())
    };
    let states: Vec<Value> = (0..=edits.len()).map(state_after).collect();
    assert_eq!(states[5]["nodes"].as_object().unwrap().len(), 116);
    cut_power_everywhere(&states, |database| commit(database, &edits), recover);
}

/// All that a state folder holds.
fn dump(state: &StateDir) -> Value {
    let intent = state.intent().load().unwrap();
    let (leases, clock) = state.leases().load().unwrap();
    let (history, subjects) = (History::new(state.history()), crate::history::tests::SUBJECTS);
    let timeline = |subject: Subject| {
        history
            .timeline(&[subject])
            .iter()
            .map(|(subject, entry)| json!([entry.unix_ms, entry.view(*subject).count, entry.event]))
            .collect::<Value>()
    };
    let leases: Vec<String> = leases
        .records()
        .iter()
        .map(|lease| {
            format!("{} {} {:?} {} {:?}", lease.address, lease.mac, lease.state, lease.until, lease.hostname)
        })
        .collect();
    let mut file = state.intent();
    let plane = json!({
        "seed": file.read_part::<String>(Part::Seed).unwrap(),
        "following": file.read_part::<Following>(Part::Following).unwrap(),
        "baseline": file.read_part::<Baseline>(Part::Baseline).unwrap(),
        "unsettled": file.read_part::<Offer>(Part::Unsettled).unwrap(),
        "held": file.read_part::<Offer>(Part::Held).unwrap(),
        "logins": file.read_part::<Vec<BmcLogin>>(Part::Logins).unwrap(),
    "book": *file.book().unwrap(),
    "hosts": file.hosts().unwrap(),
    });
    let mut file = state.hardware();
    let Observed { sightings, surveys } = file.observed().unwrap();
    let hardware = json!({
        "sightings": sightings,
        "facts": file.facts(&surveys[0].origin).unwrap(),
        "summary": file.get(SUMMARIES, &surveys[0].origin).unwrap(),
        "surveys": surveys,
        "bmc": file.get(BMCS, NodeId(1)).unwrap(),
        "boards": file.get(BOARDS, NodeId(1)).unwrap(),
    "devices": file.get_packed(DEVICES, NodeId(1)).unwrap(),
    });
    let Inventory { definitions, traits, bindings, .. } = &*intent.inventory;
    let derived = json!({"definitions": Vec::from_iter(definitions.iter()), "traits": **traits, "bindings": **bindings});
    json!({"intent": contents_of(&intent), "derived": derived, "plane": plane, "hardware": hardware, "leases": leases, "clock": clock.as_secs(), "timelines": subjects.map(timeline)})
}

fn sample(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("samples/format-{format}"))
}

fn hardware_sample() -> Writes {
    fn read<T: DeserializeOwned>(value: Value) -> T {
        serde_json::from_value(value).unwrap()
    }
    let (mac, mut writes) = ("02:00:00:00:00:11", Writes::default());
    let features: Features = read(json!({
        "flags": {"cpu.cpuid": {"elements": {"AVX2": {}}}},
        "attributes": {"system.dmiid": {"elements": {"product_name": "R1", "product_serial": "SN1"}}},
        "instances": {"network.device": {"elements": [{"attributes": {"mac": mac, "switch_port": "sw1:eth1/7"}}]}},
    }));
    for origin in [
        Origin::Probe(mac.parse().unwrap()),
        Origin::Redfish { node: NodeId(1), system: "/redfish/v1/Systems/1".into() },
    ] {
        writes.put_survey(&Survey { origin, unix_ms: 7, identity: Identity::of(&features) }, &features);
    }
    let sighting =
        json!({"mac": mac, "address": "192.0.2.200", "boots": true, "firmware": "bios", "probe_attempts": 1});
    writes.put(SIGHTINGS, mac, &read(sighting));
    let device = json!({
        "kind": "gpu", "source": "redfish", "slot": "GPU1", "serial": "G1", "link_width": 8, "max_link_width": 16,
        "state": "maintenance", "in_maintenance": true, "accepted_width": 8, "history": [{"unix_ms": 7, "message": "found"}],
    });
    writes.put_packed(DEVICES, NodeId(1), &vec![read(device)]);
    writes.put(BMCS, NodeId(1), &read(json!({"key": "ee".repeat(32), "state": "ok", "read_unix_ms": 8})));
    writes.put(
        BOARDS,
        NodeId(1),
        &read(json!([{"serial": "SN0", "mac": "02:00:00:00:00:10", "until_unix_ms": 6}])),
    );
    writes
}

/// Writes one of everything, in today's format.
fn write_sample(folder: &Path) -> Value {
    let state = StateDir::open(folder).unwrap();
    let file = |byte: &str| json!({"source": format!("s3://boot/{byte}"), "sha256": byte.repeat(32), "size": 1000, "link": byte == "cc"});
    let mut history = ProfileHistory { last_number: 4, revisions: Vec::new() };
    for cmdline in ["quiet", "host={{ name }}"] {
        let profile = json!({"name": "compute", "kernel": file("aa"), "initrds": [file("bb")], "files": {"root": file("cc")}, "arch": "x86_64", "architectures": {"arm64": {"kernel": file("dd"), "initrds": [file("bb")], "files": {"root": file("cc")}}}, "loader": "shim", "cmdline": cmdline, "select": "rack=r1", "priority": -3, "templates": {"user-data": "#cloud-config\n"}});
        history.push(serde_json::from_value(profile).unwrap(), 1_800_000_000_000);
    }
    let node = json!({
        "name": "n1", "aliases": ["x1"], "profile": "compute", "firmware": "uefi-x64", "loader": "shim-other", "local_boot": "sanboot",
        "interfaces": [{"name": "eth0", "mac": "02:00:00:00:00:11", "ip": "192.0.2.11", "ipv6": "2001:db8::11"}, {"name": "ib0", "ip": "203.0.113.11"}],
        "bmc": {"mac": "02:00:00:00:00:b1", "ip": "192.0.2.51", "name": "x1b", "switch_port": "m1:7", "unapproved": true},
        "adopted": true, "switch_port": "sw1:eth1/7", "serial": "SN1", "labels": {"rack": "r1"}, "vars": {"role": "größe"},
    });
    let interim = Interim { revision: history.revisions.first().cloned(), nodes: vec![NodeId(1)] };
    let (generation, upstream) = (format!("7-{}", "ab".repeat(16)), json!(history.live().unwrap().profile));
    let term = json!({"feature": "pci.device", "matchExpressions": {"vendor": {"op": "In", "value": ["10de"]}}, "count": {"op": "Ge", "value": ["8"]}});
    let definitions = json!([
        {"group": {"name": "gpu", "select": "rack=r1", "rules": [{"matchFeatures": [term]}]}},
        {"feature_rule": {"name": "site", "rules": [{"labels": {"big": "true"}, "matchAny": [{"matchFeatures": [term]}]}]}},
        {"node_feature": {"name": "more", "node": "n1", "labels": {"row": "1"}}},
        {"device_profile": {"name": "hgx", "devices": [{"kind": "gpu", "count": 8, "model": "h100"}]}},
        {"host_scripts": {"name": "linux", "version": "1", "configure": "true", "deconfigure": "true"}},
    ]);
    let part = json!({"name": "main", "count": 1, "select": "@gpu", "device_profile": "hgx", "launch": {"profile": "compute", "start": "cycle"}});
    let (id, needs) = (
        "ef".repeat(16),
        json!([{"replica": 1, "part": "main", "count": 1, "within": "r1", "suggested": "n1"}]),
    );
    let allocation = json!({"name": "job", "parts": [part], "pack": "rack", "lifetime_seconds": 60});
    let entry = json!({
        "id": id, "allocation": allocation, "needs": needs, "made_at": 3, "bound_unix_ms": 4, "launched_at": 5, "jobs": [id],
        "members": [{"node": "0000000000000001", "replica": 1, "part": 0, "is_up": true}], "trouble": "", "lost": 0,
    });
    let traits = json!({"labels": {"gpu.count": "7"}, "groups": ["gpu"], "gres": [{"name": "gpu", "count": 7}], "faults": ["7 of 8 GPUs"]});
    let binding =
        json!({"id": id, "allocation": "job", "part": "main", "profile": "compute", "over_pin": "compute"});
    let host = json!({"login": "root@192.0.2.11:2222", "name": "n1", "system": "linux", "state": "ready", "message": "", "version": "1", "key": "ssh-ed25519 AAAA"});
    let following = json!({
        "shares": [{"id": id, "allocation": allocation, "needs": needs}],
        "source": {"plane": {
            "link": {"urls": ["https://plane.example:8443"], "pin": "dd".repeat(32), "credential": "sample"},
            "joined": {"controller": "r1-1", "domain": "r1", "role": "primary"},
        }},
        "accepted": generation,
        "held": {"generation": generation, "reason": "Empty", "message": "it is empty"},
        "set_aside": [{"kind": "node", "name": "n2", "reason": "it is wrong", "has_earlier": false}],
        "losses": [{"at_seconds": 5, "nodes": ["0000000000000002"], "of": 80}],
        "clock_seconds": 5,
        "actions": [["cd".repeat(16), {"state": "done", "message": ""}]],
    });
    let baseline = json!({
        "nodes": [{"id": "0000000000000009", "local_id": "0000000000000001", "is_orphan": true, "node": node}],
        "profiles": {"compute": {"is_orphan": false, "profile": upstream}},
        "definitions": [{"is_orphan": false, "definition": definitions[0]}],
    });
    let offer = json!({
        "domain": "r1", "generation": generation, "held": null, "descends": false,
        "nodes": [{"id": "0000000000000009", "node": node}],
        "profiles": [{"name": "compute", "revision": 6, "created_unix_ms": 1, "profile": upstream}],
    });
    let parts = [
        Part::Seed.set(&"sample"),
        Part::Following.set(&following),
        Part::Baseline.set(&baseline),
        Part::Unsettled.set(&offer),
        Part::Held.set(&offer),
        Part::Book.set(&json!({"book": [entry], "clock_seconds": 6})),
        Part::Derived.set(&json!([{"basis": 1, "unknown": {}, "table": [[traits, [1]]]}, [[binding, [1]]]])),
        Part::Hosts.set(&json!([{"view": host, "node": "0000000000000001", "may_be_marked": true}])),
        Part::Logins.set(&json!([{"nodes": "all", "user": "admin", "password": "sample", "port": 8443}])),
    ];
    let profiles =
        [("compute", history), ("removed", ProfileHistory { last_number: 9, revisions: Vec::new() })];
    let changes = Changes {
        nodes: vec![(NodeId(1), serde_json::from_value(node).unwrap())],
        profiles: profiles.map(|(name, history)| (name.parse().unwrap(), history)).into(),
        definitions: serde_json::from_value::<Vec<Definition>>(definitions)
            .unwrap()
            .into_iter()
            .map(|one| (one.key(), Some(one)))
            .collect(),
        ..Changes::default()
    };
    state.intent().commit(&changes, &[interim], &parts).unwrap();
    let bound = Lease {
        address: [192, 0, 2, 200].into(),
        mac: Mac([2, 0, 0, 0, 1, 1]),
        state: LeaseState::Bound,
        until: 5000,
        hostname: Some("laptop".into()),
    };
    let declined =
        Lease { address: [192, 0, 2, 201].into(), state: LeaseState::Declined, hostname: None, ..bound };
    state.leases().commit([&bound, &declined], Duration::from_secs(1234)).unwrap();
    state.hardware().commit(hardware_sample()).unwrap();
    crate::history::tests::write_every_event(state.history());
    dump(&state)
}

#[test]
fn the_sample_of_every_format_opens_whole() {
    // To add the sample of a new format, run this test once with RACKBOOT_WRITE_SAMPLE set.
    if std::env::var_os("RACKBOOT_WRITE_SAMPLE").is_some() && !sample(FORMAT).exists() {
        let contents = write_sample(&sample(FORMAT));
        fs::write(sample(FORMAT).with_extension("json"), format!("{contents:#}\n")).unwrap();
    }
    for format in 1..=FORMAT {
        let copy = tempfile::tempdir().unwrap();
        for file in fs::read_dir(sample(format)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
        }
        let expected: Value =
            serde_json::from_slice(&fs::read(sample(format).with_extension("json")).unwrap()).unwrap();
        assert_eq!(dump(&StateDir::open(copy.path()).unwrap()), expected, "format {format}");
    }
}

#[test]
fn what_is_written_today_reads_back_as_the_newest_sample_does() {
    let expected: Value =
        serde_json::from_slice(&fs::read(sample(FORMAT).with_extension("json")).unwrap()).unwrap();
    assert_eq!(write_sample(tempfile::tempdir().unwrap().path()), expected);
}
