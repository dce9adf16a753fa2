//! The DHCP clients of UEFI firmware and of iPXE, with the options that OVMF 2022 and snponly.efi 2019 send.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use smoltcp::wire::{DhcpMessageType, DhcpPacket, DhcpRepr, EthernetAddress, Ipv4Cidr};

use super::{Failure, Firmware, IPXE_WAITS, Outcome, expect_equal, milliseconds};
use crate::frames;

const REQUESTED_ADDRESS: u8 = 50;
const MESSAGE_TYPE: u8 = 53;
const SERVER_ID: u8 = 54;
const CLIENT_ID: u8 = 61;
const BOOT_FILE: u8 = 67;
const IPXE_OPTIONS: u8 = 175;
const IPXE_NO_PROXY: u8 = 176;

/// Message size, architecture (x86-64 UEFI) and machine UUID.
const COMMON_OPTIONS: &[(u8, &[u8])] = &[(57, &1472u16.to_be_bytes()), (93, &[0, 7]), (97, &[0; 17])];

pub struct Client {
    step: &'static str,
    is_ipxe: bool,
    /// How long it listens for a proxy's offer. iPXE can be told that there is none.
    proxy_wait: Duration,
    discover_waits: &'static [Duration],
    request_waits: &'static [Duration],
    options: &'static [(u8, &'static [u8])],
}

/// EDK2's PxeBcDhcp4.c and Dhcp4Io.c.
const UEFI_WAITS: [Duration; 4] = milliseconds([4000, 8000, 16_000, 32_000]);

pub const UEFI: Client = Client {
    step: "UEFI's DHCP",
    is_ipxe: false,
    proxy_wait: Duration::ZERO,
    discover_waits: &UEFI_WAITS,
    request_waits: &UEFI_WAITS,
    options: &[
        (55, b"\x01\x02\x03\x04\x05\x06\x0c\x0d\x0f\x11\x12\x16\x17\x1c\x28\x29\x2a\x2b\x32\x33\x36\x3a\x3b\x3c\
               \x42\x43\x61\x80\x81\x82\x83\x84\x85\x86\x87"),
        (94, &[1, 3, 0]),
        (60, b"PXEClient:Arch:00007:UNDI:003000"),
    ],
};

/// iPXE's config/dhcp.h.
pub(super) const IPXE: Client = Client {
    step: "iPXE's DHCP",
    is_ipxe: true,
    proxy_wait: Duration::from_secs(2),
    discover_waits: &milliseconds([1000, 2000, 4000, 8000]),
    request_waits: &IPXE_WAITS,
    options: &[
        (55, b"\x01\x03\x06\x07\x0c\x0f\x11\x1a\x2b\x3c\x42\x43\x77\x80\x81\x82\x83\x84\x85\x86\x87\xaf\xcb"),
        (94, &[1, 3, 10]),
        (60, b"PXEClient:Arch:00007:UNDI:003010"),
        (77, b"iPXE"),
        (
            IPXE_OPTIONS,
            b"\xb1\x05\x01\x1a\xf4\x10\x00\xeb\x03\x01\x00\x00\x17\x01\x01\x24\x01\x01\x13\x01\x01\
                         \x11\x01\x01\x27\x01\x01\x29\x01\x01\x15\x01\x01\x12\x01\x01",
        ),
    ],
};

/// Takes the first offer at once, as an operating system does.
pub(super) const HASTY: Client = Client { step: "a pool lease", proxy_wait: Duration::ZERO, ..IPXE };

pub(super) struct Lease {
    pub address: Ipv4Cidr,
    pub next_server: Ipv4Addr,
    pub name_server: Option<Ipv4Addr>,
    pub boot_file: String,
}

pub struct Reply {
    pub kind: DhcpMessageType,
    pub client: EthernetAddress,
    pub address: Ipv4Addr,
    pub transaction: u32,
    server_id: Ipv4Addr,
    mask: Option<Ipv4Addr>,
    next_server: Ipv4Addr,
    name_server: Option<Ipv4Addr>,
    boot_file: String,
    rules_out_proxy: bool,
}

impl Reply {
    pub fn parse(message: &[u8]) -> Option<Self> {
        let packet = DhcpPacket::new_checked(message).ok()?;
        let fields = DhcpRepr::parse(&packet).ok()?;
        let option = |kind| packet.options().find(|option| option.kind == kind).map(|option| option.data);
        let boot_file = match option(BOOT_FILE) {
            Some(name) => str::from_utf8(name).ok()?.trim_end_matches('\0'),
            None => packet.get_boot_file().unwrap_or_default(),
        };
        Some(Self {
            kind: fields.message_type,
            client: fields.client_hardware_address,
            address: fields.your_ip,
            transaction: fields.transaction_id,
            server_id: fields.server_identifier?,
            mask: fields.subnet_mask,
            next_server: fields.server_ip,
            name_server: fields.dns_servers.and_then(|servers| servers.first().copied()),
            boot_file: boot_file.to_owned(),
            rules_out_proxy: option(IPXE_OPTIONS).is_some_and(rules_out_proxy),
        })
    }
}

