//! DHCP for nodes: the states of RFC 2131, relays, and the form of a reply.

use std::net::{Ipv4Addr, SocketAddrV4};

use dhcproto::v4::{DhcpOption, MessageType, OptionCode};
use dhcproto::{Decodable, Decoder};
use rackboot_contract::model::Mac;
use rackboot_netboot::event::{Event, Ignored, Nak, Protocol};

use crate::rack::*;

#[track_caller]
pub fn assert_ignored(outcome: Outcome, reason: Ignored) {
    assert_eq!(outcome.event, Event::Ignored { protocol: Protocol::Dhcp, reason });
    assert!(outcome.reply.is_none());
}

#[test]
fn a_node_is_served_in_every_client_state_without_a_write() {
    let mut rack = Rack::new("");
    let rebind = Packet::new(MessageType::Request, N1).field(12, N1_IP);
    for request in [
        Packet::select(N1, N1_IP),
        Packet::reboot(N1, N1_IP),
        Packet::unicast(MessageType::Request, N1, N1_IP),
        rebind,
    ] {
        let ack = rack.reply_to(&request);
        assert_eq!((ack.kind(), ack.yiaddr()), (MessageType::Ack, N1_IP));
        assert_eq!(ack.option(12).unwrap(), b"n1");
    }
    assert_eq!(
        rack.send(&Packet::unicast(MessageType::Release, N1, N1_IP)).event,
        Event::Released(N1_IP.into())
    );
    assert_eq!(rack.stored, []);
}

#[test]
fn every_network_setting_reaches_the_client() {
    let mut rack = Rack::new(
        "lease_time = '2h'\nntp = ['192.0.2.3']\nmtu = 9000\nsearch = ['a.example', 'b.example']\n\
         routes = [{ to = '10.1.0.0/17', via = '192.0.2.253' }]\n\
         options = [{ code = 17, text = '/root' }, { code = 224, hex = '01:ff' }, { code = 15, text = 'other' }]",
    );
    let offer = rack.reply_to(&Packet::discover(N1));
    let message = dhcproto::v4::Message::decode(&mut Decoder::new(&offer.bytes)).unwrap();
    for expected in [
        DhcpOption::SubnetMask(ip("255.255.255.0")),
        DhcpOption::Router(vec![ip("192.0.2.254")]),
        DhcpOption::DomainNameServer(vec![SERVER]),
        DhcpOption::DomainName("other".into()),
        DhcpOption::NtpServers(vec![ip("192.0.2.3")]),
        DhcpOption::InterfaceMtu(9000),
        DhcpOption::AddressLeaseTime(7200),
        DhcpOption::Renewal(3600),
        DhcpOption::Rebinding(6300),
        DhcpOption::RootPath("/root".into()),
        DhcpOption::DomainSearch(["a.example.", "b.example."].map(|name| name.parse().unwrap()).into()),
        DhcpOption::ClasslessStaticRoute(vec![
            ("10.1.0.0/17".parse().unwrap(), ip("192.0.2.253")),
            ("0.0.0.0/0".parse().unwrap(), ip("192.0.2.254")),
        ]),
    ] {
        assert_eq!(message.opts().get(OptionCode::from(&expected)), Some(&expected));
    }
    assert_eq!(offer.option(224).unwrap(), [1, 255]);
}

#[test]
fn the_server_never_names_itself_as_the_router() {
    let mut rack =
        Rack::with_config("[[network]]\ninterface = 'prov0'\n[[network]]\nsubnet = '198.51.100.0/24'");
    assert_eq!(rack.reply_to(&Packet::discover(N1)).option(3), None);
}

#[test]
fn inform_gets_settings_and_no_lease() {
    let ack = Rack::new("").reply_to(&Packet::unicast(MessageType::Inform, N1, N1_IP));
    assert_eq!((ack.kind(), ack.yiaddr(), ack.option(51)), (MessageType::Ack, Ipv4Addr::UNSPECIFIED, None));
    assert_eq!((ack.to, ack.option(6).unwrap()), (SocketAddrV4::new(N1_IP, 68), SERVER.octets().into()));
}

