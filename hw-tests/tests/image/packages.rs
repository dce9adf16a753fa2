//! The .deb files, on a clean Debian system under its own systemd.

use base64::prelude::{BASE64_STANDARD, Engine};
use rackboot_lab::{assert_says, debug_build, lab_file, stdout_of};

use crate::machine::{Machine, NODE_MAC, script};

const LISTENING: &str =
    "ss -Htuln 'sport = :53 or sport = :67 or sport = :69 or sport = :80 or sport = :8443'";
const PLANE: &str = "rackboot --socket /var/lib/rackboot-plane/api.sock";

fn install(machine: &Machine, version: &str) {
    let mut build = script("image/packages/build");
    build.args(["--version", version, "--binaries"]).arg(debug_build("")).arg(machine.path("packages"));
    machine.run("rm -f /tmp/*.deb");
    for (package, number) in stdout_of(&mut build).lines().zip(1..) {
        machine.upload(package.as_ref(), &format!("/tmp/{number}.deb"));
    }
    machine.run("apt-get install -y /tmp/*.deb");
}

#[test]
fn the_packages_serve_nothing_until_configured_and_keep_their_state() {
    let mut machine = Machine::new();
    let [kernel, initrd, disk] =
        ["vmlinuz", "initrd.img", "disk"].map(|name| lab_file("debian").join(name).display().to_string());
    let key = BASE64_STANDARD.encode(&machine.public_key);
    let key = format!("type=11,value=io.systemd.credential.binary:ssh.authorized_keys.root={key}");
    let drive = format!("if=virtio,format=raw,snapshot=on,file={disk}");
    let cmdline = "root=/dev/vda rw console=ttyS0 quiet";
    machine.power_on(&[
        "-kernel", &kernel, "-initrd", &initrd, "-append", cmdline, "-drive", &drive, "-smbios", &key,
    ]);
    machine.wait_for_output("systemctl is-system-running --wait", "running");

    install(&machine, "1");
    assert_eq!(machine.run(LISTENING), "");
    assert_eq!(machine.run("systemctl is-enabled rackboot rackboot-plane || true"), "enabled\ndisabled");
    assert_eq!(machine.run("cat /proc/sys/net/ipv4/neigh/default/gc_thresh3"), "131072");
    assert_says(
        &machine
            .run("zcat /usr/share/man/man1/rackboot-node-add.1.gz /usr/share/man/man1/rackboot-plane.1.gz"),
        "mac",
    );
    let completed = ". /usr/share/bash-completion/completions/rackboot.bash; COMP_WORDS=(rackboot node im) COMP_CWORD=2; \
                     _rackboot rackboot im node; echo $COMPREPLY";
    assert_eq!(machine.run(completed), "import");

    machine.run("cp /usr/share/doc/rackboot/examples/rackboot.toml /etc/rackboot && systemctl start rackboot rackboot-plane");
    for (file, to) in [("guest/vmlinuz", "vmlinuz"), ("guest/initrd", "initrd")] {
        machine.upload(&lab_file(file), to);
    }
    machine.run(&format!(
        "rackboot node add n1 --mac {NODE_MAC} --ip 192.0.2.11 && {PLANE} node add p1 --mac {NODE_MAC}"
    ));
    machine.run("rackboot profile set linux --select all --kernel vmlinuz --initrd initrd --cmdline 'console=ttyS0 host={{name}}'");
    let process = || machine.run("cat /proc/$(systemctl show --value -p MainPID rackboot)/status");
    let (before, user) = (process(), machine.run("id -u rackboot"));
    for sandboxed in
        ["Seccomp:\t2", "NoNewPrivs:\t1", "CapEff:\t0000000000002400", &format!("Uid:\t{user}\t")]
    {
        assert_says(&before, sandboxed);
    }
    machine.assert_boots_a_node();
    machine.run("systemctl reload rackboot && rackboot backup saved && systemctl stop rackboot");
    machine.run("rackboot restore saved --replace && systemctl start rackboot");

    let is_whole = || {
        assert_says(&machine.run("rackboot status"), "1 of 1 nodes can boot");
        assert_says(&machine.run(&format!("{PLANE} node list")), "p1");
    };
    let programs = "for unit in rackboot rackboot-plane; do readlink /proc/$(systemctl show --value -p MainPID $unit)/exe; done";
    install(&machine, "2");
    assert_eq!(
        machine.run(programs),
        "/usr/bin/rackboot\n/usr/bin/rackboot-plane",
        "an old program still runs"
    );
    is_whole();

    machine.run("systemctl stop rackboot rackboot-plane && apt-get install -y --reinstall /tmp/*.deb");
    assert_eq!(machine.run(LISTENING), "", "an upgrade started what was stopped");
    machine.run("systemctl start rackboot rackboot-plane && apt-get purge -y rackboot rackboot-plane");
    assert_eq!(machine.run(LISTENING), "");
    install(&machine, "3");
    machine.run("systemctl start rackboot-plane");
    is_whole();
}