fn rules_out_proxy(mut options: &[u8]) -> bool {
    while let [kind, length, rest @ ..] = options {
        if *kind == IPXE_NO_PROXY {
            return rest.first().is_some_and(|value| *value != 0);
        }
        options = rest.get(usize::from(*length)..).unwrap_or_default();
    }
    false
}

impl Client {
    /// A DISCOVER, or a REQUEST once a server and its address are `chosen`.
    pub fn message(
        &self,
        mac: EthernetAddress,
        transaction: u32,
        elapsed: Duration,
        chosen: Option<(Ipv4Addr, Ipv4Addr)>,
    ) -> Vec<u8> {
        // Laid out as in RFC 2131 section 2. Only UEFI sets the broadcast flag.
        let mut message = vec![1, 1, 6, 0];
        message.extend(transaction.to_be_bytes());
        message.extend((elapsed.as_secs() as u16).to_be_bytes());
        message.push(if self.is_ipxe { 0 } else { 0x80 });
        message.resize(28, 0);
        message.extend(mac.0);
        message.resize(236, 0);
        message.extend([99, 130, 83, 99]);
        let mut add = |code, value: &[u8]| message.extend([code, value.len() as u8].iter().chain(value));
        if let Some((server, address)) = chosen {
            add(MESSAGE_TYPE, &[DhcpMessageType::Request.into()]);
            add(SERVER_ID, &server.octets());
            add(REQUESTED_ADDRESS, &address.octets());
        } else {
            add(MESSAGE_TYPE, &[DhcpMessageType::Discover.into()]);
        }
        COMMON_OPTIONS.iter().chain(self.options).for_each(|(code, value)| add(*code, value));
        if self.is_ipxe {
            add(CLIENT_ID, &[&[1], mac.as_bytes()].concat());
        }
        message.push(255);
        message
    }

    pub(super) async fn acquire(&self, firmware: &Firmware) -> Outcome<Lease> {
        firmware.nic.stack().set_address(None);
        let transaction = firmware.random.borrow_mut().u32(..);
        let exchange = Exchange { client: self, firmware, transaction, start: Instant::now() };
        let offer = exchange.discover().await.ok_or(Failure::GaveUp(self.step))?;
        let ack = exchange.request(&offer).await.ok_or(Failure::GaveUp(self.step))?;
        if let Some(reserved) = firmware.machine.reserved_ip() {
            expect_equal("the offered address", offer.address, reserved)?;
        } else if ack.kind == DhcpMessageType::Nak {
            // A server that restarts may forget what it offered from its pool.
            return Err(Failure::GaveUp("a refused offer"));
        }
        expect_equal(
            "the answer to a request",
            (ack.kind, ack.address),
            (DhcpMessageType::Ack, offer.address),
        )?;
        let address = ack.mask.and_then(|mask| Ipv4Cidr::from_netmask(ack.address, mask).ok());
        let address = address.ok_or_else(|| Failure::Wrong(format!("the subnet mask is {:?}", ack.mask)))?;
        firmware.nic.stack().set_address(Some(address));
        Ok(Lease {
            address,
            next_server: ack.next_server,
            name_server: ack.name_server,
            boot_file: ack.boot_file,
        })
    }
}

struct Exchange<'a> {
    client: &'a Client,
    firmware: &'a Firmware,
    transaction: u32,
    start: Instant,
}

impl Exchange<'_> {
    /// UEFI firmware collects offers until its timer runs out, however soon the first one came.
    async fn discover(&self) -> Option<Reply> {
        let may_choose = || self.start.elapsed() >= self.client.proxy_wait;
        let mut chosen = None;
        for wait in self.client.discover_waits {
            if chosen.is_some() && may_choose() {
                break;
            }
            self.send(None);
            let deadline = Instant::now() + *wait;
            while let Some(offer) = self.receive(deadline, &[DhcpMessageType::Offer]).await {
                if self.client.is_ipxe && (offer.rules_out_proxy || may_choose()) {
                    return Some(offer);
                }
                chosen = Some(offer);
            }
        }
        chosen
    }

    async fn request(&self, offer: &Reply) -> Option<Reply> {
        for wait in self.client.request_waits {
            self.send(Some(offer));
            let answer = self.receive(Instant::now() + *wait, &[DhcpMessageType::Ack, DhcpMessageType::Nak]);
            if let Some(answer) = answer.await {
                return Some(answer);
            }
        }
        None
    }

    fn send(&self, offer: Option<&Reply>) {
        let mac = self.firmware.machine.mac();
        let chosen = offer.map(|offer| (offer.server_id, offer.address));
        let message = self.client.message(mac, self.transaction, self.start.elapsed(), chosen);
        self.firmware.nic.stack().queues.outgoing.push(frames::dhcp_broadcast(mac, &message));
    }

    async fn receive(&self, deadline: Instant, kinds: &[DhcpMessageType]) -> Option<Reply> {
        loop {
            let message = self.firmware.nic.wait(deadline, |stack| stack.dhcp_replies.pop_front()).await?;
            if let Some(reply) = Reply::parse(&message)
                && reply.transaction == self.transaction
                && kinds.contains(&reply.kind)
            {
                return Some(reply);
            }
        }
    }
}
