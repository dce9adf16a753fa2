//! IPMI through ipmitool, for BMCs without Redfish, and for every serial console.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::Failure;
use super::target::Target;
use crate::serve::Shared;

const PATIENCE: Duration = Duration::from_secs(40);
/// In what `-v` prints.
const REFUSALS: [&str; 4] =
    ["RAKP 2 HMAC is invalid", "unauthorized name", "invalid integrity check", "unauthorized role"];

/// The password goes in the environment, which other users cannot read as they can a command line.
pub(super) fn command(target: &Target) -> Command {
    let mut command = Command::new("ipmitool");
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("IPMI_PASSWORD", &target.login.password);
    command.args([
        "-I",
        "lanplus",
        "-E",
        "-v",
        "-N",
        "1",
        "-R",
        "3",
        "-H",
        &target.address.to_string(),
        "-U",
        &target.login.user,
    ]);
    command.args(target.login.cipher_suite.into_iter().flat_map(|suite| ["-C".into(), suite.to_string()]));
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub(super) fn not_started(error: io::Error) -> Failure {
    Failure::new(match error.kind() {
        io::ErrorKind::NotFound => "IPMI needs ipmitool, which is not installed on the controller".into(),
        _ => format!("cannot run ipmitool: {error}"),
    })
}

pub(super) fn failure_in(errors: &[u8]) -> Failure {
    let errors = String::from_utf8_lossy(errors);
    match errors.lines().rfind(|line| !line.trim().is_empty()) {
        _ if REFUSALS.iter().any(|refusal| errors.contains(refusal)) => Failure::refused(),
        last => Failure::new(format!(
            "ipmitool: {:.200}",
            last.unwrap_or("it failed").trim().trim_start_matches("Error: ")
        )),
    }
}

/// Returns what it printed.
pub(super) async fn run(shared: &Shared, target: &Target, arguments: &[&str]) -> Result<String, Failure> {
    let _turn = shared.bmcs.ipmi_calls.acquire().await;
    let output = tokio::time::timeout(PATIENCE, command(target).args(arguments).output()).await;
    let output = output.map_err(|_| Failure::new("ipmitool did not finish"))?.map_err(not_started)?;
    // It does not always say so in its exit status.
    match output.status.success()
        && !String::from_utf8_lossy(&output.stderr).contains("Set Chassis Boot Parameter")
    {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failure_in(&output.stderr)),
    }
}
