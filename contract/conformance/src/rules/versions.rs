//! P25 and P26: working with newer and older controllers.

use anyhow::{Result, bail};
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::controller::{ARTIFACT, CLAIM, INTENT, JOIN, LEAVE, REPORT, WATCH};
use crate::expect::{expect, expect_eq};
use crate::messages::{changed, items, sha256, text, with};
use crate::random;
use crate::site::Site;

fn newer(message: Value) -> Value {
    with(message, "from_a_later_version", json!({"list": [1, null]}))
}

fn newer_query(request: RequestBuilder) -> RequestBuilder {
    request.query(&[("from_a_later_version", "1")])
}

pub fn p25_unknown_fields_are_ignored(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    let incarnation = controller.begin(&[])?;
    let join = newer(controller.join_message());
    let answer = controller.plane.call(JOIN, "", |request| newer_query(request).json(&join))?;
    answer.expect_ok("a repeated join with an unknown field and parameter")?;
    for (operation, parameter, status) in [
        (WATCH, String::new(), 200),
        (INTENT, String::new(), 200),
        (CLAIM, random::id(), 404),
        (ARTIFACT, sha256(random::id()), 404),
    ] {
        let what = format!("{} with an unknown parameter", operation.1);
        controller.call(operation, &parameter, newer_query)?.expect_status(&what, &[status])?;
    }
    let what = "a report with unknown fields and an unknown parameter";
    let report =
        newer(incarnation.report(10, 11, &[newer(json!({"key": "status", "value": newer(json!({}))}))]));
    let receipt =
        controller.call(REPORT, "", |request| newer_query(request).json(&report))?.expect_ok(what)?;
    expect_eq(&format!("the cursor after {what}"), Some(11), receipt["cursor"].as_u64())?;

    // Skipping the observation would move the cursor just as well, so look at what was stored.
    let record = &site.add_record(&controller)?;
    let mut observation = newer(changed(record, "vars.a"));
    observation["value"] = newer(observation["value"].take());
    observation["value"]["fields"][0] = newer(observation["value"]["fields"][0].take());
    controller.begin(&[observation])?;
    site.expect_overrides("that came with unknown fields", &controller, &[(record, "vars.a")])?;
    controller.call(LEAVE, "", newer_query)?.expect_status("leave with an unknown parameter", &[204])
}

/// Draws the main messages from the plane, so that P26 has something to judge when it runs alone.
fn tour(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    controller.with_credential(None).watch(None, 1)?;
    controller.notice()?;
    controller.begin(&[])?;
    controller.claim(&random::id())?;
    controller.artifact(&sha256(random::id()))?;
    let mut intent = controller.intent()?;
    if items(&intent.0["nodes"]).is_empty() || items(&intent.0["profiles"]).is_empty() {
        site.add_profile(&site.add_node(controller.domain())?)?;
        intent = controller.intent_holding(Some(intent.generation()))?;
    }
    let requires = &intent.0["requires"];
    expect("the intent's `requires`", items(requires).is_empty(), "nothing", requires)?;
    for record in items(&intent.0["profiles"]) {
        expect_eq("a profile's name", text(&record["name"]), text(&record["profile"]["name"]))?;
    }
    Ok(())
}

pub fn p26_messages_follow_the_published_schema(site: &Site) -> Result<()> {
    let toured = tour(site);
    let violations = site.schema.violations();
    if !violations.is_empty() {
        let shown = violations[..violations.len().min(3)].join("; ");
        bail!("expected answers as in openapi.yaml, got {} that differ: {shown}", violations.len());
    }
    toured
}
