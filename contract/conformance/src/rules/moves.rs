//! P13: a node on its way from one domain to another.

use anyhow::Result;

use crate::expect::{eventually, expect_eq, settle};
use crate::messages::{accepted, deleted, orphan, twin_of, with};
use crate::site::{Node, Site};

pub fn p13_a_node_moves_only_when_it_was_let_go(site: &Site) -> Result<()> {
    let (old, new) = (site.primary()?, site.primary()?);
    let secondary = site.join(old.domain(), "secondary")?;
    let empty = old.intent()?;
    let add = || site.add_node(old.domain());
    let [let_go, forced, abandoned] = [add()?, add()?, add()?];

    let expect_in_neither = |node: &Node, when: &str| {
        settle();
        for (which, controller) in [("old", &old), ("new", &new)] {
            let has_it = controller.intent()?.node(&node.name).is_ok();
            expect_eq(&format!("whether the {which} intent has a moving node {when}"), false, has_it)?;
        }
        anyhow::Ok(())
    };
    let expect_arrived = |node: &Node, when: &str| {
        let what = format!("whether the new intent has a moving node {when}");
        eventually(|| expect_eq(&what, true, new.intent()?.node(&node.name).is_ok()))
    };

    let before = old.intent()?;
    let record = before.node(&let_go.name)?;
    let incarnation = old.begin(&[accepted(before.generation())])?;
    site.put_node(&let_go, new.domain())?;
    expect_in_neither(&let_go, "at first")?;

    let without = old.intent()?;
    secondary.begin(&[accepted(without.generation())])?;
    new.begin(&[accepted(new.intent()?.generation())])?;
    expect_in_neither(&let_go, "that only a secondary has let go")?;

    let mut renamed = record.clone();
    renamed["node"]["name"] = site.new_name().into();
    let mut cursor = 10;
    let mut report = |observation, more: bool| {
        cursor += 1;
        let report = with(incarnation.report(cursor - 1, cursor, &[observation]), "more", more);
        old.expect_receipt("a report", &report, &incarnation.receipt(cursor))
    };
    for (when, observation, more) in [
        ("that the primary still serves", accepted(before.generation()), false),
        (
            "after the primary accepted an unknown generation",
            accepted(&twin_of(without.generation())?),
            false,
        ),
        ("after the primary accepted a generation from before it came", accepted(empty.generation()), false),
        ("while the primary has more to report", accepted(without.generation()), true),
        ("that the primary keeps as an orphan", orphan(record), false),
        ("that the primary keeps under another name", orphan(&renamed), false),
        ("that the primary keeps only under another name", deleted(orphan(record)), false),
    ] {
        report(observation, more)?;
        expect_in_neither(&let_go, when)?;
    }
    // A descendant of the generation that removed it will do as well.
    site.add_node(old.domain())?;
    report(accepted(old.intent()?.generation()), false)?;
    report(deleted(orphan(&renamed)), false)?;
    expect_arrived(&let_go, "that was let go")?;

    site.put_node(&forced, new.domain())?;
    site.put_node(&abandoned, new.domain())?;
    expect_in_neither(&forced, "before it is forced")?;
    site.driver.run("force-move", &[&forced.name])?;
    expect_arrived(&forced, "that was forced")?;
    expect_in_neither(&abandoned, "after another was forced")?;
    old.leave()?.expect_status("leave", &[204])?;
    expect_arrived(&abandoned, "whose old domain has no primary")
}
