//! Which boot record a node gets, by each service's own precedence.

use hashbrown::HashMap;
use rackboot_contract::model::Mac;

use super::lists::{BootList, BootNode, number_in};
use super::nodes::Entry;
use crate::xname::Xname;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Selector {
    Mac(Mac),
    Nid(u64),
    Host(String),
    Group(String),
    /// Of a record that has no other.
    Anyone,
}

/// BSS on etcd lists a MAC that it cannot place among the hosts.
fn host(text: &str) -> Selector {
    match (Xname::parse(text), text.parse()) {
        (_, Ok(mac)) if text.contains(':') => Selector::Mac(mac),
        (Some(xname), _) => Selector::Host(xname.to_string()),
        _ => Selector::Host(text.into()),
    }
}

pub(super) struct Chooser<'a> {
    list: &'a BootList,
    /// The positions of the records that have each selector.
    records: HashMap<Selector, Vec<usize>>,
    known_nodes: HashMap<Xname, &'a BootNode>,
}

impl<'a> Chooser<'a> {
    pub fn new(list: &'a BootList) -> Self {
        let mut records = HashMap::<_, Vec<_>>::new();
        for (position, record) in list.records.iter().enumerate() {
            let selectors = (record.macs.iter().filter_map(|mac| mac.parse().ok()).map(Selector::Mac))
                .chain(record.nids.iter().filter_map(number_in).map(Selector::Nid))
                .chain(record.hosts.iter().map(|text| host(text)))
                .chain(record.groups.iter().cloned().map(Selector::Group));
            let has_none = record.macs.is_empty()
                && record.nids.is_empty()
                && record.hosts.is_empty()
                && record.groups.is_empty();
            selectors
                .chain(has_none.then_some(Selector::Anyone))
                .for_each(|one| records.entry(one).or_default().push(position));
        }
        Self {
            list,
            records,
            known_nodes: list
                .nodes
                .iter()
                .filter_map(|node| Some((Xname::parse(&node.xname)?, node)))
                .collect(),
        }
    }

    fn having(&self, selector: &Selector) -> impl Iterator<Item = usize> + use<'_, 'a> {
        self.records.get(selector).into_iter().flatten().copied()
    }

    /// The record's position.
    pub fn choose(&self, entry: &Entry<'_>) -> Option<usize> {
        let macs: Vec<Selector> =
            entry.node.interfaces.iter().filter_map(|interface| interface.mac).map(Selector::Mac).collect();
        let chosen =
            if self.list.is_bss { self.as_bss(entry, macs) } else { self.as_boot_service(entry, macs) };
        chosen.filter(|&position| entry.xname.is_node() && !self.list.records[position].kernel.is_empty())
    }

    /// coresmd has nodes ask by MAC, and on PostgreSQL nothing else is then looked at.
    fn as_bss(&self, entry: &Entry<'_>, macs: Vec<Selector>) -> Option<usize> {
        let fallbacks = entry.component.role.iter().cloned().chain(["Default".into()]).map(Selector::Host);
        let in_order = match self.list.is_on_postgres {
            _ if entry.component.state == "Empty" => Vec::new(),
            true => macs,
            false => [host(entry.xname)].into_iter().chain(macs).chain(fallbacks).collect(),
        };
        // The list's order changes between calls, so it must not decide between two.
        let content = |position: &usize| {
            Some(&self.list.records[*position]).map(|one| (&one.kernel, &one.initrd, &one.params))
        };
        in_order.iter().find_map(|selector| self.having(selector).min_by_key(content))
    }

    fn as_boot_service(&self, entry: &Entry<'_>, macs: Vec<Selector>) -> Option<usize> {
        let known = self.known_nodes.get(entry.xname);
        if known.is_none() && !matches!(entry.component.role.as_deref(), Some("Compute" | "Application")) {
            return None;
        }
        let hostname = known.map(|node| &*node.hostname).filter(|name| !name.is_empty());
        let hosts = [&**entry.xname, "*"].into_iter().chain(hostname).map(host).collect();
        let mut groups: Vec<&String> =
            entry.groups.iter().chain(known.into_iter().flat_map(|node| &node.groups)).collect();
        groups.sort_unstable();
        groups.dedup();
        let nid = Vec::from_iter(number_in(&entry.component.nid).map(Selector::Nid));
        let per_group = groups.into_iter().map(|group| (25, vec![Selector::Group(group.clone())]));
        let mut scores = HashMap::<usize, u32>::new();
        for (points, selectors) in
            [(100, macs), (75, nid), (50, hosts), (1, vec![Selector::Anyone])].into_iter().chain(per_group)
        {
            let matching: hashbrown::HashSet<usize> =
                selectors.iter().flat_map(|selector| self.having(selector)).collect();
            matching.into_iter().for_each(|position| *scores.entry(position).or_default() += points);
        }
        let standing = |&(position, score): &(usize, u32)| {
            let record = &self.list.records[position];
            (score, record.priority, std::cmp::Reverse(&record.name))
        };
        scores.into_iter().max_by_key(standing).map(|(position, _)| position)
    }
}
