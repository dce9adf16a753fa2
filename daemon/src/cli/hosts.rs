//! `rackboot host`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use rackboot_contract::api::{Adoption, HostCommand, HostOrder, HostView, Issued, Login, System};
use rackboot_contract::edit::{Edit, Objects};
use rackboot_contract::features::{Definition, HostScripts};
use rackboot_contract::model::{Key, Name};
use rackboot_contract::sync::{Outcome, OutcomeState};

use super::actions;
use super::client::Client;
use super::edits::{self, EditFlags, pair};
use super::output::{Format, or_dash, plain, table};

#[derive(Subcommand)]
pub enum Command {
    /// List adopted hosts
    List(Format),
    /// Print the public key with which the controller logs in to hosts
    Key(Where),
    /// Take in running Linux or Windows machines over SSH
    Adopt {
        #[arg(value_name = "USER@ADDRESS[:PORT]", required_unless_present = "file")]
        logins: Vec<Login>,
        /// A list, with a login and perhaps a name on each line
        #[arg(long, short)]
        file: Option<PathBuf>,
        /// For one host [default: its own host name]
        #[arg(long)]
        name: Option<Name>,
        /// For one host, the address to reserve [default: the one that it is reached at]
        #[arg(long)]
        ip: Option<Ipv4Addr>,
        /// linux or windows [default: found out]
        #[arg(long)]
        system: Option<System>,
        /// Set a label; may be repeated
        #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
        labels: Vec<(Key, String)>,
        #[command(flatten)]
        place: Where,
    },
    /// Read hosts' facts again
    Refresh {
        #[command(flatten)]
        choice: Choice,
        /// Pin the host key that each shows now
        #[arg(long)]
        new_key: bool,
    },
    /// Store the scripts that configure hosts and undo that, and upgrade to them
    Scripts {
        /// linux or windows
        system: System,
        #[arg(long)]
        version: String,
        #[arg(long, value_name = "FILE")]
        configure: PathBuf,
        #[arg(long, value_name = "FILE")]
        deconfigure: PathBuf,
        #[command(flatten)]
        place: Where,
    },
    /// Bring hosts to the stored scripts' version, one at a time, until a script fails
    Upgrade {
        /// Go on where the old version's deconfigure fails
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        place: Where,
    },
    /// Undo what was configured on hosts, and remove their nodes
    Release {
        #[command(flatten)]
        choice: Choice,
        /// Forget a host even if it cannot be undone
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args, Clone)]
pub struct Where {
    /// On the plane: whose controller does it
    #[arg(long, value_name = "NAME")]
    domain: Option<Name>,
    /// On the plane: how long controllers have to take it up, after which it never runs [default: 30]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u16>,
    #[command(flatten)]
    format: Format,
}

#[derive(Args)]
pub struct Choice {
    /// Names, addresses or logins
    #[arg(required_unless_present = "file")]
    hosts: Vec<String>,
    /// A list, with one on each line
    #[arg(long, short)]
    file: Option<PathBuf>,
    #[command(flatten)]
    place: Where,
}

/// Reads each line that has words, which spaces, commas or semicolons part. A `#` starts a remark.
fn read_list<T>(path: Option<&Path>, read: impl Fn(&[&str]) -> Result<T>) -> Result<Vec<T>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let text = crate::text::read(path)?;
    let lines = (1..).zip(text.lines()).filter_map(|(number, line)| {
        let words =
            line.split('#').next()?.split(|letter: char| letter.is_whitespace() || ",;\"".contains(letter));
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        (!words.is_empty())
            .then(|| read(&words).with_context(|| format!("{}, line {number}", path.display())))
    });
    lines.collect()
}

fn read_adoption(words: &[&str]) -> Result<(Login, Option<Name>)> {
    ensure!(words.len() <= 2, "write one USER@ADDRESS, and perhaps a name");
    Ok((words[0].parse()?, words.get(1).map(|name| name.parse()).transpose()?))
}

impl Choice {
    fn into_hosts(self) -> Result<(Vec<String>, Where)> {
        // The list that adopted them serves too.
        let listed = read_list(self.file.as_deref(), |words| match words {
            [only] => Ok(only.to_string()),
            _ => {
                read_adoption(words).map(|(login, _)| login.to_string()).context("it has more than one host")
            }
        })?;
        Ok(([self.hosts, listed].concat(), self.place))
    }
}

impl Where {
    fn issue(&self, client: &Client, command: HostCommand) -> Result<Issued> {
        client.send("hosts", &HostOrder { command, domain: self.domain.clone(), wait_seconds: self.wait })
    }

