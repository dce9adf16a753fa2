//! `rackboot wait`.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use rackboot_contract::api::{Condition, NodeView, ObjectKind};

use super::client::{Client, Unanswered};
use super::output::{plain, span};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const GONE: &str = "gone";

#[derive(Args)]
pub struct Request {
    /// node, profile, group, allocation, host, domain or controller
    kind: ObjectKind,
    /// Its name; for nodes, any selector. A controller needs none for itself
    #[arg(default_value = "")]
    name: String,
    /// A condition, such as Ready or Bound; CONDITION=false; or gone
    #[arg(long = "for", value_name = "CONDITION", default_value = "Ready")]
    wanted: String,
    /// Give up after this long, such as 90 or 10m; 0 looks once
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = seconds)]
    timeout: u32,
}

pub fn seconds(text: &str) -> Result<u32, &'static str> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];
    let (number, unit) = units
        .into_iter()
        .find_map(|(letter, unit)| Some((text.strip_suffix(letter)?, unit)))
        .unwrap_or((text, 1));
    number
        .trim()
        .parse::<u32>()
        .ok()
        .and_then(|number| number.checked_mul(unit))
        .ok_or("write a whole number, with s, m, h or d after it")
}

impl Request {
    /// What stands in the way, if anything.
    fn look(&self, client: &Client, name: &str) -> Result<Option<String>> {
        let (wanted, status) = self.wanted.split_once('=').unwrap_or((&self.wanted, "true"));
        let status: bool = status.to_lowercase().parse().context("after the = comes true or false")?;
        if self.kind == ObjectKind::Node && wanted.eq_ignore_ascii_case(GONE) {
            let left = client.find_by::<Vec<NodeView>>("nodes/search", name.to_owned())?.unwrap_or_default();
            return Ok(left.first().map(|view| format!("{} is still there", view.node.name)));
        }
        let all = match client
            .find::<Vec<Condition>>("conditions", &[("kind", &self.kind.to_string()), ("name", name)])?
        {
            found if wanted.eq_ignore_ascii_case(GONE) => {
                return Ok(found.ok().map(|_| "it is still there".into()));
            }
            found => found?,
        };
        let kinds = || all.iter().map(|one| &*one.kind).collect::<Vec<_>>().join(", ");
        match all.iter().find(|one| one.kind.eq_ignore_ascii_case(wanted)) {
            None => bail!("a {} has no condition {wanted}; it has {}", self.kind, kinds()),
            Some(one) if one.status == status => Ok(None),
            Some(one) if one.reason == "Failed" => {
                bail!("{} {name} has failed: {}", self.kind, plain(one.message.clone()))
            }
            Some(one) => Ok(Some(if one.status {
                "it still holds".into()
            } else {
                format!("{}: {}", one.reason, one.message)
            })),
        }
    }
}

/// Tries again while the server does not answer, since it may be restarting.
fn once_answered<T>(deadline: Instant, call: impl Fn() -> Result<T>) -> Result<T> {
    let mut has_said = false;
    loop {
        match call() {
            Err(error) if error.is::<Unanswered>() && Instant::now() < deadline => {
                if !std::mem::replace(&mut has_said, true) {
                    eprintln!("still trying: {error}");
                }
                std::thread::sleep(POLL_INTERVAL);
            }
            answer => return answer,
        }
    }
}

pub fn run(connect: impl Fn() -> Result<Client>, request: Request, out: &mut String) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(request.timeout.into());
    let client = once_answered(deadline, connect)?;
    let names = match request.kind {
        ObjectKind::Node if !request.wanted.eq_ignore_ascii_case(GONE) => {
            let found: Vec<NodeView> =
                once_answered(deadline, || client.post("nodes/search", request.name.clone()))?;
            found.into_iter().map(|view| view.node.name.to_string()).collect()
        }
        _ => vec![request.name.clone()],
    };
    anyhow::ensure!(!names.is_empty(), "no node matches {}", request.name);
    for name in &names {
        while let Some(obstacle) = once_answered(deadline, || request.look(&client, name))? {
            if Instant::now() >= deadline {
                let (kind, wanted, waited) = (request.kind, &request.wanted, span(request.timeout.into()));
                bail!("{kind} {name} is not {wanted} after {waited}; {}", plain(obstacle));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    Ok(writeln!(out, "{}: {}", format!("{} {}", request.kind, request.name).trim_end(), request.wanted)?)
}
