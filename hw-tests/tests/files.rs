//! TFTP and HTTP, with atftp, curl and bare sockets.

mod common;

use std::io::{Read, Write};
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::fs::{FileExt, symlink};

use common::*;
use rackboot_lab::{stdout_of, wait_until};

/// The file, or what atftp said.
fn atftp(rack: &Rack, path: &str, options: &[&str]) -> Result<Vec<u8>, String> {
    let (mut atftp, target) = (rack.client.command("atftp"), rack.daemon.path("downloaded"));
    atftp.args(options.iter().flat_map(|option| ["--option", option])).args([
        "--get",
        "--remote-file",
        path,
        "--local-file",
    ]);
    let output = atftp.arg(&target).arg("192.0.2.1").output().unwrap();
    if output.status.success() {
        Ok(std::fs::read(target).unwrap())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut buffer = vec![0; 65_536];
    let (length, from) = socket.recv_from(&mut buffer).unwrap();
    (buffer[..length].into(), from)
}

#[test]
fn t10_atftp_gets_every_size_with_every_option() {
    let rack = Rack::start(NETWORK);
    for size in [0, 1, 512, 1468 * 4, 1_000_003] {
        let content = rack.write_random("files/image", size);
        for options in [
            &[][..],
            &["blksize 1468", "tsize 0", "timeout 2"],
            &["blksize 1468", "windowsize 4"],
            &["blksize 65464", "windowsize 64"],
        ] {
            assert!(
                atftp(&rack, "files/image", options).unwrap() == content,
                "{size} bytes with {options:?}"
            );
        }
    }
    assert!(atftp(&rack, "boot.ipxe", &["blksize 16", "windowsize 4"]).unwrap() == rack.get("boot.ipxe"));
}

#[test]
fn t4_atftp_and_curl_read_past_block_65535() {
    let rack = Rack::start(NETWORK);
    let content = rack.write_random("files/image", 32 * 70_000 + 5);
    assert!(atftp(&rack, "files/image", &["blksize 32", "windowsize 16"]).unwrap() == content);
    assert!(rack.curl("--tftp-blksize 32 tftp://192.0.2.1/files/image").1 == content);
}

#[test]
fn t3_blocks_fit_the_link_and_windows_work_without_offloads() {
    let rack = Rack::start(NETWORK);
    rack.server.run("ip link set prov0 mtu 1200");
    rack.server.run("ethtool --offload prov0 tx off");
    let (content, socket) = (rack.write_random("files/image", 100_000), rack.udp(0));
    socket.send_to(b"\0\x01files/image\0octet\0blksize\x001468\0", "192.0.2.1:69").unwrap();
    assert_eq!(receive(&socket).0, b"\0\x06blksize\x001168\0");
    assert!(atftp(&rack, "files/image", &["blksize 1468", "windowsize 8"]).unwrap() == content);
}

#[test]
fn t6_t9_a_second_address_answers_for_itself_and_a_repeat_starts_nothing() {
    let rack = Rack::start(NETWORK);
    rack.write_random("files/image", 2000);
    rack.server.add_address("prov0", "192.0.2.2/24");
    wait_until("the new address is served", || rack.curl("http://192.0.2.2/boot.ipxe").0 == "200");
    let (socket, request) = (rack.udp(0), b"\0\x01files/image\0octet\0timeout\x00255\0");
    for server in ["192.0.2.255:69", "192.0.2.2:69", "192.0.2.2:69"] {
        socket.send_to(request, server).unwrap();
    }
    let (_, from) = receive(&socket);
    assert_eq!(from.ip().to_string(), "192.0.2.2");
    rack.wait_for_event("n1", "it repeated a request");
    for block in [0, 0, 1] {
        socket.send_to(&[0, 4, 0, block], from).unwrap();
        rack.metric("rackboot_nodes");
    }
    assert_eq!(
        [receive(&socket), receive(&socket)].map(|(packet, sender)| (packet[3], sender)),
        [(1, from), (2, from)]
    );
}

#[test]
fn t1_a_size_probe_frees_its_transfer_and_is_no_failure() {
    let (rack, size) = (Rack::start(NETWORK), std::fs::metadata("/usr/lib/ipxe/snponly.efi").unwrap().len());
    let socket = rack.udp(0);
    socket.send_to(b"\0\x01ipxe/snponly.efi\0octet\0tsize\x000\0", "192.0.2.1:69").unwrap();
    let (oack, from) = receive(&socket);
    assert_eq!(oack, format!("\0\x06tsize\0{size}\0").as_bytes());
    socket.send_to(b"\0\x05\0\x08abort\0", from).unwrap();
    rack.wait_for_event("n1", "told the size of ipxe/snponly.efi");
    assert_eq!(rack.metric("rackboot_connections{protocol=\"tftp\"}"), 0);
    assert!(!rack.daemon.cli("why n1").contains("broke off"));
}

#[test]
fn d4_a_client_that_only_ever_fetches_the_loader_is_given_the_script() {
    let rack = Rack::start(NETWORK);
    let pxe = [
        dhcproto::v4::DhcpOption::MessageType(dhcproto::v4::MessageType::Discover),
        dhcproto::v4::DhcpOption::ClassIdentifier(b"PXEClient".into()),
    ];
    let offered = || {
        String::from_utf8_lossy(reply_on(rack.send_dhcp(N1, pxe.to_vec())).unwrap().fname().unwrap())
            .trim_end_matches('\0')
            .to_owned()
    };
    for _ in 0..3 {
        atftp(&rack, &offered(), &[]).unwrap();
    }
    rack.wait_for_event("n1", "(3 times since");
    wait_until("the loop is noticed", || offered() == "boot.ipxe");
    rack.get("boot.ipxe");
    wait_until("the script has ended it", || offered() == "ipxe/undionly.kpxe");
}

#[test]
fn t7_nothing_outside_the_served_folder_can_be_had() {
    let rack = Rack::start(NETWORK);
    let content = rack.write_random("files/real", 10);
    symlink("real", rack.daemon.path("files/inside")).unwrap();
    symlink("../rackboot.toml", rack.daemon.path("files/outside")).unwrap();
    symlink("..", rack.daemon.path("files/up")).unwrap();
    stdout_of(rack.server.command("mkfifo").arg(rack.daemon.path("files/pipe")));
    assert_eq!(
        [atftp(&rack, "\\files\\\\inside", &[]).unwrap(), rack.get("/files//inside")],
        [content.clone(), content]
    );
    for (path, status) in [
        ("files/outside", "403"),
        ("files/up/rackboot.toml", "403"),
        ("files/../rackboot.toml", "403"),
        ("files/%2e%2e/rackboot.toml", "403"),
        ("files/pipe", "404"),
        ("files/", "404"),
        ("files/real/below", "404"),
        ("etc/passwd", "404"),
    ] {
        assert_eq!(rack.curl(&format!("--path-as-is http://192.0.2.1/{path}")).0, status, "{path}");
        assert!(!atftp(&rack, path, &[]).unwrap_err().contains("/var/tmp"), "{path}");
    }
}

#[test]
fn h1_h2_h5_curl_gets_heads_ranges_and_one_connection_for_many_files() {
    let rack = Rack::start(NETWORK);
    let head = String::from_utf8(rack.curl("--head http://192.0.2.1/ipxe/snponly.efi").1).unwrap();
    let length = rack.get("ipxe/snponly.efi").len();
    assert!(
        head.starts_with(&format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nContent-Type: application/efi\r\n"
        )),
        "{head}"
    );

    std::fs::File::create(rack.daemon.path("files/huge"))
        .unwrap()
        .write_all_at(b"the end", 5_000_000_000)
        .unwrap();
    assert_eq!(
        rack.curl("--range 5000000000- http://192.0.2.1/files/huge"),
        ("206".into(), b"the end".into())
    );

    let content = rack.write_random("files/image", 9_000_000);
    let urls = "http://192.0.2.1/files/image http://192.0.2.1/files/none http://192.0.2.1/files/image";
    let (connections, bodies) = rack.curl(&format!("-w %{{stderr}}%{{num_connects}} {urls}"));
    assert!(connections == "100" && bodies == [&content, &b"no such file\n"[..], &content].concat());
    assert_eq!(rack.curl("--request PUT http://192.0.2.1/files/new").0, "405");
}