    fn follow(&self, client: &Client, command: HostCommand, out: &mut String) -> Result<()> {
        match &command {
            HostCommand::Refresh { hosts, .. } | HostCommand::Release { hosts, .. } if hosts.is_empty() => {
                self.format.show(
                    [(); 0],
                    |_, out| Ok(writeln!(out, "The list is empty, so nothing was done.")?),
                    out,
                )
            }
            _ => actions::follow(
                client,
                self.issue(client, command)?,
                EditFlags { dry_run: false, format: self.format },
                out,
            ),
        }
    }

    /// On a plane, one domain after another.
    fn upgrade(&self, client: &Client, force: bool, out: &mut String) -> Result<()> {
        let domains: BTreeSet<Option<Name>> = match &self.domain {
            Some(domain) => [Some(domain.clone())].into(),
            None => client.get::<Vec<HostView>>("hosts", &[])?.into_iter().map(|host| host.domain).collect(),
        };
        let mut actions = Vec::new();
        for domain in domains {
            let mut issued =
                Self { domain, ..self.clone() }.issue(client, HostCommand::Upgrade { force })?.actions;
            actions::wait_for(client, &mut issued)?;
            actions.extend(issued);
            if actions.iter().any(|action| {
                action.outcome.as_ref().is_none_or(|outcome| outcome.state != OutcomeState::Done)
            }) {
                break;
            }
        }
        actions::follow(
            client,
            Issued { effect: None, actions },
            EditFlags { dry_run: false, format: self.format },
            out,
        )
    }
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    match command {
        Command::List(format) => format.show(client.get("hosts", &[])?, describe_all, out),
        Command::Key(place) => {
            let mut actions = place.issue(client, HostCommand::Key)?.actions;
            actions::wait_for(client, &mut actions)?;
            match actions.pop().and_then(|action| action.outcome) {
                Some(Outcome { state: OutcomeState::Done, message, .. }) => {
                    place.format.show(message, |key, out| Ok(writeln!(out, "{}", plain(key))?), out)
                }
                Some(outcome) => bail!("{}", plain(outcome.message)),
                None => bail!("the controller did not answer"),
            }
        }
        Command::Adopt { logins, file, name, ip, system, labels, place } => {
            let mut hosts: Vec<_> = logins.into_iter().map(|login| (login, None)).collect();
            hosts.extend(read_list(file.as_deref(), read_adoption)?);
            ensure!(hosts.len() == 1 || (name.is_none() && ip.is_none()), "--name and --ip are for one host");
            let adoption = |(login, own): (Login, Option<Name>)| Adoption {
                login,
                name: name.clone().or(own),
                ip,
                system,
                labels: labels.iter().cloned().collect(),
            };
            place.follow(client, HostCommand::Adopt(hosts.into_iter().map(adoption).collect()), out)
        }
        Command::Refresh { choice, new_key } => {
            let (hosts, place) = choice.into_hosts()?;
            place.follow(client, HostCommand::Refresh { hosts, new_key }, out)
        }
        Command::Scripts { system, version, configure, deconfigure, place } => {
            let (configure, deconfigure) = (crate::text::read(&configure)?, crate::text::read(&deconfigure)?);
            let scripts = HostScripts { name: system.to_string().parse()?, version, configure, deconfigure };
            let edit = Edit::Apply(Objects::defining([Definition::HostScripts(scripts)]));
            edits::submit(client, &edit, EditFlags { dry_run: false, format: place.format }, out)?;
            place.upgrade(client, false, out)
        }
        Command::Upgrade { force, place } => place.upgrade(client, force, out),
        Command::Release { choice, force } => {
            let (hosts, place) = choice.into_hosts()?;
            place.follow(client, HostCommand::Release { hosts, force }, out)
        }
    }
}

fn describe_all(hosts: Vec<HostView>, out: &mut String) -> Result<()> {
    let is_plane = hosts.iter().any(|host| host.domain.is_some());
    let rows =
        hosts.into_iter().map(|HostView { login, name, system, state, message, version, domain, .. }| {
            [
                or_dash(domain),
                or_dash(name),
                login.to_string(),
                or_dash(system),
                or_dash(version),
                state.to_string(),
                message,
            ]
        });
    let rows = [["DOMAIN", "NAME", "LOGIN", "SYSTEM", "VERSION", "STATE", ""].map(String::from)]
        .into_iter()
        .chain(rows);
    if is_plane { table(rows, out) } else { table(rows.map(|[_, rest @ ..]| rest), out) }
}
