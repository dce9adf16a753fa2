//! `rackboot node declare`: a rule from position to name and addresses, counted out into nodes.

use std::net::Ipv4Addr;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use rackboot_contract::edit::{Edit, NodePatch};
use rackboot_contract::model::{Invalid, Key, Name, SwitchPort};
use rackboot_contract::selector::expand;

use super::client::Client;
use super::edits::{self, EditFlags, pair};

#[derive(Args)]
pub struct Rule {
    /// Their names, in order, such as 'r1n[01-40]'
    names: String,
    /// Their switch ports, in the same order, such as 'sw1:ethernet[1-40]'
    #[arg(long, value_name = "PORTS", required_unless_present_any = ["serial", "bmc_ip", "bmc_switch_port"])]
    switch_port: Option<String>,
    /// Their serial numbers, in the same order; for many, `node import` takes a column
    #[arg(long, value_name = "SERIALS")]
    serial: Option<String>,
    /// The first node's address; the others count up
    #[arg(long)]
    ip: Ipv4Addr,
    /// The first BMC's address; the others count up
    #[arg(long, value_name = "IP")]
    bmc_ip: Option<Ipv4Addr>,
    /// The switch ports of their BMCs, in the same order
    #[arg(long, value_name = "PORTS")]
    bmc_switch_port: Option<String>,
    /// Pin a profile
    #[arg(long, value_name = "NAME")]
    profile: Option<Name>,
    /// Set a label; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = pair)]
    labels: Vec<(Key, String)>,
    #[command(flatten)]
    flags: EditFlags,
}

fn parsed<T: FromStr<Err = Invalid>>(text: Option<&String>) -> Result<Option<T>> {
    Ok(text.map(|text| text.parse()).transpose()?)
}

pub fn run(client: &Client, rule: Rule, out: &mut String) -> Result<()> {
    let names = expand(&rule.names).map_err(|cause| anyhow!(cause))?;
    let counted = |option: &str, text: &Option<String>| {
        let all = text.as_deref().map(expand).transpose().map_err(|cause| anyhow!("--{option}: {cause}"))?;
        let count = all.as_ref().map_or(names.len(), Vec::len);
        ensure!(count == names.len(), "there are {} names, but --{option} counts out {count}", names.len());
        Ok(all.unwrap_or_default())
    };
    let (ports, bmc_ports) =
        (counted("switch-port", &rule.switch_port)?, counted("bmc-switch-port", &rule.bmc_switch_port)?);
    let serials = counted("serial", &rule.serial)?;
    let row = |(position, name): (usize, &String)| {
        let nth = |first: Ipv4Addr| {
            first
                .to_bits()
                .checked_add(position as u32)
                .map(Ipv4Addr::from_bits)
                .context("the addresses run out")
        };
        let patch = NodePatch {
            ip: Some(nth(rule.ip)?),
            bmc_ip: rule.bmc_ip.map(nth).transpose()?,
            switch_port: parsed::<SwitchPort>(ports.get(position))?,
            bmc_switch_port: parsed(bmc_ports.get(position))?,
            serial: serials.get(position).cloned(),
            profile: rule.profile.clone(),
            labels: rule.labels.iter().cloned().collect(),
            ..NodePatch::default()
        };
        Ok((name.parse()?, patch))
    };
    let rows = names.iter().enumerate().map(row).collect::<Result<_>>()?;
    edits::submit(client, &Edit::ImportNodes(rows), rule.flags, out)
}
