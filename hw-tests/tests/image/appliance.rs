//! An appliance's life, from flashing to its replacement.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rackboot_lab::guest::linux_files;
use rackboot_lab::{Plane, Storage, assert_says, stdout_of};

use crate::machine::{MAC, Machine, NODE_MAC};
use crate::releases::Releases;

const STATUS: &str = "rackboot-appliance status";
const READY: &str = "1 of 1 nodes can boot with the uplink cut";
const BOOT_ID: &str = "cat /proc/sys/kernel/random/boot_id";
const FORMAT_IS_HELD: &str =
    "grep -c lib/rackboot/format /proc/$(systemctl show --value -p MainPID rackboot)/mountinfo";
const MIB: usize = 1 << 20;

fn flash(releases: &Releases) -> Machine {
    let machine = Machine::new();
    let disk = machine.path("disk");
    stdout_of(Command::new("zstd").arg("-qd").arg(releases.path("rackboot_1.img.zst")).arg("-o").arg(&disk));
    File::options().write(true).open(disk).unwrap().set_len(6 << 30).unwrap();
    fs::copy("/usr/share/OVMF/OVMF_VARS_4M.fd", machine.path("variables")).unwrap();
    machine.rack.run("ip tuntap add tap2 mode tap");
    machine.rack.add_address("tap2", "198.51.100.1/24");
    machine.rack.run("ip link set tap2 up");
    machine
}

/// As Notepad saves it, on the first partition.
fn write_settings(machine: &Machine, text: &str) {
    fs::write(machine.path("settings"), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let partition = format!("{}@@1M", machine.path("disk").display());
    stdout_of(
        Command::new("mcopy")
            .args(["-o", "-i", &partition])
            .arg(machine.path("settings"))
            .arg("::rackboot.toml"),
    );
}

fn settings(machine: &Machine, token: &str) -> String {
    format!(
        "[appliance]\nhostname = 'rack1'\nssh_keys = ['{}']\njoin_token = '{token}'\n\
         [[appliance.interface]]\nname = 'prov0'\nmac = '{MAC}'\naddresses = ['192.0.2.2/24']\n\
         [[appliance.interface]]\nname = 'uplink'\nmac = '52-54-00-00-00-02'\naddresses = ['198.51.100.2/24']\n\
         [[appliance.interface]]\nname = 'bmc'\nparent = 'prov0'\nvlan = 20\naddresses = ['203.0.113.1/24']\n",
        machine.public_key
    )
}

fn power_on(machine: &mut Machine, more: &str) {
    let arguments = format!(
        "-drive if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M.fd -drive if=pflash,format=raw,file={} \
         -drive if=none,id=disk,format=raw,file={} -device ide-hd,drive=disk,bootindex=1 -device i6300esb \
         -netdev tap,id=up,ifname=tap2,script=no,downscript=no -device e1000,netdev=up,mac=52:54:00:00:00:02,romfile= {more}",
        machine.path("variables").display(),
        machine.path("disk").display()
    );
    machine.power_on(&arguments.split_whitespace().collect::<Vec<_>>());
}

/// In seconds since 1900, once the appliance vouches for it.
fn time_given(machine: &Machine) -> u32 {
    let (socket, mut answer) = (machine.rack.enter(|| UdpSocket::bind("192.0.2.1:0")).unwrap(), [0; 48]);
    socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    machine.wait_until("NTP answers", || {
        socket.send_to(&[&[0x23][..], &[0; 47]].concat(), "192.0.2.2:123").unwrap();
        socket.recv(&mut answer).is_ok() && answer[0] >> 6 == 0
    });
    u32::from_be_bytes(answer[40..44].try_into().unwrap())
}

/// It takes all from a plane, which is then gone for good.
fn first_boot(releases: &Releases) -> Machine {
    let mut machine = flash(releases);
    let mut plane = Plane::prepare(&machine.rack, "198.51.100.1:8443", Storage::Embedded);
    plane.launch();
    plane.cli(&format!("node add n1 --mac {NODE_MAC} --ip 192.0.2.11"));
    let files = linux_files();
    let profile =
        ["profile", "set", "linux", "--select", "all", "--cmdline", "console=ttyS0 quiet host={{name}}"];
    plane.cli_args(&[profile.as_slice(), &files.each_ref().map(String::as_str)].concat());
    plane.cli("domain add r1 --select all");
    let token = plane.cli("domain token r1").trim().to_owned();
    write_settings(&machine, &(settings(&machine, &token) + "[[network]]\ninterface = 'prov0'\n"));
    power_on(&mut machine, "");
    for words in
        [READY, "Following domain r1: in sync", "rackboot appliance rack1, version 1", "198.51.100.2"]
    {
        machine.wait_for_console(words);
    }
    machine.rack.run("ip link set tap2 down");

    let mut partition = vec![0; 65 * MIB];
    File::open(machine.path("disk")).unwrap().read_exact_at(&mut partition, 0).unwrap();
    let partition = String::from_utf8_lossy(&partition);
    assert!(
        partition.contains("hostname = 'rack1'") && !partition.contains(&token[token.len() - 120..][..40])
    );
    assert!(!machine.console().contains(&token[..40]));
    assert_eq!(
        machine.try_run("grep -rlF -e rackboot1. /var/lib/rackboot-appliance /var/etc"),
        Err(String::new())
    );
    for (line, words) in [
        ("systemctl is-system-running --wait", "running"),
        ("findmnt -no SOURCE,FSTYPE /", "/dev/mapper/root erofs"),
        ("cat /sys/block/dm-0/dm/uuid", "VERITY"),
        ("df --block-size=G --output=size /var", "4G"),
        ("ip -details address show bmc", "vlan protocol 802.1Q id 20"),
        ("grep -x active /sys/class/watchdog/*/state", "active"),
        ("cut -d: -f2 /etc/shadow | grep -v '^[!*]' || echo no password", "no password"),
        ("rackboot loader list | grep -v ia32 | grep missing || echo all loaders", "all loaders"),
        ("ls /usr/lib/rackboot/probe", "initrd"),
    ] {
        assert_says(&machine.run(line), words);
    }
    machine
}

fn lose_power_in_mid_write(machine: &mut Machine) {
    let (identity, time) = (machine.run("cat /etc/machine-id"), time_given(machine));
    let edits = "for n in $(seq 1000); do rackboot node set n1 --label edit=$n >/dev/null && echo $n; done";
    let mut editor = machine.ssh(edits).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(editor.stdout.as_mut().unwrap()).lines().nth(19).unwrap().unwrap(), "20");
    machine.cut_power();
    editor.kill().and_then(|()| editor.wait()).unwrap();

    // The clock's battery is dead too.
    power_on(machine, "-rtc base=1971-01-01");
    machine.wait_for_console(READY);
    machine.wait_for_console("not in sync");
    assert!(time_given(machine) >= time, "nodes are given an earlier time");
    let nodes: serde_json::Value = serde_json::from_str(&machine.run("rackboot node list --json")).unwrap();
    assert!(
        nodes[0]["labels"]["edit"].as_str().unwrap().parse::<u32>().unwrap() >= 20,
        "an edit is lost: {nodes}"
    );
    assert_eq!((identity.len(), machine.run("cat /etc/machine-id")), (32, identity));
    machine.assert_boots_a_node();
}

