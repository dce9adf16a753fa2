//! The hardware of a node. Its BMC or its probe describes it, and rackboot's answers are compared with it.

use std::net::Ipv4Addr;
use std::ops::Range;

use rackboot_benchmark::site::Node;

pub const MAKER: &str = "Example Systems";
pub const CPU: &str = "Intel(R) Xeon(R) Platinum 8480+";
pub const SOCKETS: u32 = 2;
pub const CORES_PER_SOCKET: u32 = 56;
pub const DIMM_MIB: u32 = 65_536;
pub const DIMM_PART: &str = "M321R8GA0BB0-CQKZJ";
pub const NICS: u32 = 4;
pub const DRIVES: u32 = 4;
pub const DRIVE_BYTES: u64 = 3_840_755_982_336;
pub const DRIVE_MODEL: &str = "SAMSUNG MZQL23T8HCLS-00A07";
pub const BIOS: &str = "2.4.1";

/// A kind of PCI function.
pub struct Chip {
    pub name: &'static str,
    /// The base class and the subclass.
    pub class: u16,
    pub vendor: u16,
    pub device: u16,
    pub driver: &'static str,
    pub lanes: u32,
}

impl Chip {
    pub const GPU: Self = Self::new("NVIDIA H100 80GB HBM3", [0x0302, 0x10de, 0x2330], "nvidia", 16);
    pub const NIC: Self = Self::new("ConnectX-7", [0x0200, 0x15b3, 0x1021], "mlx5_core", 16);
    pub const DRIVE: Self = Self::new("NVMe SSD Controller PM9A3", [0x0108, 0x144d, 0xa80a], "nvme", 4);
    pub const CONSOLE: Self = Self::new("ASPEED Graphics Family", [0x0300, 0x1a03, 0x2000], "ast", 1);
    pub const SWITCH: Self = Self::new("PEX89144 PCIe Switch", [0x0604, 0x1000, 0xc030], "pcieport", 16);
    pub const UNCORE: Self = Self::new("System peripheral", [0x0880, 0x8086, 0x3240], "intel_uncore", 0);

    const fn new(
        name: &'static str,
        [class, vendor, device]: [u16; 3],
        driver: &'static str,
        lanes: u32,
    ) -> Self {
        Self { name, class, vendor, device, driver, lanes }
    }
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub node: Node,
    pub model: &'static str,
    pub gpus: u32,
}

impl Machine {
    pub fn with_bmc(number: u32) -> Self {
        Self { node: Node(number), model: "GX-240", gpus: 4 }
    }

    pub fn probed(number: u32) -> Self {
        Self { node: Node(number), model: "GX-880", gpus: 8 }
    }

    /// These are what `node diff` must find.
    pub fn lacks_a_dimm(self) -> bool {
        self.node.0 % 250 == 40
    }

    pub fn dimms(self) -> Range<u32> {
        0..16 - u32::from(self.lacks_a_dimm())
    }

    pub fn memory_mib(self) -> u32 {
        self.dimms().end * DIMM_MIB
    }

    /// Random, so that it compresses no better than a real one.
    fn mark(self, part: &str, index: u32) -> u128 {
        let part = part.bytes().fold(index, |sum, byte| sum.wrapping_mul(131).wrapping_add(byte.into()));
        fastrand::Rng::with_seed(u64::from(self.node.0) << 32 | u64::from(part)).u128(..)
    }

    pub fn serial(self, part: &str, index: u32) -> String {
        format!("S{:014X}", self.mark(part, index) >> 72)
    }

    pub fn uuid(self) -> String {
        let digits = format!("{:032x}", self.mark("uuid", 0));
        [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
    }

    /// It boots from the first.
    pub fn mac(self, nic: u32) -> String {
        Node(nic << 24 | self.node.0).mac_text()
    }

    pub fn bmc_mac(self) -> String {
        self.mac(NICS)
    }

    pub fn bmc_address(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(FIRST_BMC.to_bits() + self.node.0)
    }
}

pub const NODE_ADDRESSES: &str = "10.1.0.0/16";
pub const BMC_ADDRESSES: &str = "10.2.0.0/16";
const FIRST_BMC: Ipv4Addr = Ipv4Addr::new(10, 2, 0, 1);

pub fn dimm_slot(index: u32) -> String {
    format!("CPU{}_DIMM_{}1", index / 8, char::from(b'A' + (index % 8) as u8))
}