#[test]
fn a_relayed_inform_is_answered_straight_to_the_client() {
    let inform = Packet::new(MessageType::Inform, FAR).field(12, FAR_IP).relayed(RELAY, 67);
    assert_eq!(Rack::new("").reply_to(&inform).to, SocketAddrV4::new(FAR_IP, 68));
}

#[test]
fn every_silence_has_its_reason() {
    let mut rack = Rack::new("");
    assert_ignored(rack.send(&Packet::discover(stranger(1))), Ignored::UnknownMachine);
    assert_ignored(rack.send(&Packet::reboot(stranger(1), ip("192.0.2.77"))), Ignored::UnknownMachine);
    assert_ignored(
        rack.send(&Packet::unicast(MessageType::Inform, stranger(1), ip("192.0.2.77"))),
        Ignored::UnknownMachine,
    );
    assert_ignored(rack.send(&Packet::discover(FAR)), Ignored::WrongNetwork(FAR_IP.into()));
    assert_ignored(
        rack.send(&Packet::discover(N1).relayed(ip("10.0.0.1"), 67)),
        Ignored::UnknownRelay(ip("10.0.0.1").into()),
    );
    assert_ignored(rack.send(&Packet::new(MessageType::Offer, N1)), Ignored::NotARequest);
    assert_ignored(rack.send(&Packet::new(MessageType::Request, N1)), Ignored::Malformed);
    let mut packet = Packet::discover(N1);
    assert_ignored(rack.deliver(&packet.header, packet.arrival), Ignored::Bootp);
    assert_ignored(rack.deliver(&packet.header[..100], packet.arrival), Ignored::Malformed);
    packet.arrival.link = UPLINK;
    assert_ignored(rack.send(&packet), Ignored::UnservedInterface);
    for length in [0, 17, 255] {
        packet.header[2] = length;
        assert_ignored(rack.send(&packet), Ignored::NotEthernet);
    }
}

#[test]
fn a_link_can_carry_two_subnets() {
    let mut rack = Rack::new("[[network]]\ninterface = 'prov0'\nsubnet = '198.18.0.0/15'");
    rack.edit(serde_json::json!({"set_nodes": {"nodes": "n1", "patch": {"ip": "198.19.0.5"}}}));
    let offer = rack.reply_to(&Packet::discover(N1));
    assert_eq!((offer.yiaddr(), offer.option(54).unwrap()), (ip("198.19.0.5"), vec![198, 18, 0, 1]));
    assert_eq!(rack.reply_to(&Packet::discover(N1_BMC)).option(54).unwrap(), SERVER.octets());
}

#[test]
fn d7_any_machine_uuid_is_echoed_and_decides_nothing() {
    let mut rack = Rack::new("");
    assert_eq!(rack.reply_to(&Packet::discover(N1).pxe(7)).option(97), None);
    for uuid in [[0; 17], [0xab; 17]] {
        let offer = rack.reply_to(&Packet::discover(N1).pxe(7).option(97, uuid));
        assert_eq!((offer.yiaddr(), offer.option(97).unwrap()), (N1_IP, uuid.into()));
    }
}

#[test]
fn d14_the_broadcast_flag_is_copied_and_obeyed() {
    let (mut rack, mut discover) = (Rack::new(""), Packet::discover(N1));
    let offer = rack.reply_to(&discover);
    assert_eq!((offer.to_mac, offer.to, offer.bytes[10]), (Some(N1), SocketAddrV4::new(N1_IP, 68), 0));
    discover.header[10] = 0x80;
    let offer = rack.reply_to(&discover);
    assert_eq!(
        (offer.to_mac, *offer.to.ip(), offer.bytes[10]),
        (Some(Mac([0xff; 6])), Ipv4Addr::BROADCAST, 0x80)
    );
}

#[test]
fn d15_a_relay_is_answered_on_port_67_unless_it_asks_otherwise() {
    let (mut rack, discover) = (Rack::new(""), Packet::discover(FAR).relayed(RELAY, 5000));
    let offer = rack.reply_to(&discover);
    assert_eq!((offer.to, offer.message().giaddr()), (SocketAddrV4::new(RELAY, 67), RELAY));
    assert_eq!(rack.reply_to(&discover.option(82, [19, 0])).to, SocketAddrV4::new(RELAY, 5000));
}

