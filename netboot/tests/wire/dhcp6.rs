//! DHCPv6, and what else changes over IPv6.

use dhcproto::v6::MessageType::{
    Advertise, Confirm, Decline, InformationRequest, Rebind, Release, Renew, Reply, Request, Solicit,
};
use dhcproto::v6::Status;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use rackboot_netboot::dhcp::v6::advertisement;
use rackboot_netboot::dhcp::{Arrival, Door};
use rackboot_netboot::dns::Transport;
use serde_json::json;
use smoltcp::wire::{Icmpv6Packet, NdiscPrefixInfoFlags, NdiscRepr, NdiscRouterFlags};

use crate::rack::{FAR, LINK, N1, N1_IP, Packet, Rack, dns_query, file, stranger};
use crate::rack6::*;
use crate::replay::recorded;

const FIRST: &str = "2001:db8::f000";
const SECOND: &str = "2001:db8::f001";
const FAR_IP6: &str = "2001:db8:f::11";

fn vendor_class(text: &str) -> Vec<u8> {
    option6(16, [&[0, 0, 1, 0x57, 0, text.len() as u8], text.as_bytes()].concat())
}

#[test]
fn recorded_firmware_and_ipxe_get_one_address_whatever_their_duids() {
    let mut rack = Rack::dual_stack("");
    let solicits = ["ovmf-2022-pxe-ipv6", "ipxe-2025-snponly-ipv6"]
        .iter()
        .flat_map(|name| recorded(name, "DHCPv6 SOLICIT"));
    let offers = solicits.map(|packet| {
        let offer = rack.send6(N1, &packet).1.unwrap();
        assert_eq!(
            (offer.message().msg_type(), &offer.0[1..4], offer.address()),
            (Advertise, &packet[1..4], N1_IP6.into())
        );
        assert_eq!(
            (offer.option(23).unwrap(), offer.option(7).unwrap()),
            (ip6(SERVER6).octets().into(), vec![255])
        );
        offer.url()
    });
    assert_eq!(
        offers.collect::<Vec<_>>(),
        ["", "tftp://[2001:db8::1]/ipxe/snponly.efi", "http://[2001:db8::1]/boot.ipxe"]
    );
    for packet in recorded("ovmf-2022-pxe-ipv6", "DHCPv6 RE") {
        let (event, reply) = rack.send6(N1, &packet);
        assert!(reply.is_none() && event.to_string().contains("another DHCPv6 server"));
    }
}

#[test]
fn d2_http_firmware_gets_its_class_back() {
    let asks = [vendor_class("HTTPClient:Arch:00019:UNDI:003000"), option6(61, [0, 19])];
    let offer = Rack::dual_stack("").send6(N1, &message6(Solicit, None, &asks)).1.unwrap();
    assert_eq!(offer.url(), "http://[2001:db8::1]/ipxe/snponly-arm64.efi");
    assert_eq!(option6(16, offer.option(16).unwrap()), vendor_class("HTTPClient"));
}

#[test]
fn d23_d29_a_node_renews_rebinds_and_is_moved_to_its_new_address_with_no_record() {
    let mut rack = Rack::dual_stack("lease_time = '1h'");
    for kind in [Request, Renew, Rebind] {
        let reply = rack.ask6(N1, kind, Some(N1_IP6));
        assert_eq!((reply.message().msg_type(), reply.addresses()), (Reply, vec![(N1_IP6.into(), 3600)]));
    }
    assert_eq!(rack.ask6(N1, Confirm, Some(N1_IP6)).status(), Some(Status::Success));
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"ipv6": "2001:db8::112"}}}));
    assert_eq!(rack.ask6(N1, Confirm, Some(N1_IP6)).status(), Some(Status::NotOnLink));
    for kind in [Renew, Rebind] {
        assert_eq!(
            rack.ask6(N1, kind, Some(N1_IP6)).addresses(),
            [("2001:db8::112".into(), 3600), (N1_IP6.into(), 0)]
        );
    }
    assert!(rack.stored.is_empty());
}

#[test]
fn without_a_pool_a_stranger_hears_nothing() {
    let mut rack = Rack::dual_stack("");
    for (kind, held) in
        [(Solicit, None), (InformationRequest, None), (Rebind, Some(FIRST)), (Confirm, Some(FIRST))]
    {
        assert!(rack.send6(stranger(1), &message6(kind, held, &[])).1.is_none(), "{kind:?}");
    }
}

