//! For each rule, a plane that breaks it. A check that passed such a plane would be worth nothing.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use rackboot_lab::{Plane, Storage, stdout_of};
use serde_json::{Value, json};

use crate::front::{Alteration, Forward, Front, Message};
use crate::suite::{Run, Suite, real_driver};
use crate::{all_rules_but, start_plane};

enum Fault {
    OnTheWire(Alteration),
    /// A line of shell that runs ahead of the real driver.
    InTheDriver(&'static str),
}

use Fault::{InTheDriver, OnTheWire};

fn each(list: &mut Value, edit: impl FnMut(&mut Value)) {
    list.as_array_mut().unwrap().iter_mut().for_each(edit);
}

fn turn_status(answer: Message, from: u16, to: u16) -> Message {
    if answer.has_status(from) { answer.with_status(to) } else { answer }
}

fn refuse_if(is_refused: bool, request: &Message, plane: Forward) -> Message {
    if is_refused { Message::answer(400, json!({"error": "refused"})) } else { plane(request) }
}

/// The fault, and words from the step at which the check must notice it.
fn fault_against(rule: u8) -> (Fault, &'static str) {
    match rule {
        1 => (InTheDriver("PIN=$(printf %064d 0)"), "expected the key 0000"),
        2 => (OnTheWire(|request, plane| turn_status(plane(&request), 401, 200)), "a spent secret"),
        3 => (OnTheWire(serves_files_to_anyone), "artifact, for no credential"),
        4 => (InTheDriver(r#"[ "$1" != revoke ] || exit 0"#), "for a revoked credential"),
        5 => (OnTheWire(forgets_a_leave), "for a controller that left"),
        6 => (OnTheWire(|request, plane| turn_status(plane(&request), 404, 200)), "a file of another domain"),
        7 => (OnTheWire(sends_profiles_only_once), "the intent's profiles"),
        8 => (OnTheWire(has_one_generation_id), "another id than"),
        9 => (OnTheWire(takes_any_generation_for_an_ancestor), "the present number with another id"),
        10 => (OnTheWire(never_raises_a_revision), "the revision of a changed command line"),
        11 => (OnTheWire(never_waits), "a watch with the present tag"),
        12 => (OnTheWire(approves_from_anywhere), "the approval: "),
        13 => (OnTheWire(overlooks_orphans), "keeps as an orphan"),
        14 => (OnTheWire(resumes_at_the_start), "bytes=100001-"),
        15 => (OnTheWire(|request, plane| plane(&request.edit("since", |since| *since = 0.into()))), "a gap"),
        16 => (OnTheWire(lets_any_incarnation_take_over), "replaces an unknown incarnation"),
        17 => (OnTheWire(|request, plane| turn_status(plane(&request), 409, 200)), "409 `superseded`"),
        18 => (OnTheWire(ignores_more), "the start of a snapshot"),
        19 => {
            (OnTheWire(|request, plane| refuse_if(request.body.len() >= 4 << 20, &request, plane)), "4 MiB")
        }
        20 => (OnTheWire(adopts_overrides), "overrides of every kind"),
        21 => (OnTheWire(|request, plane| turn_status(plane(&request), 410, 200)), "eight claims at once"),
        22 => (InTheDriver(r#"[ "$1" != drop-override ] || set -- "$1" "$2" "$3" 20"#), "during the expiry"),
        23 => (InTheDriver(r#"[ "$1" != confirm ] || set -- confirm --all"#), "no one has confirmed"),
        24 => (OnTheWire(refuses_1970), "a report dated 1:"),
        25 => (
            OnTheWire(|request, plane| refuse_if(request.line.contains("later"), &request, plane)),
            "unknown",
        ),
        26 => (OnTheWire(adds_a_field_to_nodes), "/nodes/0/node"),
        _ => unreachable!(),
    }
}

fn serves_files_to_anyone(request: Message, plane: Forward) -> Message {
    let answer = plane(&request);
    if request.line.contains("/artifacts/") { turn_status(answer, 401, 404) } else { answer }
}

fn forgets_a_leave(request: Message, plane: Forward) -> Message {
    let is_admitted =
        || plane(&Message { line: "GET /sync/v1/intent".into(), ..request.clone() }).has_status(200);
    let is_forgotten = request.line.contains("/leave") && is_admitted();
    if is_forgotten { Message::default().with_status(204) } else { plane(&request) }
}

fn sends_profiles_only_once(request: Message, plane: Forward) -> Message {
    let answer = plane(&request);
    if request.line.contains("held=") { answer.edit("profiles", |all| *all = json!([])) } else { answer }
}

fn has_one_generation_id(request: Message, plane: Forward) -> Message {
    plane(&request).edit("generation", |generation| {
        *generation = format!("{}-{:032}", generation.as_str().unwrap().split('-').next().unwrap(), 0).into();
    })
}

fn takes_any_generation_for_an_ancestor(request: Message, plane: Forward) -> Message {
    plane(&request).edit("descends", |descends| *descends = request.line.contains("held=").into())
}

fn never_raises_a_revision(request: Message, plane: Forward) -> Message {
    plane(&request).edit("profiles", |profiles| each(profiles, |record| record["revision"] = 1.into()))
}

fn never_waits(request: Message, plane: Forward) -> Message {
    plane(&Message { line: request.line.replace("tag=", "tag=x"), ..request })
}

fn approves_from_anywhere(request: Message, plane: Forward) -> Message {
    plane(&request).edit("approval", |approval| approval["from"] = Value::Null)
}

fn overlooks_orphans(request: Message, plane: Forward) -> Message {
    if !request.body.windows(8).any(|window| window == b"\"orphan\"") {
        return plane(&request);
    }
    plane(&request.edit("observations", |observations| {
        observations.as_array_mut().unwrap().retain(|observation| observation["value"]["state"] != "orphan");
    }))
}

fn resumes_at_the_start(mut request: Message, plane: Forward) -> Message {
    let ranges = request.headers.iter_mut().filter(|header| header.starts_with("range:"));
    ranges.for_each(|header| *header = "range: bytes=0-".into());
    plane(&request)
}

fn lets_any_incarnation_take_over(request: Message, plane: Forward) -> Message {
    let answer = plane(&request);
    if !request.line.contains("/report") {
        return answer;
    }
    let mut report = request.json();
    report["replaces"] = answer.json()["incarnation"].take();
    plane(&Message { body: report.to_string().into(), ..request })
}

fn ignores_more(request: Message, plane: Forward) -> Message {
    plane(&request.edit("more", |more| *more = false.into()))
}

fn adopts_overrides(request: Message, plane: Forward) -> Message {
    static HAS_ADOPTED: AtomicBool = AtomicBool::new(false);
    if HAS_ADOPTED.fetch_or(request.json().to_string().contains("vars.a"), Ordering::Relaxed) {
        return plane(&request).edit("nodes", |nodes| nodes[0]["node"]["vars"] = json!({"a": "x"}));
    }
    plane(&request)
}

fn refuses_1970(request: Message, plane: Forward) -> Message {
    refuse_if(request.json()["sent_unix_ms"] == 1, &request, plane)
}

fn adds_a_field_to_nodes(request: Message, plane: Forward) -> Message {
    plane(&request).edit("nodes", |nodes| each(nodes, |record| record["node"]["colour"] = "red".into()))
}

fn run_against(fault: Fault, plane: &mut Plane, arguments: &[&str]) -> Run {
    let (alteration, line): (Alteration, _) = match fault {
        OnTheWire(alteration) => (alteration, ""),
        InTheDriver(line) => (|request, plane| plane(&request), line),
    };
    let front = Front::start(plane, alteration);
    let (pin, real) = (&front.pin, real_driver());
    let script = format!(
        r#"#!/bin/sh
        PIN={pin}
        {line}
        [ "$1" = token ] || exec {real:?} "$@"
        {real:?} "$@" | jq -Rr --arg pin "$PIN" '
            ltrimstr("rackboot1.") | gsub("-"; "+") | gsub("_"; "/") | @base64d | fromjson | .pin = $pin
            | "rackboot1." + (@base64 | gsub("[+]"; "-") | gsub("/"; "_") | gsub("="; ""))'
        "#
    );
    // Were it written here, another test's child could inherit it open, and it would be too busy to run.
    let driver = plane.path("driver");
    stdout_of(std::process::Command::new("sh").args(["-c", r#"printf %s "$0" >"$1""#, &script]).arg(&driver));
    std::fs::set_permissions(&driver, PermissionsExt::from_mode(0o755)).unwrap();

    let mut suite = Suite::at(plane, &front.url, &driver);
    suite.command.args(arguments);
    suite.run(plane)
}

#[test]
fn each_check_fails_a_plane_that_breaks_its_rule() {
    let mut plane = start_plane(Storage::Embedded);
    let missed = all_rules_but(&[]).into_iter().filter_map(|rule| {
        let (fault, step) = fault_against(rule);
        let run = run_against(fault, &mut plane, &["--only", &format!("P{rule}")]);
        let is_noticed = !run.succeeded && run.rules("FAILED") == [rule] && run.output.contains(step);
        (!is_noticed).then(|| format!("P{rule} should fail at {step:?}, but {run}"))
    });
    let missed: String = missed.collect();
    assert!(missed.is_empty(), "{missed}");
}

fn only_this_rule_fails(rule: u8) {
    let run = run_against(fault_against(rule).0, &mut start_plane(Storage::Embedded), &[]);
    assert_eq!(run.rules("FAILED"), [rule], "{run}");
    assert_eq!(run.rules("passed"), all_rules_but(&[rule]), "{run}");
}

#[test]
fn a_plane_that_overlooks_orphans_fails_p13_alone() {
    only_this_rule_fails(13);
}

#[test]
fn a_plane_that_confirms_everyone_at_once_fails_p23_alone() {
    only_this_rule_fails(23);
}

#[test]
fn a_plane_that_adds_a_field_to_nodes_fails_p26_alone() {
    only_this_rule_fails(26);
}
