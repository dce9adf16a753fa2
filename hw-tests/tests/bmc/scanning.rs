//! `discover scan`. The controller's namespace has no route but to the rack.

use std::net::{Ipv4Addr, UdpSocket};
use std::thread::JoinHandle;

use crate::common::{NETWORK, PATIENCE, POOL, Rack};
use crate::fixture::{add_node, assert_says, text};
use crate::rack::*;
use crate::stand_in::*;

const SERVICE: &str = "urn:dmtf-org:service:redfish-rest:1";

fn found(rack: &Rack) -> Vec<String> {
    let mut found: Vec<String> =
        rack.unknown("bmc").iter().map(|one| format!("{} {}", text(&one["id"]), text(&one["ip"]))).collect();
    found.sort();
    found
}

fn listing_of(number: u8) -> String {
    format!("{} {}", bmc_mac(number), bmc_ip(number))
}

/// Answers one search with `root` as its `AL`, and returns that search.
fn announce(bmc: &Bmc, number: u8, root: String) -> JoinHandle<String> {
    let socket = bmc.host.enter(|| UdpSocket::bind("0.0.0.0:1900")).unwrap();
    socket.join_multicast_v4(&Ipv4Addr::new(239, 255, 255, 250), &bmc_ip(number).parse().unwrap()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    std::thread::spawn(move || {
        let mut search = [0; 1500];
        let (length, sender) = socket.recv_from(&mut search).unwrap();
        let reply = format!(
            "HTTP/1.1 200 OK\r\nST:{SERVICE}:15\r\nUSN:uuid:{number}::{SERVICE}:15\r\nAL:{root}\r\n\r\n"
        );
        socket.send_to(reply.as_bytes(), sender).unwrap();
        String::from_utf8_lossy(&search[..length]).into()
    })
}

#[test]
fn ssdp_finds_a_bmc_on_its_own_port_and_none_that_another_names() {
    let rack = Rack::empty();
    let honest = Bmc::start(&rack.bmc_host(1), 8443, Tree::of_node(1));
    let [naming, named] = [2, 3].map(|number| rack.plug_in_bmc(number, Tree::of_node(number)));
    let searches = [
        announce(&honest, 1, format!("https://{}:8443{ROOT}/", bmc_ip(1))),
        announce(&naming, 2, format!("https://{}{ROOT}/", bmc_ip(3))),
    ];
    rack.give_login("", PASSWORD);
    rack.daemon.cli("discover scan");
    for search in searches.map(|search| search.join().unwrap()) {
        assert!(search.starts_with("M-SEARCH * HTTP/1.1\r\n"), "{search}");
        for line in ["HOST: 239.255.255.250:1900", "MAN: \"ssdp:discover\"", &format!("ST: {SERVICE}")] {
            assert_says(&search, &format!("\r\n{line}\r\n"));
        }
    }
    assert_eq!(found(&rack), [listing_of(1)]);
    assert_eq!([named.requests().len(), honest.secrets_received()], [0, 0]);

    rack.daemon.cli(&add_node(1));
    rack.daemon.cli(&format!("discover approve {} --as n1 --bmc-ip {}", bmc_mac(1), bmc_ip(1)));
    assert_eq!(rack.settled_states(), ["ok"]);
}

#[test]
fn a_scan_tries_the_subnet_and_the_leases_and_sends_no_password() {
    let mut rack = Rack::prepare(&format!("{NETWORK}{POOL}"));
    rack.daemon.launch();
    let [inside, web_server, outside] =
        [1, 2, 20].map(|number| rack.plug_in_bmc(number, Tree::of_node(number)));
    web_server.habit(|_, _| Some(Response::new(200, "<html></html>")));
    let leased = rack.plug_in_bmc(30, Tree::of_node(30));
    let address = rack.lease([2, 0, 0, 0, 0x0b, 30]);
    leased.host.add_address("bmc30", &format!("{address}/24"));
    rack.give_login("", PASSWORD);

    assert_says(&rack.daemon.cli("discover scan 192.0.2.48/29"), "2 Redfish services");
    assert_eq!(found(&rack), [listing_of(1), format!("{} {address}", bmc_mac(30))]);
    assert_eq!(outside.requests().len(), 0);
    assert_eq!([&inside, &web_server, &leased].map(Bmc::secrets_received), [0; 3]);
}

#[test]
fn a_scan_stays_within_the_configured_subnets_and_a_size() {
    let mut rack = Rack::prepare(&format!("bmc_subnets = ['198.18.0.0/16']\n{NETWORK}"));
    rack.daemon.launch();
    let bmc = rack.plug_in_bmc(1, Tree::of_node(1));
    for address in ["198.18.0.1/24", "203.0.113.1/24"] {
        bmc.host.add_address("bmc1", address);
    }
    for subnet in ["198.18.0.0/16", "203.0.113.0/24"] {
        rack.server.run(&format!("ip route add {subnet} via {}", bmc_ip(1)));
    }
    for (subnet, reason) in
        [("203.0.113.0/30", "bmc_subnets"), ("192.0.2.0/23", "bmc_subnets"), ("198.18.0.0/19", "/20")]
    {
        assert_says(&rack.daemon.refusal(&format!("discover scan {subnet}")), reason);
    }
    assert_eq!(bmc.requests().len(), 0);

    rack.daemon.cli("discover scan 198.18.0.0/30");
    assert!(found(&rack).contains(&"198.18.0.1 198.18.0.1".into()), "{:?}", found(&rack));
}
