//! The steps that are taken on a host, and what it says in answer.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rackboot_admin::secret::digest_of;
use rackboot_contract::api::{Login, System};
use rackboot_contract::features::HostScripts;
use rackboot_contract::hardware::{Features, feature, known};
use rackboot_contract::model::Mac;

use super::Failure;
use super::ssh::Ssh;
use crate::probe::{self, Listing};

const PATIENCE: Duration = Duration::from_secs(120);
const SCRIPT_PATIENCE: Duration = Duration::from_secs(1800);
/// In single quotes, which every login shell reads alike.
const AS_ROOT: &str = "sh -c 'if [ \"$(id -u)\" = 0 ]; then exec sh -s; else exec sudo -n sh -s; fi'";
/// cmd.exe limits a command's length, so the script comes by standard input.
const READ_AND_RUN: &str = "& ([ScriptBlock]::Create([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String([Console]::In.ReadLine()))))";

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    Look,
    /// Puts the marker there, unless there is one.
    Claim,
    /// These two do nothing unless the marker is ours.
    Configure {
        scripts: &'a HostScripts,
        force: bool,
    },
    Release,
}

/// The lines that a step printed, as keys and values. A host's greeting has none of that form.
pub(super) struct Answer(Vec<(String, String)>);

pub(super) struct Remote<'a> {
    pub ssh: &'a Ssh,
    pub login: Login,
    pub pin: Option<String>,
}

impl Ssh {
    /// What a marker says. It comes from the key, and so survives a restore of the state folder.
    pub fn owner(&self) -> String {
        format!("{:.32}", digest_of(self.public_key.split(' ').nth(1).unwrap_or_default()))
    }
}

impl Remote<'_> {
    pub async fn system(&mut self) -> Result<System, Failure> {
        let printed = self.ssh.run(&self.login, &mut self.pin, "uname -s", "", PATIENCE).await?;
        // Git and Cygwin bring a uname to Windows.
        match printed.output.lines().next_back().map(str::trim) {
            Some("Linux") => Ok(System::Linux),
            Some(other) if other.ends_with("BSD") || ["Darwin", "SunOS", "AIX"].contains(&other) => {
                Err(Failure::new(format!("it runs {other:.20}, and only Linux and Windows can be adopted")))
            }
            _ => Ok(System::Windows),
        }
    }

    pub async fn take(&mut self, system: System, step: Step<'_>) -> Result<Answer, Failure> {
        let (word, scripts) = match step {
            Step::Look => ("look", None),
            Step::Claim => ("claim", None),
            Step::Configure { scripts, .. } => ("configure", Some(scripts)),
            Step::Release => ("release", None),
        };
        let own_name = nix::unistd::gethostname().unwrap_or_default();
        let encoded =
            |text: Option<&String>| text.map(|text| BASE64_STANDARD.encode(text)).unwrap_or_default();
        // None of these can hold a quote.
        let variables = [
            ("step", word.into()),
            ("force", matches!(step, Step::Configure { force: true, .. }).to_string()),
            ("owner", self.ssh.owner()),
            (
                "owner_name",
                own_name
                    .to_string_lossy()
                    .replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "-"),
            ),
            ("version", scripts.map(|one| one.version.clone()).unwrap_or_default()),
            ("configure", encoded(scripts.map(|one| &one.configure))),
            ("deconfigure", encoded(scripts.map(|one| &one.deconfigure))),
        ];
        let head = |sign: &str| {
            variables.iter().map(|(name, value)| format!("{sign}{name}='{value}'\n")).collect::<String>()
        };
        let (remote, input) = match system {
            System::Linux => (AS_ROOT.into(), head("") + include_str!("linux.sh")),
            System::Windows => {
                let command = BASE64_STANDARD
                    .encode(READ_AND_RUN.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
                let remote = format!(
                    "powershell -NoProfile -NonInteractive -ExecutionPolicy Bypass -EncodedCommand {command}"
                );
                (remote, BASE64_STANDARD.encode(head("$") + include_str!("windows.ps1")) + "\n")
            }
        };
        let patience = if matches!(step, Step::Look | Step::Claim) { PATIENCE } else { SCRIPT_PATIENCE };
        let printed = self.ssh.run(&self.login, &mut self.pin, &remote, &input, patience).await?;
        let lines = printed.output.lines().filter_map(|line| line.strip_prefix("rackboot:")?.split_once('='));
        let answer = Answer(lines.map(|(key, value)| (key.into(), value.into())).collect());
        match (answer.get("error"), answer.get("end")) {
            (Some(error), _) => Err(Failure::new(format!("{error:.500}"))),
            (None, None) if printed.complaint.contains("sudo") => Err(Failure::new(format!(
                "its user must be root, or have sudo without a password ({})",
                printed.complaint
            ))),
            (None, None) => {
                Err(Failure::new(format!("it did not run the step as {system}: {}", printed.complaint)))
            }
            (None, Some(_)) => Ok(answer),
        }
    }
}

impl Answer {
    fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// None if it is empty.
    pub fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).next().map(str::trim).filter(|value| !value.is_empty())
    }

    fn pairs<'a>(&'a self, key: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.all(key).filter_map(|value| value.split_once(' '))
    }

    /// Of the interfaces that have an address.
    pub fn macs(&self) -> impl Iterator<Item = Mac> {
        self.pairs("address").filter_map(|(_, mac)| mac.parse().ok())
    }

    pub fn mac_at(&self, address: Ipv4Addr) -> Option<Mac> {
        self.pairs("address").find(|(own, _)| own.parse() == Ok(address))?.1.parse().ok()
    }

    /// Files come as `head` prints several, each after a line with its path.
    fn listing(&self) -> Listing {
        let links = self.pairs("link").map(|(path, target)| (path.into(), target.into())).collect();
        let (mut listing, mut path) = (Listing { links, ..Listing::default() }, PathBuf::new());
        for line in self.all("file") {
            match line.strip_prefix("==> ").and_then(|line| line.strip_suffix(" <==")) {
                Some(next) => path = next.into(),
                None => listing.files.entry(path.clone()).or_default().extend([line, "\n"]),
            }
        }
        listing
    }

    pub fn features(&self) -> Features {
        let mut features = probe::collect_from(&self.listing());
        for (feature, (key, value)) in
            self.pairs("fact").filter_map(|(feature, rest)| Some((feature, rest.split_once(' ')?)))
        {
            features.set(feature, vec![(key, Some(value.into()))]);
        }
        let nics = self.pairs("interface").filter_map(|(mac, name)| {
            Some(known(vec![
                ("mac", Some(mac.parse::<Mac>().ok()?.to_string())),
                ("name", Some(name.into())),
            ]))
        });
        features.set_instances(feature::NICS, Some(nics.collect::<Vec<_>>()).filter(|nics| !nics.is_empty()));
        features
    }
}
