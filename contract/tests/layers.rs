//! Local intent over a plane's: overrides, records that are set aside, the guard, and waiting for files.

use std::collections::BTreeMap;

use rackboot_contract::addressing::{Addressing, Subnet};
use rackboot_contract::edit::{self, Context, Edit};
use rackboot_contract::intent::{Cause, Intent};
use rackboot_contract::layers::{self, Baseline, Loss, Losses, Merged};
use rackboot_contract::model::{NodeId, Revision};
use rackboot_contract::selector::fold;
use rackboot_contract::sync::{Dropped, HoldReason, Kind, Offer, Override};
use serde_json::{Value, json};

/// A controller, and the plane's records as JSON.
struct Site {
    served: Intent,
    baseline: Baseline,
    addressing: Addressing,
    nodes: BTreeMap<u64, Value>,
    profiles: BTreeMap<String, (u32, Value)>,
    /// The first bytes of the sums of the files that have not arrived.
    missing: Vec<u8>,
    steps: u64,
}

fn node(number: u64) -> Value {
    json!({"name": format!("n{number}"), "interfaces": [{"mac": format!("2:0:0:0:0:{number:x}"), "ip": format!("192.0.2.{number}")}]})
}

fn file(byte: u8) -> Value {
    json!({"source": "/k", "sha256": format!("{byte:02x}").repeat(32), "size": 1})
}

impl Site {
    /// Nodes `n1` and up, which boot the profile `linux`.
    fn with(count: u64) -> Self {
        let subnet = Subnet {
            proxy: false,
            net: "192.0.2.0/24".parse().unwrap(),
            pool: None,
            router: None,
            server: None,
        };
        let mut site = Self {
            served: Intent::default(),
            baseline: Baseline::default(),
            addressing: Addressing { subnets: vec![subnet], ..Addressing::anywhere() },
            nodes: (1..=count).map(|number| (number, node(number))).collect(),
            profiles: BTreeMap::new(),
            missing: Vec::new(),
            steps: 0,
        };
        site.put_profile(json!({"name": "linux", "kernel": file(1), "select": "all"}));
        assert_eq!(site.sync(), [""; 0]);
        site
    }

    fn put_profile(&mut self, profile: Value) {
        let slot = self.profiles.entry(profile["name"].as_str().unwrap().into()).or_default();
        *slot = (slot.0 + 1, profile);
    }

    fn upstream(&mut self, id: u64) -> &mut Value {
        self.nodes.get_mut(&id).unwrap()
    }

    fn offer(&self) -> Offer {
        let nodes = self.nodes.iter().map(|(id, node)| json!({"id": NodeId(*id), "node": node}));
        let profiles = self.profiles.iter().map(
            |(name, (revision, profile))| json!({"name": name, "revision": revision, "profile": profile}),
        );
        let offer = json!({
            "domain": "r1", "generation": format!("2-{:032}", 0), "held": null, "descends": false,
            "nodes": nodes.collect::<Value>(), "profiles": profiles.collect::<Value>(),
        });
        serde_json::from_str(&offer.to_string()).unwrap()
    }

    fn is_local(&self, revision: &Revision) -> bool {
        revision.profile.boot_files().all(|(_, file)| !self.missing.contains(&file.sha256.0[0]))
    }

