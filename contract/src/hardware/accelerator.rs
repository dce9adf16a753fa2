//! Telling an accelerator from the other devices on a PCI bus.

/// Makers of BMC consoles and of emulated displays: Matrox, ASPEED, Huawei, XGI, Silicon Motion, Emulex, Cirrus,
/// QEMU's three, VMware, VirtualBox, Microsoft and Amazon.
const CONSOLE_MAKERS: [u16; 14] = [
    0x102b, 0x1a03, 0x19e5, 0x18ca, 0x126f, 0x19a2, 0x1013, 0x1234, 0x1af4, 0x1b36, 0x15ad, 0x80ee, 0x1414,
    0x1d0f,
];
const AMD: u16 = 0x1002;
const ALTERA: u16 = 0x1172;
const INTEL: u16 = 0x8086;
const NEC: u16 = 0x1bcf;
const NVIDIA: u16 = 0x10de;
const XILINX: u16 = 0x10ee;

/// `gpu`, `fpga`, `ai` or `vector`. `class` is the base class and the subclass.
pub fn kind_of(class: u16, vendor: u16, device: u16) -> Option<&'static str> {
    match (class, vendor, device) {
        // The Rage XL and the ES1000 are the consoles of older servers.
        (0x0300, AMD, 0x4752 | 0x515e) => None,
        (0x0300..=0x03ff, ..) => (!CONSOLE_MAKERS.contains(&vendor)).then_some("gpu"),
        (0x1200..=0x12ff, AMD | NVIDIA, _) => Some("gpu"),
        (0x1200..=0x12ff | 0x0580 | 0x0b40, XILINX | ALTERA, _) => Some("fpga"),
        (_, INTEL, 0x09c4 | 0x0b2b | 0x0b30 | 0xbcce) => Some("fpga"),
        // Intel's other co-processors are cryptographic engines in the chipset.
        (0x0b40, INTEL, 0x2250..=0x2260) | (0x0b40, NEC, _) => Some("vector"),
        (0x1200..=0x12ff, ..) => Some("ai"),
        _ => None,
    }
}
