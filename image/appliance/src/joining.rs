//! Spending the settings' join token, whenever the plane can be reached.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rackboot_contract::api::{SyncStatus, Token};

use crate::machine::{Trouble, daemon, kept};

pub const TOKEN: &str = "join-token";
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

pub fn join() -> Result<()> {
    let token = Token { token: fs::read_to_string(kept(TOKEN))? };
    loop {
        match daemon().and_then(|daemon| daemon.attempt::<SyncStatus>("sync/join", &token)) {
            Ok(verdict) => {
                let verdict = verdict.map(drop).context("join_token was refused");
                Trouble::Joining.report(&verdict)?;
                fs::remove_file(kept(TOKEN))?;
                return verdict;
            }
            failure => {
                Trouble::Joining.report(&failure.context("cannot join the plane yet, and keeps trying"))?
            }
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}