    fn context(&self) -> Context<'_> {
        static NO_LEASES: BTreeMap<std::net::IpAddr, rackboot_contract::model::Mac> = BTreeMap::new();
        Context {
            addressing: &self.addressing,
            leases: &NO_LEASES,
            now_unix_ms: 0,
            first_new_id: NodeId((self.steps + 1) << 32),
            sheets: None,
        }
    }

    fn merged(&self) -> Merged {
        layers::merge(&self.served, &self.baseline, &self.offer(), self.context(), &|revision| {
            self.is_local(revision)
        })
        .unwrap()
    }

    fn serve(&mut self, next: Intent, cause: Cause) {
        let interims = next.interims_after(&self.served, cause, |revision| self.is_local(revision));
        (self.served, self.steps) = (next.with_interims(interims), self.steps + 1);
    }

    /// Returns what is set aside.
    fn sync(&mut self) -> Vec<String> {
        let Merged { plan, baseline, set_aside, .. } = self.merged();
        self.serve(plan.next, Cause::Upstream);
        self.baseline = baseline;
        set_aside.iter().map(|one| format!("{}: {}", one.name, one.reason)).collect()
    }

    fn try_edit(&mut self, edit: Edit) -> bool {
        edit::plan(&self.served, edit, self.context())
            .map(|plan| self.serve(plan.next, Cause::LocalEdit))
            .is_ok()
    }

    #[track_caller]
    fn edit(&mut self, edit: Value) {
        assert!(self.try_edit(serde_json::from_value(edit).unwrap()));
    }

    #[track_caller]
    fn set(&mut self, nodes: &str, patch: Value) {
        self.edit(json!({"set_nodes": {"nodes": nodes, "patch": patch}}));
    }

    fn undo(&mut self, kind: Kind, name: &str, fields: &[&str]) -> bool {
        let dropped = Dropped {
            kind,
            name: name.parse().unwrap(),
            fields: fields.iter().map(|&field| field.into()).collect(),
        };
        self.try_edit(Edit::Rewrite(self.baseline.undo(&self.served, &[dropped]).unwrap()))
    }

    fn served(&self, name: &str) -> Value {
        json!(self.served.inventory.node(name).map(|node| node.to_node()))
    }

    fn boots(&self, name: &str) -> String {
        let target = self.served.resolve(self.served.inventory.node(name).unwrap()).target();
        target.map_or("disk".into(), |(name, revision)| format!("{name}/{revision}"))
    }

    fn overrides(&self) -> Vec<String> {
        let overrides = self.baseline.overrides(&self.served).into_iter();
        overrides
            .map(|one| {
                one.fields
                    .iter()
                    .fold(format!("{} {}", one.name, one.state), |text, field| text + " " + &field.field)
            })
            .collect()
    }
}

#[test]
fn an_override_wins_in_its_field_alone_until_upstream_says_the_same() {
    let mut site = Site::with(2);
    site.set("n1", json!({"labels": {"a.b": "local"}, "ip": "192.0.2.91"}));
    site.upstream(1)["labels"] = json!({"a.b": "plane", "rack": "r1"});
    site.upstream(1)["name"] = json!("first");
    site.sync();
    assert_eq!(site.served("first")["labels"], json!({"a.b": "local", "rack": "r1"}));
    assert_eq!(site.overrides(), ["first changed ip labels.a.b"]);

    site.upstream(1)["interfaces"][0]["ip"] = json!("192.0.2.91");
    site.sync();
    site.upstream(1)["interfaces"][0]["ip"] = json!("192.0.2.92");
    site.sync();
    assert_eq!(site.served("first")["interfaces"][0]["ip"], "192.0.2.92");
    assert!(site.undo(Kind::Node, "first", &["labels"]));
    assert_eq!((site.overrides().len(), &site.served("first")["labels"]["a.b"]), (0, &json!("plane")));
}

#[test]
fn interfaces_merge_by_name_and_a_local_order_is_kept() {
    let mut site = Site::with(1);
    let (eth, ib) = (
        json!({"name": "eth0", "mac": "02:00:00:00:00:01", "ip": "192.0.2.1"}),
        json!({"name": "ib0", "ip": "10.0.0.1"}),
    );
    site.upstream(1)["interfaces"] = json!([eth, ib]);
    site.sync();
    site.set("n1", json!({"interface": "ib0", "ip": "10.0.0.9"}));
    site.upstream(1)["interfaces"] = json!([ib, eth]);
    site.sync();
    assert_eq!(site.served("n1")["interfaces"], json!([{"name": "ib0", "ip": "10.0.0.9"}, eth]));

    site.edit(json!({"apply": {"nodes": [{"name": "n1", "interfaces": [eth, ib]}]}}));
    site.upstream(1)["labels"] = json!({"rack": "r1"});
    site.sync();
    assert_eq!(
        (site.served("n1")["interfaces"].clone(), site.overrides()),
        (json!([eth, ib]), vec!["n1 changed interfaces".into()])
    );
}

