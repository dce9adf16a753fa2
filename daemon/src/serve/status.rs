//! What `rackboot status` and `rackboot lease list` show.

use std::time::Duration;

use rackboot_admin::unix_ms;
use rackboot_contract::api::{LeaseView, Status};
use rackboot_contract::selector::fold;
use rackboot_netboot::dhcp::{Lease, LeaseState};
use rackboot_netboot::event::Subject;

use super::{Shared, readiness};
use crate::sync::{self, Follower};

/// Firmware has used up its retries by then.
const QUIET_AFTER: Duration = Duration::from_secs(90);

/// Everything but the quiet nodes, for which the history must be read.
pub fn summary(shared: &Shared) -> Status {
    Follower::of(shared).review();
    let (tables, now, sync) = (shared.tables.load_full(), shared.clock.now(), sync::status::current(shared));
    let mut conditions = shared.conditions.all();
    match &sync {
        Some(sync) => conditions.extend_from_slice(&sync.conditions),
        None => conditions.extend(sync::status::conditions_alone(shared)),
    }
    let leases = shared.dhcp.lock().leases().records().iter().filter(|lease| lease.is_bound(now)).count();
    Status {
        version: env!("CARGO_PKG_VERSION").into(),
        uptime_seconds: shared.clock.uptime().as_secs(),
        readiness: readiness(shared),
        quiet_nodes: None,
        profiles: tables.intent.live_profiles().len(),
        leases,
        networks: tables.site.views.clone(),
        conditions,
        sync,
    }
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
            LeaseState::Foreign => "foreign",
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
