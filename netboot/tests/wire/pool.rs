//! Pools: leases, conflicts, and a failing store.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use dhcproto::v4::MessageType;
use rackboot_contract::model::Mac;
use rackboot_netboot::dhcp::{Action, LeaseState, arp_sender};
use rackboot_netboot::event::{Event, Ignored};

use crate::dhcp::assert_ignored;
use crate::rack::*;

const FIRST: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 200);

fn renew(mac: Mac, address: Ipv4Addr) -> Packet {
    Packet::unicast(MessageType::Request, mac, address)
}

#[test]
fn n5_an_ack_is_handed_out_only_with_its_lease_to_store() {
    let mut rack = Rack::new(POOL);
    let offer = rack.reply_to(&Packet::discover(stranger(1)).pxe(7));
    assert_eq!((offer.yiaddr(), offer.file(), rack.stored.len()), (FIRST, "".into(), 0));
    for request in
        [Packet::select(stranger(1), FIRST), Packet::select(stranger(1), FIRST), renew(stranger(1), FIRST)]
    {
        let (action, _) = rack.handle(&request.bytes(), request.arrival);
        assert!(
            matches!(action, Action::Store { lease, route: Some(_), .. } if lease.address == FIRST && lease.state == LeaseState::Bound)
        );
    }
}

#[test]
fn d28_every_retry_gets_the_same_offer() {
    let mut rack = Rack::new(POOL);
    let first = rack.reply_to(&Packet::discover(stranger(1))).bytes;
    rack.lease(stranger(2), "");
    for pause in [4, 8, 16, 32] {
        rack.wait(pause);
        assert_eq!(rack.reply_to(&Packet::discover(stranger(1))).bytes, first);
    }
}

#[test]
fn a_full_pool_gives_nothing_until_a_lease_ends() {
    let mut rack = Rack::new(&format!("{POOL}\nlease_time = '10m'"));
    let leased = [1, 2, 3, 4].map(|number| rack.lease(stranger(number), "").octets()[3]);
    assert_eq!(leased, [200, 201, 202, 203]);
    assert_ignored(rack.send(&Packet::discover(stranger(5))), Ignored::PoolExhausted);
    assert_eq!(rack.reply_to(&Packet::discover(N1)).yiaddr(), N1_IP);

    rack.send(&Packet::unicast(MessageType::Release, stranger(2), ip("192.0.2.201")));
    assert_eq!(rack.lease(stranger(5), ""), ip("192.0.2.201"));
    rack.wait(599);
    assert_ignored(rack.send(&Packet::discover(stranger(6))), Ignored::PoolExhausted);
    rack.wait(3);
    assert_eq!(rack.lease(stranger(3), ""), ip("192.0.2.202"), "a client gets its old address back");
    rack.lease(stranger(6), "");
}

#[test]
fn a_lowered_lease_time_cuts_no_earlier_promise_short() {
    let mut rack = Rack::new(POOL);
    rack.lease(stranger(1), "");
    rack.tables.site = Rack::new(&format!("{POOL}\nlease_time = '1m'")).tables.site;
    assert_eq!(rack.reply_to(&renew(stranger(1), FIRST)).option(51).unwrap(), 60u32.to_be_bytes());
    rack.wait(3600);
    assert_eq!(rack.reply_to(&renew(stranger(2), FIRST)).kind(), MessageType::Nak);
}

#[test]
fn only_the_holder_can_renew_release_or_decline() {
    let mut rack = Rack::new(POOL);
    rack.lease(stranger(1), "");
    assert_eq!(rack.reply_to(&renew(stranger(2), FIRST)).kind(), MessageType::Nak);
    assert_ignored(
        rack.send(&Packet::unicast(MessageType::Release, stranger(2), FIRST)),
        Ignored::NoRecord(FIRST.into()),
    );
    assert_ignored(
        rack.send(&Packet::new(MessageType::Decline, stranger(2)).option(50, FIRST.octets())),
        Ignored::NoRecord(FIRST.into()),
    );
    assert_eq!(rack.reply_to(&Packet::reboot(stranger(1), FIRST)).kind(), MessageType::Ack);
}

#[test]
fn another_server_s_clients_are_not_refused() {
    let mut rack = Rack::new(POOL);
    for address in [ip("192.0.2.77"), FIRST, ip("10.0.0.7")] {
        assert_ignored(rack.send(&Packet::reboot(stranger(1), address)), Ignored::NoRecord(address.into()));
    }
    assert_eq!(rack.reply_to(&Packet::select(stranger(1), ip("192.0.2.77"))).kind(), MessageType::Nak);
}