#[test]
fn what_upstream_removes_goes_unless_local_intent_needs_it() {
    let mut site = Site::with(3);
    site.put_profile(json!({"name": "rescue", "kernel": file(2)}));
    site.put_profile(json!({"name": "unused", "kernel": file(3)}));
    site.sync();
    site.set("n1", json!({"profile": "rescue"}));
    site.edit(json!({"remove_nodes": {"nodes": "n3"}}));
    site.nodes.retain(|id, _| *id == 3);
    site.profiles.retain(|name, _| name == "linux");
    site.upstream(3)["labels"] = json!({"rack": "r1"});
    assert_eq!(site.sync(), [""; 0]);
    assert_eq!(site.overrides(), ["rescue orphan", "n1 orphan profile", "n3 removed"]);
    assert_eq!((site.boots("n1"), site.served("n2")), ("rescue/1".into(), Value::Null));
    assert!(site.served.live_profile("unused").is_none());

    assert!(site.undo(Kind::Node, "n1", &[]) && site.undo(Kind::Node, "n3", &[]));
    site.sync();
    assert_eq!(
        (site.overrides().len(), site.served.inventory.len(), &site.served("n3")["labels"]["rack"]),
        (0, 1, &json!("r1"))
    );
}

#[test]
fn a_local_node_becomes_upstreams_node_of_that_name_and_keeps_its_id() {
    let mut site = Site::with(1);
    site.edit(json!({"apply": {"nodes": [node(2), node(3)]}}));
    let id = site.served.inventory.node("n2").unwrap().id();
    site.nodes.insert(2, node(2));
    site.upstream(2)["labels"] = json!({"rack": "r1"});
    site.sync();
    assert_eq!(site.overrides(), ["n3 added"]);
    assert_eq!(
        (site.served.inventory.node("n2").unwrap().id(), &site.served("n2")["labels"]["rack"]),
        (id, &json!("r1"))
    );

    // As when a plane is filled anew from an export.
    site.nodes = site.nodes.values().cloned().zip(100..).map(|(node, id)| (id, node)).collect();
    let merged = site.merged();
    assert!(merged.plan.changes.is_empty() && merged.loss.nodes.is_empty());
    assert!(merged.baseline.other_ids(&site.served.inventory).any(|pair| pair == (id, Some(NodeId(101)))));
}

#[test]
fn a_bad_record_is_set_aside_with_those_that_depend_on_it_and_no_other() {
    let mut site = Site::with(5);
    site.set("n5", json!({"ip": "192.0.2.55"}));
    site.upstream(1)["interfaces"][0]["ip"] = json!("10.9.9.9");
    site.upstream(2)["interfaces"][0]["ip"] = json!("192.0.2.1");
    site.upstream(3)["colour"] = json!("red");
    site.upstream(4)["labels"] = json!({"rack": "r1"});
    site.nodes.insert(55, node(55));
    let reasons = site.sync();
    let causes = [
        ("n1", "in no subnet"),
        ("n2", "also used by n1"),
        ("n3", "newer rackboot"),
        ("n55", "also used by n5"),
    ];
    assert_eq!(reasons.len(), causes.len(), "{reasons:?}");
    for (name, cause) in causes {
        assert!(
            reasons.iter().any(|reason| reason.starts_with(&format!("{name}:")) && reason.contains(cause)),
            "{reasons:?}"
        );
    }
    assert_eq!(
        (&site.served("n2")["interfaces"][0]["ip"], &site.served("n4")["labels"]["rack"]),
        (&json!("192.0.2.2"), &json!("r1"))
    );
    assert_eq!(site.overrides(), ["n5 changed ip"]);

    assert!(site.undo(Kind::Node, "n5", &[]));
    assert_eq!((site.sync().len(), site.boots("n55")), (3, "linux/1".into()));
}

#[test]
fn two_nodes_can_swap_addresses_and_a_long_chain_behind_a_bad_record_ends() {
    let mut site = Site::with(100);
    site.upstream(1)["interfaces"] = node(2)["interfaces"].clone();
    site.upstream(2)["interfaces"] = node(1)["interfaces"].clone();
    assert_eq!(site.sync(), [""; 0]);
    (3..100).for_each(|id| site.upstream(id)["interfaces"] = node(id + 1)["interfaces"].clone());
    site.upstream(100)["interfaces"][0]["ip"] = json!("10.9.9.9");
    assert_eq!((site.sync().len(), &site.served("n3")["interfaces"][0]["ip"]), (98, &json!("192.0.2.3")));
}

