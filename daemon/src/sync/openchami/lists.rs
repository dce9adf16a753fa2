//! What SMD and the boot services list. They are asked without filters, which some of them ignore.

use rackboot_netboot::config::BootService;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::api::{Api, join};
use crate::store::Memory;
use crate::sync::web::Trouble;

/// Go writes `null` for an empty list, and one odd field must not spoil a whole list.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

macro_rules! lenient {
    ($($(#[$about:meta])* $name:ident { $($field:ident: $kind:ty = $key:literal,)+ })+) => {$(
        $(#[$about])*
        #[derive(Debug, Clone, Default, Deserialize)]
        #[serde(default)]
        pub(super) struct $name {
            $(#[serde(rename = $key, deserialize_with = "or_default")] pub $field: $kind,)+
        }
    )+};
}

lenient! {
    Component {
        id: String = "ID",
        state: String = "State",
        role: Option<String> = "Role",
        subrole: Option<String> = "SubRole",
        arch: Option<String> = "Arch",
        class: Option<String> = "Class",
        nid: Value = "NID",
    }
    Port {
        mac: String = "MACAddress",
        component: String = "ComponentID",
        addresses: Vec<Address> = "IPAddresses",
    }
    Address {
        ip: String = "IPAddress",
        network: Option<String> = "Network",
    }
    /// Or a partition, which has a name in place of a label.
    Group {
        label: String = "label",
        name: String = "name",
        members: Members = "members",
    }
    Members {
        ids: Vec<String> = "ids",
    }
    /// Of BSS, or the `spec` of one of boot-service's.
    BootRecord {
        name: String = "name",
        hosts: Vec<String> = "hosts",
        macs: Vec<String> = "macs",
        nids: Vec<Value> = "nids",
        groups: Vec<String> = "groups",
        kernel: String = "kernel",
        initrd: String = "initrd",
        params: String = "params",
        priority: i64 = "priority",
    }
    /// As boot-service knows it.
    BootNode {
        xname: String = "xname",
        hostname: String = "hostname",
        groups: Vec<String> = "groups",
    }
    Metadata {
        name: String = "name",
    }
}

#[derive(Deserialize)]
struct Resource<T> {
    #[serde(default)]
    metadata: Metadata,
    spec: T,
}

/// A NID is a number to some, and text to others.
pub(super) fn number_in(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

#[derive(Default)]
pub(super) struct BootList {
    pub is_bss: bool,
    pub is_on_postgres: bool,
    /// Where a kernel's bare path leads.
    pub url: String,
    pub records: Vec<BootRecord>,
    pub nodes: Vec<BootNode>,
}

#[derive(Default)]
pub(super) struct Lists {
    pub components: Vec<Component>,
    pub interfaces: Vec<Port>,
    pub groups: Vec<Group>,
    pub partitions: Vec<Group>,
    pub boot: BootList,
}

async fn list<T: DeserializeOwned>(api: &Api<'_>, url: &str) -> Result<Vec<T>, Trouble> {
    Ok(api.get(url).await?.json::<Option<Vec<T>>>()?.unwrap_or_default())
}

/// Some servers lack the list, and without credentials it may be closed.
async fn optional_list<T: DeserializeOwned>(
    api: &Api<'_>,
    url: &str,
    is_needed: bool,
) -> Result<Vec<T>, Trouble> {
    let answer = api.get(url).await?;
    let is_closed = answer.is_refused() && !api.config.has_credentials();
    if !is_needed && (is_closed || answer.status == StatusCode::NOT_FOUND) {
        return Ok(Vec::new());
    }
    Ok(answer.json::<Option<Vec<T>>>()?.unwrap_or_default())
}

async fn from_bss(api: &Api<'_>) -> Result<BootList, Trouble> {
    #[derive(Deserialize)]
    struct State {
        #[serde(rename = "Params", deserialize_with = "Option::deserialize")]
        records: Option<Vec<BootRecord>>,
    }
    let url = api.config.boot_url.as_ref().unwrap_or(&api.config.url).clone();
    let records = match api.get(&join(&url, "boot/v1/bootparameters")).await? {
        closed if closed.is_refused() && !api.config.has_credentials() => {
            api.get(&join(&url, "boot/v1/dumpstate"))
                .await?
                .json::<State>()
                .or_else(|trouble| closed.check().and(Err(trouble)))?
                .records
        }
        answer => answer.json()?,
    };
    Ok(BootList { is_bss: true, url, records: records.unwrap_or_default(), ..BootList::default() })
}

async fn from_boot_service(api: &Api<'_>) -> Result<BootList, Trouble> {
    let url = api.config.boot_url.clone().unwrap_or_else(|| join(&api.config.url, "boot-service"));
    let records: Vec<Resource<BootRecord>> = list(api, &join(&url, "bootconfigurations")).await?;
    let nodes: Vec<Resource<BootNode>> = optional_list(api, &join(&url, "nodes"), false).await?;
    Ok(BootList {
        is_bss: false,
        is_on_postgres: false,
        url,
        records: records.into_iter().map(|one| BootRecord { name: one.metadata.name, ..one.spec }).collect(),
        nodes: nodes.into_iter().map(|one| one.spec).collect(),
    })
}

/// Once both have answered the choice is kept, so that one service's bad moment cannot hand the nodes to the other.
async fn boot_list(api: &Api<'_>, memory: &mut Memory) -> Result<BootList, Trouble> {
    let mut is_in_doubt = false;
    let found = match memory.boot_service.unwrap_or(api.config.boot_service) {
        BootService::None => return Ok(BootList::default()),
        BootService::Bss => return from_bss(api).await,
        BootService::Configurations => return from_boot_service(api).await,
        BootService::Auto => match from_boot_service(api).await {
            Ok(found) if !found.records.is_empty() => found,
            Ok(empty) => from_bss(api).await.unwrap_or(empty),
            Err(first) => from_bss(api).await.inspect(|_| is_in_doubt = true).map_err(|second| {
                let reason = [first.reason, second.reason]
                    .into_iter()
                    .find(|&reason| reason == super::Reason::Unauthorized);
                let both = Trouble::of_all(vec![first, second]);
                Trouble {
                    reason: reason.unwrap_or(both.reason),
                    message: format!("no boot service answers: {}", both.message),
                }
            })?,
        },
    };
    let service = if found.is_bss { BootService::Bss } else { BootService::Configurations };
    memory.boot_service = (!found.records.is_empty() && !is_in_doubt).then_some(service);
    Ok(found)
}

impl Lists {
    pub async fn read(api: &Api<'_>, memory: &mut Memory) -> Result<Self, Trouble> {
        #[derive(Deserialize)]
        struct Components {
            #[serde(rename = "Components", deserialize_with = "Option::deserialize")]
            all: Option<Vec<Component>>,
        }
        let components = api.get(&api.smd("State/Components")).await?.json::<Option<Components>>()?;
        let mut lists = Self {
            components: components.and_then(|components| components.all).unwrap_or_default(),
            interfaces: list(api, &api.smd("Inventory/EthernetInterfaces")).await?,
            groups: optional_list(api, &api.smd("groups"), api.config.group.is_some()).await?,
            partitions: optional_list(api, &api.smd("partitions"), api.config.partition.is_some()).await?,
            boot: boot_list(api, memory).await?,
        };
        // On etcd, BSS turns MACs and NIDs into hosts.
        let shows_postgres = |record: &BootRecord| !record.macs.is_empty() || !record.nids.is_empty();
        memory.bss_is_on_postgres |= lists.boot.is_bss && lists.boot.records.iter().any(shows_postgres);
        lists.boot.is_on_postgres = memory.bss_is_on_postgres;
        Ok(lists)
    }
}
