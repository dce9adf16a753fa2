//! Configurations for a signed GRUB, which can use only the modules that are built into it.

use rackboot_contract::addressing::url_host;
use rackboot_contract::model::FileRole;
use rackboot_contract::template::grub_arguments;

use super::LACKING_FOLDER;
use super::script::Branch;
use crate::site::Network;

pub(super) const CONFIG_NAME: &str = "grub.cfg";

/// Only for a node whose profile went away after DHCP. Not every GRUB passes the status on.
pub(super) fn own_disk(name: &str) -> String {
    format!("echo 'rackboot: {name} boots its own disk'\nexit 1\n")
}

/// Without `branches` it only waits. GRUB cannot start again from DHCP, so a failure resets the machine.
pub(super) fn profile(
    news: &str,
    branches: Option<&[Branch<'_>]>,
    network: &Network,
    http_port: u16,
) -> String {
    let (server, mut steps) = (network.server, String::new());
    let http = if http_port == 80 {
        format!("(http,{server})")
    } else {
        format!("(http,{}:{http_port})", url_host(server))
    };
    // Some builds have no HTTP, and others no port for it.
    let devices = [http, format!("(tftp,{server})")];
    for Branch { architecture, boot, cmdline } in branches.unwrap_or_default() {
        let arguments = grub_arguments(cmdline).unwrap_or_default();
        let load = |device: &String| {
            let path = |role| format!(" {device}/{}", boot.path_of(role));
            let rest = match boot.initrds().map(path).collect::<String>() {
                initrds if initrds.is_empty() => "boot".into(),
                initrds => format!("if initrd{initrds}; then boot; fi"),
            };
            format!("  if linux{}{arguments}; then\n    {rest}\n  fi\n", path(FileRole::Kernel))
        };
        let test = architecture.map_or("-n \"$grub_cpu\"".into(), |named| format!("\"$grub_cpu\" = {named}"));
        steps += &format!(
            "if [ {test} ]; then\n{}  set has_kernel=yes\nfi\n",
            devices.iter().map(load).collect::<String>()
        );
    }
    if branches.is_some() {
        steps += &format!(
            "if [ -z \"$has_kernel\" ]; then\n  \
             echo \"rackboot: the profile has no kernel for $grub_cpu\"\n  \
             source {}/{LACKING_FOLDER}$grub_cpu\n\
             fi\n",
            devices[1]
        );
    }
    format!("echo 'rackboot: {news}'\n{steps}echo 'rackboot: trying again in 10 seconds'\nsleep 10\nreboot\n")
}