#[test]
fn a_profile_that_fails_here_is_set_aside_and_takes_no_nodes_profile() {
    let mut site = Site::with(2);
    site.upstream(1)["labels"] = json!({"rack": "r1"});
    site.put_profile(
        json!({"name": "linux", "kernel": file(1), "select": "all", "cmdline": "gw={{ router }}"}),
    );
    assert!(matches!(&site.sync()[..], [only] if only.starts_with("linux: ") && only.contains("router")));
    assert_eq!((site.boots("n1"), &site.served("n1")["labels"]["rack"]), ("linux/1".into(), &json!("r1")));

    site.profiles.clear();
    site.put_profile(json!({"name": "next", "kernel": file(2), "select": "all", "future": true}));
    assert_eq!((site.sync().len(), site.boots("n2")), (1, "linux/1".into()));
}

#[test]
fn a_profiles_override_survives_new_revisions_whose_numbers_never_repeat() {
    let mut site = Site::with(1);
    site.edit(json!({"set_profile": {"name": "linux", "patch": {"cmdline": "debug"}}}));
    site.put_profile(json!({"name": "linux", "kernel": file(2), "select": "all"}));
    site.sync();
    let live = &site.served.live_profile("linux").unwrap().revision;
    assert_eq!((live.number, &*live.profile.cmdline, live.profile.kernel.sha256.0[0]), (3, "debug", 2));
    assert_eq!(site.overrides(), ["linux changed cmdline"]);
    assert!(site.merged().plan.changes.is_empty());
}

#[test]
fn nodes_keep_their_last_boot_through_any_number_of_revisions_that_never_arrive() {
    let mut site = Site::with(1);
    site.nodes.insert(2, node(2));
    for byte in 10..20 {
        site.missing.push(byte);
        site.put_profile(json!({"name": "linux", "kernel": file(byte), "select": "all"}));
        site.sync();
    }
    assert_eq!([site.boots("n1"), site.boots("n2")], ["linux/1", "linux/11"]);
    site.missing.pop();
    site.sync();
    let kept: Vec<u32> = site.served.revisions().map(|revision| revision.number).collect();
    assert_eq!((site.boots("n1"), kept), ("linux/11".into(), vec![1, 11]));

    site.profiles.clear();
    site.put_profile(json!({"name": "other", "kernel": file(10), "select": "all"}));
    site.sync();
    assert_eq!(site.boots("n1"), "linux/11");
    assert!(site.served.boot_files().any(|file| file.sha256.0[0] == 19));
    site.set("n1", json!({"profile": "local-disk"}));
    assert_eq!([site.boots("n1"), site.boots("n2")], ["disk", "linux/11"]);
}

#[test]
fn a_loss_is_a_node_left_without_an_address_or_a_profile() {
    let mut site = Site::with(6);
    site.set("n5", json!({"labels": {"kept": "yes"}}));
    site.nodes.retain(|id, _| ![1, 5].contains(id));
    site.upstream(2)["interfaces"][0]["ip"] = Value::Null;
    site.upstream(3)["profile"] = json!("local-disk");
    site.upstream(4)["interfaces"][0]["ip"] = json!("192.0.2.44");
    let Loss { nodes, of, is_total } = site.merged().loss;
    assert_eq!((fold(nodes.iter().map(|(_, name)| &**name)), of, is_total), ("n[1-3,5]".into(), 6, false));
}

