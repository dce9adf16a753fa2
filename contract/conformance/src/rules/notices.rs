//! P11 and P12: waiting for a notice, and approvals.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::AMPLE_SECONDS;
use crate::answer::Answer;
use crate::controller::{Controller, WATCH};
use crate::expect::{PATIENCE, expect, expect_eq, expect_json, settle};
use crate::messages::{done, holding, text};
use crate::site::Site;

/// Far enough below the wait that a slow machine is not taken for a plane that waits.
const AT_ONCE: Duration = Duration::from_secs(PATIENCE.as_secs() / 2);

/// Makes a change while a watch waits, and gives the answer to that watch.
pub fn watch_during(
    controller: &Controller,
    tag: &str,
    change: impl FnOnce() -> Result<()>,
) -> Result<Answer> {
    let (watcher, tag) = (controller.clone(), tag.to_owned());
    let watch = std::thread::spawn(move || watcher.watch(Some(&tag), PATIENCE.as_secs()));
    settle();
    change()?;
    watch.join().expect("a watch does not panic")
}

/// Has the controller report that it holds a new generation, and gives that step.
pub fn hold_a_change(site: &Site, controller: &Controller) -> Result<Value> {
    let from = controller.intent()?;
    site.add_node(controller.domain())?;
    let to = controller.intent()?;
    controller.begin(&[holding(from.generation(), to.generation())])?;
    Ok(json!({"from": from.generation(), "to": to.generation()}))
}

/// The step that the notice approves, or null.
pub fn approval(controller: &Controller) -> Result<Value> {
    Ok(match &controller.notice()?["approval"] {
        Value::Null => Value::Null,
        approval => json!({"from": approval["from"], "to": approval["to"]}),
    })
}

fn expect_woken(controller: &Controller, by: &str, change: impl FnOnce() -> Result<()>) -> Result<()> {
    let what = format!("a watch during {by}");
    let before = controller.notice()?;
    let mut changed_at = Instant::now();
    let answer =
        watch_during(controller, text(&before["tag"]), || change().map(|()| changed_at = Instant::now()))?;
    let notice = answer.expect_ok(&what)?;
    let took = changed_at.elapsed();
    expect(&what, took < AT_ONCE, "an answer at the change", format!("one {took:.1?} later"))?;
    expect(&what, notice["tag"] != before["tag"], "a new tag", &notice)?;
    expect_json(&what, &controller.notice()?, &notice)
}

pub fn p11_watch_waits_for_a_change(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    for (what, tag) in [("a watch with no tag", None), ("a watch with an unknown tag", Some("unknown"))] {
        let started = Instant::now();
        controller.watch(tag, PATIENCE.as_secs())?.expect_ok(what)?;
        let took = started.elapsed();
        expect(what, took < AT_ONCE, "an answer at once", format!("one after {took:.1?}"))?;
    }

    let what = "a watch with the present tag and a wait of 1 second";
    let tag = controller.notice()?["tag"].take();
    let started = Instant::now();
    controller.watch(Some(text(&tag)), 1)?.expect_status(what, &[204])?;
    let took = started.elapsed();
    let is_timely = (Duration::from_millis(950)..AT_ONCE).contains(&took);
    expect(what, is_timely, "an answer after that time", format!("one after {took:.1?}"))?;

    let what = "a watch with the present tag and no wait";
    let started = Instant::now();
    controller.call(WATCH, "", |request| request.query(&[("tag", &tag)]))?.expect_status(what, &[204])?;
    let took = started.elapsed();
    expect(what, took < AT_ONCE, "an answer at once", format!("one after {took:.1?}"))?;

    expect_woken(&controller, "an edit", || site.add_node(controller.domain()).map(drop))?;
    controller.watch(Some(text(&tag)), 1)?.expect_ok("a watch with an earlier tag")?;

    let record = site.add_record(&controller)?;
    let mut action = String::new();
    expect_woken(&controller, "a new action", || {
        site.add_action(&controller, &record, AMPLE_SECONDS).map(|id| action = id)
    })?;
    expect_woken(&controller, "a claim", || controller.claim(&action)?.expect_status("a claim", &[200]))?;
    controller.begin(&[done(&action)])?;

    hold_a_change(site, &controller)?;
    expect_woken(&controller, "an approval", || site.driver.run("approve", &[controller.domain()]).map(drop))
}

pub fn p12_an_approval_names_one_step(site: &Site) -> Result<()> {
    let (controller, elsewhere) = (site.primary()?, site.primary()?);
    // The secondary is a generation further behind, so its step is another.
    let secondary = site.join(controller.domain(), "secondary")?;
    let oldest = secondary.intent()?;
    site.add_node(controller.domain())?;
    let step = hold_a_change(site, &controller)?;
    secondary.begin(&[holding(oldest.generation(), text(&step["to"]))])?;
    hold_a_change(site, &elsewhere)?;
    settle();
    expect_json("the approval before anyone approved", &Value::Null, &approval(&controller)?)?;

    site.driver.run("approve", &[controller.domain()])?;
    expect_json("the approval", &step, &approval(&controller)?)?;
    let longer_step = json!({"from": oldest.generation(), "to": step["to"]});
    expect_json("a secondary's approval", &longer_step, &approval(&secondary)?)?;
    expect_json("the approval in another domain", &Value::Null, &approval(&elsewhere)?)?;

    // Neither end of the approved step may slide along with what comes later.
    let expect_no_other = |what: &str| {
        let named = approval(&controller)?;
        expect(what, named.is_null() || named == step, format!("none, or {step}"), &named)
    };
    site.add_node(controller.domain())?;
    expect_no_other("the approval after a further edit")?;
    let latest = controller.intent()?;
    for accepted in [&step["from"], &step["to"]] {
        controller.begin(&[holding(text(accepted), latest.generation())])?;
        expect_no_other("the approval once a further edit is held")?;
    }
    site.driver.run("approve", &[controller.domain()])?;
    let named = approval(&controller)?;
    let got = (text(&named["from"]), text(&named["to"]));
    expect_eq("a second approval", (text(&step["to"]), latest.generation()), got)
}
