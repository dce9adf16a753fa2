//! Switching nodes on and off.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::inventory::{Inventory, NodeRef};
use crate::selector::Selector;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PowerCommand {
    On,
    /// At once, as by pulling the plug.
    Off,
    /// Ask the operating system to shut down.
    Shutdown,
    /// Off, if it is on, and then on.
    Cycle,
    Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BootSource {
    Network,
    Disk,
}

crate::text_as_in_serde!(PowerCommand, BootSource);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Power {
    pub command: PowerCommand,
    /// For the next boot only, with `on` or `cycle`.
    #[serde(default)]
    pub boot: Option<BootSource>,
    /// The least time between switching on one node and the next.
    #[serde(default)]
    pub stagger_ms: u16,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PowerOrder {
    pub nodes: Selector,
    pub power: Power,
    /// Only on the plane: how long controllers have to claim it. The default is 30.
    #[schema(minimum = 1, maximum = 3600)]
    pub wait_seconds: Option<u16>,
    #[serde(default)]
    pub dry_run: bool,
}

impl Power {
    /// Such as `power cycle n[1-4]`.
    pub fn describe(self, nodes: &str) -> String {
        let boot = self.boot.map(|source| format!(", to boot from the {source}")).unwrap_or_default();
        match self.command {
            PowerCommand::Status => format!("read the power state of {nodes}"),
            PowerCommand::Shutdown => format!("shut down {nodes}"),
            command => format!("power {command} {nodes}{boot}"),
        }
    }
}

impl PowerOrder {
    /// Switches and adopted hosts are left out, so that `all` means the machines that boot.
    pub fn choose<'a>(&self, inventory: &'a Inventory) -> Result<Vec<NodeRef<'a>>, String> {
        if self.power.boot.is_some() && !matches!(self.power.command, PowerCommand::On | PowerCommand::Cycle)
        {
            return Err("a boot source goes only with on or cycle".into());
        }
        let mut nodes = self.nodes.choose(inventory)?;
        nodes.retain(|&node| !node.is_device() && (!node.is_adopted() || self.nodes.spells_out(node)));
        nodes.sort_by(|a, b| crate::selector::natural_order(a.name(), b.name()));
        if nodes.is_empty() {
            Err(format!(
                "{} has only devices, such as switches, or adopted hosts, which must be named one by one",
                self.nodes
            ))
        } else {
            Ok(nodes)
        }
    }
}
