//! P15 to P20, and P24: cursors, incarnations and observations.

use anyhow::Result;
use serde_json::{Value, json};

use crate::expect::{expect, expect_json, settle};
use crate::messages::{Incarnation, accepted, changed, deleted, orphan, override_of, padded, text, with};
use crate::random;
use crate::site::Site;

const LARGEST_VALUE: usize = 1 << 20;
/// The largest whole number that every JSON reader holds exactly.
const LARGEST_NUMBER: u64 = (1 << 53) - 1;

pub fn p15_the_cursor_moves_only_forward_and_without_gaps(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    let incarnation = controller.begin(&[])?;
    for (what, since, through, cursor) in [
        ("the next report", 10, 20, 20),
        ("a repeated report", 10, 20, 20),
        ("a report after a gap", 21, 30, 20),
        ("a delayed report", 5, 15, 20),
        ("an empty report", 20, 20, 20),
        ("a report that overlaps the last", 15, 25, 25),
        ("a report up to the largest number", 25, LARGEST_NUMBER, LARGEST_NUMBER),
    ] {
        let report = incarnation.report(since, through, &[]);
        controller.expect_receipt(what, &report, &incarnation.receipt(cursor))?;
    }

    let backwards = incarnation.report(2, 1, &[]);
    controller.report(&backwards)?.expect_status("a report with `since` above `through`", &[400])?;

    let (node, other) = (&site.add_record(&controller)?, &site.add_record(&controller)?);
    let incarnation = controller.begin(&[changed(node, "vars.a"), changed(other, "vars.a")])?;
    let step = |what: &str, (since, through), observation, cursor, listed: &[(&Value, &str)]| {
        let report = incarnation.report(since, through, &[observation]);
        controller.expect_receipt(what, &report, &incarnation.receipt(cursor))?;
        site.expect_overrides(&format!("after {what}"), &controller, listed)
    };
    let replaced = [(node, "vars.b"), (other, "vars.a")];
    let twice = incarnation.report(10, 15, &[changed(node, "vars.y"), changed(node, "vars.x")]);
    controller.expect_receipt("a report with one key twice", &twice, &incarnation.receipt(15))?;
    site.expect_overrides("after one key came twice", &controller, &[(node, "vars.x"), (other, "vars.a")])?;
    step("a new value", (15, 20), changed(node, "vars.b"), 20, &replaced)?;
    step("a report that ends at the cursor", (10, 20), changed(node, "vars.c"), 20, &replaced)?;
    step("a report after a gap", (21, 30), changed(node, "vars.d"), 20, &replaced)?;
    step("a null value", (20, 30), deleted(changed(node, "vars.b")), 30, &replaced[1..])?;

    site.driver.run("restart", &[])?;
    step("a crash and a delayed report", (10, 20), changed(node, "vars.b"), 30, &replaced[1..])
}

pub fn p16_a_new_incarnation_names_the_one_it_replaces(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    // A controller sends this to a plane that was restored to before its first report.
    let what = "a first report that replaces an unknown incarnation";
    let stray = Incarnation::random();
    let receipt =
        controller.report(&with(stray.report(0, 1, &[]), "replaces", random::id()))?.expect_ok(what)?;
    let is_untouched =
        receipt["incarnation"] != stray.0 && (receipt["incarnation"].is_string() || receipt["cursor"] == 0);
    expect(what, is_untouched, "the receipt as it stood", receipt)?;

    let first = controller.begin(&[])?;
    let second = Incarnation::random();
    let snapshot = second.report(0, 3, &[]);
    for (what, report) in [
        ("a new incarnation that replaces none", snapshot.clone()),
        ("a new incarnation that replaces an unknown one", with(snapshot.clone(), "replaces", random::id())),
        (
            "a new incarnation that does not start at 0",
            with(second.report(10, 11, &[]), "replaces", &*first.0),
        ),
    ] {
        controller.expect_receipt(what, &report, &first.receipt(10))?;
    }

    // Its numbers are its own, and may be lower.
    let takeover = with(snapshot, "replaces", &*first.0);
    controller.expect_receipt("a takeover", &takeover, &second.receipt(3))?;
    controller.expect_receipt(
        "the report after a takeover",
        &second.report(3, 5, &[]),
        &second.receipt(5),
    )?;
    controller.expect_receipt("a repeated takeover", &takeover, &second.receipt(5))?;
    let delayed = with(Incarnation::random().report(0, 99, &[]), "replaces", &*first.0);
    controller.expect_receipt("a delayed takeover", &delayed, &second.receipt(5))?;

    let third = Incarnation::random();
    let empty = with(third.report(0, 0, &[]), "replaces", &*second.0);
    controller.expect_receipt("a takeover with nothing to report", &empty, &third.receipt(0))
}

