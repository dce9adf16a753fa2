//! P21 and P22: things to be done once.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::AMPLE_SECONDS;
use crate::expect::{PATIENCE, expect, expect_eq, expect_json, settle};
use crate::messages::{changed, done, text};
use crate::random;
use crate::site::Site;

pub fn p21_an_action_is_claimed_once(site: &Site) -> Result<()> {
    let controller = site.any_controller()?;
    controller.claim(&random::id())?.expect_status("a claim of an unknown action", &[404])?;

    let record = site.add_record(&controller)?;
    let sibling = site.join(controller.domain(), "secondary")?;
    let action = site.add_action(&controller, &record, AMPLE_SECONDS)?;
    expect_eq("the actions in another controller's notice", Vec::new(), sibling.waiting_actions()?)?;
    sibling.claim(&action)?.expect_status("a claim by another controller of the domain", &[404])?;
    expect_eq("the actions before the claim", vec![action.clone()], controller.waiting_actions()?)?;

    let mut answers = std::thread::scope(|scope| {
        let claims = [(); 8].map(|()| scope.spawn(|| controller.claim(&action)));
        claims
            .into_iter()
            .map(|claim| claim.join().expect("a claim does not panic"))
            .collect::<Result<Vec<_>>>()
    })?;
    answers.sort_by_key(|answer| answer.status);
    let statuses = Vec::from_iter(answers.iter().map(|answer| answer.status));
    expect_eq("eight claims at once", vec![200, 410, 410, 410, 410, 410, 410, 410], statuses)?;
    let claimed = answers[0].json();
    let dropped = &claimed["overrides"][0];
    let expected = json!([action, "drop_overrides", "node", record["node"]["name"]]);
    expect_json(
        "the claimed action",
        &expected,
        &json!([claimed["id"], claimed["kind"], dropped["kind"], dropped["name"]]),
    )?;

    let expect_spent = |action: &str, when: &str| {
        expect_eq(&format!("the actions {when}"), Vec::new(), controller.waiting_actions()?)?;
        controller.claim(action)?.expect_status(&format!("a claim {when}"), &[410])
    };
    expect_spent(&action, "after the claim")?;
    controller.begin(&[done(&action)])?;
    expect_spent(&action, "after the outcome")?;

    let action = site.add_action(&controller, &record, AMPLE_SECONDS)?;
    controller.claim(&action)?.expect_status("a claim", &[200])?;
    let restarted = site.driver.run("restart", &[]).and_then(|_| expect_spent(&action, "after a crash"));
    // The outcome ends whatever waits for it, also if the driver cannot restart.
    restarted.and(controller.begin(&[done(&action)]).map(drop))
}

pub fn p22_an_action_expires(site: &Site) -> Result<()> {
    const EXPIRY: Duration = Duration::from_secs(4);
    let controller = site.primary()?;
    let record = site.add_record(&controller)?;
    let claimed = site.add_action(&controller, &record, EXPIRY.as_secs())?;
    controller.claim(&claimed)?.expect_status("a claim in time", &[200])?;

    let started = Instant::now();
    let unclaimed = site.add_action(&controller, &record, EXPIRY.as_secs())?;
    let listing = controller.notice()?;
    controller
        .watch(Some(text(&listing["tag"])), PATIENCE.as_secs())?
        .expect_ok("a watch during the expiry")?;
    expect_eq("the actions after the expiry", Vec::new(), controller.waiting_actions()?)?;
    // A plane may count in whole seconds.
    let (least, lasted) = (EXPIRY - Duration::from_secs(1), started.elapsed());
    expect(
        "the time that an action was listed",
        lasted >= least,
        format!("{EXPIRY:?}"),
        format!("{lasted:.1?}"),
    )?;
    controller.claim(&unclaimed)?.expect_status("a late claim", &[410])?;

    // The controller starts anew, with the override still there and no word of the claimed action.
    controller.begin(&[changed(&record, "vars.a")])?;
    settle();
    expect_eq("the actions after a claim without an outcome", Vec::new(), controller.waiting_actions()?)?;
    controller.claim(&claimed)?.expect_status("a second claim after the expiry", &[410])
}
