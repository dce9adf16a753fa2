//! The stored forms of nodes and profiles.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use rackboot_contract::model::{
    Architecture, Bmc, BootFile, Digest, FileSet, Firmware, Interface, Key, Loader, LocalBoot, Mac, Name,
    Node, Profile, ProfileHistory, Revision, SwitchPort,
};
use rackboot_contract::selector::Selector;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) enum NodeRecord {
    V1 {
        name: Name,
        aliases: Vec<Name>,
        interfaces: Vec<InterfaceV1>,
        bmc: Option<BmcV1>,
        switch_port: Option<SwitchPort>,
        serial: Option<String>,
        profile: Option<Name>,
        firmware: Option<Firmware>,
        loader: Option<Loader>,
        local_boot: Option<LocalBoot>,
        adopted: bool,
        labels: BTreeMap<Key, String>,
        vars: BTreeMap<Key, String>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct InterfaceV1(Option<Name>, Option<[u8; 6]>, Option<Ipv4Addr>, Option<Ipv6Addr>);

#[derive(Serialize, Deserialize)]
pub(super) struct BmcV1(Option<Name>, Option<[u8; 6]>, Option<Ipv4Addr>, Option<SwitchPort>, bool);

impl From<Node> for NodeRecord {
    fn from(
        Node {
            name,
            aliases,
            interfaces,
            bmc,
            switch_port,
            serial,
            profile,
            firmware,
            loader,
            local_boot,
            adopted,
            labels,
            vars,
        }: Node,
    ) -> Self {
        let interface = |Interface { name, mac, ip, ipv6 }| InterfaceV1(name, mac.map(|mac| mac.0), ip, ipv6);
        let (interfaces, bmc) = (
            interfaces.into_iter().map(interface).collect(),
            bmc.map(|Bmc { name, mac, ip, switch_port, unapproved }| {
                BmcV1(name, mac.map(|mac| mac.0), ip, switch_port, unapproved)
            }),
        );
        Self::V1 {
            name,
            aliases,
            interfaces,
            bmc,
            switch_port,
            serial,
            profile,
            firmware,
            loader,
            local_boot,
            adopted,
            labels,
            vars,
        }
    }
}

impl From<NodeRecord> for Node {
    fn from(record: NodeRecord) -> Self {
        let NodeRecord::V1 {
            name,
            aliases,
            interfaces,
            bmc,
            switch_port,
            serial,
            profile,
            firmware,
            loader,
            local_boot,
            adopted,
            labels,
            vars,
        } = record;
        let interface = |InterfaceV1(name, mac, ip, ipv6)| Interface { name, mac: mac.map(Mac), ip, ipv6 };
        let (interfaces, bmc) = (
            interfaces.into_iter().map(interface).collect(),
            bmc.map(|BmcV1(name, mac, ip, switch_port, unapproved)| Bmc {
                name,
                mac: mac.map(Mac),
                ip,
                switch_port,
                unapproved,
            }),
        );
        Self {
            name,
            aliases,
            interfaces,
            bmc,
            switch_port,
            serial,
            profile,
            firmware,
            loader,
            local_boot,
            adopted,
            labels,
            vars,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum ProfileRecord {
    V1 { last_number: u32, revisions: Vec<RevisionV1> },
}

#[derive(Serialize, Deserialize)]
pub(super) struct RevisionV1 {
    number: u32,
    created_unix_ms: u64,
    own: SetV1,
    arch: Option<Architecture>,
    architectures: BTreeMap<Architecture, SetV1>,
    loader: Option<Loader>,
    cmdline: String,
    select: Option<Selector>,
    priority: i32,
    templates: BTreeMap<Key, String>,
    install: bool,
}

#[derive(Serialize, Deserialize)]
struct SetV1(FileV1, Vec<FileV1>, BTreeMap<Key, FileV1>);

#[derive(Serialize, Deserialize)]
struct FileV1 {
    source: String,
    sha256: [u8; 32],
    size: u64,
    link: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum InterimRecord {
    V1 { revision: Option<(Name, RevisionV1)>, nodes: Vec<u64> },
}

impl From<Revision> for RevisionV1 {
    fn from(Revision { number, created_unix_ms, profile }: Revision) -> Self {
        let file = |BootFile { source, sha256, size, link }| FileV1 { source, sha256: sha256.0, size, link };
        let Profile {
            name: _,
            kernel,
            initrds,
            files,
            arch,
            architectures,
            loader,
            cmdline,
            select,
            priority,
            templates,
            install,
        } = profile.map_files(file);
        let set = |(key, FileSet { kernel, initrds, files })| (key, SetV1(kernel, initrds, files));
        let (own, architectures) =
            (SetV1(kernel, initrds, files), architectures.into_iter().map(set).collect());
        Self {
            number,
            created_unix_ms,
            own,
            arch,
            architectures,
            loader,
            cmdline,
            select,
            priority,
            templates,
            install,
        }
    }
}

impl RevisionV1 {
    pub fn named(self, name: &Name) -> Revision {
        let Self {
            number,
            created_unix_ms,
            own,
            arch,
            architectures,
            loader,
            cmdline,
            select,
            priority,
            templates,
            install,
        } = self;
        let set = |(key, SetV1(kernel, initrds, files))| (key, FileSet { kernel, initrds, files });
        let (SetV1(kernel, initrds, files), architectures) =
            (own, architectures.into_iter().map(set).collect());
        let file =
            |FileV1 { source, sha256, size, link }| BootFile { source, sha256: Digest(sha256), size, link };
        let profile = Profile {
            name: name.clone(),
            kernel,
            initrds,
            files,
            arch,
            architectures,
            loader,
            cmdline,
            select,
            priority,
            templates,
            install,
        };
        Revision { number, created_unix_ms, profile: profile.map_files(file) }
    }
}

impl From<ProfileHistory> for ProfileRecord {
    fn from(ProfileHistory { last_number, revisions }: ProfileHistory) -> Self {
        Self::V1 { last_number, revisions: revisions.into_iter().map(Into::into).collect() }
    }
}

impl ProfileRecord {
    pub fn named(self, name: &Name) -> ProfileHistory {
        let Self::V1 { last_number, revisions } = self;
        ProfileHistory {
            last_number,
            revisions: revisions.into_iter().map(|revision| revision.named(name)).collect(),
        }
    }
}