pub fn p17_a_replaced_incarnation_is_fenced(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    let replaced = (0..8).map(|_| controller.begin(&[])).collect::<Result<Vec<_>>>()?;
    let present = controller.begin(&[])?;
    for (later, old) in replaced.iter().rev().enumerate() {
        let comeback = with(old.report(0, 11, &[]), "replaces", &*present.0);
        for (kind, report) in [("a report", old.report(10, 11, &[])), ("a takeover", comeback)] {
            let what = format!("{kind} by the incarnation {} before the present one", later + 1);
            controller.report(&report)?.expect_refusal(&what, 409, "superseded")?;
        }
    }
    let next = present.report(10, 11, &[]);
    controller.expect_receipt("the present incarnation's next report", &next, &present.receipt(11))
}

pub fn p18_a_snapshot_replaces_all_that_was_reported(site: &Site) -> Result<()> {
    let controller = site.primary()?;
    let add = || site.add_record(&controller);
    let [gone, kept, added] = &[add()?, add()?, add()?];
    let old = controller.begin(&[changed(gone, "vars.old"), changed(kept, "vars.old")])?;
    let new = Incarnation::random();
    let step = |what: &str, report: Value, cursor, listed: &[(&Value, &str)]| {
        controller.expect_receipt(what, &report, &new.receipt(cursor))?;
        site.expect_overrides(&format!("after {what}"), &controller, listed)
    };

    let start = with(new.report(0, 1, &[changed(added, "vars.new")]), "replaces", &*old.0);
    let mixed = [(gone, "vars.old"), (kept, "vars.old"), (added, "vars.new")];
    step("the start of a snapshot", with(start, "more", true), 1, &mixed)?;
    step("a snapshot's end that came too early", with(new.report(2, 3, &[]), "more", false), 1, &mixed)?;
    let end = with(new.report(1, 2, &[changed(kept, "vars.new")]), "more", false);
    let whole = [(kept, "vars.new"), (added, "vars.new")];
    step("the end of a snapshot", end, 2, &whole)?;
    step("a report that follows a snapshot", new.report(2, 3, &[]), 3, &whole)?;

    controller.begin(&[])?;
    site.expect_overrides("after an empty snapshot", &controller, &[])
}

