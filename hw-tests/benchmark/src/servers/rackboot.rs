//! rackboot with its defaults, set up through its own command line.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use rackboot_lab::{Daemon, Host, stdout_of, wait_until};

use crate::site::{
    DOMAIN, IMAGE, INTERFACE, LOADER, NODE_SUBNET, POOL_FIRST, POOL_LAST, POOL_SUBNET, node_lines,
};

/// Writes the configuration and a list of nodes, and starts nothing.
pub fn prepare(host: &Host, root: &Path, nodes: u32) -> Daemon {
    let [node_subnet, pool_subnet] = [NODE_SUBNET, POOL_SUBNET]
        .map(|subnet| format!("[[network]]\nsubnet = \"{}\"\nrouter = \"{}\"", subnet.cidr(), subnet.router));
    let config = format!(
        r#"dns_domain = "{DOMAIN}"
        {node_subnet}
        interface = "{INTERFACE}"
        {pool_subnet}
        pool = "{POOL_FIRST}-{POOL_LAST}"
        "#
    );
    let daemon = Daemon::prepare(host, &config);
    for file in [LOADER, IMAGE].map(|file| format!("files/{}", file.name)) {
        std::fs::hard_link(root.join(&file), daemon.path(&file)).expect("a boot file is linked");
    }
    let rows = node_lines(nodes, |node| format!("{},{},{}", node.name(), node.mac_text(), node.address()));
    std::fs::write(daemon.path("nodes.csv"), format!("name,mac,ip\n{rows}")).expect("the list is written");
    daemon
}

/// Runs the command line without the lab's wrappers, whose start would count toward its time.
pub fn cli(daemon: &Daemon, line: &str) -> String {
    let mut command = Command::new(Daemon::binary());
    command.current_dir(daemon.path("")).env("RACKBOOT_CONFIG", daemon.path("rackboot.toml"));
    stdout_of(command.args(line.split(' ')))
}

pub fn await_admin_socket(daemon: &Daemon) {
    wait_until("rackboot takes commands", || UnixStream::connect(daemon.path("api.sock")).is_ok());
}

pub fn add_profile(daemon: &Daemon) {
    let file = format!("files/{}", LOADER.name);
    cli(daemon, &format!("profile set compute --kernel {file} --initrd {file} --cmdline quiet --select all"));
}

pub fn import_nodes(daemon: &Daemon) {
    cli(daemon, "node import nodes.csv");
}
