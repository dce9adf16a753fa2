//! The Windows path, with PowerShell 7 on Linux in the place of Windows PowerShell.

use std::fs;

use nix::sys::signal::Signal;
use rackboot_lab::{Host, lab_file, stdout_of};

use crate::common::Rack;
use crate::fixture::assert_says;
use crate::machine::*;
use crate::rack::*;

const ADOPT: &str = "host adopt root@192.0.2.41";

#[test]
fn the_script_parses_and_has_no_operator_that_windows_powershell_lacks() {
    let check = "$tokens = $errors = $null
        $null = [Management.Automation.Language.Parser]::ParseInput($env:SCRIPT, [ref] $tokens, [ref] $errors)
        $errors | ForEach-Object { \"$_\" }
        $tokens | Where-Object { $_.Kind -match '^(AndAnd|OrOr|Question.*|Clean)$' } | ForEach-Object Text
        $tokens.Count -gt 100";
    let home = tempfile::tempdir().unwrap();
    let host = Host::new();
    let mut pwsh = host.command(lab_file("powershell/bin/pwsh"));
    pwsh.env("SCRIPT", include_str!("../../../daemon/src/hosts/windows.ps1")).env("HOME", home.path());
    pwsh.envs([("POWERSHELL_TELEMETRY_OPTOUT", "1"), ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")]);
    assert_eq!(stdout_of(pwsh.args(["-NoProfile", "-Command", check])), "True\n");
}

#[test]
fn a_host_is_adopted_upgraded_and_released() {
    let rack = Rack::empty();
    let machine = rack.machine(1, "windows");
    rack.daemon.cli(&scripts(&rack.daemon, "linux", 9));
    rack.daemon.cli(&scripts(&rack.daemon, "windows", 1));
    rack.daemon.cli(ADOPT);
    assert_eq!(rows(&rack.daemon.cli("host list"))[1], "h1 root@192.0.2.41 windows 1 ready");
    let facts = rack.facts("h1");
    assert_eq!(attribute(&facts, "system.osrelease", "ID"), "windows");
    assert_eq!(each(&facts, "network.device", "mac"), [machine.mac_text()]);
    assert_eq!(rack.lease(machine.mac).to_string(), machine.ip);

    rack.daemon.cli(&scripts(&rack.daemon, "windows", 2));
    assert_eq!(machine.held("version").unwrap(), "2");
    rack.daemon.cli("host release h1");
    assert_eq!(
        rack.take_journal(),
        ["h1 configure 1", "h1 deconfigure 1", "h1 configure 2", "h1 deconfigure 2"]
    );
    assert_eq!([machine.traces(), listed(&rack.daemon)], [NONE, NONE]);
}

#[test]
fn a_script_arrives_as_written_and_is_ended_and_undone_at_any_error() {
    let rack = Rack::empty();
    let machine = rack.machine(1, "windows");
    let words = "it's \"größer\" 日本語 $HOME `n %PATH%";
    let configure = format!(
        "Set-Content /var/lib/text @'\n{words}\n'@\nGet-Item /no-such-file\nSet-Content /var/lib/text 'it went on'"
    );
    rack.daemon.cli(&own_scripts(&rack.daemon, "windows", 1, &configure, "'the disk is full'; exit 3"));
    let message = failure(&rack.daemon, ADOPT);
    assert_says(&message, " configure ended with status 1: Cannot find path '/no-such-file'");
    assert_says(&message, "(line 4); then deconfigure ended with status 3: the disk is full");
    assert_eq!(fs::read_to_string(machine.path("text")).unwrap().trim(), words);
    assert_eq!((listed(&rack.daemon), machine.held("version")), (vec!["h1 failed".into()], None));
}

#[test]
fn another_owners_host_is_refused() {
    let rack = Rack::empty();
    let machine = rack.machine(1, "windows");
    fs::create_dir(machine.marker()).unwrap();
    fs::write(machine.marker().join("owner"), "0123abcd").unwrap();
    fs::write(machine.marker().join("owner-name"), "rack9").unwrap();
    assert_says(&failure(&rack.daemon, ADOPT), "another controller owns it (rack9)");
    assert_eq!(machine.held("owner").unwrap(), "0123abcd");
}

#[test]
fn nothing_runs_beside_a_script_that_outlived_its_controller() {
    let mut rack = Rack::empty();
    let _machine = rack.machine(1, "windows");
    rack.daemon.cli(&scripts(&rack.daemon, "windows", 1));
    let _wait = rack.make("h1 configure 1", "wait");
    let _adopt = in_background(&rack.daemon, ADOPT);
    rack.wait_for_step("h1 configure 1");
    rack.daemon.stop(Signal::SIGKILL);
    rack.daemon.launch();
    assert_says(&failure(&rack.daemon, "host release h1"), "still running");
    assert_eq!(rack.take_journal(), ["h1 configure 1"]);
}
