//! `rackboot console`: this terminal, joined to a node's serial port through the daemon.

use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::sys::termios::cfmakeraw;
use rackboot_admin::process;
use rackboot_admin::tls::{self, Trust};
use rackboot_contract::model::Name;
use reqwest::StatusCode;
use reqwest::header::{CONNECTION, UPGRADE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::client::error_of;
use super::terminal;

/// Starts the last line, if the console could not be opened or broke off.
pub const FAILURE: &str = "rackboot: the console failed: ";

async fn bridge(socket: &Path, node: &Name, force: bool) -> Result<()> {
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls::client_config(Trust::Roots))
        .unix_socket(socket)
        .no_proxy();
    let request = client.build()?.get(format!("http://rackboot/v1/console?node={node}&force={force}"));
    let response = request
        .header(CONNECTION, "upgrade")
        .header(UPGRADE, "console")
        .send()
        .await
        .context("the daemon did not answer")?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(error_of(response.json().await?));
    }
    let (mut from_node, mut to_node) = tokio::io::split(response.upgrade().await?);
    eprintln!("Connecting to {node}. To leave, type Enter, ~ and a full stop.");
    let _raw = terminal::alter(cfmakeraw);
    // Without input, as under a script that only records, it stays open.
    tokio::spawn(async move {
        let _ = tokio::io::copy(&mut tokio::io::stdin(), &mut to_node).await;
        std::future::pending::<()>().await;
    });
    let (mut screen, mut piece, mut last) = (tokio::io::stdout(), vec![0; 4096], Vec::new());
    while let length @ 1.. = from_node.read(&mut piece).await? {
        screen.write_all(&piece[..length]).await?;
        screen.flush().await?;
        last.extend_from_slice(&piece[..length]);
        last.drain(..last.len().saturating_sub(1024));
    }
    if String::from_utf8_lossy(&last).lines().next_back().is_some_and(|line| line.starts_with(FAILURE)) {
        bail!("the console of {node} is closed");
    }
    Ok(())
}

pub fn run(socket: &Path, node: &Name, force: bool) -> Result<()> {
    let runtime = process::runtime(2)?;
    let outcome = runtime.block_on(bridge(socket, node, force));
    // A read of the keyboard cannot be cancelled.
    runtime.shutdown_background();
    outcome
}
