//! What every server is asked to serve, and the link it is served over.

use std::fs::Permissions;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rackboot_lab::{Host, wait_until};
use tempfile::TempDir;

pub const INTERFACE: &str = "prov0";
pub const DOMAIN: &str = "cluster.internal";
pub const KNOWN_NODES: u32 = 10_000;

pub const SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const FIRST_NODE: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 1);

pub struct Subnet {
    pub base: Ipv4Addr,
    pub prefix: u32,
    /// Also the relay agent. It is an address of the load's host.
    pub router: Ipv4Addr,
}

impl Subnet {
    pub fn cidr(&self) -> String {
        format!("{}/{}", self.base, self.prefix)
    }

    pub fn mask(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(u32::MAX << (32 - self.prefix))
    }
}

/// The link itself, which holds the known nodes.
pub const NODE_SUBNET: Subnet =
    Subnet { base: Ipv4Addr::new(10, 0, 0, 0), prefix: 14, router: Ipv4Addr::new(10, 0, 0, 2) };
/// Behind a relay, so that no server can probe an address before it offers it.
pub const POOL_SUBNET: Subnet =
    Subnet { base: Ipv4Addr::new(10, 8, 0, 0), prefix: 16, router: Ipv4Addr::new(10, 8, 0, 1) };
pub const POOL_FIRST: Ipv4Addr = Ipv4Addr::new(10, 8, 1, 1);
pub const POOL_LAST: Ipv4Addr = Ipv4Addr::new(10, 8, 128, 254);

/// The same site for DHCPv6.
pub mod ipv6 {
    use std::net::Ipv6Addr;

    pub const NODE_SUBNET: &str = "fd00::/64";
    pub const SERVER: Ipv6Addr = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1);
    pub const RELAY: Ipv6Addr = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 2);
    pub(super) const FIRST_NODE: Ipv6Addr = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0x10, 0);
    pub const POOL_SUBNET: &str = "fd00:8::/64";
    pub const POOL_RELAY: Ipv6Addr = Ipv6Addr::new(0xfd00, 8, 0, 0, 0, 0, 0, 1);
    pub const POOL_FIRST: Ipv6Addr = Ipv6Addr::new(0xfd00, 8, 0, 0, 0, 0, 1, 0);
    pub const POOL_LAST: Ipv6Addr = Ipv6Addr::new(0xfd00, 8, 0, 0, 0, 0, 1, 0x7fff);
}

/// A machine by its number. Servers know the first few; the rest get pool leases.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node(pub u32);

impl Node {
    /// The node whose turn it is. Each comes once in `count` turns, in an order that favours no cache.
    pub fn in_turn(turn: u64, count: u32) -> Self {
        const STRIDE: u64 = 7_919;
        Self((turn * STRIDE % u64::from(count)) as u32)
    }

    pub fn name(self) -> String {
        format!("n{:06}", self.0)
    }

    pub fn mac(self) -> [u8; 6] {
        let [a, b, c, d] = self.0.to_be_bytes();
        [2, 0, a, b, c, d]
    }

    pub fn mac_text(self) -> String {
        self.mac().map(|byte| format!("{byte:02x}")).join(":")
    }

    pub fn ipv6(self) -> Ipv6Addr {
        Ipv6Addr::from_bits(ipv6::FIRST_NODE.to_bits() + u128::from(self.0))
    }

    pub fn address(self) -> Ipv4Addr {
        Ipv4Addr::from_bits(FIRST_NODE.to_bits() + self.0)
    }
}

/// One line for each of the first `count` nodes.
pub fn node_lines(count: u32, line: impl Fn(Node) -> String) -> String {
    (0..count).map(|number| line(Node(number)) + "\n").collect()
}

pub struct BootFile {
    pub name: &'static str,
    pub size: usize,
}

pub const LOADER: BootFile = BootFile { name: "loader", size: 1 << 20 };
pub const IMAGE: BootFile = BootFile { name: "image", size: 64 << 20 };

/// Files repeat one random run, so that checking them stays in the CPU's cache. Its length is prime, so that
/// a misplaced block or page differs.
pub const PERIOD: usize = 131_071;

/// Up to [`PERIOD`] bytes of any boot file.
pub fn content(range: Range<usize>) -> &'static [u8] {
    static TWO_RUNS: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut run = vec![0; PERIOD];
        fastrand::Rng::with_seed(1).fill(&mut run);
        run.repeat(2)
    });
    &TWO_RUNS[range.start % PERIOD..][..range.len()]
}

/// A folder on a real disk, which a server can still read after it has dropped its privileges.
pub fn scratch_folder() -> TempDir {
    let folder = TempDir::with_prefix_in("rackboot-bench-", "/var/tmp").expect("a scratch folder");
    make_public(folder.path());
    folder
}

fn make_public(path: &Path) {
    std::fs::set_permissions(path, Permissions::from_mode(0o755)).expect("the mode changes");
}

/// Writes the boot files into `files/` below a new folder. All servers read these same cached pages.
pub fn write_boot_files() -> TempDir {
    let root = scratch_folder();
    let folder = root.path().join("files");
    std::fs::create_dir(&folder).expect("a files folder");
    make_public(&folder);
    for file in [LOADER, IMAGE] {
        let path = folder.join(file.name);
        let bytes = content(0..PERIOD).repeat(file.size.div_ceil(PERIOD));
        std::fs::write(&path, &bytes[..file.size]).expect("a boot file is written");
        make_public(&path);
        // Otherwise the kernel writes it back in the middle of a measurement.
        std::fs::File::open(&path).and_then(|file| file.sync_all()).expect("a boot file is synced");
    }
    root
}

pub fn raise_open_file_limit() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).expect("the open-file limit reads");
    setrlimit(Resource::RLIMIT_NOFILE, most, most).expect("the open-file limit rises");
}

/// Two hosts on one cable.
pub struct Link {
    pub server: Host,
    pub load: Host,
}

impl Default for Link {
    fn default() -> Self {
        Self::new()
    }
}

impl Link {
    pub fn new() -> Self {
        let (server, load) = (Host::new(), Host::new());
        server.cable(INTERFACE, &load, INTERFACE);
        server.add_address(INTERFACE, &format!("{SERVER}/{}", NODE_SUBNET.prefix));
        for subnet in [NODE_SUBNET, POOL_SUBNET] {
            load.add_address(INTERFACE, &format!("{}/{}", subnet.router, subnet.prefix));
        }
        server.run(&format!("ip route add {} via {}", POOL_SUBNET.cidr(), NODE_SUBNET.router));
        // Downloads come from the first nodes' own addresses, so that rackboot keeps their timelines.
        load.run(&format!("ip route add local {}/24 dev lo", Ipv4Addr::from_bits(FIRST_NODE.to_bits() - 1)));
        Self { server, load }
    }

    /// Returns once each address can be used, which Kea needs of the link-local one too.
    pub fn add_ipv6(&self) {
        self.server.add_address(INTERFACE, &format!("{}/64 nodad", ipv6::SERVER));
        self.load.add_address(INTERFACE, &format!("{}/64 nodad", ipv6::RELAY));
        self.server.run(&format!("ip route add {} via {}", ipv6::POOL_SUBNET, ipv6::RELAY));
        wait_until("no address is tentative", || self.server.run("ip -6 address show tentative").is_empty());
    }

    /// Gives the load's host every address of `cidr`. They are routed, as the kernel's ARP table holds only 1,024.
    pub fn route_to_load(&self, cidr: &str) {
        self.load.run(&format!("ip route add local {cidr} dev lo"));
        self.server.run(&format!("ip route add {cidr} via {}", NODE_SUBNET.router));
    }
}
