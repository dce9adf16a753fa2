//! The appliance's folders and programs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rackboot::cli::client::Client;
use rackboot::config::Source;
use rackboot_contract::api::Status;

/// On the state partition. Both slots read it, so a release adds to what is here and changes no format.
pub const KEPT: &str = "/var/lib/rackboot-appliance";
/// Until the next boot.
pub const RUNNING: &str = "/run/rackboot-appliance";

pub fn kept(name: &str) -> PathBuf {
    Path::new(KEPT).join(name)
}

pub fn running(name: &str) -> PathBuf {
    Path::new(RUNNING).join(name)
}

/// Of the image in the running slot.
pub fn version() -> Result<String> {
    let text = std::fs::read_to_string("/usr/lib/rackboot-appliance/version");
    Ok(text.context("this machine does not run rackboot's appliance image")?.trim().into())
}

/// Runs a program that must succeed, and returns what it printed.
pub fn run(words: &[&str]) -> Result<String> {
    feed(words, &[])
}

pub fn feed(words: &[&str], input: &[u8]) -> Result<String> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {}", words[0]))?;
    // If it leaves without reading, its status says why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    let output = child.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{} failed: {}",
        words[0],
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

pub fn daemon() -> Result<Client> {
    Client::local(Source::default().socket()?)
}

pub fn status() -> Result<Status> {
    daemon()?.get("status", &[])
}

/// What the console names until it is over.
#[derive(Clone, Copy)]
pub enum Trouble {
    Settings,
    Joining,
}

impl Trouble {
    pub const ALL: [Self; 2] = [Self::Settings, Self::Joining];

    fn path(self) -> PathBuf {
        running(["settings-trouble", "joining-trouble"][self as usize])
    }

    pub fn report<T>(self, outcome: &Result<T>) -> io::Result<()> {
        std::fs::write(
            self.path(),
            outcome.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default(),
        )
    }

    pub fn message(self) -> Option<String> {
        std::fs::read_to_string(self.path()).ok().filter(|message| !message.is_empty())
    }
}
