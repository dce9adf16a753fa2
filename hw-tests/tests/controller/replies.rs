//! Answers that are lost, spoilt or from a later version.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use crate::fixture::*;

type Spoiling = Box<dyn Fn(Answer) -> Reply + Send + Sync>;

/// What can befall any answer, with the reason that `status` then gives.
fn mishaps() -> Vec<(&'static str, &'static str, Spoiling)> {
    let instead = |status, body: &[u8]| -> Spoiling {
        let body = body.to_vec();
        Box::new(move |_| Reply::Whole(Answer::new(status, body.clone())))
    };
    let halved = |mut answer: Answer| {
        answer.body.truncate(answer.body.len() / 2);
        Reply::Whole(answer)
    };
    vec![
        ("lost", "Unreachable", Box::new(|_| Reply::Lost)),
        ("noise", "Garbled", instead(200, &random_bytes(1, 3000))),
        ("cut short", "Unreachable", Box::new(Reply::CutShort)),
        ("half the JSON", "Garbled", Box::new(halved)),
        ("a proxy's error page", "PlaneFailing", instead(502, b"<h1>Bad Gateway</h1>")),
        ("no body", "Garbled", instead(200, b"")),
        ("not found", "PlaneFailing", instead(404, br#"{"error": "no such thing"}"#)),
        ("an empty object", "Garbled", instead(200, b"{}")),
    ]
}

fn rewriting(edit: fn(&mut Value)) -> Spoiling {
    Box::new(move |answer| Reply::Whole(answer.edited(edit)))
}

#[test]
fn c4_lost_repeated_and_garbled_replies_change_nothing() {
    let (site, _) = Site::start(3);
    let (controller, relay) = site.relayed_controller();
    let first_intent = relay.answers("intent").remove(0);
    site.set_profile("linux");
    controller.sync();
    let second_intent = relay.answers("intent").pop().unwrap();
    let kernel = site.set_profile("linux");
    controller.sync();
    let served =
        || (controller.daemon.cli("export"), controller.accepted(), controller.sync_status()["held"].clone());
    let before = served();

    relay.block("intent");
    site.plane.cli("node remove n3");
    let next_kernel = site.set_profile("linux");
    let repeating = |old: Answer| -> Spoiling { Box::new(move |_| Reply::Whole(old.clone())) };
    let of_intents = [
        ("the first intent again", "Garbled", repeating(first_intent)),
        ("the second intent again", "Garbled", repeating(second_intent)),
        ("no nodes", "Garbled", rewriting(|intent| drop(intent.as_object_mut().unwrap().remove("nodes")))),
        ("another domain's", "Garbled", rewriting(|intent| intent["domain"] = "r2".into())),
    ];
    let cases = mishaps().into_iter().chain(of_intents).map(|case| ("intent", case));
    for (operation, (name, reason, spoil)) in cases.chain(mishaps().into_iter().map(|case| ("watch", case))) {
        println!("{operation}: {name}");
        relay.alter(operation, move |_, answer| spoil(answer));
        controller.daemon.refusal("sync now");
        controller.wait_for_trouble("PlaneReached", reason);
        assert_eq!(served(), before);
        controller.assert_boots(&kernel);
    }

    relay.pass("watch");
    relay.pass("intent");
    controller.sync();
    controller.assert_boots(&next_kernel);
    assert_eq!(controller.node_count(), 2);
    controller.wait_until_untroubled();
}

#[test]
fn an_answer_that_never_comes_is_given_up_on() {
    let (site, _) = Site::start(1);
    let (controller, relay) = site.relayed_controller();
    let (_release, released) = mpsc::channel::<()>();
    let first_only = Mutex::new(Some(released));
    relay.alter("intent", move |_, answer| {
        let released = first_only.lock().unwrap().take();
        released.map(|released| released.recv());
        Reply::Whole(answer)
    });
    site.add_nodes(2..=2, "r1");
    wait_for("the edit arrives", || controller.node_count(), |&count| count == 2);
    assert_says(&controller.daemon.process().log(), "cannot reach the plane");
}

#[test]
fn lost_repeated_and_garbled_receipts_lose_and_double_nothing() {
    let (site, kernel) = Site::start(1);
    let (controller, relay) = site.relayed_controller();
    let old_receipt = relay.answers("report").pop().unwrap();
    let cases = mishaps();
    let boots = cases.len() as u64 + 1;
    for (number, (name, reason, spoil)) in cases.into_iter().enumerate() {
        println!("{name}");
        relay.alter("report", move |_, answer| spoil(answer));
        controller.daemon.cli(&format!("node set n1 --label case={number}"));
        controller.daemon.refusal("sync now");
        controller.wait_for_trouble("PlaneReached", reason);
        assert_ne!(controller.sync_status()["unreported"], 0);
        controller.assert_boots(&kernel);
    }
    relay.alter("report", move |_, _| Reply::Whole(old_receipt.clone()));
    controller.attempt("sync now");
    assert_ne!(controller.sync_status()["unreported"], 0, "an old receipt covers no new change");
    controller.assert_boots(&kernel);

    relay.pass("report");
    controller.sync();
    assert_eq!(
        site.plane.json("override list")[0]["fields"],
        controller.daemon.json("override list")[0]["fields"]
    );
    let kernels_sent = || times_sent(&site.plane.json("why n1"), "/kernel");
    wait_for("the plane has each boot once", kernels_sent, |&count| count == boots);
}

#[test]
fn c16_a_newer_plane_is_followed_as_far_as_is_safe() {
    let (site, kernel) = Site::start(2);
    let (controller, relay) = (Controller::start(&site), Relay::start(&site));
    let extend = |object: &mut Value| object["later"] = json!({"anything": [1, 2]});
    for operation in ["join", "watch", "report"] {
        relay.rewrite(operation, extend);
    }
    relay.rewrite("intent", move |intent| {
        extend(intent);
        extend(&mut intent["nodes"][0]);
        extend(&mut intent["profiles"][0]);
    });
    controller.join(&relay.token(&site.token("r1")));
    controller.wait_until_untroubled();
    controller.assert_boots(&kernel);

    // A field inside a record may change what the others mean.
    relay.rewrite("intent", move |intent| {
        let nodes = intent["nodes"].as_array_mut().unwrap();
        extend(&mut nodes.iter_mut().find(|record| record["node"]["name"] == "n1").unwrap()["node"]);
        extend(&mut intent["profiles"][0]["profile"]);
    });
    site.plane.cli("node set all --label step=1");
    let next_kernel = site.set_profile("linux");
    controller.sync();
    controller.wait_for_trouble("RecordsAccepted", "SetAside");
    let set_aside = controller.sync_status()["set_aside"].clone();
    assert_eq!(names(&set_aside), ["linux", "n1"]);
    items(&set_aside).iter().for_each(|record| assert_says(text(&record["reason"]), "later"));
    assert!(controller.node("n1")["labels"]["step"].is_null());
    assert_eq!(controller.node("n2")["labels"]["step"], "1");
    controller.assert_boots(&kernel);

    let accepted = controller.accepted();
    relay.rewrite("intent", |intent| intent["requires"] = json!(["teleportation"]));
    site.plane.cli("node set all --label step=2");
    assert_says(&controller.wait_for_trouble("IntentCurrent", "Unsupported"), "teleportation");
    assert!(!controller.attempt("sync approve"), "no approval makes it safe");
    assert_eq!((controller.accepted(), &controller.node("n2")["labels"]["step"]), (accepted, &json!("1")));
    controller.assert_boots(&kernel);
    let reported = || site.primary()["reported"]["conditions"].to_string();
    wait_for("the plane is told", reported, |conditions| conditions.contains("Unsupported"));

    relay.pass("intent");
    site.plane.cli("node set all --label step=3");
    controller.sync();
    controller.wait_until_untroubled();
    controller.assert_boots(&next_kernel);

    controller.daemon.cli("node set n1 --label mine=yes");
    controller.sync();
    relay.rewrite("actions", |action| action["kind"] = "teleport".into());
    site.attempt("override drop n1");
    let outcome = crate::actions::wait_for_outcome(&relay, &crate::actions::last_claimed(&relay));
    assert_eq!(outcome["state"], "failed");
    assert_eq!(controller.overrides(), ["node n1 changed labels.mine"]);
}