#[test]
fn h6_with_hundreds_of_stalled_downloads_every_head_still_says_200() {
    let rack = Rack::start(NETWORK);
    rack.write_random("files/image", 20_000_000);
    let threads = || std::fs::read_dir(format!("/proc/{}/task", rack.daemon.process().id())).unwrap().count();
    let start = |_| {
        let (mut stream, socket, mut status) = (rack.connect(80), rack.udp(0), [0; 15]);
        stream.write_all(b"GET /files/image HTTP/1.1\r\n\r\n").unwrap();
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200 OK");
        socket.send_to(b"\0\x01files/image\0octet\0", "192.0.2.1:69").unwrap();
        assert_eq!(receive(&socket).0[..4], [0, 3, 0, 1]);
        (stream, socket)
    };
    let stalled: Vec<_> = (0..200).map(start).collect();
    assert!(threads() < 16, "no transfer has a thread of its own");
    assert_eq!(rack.lease(N1), N1_IP);
    drop(stalled);
    wait_until("all are freed", || {
        ["http", "tftp"].map(|name| rack.metric(&format!("rackboot_connections{{protocol=\"{name}\"}}")))
            == [0, 0]
    });
}

#[test]
fn h16_downloads_outlive_an_edit_the_profile_s_removal_and_a_reload() {
    let rack = Rack::start(NETWORK);
    let old = rack.write_random("vmlinuz", 30_000_000);
    rack.daemon.cli("profile set linux --kernel vmlinuz --select all");
    let (mut stream, socket) = (rack.connect(80), rack.udp(0));
    stream.write_all(b"GET /profiles/linux/1/kernel HTTP/1.0\r\n\r\n").unwrap();
    stream.peek(&mut [0]).unwrap();
    socket.send_to(b"\0\x01profiles/linux/1/kernel\0octet\0timeout\x00255\0", "192.0.2.1:69").unwrap();
    let (_, from) = receive(&socket);

    let new = rack.add_profile();
    assert!(rack.get("profiles/linux/1/kernel") == old && rack.get("profiles/linux/2/kernel") == new);
    rack.daemon.cli("profile remove linux");
    assert_eq!(std::fs::read_dir(rack.daemon.path("state/artifacts")).unwrap().count(), 0);
    rack.reload(&format!("http_port = 8080\n{NETWORK}"));

    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    assert!(response.ends_with(&old));
    socket.send_to(&[0, 4, 0, 0], from).unwrap();
    assert_eq!(receive(&socket).0[4..], old[..512]);
}
