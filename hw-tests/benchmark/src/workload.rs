//! The loads, their targets, and the measuring of one server under one of them.

use std::time::Duration;

use clap::ValueEnum;

use crate::load::dhcp::Clients;
use crate::load::{Limit, Outcome, dhcp, dhcp6, dns, http, tftp};
use crate::receive_thread::ReceiveThread;
use crate::report::percentile_ms;
use crate::servers::{Kind, Server};
use crate::site::{KNOWN_NODES, Link};

/// A booting node asks three times: from its firmware, its boot loader and its system.
const EXCHANGES_PER_NODE: u64 = 3;
const POOL_LEASES: u64 = 20_000;
const DEFAULT_TIME: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Workload {
    Dhcp,
    DhcpDirect,
    DhcpPool,
    Dhcp6,
    Dhcp6Pool,
    Tftp,
    TftpLockstep,
    Dns,
    DnsBatched,
    Http,
}

/// One server under one load, once.
pub struct Sample {
    pub work: f64,
    pub per_cpu_second: f64,
    pub per_second: f64,
    /// p50 and p99, in milliseconds.
    pub latency: Option<[f64; 2]>,
    pub bytes_written: f64,
    pub pss_bytes: f64,
}

impl Workload {
    pub fn title(self) -> &'static str {
        match self {
            Self::Dhcp => "DHCP, known nodes, relayed",
            Self::DhcpDirect => "DHCP, known nodes, broadcast",
            Self::DhcpPool => "DHCP, new pool leases",
            Self::Dhcp6 => "DHCPv6, known nodes, relayed",
            Self::Dhcp6Pool => "DHCPv6, new pool leases",
            Self::Tftp => "TFTP, windowsize 4",
            Self::TftpLockstep => "TFTP, lock-step",
            Self::Dns => "DNS, dnsperf",
            Self::DnsBatched => "DNS, batched client",
            Self::Http => "HTTP, 64 MiB file",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Dhcp | Self::DhcpDirect | Self::DhcpPool | Self::Dhcp6 | Self::Dhcp6Pool => "exchanges",
            Self::Dns | Self::DnsBatched => "queries",
            Self::Tftp | Self::TftpLockstep | Self::Http => "MB",
        }
    }

    /// How many times the best peer's work rackboot should do in a second of CPU.
    pub fn target(self) -> Option<f64> {
        match self {
            Self::Dhcp | Self::DhcpDirect => Some(5.0),
            Self::DhcpPool | Self::Tftp => Some(3.0),
            Self::Dhcp6 | Self::Dhcp6Pool => Some(2.0),
            Self::TftpLockstep => Some(1.1),
            Self::Dns | Self::Http => Some(1.0),
            Self::DnsBatched => None,
        }
    }

    pub fn port(self) -> u16 {
        match self {
            Self::Dhcp | Self::DhcpDirect | Self::DhcpPool => 67,
            Self::Dhcp6 | Self::Dhcp6Pool => 547,
            Self::Tftp | Self::TftpLockstep => 69,
            Self::Dns | Self::DnsBatched => 53,
            Self::Http => 80,
        }
    }

    /// These get a server of their own, with another configuration.
    pub fn is_ipv6(self) -> bool {
        self.port() == 547
    }

    pub fn is_served_by(self, kind: Kind) -> bool {
        match kind {
            _ if self.is_ipv6() => matches!(kind, Kind::Rackboot | Kind::Kea),
            Kind::Rackboot | Kind::Joined => true,
            Kind::Bare => self != Self::Http,
            // Its DHCP is far behind Kea's either way, and slow enough to draw out the run.
            Kind::Dnsmasq => !matches!(self, Self::Http | Self::DhcpDirect),
            Kind::Kea => self.port() == 67,
            Kind::TftpdHpa => self.port() == 69,
            Kind::Nsd | Kind::Knot => self.port() == 53,
            Kind::Nginx => self == Self::Http,
        }
    }

    fn run(self, link: &Link, nodes: u32, time: Option<Duration>) -> Outcome {
        let boots =
            time.map_or(Limit::Count(EXCHANGES_PER_NODE * u64::from(nodes.max(KNOWN_NODES))), Limit::Time);
        let time = time.unwrap_or(DEFAULT_TIME);
        link.load.enter(|| match self {
            Self::Dhcp => dhcp::run(Clients::Relayed(nodes), boots),
            Self::DhcpDirect => dhcp::run(Clients::Direct(nodes), boots),
            Self::DhcpPool => dhcp::run(Clients::Strangers, Limit::Count(POOL_LEASES)),
            Self::Dhcp6 => dhcp6::run(Some(nodes), boots),
            Self::Dhcp6Pool => dhcp6::run(None, Limit::Count(POOL_LEASES)),
            Self::Tftp => tftp::run(4, Limit::Time(time)),
            Self::TftpLockstep => tftp::run(1, Limit::Time(time)),
            Self::Dns => dns::run_dnsperf(&link.load, nodes, time),
            Self::DnsBatched => dns::run(nodes, Limit::Time(time)),
            Self::Http => http::run(Limit::Time(time)),
        })
    }

    /// `time` replaces the usual length of every load but that of the pool.
    pub fn measure(self, server: &Server, nodes: u32, time: Option<Duration>) -> Sample {
        let meter = &server.meter;
        if self == Self::Dns {
            // dnsperf does not read the addresses, so every name is checked first.
            server.link.load.enter(|| dns::run(nodes, Limit::Count(nodes.into())));
            meter.wait_until_idle();
        }
        let receiver = (self == Self::Http).then(|| ReceiveThread::start(&server.link));
        let cpu_used =
            || meter.cpu_time() + receiver.as_ref().map_or(Duration::ZERO, ReceiveThread::cpu_time);
        let (cpu_before, written_before) = (cpu_used(), meter.bytes_written());
        let Outcome { work, elapsed, mut latencies } = self.run(&server.link, nodes, time);
        server.settle();
        let cpu_time = cpu_used() - cpu_before;
        latencies.sort_unstable();
        Sample {
            work,
            per_cpu_second: work / cpu_time.as_secs_f64(),
            per_second: work / elapsed.as_secs_f64(),
            latency: (!latencies.is_empty())
                .then(|| [50, 99].map(|percent| percentile_ms(&latencies, percent))),
            bytes_written: (meter.bytes_written() - written_before) as f64,
            pss_bytes: meter.pss_bytes() as f64,
        }
    }
}
