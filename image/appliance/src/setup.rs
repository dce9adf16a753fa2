//! Applying the settings file. What it gives is kept on the state partition, so a later mistake changes nothing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use rackboot::config::DEFAULT_PATH;
use rackboot_admin::disk;
use rackboot_contract::api::Done;

use crate::joining;
use crate::machine::{self, KEPT, Trouble, kept, run};
use crate::rendering::{DAEMON_CONFIG, HOSTNAME, NETWORK_FOLDER};
use crate::settings::Settings;

const PARTITION: &str = "/settings";
/// Notepad adds the second ending, and Windows hides it.
const FILE_NAMES: [&str; 2] = ["rackboot.toml", "rackboot.toml.txt"];
const APPLIED: &str = "applied";
/// The file as it was applied, without its secret.
const SOURCE: &str = "source.toml";
/// It holds room for the settings, which may be the only way into a machine whose disk is full.
const BALLAST: &str = "ballast";
const BALLAST_LEN: usize = 1 << 20;
pub const REBOOT_NOTE: &str = "needs-reboot";
pub const HOST_KEY: &str = "ssh_host_ed25519_key";

pub fn applied(name: &str) -> PathBuf {
    kept(APPLIED).join(name)
}

pub fn read(file: &Path) -> Result<(String, Settings)> {
    let text = rackboot::text::read(file)?;
    let checked = Settings::parse(&text).and_then(|settings| {
        for (key, number) in settings.appliance.ssh_keys.iter().zip(1..) {
            machine::feed(&["ssh-keygen", "-l", "-f", "-"], key.trim().as_bytes()).with_context(|| {
                format!("cannot check SSH key {number}, which must be the whole line of a .pub file")
            })?;
        }
        Ok(settings)
    });
    Ok((text, checked.with_context(|| format!("{} is not valid", file.display()))?))
}

/// Puts spaces in the place of `token`, in any encoding and however it is wrapped. Says whether it was there.
fn wipe(token: &str, bytes: &mut [u8]) -> bool {
    let is_ink = |byte: &u8| byte.is_ascii_graphic() && *byte != b'\\';
    let token: Vec<u8> = token.bytes().filter(is_ink).collect();
    let (places, ink): (Vec<usize>, Vec<u8>) =
        bytes.iter().copied().enumerate().filter(|(_, byte)| is_ink(byte)).unzip();
    let starts = ink.windows(token.len()).enumerate().filter(|(_, window)| *window == token);
    starts.flat_map(|(start, _)| &places[start..][..token.len()]).map(|&place| bytes[place] = b' ').count()
        > 0
}

/// In place, since a new file would leave the old one's clusters on the partition.
fn wipe_from_file(token: &str, file: &Path) -> Result<()> {
    let mut bytes = fs::read(file)?;
    ensure!(wipe(token, &mut bytes), "it is written with escapes");
    let mut file = File::options().write(true).open(file)?;
    file.write_all(&bytes)?;
    Ok(file.sync_all()?)
}

/// One that was edited by hand, or restored, goes only when the file has a new one, and is then kept beside it.
fn install_daemon_config(new: &str) -> Result<()> {
    let [last, present] = [applied(DAEMON_CONFIG), DEFAULT_PATH.into()].map(|path| fs::read(path).ok());
    if present.is_some() && last.as_deref() == Some(new.as_bytes()) {
        return Ok(());
    }
    if let Some(edited) =
        present.filter(|present| Some(present) != last.as_ref() && present != new.as_bytes())
    {
        disk::write_whole(&Path::new(DEFAULT_PATH).with_added_extension("replaced"), disk::PUBLIC, edited)?;
    }
    Ok(disk::write_whole(Path::new(DEFAULT_PATH), disk::PUBLIC, new)?)
}

fn install(files: &BTreeMap<String, String>) -> Result<()> {
    files.get(DAEMON_CONFIG).map_or(Ok(()), |config| install_daemon_config(config))?;
    let (draft, folder) = (kept("draft"), kept(APPLIED));
    let _ = fs::remove_dir_all(&draft);
    fs::create_dir_all(draft.join(NETWORK_FOLDER))?;
    fs::create_dir_all(&folder)?;
    for (name, text) in files {
        disk::write_whole(&draft.join(name), disk::PUBLIC, text)?;
    }
    renameat2(AT_FDCWD, &draft, AT_FDCWD, &folder, RenameFlags::RENAME_EXCHANGE)?;
    disk::sync(Path::new(KEPT))?;
    Ok(fs::remove_dir_all(draft)?)
}

fn find_file() -> Result<PathBuf> {
    fs::read_dir(PARTITION).context("cannot read the partition RACKBOOT")?;
    match FILE_NAMES.map(|name| Some(Path::new(PARTITION).join(name)).filter(|path| path.exists())) {
        [Some(file), None] | [None, Some(file)] => Ok(file),
        [None, None] => {
            bail!("the partition RACKBOOT has no rackboot.toml; start from the rackboot.example.toml there")
        }
        _ => bail!("the partition RACKBOOT has both {}; remove one", FILE_NAMES.join(" and ")),
    }
}