fn unusable_observations() -> Vec<Value> {
    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    let pairs = [
        ("", json!({})),
        ("weather/today", json!({"rain": true})),
        // Databases are known to refuse a NUL, and a long key in an index.
        ("override/node/a\0b", json!({})),
        (&format!("override/node/{}", hex::encode(random::bytes(5000))), json!({})),
        ("status", json!({"version": "a\0b", "accepted": 7})),
        ("timeline/not-an-id", json!([])),
        ("timeline/0123456789abcdef", deep),
        ("override/node/conformance-bad", json!("text")),
        ("override/profile/conformance-bad", json!({"state": "unheard-of"})),
        (&format!("action/{}", random::id()), json!({"state": "done", "message": "a\0b"})),
    ];
    pairs.into_iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

pub fn p19_one_bad_observation_blocks_nothing(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    let incarnation = controller.begin(&[])?;
    let mut cursor = 10;
    let mut send = |what: &str, observations: &[Value], shape: fn(Value) -> Value| {
        cursor += 100;
        let report = shape(incarnation.report(cursor - 100, cursor, observations));
        controller.expect_receipt(what, &report, &incarnation.receipt(cursor))
    };
    for bad in unusable_observations() {
        let what = format!("a report with an unusable {:.40}", bad["key"].to_string());
        send(&what, &[bad], |report| report)?;
    }
    send("a report of 4 MiB", &[], padded)?;

    let (first, last) = (&site.add_record(&controller)?, &site.add_record(&controller)?);
    let mixed = [vec![changed(first, "vars.a")], unusable_observations(), vec![changed(last, "vars.a")]];
    send("good observations among bad ones", &mixed.concat(), |report| report)?;
    site.expect_overrides("that came among bad ones", &controller, &[(first, "vars.a"), (last, "vars.a")])?;
    send("a bad value for a known key", &[with(changed(first, "vars.b"), "value", 7)], |report| report)?;
    site.expect_overrides("after a bad value", &controller, &[(first, "vars.a"), (last, "vars.a")])?;

    let mut large = changed(first, "vars.c");
    let missing = LARGEST_VALUE - large["value"].to_string().len();
    large["value"]["fields"][0]["local"] = "x".repeat(1 + missing).into();
    send("a value of 1 MiB", &[large], |report| report)?;
    send("a report of 4 MiB", &[changed(last, "vars.b")], padded)?;
    site.expect_overrides(
        "after the largest value and report",
        &controller,
        &[(first, "vars.c"), (last, "vars.b")],
    )
}

pub fn p20_observations_do_not_change_intent(site: &Site) -> Result<()> {
    let controller = site.primary()?;
    let witness = site.join(controller.domain(), "secondary")?;
    let add = || site.add_record(&controller);
    let [edited, removed, lost] = &[add()?, add()?, add()?];
    site.driver.run("remove-node", &[text(&lost["node"]["name"])])?;
    let before = witness.intent()?;
    let expect_unchanged = |what: &str| {
        settle();
        expect_json(&format!("the intent after {what}"), &before.content(), &witness.intent()?.content())
    };

    // It is like its neighbours, so that the domain's selector would take it.
    let local = site.new_node();
    let object = with(edited["node"].clone(), "name", &*local.name);
    let object = with(object, "interfaces", json!([{"mac": local.mac, "ip": local.ip}]));
    let added = json!({"kind": "node", "name": local.name, "state": "added", "object": object});
    controller.begin(&[
        accepted(before.generation()),
        changed(edited, "vars.a"),
        override_of(removed, "removed"),
        orphan(lost),
        json!({"key": format!("override/node/{}", local.name), "value": added}),
    ])?;
    expect_unchanged("overrides of every kind")?;
    controller.begin(&[])?;
    expect_unchanged("a snapshot with nothing in it")?;
    controller.leave()?.expect_status("leave", &[204])?;
    expect_unchanged("its primary left")
}

pub fn p24_a_wrong_clock_changes_nothing(site: &Site) -> Result<()> {
    const YEAR_2200: u64 = 7_258_118_400_000;
    let dated = |report, unix_ms: u64| with(report, "sent_unix_ms", unix_ms);
    let controller = site.any_controller()?;
    let old = controller.begin(&[])?;
    for (cursor, date) in (10..).zip([YEAR_2200, 1, LARGEST_NUMBER, 0, YEAR_2200]) {
        let report = dated(old.report(cursor, cursor + 1, &[]), date);
        controller.expect_receipt(&format!("a report dated {date}"), &report, &old.receipt(cursor + 1))?;
    }
    let new = Incarnation::random();
    let usurper = dated(new.report(0, 1, &[]), LARGEST_NUMBER);
    controller.expect_receipt("a later date in place of `replaces`", &usurper, &old.receipt(15))?;
    let takeover = dated(with(new.report(0, 1, &[]), "replaces", &*old.0), 1);
    controller.expect_receipt("a takeover dated 1970", &takeover, &new.receipt(1))?;

    let record = &site.add_record(&controller)?;
    for (cursor, date, field) in [(1, YEAR_2200, "vars.a"), (2, 1, "vars.b")] {
        let report = dated(new.report(cursor, cursor + 1, &[changed(record, field)]), date);
        controller.expect_receipt(&format!("a report dated {date}"), &report, &new.receipt(cursor + 1))?;
        site.expect_overrides(&format!("after a report dated {date}"), &controller, &[(record, field)])?;
    }
    Ok(())
}
