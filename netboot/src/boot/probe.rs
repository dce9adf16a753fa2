//! What the probe asks of the server, and what an unknown machine is sent to do.

use rackboot_contract::model::Mac;

/// In `probe_dir`, and below [`PROBE_FOLDER`] on the wire.
pub const PROBE_FILES: [&str; 2] = ["vmlinuz", "initrd"];
pub const PROBE_FOLDER: &str = "probe/";
/// Takes a POST of a `NodeFeature` as JSON in zlib's format, and answers with an order.
pub const FACTS_PATH: &str = "probe/facts";
pub const ORDERS_PATH: &str = "probe/orders";
pub const REBOOT_ORDER: &str = "reboot\n";
pub const WAIT_ORDER: &str = "wait\n";

/// A request that only the caller's store can answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProbeCall {
    /// The boot script of a machine with a pool address.
    Script,
    Facts,
    Orders,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    Probe(Mac),
    OwnDisk,
    /// It has become a node since it got its address.
    AskAgain,
}