#[test]
fn n5_pool_leases_are_stored_first_outlive_a_restart_and_are_given_once() {
    let mut rack = Rack::dual_stack(POOL6);
    for (number, address) in [(1, FIRST), (2, SECOND)] {
        assert_eq!(rack.ask6(stranger(number), Solicit, None).address(), address);
        assert_eq!(rack.ask6(stranger(number), Request, Some(address)).address(), address);
    }
    rack.restart();
    assert!(rack.send6(stranger(3), &message6(Solicit, None, &[])).0.to_string().contains("no free address"));
    for taken in [FIRST, N1_IP6] {
        assert_eq!(rack.ask6(stranger(3), Renew, Some(taken)).addresses(), [(taken.into(), 0)]);
    }
    assert_eq!(rack.ask6(stranger(1), Renew, Some(FIRST)).address(), FIRST);
    for (number, kind, address) in [(1, Decline, FIRST), (2, Release, SECOND)] {
        assert_eq!(rack.ask6(stranger(number), kind, Some(address)).status(), Some(Status::Success));
    }
    assert_eq!(rack.ask6(stranger(3), Request, None).address(), SECOND);
}

#[test]
fn only_the_first_association_gets_an_address_and_no_prefix_is_delegated() {
    let more = [option6(25, [9; 12]), option6(3, [1; 12])];
    let reply = Rack::dual_stack("").send6(N1, &message6(Solicit, None, &more)).1.unwrap();
    assert_eq!(reply.option(25).unwrap()[12..], option6(13, [0, 6]));
    assert_eq!(reply.0.windows(16).filter(|window| *window == ip6(N1_IP6).octets()).count(), 1);
    assert!(reply.0.windows(6).any(|window| window == option6(13, [0, 2])));
}

#[test]
fn d15_d16_d17_relays_get_their_own_options_back_and_tell_who_asks() {
    let mut rack = Rack::dual_stack("");
    rack.edit(json!({"set_nodes": {"nodes": "far", "patch": {"ipv6": FAR_IP6}}}));
    let solicit = message6(Solicit, None, &[]);
    let mut with_duid = solicit.clone();
    with_duid.splice(4..4, option6(1, [&[0, 3, 0, 1][..], &FAR.0].concat()));
    let told = [option6(18, "Gi1/0/7"), option6(79, [&[0, 1][..], &FAR.0].concat())];
    for packet in [
        relayed6(RELAY6, "fe80::9", &told, &solicit),
        relayed6(RELAY6, "fe80::ff:fe00:fa", &[], &solicit),
        relayed6(RELAY6, "fe80::3:0:fa", &[], &solicit),
        relayed6(RELAY6, "fe80::9", &[], &with_duid),
    ] {
        let (to, reply) = rack.ask_by_relay(&packet, 1234);
        assert_eq!(
            (to, &reply.0[1..34], reply.inner().address()),
            ((ip6(RELAY6), 547).into(), &packet[1..34], FAR_IP6.into())
        );
    }
    let by_switch = relayed6("::", "fe80::9", &told, &solicit);
    let (to, outer) =
        rack.ask_by_relay(&relayed6(RELAY6, "fe80::9", &[option6(135, [0, 0])], &by_switch), 1234);
    assert_eq!(
        (to.port(), outer.inner().option(18).unwrap(), outer.inner().inner().address()),
        (1234, b"Gi1/0/7".into(), FAR_IP6.into())
    );

    let clone = rack.ask_by_relay(&relayed6(RELAY6, "fe80::ff:fe00:105", &[], &with_duid), 547).1.inner();
    assert_eq!(clone.address(), "2001:db8:f::f000");
    let nameless = rack.ask_by_relay(&relayed6(RELAY6, "fe80::9", &[], &solicit), 547).1.inner();
    assert_eq!(nameless.address(), "2001:db8:f::f001");
    let (event, route, _) =
        rack.carry_out(&relayed6("2001:db8:e::1", "fe80::9", &told, &solicit), from_relay(547)).unwrap();
    assert!(route.is_none() && event.to_string().contains("in no served subnet"));
}

#[test]
fn a_message_that_comes_in_by_both_doors_is_answered_once() {
    let (mut rack, solicit) = (Rack::dual_stack(""), message6(Solicit, None, &[]));
    assert!(rack.carry_out(&solicit, Arrival { door: Door::V6, ..FRAMED }).is_none());
    assert!(rack.carry_out(&frame6(N1, &relayed6(RELAY6, "fe80::9", &[], &solicit)), FRAMED).is_none());
}

