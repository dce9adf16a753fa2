//! Switches, PDUs and BMCs, as made-up packets; and a secondary's place beside a primary.

use std::time::Duration;

use dhcproto::v4::MessageType;
use rackboot_netboot::dhcp::Action;

use crate::rack::*;

fn rack(classes: &[(&str, &str)]) -> Rack {
    let tables = classes.iter().map(|(name, keys)| format!("[[class]]\nname = '{name}'\n{keys}\n"));
    Rack::new(&format!("{POOL}\nconflict_check = false\nntp = ['192.0.2.5']\n{}", tables.collect::<String>()))
}

fn text(reply: &Reply, code: u8) -> Option<String> {
    reply.option(code).map(|value| String::from_utf8(value).unwrap())
}

#[test]
fn d26_each_kind_of_switch_gets_its_url_in_its_option_and_never_a_loader() {
    let kinds = ["onie", "sonic", "arista", "dell-os10"]
        .map(|kind| (kind, format!("kind = '{kind}'\nurl = '/files/{kind}'")));
    let mut rack = rack(&kinds.each_ref().map(|(name, keys)| (*name, &**keys)));
    let signs: [(u8, &[u8], u8); 4] = [
        (60, b"onie_vendor:x86_64-accton_as7712_32x-r0", 114),
        (77, b"\x09SONiC-ZTP", 67),
        (60, b"Arista;DCS-7050SX3-48YC8;11.01;JPE0000", 67),
        (55, &[1, 3, 240], 240),
    ];
    for ((kind, _), (sign, value, code)) in kinds.iter().zip(signs) {
        // Even one that was entered as a node, and names an architecture.
        for packet in [
            Packet::discover(stranger(1)),
            Packet::discover(N1).option(93, [0, 7]),
            Packet::select(N1, N1_IP),
        ] {
            let reply = rack.reply_to(&packet.option(sign, value));
            assert_eq!(text(&reply, code), Some(format!("http://192.0.2.1/files/{kind}")));
            assert_eq!((reply.file(), reply.option(67).is_some()), (String::new(), code == 67));
        }
    }
    assert_eq!(rack.reply_to(&Packet::discover(N1).pxe(7)).file(), "ipxe/snponly.efi");
    assert_eq!(rack.reply_to(&Packet::discover(stranger(2))).option(240), None, "it has asked for nothing");
}

#[test]
fn the_first_class_that_fits_whole_wins_and_its_options_replace_the_network_s() {
    let mut rack = rack(&[
        (
            "both",
            "vendor_class = 'apc'\nsends = [{ code = 12, text = 'pdu' }]\noptions = [{ code = 42, ips = ['192.0.2.6'] }]",
        ),
        ("any", "vendor_class = 'APC'\noptions = [{ code = 43, hex = '01:04:31:41:50:43', force = true }]"),
    ]);
    let ask = |rack: &mut Rack, name: &str| {
        let reply =
            rack.reply_to(&Packet::discover(stranger(1)).option(60, "APC").option(12, name).option(55, [42]));
        reply.options().into_iter().filter(|(code, _)| matches!(code, 42 | 43)).collect::<Vec<_>>()
    };
    assert_eq!(ask(&mut rack, "pdu7"), [(42, vec![192, 0, 2, 6])]);
    assert_eq!(ask(&mut rack, "ups"), [(43, b"\x01\x041APC".into()), (42, vec![192, 0, 2, 5])]);
}

#[test]
fn a_url_can_name_its_device() {
    let mut rack =
        rack(&[("bmc", "vendor_class = 'iDRAC'\nurl = 'http://192.0.2.9/{name}/{mac}'\nurl_option = 43")]);
    let mut url = |mac| text(&rack.reply_to(&Packet::discover(mac).option(60, "iDRAC")), 43);
    assert_eq!([url(N1_BMC), url(stranger(1))], [Some("http://192.0.2.9/n1-bmc/0200000000b1".into()), None]);
}

#[test]
fn d27_a_class_can_be_answered_late_and_can_be_firmware_under_another_name() {
    let mut rack = rack(&[("odd", "vendor_class = 'HW-Client'\ndelay_ms = 1500\nboots = true")]);
    assert_eq!(rack.reply_to(&Packet::discover(N1).pxe(0)).file(), "ipxe/undionly.kpxe");
    assert_eq!(rack.now, Duration::ZERO);
    assert_eq!(
        rack.reply_to(&Packet::discover(N1).option(60, "HW-Client:Arch:00011")).file(),
        "ipxe/snponly-arm64.efi"
    );
    assert_eq!(rack.now, Duration::from_millis(1500));
}

#[test]
fn a_secondary_offers_late_keeps_a_rebinding_node_s_address_and_leaves_the_other_pool_alone() {
    let mut rack = rack(&[]);
    rack.is_secondary = true;
    let rebinds = |mac, address| Packet::new(MessageType::Request, mac).field(12, address);
    let ack = rack.reply_to(&rebinds(N1, N1_IP));
    assert_eq!((ack.kind(), ack.yiaddr(), rack.now), (MessageType::Ack, N1_IP, Duration::from_millis(500)));
    assert!(rack.send(&rebinds(stranger(1), ip("192.0.2.220"))).reply.is_none());
}

#[test]
fn a_secondary_drops_the_offer_that_a_node_has_not_waited_for() {
    let (mut rack, discover) = (rack(&[]), Packet::discover(N1));
    rack.is_secondary = true;
    let due = Duration::from_millis(500);
    assert_eq!(rack.handle(&discover.bytes(), discover.arrival).0, Action::RetryAt(due));
    rack.send(&Packet::reboot(N1, N1_IP).option(54, [192, 0, 2, 253]));
    rack.now = due;
    assert_eq!(rack.handle(&discover.bytes(), discover.arrival).0, Action::Nothing);
    assert_eq!((rack.reply_to(&discover).yiaddr(), rack.now), (N1_IP, 2 * due));
}
