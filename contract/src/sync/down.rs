//! Joining, and what the plane sends down: notices, intent and actions.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Kind;
use crate::allocation::Share;
use crate::api::{HostCommand, Power};
use crate::features::{Definition, TraitReport};
use crate::hardware::devices::DeviceCommand;
use crate::intent::Arming;
use crate::model::{Digest, Invalid, Name, Node, NodeId, Profile};

/// 128 random bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Nonce(pub [u8; 16]);

/// One state of a domain's intent. The id tells apart two that have the same number, as after a restore.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Generation {
    pub number: u64,
    pub id: Nonce,
}

crate::serde_as_text!(Nonce, Generation);
crate::schema_as_text!(Nonce, "128 random bits", pattern = "^[0-9a-f]{32}$");
crate::schema_as_text!(Generation, "A number and a random id", pattern = "^[0-9]{1,15}-[0-9a-f]{32}$");

impl FromStr for Nonce {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text, &mut bytes)
            .map_err(|_| Invalid::new(text, "an id", "it needs 32 hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Nonce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for Generation {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.split_once('-').filter(|(number, _)| number.len() <= 15);
        let parts = parts.and_then(|(number, id)| number.parse().ok().zip(id.parse().ok()));
        let (number, id) = parts.ok_or_else(|| Invalid::new(text, "a generation", "write NUMBER-ID"))?;
        Ok(Self { number, id })
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.number, self.id)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Primary,
    Secondary,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Join {
    /// From the join token.
    pub secret: String,
    /// The sum of the text that the controller will send as its bearer token.
    pub credential_sha256: Digest,
    /// For people.
    #[serde(default)]
    pub hostname: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Joined {
    /// What the plane calls this controller.
    pub controller: String,
    pub domain: Name,
    pub role: Role,
}

/// What the plane has for one controller at present.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Notice {
    /// Changes whenever the rest does.
    #[schema(pattern = "^[0-9A-Za-z._~-]{1,64}$")]
    pub tag: String,
    pub generation: Generation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// The ids of the actions that wait to be claimed, oldest first.
    #[serde(default)]
    pub actions: Vec<Nonce>,
}

/// An administrator's leave to take one step that the controller would hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    /// The generation that the controller has accepted, if any.
    pub from: Option<Generation>,
    pub to: Generation,
}

/// A domain's whole intent. Each record is read by itself, so that a bad one spoils no other.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Intent)]
pub struct Offer {
    pub domain: Name,
    pub generation: Generation,
    /// The request's `held`.
    #[schema(required)]
    pub held: Option<Generation>,
    /// Whether `generation` is `held`, or came from it by edits.
    pub descends: bool,
    /// Extensions without which this intent must not be applied. This version of the contract defines none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    pub nodes: Vec<OfferedNode>,
    pub profiles: Vec<OfferedProfile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<OfferedDefinition>,
    /// What the domain's primary is to bind. It gives back the nodes of any other share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shares: Vec<Share>,
    /// Only for a secondary: the primary's last report of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traits: Option<TraitReport>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = DefinitionRecord)]
pub struct OfferedDefinition {
    /// These two are as in `definition`. Later versions may add kinds.
    pub kind: String,
    pub name: Name,
    #[schema(value_type = Definition)]
    pub definition: Box<RawValue>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = NodeRecord)]
pub struct OfferedNode {
    pub id: NodeId,
    #[schema(value_type = Node)]
    pub node: Box<RawValue>,
    /// Upstream knows that this record is bad, and why. The controller keeps the node's last good version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ProfileRecord)]
pub struct OfferedProfile {
    /// The same as in `profile`.
    pub name: Name,
    #[schema(minimum = 1, maximum = 1_000_000_000)]
    pub revision: u32,
    /// For people.
    #[serde(default)]
    pub created_unix_ms: u64,
    #[schema(value_type = Profile)]
    pub profile: Box<RawValue>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Claimed {
    /// The one that was claimed.
    pub id: Nonce,
    #[serde(flatten)]
    pub action: Action,
}

/// Something to be done once. Later versions may add kinds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action {
    /// Go back to what the intent says.
    DropOverrides {
        overrides: Vec<Dropped>,
    },
    /// Arm one boot of an installer for each node, or for none. It is only for a primary, which also pins each
    /// to `local-disk`, as an override, unless it is pinned to an installer. Once it is done, a plane should do the same.
    Install {
        armings: Vec<Arming>,
    },
    /// Disarm these nodes, and forget their installs.
    CancelInstalls {
        nodes: Vec<NodeId>,
    },
    /// Have these nodes' BMCs do it, in this order. It is only for a primary.
    Power {
        nodes: Vec<NodeId>,
        power: Power,
    },
    /// Start the nodes of a share that is bound, as its parts say. It and the rest are only for a primary.
    Launch {
        share: Nonce,
    },
    /// `device` is a slot, a PCI address or a serial number.
    Device {
        nodes: Vec<NodeId>,
        device: String,
        command: DeviceCommand,
    },
    Hosts {
        command: HostCommand,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Dropped {
    pub kind: Kind,
    /// As in the override.
    pub name: Name,
    /// With none, the whole override.
    #[serde(default)]
    pub fields: Vec<String>,
}
