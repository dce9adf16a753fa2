//! Answers for our own names, straight from the inventory, the leases and the configuration.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::forward::{Forwarded, Question};
use super::name::{labels, labels_before};
use super::wire::{CLASS_IN, HEADER_LEN, IS_RESPONSE, OPCODE, Query, Response, Section, UDP_PAYLOAD};
use super::zone::{NEGATIVE_TTL, Record, SERVER_LABEL};
use crate::dhcp::Leases;
use crate::event::{Ignored, Lookup};
use crate::tables::Tables;

const TTL: u32 = 60;
const MAX_CNAME_CHAIN: usize = 8;
/// A lease whose client gave no name is called `dhcp-192-0-2-200`.
const NAMELESS_PREFIX: &str = "dhcp-";
const REVERSE_V4: &[u8] = b"\x07in-addr\x04arpa\0";
const REVERSE_V6: &[u8] = b"\x03ip6\x04arpa\0";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
}

#[derive(Debug, Clone, Copy)]
pub struct Client {
    pub address: IpAddr,
    /// The address of ours that it asked.
    pub server: IpAddr,
    pub transport: Transport,
}

pub enum Answer {
    /// The reply is written.
    Ready(Lookup),
    /// Give this to the [`super::Forwarder`].
    Forward(Forwarded),
    Ignore(Ignored),
}

/// Whether a pool client may call itself `name`. It can take no name of ours, nor one that others look up to
/// find a proxy or a router.
pub fn lease_may_be_named(tables: &Tables, name: &str) -> bool {
    let zone = &tables.site.zone;
    !["localhost", "wpad", "isatap", SERVER_LABEL].contains(&name)
        && !name.starts_with(NAMELESS_PREFIX)
        && tables.intent.inventory.by_name(name.as_bytes()).is_none()
        && (zone.records.is_empty()
            || !zone
                .records
                .contains_key(&[&[name.len() as u8], name.as_bytes(), zone.domain.wire()].concat()))
}

/// Writes the reply to `message` into `out`, or as much of it as needs no other server.
pub fn answer(
    tables: &Tables,
    leases: &Leases,
    now: Duration,
    client: Client,
    message: &[u8],
    out: &mut Vec<u8>,
) -> Answer {
    match message.get(..HEADER_LEN) {
        None => return Answer::Ignore(Ignored::Malformed),
        Some(header) if header[2] & IS_RESPONSE != 0 => return Answer::Ignore(Ignored::NotARequest),
        Some(_) => {}
    }
    let (site, query) = (&tables.site, Query::parse(message));
    let is_ours = site.serves(client.address);
    let mut response = Response::start(message, query.as_ref(), is_ours, out);
    let limit = usize::from(match client.transport {
        Transport::Tcp => u16::MAX,
        Transport::Udp => {
            query.as_ref().and_then(|query| query.edns).map_or(0, |edns| edns.payload).clamp(512, UDP_PAYLOAD)
        }
    });
    let admitted = is_ours || site.config.dns_clients.iter().any(|net| net.contains(&client.address));
    let code = match query {
        _ if !admitted => ResponseCode::Refused,
        _ if message[2] & OPCODE != 0 => ResponseCode::NotImp,
        None => ResponseCode::FormErr,
        Some(Query { edns: Some(edns), .. }) if edns.version > 0 => ResponseCode::BADVERS,
        Some(Query { class, kind, .. })
            if class != CLASS_IN || matches!(kind, RecordType::AXFR | RecordType::IXFR) =>
        {
            ResponseCode::Refused
        }
        Some(query) => {
            let mut lowered = [0; 255];
            let name = &mut lowered[..query.name.len()];
            name.copy_from_slice(query.name);
            name.make_ascii_lowercase();
            match (Names { tables, leases, now, server: client.server }).resolve(
                name,
                query.kind,
                &mut response,
            ) {
                Ok(code) => code,
                Err(foreign) if is_ours => {
                    let dnssec_ok = query.edns.is_some_and(|edns| edns.dnssec_ok);
                    let question = Question { name: foreign.into(), kind: query.kind.into(), dnssec_ok };
                    response.finish(ResponseCode::NoError, false, usize::MAX);
                    return Answer::Forward(Forwarded {
                        question,
                        begun: out.clone(),
                        limit,
                        from: client.address,
                    });
                }
                // An outside client follows a CNAME that leaves our zone by itself.
                Err(foreign) if foreign != name => ResponseCode::NoError,
                Err(_) => ResponseCode::Refused,
            }
        }
    };
    let lookup = match code {
        ResponseCode::NoError => Lookup::Answered,
        ResponseCode::NXDomain => Lookup::NoSuchName,
        ResponseCode::Refused => Lookup::Refused,
        _ => Lookup::Failed,
    };
    response.finish(code, matches!(lookup, Lookup::Answered | Lookup::NoSuchName), limit);
    Answer::Ready(lookup)
}