#[test]
fn the_guard_holds_all_or_over_a_tenth_and_five_within_a_day() {
    let offer = Site::with(1).offer();
    let loss = |count: usize, of| {
        let nodes = (0..count).map(|number| (NodeId((of - number) as u64), "n".parse().unwrap()));
        Loss { nodes: nodes.collect(), of, is_total: count == of }
    };
    let holds = |losses: &Losses, count, of, now| {
        losses.reason_to_hold(&offer, &loss(count, of), now).map(|hold| hold.reason)
    };
    for (count, of, is_held) in
        [(0, 0, false), (1, 1, true), (5, 6, false), (6, 59, true), (6, 60, false), (11, 100, true)]
    {
        assert_eq!(
            holds(&Losses::default(), count, of, 0),
            is_held.then_some(HoldReason::MassRemoval),
            "{count} of {of}"
        );
    }
    let mut losses = Losses::default();
    losses.add(&loss(9, 100), 1000);
    assert_eq!([holds(&losses, 1, 91, 2000), holds(&losses, 2, 91, 87_400)], [None, None]);
    assert_eq!(holds(&losses, 2, 91, 87_399), Some(HoldReason::MassRemoval));
    assert_eq!(holds(&losses, 10, 100, 2000), None, "the same nodes count once");
}

#[test]
fn a_profile_that_is_no_longer_sent_stays_for_those_who_need_it_and_competes_for_no_other() {
    let mut site = Site::with(3);
    site.edit(json!({"apply": {"nodes": [node(9)]}}));
    site.set("n2", json!({"profile": "linux"}));
    site.profiles.clear();
    site.put_profile(json!({"name": "next", "kernel": file(2), "select": "role=new"}));
    (1..=3).for_each(|id| site.upstream(id)["labels"] = json!({"role": "new"}));
    site.upstream(1)["interfaces"][0]["ip"] = json!("10.9.9.9");
    assert_eq!(site.sync().len(), 1);
    assert_eq!(
        ["n1", "n2", "n3", "n9"].map(|name| site.boots(name)),
        ["linux/2", "linux/2", "next/1", "linux/2"]
    );
    assert!(site.merged().plan.changes.is_empty());

    site.put_profile(json!({"name": "linux", "kernel": file(1), "select": "all", "priority": 1}));
    site.sync();
    assert_eq!(
        (site.boots("n3"), site.overrides()),
        ("linux/3".into(), vec!["n2 changed profile".into(), "n9 added".into()])
    );
}

#[test]
fn a_removed_profile_can_be_fetched_until_its_time_is_up() {
    let mut site = Site::with(1);
    site.profiles.clear();
    site.put_profile(json!({"name": "next", "kernel": file(2), "select": "all"}));
    site.sync();
    site.set("n1", json!({"labels": {"a": "b"}}));
    let kept =
        |site: &Site| site.served.revisions().map(|one| one.profile.name.to_string()).collect::<Vec<_>>();
    assert_eq!((site.boots("n1"), kept(&site)), ("next/1".into(), vec!["next".into(), "linux".into()]));
    site.serve(Intent::new(site.served.inventory.clone(), site.served.profiles.clone()), Cause::Expiry);
    assert_eq!(kept(&site), ["next"]);
}

#[test]
fn while_files_are_missing_no_change_breaks_the_last_revision_and_a_local_pin_takes_an_earlier_one() {
    let mut site = Site::with(2);
    (1..=2).for_each(|id| site.upstream(id)["vars"] = json!({"root": "a"}));
    site.put_profile(
        json!({"name": "linux", "kernel": file(1), "select": "all", "cmdline": "root={{ vars.root }}"}),
    );
    site.put_profile(json!({"name": "rescue", "kernel": file(2)}));
    site.sync();
    site.missing = vec![8, 9];
    site.put_profile(json!({"name": "linux", "kernel": file(8), "select": "all"}));
    site.put_profile(json!({"name": "rescue", "kernel": file(9)}));
    site.upstream(1)["vars"] = json!({});
    assert_eq!(site.sync(), ["n1: its change waits for the files of profile linux"]);
    site.set("n2", json!({"profile": "rescue"}));
    site.sync();
    assert_eq!([site.boots("n1"), site.boots("n2")], ["linux/2", "rescue/1"]);
    site.missing.clear();
    assert_eq!(
        (site.sync().len(), site.boots("n1"), site.boots("n2")),
        (0, "linux/3".into(), "rescue/2".into())
    );
}

