//! A daemon, and one machine that is plugged into its network: a QEMU guest, or a real one.

use std::env::var;
use std::process::Command;

use rackboot_lab::guest::{self, Chain, Guest, Setup};
use rackboot_lab::{Daemon, Host, lab_file, wait_until};

pub const NETWORK: &str = "[[network]]\ninterface = 'prov0'";

pub fn mac() -> String {
    var("RACKBOOT_MAC").unwrap_or("52:54:00:12:34:56".into())
}

/// With `RACKBOOT_INTERFACE`, its bridge reaches that interface's wire.
pub fn switch() -> Host {
    let host = guest::rack();
    if let Ok(interface) = var("RACKBOOT_INTERFACE") {
        let line =
            format!("link add link {interface} name wire netns {} type macvlan mode passthru", host.path());
        // The last test's may not be gone yet.
        wait_until("the interface is free", || {
            Command::new("ip").args(line.split(' ')).status().unwrap().success()
        });
        host.run("ip link set wire master prov0 up");
    }
    host
}

pub fn power_on(switch: &Host, setup: impl Into<Setup>) -> Guest {
    let setup @ Setup { chain, is_arm64, is_secure, is_ipv6 } = setup.into();
    let Ok(program) = var("RACKBOOT_MACHINE") else { return Guest::start(switch, setup, &mac(), &[]) };
    Guest::behind(Command::new(program).args([
        if is_arm64 { "arm64" } else { "x86_64" },
        match chain {
            Chain::Bios => "bios",
            Chain::Uefi => "uefi-pxe",
            Chain::UefiHttp => "uefi-http",
        },
        if is_ipv6 { "ipv6" } else { "ipv4" },
        if is_secure { "secure" } else { "plain" },
    ]))
}

pub fn console(architecture: &str) -> String {
    var("RACKBOOT_CONSOLE").unwrap_or(if architecture == "arm64" { "ttyAMA0" } else { "ttyS0" }.into())
}

pub struct Rack {
    pub daemon: Daemon,
    pub host: Host,
    name: String,
}

impl Rack {
    /// A second node is there so that a mix-up would show.
    pub fn new(host: Host, config: &str, name: &str, addresses: [&str; 2]) -> Self {
        let daemon = Daemon::start(&host, &format!("extra_loader_dir = {:?}\n{config}", guest::loaders()));
        daemon.cli(&format!("node add other --mac 52:54:00:00:00:01 {} --label rack=r1", addresses[1]));
        daemon.cli(&format!("node add {name} --mac {} {} --label rack=r2", mac(), addresses[0]));
        Self { daemon, host, name: name.into() }
    }

    pub fn with_node(name: &str) -> Self {
        Self::new(switch(), NETWORK, name, ["--ip 192.0.2.11", "--ip 192.0.2.10"])
    }

    pub fn with_linux(name: &str) -> Self {
        let rack = Self::with_node(name);
        rack.add_linux("{{ ip }}");
        rack
    }

    /// `address` is the value that its command line shows.
    pub fn add_linux(&self, address: &str) {
        let console = console("x86_64");
        self.daemon.boot_linux_with(&format!(
            "console={console} quiet node={{{{ name }}}} at={{{{ labels.rack }}}}/{address}"
        ));
    }

    pub fn add_arm64_files(&self) {
        let [kernel, initrd] = ["vmlinuz", "initrd"].map(|name| lab_file(&format!("guest-arm64/{name}")));
        self.daemon.cli(&format!(
            "profile set linux --arch arm64 --kernel {} --initrd {}",
            kernel.display(),
            initrd.display()
        ));
    }

    pub fn power_on(&self, setup: impl Into<Setup>) -> Guest {
        power_on(&self.host, setup)
    }

    /// The guest has its own command line, and its timeline has `steps` in this order.
    #[track_caller]
    pub fn assert_runs_linux(&self, guest: &mut Guest, address: &str, steps: &[&str]) {
        let (_, cmdline) = guest.wait_for_linux();
        assert!(cmdline.ends_with(&format!(" quiet node={} at=r2/{address}", self.name)), "{cmdline}");
        self.assert_timeline_has(steps);
    }

    #[track_caller]
    pub fn assert_timeline_has(&self, steps: &[&str]) {
        let timeline = self.daemon.cli(&format!("why {}", self.name));
        steps.iter().fold(timeline.as_str(), |rest, step| {
            rest.split_once(step)
                .unwrap_or_else(|| panic!("{step:?} is missing or out of order in:\n{timeline}"))
                .1
        });
    }
}