#[test]
fn d16_relay_information_comes_back_unchanged_and_last() {
    let mut rack = Rack::new("");
    // Out of order, repeated, binary, and at the end not even a whole sub-option.
    let information = vec![2, 2, 0xff, 0, 1, 1, 0x80, 1, 1, 0x81, 9, 200];
    for (request, kind) in
        [(Packet::discover(FAR), MessageType::Offer), (Packet::reboot(FAR, N1_IP), MessageType::Nak)]
    {
        let reply = rack.reply_to(&request.relayed(RELAY, 67).option(82, &information).option(61, [1, 2]));
        assert_eq!((reply.kind(), reply.options().pop().unwrap()), (kind, (82, information.clone())));
        assert_eq!(reply.message().flags().broadcast(), kind == MessageType::Nak);
    }
}

#[test]
fn d17_the_subnet_comes_from_link_selection_then_the_relay_then_ciaddr() {
    let (mut rack, loopback) = (Rack::new(""), ip("10.255.0.1"));
    let selected = Packet::discover(FAR).relayed(loopback, 67).option(82, [5, 4, 198, 51, 100, 0]);
    let mut renewal = Packet::unicast(MessageType::Request, FAR, FAR_IP);
    renewal.arrival.link = UPLINK;
    for (request, to) in
        [(selected, loopback), (Packet::discover(FAR).relayed(RELAY, 67), RELAY), (renewal, FAR_IP)]
    {
        let reply = rack.reply_to(&request);
        assert_eq!(
            (reply.yiaddr(), reply.option(3).unwrap(), *reply.to.ip()),
            (FAR_IP, RELAY.octets().into(), to)
        );
    }
}

#[test]
fn a_relay_may_stand_in_as_the_server() {
    let request = Packet::reboot(FAR, FAR_IP)
        .option(54, RELAY.octets())
        .relayed(RELAY, 67)
        .option(82, [11, 4, 198, 51, 100, 1]);
    assert_eq!(Rack::new("").reply_to(&request).option(54).unwrap(), RELAY.octets());
}

#[test]
fn d18_a_changing_client_identifier_is_echoed_and_keeps_the_address() {
    let mut rack = Rack::new(POOL);
    let leased = rack.lease(stranger(1), "");
    for (mac, address) in [(N1, N1_IP), (stranger(1), leased)] {
        for identifier in [&[1, 2, 3][..], &[255, 9, 9, 9, 9, 0, 4]] {
            let offer = rack.reply_to(&Packet::discover(mac).option(61, identifier));
            assert_eq!((offer.yiaddr(), offer.option(61).unwrap()), (address, identifier.into()));
        }
    }
}

#[test]
fn d21_a_short_reply_is_padded_after_end() {
    let nak = Rack::new("").reply_to(&Packet::reboot(N1, ip("192.0.2.9")));
    assert_eq!(nak.bytes.len(), 300);
    assert_eq!(nak.bytes.iter().rfind(|&&byte| byte != 0), Some(&255));
}

#[test]
fn d22_a_bmc_finds_the_message_type_first_and_no_boot_file() {
    let offer = Rack::new("").reply_to(&Packet::discover(N1_BMC).pxe(0));
    assert_eq!(offer.bytes[240..243], [53, 1, 2]);
    assert_eq!(
        (offer.to_mac, offer.file(), offer.option(12).unwrap()),
        (Some(N1_BMC), "".into(), b"n1-bmc".into())
    );
}

#[test]
fn d23_a_replacement_server_renews_a_reservation_that_it_never_gave() {
    let first = Rack::new("").reply_to(&Packet::discover(N1_BMC));
    let ack = Rack::new("").reply_to(&Packet::unicast(MessageType::Request, N1_BMC, first.yiaddr()));
    assert_eq!(
        (ack.kind(), ack.option(54), *ack.to.ip()),
        (MessageType::Ack, first.option(54), first.yiaddr())
    );
    let chosen = Rack::new("server_address = '192.0.2.2'").reply_to(&Packet::discover(N1_BMC));
    assert_eq!(chosen.option(54).unwrap(), [192, 0, 2, 2]);
}

