//! A primary and a secondary on one network.

use nix::sys::signal::Signal;
use rackboot_lab::guest::{self, Chain, Guest, Setup};
use rackboot_lab::{Daemon, Host, Plane, Storage, assert_says, stdout_of, wait_for};

use crate::rack::{console, mac, power_on, switch};

fn network(pool: &str) -> String {
    format!("[[network]]\ninterface = 'eth0'\nsubnet = '192.0.2.0/24'\npool = '{pool}'")
}

fn controller(switch: &Host, plane: &Plane, number: u8, role: &str, pool: &str) -> Daemon {
    let (host, port) = (Host::new(), format!("port{number}"));
    switch.cable(&port, &host, "eth0");
    switch.run(&format!("ip link set {port} master prov0"));
    host.add_address("eth0", &format!("192.0.2.{number}/24"));
    let daemon =
        Daemon::start(&host, &format!("extra_loader_dir = {:?}\n{}", guest::loaders(), network(pool)));
    daemon.cli(&format!("join {}", plane.cli(&format!("domain token rack {role}"))));
    wait_for("it has the files", || daemon.cli("status"), |status| status.contains("1 of 1 nodes can boot"));
    daemon
}

const POOL: &str = "192.0.2.200-192.0.2.209";
const OTHER_POOL: &str = "192.0.2.210-192.0.2.219";

fn plane(switch: &Host) -> Plane {
    let plane = Plane::start(switch, "192.0.2.1:8443", Storage::Embedded);
    plane.cli(&format!("node add n1 --mac {} --ip 192.0.2.11", mac()));
    let (files, cmdline) = (
        guest::linux_files(),
        format!("console={} quiet from={{{{ server }}}} ip={{{{ ip }}}}", console("x86_64")),
    );
    let settings = ["profile", "set", "linux", "--select", "all", "--cmdline", &cmdline];
    plane.cli_args(&[&settings[..], &files.each_ref().map(String::as_str)].concat());
    plane.cli("domain add rack --select all");
    plane
}

#[test]
fn pools_that_overlap_need_attention() {
    let switch = guest::rack();
    let plane = plane(&switch);
    let _primary = controller(&switch, &plane, 2, "", POOL);
    let secondary = controller(&switch, &plane, 3, "--secondary", "192.0.2.209-192.0.2.219");
    let warning = format!("its pool overlaps that of rack-1, {POOL}");
    wait_for("the plane warns", || plane.cli("status"), |status| status.contains(&warning));
    assert_says(&plane.cli("domain show rack"), &warning);
    secondary.configure(&network(OTHER_POOL));
    secondary.cli("reload");
    wait_for("the warning goes", || plane.cli("status"), |status| !status.contains(&warning));
}

/// UEFI waits for all offers, and only the primary knows of the pin.
#[test]
fn a_pin_on_the_primary_keeps_a_secure_node_from_the_secondary_s_offer() {
    let switch = guest::rack();
    let plane = plane(&switch);
    plane.cli("profile set linux --loader shim");
    let primary = controller(&switch, &plane, 2, "", POOL);
    let secondary = controller(&switch, &plane, 3, "--secondary", OTHER_POOL);
    primary.cli("node set n1 --profile local-disk");
    let mut guest = Guest::start(&switch, Setup { is_secure: true, ..Chain::Uefi.into() }, &mac(), &[]);
    assert_says(&guest.wait_for("BdsDxe: failed to load"), "PXEv4");
    assert_says(&secondary.cli("why n1"), "the uefi-x64 shim over TFTP");
    assert!(!secondary.cli("why n1").contains("TFTP  sent"));
}

#[test]
fn with_the_primary_killed_in_mid_boot_the_node_boots() {
    let switch = switch();
    let mut plane = plane(&switch);
    let mut primary = controller(&switch, &plane, 2, "", POOL);
    let secondary = controller(&switch, &plane, 3, "--secondary", OTHER_POOL);
    plane.stop(Signal::SIGKILL);

    // The kernel stalls after its first part, so that the kill always falls in the middle of it.
    let stall = "table inet stall { chain out { type filter hook output priority 0; tcp sport 80 quota over 1 mbytes drop; }; }";
    stdout_of(primary.host().command("nft").arg(stall));
    let mut guest = power_on(&switch, Chain::Uefi);
    guest.wait_for("n1 boots linux");
    wait_for(
        "the kernel is under way",
        || primary.cli("why n1"),
        |why| why.contains("began to send profiles/linux/1/kernel"),
    );
    // As in a loss of power, the node hears no reset.
    primary.host().cut("eth0");
    primary.stop(Signal::SIGKILL);

    assert_says(&guest.wait_for_linux().1, "from=192.0.2.3 ip=192.0.2.11");
    let why = secondary.cli("why n1");
    assert_says(&why, "it chose the DHCP server at 192.0.2.2");
    assert_says(&why, "sent profiles/linux/1/initrd0");
}
