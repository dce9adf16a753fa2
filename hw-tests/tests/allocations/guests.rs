//! A real machine, whose power follows its BMC.

use std::process::Command;

use rackboot_lab::guest::{self, Chain, Guest};
use rackboot_lab::{Daemon, Host, lab_file, stdout_of, wait_until};

use crate::common::{NETWORK, Rack};
use crate::fixture::{Site, assert_says, mac_of, wait_for};
use crate::rack::bmc_ip;
use crate::rig::*;
use crate::stand_in::{Bmc, Tree};

/// QEMU runs only between the BMC's `On` and its `ForceOff`.
struct Chassis<'a> {
    rack: &'a Host,
    bmc: &'a Bmc,
    obeyed: usize,
    guest: Option<Guest>,
}

impl Chassis<'_> {
    /// Obeys the BMC until that switches it on.
    fn next_boot(&mut self) -> &mut Guest {
        loop {
            wait_until("the BMC gets a command", || self.bmc.commands().len() > self.obeyed);
            self.obeyed += 1;
            match &*self.bmc.commands()[self.obeyed - 1] {
                "ForceOff" => self.guest = None,
                "On" => {
                    assert!(self.guest.is_none(), "it was not switched off first");
                    return self.guest.insert(Guest::start(self.rack, Chain::Bios, &mac_of(1), &[]));
                }
                _ => {}
            }
        }
    }
}

/// The primary of `r1`, with a bridge for the guest and its BMC.
fn bridged_primary(site: &Site) -> Rack {
    let (server, client) = (guest::rack(), Host::new());
    server.cable("port0", &client, "eth0");
    server.run("ip link set port0 master prov0");
    site.connect(&server);
    let daemon = Daemon::start(&server, NETWORK);
    daemon.cli_args(&["join", &site.token("r1")]);
    Rack { daemon, server, client }
}

#[test]
fn an_allocation_over_two_controllers_cycles_a_real_machine_and_becomes_ready() {
    let site = site_with(&[1, 1]);
    let (ramdisk, kernel) = (site.plane.path("ramdisk"), lab_file("guest/vmlinuz"));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/allocations/ramdisk.sh");
    stdout_of(Command::new("sh").arg(script).arg(lab_file("")).arg(&ramdisk));
    for profile in ["linux", "job"] {
        let cmdline =
            format!("console=ttyS0 quiet role={profile} address={{{{ ip }}}} home={{{{ phone_home_url }}}}");
        let [kernel, ramdisk] = [&kernel, &ramdisk].map(|path| path.to_str().unwrap());
        site.plane.cli_args(&[
            "profile",
            "set",
            profile,
            "--kernel",
            kernel,
            "--initrd",
            ramdisk,
            "--cmdline",
            &cmdline,
        ]);
    }
    site.plane.cli(&format!("node set n1 --bmc-ip {}", bmc_ip(1)));
    let (first, second) = (bridged_primary(&site), site.primary_of("r2"));
    let (bmc, other_bmc) = (first.plug_in_bmc(1, Tree::of_node(1)), site.bmcs(&second, 2..=2).remove(0));
    first.log_in("");
    wait_for("its files are here", || first.daemon.json("status"), |status| status["nodes_bootable"] == 1);

    let mut chassis = Chassis { rack: &first.server, bmc: &bmc, obeyed: 0, guest: None };
    first.power("cycle n1");
    assert_says(&chassis.next_boot().wait_for("CALLED-HOME"), "role=linux");

    add(&site.plane, "train --count 2");
    assert_says(&chassis.next_boot().wait_for("CALLED-HOME"), "role=job");
    assert_eq!(bmc.commands()[2..], NETBOOT);
    let half = wait_for("n1 is up", || view(&site.plane, "train"), |view| total(view, "up") == 1);
    assert_ne!(half["phase"], "Ready");

    wait_for_launch(&other_bmc);
    assert_says(&second.boot(2).cmdline, "role=job");
    second.call_home(2);
    site.plane.cli("wait allocation train --timeout 90");
    let ready = view(&site.plane, "train");
    assert_eq!((&ready["phase"], members(&ready)), (&"Ready".into(), vec!["n1", "n2"]));

    site.plane.cli("allocation remove train");
    wait_until_none_is_left(&site.plane);
    assert_says(&first.daemon.cli("render n1"), "role=linux");
    assert_eq!(bmc.commands()[2..], NETBOOT);
}
