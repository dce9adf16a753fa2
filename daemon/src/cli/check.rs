//! `rackboot check`. It opens no port and touches no state, so it is safe beside a running daemon.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use rackboot_contract::api::NetworkView;
use rackboot_netboot::boot::Chain;
use serde::Serialize;

use super::output::Format;
use super::status::describe_networks;
use crate::config::Source;
use crate::net::host;

#[derive(Serialize)]
struct Findings {
    networks: Vec<NetworkView>,
    chains: Vec<Chain>,
}

pub fn run(source: &Source, format: Format, out: &mut String) -> Result<()> {
    let mut config = source.load()?;
    // A token may well come later, or be gone once it is spent.
    let absent: Vec<PathBuf> = config
        .openchami
        .iter_mut()
        .flat_map(|one| one.paths())
        .filter(|path| !path.exists())
        .map(|path| path.clone())
        .collect();
    let site = host::fit(config)?;
    let describe = |findings: Findings, out: &mut String| {
        writeln!(out, "{} is valid.\n", source.path().display())?;
        absent.iter().try_for_each(|path| writeln!(out, "But {} does not exist.\n", path.display()))?;
        site.check_probe()
            .err()
            .into_iter()
            .try_for_each(|lack| writeln!(out, "But {lack}: make it with image/probe/build.\n"))?;
        describe_networks(&findings.networks, out)?;
        writeln!(out)?;
        super::loaders::describe(findings.chains, out)
    };
    format.show(Findings { networks: site.views.clone(), chains: site.host.loaders.chains() }, describe, out)
}
