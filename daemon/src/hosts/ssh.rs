//! The system's `ssh`, under the controller's own key and a pinned host key. It reads no one's configuration.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rackboot_contract::api::{HostState, Login};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::Failure;

const KEY_FILE: &str = "id_ed25519";
const PIN_FILE: &str = "pin";
const MAX_OUTPUT: u64 = 8 << 20;
/// ssh's own failures have this status.
const SSH_FAILED: i32 = 255;
const OPTIONS: [&str; 11] = [
    "BatchMode=yes",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "GlobalKnownHostsFile=/dev/null",
    "UserKnownHostsFile=pin",
    "HostKeyAlias=host",
    "HashKnownHosts=no",
    "UpdateHostKeys=no",
    "ConnectTimeout=10",
    "ServerAliveInterval=15",
    "LogLevel=ERROR",
];

pub(super) struct Ssh {
    folder: PathBuf,
    pub public_key: String,
}

pub(super) struct Printed {
    pub output: String,
    /// The last line of its errors.
    pub complaint: String,
}

fn failure(what: &str, error: std::io::Error) -> Failure {
    Failure::new(match error.kind() {
        ErrorKind::NotFound => format!("cannot {what}; is openssh-client installed on the controller?"),
        _ => format!("cannot {what}: {error}"),
    })
}

fn command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .current_dir(folder)
        .kill_on_drop(true);
    command
}

async fn text_of(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        let _ = stream.take(MAX_OUTPUT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Ssh {
    /// Makes the key if there is none.
    pub async fn open(folder: PathBuf) -> Result<Self, Failure> {
        let making = |error| failure("make an SSH key", error);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(making)?;
        if !folder.join(KEY_FILE).exists() {
            let arguments = ["-q", "-t", "ed25519", "-N", "", "-C", "rackboot", "-f", KEY_FILE];
            command("ssh-keygen", &folder).args(arguments).output().await.map_err(making)?;
            // It is what makes this controller the owner of its hosts.
            let _ = [KEY_FILE, "."]
                .map(|name| fs::File::open(folder.join(name)).and_then(|file| file.sync_all()));
        }
        let shown = command("ssh-keygen", &folder)
            .args(["-y", "-f", KEY_FILE])
            .stdin(Stdio::null())
            .output()
            .await
            .map_err(making)?;
        let [public_key, errors] =
            [shown.stdout, shown.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        match shown.status.success() {
            true => Ok(Self { folder, public_key }),
            false => {
                Err(Failure::new(format!("cannot use the SSH key in {}: {errors:.200}", folder.display())))
            }
        }
    }

    /// Runs `remote` with `input`. Without a `pin`, the key that the host shows becomes it.
    pub async fn run(
        &self,
        login: &Login,
        pin: &mut Option<String>,
        remote: &str,
        input: &str,
        patience: Duration,
    ) -> Result<Printed, Failure> {
        let pins = self.folder.join(PIN_FILE);
        fs::write(&pins, pin.iter().map(|key| format!("host {key}\n")).collect::<String>())
            .map_err(|error| failure("write a host key", error))?;
        let checking =
            if pin.is_some() { "StrictHostKeyChecking=yes" } else { "StrictHostKeyChecking=accept-new" };
        let mut ssh = command("ssh", &self.folder);
        ssh.args([
            "-4",
            "-T",
            "-F",
            "none",
            "-i",
            KEY_FILE,
            "-l",
            &login.user,
            "-p",
            &login.port.to_string(),
        ]);
        ssh.args(OPTIONS.into_iter().chain([checking]).flat_map(|option| ["-o", option])).args([
            "--",
            &login.address,
            remote,
        ]);
        let spawned = ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| failure("run ssh", error))?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let sending = async move { stdin?.write_all(input.as_bytes()).await.ok() };
        let all = async { tokio::join!(sending, text_of(stdout), text_of(stderr), child.wait()) };
        let Ok((_, output, errors, status)) = tokio::time::timeout(patience, all).await else {
            return Err(Failure::new(format!("it did not finish within {} s", patience.as_secs())));
        };
        let complaint = format!(
            "{:.200}",
            errors.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().trim()
        );
        if status.is_ok_and(|status| status.code() != Some(SSH_FAILED)) {
            let shown =
                || Some(fs::read_to_string(&pins).ok()?.lines().next()?.strip_prefix("host ")?.to_owned());
            *pin = pin.take().or_else(shown);
            return Ok(Printed { output, complaint });
        }
        Err(if errors.contains("Host key verification failed") {
            Failure::of(
                HostState::KeyChanged,
                "it shows another host key; if that is expected, use `rackboot host refresh --new-key`",
            )
        } else if errors.contains("Permission denied") {
            Failure::of(
                HostState::Unreachable,
                "it refused the login; give its user the key that `rackboot host key` prints",
            )
        } else {
            Failure::of(HostState::Unreachable, complaint)
        })
    }
}
