//! What is stored about upstream. It shares the intent's file, so that one commit covers both.
//!
//! These are JSON, as the contract's messages are, so a field can be added with a default.

use rackboot_contract::allocation::{Book, Share};
use rackboot_contract::layers::Losses;
use rackboot_contract::model::{Digest, Name};
use rackboot_contract::sync::{Generation, Hold, Joined, Nonce, Outcome, SetAside};
use rackboot_netboot::config::BootService;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// A secret from which credentials are made. It outlives every plane.
    Seed,
    Following,
    Baseline,
    /// The accepted intent, while some of its records are set aside or the sums of its files are unknown.
    Unsettled,
    /// The intent that waits for approval.
    Held,
    /// tokensmith's refresh token.
    Session,
    /// The nodes that are written to SMD in part.
    Unfinished,
    /// The logins for BMCs. They have nothing to do with upstream, but are intent, and as secret as its credential.
    Logins,
    /// The rest have nothing to do with upstream either. These are the nodes' traits and bindings.
    Derived,
    Book,
    Hosts,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StoredBook {
    pub book: Book,
    /// The book's clock when it was stored.
    pub clock_seconds: u64,
}

/// A part's new content. None removes it.
#[derive(Clone)]
pub struct PartChange(pub Part, pub(super) Option<Vec<u8>>);

impl Part {
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Seed => "seed",
            Self::Following => "following",
            Self::Baseline => "baseline",
            Self::Unsettled => "unsettled",
            Self::Held => "held",
            Self::Session => "session",
            Self::Unfinished => "unfinished",
            Self::Logins => "logins",
            Self::Derived => "derived",
            Self::Book => "allocations",
            Self::Hosts => "hosts",
        }
    }

    pub fn set(self, value: &impl Serialize) -> PartChange {
        PartChange(self, Some(serde_json::to_vec(value).expect("our types have only text keys")))
    }

    pub fn clear(self) -> PartChange {
        PartChange(self, None)
    }
}

/// How to reach the plane.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub urls: Vec<String>,
    pub pin: Digest,
    pub credential: String,
}

/// A file that OpenCHAMI names by URL, in one version.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub url: String,
    /// It stands for the sum until that is known.
    pub key: Digest,
    pub size: u64,
    /// Its ETag or date.
    pub validator: Option<String>,
    pub sha256: Option<Digest>,
}

/// How cloud-init documents are fetched.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub url: String,
    /// Otherwise by `X-Forwarded-For`.
    pub impersonates: bool,
}

/// What was found out about an OpenCHAMI site.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub url: String,
    /// A hash of the settings under which the next two were found.
    pub settings: u64,
    pub boot_service: Option<BootService>,
    pub route: Option<Route>,
    /// It stays known when the last record that showed it is gone.
    pub bss_is_on_postgres: bool,
    /// Whether a node that is sent to us for its documents cannot do without them.
    pub expects_documents: bool,
    /// The newest version of each URL last.
    pub images: Vec<Image>,
    /// The records that are no part of the intent.
    pub dirt: Vec<SetAside>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Plane { link: Link, joined: Joined },
    Openchami(Memory),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Following {
    pub source: Source,
    pub accepted: Option<Generation>,
    pub held: Option<Hold>,
    pub set_aside: Vec<SetAside>,
    pub losses: Losses,
    /// The clock of `losses` when they were stored.
    pub clock_seconds: u64,
    /// The latest that were claimed, oldest first.
    pub actions: Vec<(Nonce, Outcome)>,
    /// Those of the accepted intent.
    #[serde(default)]
    pub shares: Vec<Share>,
}

impl Following {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            accepted: None,
            held: None,
            set_aside: Vec::new(),
            losses: Losses::default(),
            clock_seconds: 0,
            actions: Vec::new(),
            shares: Vec::new(),
        }
    }

    pub fn link(&self) -> Option<&Link> {
        if let Source::Plane { link, .. } = &self.source { Some(link) } else { None }
    }

    pub fn joined(&self) -> Option<&Joined> {
        if let Source::Plane { joined, .. } = &self.source { Some(joined) } else { None }
    }

    pub fn memory(&self) -> Option<&Memory> {
        if let Source::Openchami(memory) = &self.source { Some(memory) } else { None }
    }

    pub fn domain(&self) -> Name {
        self.joined()
            .map_or_else(|| "openchami".parse().expect("that is a name"), |joined| joined.domain.clone())
    }

    /// As a sentence names it.
    pub fn upstream(&self) -> &'static str {
        if self.link().is_some() { "the plane" } else { "OpenCHAMI" }
    }

    /// The last generation that was taken in, whether it is held or served.
    pub fn latest(&self) -> Option<Generation> {
        self.held.as_ref().map(|hold| hold.generation).or(self.accepted)
    }
}
