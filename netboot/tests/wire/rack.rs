//! A server without sockets, and clients that speak to it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use dhcproto::v4::{MessageType, borrowed};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::RecordType;
use rackboot_contract::edit::{self, Context as EditContext};
use rackboot_contract::model::{Architecture, BootFile, Mac, NodeId};
use rackboot_netboot::boot::{Chainloads, Content, Loaders, Path, lookup};
use rackboot_netboot::config::Config;
use rackboot_netboot::dhcp::{Action, Arrival, Context, Door, Lease, Leases, Route, Server};
use rackboot_netboot::dns::{self, Answer, Client, Transport};
use rackboot_netboot::event::{Event, Refusal};
use rackboot_netboot::site::{Host, Link, Site};
use rackboot_netboot::tables::Tables;
use serde_json::{Value, json};
use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{EthernetFrame, Ipv4Packet, Ipv4Repr, UdpPacket};

pub const LINK: u32 = 2;
pub const UPLINK: u32 = 3;
pub const SERVER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
/// The node of the recordings.
pub const N1: Mac = Mac([0x52, 0x54, 0, 0x12, 0x34, 0x56]);
pub const N1_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 111);
pub const N1_BMC: Mac = Mac([2, 0, 0, 0, 0, 0xb1]);
/// A node behind the relay.
pub const FAR: Mac = Mac([2, 0, 0, 0, 0, 0xfa]);
pub const FAR_IP: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 11);
pub const RELAY: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);
pub const POOL: &str = r#"pool = "192.0.2.200-192.0.2.203""#;

pub fn ip(text: &str) -> Ipv4Addr {
    text.parse().unwrap()
}

pub fn stranger(number: u8) -> Mac {
    Mac([2, 0, 0, 0, 1, number])
}

pub fn file(byte: u8) -> Value {
    json!({"source": "/boot/file", "sha256": format!("{byte:02x}").repeat(32), "size": 1000})
}

pub struct Rack {
    pub tables: Tables,
    pub server: Server,
    pub chainloads: Chainloads,
    pub is_secondary: bool,
    pub now: Duration,
    /// What the server has asked to have stored.
    pub stored: Vec<Lease>,
}

impl Rack {
    /// 192.0.2.0/24 on a link, with `more` after its keys, and 198.51.100.0/24 behind a relay.
    pub fn new(more: &str) -> Self {
        Self::with_config(&format!(
            "[[network]]\nsubnet = '198.51.100.0/24'\nrouter = '{RELAY}'\n\
             [[network]]\ninterface = 'prov0'\nsubnet = '192.0.2.0/24'\nrouter = '192.0.2.254'\n{more}"
        ))
    }

    pub fn with_config(text: &str) -> Self {
        let config = Config::parse(text).unwrap();
        config.check().unwrap();
        let link = |name: &str, index, addresses: &[&str]| Link {
            name: name.into(),
            index,
            mac: Some(Mac([2, 0, 0, 0, 0, index as u8])),
            has_carrier: true,
            addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
        };
        let links = vec![
            link(
                "prov0",
                LINK,
                &["192.0.2.1/24", "192.0.2.2/24", "198.18.0.1/15", "2001:db8::1/64", "fe80::2/64"],
            ),
            link("wan0", UPLINK, &["203.0.113.1/24"]),
        ];
        let loaders = Loaders::find(&config, ["shim-other".into()], |_| true);
        let site = Site::compile(config, Host { links, loaders, ..Host::default() }).unwrap();
        let tables = Tables { site: Arc::new(site), intent: Arc::default(), intent_lost: false };
        let mut rack = Self {
            tables,
            server: Server::new(Leases::default()),
            chainloads: Chainloads::default(),
            is_secondary: false,
            now: Duration::ZERO,
            stored: Vec::new(),
        };
        rack.edit(json!({"apply": {"nodes": [
            {"name": "n1", "aliases": ["x1c0n1"], "labels": {"rack": "r1"}, "bmc": {"mac": N1_BMC, "ip": "192.0.2.12"},
             "interfaces": [{"mac": N1, "ip": N1_IP, "ipv6": "2001:db8::111"}, {"name": "ib0", "ip": "203.0.113.111"}]},
            {"name": "far", "interfaces": [{"mac": FAR, "ip": FAR_IP}]},
        ]}}));
        rack
    }

    pub fn edit(&mut self, edit: Value) {
        self.try_edit(edit).unwrap();
    }

