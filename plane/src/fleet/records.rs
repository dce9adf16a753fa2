//! What the plane keeps beside the intent. Each is stored as JSON, under its kind and a name.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;

use anyhow::Result;
use rackboot_contract::allocation::Placed;
use rackboot_contract::model::{Digest, Name};
use rackboot_contract::sync::{Action, Approval, Generation, Nonce, Role};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sql::Value;
use crate::store::commits::Row;

/// The key that controllers pin, with a certificate for it. Both are PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub key: String,
    pub certificate: String,
}

/// Named `DOMAIN-NUMBER`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Controller {
    pub domain: Name,
    pub role: Role,
    pub hostname: String,
    pub credential: Digest,
    /// The sum of its join secret, by which a repeated join is known.
    pub joined_with: Digest,
    pub access: Access,
    pub approval: Option<Approval>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Admitted,
    /// The plane was restored, and may have forgotten that it was revoked.
    Unconfirmed,
    /// With the reason, which completes "controller r1-1".
    Revoked(String),
}

impl Controller {
    pub fn is_active(&self) -> bool {
        !matches!(self.access, Access::Revoked(_))
    }
}

/// A join token that is not yet spent, named by the sum of its secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub domain: Name,
    pub role: Role,
    pub expires_unix_ms: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AdminKey {
    pub secret: Digest,
    pub can_write: bool,
    pub created_unix_ms: u64,
}

/// A node that its old domain has yet to let go of, named by its id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Move {
    pub from: Name,
    /// The number of the first generation without it.
    pub since: u64,
    /// What the old controller may still be giving out.
    pub addresses: Vec<Ipv4Addr>,
}

/// An action for one controller, named by its id.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub controller: String,
    pub action: Action,
    pub what: String,
    pub commit: u64,
    pub expires_unix_ms: u64,
    pub is_claimed: bool,
    /// The plane has done its own part after the controller's.
    #[serde(default)]
    pub is_followed_up: bool,
}

impl Order {
    /// How long after its expiry it can still be looked up.
    const KEPT_MS: u64 = 86_400_000;

    pub fn new(controller: String, action: Action, what: String, commit: u64, expires_unix_ms: u64) -> Self {
        Self { controller, action, what, commit, expires_unix_ms, is_claimed: false, is_followed_up: false }
    }

    pub fn is_waiting(&self, now_unix_ms: u64) -> bool {
        !self.is_claimed && now_unix_ms < self.expires_unix_ms
    }
}

pub trait Record: Clone + Serialize + DeserializeOwned {
    const KIND: &'static str;

    fn table(registry: &mut Registry) -> &mut BTreeMap<String, Self>;
}

macro_rules! registry {
    ($($table:ident: $record:ty = $kind:literal,)+) => {
        #[derive(Clone, Default)]
        pub struct Registry {
            $(pub $table: BTreeMap<String, $record>,)+
            pub(super) by_credential: HashMap<Digest, String>,
        }

        $(impl Record for $record {
            const KIND: &'static str = $kind;

            fn table(registry: &mut Registry) -> &mut BTreeMap<String, Self> {
                &mut registry.$table
            }
        })+

        impl Registry {
            /// A kind that only a newer release knows is left alone.
            pub(super) fn load(&mut self, kind: &str, name: &str, body: Option<&str>) -> Result<()> {
                match kind {
                    $($kind => self.set::<$record>(name, body.map(serde_json::from_str).transpose()?),)+
                    _ => {}
                }
                Ok(())
            }
        }
    };
}

registry! {
    identities: Identity = "identity",
    controllers: Controller = "controller",
    invitations: Invitation = "invitation",
    admin_keys: AdminKey = "admin-token",
    generations: Generation = "generation",
    moves: Move = "move",
    orders: Order = "action",
allocations: Placed = "allocation",
}

impl Registry {
    fn set<T: Record>(&mut self, name: &str, record: Option<T>) {
        match record {
            Some(record) => T::table(self).insert(name.into(), record),
            None => T::table(self).remove(name),
        };
        // A controller is never removed, and never changes its credential.
        if let Some(controller) = self.controllers.get(name).filter(|_| T::KIND == Controller::KIND) {
            self.by_credential.insert(controller.credential, name.into());
        }
    }
}

/// The registry as the next commit will leave it.
pub struct Draft {
    pub commit: Generation,
    registry: Registry,
    rows: BTreeMap<(&'static str, String), Value>,
}

impl std::ops::Deref for Draft {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.registry
    }
}

impl Draft {
    pub fn new(registry: Registry, commit: Generation) -> Self {
        Self { commit, registry, rows: BTreeMap::new() }
    }

    pub fn put<T: Record>(&mut self, name: &str, record: T) {
        self.rows.insert((T::KIND, name.into()), Value::json_of(&record));
        self.registry.set(name, Some(record));
    }

    /// Does nothing if there is no such record.
    pub fn update<T: Record>(&mut self, name: &str, change: impl FnOnce(&mut T)) {
        if let Some(mut record) = T::table(&mut self.registry).get(name).cloned() {
            change(&mut record);
            self.put(name, record);
        }
    }

    pub fn remove<T: Record>(&mut self, name: &str) -> Option<T> {
        let record = T::table(&mut self.registry).remove(name)?;
        self.rows.insert((T::KIND, name.into()), Value::Text(None));
        Some(record)
    }

    pub fn remove_where<T: Record>(&mut self, goes: impl Fn(&T) -> bool) {
        let gone = T::table(&mut self.registry).extract_if(.., |_, record| goes(record));
        self.rows.extend(gone.map(|(name, _)| ((T::KIND, name), Value::Text(None))));
    }

    /// Adds an action, and drops those that are long past.
    pub fn order(&mut self, id: Nonce, order: Order) {
        self.remove_where(|old: &Order| old.expires_unix_ms + Order::KEPT_MS < rackboot_admin::unix_ms());
        self.put(&id.to_string(), order);
    }

    /// Starts a new generation of a domain's intent.
    pub fn touch(&mut self, domain: &str) {
        if self.generations.get(domain) != Some(&self.commit) {
            self.put(domain, self.commit);
        }
    }

    pub fn into_parts(self) -> (Registry, impl Iterator<Item = Row>) {
        (self.registry, self.rows.into_iter().map(|((kind, name), body)| (kind, name, body)))
    }
}
