//! Hearing from the switches which of their ports this machine is plugged into. It sends nothing.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::net::if_::if_nameindex;
use nix::sys::socket::{LinkAddr, recvfrom};
use rackboot_contract::hardware::{Features, feature};
use rackboot_contract::model::SwitchPort;
use socket2::{Domain, Protocol, Socket, Type};

const ETHERTYPE: u16 = 0x88cc;
const NEAREST_BRIDGE: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x0e];

/// Types of field, and the subtype of a port id that is a MAC address (IEEE 802.1AB §8.5).
const CHASSIS_ID: u8 = 1;
const PORT_ID: u8 = 2;
const PORT_DESCRIPTION: u8 = 4;
const SYSTEM_NAME: u8 = 5;
const CAPABILITIES: u8 = 7;
const PORT_BY_MAC: u8 = 3;
const STATION_ONLY: [u8; 2] = [0, 0x80];

fn port_in(mut unit: &[u8]) -> Option<SwitchPort> {
    let mut fields = BTreeMap::new();
    while let [high @ 2..=255, low, rest @ ..] = unit {
        let value;
        (value, unit) = rest.split_at_checked(usize::from(high & 1) << 8 | usize::from(*low))?;
        fields.entry(high >> 1).or_insert(value);
    }
    let field = |kind| fields.get(&kind).copied().filter(|value| !value.is_empty());
    let port = match field(PORT_ID)? {
        _ if field(CAPABILITIES).is_some_and(|bits| bits.ends_with(&STATION_ONLY)) => return None,
        [PORT_BY_MAC, mac @ ..] => field(PORT_DESCRIPTION).unwrap_or(mac),
        id => &id[1..],
    };
    SwitchPort::from_ids(field(SYSTEM_NAME).unwrap_or(&field(CHASSIS_ID)?[1..]), port)
}

pub struct Listener {
    socket: Socket,
    /// By the name of our interface.
    heard: BTreeMap<String, SwitchPort>,
}

impl Listener {
    pub fn open() -> io::Result<Self> {
        let socket =
            Socket::new(Domain::PACKET, Type::DGRAM, Some(Protocol::from(i32::from(ETHERTYPE.to_be()))))?;
        for link in &if_nameindex()? {
            // One that is not Ethernet refuses.
            let _ = crate::net::join_link_group(&socket, link.index(), NEAREST_BRIDGE);
        }
        Ok(Self { socket, heard: BTreeMap::new() })
    }

    /// Says whether it heard of a port that it did not know.
    pub fn listen(&mut self, time: Duration) -> bool {
        let (end, before, mut frame) = (Instant::now() + time, self.heard.len(), [0; 1500]);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let _ = self.socket.set_read_timeout(Some(left.max(Duration::from_millis(1))));
            if let Ok((length, Some(from))) = recvfrom::<LinkAddr>(self.socket.as_raw_fd(), &mut frame)
                && let Ok(name) = nix::net::if_::if_indextoname(from.ifindex() as u32)
                && let Some(port) = port_in(&frame[..length])
            {
                self.heard.entry(name.to_string_lossy().into_owned()).or_insert(port);
            }
        }
        self.heard.len() > before
    }

    pub fn add_to(&self, features: &mut Features) {
        for nic in features.instances.get_mut(feature::NICS).into_iter().flat_map(|nics| &mut nics.elements) {
            let port = nic.attributes.get("name").and_then(|name| self.heard.get(name));
            nic.attributes.extend(port.map(|port| ("switch_port".into(), port.to_string())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(fields: &[(u8, &[u8])]) -> Vec<u8> {
        let field = |&(kind, value): &(u8, &[u8])| [&[kind << 1, value.len() as u8], value].concat();
        fields.iter().flat_map(field).chain([0, 0]).collect()
    }

    const CHASSIS: (u8, &[u8]) = (CHASSIS_ID, &[4, 2, 0, 0, 0, 0, 0xaa]);
    const BY_NAME: (u8, &[u8]) = (PORT_ID, b"\x05Ethernet1/7");
    const BY_MAC: (u8, &[u8]) = (PORT_ID, &[PORT_BY_MAC, 2, 0, 0, 0, 0, 7]);

    #[test]
    fn names_go_before_addresses_and_a_station_is_no_switch() {
        for (fields, expected) in [
            (
                &[CHASSIS, BY_NAME, (PORT_DESCRIPTION, b"to n7"), (SYSTEM_NAME, b"SW1")][..],
                Some("sw1:ethernet1/7"),
            ),
            (&[CHASSIS, BY_NAME], Some("0200000000aa:ethernet1/7")),
            (&[CHASSIS, BY_MAC, (PORT_DESCRIPTION, b"swp7")], Some("0200000000aa:swp7")),
            (&[CHASSIS, BY_MAC], Some("0200000000aa:020000000007")),
            (&[CHASSIS, BY_NAME, (CAPABILITIES, &[0, 0x84, 0, 0x80])], None),
            (&[CHASSIS, (PORT_ID, &[])], None),
        ] {
            assert_eq!(port_in(&unit(fields)).as_ref().map(SwitchPort::as_str), expected);
        }
    }

    #[test]
    fn a_frame_that_is_cut_inside_its_port_gives_none() {
        let whole = unit(&[CHASSIS, BY_NAME]);
        assert!((0..whole.len() - 2).all(|length| port_in(&whole[..length]).is_none()));
    }
}
