//! Keeps the tables and the sockets in step with the configuration and the host.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rackboot_admin::process;
use rackboot_contract::edit::readdressing;
use rackboot_contract::selector::fold;
use rackboot_netboot::site::Site;
use rackboot_netboot::tables::Tables;
use sd_notify::NotifyState;
use tokio::task::JoinHandle;

use super::conditions::neighbours_fit;
use super::{Check, Lanes, Shared, memory};
use crate::config::Source;
use crate::net::host;
use crate::net::listeners::Listeners;

const FILE_INTERVAL: Duration = Duration::from_secs(60);

pub struct Supervisor {
    source: Source,
    shared: Arc<Shared>,
    listeners: Listeners,
    lanes: Lanes,
    tending_files: Option<JoinHandle<()>>,
    files_due: Duration,
    settling: memory::Settling,
}

impl Supervisor {
    /// Fails if a socket cannot be opened. A missing interface is only waited for.
    pub async fn start(source: Source, shared: Arc<Shared>, lanes: Lanes) -> Result<Self> {
        let mut supervisor = Self {
            source,
            listeners: Listeners::new(shared.clone(), lanes.clone()),
            lanes,
            shared,
            tending_files: None,
            files_due: Duration::ZERO,
            settling: memory::Settling::default(),
        };
        let site = supervisor.site();
        supervisor.listeners.fit_to(&site).await?;
        supervisor.announce(None, &site);
        Ok(supervisor)
    }

    fn site(&self) -> Arc<Site> {
        self.shared.tables.load().site.clone()
    }

    fn serve(&self, site: Arc<Site>) {
        let before = self.shared.tables.rcu(|tables| Tables { site: site.clone(), ..Tables::clone(tables) });
        self.announce(Some(&before.site), &site);
        self.shared.sync.notice_site();
    }

    fn announce(&self, before: Option<&Site>, site: &Site) {
        for network in &site.networks {
            if before.is_none_or(|before| before.networks.iter().all(|old| old.subnet != network.subnet)) {
                let way = network
                    .link
                    .as_ref()
                    .map_or("through a relay".into(), |link| format!("on {}", link.name));
                tracing::info!("serving {} {way}, as {}", network.subnet.net, network.server);
            }
        }
        let waiting = site
            .config
            .networks
            .iter()
            .zip(&site.views)
            .filter_map(|(network, view)| Some(format!("network {network}: {}", view.waiting.as_ref()?)));
        let waiting = waiting.collect::<Vec<_>>().join("; ");
        self.shared
            .conditions
            .report(Check::NetworksServed, &if waiting.is_empty() { Ok(()) } else { Err(waiting) });
        self.shared.conditions.report(Check::LoadersPresent, &site.host.loaders.check(None, None));
        self.shared.conditions.report(Check::ProbePresent, &site.check_probe());
    }

    pub async fn follow_host(&mut self) {
        let site = self.site();
        let site = match host::fit(site.config.clone()).map(Arc::new) {
            Ok(now) if now.host != site.host => {
                self.serve(now.clone());
                now
            }
            _ => site,
        };
        let listening = self.listeners.fit_to(&site).await;
        self.shared.conditions.report(Check::Listening, &listening);
    }

    pub async fn reload(&mut self) -> Result<()> {
        if let Ok(now) = NotifyState::monotonic_usec_now() {
            process::notify(&[NotifyState::Reloading, now]);
        }
        let reloaded = self.try_reload().await;
        if reloaded.is_ok() {
            tracing::info!("reloaded the configuration");
        }
        // This also reopens whatever a refused configuration had closed.
        self.follow_host().await;
        self.shared.conditions.report(Check::ConfigurationApplied, &reloaded);
        process::notify(&[NotifyState::Ready]);
        reloaded
    }

    async fn try_reload(&mut self) -> Result<()> {
        let (old, new) = (self.shared.tables.load_full(), Arc::new(host::fit(self.source.load()?)?));
        let paths = |site: &Site| (site.config.state_dir.clone(), site.config.socket.clone());
        ensure!(paths(&old.site) == paths(&new), "state_dir and socket change only with a restart");
        ensure!(
            new.config.openchami.is_none() || !self.shared.sync.follows_plane(),
            "[openchami] cannot be used while a plane is followed; use `rackboot leave` first"
        );
        if let [first, rest @ ..] = &readdressing(&old.intent, &old.site.addressing, &new.addressing)[..] {
            let others = fold(rest.iter().filter_map(|problem| problem.node.as_deref()));
            let others = if rest.is_empty() { others } else { format!(" (and likewise {others})") };
            bail!("the new configuration would break {first}{others}; change or remove such nodes first");
        }
        self.listeners.fit_to(&new).await?;
        self.serve(new);
        Ok(())
    }

    pub async fn do_chores(&mut self) {
        self.follow_host().await;
        let (shared, tables) = (&self.shared, self.shared.tables.load_full());
        let now = shared.clock.now();
        shared.chainloads.lock().sweep(now);
        shared.dhcp.lock().sweep(now);
        let fit = |(version, is_ipv4): (&str, bool)| {
            let is_counted = |address: &IpAddr| {
                address.is_ipv4() == is_ipv4
                    && tables.site.network_of(*address).is_some_and(|network| network.link.is_some())
            };
            let leases = shared
                .dhcp
                .lock()
                .leases()
                .records()
                .iter()
                .filter(|lease| is_counted(&lease.address))
                .count();
            let ports = tables.intent.inventory.nodes().flat_map(|node| node.ports());
            let machines = leases + ports.flat_map(|port| port.addresses()).filter(is_counted).count();
            neighbours_fit(machines, host::neighbour_limit(version))
        };
        shared
            .conditions
            .report(Check::NeighboursFit, &[("ipv4", true), ("ipv6", false)].into_iter().try_for_each(fit));

        if self.tending_files.as_ref().is_none_or(JoinHandle::is_finished) && now >= self.files_due {
            self.files_due = now + FILE_INTERVAL;
            let shared = shared.clone();
            self.tending_files = Some(tokio::task::spawn_blocking(move || tend_files(&shared)));
        }
        process::return_free_memory();
        if self.settling.is_due(process::anonymous_bytes()) {
            let (shared, lanes) = (shared.clone(), self.lanes.clone());
            tokio::task::spawn_blocking(move || memory::gather(&shared, &lanes));
        }
    }
}

/// Hashing the live files ahead of need spares the first node the wait, and finds damage before it does.
fn tend_files(shared: &Shared) {
    let intent = shared.tables.load().intent.clone();
    for (_, file) in intent.served_revisions().flat_map(|revision| revision.profile.boot_files()) {
        let _ = shared.artifacts.verify(file.sha256);
    }
    // Either failure shows in `rackboot status`.
    let _ = shared.editing().clean_up();
}
