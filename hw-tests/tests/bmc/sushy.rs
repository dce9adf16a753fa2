//! OpenStack's sushy-emulator, over TLS and with a password.

use std::net::TcpStream;

use rackboot_lab::{Host, Process, lab_file, stdout_of, wait_until};
use serde_json::{Value, json};

use crate::common::Rack;
use crate::fixture::mac_of;
use crate::rack::*;
use crate::stand_in::{PASSWORD, USER};

const UUID: &str = "8f3c1a52-7d44-4e0b-9a61-5b2e90c7d101";

fn start_emulator(rack: &Rack, host: &Host) -> Process {
    let identity = rcgen::generate_simple_self_signed(["bmc".to_owned()]).unwrap();
    rack.write("cert.pem", identity.cert.pem());
    rack.write("key.pem", identity.signing_key.serialize_pem());
    let hash =
        format!("import bcrypt; print('{USER}:' + bcrypt.hashpw(b'{PASSWORD}', bcrypt.gensalt(4)).decode())");
    rack.write("htpasswd", stdout_of(host.command(lab_file("sushy-tools/bin/python")).args(["-c", &hash])));
    let systems = json!([{"uuid": UUID, "name": "n1", "power_state": "On", "nics": [{"mac": mac_of(1)}]}]);
    let [logins, state, config] = ["htpasswd", "sushy", "sushy.conf"].map(|name| rack.daemon.path(name));
    rack.write(
        "sushy.conf",
        format!(
            "SUSHY_EMULATOR_AUTH_FILE = {logins:?}\nSUSHY_EMULATOR_STATE_DIR = {state:?}\n\
             SUSHY_EMULATOR_FAKE_SYSTEMS = {systems}\n"
        ),
    );
    let mut command = host.command(lab_file("sushy-tools/bin/sushy-emulator"));
    command.current_dir(rack.daemon.path("")).args(["--fake", "-i", &bmc_ip(1), "-p", "8443", "--config"]);
    let mut emulator =
        Process::spawn(command.arg(config).args(["--ssl-certificate", "cert.pem", "--ssl-key", "key.pem"]));
    wait_until("the emulator listens", || {
        assert!(emulator.exit_status().is_none(), "the emulator ended");
        host.enter(|| TcpStream::connect((bmc_ip(1), 8443))).is_ok()
    });
    emulator
}

#[test]
fn sushy_emulator_is_read_and_power_cycled() {
    let rack = Rack::empty();
    let host = rack.bmc_host(1);
    let emulator = start_emulator(&rack, &host);
    rack.declare(1);
    rack.give_login("--port 8443", "wrong");
    assert_eq!(rack.settled_states(), ["refused"]);

    rack.log_in("--port 8443");
    let facts = rack.facts("n1");
    assert_eq!(each(&facts, "network.device", "mac"), [mac_of(1)], "{facts:#}");
    assert_eq!(attribute(&facts, "system.dmiid", "product_uuid"), UUID);
    assert_eq!(rack.power("status n1"), ["n1 on"]);

    assert_eq!(rack.power("cycle n1 --boot network"), ["n1 cycled"]);
    let url = format!("https://{}:8443/redfish/v1/Systems/{UUID}", bmc_ip(1));
    let system: Value =
        serde_json::from_str(&host.run(&format!("curl -q -sSk -u {USER}:{PASSWORD} {url}"))).unwrap();
    assert_eq!([&system["PowerState"], &system["Boot"]["BootSourceOverrideTarget"]], ["On", "Pxe"]);
    let log = emulator.log();
    assert_eq!(log.lines().filter(|line| line.contains("POST /") && line.contains(" 204 ")).count(), 2);
}
