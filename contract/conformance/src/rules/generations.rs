//! P7 to P10: the intent and its generations.

use anyhow::Result;
use serde_json::json;

use crate::controller::Controller;
use crate::expect::{eventually, expect, expect_eq, expect_json};
use crate::messages::{parts, sha256, text, twin_of};
use crate::random;
use crate::site::{Node, Site};

pub fn p7_the_intent_is_whole(site: &Site) -> Result<()> {
    let controller = site.primary()?;
    let domain = controller.domain();
    let empty = controller.intent()?;
    expect_eq("the intent's domain", domain, text(&empty.0["domain"]))?;
    expect_json("the nodes of an empty domain", &json!([]), &empty.0["nodes"])?;

    let nodes = [site.add_node(domain)?, site.add_node(domain)?, site.add_node(domain)?];
    let selecting = site.add_profile(&nodes[0])?;
    // This one is made for another domain, so only the pin brings it here.
    let pinned = site.add_profile(&site.add_node(&site.add_domain()?)?)?;
    let before_pin = controller.intent()?;
    site.driver.run("pin", &[&nodes[1].name, &pinned.name])?;
    let present = controller.intent()?;

    // Whatever the controller holds, it gets all and not the difference.
    for held in [None, Some(before_pin.generation()), Some(present.generation())] {
        let intent = controller.intent_holding(held)?;
        let names = Vec::from_iter(nodes.iter().map(|node| &*node.name));
        expect_eq(&format!("the nodes, with {held:?} held"), names, intent.node_names())?;
        for node in &nodes {
            let interface = &intent.node(&node.name)?["node"]["interfaces"][0];
            let got = (text(&interface["mac"]), text(&interface["ip"]));
            expect_eq("a node's addresses", (&*node.mac, &*node.ip), got)?;
        }
        expect_eq("a node's pin", &*pinned.name, text(&intent.node(&nodes[1].name)?["node"]["profile"]))?;
        for profile in [&selecting, &pinned] {
            let sent = &intent.profile(&profile.name)?["profile"];
            let expected = json!([profile.name, profile.cmdline, sha256(&profile.kernel)]);
            let got = json!([sent["name"], sent["cmdline"], sent["kernel"]["sha256"]]);
            expect_json("a profile's name, command line and kernel", &expected, &got)?;
        }
    }

    site.driver.run("remove-node", &[&nodes[2].name])?;
    let names = vec![&*nodes[0].name, &nodes[1].name];
    expect_eq("the nodes after a removal", names, controller.intent()?.node_names())
}

pub fn p8_a_generation_names_one_content(site: &Site) -> Result<()> {
    let controller = site.primary()?;
    let domain = controller.domain();
    let mut history = vec![controller.intent()?.generation().to_owned()];
    let mut expect_new_generation = |edit: &str| {
        let what = format!("the generation after {edit}");
        let intent = controller.intent()?;
        let (number, id) = parts(intent.generation())?;
        for earlier in &history {
            let (earlier_number, earlier_id) = parts(earlier)?;
            let expected = format!("a higher number and another id than {earlier}");
            expect(&what, number > earlier_number && id != earlier_id, expected, intent.generation())?;
        }
        history.push(intent.generation().into());
        expect_eq("the notice's generation", intent.generation(), text(&controller.notice()?["generation"]))
    };

    let node = site.add_node(domain)?;
    expect_new_generation("adding a node")?;
    site.put_node(&Node { ip: site.new_node().ip, ..node.clone() }, domain)?;
    expect_new_generation("changing a node")?;
    // An id that is a hash of the content would come back here.
    site.put_node(&node, domain)?;
    expect_new_generation("undoing a change")?;
    let mut profile = site.add_profile(&node)?;
    expect_new_generation("adding a profile")?;
    profile.cmdline += " quiet";
    site.put_profile(&profile)?;
    expect_new_generation("changing a profile")?;

    let before = controller.intent()?;
    let secondary = site.join(domain, "secondary")?;
    expect_json("a secondary's intent", &before.content(), &secondary.intent()?.content())?;

    site.add_profile(&site.add_node(&site.add_domain()?)?)?;
    let after = controller.intent()?;
    site.should(expect_eq("the generation after edits elsewhere", before.generation(), after.generation()));
    if before.generation() == after.generation() {
        expect_json("the content of one generation", &before.content(), &after.content())?;
    }

    site.driver.run("restart", &[])?;
    expect_json("the intent after a crash", &after.content(), &controller.intent()?.content())?;
    site.add_node(domain)?;
    expect_new_generation("a crash and an edit")
}