    pub fn try_edit(&mut self, edit: Value) -> Result<(), String> {
        let context = EditContext {
            addressing: &self.tables.site.addressing,
            leases: &Default::default(),
            now_unix_ms: 0,
            first_new_id: NodeId(self.tables.intent.inventory.len() as u64),
            sheets: None,
        };
        let plan = edit::plan(&self.tables.intent, serde_json::from_value(edit).unwrap(), context);
        self.tables.intent = Arc::new(plan.map_err(|problems| problems[0].to_string())?.next);
        Ok(())
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.server.sweep(self.now);
    }

    /// Loses all that was not stored.
    pub fn restart(&mut self) {
        let latest: std::collections::BTreeMap<_, _> =
            self.stored.iter().map(|lease| (lease.address, lease.clone())).collect();
        self.server = Server::new(Leases::restore(latest.into_values().collect(), self.now));
    }

    pub fn handle(&mut self, datagram: &[u8], arrival: Arrival) -> (Action, Vec<u8>) {
        let mut out = Vec::new();
        let context = Context {
            tables: &self.tables,
            chainloads: &self.chainloads,
            is_secondary: self.is_secondary,
            now: self.now,
        };
        (self.server.handle(context, datagram, arrival, &mut out), out)
    }

    /// Does all that the daemon would, waiting included.
    pub fn carry_out(&mut self, packet: &[u8], arrival: Arrival) -> Option<(Event, Option<Route>, Vec<u8>)> {
        let arrival = Arrival { time: self.now, ..arrival };
        loop {
            match self.handle(packet, arrival) {
                (Action::RetryAt(time), _) => self.now = time,
                (Action::Nothing, _) => return None,
                (Action::Finish { event, route, .. }, bytes) => return Some((event, route, bytes)),
                (Action::Store { lease, event, route, .. }, bytes) => {
                    self.stored.push(lease);
                    return Some((event, route, bytes));
                }
            }
        }
    }

    pub fn deliver(&mut self, datagram: &[u8], arrival: Arrival) -> Outcome {
        let (event, route, bytes) = self.carry_out(datagram, arrival).unwrap();
        Outcome { event, reply: route.map(|route| Reply::new(route, bytes)) }
    }

    /// The kernel `file(0x86)` says that it is for x86-64, and `file(0xaa)` for ARM64.
    pub fn get<'a>(&'a self, client: impl Into<IpAddr>, path: &'a Path) -> Result<Content<'a>, Refusal> {
        let detect = |kernel: &BootFile| match kernel.sha256.0[0] {
            0x86 => Some(Architecture::X86_64),
            0xaa => Some(Architecture::Arm64),
            _ => None,
        };
        let client = client.into();
        let holder = || {
            self.server.leases().get(client).filter(|lease| lease.is_live(self.now)).map(|lease| lease.mac)
        };
        lookup(&self.tables, self.tables.asker(client, holder), path, &detect)
    }

    /// A script or a document.
    #[track_caller]
    pub fn text(&self, client: impl Into<IpAddr>, path: &str) -> String {
        match self.get(client, &Path::normalise(path.as_bytes())) {
            Ok(Content::Script(script)) => script.text,
            Ok(Content::Document(text)) => text,
            other => panic!("{other:?}"),
        }
    }

    pub fn send(&mut self, packet: &Packet) -> Outcome {
        self.deliver(&packet.bytes(), packet.arrival)
    }

    #[track_caller]
    pub fn reply_to(&mut self, packet: &Packet) -> Reply {
        let Outcome { event, reply } = self.send(packet);
        reply.unwrap_or_else(|| panic!("no reply: {event}"))
    }

    /// The four-packet exchange.
    #[track_caller]
    pub fn lease(&mut self, mac: Mac, hostname: &str) -> Ipv4Addr {
        let address = self.reply_to(&Packet::discover(mac)).yiaddr();
        let ack = self.reply_to(&Packet::select(mac, address).option(12, hostname));
        assert_eq!((ack.kind(), ack.yiaddr()), (MessageType::Ack, address));
        address
    }

    pub fn ask_dns(&self, client: Ipv4Addr, transport: Transport, query: &[u8]) -> (Answer, Vec<u8>) {
        let mut out = Vec::new();
        let client = Client { address: client.into(), server: SERVER.into(), transport };
        (dns::answer(&self.tables, self.server.leases(), self.now, client, query, &mut out), out)
    }
}

pub fn dns_query(name: &str, kind: RecordType) -> Message {
    let mut message =
        Message::new(7, hickory_proto::op::MessageType::Query, hickory_proto::op::OpCode::Query);
    message.metadata.recursion_desired = true;
    message.add_query(Query::query(hickory_proto::rr::Name::from_ascii(name).unwrap(), kind));
    message
}

