//! Restarts, floods of strangers, and a damaged store.

use nix::sys::signal::Signal;

use crate::common::{N1, N1_IP};
use crate::floor::*;
use crate::machine::Machine;

#[test]
fn what_was_listed_outlasts_a_restart_and_kill_9() {
    let mut floor = Floor::with_probe();
    for (number, signal) in [(1, Signal::SIGTERM), (2, Signal::SIGKILL)] {
        floor.report(&Machine::server(number).at(&format!("sw1:{number}")));
        floor.power_on(&Machine::bmc(10 + number).at(&format!("mgmt1:{number}")));
        // A probe is known to wait only while it keeps asking.
        let listed = |floor: &Floor| {
            let mut machines = floor.wait_for_unknown(2 * usize::from(number));
            machines.iter_mut().for_each(|machine| drop(machine["state"].take()));
            machines
        };
        let before = listed(&floor);
        floor.restart(signal);
        assert_eq!(listed(&floor), before);
    }
    floor.daemon.cli("discover approve sw1:2 --name n2");
    floor.restart(Signal::SIGKILL);
    assert_eq!(floor.daemon.json("node facts n2")["summary"]["dimms"], "4 x 32 GiB");
}

#[test]
fn a_flood_of_strangers_is_bounded_and_displaces_none_that_reported() {
    let floor = Floor::with_probe();
    floor.add_n1();
    let (reporter, oldest) = (Machine::server(1), Machine::device(2));
    floor.report(&reporter);
    floor.power_on(&oldest);
    floor.wait_for_unknown(2);
    let n1 = Machine { mac: N1, ..Machine::device(0) };
    for number in 1..=6000 {
        floor.ask(&Machine::device(100 + number));
        // The answer to a node shows that the daemon has caught up, and still serves.
        if number % 50 == 0 {
            assert_eq!(floor.offer(&n1), N1_IP);
        }
        if number % 1000 == 0 {
            floor.show(&reporter);
        }
    }
    let listed = floor.unknown();
    assert!((2500..=4200).contains(&listed.len()), "{} are listed", listed.len());
    let is_listed = |machine: &Machine| listed.iter().any(|one| one["id"] == machine.id());
    assert_eq!([&reporter, &oldest, &Machine::device(6100)].map(is_listed), [true, false, true]);
}

#[test]
fn a_damaged_store_stops_no_boot_and_can_be_moved_away() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(5000),
        |bytes| bytes[..64].fill(0xff),
        |bytes| bytes.iter_mut().skip(4096 + 9).step_by(4096).for_each(|byte| *byte ^= 0x55),
    ];
    for damage in damages {
        let (mut floor, node, stranger) =
            (Floor::with_probe(), Machine::server(1).at("sw1:1"), Machine::server(2));
        let kernel = floor.add_profile();
        floor.report(&node);
        floor.daemon.cli("discover approve SN-1 --name n1 --ip 192.0.2.11");
        floor.daemon.stop(Signal::SIGTERM);
        let path = floor.daemon.path("state/hardware.redb");
        let mut bytes = std::fs::read(&path).unwrap();
        damage(&mut bytes);
        std::fs::write(&path, &bytes).unwrap();
        floor.daemon.launch();

        assert_says(&floor.script(&node), "host=n1");
        assert!(floor.as_machine(&node, || floor.get("profiles/linux/1/kernel")) == kernel);
        assert!(!floor.script(&stranger).contains("/probe/"), "its report could not be kept");
        assert_says(&floor.daemon.refusal("discover list"), "hardware.redb");
        assert_says(&floor.failing("HardwareStored").unwrap(), "hardware.redb");
        floor.daemon.cli("node add n2 --mac 02:00:00:00:00:22 --ip 192.0.2.22");
        floor.daemon.cli("node remove n2");
        assert!(floor.daemon.stop(Signal::SIGTERM).success());
        assert!(std::fs::read(&path).unwrap() == bytes, "the file was written to");

        std::fs::remove_file(path).unwrap();
        floor.daemon.launch();
        floor.report(&stranger);
        assert_eq!(floor.wait_for_unknown(1)[0]["hardware"]["serial"], "SN-2");
    }
}
