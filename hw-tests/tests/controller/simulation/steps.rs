//! The things that can happen.

use fastrand::Rng;
use nix::sys::signal::Signal;

use super::model::{PROFILES, Profile, number_of, option_for};
use super::{DOMAINS, Simulation};
use crate::fixture::*;

/// Nodes up to this number are anchors.
const LAST_ANCHOR: u8 = DOMAINS.len() as u8;

impl Simulation {
    pub fn take_step(&mut self, random: &mut Rng) {
        let index = random.usize(..self.followers.len());
        match random.u8(..100) {
            0..45 if !self.is_plane_running => self.toggle_plane(),
            0..35 => self.edit_on_plane(random),
            35..38 => self.toggle_plane(),
            38..40 => self.back_up(),
            40..42 => self.restore(),
            42..45 => self.let_in_and_approve(self.followers[index].domain),
            45..52 => self.toggle_link(index, random),
            _ if !self.followers[index].is_running => self.toggle_controller(index),
            52..57 => self.toggle_controller(index),
            57..80 => self.edit_locally(index, random),
            80..85 => self.drop_locally(index, random),
            85..95 => self.make_contact(index),
            _ => self.boot_anchor(index),
        }
    }

    fn on_plane(&self, line: &str) {
        self.note("plane", line);
        self.site.plane.cli(line);
    }

    /// The node may have left or changed its name since it was chosen, so the command may be refused.
    fn on_controller(&self, index: usize, line: &str) -> bool {
        let follower = &self.followers[index];
        let is_done = follower.controller.attempt(line);
        self.note(&follower.name, &format!("{line}{}", if is_done { "" } else { " (failed)" }));
        is_done
    }

    fn next_number(&mut self) -> u8 {
        self.last_number += 1;
        self.last_number
    }

    pub fn add_node(&mut self, domain: &str) {
        let number = self.next_number();
        self.on_plane(&format!("{} --label rack={domain}", add_node(number)));
        let fields = [
            ("name", format!("n{number}")),
            ("mac", mac_of(number)),
            ("ip", ip_of(number)),
            ("labels.rack", domain.into()),
        ];
        self.model.nodes.insert(number, fields.map(|(field, value)| (field.into(), value)).into());
    }

    pub fn renew_profile(&mut self, name: &'static str) {
        let cmdline = format!("plane-{}", self.step);
        let arguments = format!("{name} --cmdline {cmdline}");
        self.note("plane", &format!("profile set {arguments}, with a new kernel"));
        let kernel = self.site.set_profile(&arguments);
        self.kernels.push(kernel.clone());
        self.model.profiles.insert(name, Profile { kernel, cmdline });
    }

    fn set_on_plane(&mut self, number: u8, field: &str, value: &str) {
        self.on_plane(&format!(
            "node set {} {}",
            self.model.nodes[&number]["name"],
            option_for(field, value)
        ));
        self.model.nodes.get_mut(&number).unwrap().insert(field.into(), value.into());
    }

    fn edit_on_plane(&mut self, random: &mut Rng) {
        let (kind, domain) = (random.u8(..20), random.choice(DOMAINS).unwrap());
        let numbers: Vec<u8> =
            self.model.nodes.keys().copied().filter(|&number| number > LAST_ANCHOR).collect();
        let Some(number) = random.choice(numbers) else { return self.add_node(domain) };
        let (name, value) = (self.model.nodes[&number]["name"].clone(), format!("plane-{}", self.step));
        match kind {
            0..3 => self.add_node(domain),
            3..5 => {
                self.on_plane(&format!("node remove {name}"));
                self.model.nodes.remove(&number);
                self.unsettled.push(number);
            }
            5..8 => {
                self.set_on_plane(number, "labels.rack", domain);
                self.unsettled.push(number);
            }
            8..10 => self.set_on_plane(number, "name", &format!("n{number}-{value}")),
            10..13 => {
                self.set_on_plane(number, random.choice(["labels.colour", "vars.note"]).unwrap(), &value)
            }
            13..15 if self.model.nodes[&number].contains_key("profile") => {
                self.on_plane(&format!("node set {name} --unset profile"));
                self.model.nodes.get_mut(&number).unwrap().remove("profile");
            }
            13..15 => self.set_on_plane(number, "profile", PROFILES[1]),
            15..17 => self.match_a_local_edit(random),
            _ => self.renew_profile(random.choice(PROFILES).unwrap()),
        }
    }

    fn match_a_local_edit(&mut self, random: &mut Rng) {
        let edits = &mut random.choice(&mut self.followers).unwrap().edits;
        let can_match =
            |(number, field): &(u8, String)| self.model.nodes.contains_key(number) && field != "profile";
        let choices: Vec<_> = edits.fields.clone().into_iter().filter(|(key, _)| can_match(key)).collect();
        if let Some(((number, field), value)) = random.choice(choices) {
            edits.matched.insert(value.clone());
            self.set_on_plane(number, &field, &value);
        }
    }

