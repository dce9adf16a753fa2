//! `rackboot profile`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use indicatif::HumanBytes;
use rackboot_contract::api::ProfileView;
use rackboot_contract::edit::{Edit, ProfilePatch};
use rackboot_contract::model::{Architecture, BootFile, Digest, Key, Loader, Name};
use rackboot_contract::selector::Selector;

use super::client::Client;
use super::edits::{self, EditFlags, pair};
use super::files::{Copier, Described};
use super::output::{Format, count, fields, local_time, or_dash, table};

#[derive(Subcommand)]
pub enum Command {
    /// List profiles
    List(Format),
    /// Show a profile and its earlier revisions
    Show {
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Add a profile that does not exist yet
    Add(Settings),
    /// Add a profile, or change some of its fields in a new revision
    Set(Settings),
    /// Remove a profile and its files
    Remove {
        name: Name,
        #[command(flatten)]
        flags: EditFlags,
    },
}

#[derive(Args)]
pub struct Settings {
    name: Name,
    /// The kernel, which is copied into the server
    #[arg(long, value_name = "PATH|URL")]
    kernel: Option<String>,
    /// An initrd; may be repeated, and replaces those that the profile had
    #[arg(long = "initrd", value_name = "PATH|URL")]
    initrds: Vec<String>,
    /// A further file, whose URL is {{ files.NAME }} in the command line; may be repeated
    #[arg(long = "file", value_name = "NAME=PATH|URL", value_parser = pair)]
    files: Vec<(Key, String)>,
    /// The architecture that --kernel, --initrd and --file are for: x86_64 or arm64. A profile can have both
    #[arg(long, value_name = "NAME")]
    arch: Option<Architecture>,
    /// What UEFI is sent first: ipxe, or for Secure Boot shim or shim-NAME [default: ipxe]
    #[arg(long, value_name = "NAME")]
    loader: Option<Loader>,
    /// A document to render for each node, such as user-data=./user-data.yaml; may be repeated
    #[arg(long = "template", value_name = "NAME=PATH", value_parser = pair)]
    templates: Vec<(Key, String)>,
    /// Mark it as an installer, which boots only after `rackboot node install`, and then once
    #[arg(long)]
    install: bool,
    /// Keep only the URLs and sums of the files given here; controllers fetch them from there
    #[arg(long)]
    link: bool,
    /// The kernel's command line: a template over values such as {{ name }}, {{ ip }} and {{ labels.rack }}
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    cmdline: Option<String>,
    /// The nodes that boot it unless they are pinned, such as all or 'n[01-40]' or role=compute
    #[arg(long, value_name = "SELECTOR")]
    select: Option<Selector>,
    /// Among the profiles that select a node, the highest wins [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Clear initrds, select, loader, arch, files.NAME, templates.NAME or architectures.NAME
    #[arg(long, value_name = "FIELD")]
    unset: Vec<String>,
    #[command(flatten)]
    flags: EditFlags,
}

pub fn run(client: &Client, command: Command, out: &mut String) -> Result<()> {
    let all = || client.get::<Vec<ProfileView>>("profiles", &[]);
    match command {
        Command::List(format) => format.show(all()?, describe_all, out),
        Command::Show { name, format } => {
            let profile = all()?.into_iter().find(|profile| profile.name == name);
            format.show(profile.with_context(|| format!("there is no profile {name}"))?, describe, out)
        }
        Command::Add(settings) => {
            settings.submit(client, |name, patch| Edit::AddProfile { name, patch }, out)
        }
        Command::Set(settings) => {
            settings.submit(client, |name, patch| Edit::SetProfile { name, patch }, out)
        }
        Command::Remove { name, flags } => edits::submit(client, &Edit::RemoveProfile { name }, flags, out),
    }
}

impl Settings {
    fn patch(
        &self,
        templates: &BTreeMap<Key, String>,
        kernel: Option<(BootFile, Option<Architecture>)>,
        copy: impl Fn(&str) -> Result<BootFile>,
    ) -> Result<ProfilePatch> {
        Ok(ProfilePatch {
            arch: self.arch,
            loader: self.loader.clone(),
            kernel_arch: kernel.as_ref().and_then(|(_, found)| *found),
            kernel: kernel.map(|(file, _)| file),
            initrds: self.initrds.iter().map(|source| copy(source)).collect::<Result<_>>()?,
            files: self
                .files
                .iter()
                .map(|(key, source)| Ok((key.clone(), copy(source)?)))
                .collect::<Result<_>>()?,
            cmdline: self.cmdline.clone(),
            select: self.select.clone(),
            priority: self.priority,
            templates: templates.clone(),
            install: self.install,
            unset: self.unset.clone(),
        })
    }

