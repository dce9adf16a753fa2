//! Prometheus metrics. They are read off the daemon's own state at each scrape, and have no label per node.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use rackboot_contract::api::SyncStatus;
use rackboot_netboot::event::Lookup;
use tokio::task::JoinSet;

use super::{Shared, status};

const MAX_SCRAPES: usize = 8;
const PATIENCE: Duration = Duration::from_secs(10);

/// Anyone who reaches the port can connect, so connections are few, short, and good for one request.
pub async fn serve(shared: Arc<Shared>, listener: std::net::TcpListener) -> io::Result<()> {
    let service =
        TowerToHyperService::new(axum::Router::new().route("/metrics", get(scrape)).with_state(shared));
    let (mut listener, mut scrapes) = (tokio::net::TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        if scrapes.len() == MAX_SCRAPES {
            scrapes.join_next().await;
        }
        let (stream, _) = Listener::accept(&mut listener).await;
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service.clone());
        scrapes.spawn(tokio::time::timeout(PATIENCE, connection));
    }
}

pub async fn scrape(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let encode = move || {
        let (mut registry, mut text) = (Registry::with_prefix("rackboot"), String::new());
        registry.register_collector(Box::new(Reading::of(&shared)));
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    };
    let text = tokio::task::spawn_blocking(encode).await.unwrap_or_default();
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

type Sample = (Vec<(&'static str, String)>, u64);

/// Each metric's name, type, help text and samples.
#[derive(Debug)]
struct Reading(Vec<(&'static str, MetricType, &'static str, Vec<Sample>)>);

fn by<V: Into<String>>(label: &'static str, values: impl IntoIterator<Item = (V, u64)>) -> Vec<Sample> {
    values.into_iter().map(|(value, number)| (vec![(label, value.into())], number)).collect()
}

impl Reading {
    fn of(shared: &Shared) -> Self {
        use MetricType::{Counter, Gauge};
        let (status, tally, counters) = (status::summary(shared), shared.history.tally(), &shared.counters);
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        let only = |number: u64| vec![(Vec::new(), number)];
        let events = tally.events.iter().map(|&((protocol, kind, reason), count)| {
            (
                vec![
                    ("protocol", <&str>::from(protocol).into()),
                    ("kind", kind.into()),
                    ("reason", reason.into()),
                ],
                count,
            )
        });
        let lookups =
            Lookup::ALL.map(|result| (<&str>::from(result), read(&counters.lookups[result as usize])));
        let bytes = [("tftp", read(&counters.tftp_bytes)), ("http", read(&counters.http_bytes))];
        let open = [
            ("tftp", &shared.tftp_transfers),
            ("http", &shared.http_connections),
            ("dns", &shared.dns_connections),
        ];
        let conditions =
            status.conditions.into_iter().map(|condition| (condition.kind, condition.status.into()));
        let pool_size = status
            .networks
            .iter()
            .filter_map(|network| network.pool)
            .map(|pool| u64::from(pool.size()))
            .sum();
        let of_sync = |value: fn(&SyncStatus) -> Option<u64>| {
            status.sync.as_ref().and_then(value).map(only).unwrap_or_default()
        };
        Self(vec![
            ("events", Counter, "Requests by what became of them", events.collect()),
            ("events_dropped", Counter, "Events left off timelines", only(tally.dropped)),
            ("dns_queries", Counter, "DNS queries by result", by("result", lookups)),
            (
                "dns_upstream_failures",
                Counter,
                "Questions that no upstream server answered",
                only(read(&counters.upstream_failures)),
            ),
            ("sent_bytes", Counter, "Bytes of downloads that have ended", by("protocol", bytes)),
            (
                "replies_unsent",
                Counter,
                "DHCP and DNS replies that the kernel would not take",
                only(read(&counters.unsent)),
            ),
            (
                "connections",
                Gauge,
                "Open transfers and connections",
                by("protocol", open.map(|(name, slots)| (name, slots.in_use() as u64))),
            ),
            (
                "fact_evaluations",
                Counter,
                "Times that a node's facts were run through the rules",
                only(read(&counters.evaluations)),
            ),
            ("nodes", Gauge, "Known nodes", only(status.readiness.nodes as u64)),
            (
                "nodes_bootable",
                Gauge,
                "Nodes that can boot a profile with the uplink cut",
                only(status.readiness.nodes_bootable as u64),
            ),
            (
                "nodes_on_own_disk",
                Gauge,
                "Nodes without a profile",
                only(status.readiness.nodes_on_own_disk as u64),
            ),
            ("leases", Gauge, "Pool addresses that are leased", only(status.leases as u64)),
            ("pool_addresses", Gauge, "Addresses in all pools", only(pool_size)),
            (
                "condition",
                Gauge,
                "1 while the condition holds, 0 while it needs attention",
                by("type", conditions),
            ),
            (
                "sync_generation",
                Gauge,
                "The plane's generation that is served",
                of_sync(|sync| Some(sync.accepted?.number)),
            ),
            (
                "sync_silence_seconds",
                Gauge,
                "Time since the last contact with the plane",
                of_sync(|sync| sync.seconds_since_contact),
            ),
            (
                "sync_overrides",
                Gauge,
                "Objects that differ from the plane's",
                of_sync(|sync| Some(sync.overrides as u64)),
            ),
            ("uptime_seconds", Gauge, "Time since the start", only(status.uptime_seconds)),
        ])
    }
}

impl Collector for Reading {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        for (name, kind, help, samples) in &self.0 {
            let mut metric = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, number) in samples {
                let mut sample = metric.encode_family(labels)?;
                match kind {
                    MetricType::Counter => sample.encode_counter::<NoLabelSet, u64, u64>(number, None)?,
                    _ => sample.encode_gauge(number)?,
                }
            }
        }
        Ok(())
    }
}