pub struct Outcome {
    pub event: Event,
    pub reply: Option<Reply>,
}

#[derive(Clone)]
pub struct Packet {
    pub header: [u8; 240],
    options: Vec<u8>,
    pub arrival: Arrival,
}

impl Packet {
    pub const BROADCAST: Arrival = Arrival {
        door: Door::V4,
        link: LINK,
        source: SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 68),
        destination: IpAddr::V4(Ipv4Addr::BROADCAST),
        time: Duration::ZERO,
    };

    pub fn new(kind: MessageType, mac: Mac) -> Self {
        let mut header = [0; 240];
        header[..8].copy_from_slice(&[1, 1, 6, 0, 0xca, 0xfe, 0xf0, 0x0d]);
        header[28..34].copy_from_slice(&mac.0);
        header[236..].copy_from_slice(&dhcproto::v4::MAGIC);
        Self { header, options: vec![53, 1, kind.into()], arrival: Self::BROADCAST }
    }

    pub fn discover(mac: Mac) -> Self {
        Self::new(MessageType::Discover, mac)
    }

    /// A REQUEST in the INIT-REBOOT state.
    pub fn reboot(mac: Mac, address: Ipv4Addr) -> Self {
        Self::new(MessageType::Request, mac).option(50, address.octets())
    }

    pub fn select(mac: Mac, address: Ipv4Addr) -> Self {
        Self::reboot(mac, address).option(54, SERVER.octets())
    }

    /// A message that a client with an address sends straight to the server.
    pub fn unicast(kind: MessageType, mac: Mac, address: Ipv4Addr) -> Self {
        let mut packet = Self::new(kind, mac).field(12, address);
        (packet.arrival.source, packet.arrival.destination) = ((address, 68).into(), SERVER.into());
        packet
    }

    pub fn pxe(self, architecture: u16) -> Self {
        self.option(60, format!("PXEClient:Arch:{architecture:05}:UNDI:003000"))
            .option(93, architecture.to_be_bytes())
    }

    pub fn relayed(mut self, relay: Ipv4Addr, port: u16) -> Self {
        self.arrival = Arrival {
            link: UPLINK,
            source: (relay, port).into(),
            destination: SERVER.into(),
            ..Self::BROADCAST
        };
        self.field(24, relay)
    }

    pub fn field(mut self, at: usize, address: Ipv4Addr) -> Self {
        self.header[at..at + 4].copy_from_slice(&address.octets());
        self
    }

    pub fn option(mut self, code: u8, value: impl AsRef<[u8]>) -> Self {
        self.options.extend([code, value.as_ref().len() as u8]);
        self.options.extend(value.as_ref());
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        [&self.header, &*self.options, &[255]].concat()
    }
}

/// A reply, as smoltcp and dhcproto read it.
pub struct Reply {
    pub bytes: Vec<u8>,
    /// None if the kernel is to route it.
    pub to_mac: Option<Mac>,
    pub to: SocketAddrV4,
}

impl Reply {
    fn new(route: Route, bytes: Vec<u8>) -> Self {
        let Route::Datagram { to: SocketAddr::V4(to), .. } = route else {
            let frame = EthernetFrame::new_checked(&bytes[..]).unwrap();
            let packet = Ipv4Packet::new_checked(frame.payload()).unwrap();
            let header = Ipv4Repr::parse(&packet, &ChecksumCapabilities::default()).unwrap();
            let udp = UdpPacket::new_checked(packet.payload()).unwrap();
            assert!(
                udp.verify_checksum(&header.src_addr.into(), &header.dst_addr.into()) && udp.src_port() == 67
            );
            let to = SocketAddrV4::new(header.dst_addr, udp.dst_port());
            return Self { bytes: udp.payload().into(), to_mac: Some(Mac(frame.dst_addr().0)), to };
        };
        Self { bytes, to_mac: None, to }
    }

    pub fn message(&self) -> borrowed::Message<'_> {
        borrowed::Message::new(&self.bytes).unwrap()
    }

    pub fn options(&self) -> Vec<(u8, Vec<u8>)> {
        self.message().opts().map(|option| (option.code().into(), option.data().into())).collect()
    }

    pub fn option(&self, wanted: u8) -> Option<Vec<u8>> {
        self.options().into_iter().find_map(|(code, value)| (code == wanted).then_some(value))
    }

    pub fn kind(&self) -> MessageType {
        self.option(53).unwrap()[0].into()
    }

    pub fn yiaddr(&self) -> Ipv4Addr {
        self.message().yiaddr()
    }

    pub fn file(&self) -> String {
        String::from_utf8(self.message().fname().into()).unwrap()
    }
}
