//! `rackboot backup` beside a busy daemon, and `rackboot restore` on a spare.

mod common;

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use common::*;
use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, assert_says, stdout_of, wait_until};

fn backup_of(rack: &Rack) -> String {
    rack.daemon.cli("backup saved");
    rack.daemon.path("saved").display().to_string()
}

fn state_of(rack: &Rack) -> String {
    stdout_of(
        Command::new("sh")
            .args(["-c", "find . -type f | sort | xargs sha256sum"])
            .current_dir(rack.daemon.path("state")),
    )
}

#[test]
fn a_spare_serves_all_that_was_acknowledged_before_the_backup_began() {
    let config = format!("{NETWORK}{POOL}conflict_check = false");
    let rack = Rack::start(&config);
    let kernel = rack.add_profile();
    rack.assert_n1_boots(&kernel);
    let rounds = AtomicU32::new(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 1..=60 {
                rack.daemon.cli(&format!("node set n1 --label round={round}"));
                assert_eq!(rack.lease(stranger(round)).octets()[3], 99 + round);
                rounds.store(round.into(), SeqCst);
            }
        });
        wait_until("writing has begun", || rounds.load(SeqCst) > 0);
        loop {
            let (done, backup, mut spare) = (rounds.load(SeqCst), backup_of(&rack), Rack::prepare(&config));
            assert_eq!(fs::metadata(&backup).unwrap().mode() & 0o777, 0o600);
            assert_says(&spare.daemon.cli(&format!("restore {backup}")), "Restored 1 node and 1 profile");
            spare.daemon.launch();
            assert_says(&spare.daemon.cli("why n1"), "sent profiles/linux/1/kernel");
            spare.assert_n1_boots(&kernel);
            let round = spare.daemon.json("node list")[0]["labels"]["round"]
                .as_str()
                .unwrap()
                .parse::<u32>()
                .unwrap();
            assert!(round >= done && spare.daemon.json("status")["leases"].as_u64().unwrap() >= done.into());
            assert_eq!(spare.lease(stranger(done as u8)).octets()[3], 99 + done as u8);
            assert_eq!(spare.failing("HardwareStored").or(spare.failing("HistoryStored")), None);
            if writer.is_finished() {
                break;
            }
        }
    });
}

#[test]
fn a_bad_backup_or_a_spare_in_use_is_refused_and_nothing_changes() {
    let (rack, mut spare) = (Rack::start(NETWORK), Rack::start(NETWORK));
    let kernel = rack.add_profile();
    let backup = backup_of(&rack);
    assert_says(&spare.daemon.refusal(&format!("restore {backup} --replace")), "another rackboot is using");
    spare.daemon.stop(Signal::SIGTERM);
    let (before, bytes) = (state_of(&spare), fs::read(&backup).unwrap());
    assert_says(&spare.daemon.refusal(&format!("restore {backup}")), "give --replace");

    fs::create_dir_all(spare.daemon.path("home/ssh")).unwrap();
    spare.write("home/ssh/id", "mine");
    assert_says(&spare.daemon.refusal(&format!("restore {backup} --state-dir home")), "give --replace");

    let mut flipped = bytes.clone();
    flipped[bytes.windows(32).position(|window| window == &kernel[..32]).unwrap()] ^= 1;
    for (content, cause) in [
        (&flipped[..], "in it is damaged"),
        (&bytes[..bytes.len() / 2], "cut short"),
        (&bytes[..bytes.len() - 2048], "cut short"),
        (b"name,mac\n", "was not made by `rackboot backup`"),
        (b"", "was not made by"),
    ] {
        spare.write("bad", content);
        assert_says(&spare.daemon.refusal("restore bad --replace"), cause);
        assert_eq!(state_of(&spare), before);
    }

    chown(spare.daemon.path("state"), Some(900), Some(900)).unwrap();
    spare.daemon.cli(&format!("restore {backup} --replace"));
    let foreign = stdout_of(Command::new("find").arg(spare.daemon.path("state")).args(["!", "-uid", "900"]));
    assert_eq!(foreign, "");
    spare.daemon.launch();
    spare.assert_n1_boots(&kernel);
}

#[test]
fn a_host_without_a_configuration_gets_the_saved_one_and_no_install_stays_armed() {
    let mut rack = Rack::start(NETWORK);
    rack.add_profile();
    rack.daemon.cli("profile set wipe --kernel vmlinuz --install");
    rack.daemon.cli("node set n1 --profile wipe");
    rack.daemon.cli("node install n1");
    assert_says(&rack.daemon.cli("render n1"), "profiles/wipe");
    let saved = rack.daemon.cli_command(&["backup", "-"]).output().unwrap().stdout;
    rack.write("saved", saved);
    rack.daemon.stop(Signal::SIGKILL);
    let config = rack.daemon.path("rackboot.toml");
    let text = fs::read(&config).unwrap();
    fs::remove_file(&config).and_then(|()| fs::remove_dir_all(rack.daemon.path("state"))).unwrap();

    let saved = fs::File::open(rack.daemon.path("saved")).unwrap();
    assert!(
        Command::new(Daemon::binary())
            .arg("--config")
            .arg(&config)
            .args(["restore", "-"])
            .stdin(saved)
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(fs::read(config).unwrap(), text);
    rack.daemon.launch();
    assert!(!rack.daemon.cli("render n1").contains("profiles/wipe"));
}

#[test]
fn a_daemon_that_lost_its_intent_overwrites_no_good_backup() {
    let mut rack = Rack::start(NETWORK);
    let (backup, _) = (backup_of(&rack), rack.daemon.stop(Signal::SIGTERM));
    let good = fs::read(&backup).unwrap();
    rack.write("state/intent.redb", "damaged");
    rack.daemon.launch();
    assert_says(&rack.daemon.refusal("backup saved"), "intent.redb");
    assert!(fs::read(backup).unwrap() == good);
}