    fn submit(self, client: &Client, edit: fn(Name, ProfilePatch) -> Edit, out: &mut String) -> Result<()> {
        let templates =
            self.templates.iter().map(|(name, path)| Ok((name.clone(), crate::text::read(Path::new(path))?)));
        let templates = templates.collect::<Result<_>>()?;
        if self.kernel.is_some() || !self.initrds.is_empty() || !self.files.is_empty() {
            // A trial with stand-ins, so that a slip elsewhere does not cost a long download first.
            let stand_in = |source: &str| BootFile {
                source: source.into(),
                sha256: Digest([0; 32]),
                size: 1,
                link: false,
            };
            let kernel = self.kernel.as_deref().map(|source| (stand_in(source), None));
            let trial = self.patch(&templates, kernel, |source| Ok(stand_in(source)))?;
            edits::attempt(client, &edit(self.name.clone(), trial), true)?;
        }
        let copier = Copier { client, base: Path::new(""), dry_run: self.flags.dry_run };
        let described =
            |source: &str| Described { source: source.into(), link: self.link, ..Described::default() };
        let kernel =
            self.kernel.as_deref().map(|source| copier.copy_kernel(&described(source))).transpose()?;
        let patch = self.patch(&templates, kernel, |source| copier.copy(&described(source)))?;
        edits::submit(client, &edit(self.name, patch), self.flags, out)
    }
}

fn describe_all(profiles: Vec<ProfileView>, out: &mut String) -> Result<()> {
    let rows = profiles.iter().filter_map(|view| {
        let profile = &view.revisions.first()?.profile;
        let (select, kernel) = (or_dash(profile.select.as_ref()), profile.kernel.source.clone());
        Some([
            view.name.to_string(),
            view.revision.to_string(),
            view.nodes.to_string(),
            select,
            profile.priority.to_string(),
            kernel,
        ])
    });
    table(
        [["NAME", "REVISION", "NODES", "SELECT", "PRIORITY", "KERNEL"].map(String::from)]
            .into_iter()
            .chain(rows),
        out,
    )
}

fn describe(view: ProfileView, out: &mut String) -> Result<()> {
    writeln!(out, "Profile {} is the next boot of {}.", view.name, count(view.nodes, "node"))?;
    for revision in &view.revisions {
        let (profile, live) =
            (&revision.profile, if revision.number == view.revision { " (live)" } else { "" });
        writeln!(out, "\nRevision {}{live}, made {}", revision.number, local_time(revision.created_unix_ms))?;
        let files: Vec<(String, String)> = profile
            .boot_files()
            .map(|(role, file)| {
                (
                    role.to_string(),
                    format!(
                        "{} ({}, sha256 {:.12}{})",
                        file.source,
                        HumanBytes(file.size),
                        file.sha256,
                        if file.link { ", linked" } else { "" }
                    ),
                )
            })
            .collect();
        let select =
            profile.select.as_ref().map(|select| format!("{select}, with priority {}", profile.priority));
        let files = files.iter().map(|(role, file)| (role.as_str(), Some(file.clone())));
        fields(
            files.chain([
                ("arch", profile.arch.map(|own| own.to_string())),
                ("loader", profile.loader.as_ref().map(Loader::to_string)),
                ("cmdline", Some(profile.cmdline.clone())),
                ("select", select),
                (
                    "templates",
                    Some(profile.templates.keys().map(|name| &**name).collect::<Vec<_>>().join(", ")),
                ),
                ("install", profile.install.then(|| "only when armed, and once".into())),
            ]),
            out,
        )?;
    }
    Ok(())
}
