//! `rackboot loader`. It works on this host's folders, and needs no daemon.

use std::fmt::Write;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command as Program, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use rackboot_admin::disk;
use rackboot_contract::model::{Firmware, Loader, Name};
use rackboot_netboot::boot::{Chain, Signed};
use url::Url;

use super::output::{Format, table};
use crate::config::Source;
use crate::net::host;

const MIRROR: &str = "http://deb.debian.org/debian";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
/// Debian's names, in the order of [`Signed::ALL`].
const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

#[derive(Subcommand)]
pub enum Command {
    /// List the boot chains, and the files with which each is served
    List(Format),
    /// Fetch from Debian the signed shim and GRUB for x86-64 and ARM64, and the iPXE builds that are missing
    Fetch(Fetch),
}

#[derive(Args)]
pub struct Fetch {
    /// The Debian release to take them from
    #[arg(long, value_name = "NAME", default_value = "trixie")]
    release: Name,
    /// A Debian mirror [default: deb.debian.org, with its security updates]
    #[arg(long, value_name = "URL")]
    mirror: Option<Url>,
    /// Replace a shim and GRUB that are in extra_loader_dir already
    #[arg(long)]
    replace: bool,
}

pub fn run(source: &Source, command: Command, out: &mut String) -> Result<()> {
    let config = source.read()?;
    let fetch = match command {
        Command::List(format) => return format.show(host::loaders(&config).chains(), describe, out),
        Command::Fetch(fetch) => fetch,
    };
    let (folder, installed) = (&config.extra_loader_dir, host::loaders(&config));
    let signed_folder = folder.join(Loader::SHIM);
    make_folder(&signed_folder).with_context(|| format!("cannot make {}", signed_folder.display()))?;
    let scratch = tempfile::tempdir()?;
    let root = fetch.unpack(scratch.path())?;

    let builds = fs::read_dir(root.join("usr/lib/ipxe"))?
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let missing =
        builds.filter(|entry| entry.file_name().to_str().is_some_and(|name| installed.lacks_ipxe(name)));
    let mut copies: Vec<_> = missing.map(|entry| (entry.path(), folder.join(entry.file_name()))).collect();
    for signed in Signed::ALL {
        let pair =
            [0, 1].map(|stage| (root.join(signed.packaged[stage]), signed_folder.join(signed.names[stage])));
        let differs = |(new, old): &(PathBuf, PathBuf)| {
            fs::read(old).is_ok_and(|old| fs::read(new).is_ok_and(|new| new != old))
        };
        if pair.iter().any(differs) && !fetch.replace {
            writeln!(
                out,
                "Kept the shim and GRUB for {}, which differ from Debian's; --replace replaces them.",
                signed.firmware
            )?;
        } else {
            copies.extend(pair);
        }
    }
    // All are read first, so that a release which lacks one changes nothing.
    let read = |(from, to): (PathBuf, PathBuf)| {
        let name = from.strip_prefix(&root)?.display();
        anyhow::Ok((fs::read(&from).with_context(|| format!("{} has no /{name}", fetch.release))?, to))
    };
    for (bytes, to) in copies.into_iter().map(read).collect::<Result<Vec<_>>>()? {
        disk::write_whole(&to, disk::PUBLIC, bytes)
            .with_context(|| format!("cannot write {}", to.display()))?;
    }
    describe(host::loaders(&config).chains(), out)
}

/// The daemon must be able to read it, whatever the umask.
fn make_folder(folder: &Path) -> Result<()> {
    let missing: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(folder)?;
    Ok(missing.iter().try_for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(0o755)))?)
}

impl Fetch {
    /// apt checks the signatures. It gets a state of its own, so the host's packages and lists are not touched.
    fn unpack(&self, scratch: &Path) -> Result<PathBuf> {
        ensure!(Path::new(KEYRING).exists(), "there is no {KEYRING}: install debian-archive-keyring");
        let (release, place) = (&self.release, |name: &str| scratch.join(name).display().to_string());
        let line = |mirror: &str, suite: &str| {
            format!("deb [arch={} signed-by={KEYRING}] {mirror} {suite} main\n", ARCHITECTURES.join(","))
        };
        let sources = match &self.mirror {
            Some(mirror) => line(mirror.as_str(), release),
            None => {
                line(MIRROR, release) + &line(&format!("{MIRROR}-security"), &format!("{release}-security"))
            }
        };
        fs::write(place("sources.list"), sources)?;
        fs::write(place("status"), "")?;
        fs::create_dir_all(place("lists/partial"))?;
        let settings = [
            format!("Dir::Etc::SourceList={}", place("sources.list")),
            format!("Dir::Etc::SourceParts={}", place("lists/partial")),
            format!("Dir::Etc::PreferencesParts={}", place("lists/partial")),
            format!("Dir::State::Lists={}", place("lists")),
            format!("Dir::State::status={}", place("status")),
            format!("Dir::Cache={}", place("")),
            format!("APT::Architectures={}", ARCHITECTURES.join(",")),
            "APT::Default-Release=".into(),
            "APT::Sandbox::User=root".into(),
            "APT::Update::Error-Mode=any".into(),
            "Acquire::Languages=none".into(),
        ];
        let apt = || {
            let mut apt = Program::new("apt-get");
            apt.current_dir(scratch).arg("-qq").args(settings.iter().flat_map(|setting| ["-o", setting]));
            apt
        };
        eprintln!("Fetching from Debian {release}.");
        finish(apt().arg("update"))?;
        let signed = ARCHITECTURES
            .iter()
            .flat_map(|name| [format!("shim-signed:{name}"), format!("grub-efi-{name}-signed:{name}")]);
        finish(apt().args(["download", "ipxe"]).args(signed))?;
        let files = fs::read_dir(scratch)?.flatten().map(|entry| entry.path());
        for package in files.filter(|path| path.extension().is_some_and(|extension| extension == "deb")) {
            finish(Program::new("dpkg-deb").arg("-x").arg(package).arg(place("root")))?;
        }
        Ok(place("root").into())
    }
}

fn finish(program: &mut Program) -> Result<()> {
    let name = program.get_program().display().to_string();
    let output = program
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {name}, which this command needs"))?;
    ensure!(
        output.status.success(),
        "{name} failed:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok(())
}

pub fn describe(chains: Vec<Chain>, out: &mut String) -> Result<()> {
    let rows = chains.iter().map(|Chain { loader, firmware, files }| {
        let found = files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
        let state = match Signed::ALL.iter().find(|signed| signed.firmware == *firmware) {
            _ if !files.is_empty() => found,
            Some(Signed { names: [shim, grub], .. }) if loader.starts_with("shim-") => {
                format!("missing: put {shim} and {grub} in its folder")
            }
            _ if *firmware == Firmware::UefiIa32 => "missing: Debian has none".into(),
            _ => "missing: `rackboot loader fetch` brings it".into(),
        };
        [firmware.to_string(), loader.clone(), state]
    });
    table([["FIRMWARE", "LOADER", "SERVED FROM"].map(String::from)].into_iter().chain(rows), out)
}
