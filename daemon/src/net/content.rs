//! Opening what a path names, and telling the timeline how its download went. TFTP and HTTP share this.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rackboot_admin::artifacts::Fault;
use rackboot_admin::http::blocking;
use rackboot_contract::intent::{Install, InstallState};
use rackboot_contract::model::{Digest, NodeId};
use rackboot_netboot::boot::{self, Content, Path, ProbeCall, Script};
use rackboot_netboot::event::{Event, Interruption, Protocol, Refusal, Subject};
use rackboot_netboot::tables::Tables;

use crate::hardware::probing;
use crate::serve::Shared;

/// A download of this size or more goes on the timeline when it starts, too.
const LARGE: u64 = 4 << 20;

pub(super) enum Body {
    Memory(Arc<Vec<u8>>),
    File(File),
}

enum Role {
    Script(Event),
    Ipxe,
    /// An artifact whose content has yet to be checked against this.
    Unverified(Digest),
    /// Not yet read, or not yet allowed. [`Download::prepare`] makes another of it.
    Copy {
        xname: String,
        name: String,
    },
    Installer(Digest, NodeId),
    PhoneHome(NodeId),
    Probe(ProbeCall),
    /// What it means is on the timeline already, or is too frequent for that.
    Unrecorded,
    Plain,
}

/// One request for one path.
pub(super) struct Download<'a> {
    pub shared: &'a Arc<Shared>,
    pub client: IpAddr,
    pub protocol: Protocol,
    pub path: &'a Path,
    /// What was posted, if that is kept.
    pub body: &'a [u8],
}

pub(super) struct Opened {
    pub body: Body,
    pub size: u64,
    pub tag: Option<String>,
    role: Role,
}

impl Opened {
    /// Whether [`Download::prepare`] has anything to do.
    pub fn needs_store(&self) -> bool {
        matches!(self.role, Role::Copy { .. } | Role::Installer(..) | Role::PhoneHome(_) | Role::Probe(_))
    }

    fn of_text(text: String, role: Role) -> Self {
        Self { size: text.len() as u64, body: Body::Memory(Arc::new(text.into())), tag: None, role }
    }

    /// Whether [`Download::verify`] will pass at once.
    pub fn is_ready(&self) -> bool {
        !matches!(self.role, Role::Unverified(_))
    }
}

fn refusal_for(fault: Fault) -> Refusal {
    if fault == Fault::Damaged { Refusal::Damaged } else { Refusal::Unreadable }
}

fn open_file(path: io::Result<std::path::PathBuf>, role: Role) -> Result<Opened, Refusal> {
    // Without O_NONBLOCK, opening a named pipe would hang the lane.
    let opened =
        path.and_then(|path| OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path));
    match opened.and_then(|file| Ok((file.metadata()?, file))) {
        Ok((metadata, file)) if metadata.is_file() => {
            let tag = format!("{:x}-{:x}-{:x}", metadata.len(), metadata.mtime(), metadata.mtime_nsec());
            Ok(Opened { body: Body::File(file), size: metadata.len(), tag: Some(tag), role })
        }
        Ok(_) => Err(Refusal::NotFound),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
            ) =>
        {
            Err(Refusal::NotFound)
        }
        Err(_) => Err(Refusal::Unreadable),
    }
}

