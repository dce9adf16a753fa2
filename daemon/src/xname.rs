//! OpenCHAMI's names for places in a system, such as `x1000c0s1b0n0`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use rackboot_contract::model::{Interface, Key, Name};

/// The label of a node that is in a group starts so.
pub const GROUP_LABEL: &str = "group.";

/// In lower case, and without leading zeros.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Xname(String);

impl std::ops::Deref for Xname {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Xname {
    pub fn parse(text: &str) -> Option<Self> {
        let (lowered, mut normal) = (text.trim().to_ascii_lowercase(), String::new());
        let mut runs = lowered.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        while let Some(letters) = runs.next() {
            let number: u32 = str::from_utf8(runs.next()?).ok()?.parse().ok()?;
            let [letter @ b'a'..=b'z'] = letters else { return None };
            normal += &format!("{}{number}", char::from(*letter));
        }
        (!normal.is_empty() && normal.len() <= Name::MAX_LEN).then_some(Self(normal))
    }

    pub fn name(&self) -> Name {
        self.0.parse().expect("letters and digits make a name")
    }

    /// Its letters, which say what it is: `xcsbn` for a node.
    fn shape(&self) -> String {
        self.0.chars().filter(char::is_ascii_alphabetic).collect()
    }

    pub fn is_node(&self) -> bool {
        matches!(&*self.shape(), "xcsbn" | "xcsbnv")
    }

    /// Its first `parts`.
    fn above(&self, parts: usize) -> &str {
        self.0
            .match_indices(|letter: char| letter.is_ascii_alphabetic())
            .nth(parts)
            .map_or(&self.0, |(end, _)| &self.0[..end])
    }

    /// Of a node.
    pub fn bmc(&self) -> Self {
        Self(self.above(4).into())
    }

    pub fn is_within(&self, place: &Self) -> bool {
        self.0
            .strip_prefix(&*place.0)
            .is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
    }

    /// Its own, those of the places that it lies in, and those of `more` that have a value.
    pub fn labels<'a>(
        &self,
        more: impl IntoIterator<Item = (&'a str, Option<String>)>,
        groups: &[String],
    ) -> BTreeMap<Key, String> {
        let shape = self.shape();
        let places =
            [("cabinet", "x"), ("chassis", "xc"), ("slot", "xcs"), ("bmc", "xcsb"), ("xname", &*shape)];
        let places = places.into_iter().filter(|(_, own)| shape.starts_with(own));
        let places = places.map(|(key, own)| (key.to_owned(), self.above(own.len()).to_owned()));
        let more = more
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value.filter(|value| !value.is_empty())?)));
        let groups = groups.iter().map(|group| {
            (format!("{GROUP_LABEL}{}", group.to_lowercase().replace(':', "-")), "true".to_owned())
        });
        places.chain(more).chain(groups).filter_map(|(key, value)| Some((key.parse().ok()?, value))).collect()
    }
}

/// Any text as a name, if it has a letter or a digit.
pub fn as_name(text: &str) -> Option<Name> {
    let tamed: String = text
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' })
        .take(40)
        .collect();
    tamed.trim_matches('-').parse().ok()
}

/// A name for the next of a node's interfaces: its network's, unless that is taken.
pub fn interface_name(network: Option<&str>, earlier: &[Interface]) -> Option<Name> {
    let is_free =
        |name: &Name| **name != *"bmc" && earlier.iter().all(|other| other.name.as_ref() != Some(name));
    let numbered = (earlier.len()..).filter_map(|number| as_name(&format!("nic{number}")));
    network.and_then(as_name).into_iter().chain(numbered).find(is_free).filter(|_| !earlier.is_empty())
}

/// Gives an address to the interface at `position`. If that has one of the kind, it becomes a further DNS name.
pub fn add_address(all: &mut Vec<Interface>, position: usize, address: IpAddr, network: Option<&str>) {
    let further = Interface { name: interface_name(network, all), ..Interface::default() };
    match address {
        IpAddr::V4(ip) if all[position].ip.is_none() => all[position].ip = Some(ip),
        IpAddr::V6(ip) if all[position].ipv6.is_none() => all[position].ipv6 = Some(ip),
        IpAddr::V4(ip) => all.push(Interface { ip: Some(ip), ..further }),
        IpAddr::V6(ip) => all.push(Interface { ipv6: Some(ip), ..further }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_xname_is_normalised_and_knows_its_places() {
        let node = Xname::parse(" X1000C0S01B0N0").unwrap();
        assert_eq!(
            (&*node, &*node.bmc(), node.is_node(), node.bmc().is_node()),
            ("x1000c0s1b0n0", "x1000c0s1b0", true, false)
        );
        let within = ["x1000", "x1000c0s1b0n0", "x100", "x1000c0s10"]
            .map(|place| node.is_within(&Xname::parse(place).unwrap()));
        assert_eq!(within, [true, true, false, false]);
        let switch = Xname::parse("x3c1w22").unwrap().labels([("role", None)], &["A:b".into()]);
        assert_eq!(
            switch.keys().map(|key| &**key).collect::<Vec<_>>(),
            ["cabinet", "chassis", "group.a-b", "xname"]
        );
        assert!(
            ["", "x", "node1", "1x", "x1-c0", "x99999999999"].iter().all(|text| Xname::parse(text).is_none())
        );
    }
}
