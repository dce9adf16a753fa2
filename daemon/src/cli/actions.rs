//! Commands that a controller carries out itself, and a plane through actions: waiting for them, and saying how they went.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rackboot_contract::api::{ActionState, ActionView, Issued};
use rackboot_contract::selector::{expand, fold};
use rackboot_contract::sync::{OutcomeState, Tally};

use super::client::Client;
use super::edits::{self, EditFlags};
use super::output::{plain, table};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long an outcome may take after a claim.
const OUTCOME_PATIENCE: Duration = Duration::from_secs(15);
/// How long a controller that reports to a plane may go without finishing one more node.
const PROGRESS_PATIENCE: Duration = Duration::from_secs(420);

fn progress(action: &ActionView) -> Option<Tally> {
    action.outcome.as_ref()?.progress
}

/// `silence` is the time since it last changed.
fn may_go_on(action: &ActionView, silence: Duration) -> bool {
    match (action.outcome.as_ref().map(|outcome| outcome.state), action.state) {
        (Some(OutcomeState::Running), _) => action.controller.is_empty() || silence < PROGRESS_PATIENCE,
        (Some(_), _) | (None, ActionState::Expired) => false,
        (None, ActionState::Waiting) => true,
        (None, ActionState::Claimed) => silence < OUTCOME_PATIENCE,
    }
}

/// Until each has an outcome or can have none.
pub fn wait_for(client: &Client, actions: &mut [ActionView]) -> Result<()> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {elapsed}")?;
    let (bar, mut changed) = (
        ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear),
        vec![Instant::now(); actions.len()],
    );
    while actions.iter().zip(&changed).any(|(action, since)| may_go_on(action, since.elapsed())) {
        std::thread::sleep(POLL_INTERVAL);
        for (action, since) in
            actions.iter_mut().zip(&mut changed).filter(|(action, since)| may_go_on(action, since.elapsed()))
        {
            let before = (action.state, progress(action));
            *action = client.get(&format!("actions/{}", action.id), &[])?;
            if before != (action.state, progress(action)) {
                *since = Instant::now();
            }
        }
        let (done, total) = actions
            .iter()
            .filter_map(progress)
            .fold((0, 0), |(done, total), one| (done + one.done, total + one.total));
        if total > 0 {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    }
    Ok(())
}

/// What came of it for each node, as host ranges across all controllers.
fn describe_results(actions: &[ActionView], out: &mut String) -> Result<()> {
    let mut nodes = BTreeMap::<(bool, &str), Vec<String>>::new();
    for result in
        actions.iter().filter_map(|action| action.outcome.as_ref()).flat_map(|outcome| &outcome.results)
    {
        let names = expand(&result.nodes).unwrap_or_else(|_| vec![result.nodes.clone()]);
        nodes.entry((result.is_failure, &result.message)).or_default().extend(names);
    }
    let row = |((is_failure, message), names): ((bool, &str), Vec<String>)| {
        [
            fold(names.iter().map(String::as_str)),
            format!("{}{message}", if is_failure { "failed: " } else { "" }),
        ]
    };
    table(nodes.into_iter().map(row), out)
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
    if !flags.dry_run {
        wait_for(client, &mut actions)?;
    }
    let ending = |action: &ActionView| match (&action.outcome, action.state) {
        _ if flags.dry_run && action.controller.is_empty() => {
            Ok(Some(format!("This would {}.", action.what)))
        }
        _ if flags.dry_run => Ok(Some(format!("would be told to {}", action.what))),
        (Some(outcome), _) => match outcome.state {
            OutcomeState::Done => {
                Ok(outcome.results.is_empty().then(|| format!("done. {}", outcome.message)))
            }
            OutcomeState::Running => Err("unknown: it began, but has reported no end".into()),
            _ if !outcome.results.is_empty() => Err(outcome.message.clone()),
            state => Err(format!("{state}: {}", outcome.message)),
        },
        (None, ActionState::Expired) => {
            Err("the action expired before it was claimed, and will never run".into())
        }
        (None, _) => Err("unknown: it claimed the action, but has reported no outcome".into()),
    };
    let line = |action: &ActionView, text: String| {
        plain(if action.controller.is_empty() { text } else { format!("{}: {text}", action.controller) })
    };
    let failures: Vec<String> =
        actions.iter().filter_map(|action| Some(line(action, ending(action).err()?))).collect();
    let describe = |actions: &[ActionView], out: &mut String| {
        effect
            .filter(|report| !report.lines().is_empty())
            .into_iter()
            .try_for_each(|report| edits::describe(report, out))?;
        describe_results(actions, out)?;
        let mut done = actions.iter().filter_map(|action| Some(line(action, ending(action).ok()??)));
        Ok(done.try_for_each(|line| writeln!(out, "{line}"))?)
    };
    flags.format.show(&actions[..], describe, out)?;
    ensure!(failures.is_empty(), "{}", failures.join("\n  "));
    Ok(())
}
