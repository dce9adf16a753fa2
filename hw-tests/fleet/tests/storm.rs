//! The daemon under whole fleets. These tests need root, ethtool and a debug build of rackboot.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::Signal;
use rackboot_fleet::{BootFiles, Conditions, Fleet, Machine, Report, Role, Site, Stage, Usage};
use rackboot_lab::Daemon;

/// Only bounds a failure: a node that runs out of retries twice takes a few minutes.
const PATIENCE: Duration = Duration::from_secs(400);
const KIB: usize = 1024;

fn small_files() -> BootFiles {
    BootFiles::new(16 * KIB, 32 * KIB)
}

fn run_fleet(site: &Site, conditions: Conditions) -> Report {
    let report = Fleet::power_on(site, conditions).run(PATIENCE, || {});
    println!("{report}");
    report.assert_all_finished();
    report
}

fn boot_five_thousand(loss: f64) -> Report {
    let site = Site::new(Machine::numbered(repeat_n(Role::Boots, 5000)), small_files());
    let _daemon = site.start_rackboot(&[]);
    run_fleet(&site, Conditions::together(loss))
}

#[test]
fn five_thousand_nodes_boot_at_the_first_attempt() {
    let report = boot_five_thousand(0.0);
    assert!(report.power_cycles.is_empty() && report.script_retries.is_empty(), "{report}");
}

#[test]
fn five_thousand_nodes_boot_with_one_frame_in_twenty_lost() {
    let report = boot_five_thousand(0.05);
    assert!(report.frames_lost > report.frames / 25, "{report}");
    // Four tries of a DHCP step all fail once in 11,000 times, so a few nodes start over with any server.
    assert!(report.power_cycles.values().sum::<usize>() < 25, "{report}");
}

#[test]
fn the_fleet_notices_one_wrong_bit() {
    for (file, complaint) in [("snponly.efi", "wrong bytes in the loader"), ("initrd", "wrong bytes in http")]
    {
        let site = Site::new(Machine::numbered([Role::Boots]), small_files());
        let path = site.folder().join(file);
        let mut bytes = std::fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        std::fs::write(path, bytes).unwrap();
        let _daemon = site.start_rackboot(&[]);
        let report = Fleet::power_on(&site, Conditions::together(0.0)).run(PATIENCE, || {});
        assert!(report.wrong_answers.concat().contains(complaint), "{report}");
    }
}

#[test]
fn stalled_and_vanished_clients_free_what_they_held() {
    const SLACK_KIB: usize = 1024;
    let stages = [Stage::MidTftp, Stage::Connected, Stage::MidHttp];
    let roles = stages.into_iter().flat_map(|stage| [Role::Stalls(stage), Role::Vanishes(stage)]);
    // The kernel image must not fit in a socket's buffer, or the daemon would be done with it at once.
    let site = Site::new(Machine::numbered(roles.cycle().take(3000)), BootFiles::new(16 * KIB * KIB, KIB));
    let daemon = site.start_rackboot(&[]);
    let usage = Usage::of(daemon.process());
    let held = || format!("{} descriptors and {} KiB", usage.descriptors(), usage.anonymous_kib());
    let (resting_descriptors, most_kib) = (usage.descriptors(), usage.anonymous_kib() + SLACK_KIB);
    println!("at rest: {}", held());

    let mut fleet = Fleet::power_on(&site, Conditions::together(0.0));
    fleet.run(PATIENCE, || {}).assert_all_finished();
    println!("with the clients: {}", held());
    assert!(usage.descriptors() > resting_descriptors + site.machines.len() / 2, "little was held");
    assert!(usage.anonymous_kib() > most_kib, "the slack would hide a leak");

    let is_at_rest = || usage.descriptors() <= resting_descriptors && usage.anonymous_kib() <= most_kib;
    assert!(fleet.run_until(PATIENCE / 2, |_| is_at_rest()), "the daemon keeps {}", held());
}

#[test]
fn kills_in_mid_storm_lose_no_boot_and_no_lease() {
    const KILLS: u32 = 30;
    const LIFETIME: Duration = Duration::from_millis(500);
    let roles = [Role::Boots, Role::TakesLease, Role::TakesLease, Role::TakesLease];
    let site = Site::new(Machine::numbered(roles.into_iter().cycle().take(4000)), small_files());
    let mut daemon = site.start_rackboot(&[]);

    // Machines go on arriving while the kills last, and a little loss keeps transfers open to be cut off.
    let conditions = Conditions { loss: 0.005, spread: LIFETIME * KILLS, seed: 2 };
    let report = std::thread::scope(|scope| {
        let fleet = scope.spawn(|| run_fleet(&site, conditions));
        for _ in 0..KILLS {
            std::thread::sleep(LIFETIME);
            kill_and_restart(&mut daemon);
        }
        fleet.join().expect("every machine finishes")
    });
    assert!(report.power_cycles.contains_key("TFTP"), "no kill cut a transfer off: {report}");

    let addresses: BTreeSet<_> = report.acknowledged.iter().map(|(ip, _)| ip).collect();
    assert_eq!(addresses.len(), report.acknowledged.len(), "an address was acknowledged to two machines");

    kill_and_restart(&mut daemon);
    let mut missing = report.acknowledged;
    let reserved: BTreeSet<_> = site.machines.iter().filter_map(Machine::reserved_ip).collect();
    missing.retain(|(ip, _)| !reserved.contains(ip));
    assert!(missing.len() >= site.machines.len() - reserved.len(), "acknowledgements went unseen");
    for lease in daemon.json("lease list").as_array().unwrap() {
        let [ip, mac] = ["ip", "mac"].map(|field| lease[field].as_str().unwrap());
        missing.remove(&(ip.parse().unwrap(), mac.to_owned()));
    }
    assert!(missing.is_empty(), "acknowledged leases were lost: {missing:?}");
}

fn kill_and_restart(daemon: &mut Daemon) {
    let status = daemon.stop(Signal::SIGKILL);
    assert_eq!(status.signal(), Some(9), "the daemon had already ended");
    daemon.launch();
}
