//! One poll's lists as nodes and profiles, which lack only the sums of their files.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use hashbrown::{HashMap, HashSet};
use rackboot_admin::secret::digest_of;
use rackboot_admin::unix_ms;
use rackboot_contract::inventory::Inventory as Served;
use rackboot_contract::model::{Name, NodeId, OWN_DISK, Profile};
use rackboot_contract::sync::{Generation, Nonce, Offer, OfferedNode, OfferedProfile, SetAside};
use rackboot_netboot::config::OpenchamiConfig;
use rackboot_netboot::tables::Tables;

use super::boot::Chooser;
use super::lists::Lists;
use super::nodes::{Entry, Inventory};
use super::params::{Boot, Images, Line};
use crate::store::{Following, Memory, short_hash};
use crate::sync::reporting::raw;
use crate::xname::as_name;

/// With more command lines than this for the same files, each node carries its own in a variable.
const MAX_PROFILES_PER_IMAGE: usize = 8;
const PARAMS_VARIABLE: &str = "params";

/// A node that fetches its cloud-init documents from us.
pub(super) struct Reader {
    pub xname: String,
    /// One that no other interface has, by which the server can know it.
    pub address: Option<Ipv4Addr>,
    pub all_addresses: Vec<Ipv4Addr>,
    /// Changes when its documents probably do.
    pub fingerprint: u64,
    /// The server's address in its boot record.
    pub seed: Option<String>,
}

pub(super) struct Draft {
    nodes: Vec<OfferedNode>,
    /// Each with its command line.
    profiles: BTreeMap<Name, (Images, String)>,
    pub readers: Vec<Reader>,
    pub dirt: Vec<SetAside>,
}

/// What the nodes of one boot record are pinned to, and their variable if they need one.
type Pin = (Name, Option<String>);

/// Names follow the files or the record's own name, so that a change of parameters is a new revision of one profile.
fn name_profiles(
    boots: &BTreeMap<usize, Boot>,
    lists: &Lists,
) -> (BTreeMap<Name, (Images, String)>, HashMap<usize, Pin>) {
    let mut by_images = BTreeMap::<&Images, BTreeSet<(&Line, &str, usize)>>::new();
    for (&position, boot) in boots {
        by_images.entry(&boot.images).or_default().insert((
            &boot.line,
            &lists.boot.records[position].name,
            position,
        ));
    }
    let (mut profiles, mut pins) = (BTreeMap::new(), HashMap::new());
    for (images, records) in by_images {
        let (mut expressions, lines) =
            (Vec::new(), records.iter().map(|(line, ..)| line).collect::<BTreeSet<_>>().len());
        let is_per_node = lines > MAX_PROFILES_PER_IMAGE;
        let variables: Vec<_> =
            records.iter().map(|(line, ..)| is_per_node.then(|| line.variable(&mut expressions))).collect();
        for ((line, own_name, position), variable) in records.into_iter().zip(variables) {
            let cmdline = if is_per_node {
                Line::template_over(PARAMS_VARIABLE, &expressions)
            } else {
                line.template()
            };
            let mark =
                digest_of(format!("{images:?} {}", if lines > 1 && !is_per_node { &*cmdline } else { "" }));
            let hashed = as_name(&format!("{}-{mark:.8}", if lists.boot.is_bss { "bss" } else { "boot" }));
            let own = as_name(own_name)
                .filter(|name| !is_per_node && **name != *OWN_DISK && !profiles.contains_key(name));
            let name = own.or(hashed).expect("that is a name");
            pins.insert(position, (name.clone(), variable));
            profiles.insert(name, (images.clone(), cmdline));
        }
    }
    (profiles, pins)
}

/// A node that has lost its interfaces stays as it was, unless that would keep them from their new owner.
fn is_taken_over(entry: &Entry<'_>, served: &Served, macs: &HashSet<rackboot_contract::model::Mac>) -> bool {
    let before = served.by_name(entry.xname.as_bytes()).filter(|_| entry.node.interfaces.is_empty());
    before.is_some_and(|port| {
        port.node().boot_ports().filter_map(|port| port.mac()).any(|mac| macs.contains(&mac))
    })
}

/// Of two nodes with one NID, and so one name, the one that had it keeps it.
fn settle_names(entries: &mut [Entry<'_>], served: &Served) {
    let had_it = |entry: &Entry<'_>| {
        served.node(&entry.node.name).and_then(|node| node.label("xname")) == Some(entry.xname)
    };
    let mut holders = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.fault.is_none()) {
        if had_it(entry) || !holders.contains_key(&entry.node.name) {
            holders.insert(entry.node.name.clone(), entry.xname);
        }
    }
    for entry in entries {
        if let Some(holder) = holders.get(&entry.node.name).filter(|holder| **holder != entry.xname) {
            entry.fault.get_or_insert_with(|| format!("{} has the NID of {}", &**entry.xname, &***holder));
        }
    }
}

