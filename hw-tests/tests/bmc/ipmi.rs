//! Power and consoles through the real ipmitool, against pyghmi's fakebmc.

use std::fs::{File, Permissions};
use std::io::Write;
use std::net::{Shutdown, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::Duration;

use rackboot_lab::{Host, Process, lab_file, wait_until};
use socket2::SockRef;

use crate::common::{NETWORK, Rack};
use crate::fixture::{assert_says, wait_for};
use crate::rack::*;
use crate::stand_in::{Bmc, Tree};

/// fakebmc has no other.
const PASSWORD: &str = "password";
/// fakebmc does not list its suites.
const SUITE: &str = "--cipher-suite 3";

/// Its ipmitool notes each command line in `ipmitool.log`.
fn watched_rack() -> Rack {
    let mut rack = Rack::prepare(NETWORK);
    let [folder, script, log] = ["bin", "bin/ipmitool", "ipmitool.log"].map(|name| rack.daemon.path(name));
    let path = std::env::var("PATH").unwrap();
    std::fs::create_dir(&folder).unwrap();
    rack.write("ipmitool.log", "");
    // Written here, it could still be open in a child that another test is starting, and would then not run.
    rack.write("script", format!("#!/bin/sh\necho \"$*\" >>{log:?}\nPATH={path:?} exec ipmitool \"$@\"\n"));
    rack.server.run(&format!("cp {} {}", rack.daemon.path("script").display(), script.display()));
    std::fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    let mut serve = rack.daemon.serve_command(&[]);
    rack.daemon.launch_with(serve.env("PATH", format!("{}:{path}", folder.display())));
    rack.declare(1);
    rack
}

fn calls(rack: &Rack) -> String {
    std::fs::read_to_string(rack.daemon.path("ipmitool.log")).unwrap()
}

fn start_fakebmc(host: &Host) -> Process {
    let mut fakebmc =
        Process::spawn(host.command(lab_file("pyghmi/bin/fakebmc")).env("PYTHONUNBUFFERED", "1"));
    wait_until("fakebmc listens", || {
        assert!(fakebmc.exit_status().is_none(), "fakebmc ended");
        host.run("ss -Hlun").contains(":623 ")
    });
    fakebmc
}

/// A rack whose `n1` has a fakebmc and its login.
fn rack_with_fakebmc() -> (Rack, Host, Process) {
    let rack = watched_rack();
    let host = rack.bmc_host(1);
    let fakebmc = start_fakebmc(&host);
    rack.give_login(SUITE, PASSWORD);
    assert_eq!(rack.settled_states(), ["ipmi"]);
    (rack, host, fakebmc)
}

struct Console {
    cli: Child,
    screen: PathBuf,
}

impl Console {
    fn open(rack: &Rack, name: &str, options: &[&str]) -> Self {
        let screen = rack.daemon.path(name);
        let file = File::create(&screen).unwrap();
        let mut command = rack.daemon.cli_command(&["console", "n1"]);
        command.args(options).stdin(Stdio::piped()).stderr(file.try_clone().unwrap()).stdout(file);
        Self { cli: command.spawn().unwrap(), screen }
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.screen).unwrap()).into()
    }

    fn press(&mut self, keys: &str) {
        self.cli.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// fakebmc sends back what it is sent. The key is repeated, since ipmitool can drop an echo while it is sending.
    #[track_caller]
    fn assert_echoes(&mut self, key: &str) {
        let look = || {
            assert!(self.cli.try_wait().unwrap().is_none(), "the console ended:\n{}", self.screen());
            self.press(key);
            std::thread::sleep(Duration::from_millis(200));
            self.screen()
        };
        wait_for("the echo comes", look, |screen| screen.contains(key));
    }

    #[track_caller]
    fn exit_code(&mut self) -> Option<i32> {
        let look = || (self.cli.try_wait().unwrap(), self.screen());
        wait_for("the console ends", look, |(end, _)| end.is_some()).0?.code()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.cli.kill();
        let _ = self.cli.wait();
    }
}

#[test]
fn fakebmc_is_power_cycled_with_the_password_on_no_command_line() {
    let (rack, host, fakebmc) = rack_with_fakebmc();
    assert_eq!(rack.power("status n1"), ["n1 off"]);
    assert_eq!(rack.power("on n1"), ["n1 on"]);
    assert_eq!(rack.power("cycle n1 --boot network"), ["n1 cycled"]);
    let ask = format!("ipmitool -I lanplus -C 3 -H 127.0.0.1 -U admin -P {PASSWORD} chassis bootparam get 5");
    assert_says(&host.run(&ask), "Force PXE");
    assert_eq!(rack.power("off n1 --graceful"), ["n1 off"]);
    let done = ["powered on", "abruptly remove power", "powered on", "politely shut down the system"];
    assert_eq!(rows(&fakebmc.log()), done);

    rack.daemon.cli("node set n1 --firmware bios");
    rack.power("on n1 --boot disk");
    let calls = calls(&rack);
    assert_says(&calls, "bootdev pxe options=efiboot\n");
    assert_says(&calls, "bootdev disk\n");
    assert!(!calls.contains(PASSWORD), "{calls}");
}

