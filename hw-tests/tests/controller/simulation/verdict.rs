//! The end of a run: all is repaired, and then both ends must agree with the model.

use std::collections::BTreeMap;

use serde_json::Value;

use super::model::{Fields, PROFILES, fields_of, nodes_of, number_of};
use super::{Follower, Simulation};
use crate::fixture::*;

impl Simulation {
    pub fn heal(&mut self) {
        if !self.is_plane_running {
            self.toggle_plane();
        }
        for index in 0..self.followers.len() {
            if self.followers[index].is_cut {
                self.mend(index);
            }
            if !self.followers[index].is_running {
                self.toggle_controller(index);
            }
        }
    }

    /// One controller's report can end a move, and so give another domain a new generation.
    fn settle(&self) {
        let round = || {
            let generations = || super::DOMAINS.map(|domain| self.site.domain(domain)["generation"].clone());
            let before = generations();
            let mut unsettled = Vec::new();
            for follower in &self.followers {
                let is_reached = follower.controller.attempt("sync now");
                let sync = follower.controller.sync_status();
                if !is_reached || !sync["held"].is_null() {
                    self.let_in_and_approve(follower.domain);
                }
                let is_done = sync["unreported"] == 0 && items(&sync["downloads"]).is_empty();
                if !(is_reached
                    && is_done
                    && sync["accepted"] == self.site.domain(follower.domain)["generation"])
                {
                    unsettled.push(sync);
                }
            }
            (unsettled, generations() == before)
        };
        wait_for("all have settled", round, |(unsettled, is_still)| unsettled.is_empty() && *is_still);
    }

    pub fn undo_local_edits(&mut self) {
        for index in 0..self.followers.len() {
            for listed in items(&self.followers[index].controller.daemon.json("override list")) {
                self.undo(index, listed);
            }
        }
        self.settle();
        self.site.wait_for_overrides(&[]);
        assert_eq!(self.site.plane.json("status")["nodes_moving"], "");
        for follower in &mut self.followers {
            assert!(follower.controller.overrides().is_empty());
            follower.edits = Default::default();
        }
    }

    pub fn assert_converged(&self) {
        self.settle();
        assert_eq!(nodes_of(&self.site.plane.json("export")), self.model.nodes, "the plane's intent");
        let (reported, moving) = (self.site.plane.json("override list"), self.moving_nodes());
        for follower in &self.followers {
            self.note(&follower.name, "check");
            let overrides = follower.controller.daemon.json("override list");
            let on_plane = items(&reported).iter().filter(|listed| listed["controller"] == follower.name);
            assert_eq!(by_name(on_plane), by_name(items(&overrides)), "the plane's list of overrides");

            let mut intent = self.model.nodes.clone();
            intent.retain(|number, node| node["labels.rack"] == follower.domain && !moving.contains(number));
            let served = nodes_of(&follower.controller.daemon.json("export"));
            assert_eq!(served, overlaid(intent.clone(), &overrides), "the intent with {overrides:#}");
            self.assert_local_edits_hold(follower, &intent, &served);
            assert_each_override_was_made(follower, &overrides);
            self.assert_all_boot(follower, &served);
            follower.controller.wait_until_untroubled();
        }
    }

    /// With all in contact, only an orphan can hold up a move.
    fn moving_nodes(&self) -> Vec<u8> {
        let mut moving = Vec::new();
        for node in items(&self.site.plane.json("node list")) {
            let Some(domain) = node["placement"]["moving_from"].as_str() else { continue };
            let primary = self.followers.iter().find(|follower| follower.domain == domain).unwrap();
            let overrides = primary.controller.daemon.json("override list");
            let holds_it = |listed: &Value| listed["state"] == "orphan" && listed["id"] == node["id"];
            assert!(items(&overrides).iter().any(holds_it), "nothing keeps this node moving: {node:#}");
            moving.push(number_of(node));
        }
        moving
    }

