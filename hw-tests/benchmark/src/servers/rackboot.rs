//! rackboot with its defaults, set up through its own command line.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use rackboot_lab::{Daemon, Host, stdout_of, wait_until};

use crate::site::{
    DOMAIN, IMAGE, INTERFACE, LOADER, NODE_SUBNET, POOL_FIRST, POOL_LAST, POOL_SUBNET, ipv6, node_lines,
};

pub const PROFILE: &str = "compute";
pub const CMDLINE: &str = "quiet";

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

/// Writes both files of [`prepare`] anew.
pub fn move_to_ipv6(daemon: &Daemon, nodes: u32) {
    use ipv6::{NODE_SUBNET, POOL_FIRST, POOL_LAST, POOL_SUBNET};
    daemon.configure(&format!(
        "[[network]]\nsubnet = '{NODE_SUBNET}'\ninterface = '{INTERFACE}'
        [[network]]\nsubnet = '{POOL_SUBNET}'\npool = '{POOL_FIRST}-{POOL_LAST}'"
    ));
    let rows = node_lines(nodes, |node| format!("{},{},{}", node.name(), node.mac_text(), node.ipv6()));
    std::fs::write(daemon.path("nodes.csv"), format!("name,mac,ipv6\n{rows}")).expect("the list is written");
}

/// The command line without the lab's wrappers, whose start would count toward its time.
pub fn cli_command(daemon: &Daemon, line: &str) -> Command {
    let mut command = Command::new(Daemon::binary());
    command.current_dir(daemon.path("")).env("RACKBOOT_CONFIG", daemon.path("rackboot.toml"));
    command.args(line.split(' '));
    command
}

pub fn cli(daemon: &Daemon, line: &str) -> String {
    stdout_of(&mut cli_command(daemon, line))
}

pub fn await_admin_socket(daemon: &Daemon) {
    wait_until("rackboot takes commands", || UnixStream::connect(daemon.path("api.sock")).is_ok());
}

/// The command that makes every node boot `file`, as both its kernel and its initrd.
pub fn profile_command(file: &str) -> String {
    format!("profile set {PROFILE} --kernel {file} --initrd {file} --cmdline {CMDLINE} --select all")
}

pub fn add_profile(daemon: &Daemon) {
    cli(daemon, &profile_command(&format!("files/{}", LOADER.name)));
}

pub fn import_nodes(daemon: &Daemon) {
    cli(daemon, "node import nodes.csv");
}