#[test]
fn a_wrong_ipmi_password_is_refused_and_not_tried_again() {
    let (rack, _host, fakebmc) = rack_with_fakebmc();
    rack.give_login(SUITE, "wrong");
    assert_says(&failure(&rack.daemon, "power on n1"), "refused");
    assert_eq!(rack.settled_states(), ["refused"]);
    assert_says(&failure(&rack.daemon, "power on n1"), "refused");
    assert_says(&failure(&rack.daemon, "console n1"), "refused");
    assert_eq!(calls(&rack).lines().count(), 1);
    assert_eq!(fakebmc.log(), "");

    rack.give_login(SUITE, PASSWORD);
    assert_eq!(rack.power("on n1"), ["n1 on"]);
}

#[test]
fn a_reading_that_ends_later_does_not_undo_a_refusal() {
    let (rack, host, _fakebmc) = rack_with_fakebmc();
    let listener = host.enter(|| TcpListener::bind("0.0.0.0:443")).unwrap();
    rack.give_login(SUITE, "wrong");
    let reading = listener.accept().unwrap();
    SockRef::from(&listener).shutdown(Shutdown::Both).unwrap();
    assert_says(&failure(&rack.daemon, "power on n1"), "refused");
    drop(reading);
    // Nothing shows when that reading has ended.
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(rack.settled_states(), ["refused"]);
}

#[test]
fn a_login_for_ipmi_only_leaves_redfish_alone() {
    let rack = watched_rack();
    let host = rack.bmc_host(1);
    let (fakebmc, redfish) = (start_fakebmc(&host), Bmc::start(&host, 443, Tree::of_node(1)));
    rack.give_login(&format!("{SUITE} --ipmi"), PASSWORD);
    assert_eq!(rack.settled_states(), ["ipmi"]);
    assert_eq!(rack.power("on n1"), ["n1 on"]);
    assert_eq!(rows(&fakebmc.log()), ["powered on"]);
    assert_eq!(redfish.requests().len(), 0);
}

#[test]
fn a_password_that_a_console_finds_wrong_is_not_tried_again() {
    let (rack, _host, _fakebmc) = rack_with_fakebmc();
    rack.give_login(SUITE, "wrong");
    failure(&rack.daemon, "console n1");
    wait_for("the refusal is noted", || rack.settled_states(), |states| states == &["refused"]);
    failure(&rack.daemon, "power status n1");
    assert_eq!(calls(&rack).lines().count(), 1);
}

#[test]
fn a_console_carries_bytes_both_ways_and_is_freed_however_it_ends() {
    let (rack, _host, fakebmc) = rack_with_fakebmc();
    rack.power("on n1");
    let mut killed = Console::open(&rack, "killed", &[]);
    killed.assert_echoes("#");
    assert_says(&fakebmc.log(), "b'#'");
    drop(killed);
    wait_until("ipmitool has ended", || !rack.server.run("ss -Hun").contains(":623"));

    // fakebmc has one session, and frees it only when told to.
    let mut left = Console::open(&rack, "left", &[]);
    left.assert_echoes("%");
    left.press("\r~.");
    assert_eq!(left.exit_code(), Some(0), "{}", left.screen());
    Console::open(&rack, "third", &[]).assert_echoes("&");
    assert!(!calls(&rack).contains(PASSWORD));
}

#[test]
fn a_console_in_use_is_taken_only_by_force() {
    let (rack, _host, _fakebmc) = rack_with_fakebmc();
    rack.power("on n1");
    let mut first = Console::open(&rack, "first", &[]);
    first.assert_echoes("#");
    let mut second = Console::open(&rack, "second", &[]);
    assert_eq!(second.exit_code(), Some(1));
    assert_says(&second.screen(), "already active");
    first.assert_echoes("%");
    Console::open(&rack, "third", &["--force"]).assert_echoes("&");
}

#[test]
fn a_bmc_with_a_pinned_key_is_never_switched_over_ipmi() {
    let rack = watched_rack();
    let host = rack.bmc_host(1);
    let (_fakebmc, redfish) = (start_fakebmc(&host), Bmc::start(&host, 443, Tree::of_node(1)));
    redfish.with(|service| service.password = PASSWORD.into());
    rack.give_login(SUITE, PASSWORD);
    assert_eq!(rack.settled_states(), ["ok"]);

    redfish.change_key();
    assert_says(&failure(&rack.daemon, "power on n1"), "bmc approve");
    assert_says(&failure(&rack.daemon, "console n1"), "bmc approve");
    drop(redfish);
    assert_says(&failure(&rack.daemon, "power on n1"), "cannot reach");
    // That it cannot be reached now does not make the key that it last showed trusted.
    failure(&rack.daemon, "bmc refresh n1");
    let mut console = Console::open(&rack, "console", &[]);
    assert_eq!(console.exit_code(), Some(1));
    assert_eq!(calls(&rack), "");
}
