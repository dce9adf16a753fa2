//! Charges a TCP server for its own sending.
//!
//! On a veth pair the kernel receives a packet on the sender's CPU time. Most TCP segments leave when an ACK
//! arrives, so the client would pay for them, and a server's cost would depend on how its buffers happen to fill.
//! With threaded NAPI, one kernel thread takes in the ACKs, and its time can be added to the server's.

use std::collections::BTreeSet;
use std::time::Duration;

use rackboot_lab::measure::{CORES, field};
use rackboot_lab::stdout_of;

use crate::site::{INTERFACE, Link};

/// The kernel thread that receives on the server's end of a link, for as long as this lives.
pub struct ReceiveThread<'a> {
    link: &'a Link,
    id: u32,
}

impl<'a> ReceiveThread<'a> {
    pub fn start(link: &'a Link) -> Self {
        let before = napi_threads();
        switch_napi(link, true);
        // Only a sysfs that is mounted from inside a namespace shows its interfaces.
        let script = format!("mount -t sysfs sysfs /sys && echo 1 >/sys/class/net/{INTERFACE}/threaded");
        stdout_of(link.server.command("unshare").args(["--mount", "sh", "-c", &script]));
        let started: Vec<u32> = napi_threads().difference(&before).copied().collect();
        let [id] = started[..] else { panic!("expected one new NAPI thread, found {started:?}") };
        link.server.run(&format!("taskset -p -c {} {id}", CORES.server));
        Self { link, id }
    }

    pub fn cpu_time(&self) -> Duration {
        let text = std::fs::read_to_string(format!("/proc/{}/schedstat", self.id)).expect("the thread runs");
        Duration::from_nanos(field(&text, "").expect("the thread's CPU time"))
    }
}

impl Drop for ReceiveThread<'_> {
    fn drop(&mut self) {
        switch_napi(self.link, false);
    }
}

/// veth uses NAPI when the receiver has GRO and the sender has no TSO, which the load's ACKs do not need.
fn switch_napi(link: &Link, is_on: bool) {
    let (gro, tso) = if is_on { ("on", "off") } else { ("off", "on") };
    link.server.run(&format!("ethtool -K {INTERFACE} gro {gro}"));
    link.load.run(&format!("ethtool -K {INTERFACE} tso {tso}"));
}

fn napi_threads() -> BTreeSet<u32> {
    let entries = std::fs::read_dir("/proc").expect("/proc lists").flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let prefix = format!("napi/{INTERFACE}-");
    ids.filter(|id| {
        std::fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|name| name.starts_with(&prefix))
    })
    .collect()
}