#[test]
fn a_renewal_is_honoured_after_the_lease_file_was_lost() {
    let mut rack = Rack::new(POOL);
    assert_eq!(rack.reply_to(&renew(stranger(1), FIRST)).kind(), MessageType::Ack);
    assert_ne!(rack.lease(stranger(2), ""), FIRST);
}

#[test]
fn d29_a_declined_address_is_set_aside_across_a_restart() {
    let mut rack = Rack::new("pool = '192.0.2.200-192.0.2.200'");
    rack.lease(stranger(1), "");
    assert_eq!(
        rack.send(&Packet::new(MessageType::Decline, stranger(1)).option(50, FIRST.octets())).event,
        Event::Declined(FIRST.into())
    );
    rack.restart();
    assert_ignored(
        rack.send(&Packet::discover(stranger(1)).option(50, FIRST.octets())),
        Ignored::PoolExhausted,
    );
    rack.wait(3602);
    assert_eq!(rack.lease(stranger(2), ""), FIRST);
}

#[test]
fn a_client_that_declines_everything_sets_only_four_addresses_aside() {
    let mut rack = Rack::new("pool = '192.0.2.200-192.0.2.205'");
    for _ in 0..20 {
        let address = rack.lease(stranger(1), "");
        assert_eq!(
            rack.send(&Packet::new(MessageType::Decline, stranger(1)).option(50, address.octets())).event,
            Event::Declined(address.into())
        );
    }
    assert_eq!(rack.lease(stranger(2), ""), ip("192.0.2.205"));
}

#[test]
fn a_client_s_ended_leases_do_not_pile_up() {
    let mut rack = Rack::new("pool = '192.0.2.120-192.0.2.250'");
    for address in (120..=250).map(|last| Ipv4Addr::new(192, 0, 2, last)) {
        rack.reply_to(&renew(stranger(1), address));
        rack.send(&Packet::unicast(MessageType::Release, stranger(1), address));
    }
    rack.wait(1);
    assert_eq!(rack.server.leases().records().len(), 1);
    rack.restart();
    assert_eq!(rack.server.leases().records().len(), 1);
}

#[test]
fn an_offer_is_freed_when_its_client_chooses_another_server() {
    let mut rack = Rack::new("pool = '192.0.2.200-192.0.2.200'");
    rack.reply_to(&Packet::discover(stranger(1)));
    rack.send(&Packet::reboot(stranger(1), ip("192.0.2.77")).option(54, [192, 0, 2, 99]));
    assert_eq!(rack.lease(stranger(2), ""), FIRST);
}

#[test]
fn a_pool_skips_the_server_and_the_router() {
    let mut rack = Rack::new(
        "pool = '192.0.2.253-192.0.2.254'\n[[network]]\ninterface = 'prov0'\nsubnet = '198.18.0.0/15'\npool = '198.18.0.1-198.18.0.2'",
    );
    assert_eq!([1, 2].map(|number| rack.lease(stranger(number), "")), [ip("192.0.2.253"), ip("198.18.0.2")]);
    assert_ignored(rack.send(&Packet::discover(stranger(3))), Ignored::PoolExhausted);
}

#[test]
fn an_address_in_use_is_not_offered_and_the_check_delays_no_node() {
    let (mut rack, discover) = (Rack::new(POOL), Packet::discover(stranger(1)));
    let (action, _) = rack.handle(&discover.bytes(), discover.arrival);
    assert_eq!(action, Action::RetryAt(Duration::from_millis(100)));
    let (probe, mut frame) = (rack.server.take_probes().next().unwrap(), Vec::new());
    probe.write_frame(&mut frame);
    assert_eq!((probe.link, &frame[38..42]), (LINK, &FIRST.octets()[..]));
    assert_eq!(arp_sender(&frame).unwrap().1, Ipv4Addr::UNSPECIFIED);

    rack.reply_to(&Packet::discover(N1));
    assert_eq!(rack.now, Duration::ZERO);

    let (_, event) = rack.server.saw_arp(&rack.tables, LINK, (stranger(9), FIRST), rack.now).unwrap();
    assert_eq!(event, Event::AddressInUse(FIRST.into()));
    assert_eq!(rack.reply_to(&discover).yiaddr(), ip("192.0.2.201"));
    assert_eq!(rack.reply_to(&Packet::discover(stranger(9)).option(50, FIRST.octets())).yiaddr(), FIRST);
}