pub fn expect_descent(controller: &Controller, what: &str, held: Option<&str>, descends: bool) -> Result<()> {
    let intent = controller.intent_holding(held)?.0;
    let got = json!({"held": intent["held"], "descends": intent["descends"]});
    expect_json(&format!("holding {what}"), &json!({"held": held, "descends": descends}), &got)
}

pub fn p9_descent_is_by_number_and_id(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    let first = controller.intent()?;
    let first = first.generation();
    let (number, id) = parts(first)?;
    let renumbered = format!("{}-{id}", number + 1);
    expect_descent(&controller, "nothing", None, false)?;
    expect_descent(&controller, "the present generation", Some(first), true)?;
    expect_descent(&controller, "the present number with another id", Some(&twin_of(first)?), false)?;
    expect_descent(&controller, "the present id with another number", Some(&renumbered), false)?;

    for _ in 0..3 {
        site.add_node(controller.domain())?;
    }
    expect_descent(&controller, "an earlier generation", Some(first), true)?;
    expect_descent(&controller, "an earlier number with another id", Some(&twin_of(first)?), false)?;
    expect_descent(&controller, "an earlier id with another number", Some(&renumbered), false)
}

pub fn p10_ids_stay_and_revisions_rise(site: &Site) -> Result<()> {
    let controller = site.primary()?;
    let domain = controller.domain();
    let id_of = |name: &str| anyhow::Ok(controller.intent()?.node(name)?["id"].clone());
    let (node, other) = (site.add_node(domain)?, site.add_node(domain)?);
    let (id, other_id) = (id_of(&node.name)?, id_of(&other.name)?);
    expect("a second node's id", id != other_id, "one of its own", other_id)?;
    site.put_node(&Node { name: node.name.clone(), ..site.new_node() }, domain)?;
    expect_json("a node's id after its addresses changed", &id, &id_of(&node.name)?)?;

    let mut profile = site.add_profile(&other)?;
    let mut last = 0;
    let mut expect_rise = |what: &str, name: &str| {
        let revision = controller.intent()?.profile(name)?["revision"].as_u64().unwrap_or_default();
        let earlier = std::mem::replace(&mut last, revision);
        expect(&format!("the revision of {what}"), revision > earlier, format!("over {earlier}"), revision)
    };
    expect_rise("a new profile", &profile.name)?;
    let cmdline = std::mem::replace(&mut profile.cmdline, "quiet".into());
    site.put_profile(&profile)?;
    expect_rise("a changed command line", &profile.name)?;
    profile.cmdline = cmdline;
    site.put_profile(&profile)?;
    expect_rise("a change that was undone", &profile.name)?;
    profile.kernel = random::bytes(1000);
    site.put_profile(&profile)?;
    expect_rise("a changed kernel", &profile.name)?;

    let new_name = site.new_name();
    site.driver.run("rename-node", &[&node.name, &new_name])?;
    expect_json("a node's id after its name changed", &id, &id_of(&new_name)?)?;

    let (removed, mut ids) = (site.add_node(domain)?, vec![id.clone(), id_of(&other.name)?]);
    ids.push(id_of(&removed.name)?);
    site.driver.run("remove-node", &[&removed.name])?;
    site.put_node(&Node { name: removed.name.clone(), ..site.new_node() }, domain)?;
    let namesake = id_of(&removed.name)?;
    expect("the id of a removed node's namesake", !ids.contains(&namesake), "a new one", namesake)?;

    // With no primary left, the move waits for nothing.
    controller.leave()?.expect_status("leave", &[204])?;
    let next = site.primary()?;
    site.put_node(&Node { name: new_name.clone(), ..site.new_node() }, next.domain())?;
    let moved = eventually(|| next.intent()?.node(&new_name).cloned())?;
    expect_json("a node's id after its domain changed", &id, &moved["id"])
}