    fn assert_local_edits_hold(
        &self,
        follower: &Follower,
        intent: &BTreeMap<u8, Fields>,
        served: &BTreeMap<u8, Fields>,
    ) {
        let edits = &follower.edits;
        for ((number, field), value) in
            edits.fields.iter().filter(|(_, value)| !edits.matched.contains(*value))
        {
            assert_eq!(
                served.get(number).and_then(|node| node.get(field)),
                Some(value),
                "{field} of n{number}"
            );
        }
        for number in &edits.added {
            assert!(served.contains_key(number), "n{number} was added here");
        }
        for number in edits.removed.iter().filter(|number| !self.unsettled.contains(number)) {
            assert!(
                intent.contains_key(number) && !served.contains_key(number),
                "n{number} was removed here"
            );
        }
    }

    fn assert_all_boot(&self, follower: &Follower, served: &BTreeMap<u8, Fields>) {
        for (&number, node) in served {
            let name = node.get("profile").map_or(PROFILES[0], String::as_str);
            let (boot, profile) = (follower.controller.boot(number), &self.model.profiles[name]);
            assert!(boot.kernel == profile.kernel, "n{number} gets another kernel at {}", boot.kernel_url);
            assert_eq!(
                &boot.cmdline,
                follower.edits.cmdlines.get(name).unwrap_or(&profile.cmdline),
                "n{number}"
            );
        }
        assert_eq!(follower.controller.daemon.json("status")["nodes_bootable"], served.len());
    }
}

/// Without the controller's name, which only the plane gives.
fn by_name<'a>(overrides: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    let entry = |listed: &Value| {
        let mut listed = listed.clone();
        listed.as_object_mut().unwrap().remove("controller");
        (text(&listed["name"]).to_owned(), listed)
    };
    overrides.into_iter().map(entry).collect()
}

fn of_nodes(overrides: &Value) -> impl Iterator<Item = (u8, &Value)> {
    items(overrides)
        .iter()
        .filter(|listed| listed["kind"] == "node")
        .map(|listed| (number_of(listed), listed))
}

fn changed_fields(listed: &Value) -> impl Iterator<Item = &Value> {
    listed["fields"].as_array().into_iter().flatten()
}

fn overlaid(mut nodes: BTreeMap<u8, Fields>, overrides: &Value) -> BTreeMap<u8, Fields> {
    for (number, listed) in of_nodes(overrides) {
        match text(&listed["state"]) {
            "changed" => {
                let node = nodes.get_mut(&number).unwrap_or_else(|| panic!("not in the intent: {listed:#}"));
                for field in changed_fields(listed) {
                    assert_ne!(field["local"], field["upstream"], "{listed:#}");
                    let upstream = node.insert(text(&field["field"]).into(), text(&field["local"]).into());
                    assert_eq!(upstream.as_deref(), field["upstream"].as_str(), "{listed:#}");
                }
            }
            "removed" => assert!(nodes.remove(&number).is_some(), "not in the intent: {listed:#}"),
            _ => assert!(
                nodes.insert(number, fields_of(&listed["object"])).is_none(),
                "in the intent: {listed:#}"
            ),
        }
    }
    nodes
}

/// An override that nobody made would hide a change of the plane's that was missed.
fn assert_each_override_was_made(follower: &Follower, overrides: &Value) {
    let edits = &follower.edits;
    for (number, listed) in of_nodes(overrides) {
        let is_local = |field: &Value| {
            let made = edits.fields.get(&(number, text(&field["field"]).into()));
            made.is_some_and(|value| field["local"] == *value)
        };
        let was_made = match text(&listed["state"]) {
            "added" => edits.added.contains(&number),
            "removed" => edits.removed.contains(&number),
            "changed" => changed_fields(listed).all(is_local),
            _ => {
                edits.fields.keys().any(|(other, _)| *other == number) && changed_fields(listed).all(is_local)
            }
        };
        assert!(was_made, "nobody made {listed:#}");
    }
    let expected: Vec<String> =
        edits.cmdlines.keys().map(|name| format!("profile {name} changed cmdline")).collect();
    assert_eq!(
        summaries(overrides).into_iter().filter(|line| line.starts_with("profile")).collect::<Vec<_>>(),
        expected
    );
}