#[test]
fn no_override_is_laid_over_an_interface_that_is_gone_and_a_local_profile_is_not_mixed_with_upstreams() {
    let mut site = Site::with(1);
    site.upstream(1)["interfaces"][0]["name"] = json!("eth0");
    site.sync();
    site.set("n1", json!({"mac": "02:00:00:00:09:09"}));
    site.edit(json!({"set_profile": {"name": "rescue", "patch": {"kernel": file(5)}}}));
    site.upstream(1)["interfaces"][0]["name"] = json!("eno1");
    site.put_profile(json!({"name": "rescue", "kernel": file(2), "initrds": [file(3)]}));
    assert!(site.sync()[0].contains("no longer has the interface eth0"));
    assert_eq!(site.overrides(), ["rescue changed initrds kernel", "n1 changed interfaces.eth0.mac"]);
}

/// One edit at either end, or a merge.
fn take_random_step(site: &mut Site, random: &mut fastrand::Rng, step: u32) {
    let (id, address) = (random.u64(1..9), format!("192.0.2.{}", random.u8(1..14)));
    let is_free = !site.nodes.values().any(|node| node["interfaces"][0]["ip"] == address);
    let local_edit = |site: &mut Site, edit| {
        site.try_edit(serde_json::from_value(edit).unwrap());
    };
    match random.u8(..8) {
        0 if is_free => {
            site.nodes.entry(id).or_insert_with(|| node(id))["interfaces"][0]["ip"] = json!(address)
        }
        1 if site.nodes.contains_key(&id) => site.upstream(id)["labels"] = json!({"plane": step.to_string()}),
        2 => drop(site.nodes.remove(&id)),
        3 | 4 => {
            let name = format!("n{}", random.u64(1..9));
            let patches = [
                json!({"ip": address}),
                json!({"labels": {"local": step.to_string()}}),
                json!({"name": name}),
            ];
            local_edit(
                site,
                json!({"set_nodes": {"nodes": format!("n{id}"), "patch": random.choice(patches)}}),
            );
        }
        5 => local_edit(site, json!({"remove_nodes": {"nodes": format!("n{id}")}})),
        6 => local_edit(site, json!({"apply": {"nodes": [node(id)]}})),
        _ => {
            let has_set_aside = !site.sync().is_empty();
            assert!(
                has_set_aside || site.merged().plan.changes.is_empty(),
                "a second merge changes something"
            );
            let inventory = &site.served.inventory;
            for node in inventory.nodes() {
                let by_address = node.ports().map(|port| inventory.by_ip(port.ip().unwrap()).unwrap().node());
                assert!(
                    by_address.chain(inventory.node(node.name())).all(|found| found.id() == node.id()),
                    "a collision"
                );
            }
        }
    }
}

#[test]
fn after_any_edits_at_both_ends_a_merge_is_stable_and_dropping_all_overrides_gives_upstream() {
    for seed in 0..300 {
        println!("seed {seed}");
        let (mut site, mut random) = (Site::with(6), fastrand::Rng::with_seed(seed));
        (0..40).for_each(|step| take_random_step(&mut site, &mut random, step));
        for _ in 0..4 {
            let all = site.baseline.overrides(&site.served);
            for one in all.iter().filter(|one| one.id.is_none()) {
                site.edit(json!({"remove_nodes": {"nodes": one.name}}));
            }
            let dropped =
                |one: &Override| Dropped { kind: one.kind, name: one.name.clone(), fields: Vec::new() };
            let rewrite = site.baseline.undo(&site.served, &all.iter().map(dropped).collect::<Vec<_>>());
            // The last good version of a record that is set aside may collide with another, until its turn comes.
            if !site.try_edit(Edit::Rewrite(rewrite.unwrap())) {
                all.iter().for_each(|one| _ = site.undo(one.kind, &one.name, &[]));
            }
            site.sync();
        }
        assert_eq!(
            (site.sync().len(), site.overrides().len(), site.served.inventory.len()),
            (0, 0, site.nodes.len()),
            "seed {seed}"
        );
        for node in site.nodes.values() {
            let served = site.served(node["name"].as_str().unwrap());
            assert_eq!(
                (&served["labels"], &served["interfaces"][0]["ip"]),
                (&node["labels"], &node["interfaces"][0]["ip"]),
                "seed {seed}"
            );
        }
    }
}