/// Says whether the file had changed.
fn apply_file() -> Result<bool> {
    let still_running = |error: anyhow::Error| match applied(SOURCE).exists() {
        true => anyhow::anyhow!("{error:#}\nThe last good settings go on."),
        false => error,
    };
    let file = find_file().map_err(still_running)?;
    let (text, settings) = read(&file).map_err(still_running)?;
    if fs::read_to_string(applied(SOURCE)).is_ok_and(|last| last == text) {
        return Ok(false);
    }
    let _ = fs::remove_file(kept(BALLAST));
    let (mut files, mut source, token) = (settings.files()?, text.into_bytes(), settings.appliance.token());
    if let Some(token) = token {
        disk::write_whole(&kept(joining::TOKEN), disk::PRIVATE, token)?;
        wipe(token, &mut source);
    }
    files.insert(SOURCE.into(), String::from_utf8(source)?);
    install(&files).context("cannot store the settings")?;
    nix::unistd::sethostname(files[HOSTNAME].trim())?;
    token
        .map_or(Ok(()), |token| wipe_from_file(token, &file))
        .context("the settings hold, but join_token cannot be wiped")?;
    Ok(true)
}

fn keep_room() {
    if !kept(BALLAST).exists() {
        let _ = disk::write_whole(&kept(BALLAST), disk::PRIVATE, vec![0; BALLAST_LEN]);
    }
}

fn make_host_key() -> Result<()> {
    if !kept(HOST_KEY).exists() {
        let scratch = tempfile::tempdir_in(machine::RUNNING)?;
        let made = scratch.path().join(HOST_KEY);
        run(&["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", &made.to_string_lossy()])?;
        disk::write_whole(&kept(HOST_KEY), disk::PRIVATE, fs::read(made)?)?;
    }
    Ok(())
}

/// Before the network starts.
pub fn at_boot() -> Result<()> {
    let outcome = apply_file();
    Trouble::Settings.report(&outcome)?;
    make_host_key()?;
    keep_room();
    if !matches!(outcome, Ok(false)) {
        // The ports got their names before the new rules were there.
        run(&["udevadm", "control", "--reload"])?;
        run(&["udevadm", "trigger", "--settle", "--action=add", "--subsystem-match=net"])?;
    }
    outcome.map(drop)
}

/// Those of the settings that this machine does not have.
pub fn missing_interfaces() -> Vec<String> {
    let files = fs::read_dir(applied(NETWORK_FOLDER)).into_iter().flatten().flatten();
    let names = files.filter_map(|file| {
        Some(file.file_name().to_str()?.strip_prefix("10-")?.strip_suffix(".network")?.to_owned())
    });
    names.filter(|name| !Path::new("/sys/class/net").join(name).exists()).collect()
}

/// All files but the `.network` ones, which alone can be applied to a running machine.
fn device_files() -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(applied(NETWORK_FOLDER)).into_iter().flatten().flatten().map(|file| file.path());
    let paths = paths.filter(|path| path.extension().is_some_and(|kind| kind != "network"));
    paths.filter_map(|path| fs::read(&path).ok().map(|content| (path, content))).collect()
}

pub fn apply_now() -> Result<()> {
    machine::version()?;
    let (devices, missing, reboot_note) =
        (device_files(), missing_interfaces(), machine::running(REBOOT_NOTE));
    let outcome = apply_file();
    Trouble::Settings.report(&outcome)?;
    keep_room();
    outcome?;
    // A port would lose its addresses, and with them this session, until it has its new name.
    if reboot_note.exists()
        || device_files() != devices
        || missing_interfaces().iter().any(|name| !missing.contains(name))
    {
        fs::write(reboot_note, "")?;
        println!("Stored. A port or VLAN has changed, so reboot to apply the settings.");
        return Ok(());
    }
    run(&["networkctl", "reload"])?;
    run(&["systemctl", "restart", "systemd-resolved", "chrony", "rackboot-join"])?;
    match machine::daemon() {
        Ok(daemon) => drop(
            daemon.post::<Done>("reload", "").context("mend the settings before the daemon next starts")?,
        ),
        Err(_) => drop(run(&["systemctl", "restart", "rackboot"])?),
    }
    println!("Applied.");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_wiped_in_each_encoding_and_nothing_else_is() {
        let text = "key = 'xfQ'\r\njoin_token = \"\"\"rackboot1.abc\\\r\n  fQ\"\"\" # ä\r\n";
        let wiped = text.replace("rackboot1.abc", &" ".repeat(13)).replace("  fQ", "    ");
        let encodings: [fn(&str) -> Vec<u8>; 3] = [
            |text| text.into(),
            |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        for encode in encodings {
            let mut bytes = encode(text);
            assert!(wipe("rackboot1.abc\nfQ", &mut bytes));
            assert_eq!(bytes, encode(&wiped));
            assert!(!wipe("rackboot1.abcfQ", &mut bytes));
        }
    }
}