#[derive(Clone, Copy)]
struct Names<'a> {
    tables: &'a Tables,
    leases: &'a Leases,
    now: Duration,
    server: IpAddr,
}

/// All that one of our names holds.
#[derive(Default)]
struct Holdings<'a> {
    exists: bool,
    /// Where the name of its zone starts within it. Zero means that it has the zone's SOA and NS.
    apex: Option<usize>,
    address: Option<Ipv4Addr>,
    ipv6: Option<Ipv6Addr>,
    /// The label that its PTR record names.
    points_to: Option<Cow<'a, str>>,
    configured: &'a [Record],
}

impl Holdings<'_> {
    fn of(addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        addresses.into_iter().fold(Self { exists: true, ..Self::default() }, |held, address| match address {
            IpAddr::V4(address) => Self { address: Some(address), ..held },
            IpAddr::V6(address) => Self { ipv6: Some(address), ..held },
        })
    }
}

impl<'a> Names<'a> {
    /// Writes the records for `name`, following CNAMEs. Fails with the name that is another server's.
    fn resolve(
        self,
        mut name: &'a [u8],
        wanted: RecordType,
        response: &mut Response<'_>,
    ) -> Result<ResponseCode, &'a [u8]> {
        let (zone, mut owner) = (&self.tables.site.zone, HEADER_LEN);
        for _ in 0..MAX_CNAME_CHAIN {
            let held = self.holdings(name).ok_or(name)?;
            if let [(RecordType::CNAME, target)] = held.configured
                && !matches!(wanted, RecordType::CNAME | RecordType::ANY)
            {
                owner = response.record(Section::Answer, owner, RecordType::CNAME, TTL, &[target]);
                name = target;
                continue;
            }
            let mut answered = false;
            let mut offer = |kind: RecordType, data: &[&[u8]]| {
                if wanted == kind || wanted == RecordType::ANY {
                    response.record(Section::Answer, owner, kind, TTL, data);
                    answered = true;
                }
            };
            held.address.inspect(|address| offer(RecordType::A, &[&address.octets()]));
            held.ipv6.inspect(|address| offer(RecordType::AAAA, &[&address.octets()]));
            if let Some(label) = &held.points_to {
                offer(RecordType::PTR, &[&[label.len() as u8], label.as_bytes(), zone.domain.wire()]);
            }
            if held.apex == Some(0) {
                offer(RecordType::SOA, &[&zone.soa]);
                offer(RecordType::NS, &[zone.server_name.wire()]);
            }
            held.configured.iter().for_each(|(kind, data)| offer(*kind, &[data]));
            if !held.exists && self.tables.intent_lost {
                return Ok(ResponseCode::ServFail);
            }
            if !answered {
                response.record(
                    Section::Authority,
                    owner + held.apex.unwrap_or(0),
                    RecordType::SOA,
                    NEGATIVE_TTL,
                    &[&zone.soa],
                );
            }
            return Ok(if held.exists { ResponseCode::NoError } else { ResponseCode::NXDomain });
        }
        Ok(ResponseCode::ServFail)
    }

    /// None if the name is not ours to answer.
    fn holdings(self, name: &[u8]) -> Option<Holdings<'a>> {
        let zone = &self.tables.site.zone;
        let configured = zone.records.get(name);
        let only_label =
            |front: &[u8]| front.first().is_some_and(|&length| usize::from(length) + 1 == front.len());
        let derived = if let Some(front) = zone.domain.labels_before(name) {
            let host = only_label(front)
                .then(|| self.host(&front[1..], configured.is_some_and(|records| !records.is_empty())));
            Some(Holdings {
                apex: Some(front.len()),
                ..host.flatten().unwrap_or(Holdings { exists: front.is_empty(), ..Holdings::default() })
            })
        } else if let Some(front) = labels_before(name, REVERSE_V4) {
            self.reverse_v4(front)
        } else if let Some(front) = labels_before(name, REVERSE_V6) {
            self.reverse_v6(front)
        } else {
            // People ask for a node by its short name, with tools that use no search list.
            let label = name.get(1..name.len() - 1).filter(|_| only_label(&name[..name.len() - 1]));
            label
                .filter(|label| self.tables.intent.inventory.by_name(label).is_some())
                .and_then(|label| self.host(label, false))
        };
        match (derived, configured) {
            // A node keeps its name even if the configuration has a CNAME of the same name.
            (Some(held), Some(records)) if held.exists && matches!(records[..], [(RecordType::CNAME, _)]) => {
                Some(held)
            }
            (held, Some(records)) => {
                Some(Holdings { exists: true, configured: records, ..held.unwrap_or_default() })
            }
            (held, None) => held,
        }
    }

    fn host(self, label: &[u8], is_configured: bool) -> Option<Holdings<'a>> {
        if let Some(port) = self.tables.intent.inventory.by_name(label) {
            return Some(Holdings {
                exists: true,
                address: port.ip(),
                ipv6: port.ipv6(),
                ..Holdings::default()
            });
        }
        let label = str::from_utf8(label).ok().filter(|_| !is_configured)?;
        let lease = match label.strip_prefix(NAMELESS_PREFIX) {
            _ if label == SERVER_LABEL => {
                return Some(Holdings::of(self.twin_of_server().into_iter().chain([self.server])));
            }
            Some(address) => {
                self.leases.get([".", ":"].iter().find_map(|mark| address.replace('-', mark).parse().ok())?)
            }
            None => self.leases.by_hostname(label),
        };
        lease.filter(|lease| lease.is_bound(self.now)).map(|lease| Holdings::of([lease.address]))
    }

    /// Our address of the other version, on the link where we were asked.
    fn twin_of_server(self) -> Option<IpAddr> {
        let site = &self.tables.site;
        let link = site.network_of(self.server)?.link.as_ref()?.index;
        let twin =
            site.networks.iter().find(|other| other.is_on(link) && other.is_ipv4() != self.server.is_ipv4());
        twin.map(|network| network.server)
    }

    fn label_of(self, address: IpAddr) -> Option<Cow<'a, str>> {
        if let Some(port) = self.tables.intent.inventory.by_ip(address) {
            return Some(port.hostname().into());
        }
        if self.tables.site.networks.iter().any(|network| network.server == address) {
            return Some(SERVER_LABEL.into());
        }
        let lease = self.leases.get(address).filter(|lease| lease.is_bound(self.now))?;
        let own_name = lease.hostname.as_deref().filter(|name| lease_may_be_named(self.tables, name));
        // A label cannot end in a hyphen.
        let nameless = || {
            format!("{NAMELESS_PREFIX}{address}{}", if address.to_string().ends_with(':') { "0" } else { "" })
        };
        Some(own_name.map_or_else(|| nameless().replace(['.', ':'], "-").into(), Cow::from))
    }

    /// Our reverse zones end at whole octets: a /22 is four zones, and a /26 shares the name of its /24.
    fn reverse_v4(self, front: &[u8]) -> Option<Holdings<'a>> {
        let (mut octets, count) = ([0; 4], labels(front).count());
        for (octet, label) in octets.get_mut(..count)?.iter_mut().rev().zip(labels(front)) {
            *octet = str::from_utf8(label).ok()?.parse().ok()?;
        }
        let address = Ipv4Addr::from(octets);
        let points_to = if count == 4 { self.label_of(address.into()) } else { None };
        let zone_octets = |net: &ipnet::Ipv4Net| usize::from(net.prefix_len().div_ceil(8).min(3));
        let subnet = self
            .tables
            .site
            .addressing
            .subnets
            .iter()
            .filter_map(|subnet| if let ipnet::IpNet::V4(net) = subnet.net { Some(net) } else { None })
            .find(|net| match count {
                4 => net.contains(&address),
                _ => {
                    count >= zone_octets(net)
                        && (net.contains(&address) || net.network().octets()[..3] == octets[..3])
                }
            });
        let zone_octets = subnet.as_ref().map(zone_octets).or(points_to.as_ref().map(|_| 3))?;
        let apex = labels(front).take(count - zone_octets).map(|label| label.len() + 1).sum();
        Some(Holdings {
            exists: count < 4 || points_to.is_some(),
            apex: Some(apex),
            points_to,
            ..Holdings::default()
        })
    }

    fn reverse_v6(self, front: &[u8]) -> Option<Holdings<'a>> {
        let (nibbles, []) = front.as_chunks::<2>() else { return None };
        let digit = |&[length, digit]: &[u8; 2]| char::from(digit).to_digit(16).filter(|_| length == 1);
        let bits = nibbles
            .iter()
            .rev()
            .try_fold(0u128, |bits, nibble| Some(bits << 4 | u128::from(digit(nibble)?)))?;
        // The zone is the /64.
        let beyond = nibbles.len().checked_sub(16).filter(|&count| count <= 16)?;
        let address = IpAddr::V6((bits << (4 * (16 - beyond))).into());
        let points_to = if beyond == 16 { self.label_of(address) } else { None };
        let is_ours = points_to.is_some() || self.tables.site.addressing.subnet_of(address).is_some();
        is_ours.then(|| Holdings {
            exists: beyond < 16 || points_to.is_some(),
            apex: Some(2 * beyond),
            points_to,
            ..Holdings::default()
        })
    }
}