fn refuse_bad_updates(machine: &Machine, releases: &Releases) {
    let slots = || machine.run("lsblk -no PARTLABEL,PARTUUID; bootctl list --json=short");
    let (before, mut bytes) = (slots(), fs::read(releases.path("rackboot_2.update")).unwrap());
    let version = bytes.windows(3).position(|window| window == b"\"2\"").unwrap() + 1;
    for (place, cause) in
        [(version, "altered, or is signed with a key"), (bytes.len() / 2, "altered or damaged")]
    {
        bytes[place] ^= 4;
        fs::write(machine.path("altered"), &bytes).unwrap();
        bytes[place] ^= 4;
        assert_says(
            &machine.feed("rackboot-appliance update -", &machine.path("altered")).unwrap_err(),
            cause,
        );
    }
    let same = machine.feed("rackboot-appliance update -", &releases.path("rackboot_1.update"));
    assert_says(&same.unwrap_err(), "not newer than the running 1");
    assert_eq!(slots(), before);
}

fn keep_a_good_update(machine: &Machine, releases: &Releases) {
    let listener = machine.rack.enter(|| TcpListener::bind("192.0.2.1:8000")).unwrap();
    let update = fs::read(releases.path("rackboot_2.update")).unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", update.len())
            .and_then(|()| stream.write_all(&update))
    });
    machine.run("rackboot-appliance update http://192.0.2.1:8000/rackboot_2.update");
    assert_says(&machine.run(STATUS), "Version 2 is tried at the next boot");
    let record = machine.run("cat /var/lib/rackboot-appliance/update.json");
    ["DNS for", "TFTP for", "HTTP for", "SSH"].iter().for_each(|ability| assert_says(&record, ability));
    let _ = machine.try_run("systemctl reboot");
    machine.wait_for_output(STATUS, "version 2\n");
    assert_says(&machine.console(), "version 2, on trial");
    machine.wait_for_output(&format!("{FORMAT_IS_HELD} | grep -x 0"), "0");
    assert_says(&machine.run(STATUS), READY);
}

