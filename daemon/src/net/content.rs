//! Opening what a path names, and telling the timeline how its download went. TFTP and HTTP share this.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rackboot_admin::artifacts::Fault;
use rackboot_contract::model::Digest;
use rackboot_netboot::boot::{self, Content, Path};
use rackboot_netboot::event::{Event, Interruption, Protocol, Refusal};

use crate::serve::Shared;

/// A download of this size or more goes on the timeline when it starts, too.
const LARGE: u64 = 4 << 20;

pub(super) enum Body {
    Memory(Arc<Vec<u8>>),
    File(File),
}

enum Role {
    Script(Event),
    Loader,
    /// An artifact whose content has yet to be checked against this.
    Unverified(Digest),
    Plain,
}

/// One request for one path.
pub(super) struct Download<'a> {
    pub shared: &'a Arc<Shared>,
    pub client: Ipv4Addr,
    pub protocol: Protocol,
    pub path: &'a Path,
}

pub(super) struct Opened {
    pub body: Body,
    pub size: u64,
    pub tag: Option<String>,
    role: Role,
}

impl Opened {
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
        match boot::lookup(&tables, self.client, self.path)? {
            Content::Script(script) => {
                let (text, event) = script.into_parts(self.protocol);
                Ok(Opened {
                    size: text.len() as u64,
                    body: Body::Memory(Arc::new(text.into())),
                    tag: None,
                    role: Role::Script(event),
                })
            }
            Content::Loader(name) => open_file(Ok(config.loader_dir.join(name)), Role::Loader),
            Content::Artifact(digest) => {
                let opened = self.shared.artifacts.read(digest).map_err(refusal_for)?;
                let role = if opened.is_verified { Role::Plain } else { Role::Unverified(digest) };
                Ok(Opened {
                    body: Body::File(opened.file),
                    size: opened.size,
                    tag: Some(digest.to_string()),
                    role,
                })
            }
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
            (Err(reason), _) => {
                self.record(|protocol, file| Event::Interrupted { protocol, file, bytes, reason })
            }
            (Ok(()), Role::Script(event)) => {
                shared.chainloads.lock().script_sent(self.client);
                shared.record_from(self.client, event);
            }
            (Ok(()), role) => {
                if matches!(role, Role::Loader)
                    && bytes == opened.size
                    && shared.tables.load().reserved_for(self.client).is_some()
                {
                    shared.chainloads.lock().loader_sent(self.client, shared.clock.now());
                }
                self.record(|protocol, file| Event::Sent { protocol, file, bytes });
            }
        }
    }
}