impl Download<'_> {
    pub fn open(&self) -> Result<Opened, Refusal> {
        let tables = self.shared.tables.load();
        let config = &tables.site.config;
        let (asker, detect) = (self.shared.asker(&tables, self.client), |kernel: &_| {
            self.shared.artifacts.architecture_of(kernel)
        });
        match boot::lookup(&tables, asker, self.path, &detect)? {
            Content::Script(script) => {
                let (text, event) = script.into_parts(self.protocol);
                Ok(Opened::of_text(text, Role::Script(event)))
            }
            Content::Document(text) => Ok(Opened::of_text(text, Role::Plain)),
            Content::Copy { xname, name } => {
                Ok(Opened::of_text(String::new(), Role::Copy { xname, name: name.into() }))
            }
            Content::PhoneHome(_) if self.protocol != Protocol::Http => Err(Refusal::NotFound),
            Content::PhoneHome(node) => Ok(Opened::of_text(String::new(), Role::PhoneHome(node))),
            Content::Installer(digest, node) => {
                Ok(Opened { role: Role::Installer(digest, node), ..self.open_artifact(&tables, digest)? })
            }
            Content::Ipxe(file) => open_file(Ok(file.into()), Role::Ipxe),
            Content::Signed(file) => open_file(Ok(file.into()), Role::Plain),
            Content::KernelLacking(node, named) => {
                if let Ok(architecture) = if named == "i386" { "x86_64" } else { named }.parse() {
                    self.shared.without_kernel.lock().insert(node, architecture);
                }
                let event = Event::KernelLacking {
                    protocol: self.protocol,
                    architecture: Event::printable(named.as_bytes()),
                };
                Ok(Opened::of_text("\n".into(), Role::Script(event)))
            }
            Content::ProbeFile(name) => open_file(Ok(config.probe_dir.join(name)), Role::Plain),
            Content::Probe(call) => Ok(Opened::of_text(String::new(), Role::Probe(call))),
            Content::Artifact(digest) => self.open_artifact(&tables, digest),
            Content::File(name) => {
                let resolved = config.files_dir.join(OsStr::from_bytes(name)).canonicalize();
                let is_inside = |path: &std::path::Path| {
                    path.starts_with(&config.files_dir)
                        || config.files_dir.canonicalize().is_ok_and(|root| path.starts_with(root))
                };
                if resolved.as_deref().is_ok_and(|path| !is_inside(path)) {
                    return Err(Refusal::OutsideServedFolders);
                }
                open_file(resolved, Role::Plain)
            }
        }
    }

    /// A node that has its kernel is past the script's retry, so that waits for all the other files.
    fn open_artifact(&self, tables: &Tables, digest: Digest) -> Result<Opened, Refusal> {
        let opened = self.shared.artifacts.read(digest).map_err(refusal_for)?;
        let booted = boot::revision_of_kernel(tables, self.path);
        if let Some(port) = booted.and_then(|_| self.shared.asker(tables, self.client).port) {
            self.shared.without_kernel.lock().remove(&port.node().id());
        }
        let mut others = booted.into_iter().flat_map(|revision| revision.profile.boot_files());
        if others.any(|(_, file)| !self.shared.artifacts.has(file)) {
            return Err(Refusal::Incomplete);
        }
        let role = if opened.is_verified { Role::Plain } else { Role::Unverified(digest) };
        Ok(Opened { body: Body::File(opened.file), size: opened.size, tag: Some(digest.to_string()), role })
    }

    /// Must pass before anything is answered. It does what needs the store; unless `is_for_real`, only to read it.
    pub async fn prepare(&self, mut opened: Opened, is_for_real: bool) -> Result<Opened, Refusal> {
        let advance = |node, from, to| {
            let shared = self.shared.clone();
            blocking(move || shared.editing().advance_install(node, from, to))
        };
        match opened.role {
            Role::Copy { xname, name } => {
                let shared = self.shared.clone();
                let copies =
                    blocking(move || shared.copies.read(&xname)).await.map_err(|_| Refusal::Unreadable)?;
                let text = copies
                    .and_then(|copies| copies.served(&name, &self.shared.tables.load().site, self.client));
                return text.map(|text| Opened::of_text(text, Role::Plain)).ok_or(Refusal::NotFound);
            }
            Role::Installer(digest, node) if is_for_real => {
                // A damaged kernel must not cost the arming.
                opened.role = Role::Unverified(digest);
                self.verify(&mut opened).await?;
                let was_armed = advance(node, InstallState::Armed, InstallState::Started).await;
                was_armed.map_err(|_| Refusal::NotStored)?.then_some(()).ok_or(Refusal::NotArmed)?;
                self.shared.record_from(self.client, Event::InstallStarted);
            }
            Role::PhoneHome(node) if is_for_real => {
                let install = self.shared.tables.load().intent.installs.get(&node).cloned();
                if let Some(Install { state: InstallState::Started, profile, .. }) = install {
                    let shared = self.shared.clone();
                    if blocking(move || shared.is_fresh_from_install(node, &profile)).await {
                        // A failure shows in the store's own condition.
                        let _ = advance(node, InstallState::Started, InstallState::Done).await;
                    }
                }
                self.shared.record_from(self.client, Event::Up);
                if self.shared.tables.load().intent.inventory.bindings.get(node).is_some() {
                    self.shared.allocations.notice_call();
                }
            }
            Role::Probe(call) => return self.answer_probe(call, is_for_real).await,
            _ => {}
        }
        Ok(opened)
    }

    async fn answer_probe(&self, call: ProbeCall, is_for_real: bool) -> Result<Opened, Refusal> {
        let (shared, client, body) = (self.shared.clone(), self.client, self.body.to_vec());
        let order = match call {
            ProbeCall::Script => {
                let errand = blocking(move || probing::errand(&shared, client, is_for_real)).await;
                let script = Script::for_stranger(&self.shared.tables.load().site, client, errand);
                let (text, event) = script.ok_or(Refusal::NotANode)?.into_parts(self.protocol);
                return Ok(Opened::of_text(text, Role::Script(event)));
            }
            ProbeCall::Facts => blocking(move || probing::take_facts(&shared, client, &body)).await?,
            ProbeCall::Orders => probing::order(&shared, client),
        };
        Ok(Opened::of_text(order.into(), Role::Unrecorded))
    }

    /// Must pass before any of the body is sent. The first request for an artifact after a start waits here.
    pub async fn verify(&self, opened: &mut Opened) -> Result<(), Refusal> {
        let Role::Unverified(digest) = opened.role else { return Ok(()) };
        // Waiting in turn here keeps one large file from taking every worker.
        let turn = self.shared.verifying.lock().entry(digest).or_default().clone();
        let (shared, _turn) = (self.shared.clone(), turn.lock().await);
        let verified = tokio::task::spawn_blocking(move || shared.artifacts.verify(digest)).await;
        self.shared.verifying.lock().remove(&digest);
        let verified = verified.unwrap_or(Err(Fault::Unreadable)).map_err(refusal_for)?;
        (opened.body, opened.role) = (Body::File(verified.file), Role::Plain);
        if verified.size == opened.size { Ok(()) } else { Err(Refusal::Damaged) }
    }

    /// Under whom the client's chainloads are counted, if they are.
    fn counted(&self) -> Option<Subject> {
        let tables = self.shared.tables.load();
        let known = self.shared.asker(&tables, self.client).port.map(Subject::from);
        known.or_else(|| tables.site.probes_at(self.client).then_some(Subject::Address(self.client)))
    }

    fn record(&self, event: impl FnOnce(Protocol, Box<str>) -> Event) {
        self.shared.record_from(self.client, event(self.protocol, self.path.printable()));
    }

    pub fn refused(&self, reason: Refusal) {
        self.record(|protocol, file| Event::Refused { protocol, file, reason });
    }

    pub fn size_asked(&self) {
        self.record(|protocol, file| Event::SizeAsked { protocol, file });
    }

    pub fn started(&self, bytes: u64) {
        if bytes >= LARGE {
            self.record(|protocol, file| Event::Started { protocol, file });
        }
    }

    pub fn ended(&self, opened: Opened, bytes: u64, outcome: Result<(), Interruption>) {
        let shared = self.shared;
        let counter = if self.protocol == Protocol::Tftp {
            &shared.counters.tftp_bytes
        } else {
            &shared.counters.http_bytes
        };
        counter.fetch_add(bytes, Ordering::Relaxed);
        match (outcome, opened.role) {
            (_, Role::PhoneHome(_) | Role::Unrecorded) => {}
            (Err(reason), _) => {
                self.record(|protocol, file| Event::Interrupted { protocol, file, bytes, reason })
            }
            (Ok(()), Role::Script(event)) => {
                self.counted().into_iter().for_each(|machine| shared.chainloads.lock().script_sent(machine));
                shared.record_from(self.client, event);
            }
            (Ok(()), role) => {
                if matches!(role, Role::Ipxe)
                    && bytes == opened.size
                    && let Some(machine) = self.counted()
                {
                    shared.chainloads.lock().loader_sent(machine, shared.clock.now());
                }
                self.record(|protocol, file| Event::Sent { protocol, file, bytes });
            }
        }
    }
}