fn roll_back_a_broken_update(machine: &Machine, releases: &Releases) {
    machine.upload(&releases.path("rackboot_3.update"), "/root/update");
    let _ = machine.try_run("rackboot-appliance update /root/update --reboot");
    let on_trial = format!(
        "{STATUS} | grep 'version 3, on trial' && {FORMAT_IS_HELD} && rackboot node set n1 --label trial=3"
    );
    machine.wait_for_output(&on_trial, "on trial");
    assert_says(&machine.try_run("rackboot-appliance update /root/update").unwrap_err(), "still on trial");
    machine.wait_for_console("version 2\r\nVersion 3 was rolled back: the daemon does not keep running");
    machine.wait_for_output("rackboot node list trial=3", "n1");

    // One whose root cannot be mounted never gets as far as a judgement.
    machine.run("rackboot-appliance update /root/update");
    machine.run("dd if=/dev/zero of=/dev/disk/by-partlabel/rackboot_3 bs=1k seek=3 count=1 conv=fsync");
    let _ = machine.try_run("systemctl reboot");
    machine.wait_for_console("version 2\r\nVersion 3 was rolled back: it did not start");
}

fn stay_up_without_a_daemon(machine: &Machine) {
    machine.run("cp /etc/rackboot/rackboot.toml /root && echo 'nonsense' >/etc/rackboot/rackboot.toml");
    let boot = machine.run(BOOT_ID);
    let _ = machine.try_run("systemctl restart rackboot");
    machine.run("systemctl start rackboot-trial rackboot-give-up && rackboot-appliance service trial");
    machine.wait_for_console(
        "the daemon is not running.\r\nNeeds attention: error: /etc/rackboot/rackboot.toml is not valid",
    );
    assert_eq!(machine.run(BOOT_ID), boot);

    machine.run("printf 'lease_time = \"1h\"\\n' >>/settings/rackboot.toml && rackboot-appliance apply");
    machine.wait_for_output(STATUS, READY);
    assert_eq!(machine.run("cat /etc/rackboot/rackboot.toml.replaced"), "nonsense");
    let mistake =
        machine.try_run("echo 'pol = 1' >>/settings/rackboot.toml && rackboot-appliance apply").unwrap_err();
    assert_says(&mistake, "unknown field `pol`");
    assert_says(&machine.run(STATUS), "The last good settings go on");

    // On a full disk too; and a port keeps its addresses until it has its new name.
    machine.run(
        "fallocate -l $(df --output=avail -B1 /srv | tail -n 1) /srv/filler; cat /dev/zero >/srv/rest; true",
    );
    let renamed = machine
        .run("sed -i '/^pol =/d; s/prov0/nodes0/' /settings/rackboot.toml && rackboot-appliance apply");
    assert_says(&renamed, "reboot to apply");
    machine.run("rm /srv/filler /srv/rest && sed -i s/nodes0/prov0/ /settings/rackboot.toml && rackboot-appliance apply");
    assert_says(&machine.run(STATUS), READY);
}

fn replace_by_a_spare(mut old: Machine, releases: &Releases) {
    let identity = "cat /etc/machine-id; ssh-keygen -lf /var/lib/rackboot-appliance/ssh_host_ed25519_key";
    let (old_identity, backup) = (old.run(identity), releases.path("backup"));
    assert!(old.ssh("rackboot backup -").stdout(File::create(&backup).unwrap()).status().unwrap().success());
    old.cut_power();

    let mut spare = flash(releases);
    write_settings(&spare, &settings(&spare, "").replace("192.0.2.2/24", "192.0.2.2"));
    power_on(&mut spare, "");
    spare.wait_for_console(
        "rackboot.toml is not valid: line 8: \"192.0.2.2\" is not a host's address with a prefix length",
    );
    assert_says(&spare.console(), MAC);
    spare.cut_power();
    write_settings(&spare, &settings(&spare, ""));
    power_on(&mut spare, "");
    spare.wait_for_output(STATUS, "no [[network]] is configured");
    assert!(
        spare.run(identity).lines().all(|line| !old_identity.contains(line)),
        "two devices share an identity"
    );
    assert_says(
        &spare.feed("rackboot restore - && systemctl start rackboot", &backup).unwrap(),
        "Restored 1 node",
    );
    spare.wait_for_console(READY);
    spare.assert_boots_a_node();
}

#[test]
fn an_appliance_boots_nodes_through_a_power_cut_updates_and_its_replacement() {
    let releases = Releases::build();
    assert!(
        releases.path("rackboot_1.img.zst").metadata().unwrap().len() < 300_000_000,
        "the image has grown"
    );
    let mut machine = first_boot(&releases);
    machine.assert_boots_a_node();
    lose_power_in_mid_write(&mut machine);
    refuse_bad_updates(&machine, &releases);
    keep_a_good_update(&machine, &releases);
    roll_back_a_broken_update(&machine, &releases);
    stay_up_without_a_daemon(&machine);
    replace_by_a_spare(machine, &releases);
}