#[test]
fn d24_a_stale_ciaddr_and_a_trailing_nul_are_ignored() {
    let mut rack = Rack::new(POOL);
    let offer = rack.reply_to(&Packet::discover(N1).field(12, FAR_IP));
    assert_eq!(
        (offer.to_mac, *offer.to.ip(), offer.message().ciaddr()),
        (Some(N1), N1_IP, Ipv4Addr::UNSPECIFIED)
    );
    rack.lease(stranger(1), "switch7\0");
    assert_eq!(rack.stored[0].hostname.as_deref(), Some("switch7"));
}

#[test]
fn d25_mask_router_and_forced_options_are_sent_unasked() {
    let mut rack = Rack::new(
        "ntp = ['192.0.2.3']\noptions = [{ code = 224, u8 = 1, force = true }, { code = 225, u8 = 2 }]",
    );
    let offer = rack.reply_to(&Packet::discover(N1).option(55, [42]));
    assert_eq!(
        [1, 3, 224, 42, 225, 6].map(|code| offer.option(code).is_some()),
        [true, true, true, true, false, false]
    );
}

#[test]
fn d29_a_wrong_address_is_refused_another_server_is_left_alone_and_a_decline_alarms() {
    let mut rack = Rack::new("");
    let outcome = rack.send(&Packet::reboot(N1, ip("192.0.2.9")));
    assert_eq!(
        outcome.event,
        Event::Nak { wanted: ip("192.0.2.9").into(), reason: Nak::HasOtherAddress(N1_IP.into()) }
    );
    assert_eq!(outcome.reply.unwrap().to_mac, Some(Mac([0xff; 6])));
    assert_eq!(rack.reply_to(&Packet::reboot(stranger(1), N1_IP)).kind(), MessageType::Nak);
    assert_eq!(
        rack.send(&Packet::reboot(FAR, FAR_IP)).event,
        Event::Nak { wanted: FAR_IP.into(), reason: Nak::WrongNetwork }
    );
    let other = ip("192.0.2.99");
    assert_ignored(
        rack.send(&Packet::reboot(N1, N1_IP).option(54, other.octets())),
        Ignored::ChoseOtherServer(other.into()),
    );
    assert!(rack.send(&Packet::new(MessageType::Decline, N1).option(50, N1_IP.octets())).event.is_alarming());
}

#[test]
fn d30_split_options_are_joined_wherever_the_parts_stand() {
    let mut discover =
        Packet::discover(N1).option(60, "HTTP").option(52, [1]).option(93, [0, 7]).option(60, "Cli");
    discover.header[108..114].copy_from_slice(b"\x3c\x03ent\xff");
    assert_eq!(Rack::new("").reply_to(&discover).file(), "http://192.0.2.1/ipxe/snponly.efi");
}

#[test]
fn d30_a_reply_keeps_to_the_size_that_the_client_takes() {
    let mut rack = Rack::new(&format!("options = [{{ code = 224, text = '{}' }}]", "x".repeat(400)));
    let small = rack.send(&Packet::discover(N1).pxe(7));
    assert!(small.event.to_string().ends_with("(option 224 did not fit in the reply)"));
    let small = small.reply.unwrap();
    assert!(small.bytes.len() <= 548 && small.option(67).is_some() && small.option(12).is_some());
    let large = rack.reply_to(&Packet::discover(N1).option(57, 1472u16.to_be_bytes()));
    assert_eq!(large.option(224).unwrap(), [b'x'; 400]);
}

#[test]
fn a_broken_option_costs_no_other() {
    let discover = Packet::discover(N1)
        .option(12, [0xff, 0xfe])
        .option(81, [0])
        .option(94, [1])
        .option(50, [1, 2])
        .pxe(7);
    assert_eq!(Rack::new("").reply_to(&discover).file(), "ipxe/snponly.efi");
}