#[test]
fn d6_d26_a_switch_gets_its_url() {
    let class = |kind| format!("[[class]]\nname = '{kind}'\nkind = '{kind}'\nurl = '/files/{kind}'\n");
    let mut rack = Rack::dual_stack(&["arista", "sonic"].map(class).concat());
    for (sign, kind) in [
        (vendor_class("Arista;DCS"), "arista"),
        (option6(15, "SONiC-ZTP"), "sonic"),
        (option6(15, "\0\x09SONiC-ZTP"), "sonic"),
    ] {
        let offer = rack.send6(N1, &message6(Solicit, None, &[sign, option6(61, [0, 7])])).1.unwrap();
        assert_eq!(offer.url(), format!("http://[2001:db8::1]/files/{kind}"));
    }
}

#[test]
fn a_secondary_is_not_preferred() {
    let mut rack = Rack::dual_stack("");
    rack.is_secondary = true;
    assert_eq!((rack.ask6(N1, Solicit, None).option(7), rack.now.as_millis()), (None, 500));
}

#[test]
fn urls_follow_the_version_that_a_node_boots_by_and_its_ipv4_values_stay() {
    let mut rack = Rack::dual_stack("");
    let patch = json!({"kernel": file(1), "select": "n1", "cmdline": "ip={{ ip }}:{{ server }}:{{ router }}:{{ netmask }} {{ server_url }}"});
    rack.edit(json!({"set_profile": {"name": "p", "patch": patch}}));
    let script = rack.text(ip6(N1_IP6), "boot.ipxe");
    let line = "http://[2001:db8::1]/profiles/p/1/kernel ip=192.0.2.111:192.0.2.1:192.0.2.254:255.255.255.0 http://[2001:db8::1] ";
    assert!(script.contains(line) && script.contains("--configurator ipv6"), "{script}");
    assert_eq!(rack.reply_to(&Packet::discover(N1)).yiaddr(), N1_IP);
}

#[test]
fn an_address_that_cannot_be_served_is_refused() {
    let mut rack = Rack::dual_stack(POOL6);
    for (address, cause) in
        [(FIRST, "in the pool"), (SERVER6, "server's own"), ("2001:db8::", "network or broadcast")]
    {
        let refusal = rack.try_edit(json!({"set_nodes": {"nodes": "n1", "patch": {"ipv6": address}}}));
        assert!(refusal.unwrap_err().contains(cause), "{address}");
    }
    let lost = json!({"add_node": {"name": "lost", "patch": {"mac": stranger(1), "ipv6": "2001:db9::5"}}});
    assert!(rack.try_edit(lost).unwrap_err().contains("in no subnet"));
}

#[test]
fn leases_and_the_server_have_names_and_the_subnet_s_reverse_zone_is_ours() {
    let mut rack = Rack::dual_stack(POOL6);
    rack.ask6(stranger(1), Request, None);
    let ask = |name: &str, kind| {
        let reply = Message::from_vec(
            &rack.ask_dns(N1_IP, Transport::Udp, &dns_query(name, kind).to_vec().unwrap()).1,
        )
        .unwrap();
        (
            reply.metadata.response_code,
            reply.answers.iter().map(|record| record.data.to_string()).collect::<String>(),
        )
    };
    let reverse =
        |address: &str| ask(&hickory_proto::rr::Name::from(ip6(address)).to_string(), RecordType::PTR);
    assert_eq!(reverse(FIRST).1, "dhcp-2001-db8--f000.cluster.internal.");
    assert_eq!(ask(&reverse(FIRST).1, RecordType::AAAA).1, FIRST);
    assert_eq!(ask(&reverse(SERVER6).1, RecordType::AAAA).1, SERVER6);
    assert_eq!(reverse(SECOND).0, ResponseCode::NXDomain);
}

#[test]
fn an_advertisement_gives_the_prefix_and_makes_no_default_router() {
    let message =
        advertisement(&Rack::dual_stack("router_advertisements = true\nmtu = 9000").tables.site, LINK);
    let read = NdiscRepr::parse(&Icmpv6Packet::new_checked(&message[..]).unwrap()).unwrap();
    let NdiscRepr::RouterAdvert { flags, router_lifetime, mtu, prefix_info: Some(prefix), .. } = read else {
        panic!("{read:?}")
    };
    assert_eq!(
        (flags, router_lifetime.secs(), mtu),
        (NdiscRouterFlags::MANAGED | NdiscRouterFlags::OTHER, 0, Some(9000))
    );
    assert_eq!(
        (prefix.prefix, prefix.prefix_len, prefix.flags),
        (ip6("2001:db8::"), 64, NdiscPrefixInfoFlags::ON_LINK)
    );
}