#[test]
fn in_a_storm_every_address_is_probed_first_and_most_clients_do_not_wait() {
    let mut rack = Rack::new(
        "[[network]]\ninterface = 'prov0'\nsubnet = '198.18.0.0/15'\npool = '198.18.1.0-198.18.255.255'",
    );
    let (mut probed_at, mut waited) = (HashMap::new(), 0);
    for number in 0..2000u16 {
        rack.now += Duration::from_millis(1);
        let discover = Packet::discover(Mac([2, 0, 0, 9, (number >> 8) as u8, number as u8]));
        let (action, _) = rack.handle(&discover.bytes(), discover.arrival);
        probed_at.extend(rack.server.take_probes().map(|probe| (IpAddr::V4(probe.address), rack.now)));
        match action {
            Action::Finish { event: Event::Offered(offer), .. } => {
                assert!(rack.now >= probed_at[&offer.address] + Duration::from_millis(100))
            }
            other => waited += usize::from(matches!(other, Action::RetryAt(_))),
        }
    }
    assert!(
        (1..=200).contains(&waited) && probed_at.len() <= 2001 + waited,
        "{waited} waited, {} probes",
        probed_at.len()
    );
}

#[test]
fn a_failing_store_closes_the_pool_and_nothing_else() {
    let mut rack = Rack::new(POOL);
    rack.server.can_store = false;
    assert_ignored(rack.send(&Packet::discover(stranger(1))), Ignored::LeaseStoreFailing);
    assert_ignored(rack.send(&Packet::select(stranger(1), FIRST)), Ignored::LeaseStoreFailing);
    assert_eq!(rack.lease(N1, ""), N1_IP);
}

#[test]
fn without_the_intent_only_existing_leases_go_on() {
    let mut rack = Rack::new(POOL);
    rack.lease(stranger(1), "");
    (rack.tables.intent, rack.tables.intent_lost) = (Default::default(), true);
    assert_ignored(rack.send(&Packet::discover(N1)), Ignored::IntentLost);
    assert!(rack.send(&Packet::select(N1, N1_IP)).reply.is_none());
    assert_eq!(rack.reply_to(&renew(stranger(1), FIRST)).kind(), MessageType::Ack);
}

#[test]
fn no_address_is_ever_promised_to_two_clients() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rack = Rack::new("pool = '192.0.2.200-192.0.2.207'\nlease_time = '100s'");
        let (mut promised, mut acks) = (HashMap::<IpAddr, (Mac, Duration)>::new(), 0);
        for _ in 0..600 {
            let (mac, any) = (stranger(random.u8(..12)), Ipv4Addr::new(192, 0, 2, random.u8(199..209)));
            let packet = match random.u8(..12) {
                0..=3 => match rack.send(&Packet::discover(mac).option(50, any.octets())).reply {
                    Some(offer) if random.bool() => Packet::select(mac, offer.yiaddr()),
                    _ => continue,
                },
                4 => Packet::select(mac, any),
                5 => Packet::reboot(mac, any),
                6 => renew(mac, any),
                7 => Packet::unicast(MessageType::Release, mac, any),
                8 => Packet::new(MessageType::Decline, mac).option(50, any.octets()),
                other => {
                    match other {
                        9 => rack.restart(),
                        10 => drop(rack.server.saw_arp(&rack.tables, LINK, (mac, any), rack.now)),
                        _ => rack.wait(random.u64(..150)),
                    }
                    continue;
                }
            };
            match rack.send(&packet) {
                Outcome { event: Event::Released(address) | Event::Declined(address), .. } => {
                    assert!(
                        promised
                            .remove(&address)
                            .is_none_or(|(holder, until)| holder == mac || until <= rack.now),
                        "seed {seed}"
                    );
                }
                Outcome { reply: Some(ack), .. } if ack.kind() == MessageType::Ack => {
                    assert!((200..=207).contains(&ack.yiaddr().octets()[3]), "seed {seed}");
                    let before =
                        promised.insert(ack.yiaddr().into(), (mac, rack.now + Duration::from_secs(100)));
                    assert!(
                        before.is_none_or(|(holder, until)| holder == mac || until <= rack.now),
                        "seed {seed}"
                    );
                    acks += 1;
                }
                _ => {}
            }
        }
        assert!(acks > 5, "seed {seed} tested nothing");
    }
}