    pub fn toggle_plane(&mut self) {
        self.note("plane", if self.is_plane_running { "kill -9" } else { "start" });
        if self.is_plane_running {
            self.site.plane.stop(Signal::SIGKILL);
        } else {
            self.site.plane.launch();
        }
        self.is_plane_running ^= true;
    }

    fn back_up(&mut self) {
        self.note("plane", "backup");
        let file = self.site.plane.path("backup.tar");
        std::fs::remove_file(&file).ok();
        self.site.plane.backup(&file);
        self.backup = Some(self.model.clone());
    }

    fn restore(&mut self) {
        let Some(backup) = self.backup.clone() else { return self.back_up() };
        self.toggle_plane();
        self.note("plane", "restore");
        self.site.plane.restore(&self.site.plane.path("backup.tar"));
        self.unsettled.extend(self.model.nodes.keys().filter(|number| !backup.nodes.contains_key(number)));
        self.model = backup;
        self.toggle_plane();
    }

    pub fn let_in_and_approve(&self, domain: &str) {
        for line in ["controller confirm --all".into(), format!("domain approve {domain}")] {
            if self.site.attempt(&line) {
                self.note("plane", &line);
            }
        }
    }

    /// Links are whole more often than not.
    fn toggle_link(&mut self, index: usize, random: &mut Rng) {
        if self.followers[index].is_cut {
            self.mend(index);
        } else if random.bool() {
            self.note(&self.followers[index].name, "cut");
            self.followers[index].controller.cut();
            self.followers[index].is_cut = true;
        }
    }

    pub fn mend(&mut self, index: usize) {
        self.note(&self.followers[index].name, "mend");
        self.followers[index].controller.mend();
        self.followers[index].is_cut = false;
    }

    pub fn toggle_controller(&mut self, index: usize) {
        self.note(
            &self.followers[index].name,
            if self.followers[index].is_running { "kill -9" } else { "start" },
        );
        let follower = &mut self.followers[index];
        if follower.is_running {
            follower.controller.daemon.stop(Signal::SIGKILL);
        } else {
            follower.controller.daemon.launch();
        }
        follower.is_running ^= true;
    }

    fn edit_locally(&mut self, index: usize, random: &mut Rng) {
        let (kind, value) = (random.u8(..12), format!("local-{}", self.step));
        let follower = &self.followers[index];
        let nodes = follower.controller.daemon.json("node list");
        let is_editable = |number| number > LAST_ANCHOR && !follower.edits.added.contains(&number);
        let choices: Vec<_> = items(&nodes).iter().filter(|node| is_editable(number_of(node))).collect();
        let Some(node) = random.choice(choices) else { return };
        let (number, name) = (number_of(node), text(&node["name"]));
        let (field, value) = match kind {
            0 => {
                let number = self.next_number();
                assert!(self.on_controller(index, &add_node(number)));
                self.followers[index].edits.added.insert(number);
                return;
            }
            1 => {
                if self.on_controller(index, &format!("node remove {name}")) {
                    self.followers[index].edits.forget(number);
                    self.followers[index].edits.removed.insert(number);
                }
                return;
            }
            2 => {
                let profile = random.choice(PROFILES).unwrap();
                assert!(self.on_controller(index, &format!("profile set {profile} --cmdline {value}")));
                self.followers[index].edits.cmdlines.insert(profile, value);
                return;
            }
            3 => ("name", format!("n{number}-{value}")),
            4..7 => ("profile", PROFILES[2].into()),
            7..10 => ("labels.colour", value),
            _ => ("vars.note", value),
        };
        if self.on_controller(index, &format!("node set {name} {}", option_for(field, &value))) {
            self.followers[index].edits.fields.insert((number, field.into()), value);
        }
    }

    fn drop_locally(&mut self, index: usize, random: &mut Rng) {
        let overrides = self.followers[index].controller.daemon.json("override list");
        if let Some(chosen) = random.choice(items(&overrides)) {
            self.undo(index, chosen);
        }
    }

    pub fn undo(&mut self, index: usize, listed: &serde_json::Value) {
        let name = text(&listed["name"]);
        if listed["kind"] == "profile" {
            assert!(self.on_controller(index, &format!("override drop --profile {name}")));
            self.followers[index].edits.cmdlines.remove(name);
        } else if listed["state"] == "added" {
            assert!(self.on_controller(index, &format!("node remove {name}")));
            assert!(self.followers[index].edits.added.remove(&number_of(listed)));
        } else if self.on_controller(index, &format!("override drop {name}")) {
            self.followers[index].edits.forget(number_of(listed));
        }
    }

    /// Without this, back-off would keep most edits from arriving before the end.
    fn make_contact(&self, index: usize) {
        if self.is_plane_running && !self.followers[index].is_cut {
            self.on_controller(index, "sync now");
        }
        if !self.followers[index].controller.sync_status()["held"].is_null() {
            self.on_controller(index, "sync approve");
        }
    }

    fn boot_anchor(&self, index: usize) {
        let follower = &self.followers[index];
        self.note(&follower.name, "boot a node");
        assert!(self.kernels.contains(&follower.controller.boot(follower.anchor).kernel));
    }
}
