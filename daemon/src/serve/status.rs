//! What `rackboot status` and `rackboot lease list` show.

use std::collections::BTreeMap;
use std::time::Duration;

use rackboot_admin::views::Viewer;
use rackboot_admin::{Backend, unix_ms};
use rackboot_contract::api::{LeaseView, Obstacle, Status};
use rackboot_contract::selector::fold;
use rackboot_netboot::dhcp::{Lease, LeaseState};
use rackboot_netboot::event::Subject;

use super::Shared;

/// Firmware has used up its retries by then.
const QUIET_AFTER: Duration = Duration::from_secs(90);

/// Everything but the quiet nodes, for which the history must be read.
pub fn summary(shared: &Shared) -> Status {
    let (tables, now) = (shared.tables.load_full(), shared.clock.now());
    let mut status = Status {
        version: env!("CARGO_PKG_VERSION").into(),
        uptime_seconds: shared.clock.uptime().as_secs(),
        nodes: 0,
        nodes_bootable: 0,
        nodes_on_own_disk: 0,
        obstacles: Vec::new(),
        quiet_nodes: None,
        profiles: tables.intent.live_profiles().len(),
        leases: shared.dhcp.lock().leases().records().iter().filter(|lease| lease.is_bound(now)).count(),
        networks: tables.site.views.clone(),
        conditions: shared.conditions.all(),
    };
    let Ok(snapshot) = shared.snapshot() else { return status };
    let (viewer, mut hindered) = (Viewer::new(shared, &snapshot), BTreeMap::<String, Vec<&str>>::new());
    for node in snapshot.intent.inventory.nodes() {
        let next_boot = viewer.next_boot(node);
        status.nodes += 1;
        match (next_boot.profile, next_boot.obstacle) {
            (None, _) => status.nodes_on_own_disk += 1,
            (_, None) => status.nodes_bootable += 1,
            (_, Some(reason)) => hindered.entry(reason).or_default().push(node.name()),
        }
    }
    status.obstacles = hindered
        .into_iter()
        .map(|(reason, nodes)| Obstacle { count: nodes.len(), nodes: fold(nodes), reason })
        .collect();
    status
}

pub fn full(shared: &Shared) -> Status {
    let intent = shared.tables.load().intent.clone();
    let latest = shared.history.latest(intent.inventory.nodes().map(|node| Subject::Node(node.id().0)));
    let since = unix_ms().saturating_sub(QUIET_AFTER.as_millis() as u64);
    let quiet = intent.inventory.nodes().filter(|&node| {
        let revision = intent.resolve(node).profile().map(|live| &live.revision);
        latest
            .get(&Subject::Node(node.id().0))
            .is_some_and(|last| last.unix_ms < since && last.event.expects_more(revision))
    });
    Status {
        quiet_nodes: Some(fold(quiet.map(|node| node.name()))).filter(|nodes| !nodes.is_empty()),
        ..summary(shared)
    }
}

pub fn leases(shared: &Shared) -> Vec<LeaseView> {
    let now = shared.clock.now();
    let mut leases: Vec<Lease> =
        shared.dhcp.lock().leases().records().iter().filter(|lease| lease.is_live(now)).cloned().collect();
    leases.sort_unstable_by_key(|lease| lease.address);
    let view = |lease: Lease| {
        let state = match lease.state {
            LeaseState::Offered => return None,
            LeaseState::Bound => "bound",
            LeaseState::Declined => "declined",
            LeaseState::InUse => "in-use",
        };
        let seconds_left = lease.until - now.as_secs() as u32 - 1;
        Some(LeaseView {
            ip: lease.address,
            mac: lease.mac,
            hostname: lease.hostname.map(Into::into),
            state: state.into(),
            seconds_left,
        })
    };
    leases.into_iter().filter_map(view).collect()
}
