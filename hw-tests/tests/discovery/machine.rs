//! A made-up machine: what it says in DHCP, and what its sysfs holds.

use std::net::Ipv4Addr;
use std::path::Path;

pub const DISCOVER: u8 = 1;
pub const REQUEST: u8 = 3;

#[derive(Clone)]
pub struct Machine {
    pub mac: [u8; 6],
    /// DHCP options other than the message type, by their codes.
    pub options: Vec<(u8, Vec<u8>)>,
    pub other_macs: Vec<[u8; 6]>,
    /// The files of `/sys/devices/virtual/dmi/id`.
    pub dmi: Vec<(&'static str, String)>,
    /// Each has a module of 32 GiB, or is empty.
    pub slots: Vec<(&'static str, bool)>,
}

pub fn mac_text(mac: [u8; 6]) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

impl Machine {
    /// It asks for an address, and says nothing of itself.
    pub fn device(number: u16) -> Self {
        let [high, low] = number.to_be_bytes();
        let (options, other_macs, dmi, slots) = Default::default();
        Self { mac: [0x0c, 0xc4, 0x7a, 0, high, low], options, other_macs, dmi, slots }
    }

    /// It has x86-64 UEFI, and the serial number `SN-NUMBER`.
    pub fn server(number: u16) -> Self {
        Self { slots: ["A1", "A2", "A3", "A4"].map(|slot| (slot, true)).into(), ..Self::device(number) }
            .of_architecture(7)
            .with_option(55, [1, 3, 6, 66, 67])
            .with_dmi("sys_vendor", "Acme")
            .with_dmi("product_name", "Sled9")
            .with_dmi("bios_version", "1.8.2")
            .with_serial(&format!("SN-{number}"))
    }

    pub fn bmc(number: u16) -> Self {
        Self::device(number).with_option(60, "iDRAC")
    }

    pub fn id(&self) -> String {
        mac_text(self.mac)
    }

    pub fn with_option(mut self, code: u8, value: impl AsRef<[u8]>) -> Self {
        self.options.retain(|(other, _)| *other != code);
        self.options.push((code, value.as_ref().into()));
        self
    }

    /// By its number in RFC 4578.
    pub fn of_architecture(self, number: u8) -> Self {
        self.with_option(60, format!("PXEClient:Arch:{number:05}:UNDI:003016")).with_option(93, [0, number])
    }

    /// Option 82, without the remote id if that is empty.
    pub fn with_ids(self, remote: &[u8], circuit: &[u8]) -> Self {
        let ids = [(1, circuit), (2, remote)].into_iter().filter(|(_, id)| !id.is_empty());
        self.with_option(82, ids.flat_map(|(code, id)| encoded(code, id)).collect::<Vec<_>>())
    }

    /// `place` is `SWITCH:PORT`, of a switch that snoops.
    pub fn at(self, place: &str) -> Self {
        let (switch, port) = place.split_once(':').unwrap();
        self.with_ids(switch.as_bytes(), port.as_bytes())
    }

    pub fn with_dmi(mut self, file: &'static str, text: &str) -> Self {
        self.dmi.push((file, text.into()));
        self
    }

    pub fn with_serial(self, serial: &str) -> Self {
        self.with_dmi("product_serial", serial)
    }

    /// In both DHCP and SMBIOS.
    pub fn with_uuid(self, uuid: &str) -> Self {
        let bytes = hex::decode(format!("00{}", uuid.replace('-', ""))).unwrap();
        self.with_option(97, bytes).with_dmi("product_uuid", uuid)
    }

    /// A DHCP message that asks for a broadcast reply.
    pub fn packet(&self, kind: u8, transaction: u32, relay: Ipv4Addr) -> Vec<u8> {
        let mut packet = [
            &[1, 1, 6, 0][..],
            &transaction.to_be_bytes(),
            &[0, 0, 0x80, 0],
            &[0; 12],
            &relay.octets(),
            &self.mac,
        ]
        .concat();
        packet.resize(236, 0);
        packet.extend([99, 130, 83, 99, 53, 1, kind]);
        packet.extend(self.options.iter().flat_map(|(code, value)| encoded(*code, value)));
        packet.push(255);
        packet.resize(packet.len().max(300), 0);
        packet
    }

    /// Two sockets, each with two cores of two threads, and its own modules and NICs.
    pub fn write_tree(&self, root: &Path) {
        let put = |path: String, text: String| put(root, &path, text + "\n");
        for (file, text) in &self.dmi {
            put(format!("sys/devices/virtual/dmi/id/{file}"), text.clone());
        }
        put(
            "proc/cpuinfo".into(),
            "processor\t: 0\nvendor_id\t: AuthenticAMD\nmodel name\t: Acme 4000".into(),
        );
        for cpu in 0..8 {
            let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
            put(format!("{topology}/physical_package_id"), (cpu / 4).to_string());
            put(format!("{topology}/core_id"), (cpu / 2 % 2).to_string());
            put(format!("{topology}/thread_siblings_list"), format!("{}-{}", cpu & !1, cpu | 1));
        }
        for (number, mac) in [self.mac].iter().chain(&self.other_macs).enumerate() {
            put(format!("sys/class/net/eth{number}/address"), mac_text(*mac));
        }
        for (number, (slot, is_filled)) in self.slots.iter().enumerate() {
            self::put(root, &format!("sys/firmware/dmi/entries/17-{number}/raw"), module(slot, *is_filled));
        }
    }
}

pub fn put(root: &Path, path: &str, content: impl AsRef<[u8]>) {
    let path = root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

fn encoded(code: u8, value: &[u8]) -> Vec<u8> {
    [&[code, u8::try_from(value.len()).unwrap()], value].concat()
}

/// An SMBIOS structure of type 17 (DSP0134 §7.18). 32 GiB is the smallest size that needs its extended field.
fn module(slot: &str, is_filled: bool) -> Vec<u8> {
    let mut fields = [0; 0x28];
    (fields[0], fields[1], fields[0x10], fields[0x12]) = (17, 0x28, 1, 0x1a);
    if is_filled {
        fields[0x0c..0x0e].copy_from_slice(&0x7fff_u16.to_le_bytes());
        fields[0x1c..0x20].copy_from_slice(&32_768_u32.to_le_bytes());
    }
    [&fields, slot.as_bytes(), &[0, 0]].concat()
}