impl Draft {
    pub fn of(lists: &Lists, config: &OpenchamiConfig, tables: &Tables) -> Result<Self, String> {
        let (inventory, chooser) =
            (Inventory::new(lists, config, &tables.site.addressing)?, Chooser::new(&lists.boot));
        let (mut entries, mut dirt) = inventory.entries(&tables.intent.inventory);
        let macs = entries
            .iter()
            .flat_map(|entry| &entry.node.interfaces)
            .filter_map(|interface| interface.mac)
            .collect();
        entries.retain(|entry| !is_taken_over(entry, &tables.intent.inventory, &macs));
        settle_names(&mut entries, &tables.intent.inventory);
        let choices: Vec<Option<usize>> = entries.iter().map(|entry| chooser.choose(entry)).collect();
        let (mut boots, mut faults) = (BTreeMap::new(), HashMap::new());
        for position in choices.iter().flatten().copied().collect::<BTreeSet<_>>() {
            match Boot::of(&lists.boot.records[position], &lists.boot, config) {
                Ok(boot) => drop(boots.insert(position, boot)),
                Err(cause) => {
                    drop(faults.insert(position, format!("its boot parameters cannot be used: {cause}")))
                }
            }
        }
        let (profiles, pins) = name_profiles(&boots, lists);
        let mut uses = HashMap::<&str, usize>::new();
        lists
            .interfaces
            .iter()
            .flat_map(|port| &port.addresses)
            .for_each(|one| *uses.entry(one.ip.trim()).or_default() += 1);

        let (mut nodes, mut readers) = (Vec::with_capacity(entries.len()), Vec::new());
        for (Entry { xname, mut node, fault, .. }, choice) in entries.into_iter().zip(choices) {
            let fault = fault.or_else(|| faults.get(&choice?).cloned());
            let seed =
                choice.and_then(|position| boots.get(&position)?.seed.clone()).filter(|_| fault.is_none());
            readers.extend(seed.map(|seed| {
                let all_addresses: Vec<Ipv4Addr> =
                    node.interfaces.iter().filter_map(|interface| interface.ip).collect();
                let address =
                    all_addresses.iter().copied().find(|address| uses.get(&*address.to_string()) == Some(&1));
                let fingerprint = short_hash(format!("{} {seed:?}", raw(&node)));
                Reader { xname: xname.to_string(), address, all_addresses, fingerprint, seed }
            }));
            if let Some((profile, variable)) = choice.and_then(|position| pins.get(&position)) {
                node.profile = Some(profile.clone());
                node.vars.extend(PARAMS_VARIABLE.parse().ok().zip(variable.clone()));
            }
            nodes.push(OfferedNode { id: NodeId(short_hash(&**xname)), node: raw(&node), fault });
        }
        dirt.sort_by(|a, b| (&a.name, &a.reason).cmp(&(&b.name, &b.reason)));
        Ok(Self { nodes, profiles, readers, dirt })
    }

    /// Those of each profile.
    pub fn urls(&self) -> Vec<BTreeSet<&str>> {
        let of_profiles = self.profiles.values().map(|(images, _)| {
            [&images.kernel].into_iter().chain(&images.initrd).chain(images.files.values())
        });
        of_profiles.map(|urls| urls.map(String::as_str).collect()).collect()
    }

    pub fn into_readers(self) -> Vec<Reader> {
        self.readers
    }

    /// Its generation's id is a sum of its content, so that a poll which finds nothing new is known as such.
    pub fn offer(&self, memory: &Memory, following: &Following) -> Offer {
        let profiles = self.profiles.iter().map(|(name, (images, cmdline))| {
            let profile = Profile {
                initrds: images.initrd.iter().collect(),
                files: images.files.iter().map(|(key, url)| (key.clone(), url)).collect(),
                cmdline: cmdline.clone(),
                ..Profile::<_, String>::of_kernel(name.clone(), &images.kernel)
            };
            let profile = raw(&profile.map_files(|url| super::images::file_at(memory, url)));
            OfferedProfile { name: name.clone(), revision: 1, created_unix_ms: unix_ms(), profile }
        });
        let profiles: Vec<OfferedProfile> = profiles.collect();
        let records =
            self.nodes.iter().flat_map(|one| [one.node.get(), one.fault.as_deref().unwrap_or_default()]);
        let sum = records
            .chain(profiles.iter().map(|one| one.profile.get()))
            .fold([0; 32], |sum, text| digest_of([&sum, text.as_bytes()].concat()).0);
        let id = Nonce(*sum.first_chunk().expect("a sum has 32 bytes"));
        let known = following.accepted.into_iter().chain(following.latest()).find(|known| known.id == id);
        let generation = known
            .unwrap_or(Generation { number: following.latest().map_or(0, |latest| latest.number) + 1, id });
        Offer {
            definitions: Vec::new(),
            shares: Vec::new(),
            traits: None,
            domain: following.domain(),
            generation,
            held: following.accepted,
            descends: following.accepted.is_some(),
            requires: Vec::new(),
            nodes: self.nodes.clone(),
            profiles,
        }
    }
}
