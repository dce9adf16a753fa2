//! Commands that a controller carries out at once, and a plane through actions.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rackboot_contract::api::{ActionState, ActionView, Issued};
use rackboot_contract::sync::OutcomeState;

use super::client::Client;
use super::edits::{self, EditFlags};
use super::output::plain;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long an outcome may take after a claim.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(15);

/// Until it has an outcome or can have none.
fn wait_for(client: &Client, action: &mut ActionView) -> Result<()> {
    let mut last_waiting = Instant::now();
    while action.outcome.is_none()
        && action.state != ActionState::Expired
        && last_waiting.elapsed() < OUTCOME_PATIENCE
    {
        std::thread::sleep(POLL_INTERVAL);
        *action = client.get(&format!("actions/{}", action.id), &[])?;
        if action.state == ActionState::Waiting {
            last_waiting = Instant::now();
        }
    }
    Ok(())
}

/// Says what came of it, and fails if any action did not succeed.
pub fn follow(
    client: &Client,
    Issued { effect, mut actions }: Issued,
    flags: EditFlags,
    out: &mut String,
) -> Result<()> {
    if let (Some(report), []) = (&effect, &actions[..]) {
        return edits::show(report.clone(), flags, out);
    }
    actions.iter_mut().filter(|_| !flags.dry_run).try_for_each(|action| wait_for(client, action))?;
    let ending = |action: &ActionView| match (&action.outcome, action.state) {
        _ if flags.dry_run => Ok(format!("would be told to {}", action.what)),
        (Some(outcome), _) if outcome.state == OutcomeState::Done => Ok(format!("done. {}", outcome.message)),
        (Some(outcome), _) => Err(format!("{}: {}", outcome.state, outcome.message)),
        (None, ActionState::Expired) => {
            Err("the action expired before it was claimed, and will never run".into())
        }
        (None, _) => Err("unknown: it claimed the action, but has reported no outcome".into()),
    };
    let line = |action: &ActionView, text: String| plain(format!("{}: {text}", action.controller));
    let failures: Vec<String> =
        actions.iter().filter_map(|action| Some(line(action, ending(action).err()?))).collect();
    let describe = |actions: &[ActionView], out: &mut String| {
        effect
            .filter(|report| !report.lines().is_empty())
            .into_iter()
            .try_for_each(|report| edits::describe(report, out))?;
        let mut done = actions.iter().filter_map(|action| Some(line(action, ending(action).ok()?)));
        Ok(done.try_for_each(|line| writeln!(out, "{line}"))?)
    };
    flags.format.show(&actions[..], describe, out)?;
    ensure!(failures.is_empty(), "{}", failures.join("\n  "));
    Ok(())
}
