//! A seeded run of local and plane allocations that compete under cut uplinks and crashes.

use std::collections::{BTreeMap, BTreeSet};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::fixture::{Controller, items, names, text, wait_for};
use crate::rig::*;
use crate::stand_in::Bmc;

const SEED: u64 = 7;
const STEPS: usize = 40;

fn size(view: &Value) -> u64 {
    view["allocation"]["parts"][0]["count"].as_u64().unwrap()
}

/// `seen` has the nodes that each allocation or share was first seen with.
fn check(controller: &Controller, seen: &mut BTreeMap<String, Vec<String>>) -> usize {
    let (views, mut taken) = (listed(&controller.daemon), BTreeSet::new());
    for view in views.iter().filter(|view| total(view, "count") > 0) {
        let nodes = names(&controller.daemon.json(&format!("node list {}", members(view).join(","))));
        assert!(nodes.iter().all(|node| taken.insert(node.clone())), "a node is bound twice: {views:#?}");
        assert!(view["is_from_plane"] == true || total(view, "count") == size(view), "{view:#}");
        let first = seen.entry(text(&view["id"]).into()).or_insert_with(|| nodes.clone());
        assert_eq!(*first, nodes, "it was bound piecemeal: {view:#}");
    }
    taken.len()
}

fn reboots(bmcs: &[Bmc]) -> usize {
    bmcs.iter().flat_map(Bmc::commands).filter(|command| command == "Pxe").count()
}

#[test]
fn no_node_is_bound_twice_or_leaked() {
    let mut site = site_with(&[4, 4]);
    let mut controllers = ["r1", "r2"].map(|domain| site.primary_of(domain));
    let mut bmcs = site.bmcs(&controllers[0], 1..=4);
    bmcs.extend(site.bmcs(&controllers[1], 5..=8));
    let (mut random, mut is_cut, mut seen) = (fastrand::Rng::with_seed(SEED), [false; 2], BTreeMap::new());
    // Each with the controller that made it, unless the plane did.
    let (mut made, mut asked) = (Vec::<(String, Option<usize>)>::new(), 0);
    let remove =
        |site: &crate::fixture::Site, controllers: &[Controller], (name, at): (String, Option<usize>)| {
            at.map_or(&*site.plane, |at| &controllers[at].daemon).cli(&format!("allocation remove {name}"));
        };

    for step in 0..STEPS {
        let (at, count, name) = (random.usize(..2), random.usize(1..=3), format!("a{step}"));
        match random.u8(..12) {
            0..=2 => {
                let spread = if random.bool() { "--spread domain" } else { "" };
                add(&site.plane, &format!("{name} --count {count} --patience 2 {spread}"));
                made.push((name, None));
                asked += count;
            }
            3..=4 => {
                add(&controllers[at].daemon, &format!("{name} --count {count}"));
                made.push((name, Some(at)));
                asked += count;
            }
            5..=7 if !made.is_empty() => remove(&site, &controllers, made.remove(random.usize(..made.len()))),
            8 => controllers[at].crash_and_restart(),
            9 => {
                site.plane.stop(Signal::SIGKILL);
                site.plane.launch();
            }
            _ => {
                is_cut[at] = !is_cut[at];
                if is_cut[at] { controllers[at].cut() } else { controllers[at].mend() }
            }
        }
        controllers.iter().for_each(|controller| _ = check(controller, &mut seen));
    }

    for (controller, is_cut) in controllers.iter_mut().zip(is_cut) {
        if is_cut {
            controller.mend();
        }
        // This spares the wait for its dead connections to time out.
        controller.crash_and_restart();
        controller.reconnect();
    }
    let look = || (listed(&site.plane), controllers.iter().map(|one| check(one, &mut seen)).sum::<usize>());
    wait_for("each has its size or nothing", look, |(views, bound)| {
        let is_settled = |view: &Value| {
            let due = if view["phase"] == "Pending" { 0 } else { size(view) };
            view["phase"] != "Releasing" && items(&view["surplus"]).is_empty() && total(view, "count") == due
        };
        let listed: u64 = views.iter().map(|view| total(view, "count")).sum();
        views.len() == made.len() && views.iter().all(is_settled) && listed == *bound as u64
    });

    made.into_iter().for_each(|one| remove(&site, &controllers, one));
    wait_until_none_is_left(&site.plane);
    controllers.iter().for_each(|controller| wait_until_none_is_left(&controller.daemon));
    assert!((1..=asked).contains(&reboots(&bmcs)), "{} reboots for {asked} nodes", reboots(&bmcs));
    // Each node can be had again.
    for controller in &controllers {
        add_manual(&controller.daemon, "every --count 4");
        wait_for_phase(&controller.daemon, "every", "Booting");
    }
}
