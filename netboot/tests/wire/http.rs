//! HTTP heads, byte for byte.

use std::ops::Range;

use rackboot_netboot::event::Refusal;
use rackboot_netboot::http::{Entity, Request, refuse};

fn request(line: &str, headers: &str) -> Request {
    Request::parse(format!("{line}\r\nHost: x\r\n{headers}\r\n").as_bytes()).unwrap().unwrap().0
}

fn respond(request: &Request, size: u64) -> (String, Result<Range<u64>, Refusal>) {
    let mut head = Vec::new();
    let body = request.respond(&Entity { size, tag: Some("tag") }, &mut head);
    (String::from_utf8(head).unwrap(), body)
}

#[test]
fn h1_h3_headers_are_in_title_case_and_a_loader_is_application_efi() {
    let expected = "HTTP/1.1 200 OK\r\nContent-Length: 100\r\nContent-Type: application/efi\r\n\
                    Accept-Ranges: bytes\r\nETag: \"tag\"\r\nConnection: keep-alive\r\n\r\n";
    assert_eq!(respond(&request("GET /ipxe/snponly.efi HTTP/1.1", ""), 100), (expected.into(), Ok(0..100)));
}

#[test]
fn h2_head_gets_the_same_head_and_no_body() {
    let (get, head) = (request("GET /a.efi HTTP/1.1", ""), request("HEAD /a.efi HTTP/1.1", ""));
    assert_eq!(respond(&head, 100), (respond(&get, 100).0, Ok(0..0)));
    let mut refusal = Vec::new();
    refuse(Some(&head), Refusal::NotFound, &mut refusal);
    assert!(refusal.starts_with(b"HTTP/1.1 404 ") && refusal.ends_with(b"\r\n\r\n"));
}

#[test]
fn h4_a_target_is_decoded_and_normalised() {
    for target in ["//files//a%20b", "/files/a%20b?token=1", "http://192.0.2.1/files%2Fa%20b"] {
        assert_eq!(request(&format!("GET {target} HTTP/1.1"), "").path.as_bytes(), b"files/a b");
    }
}

#[test]
fn h5_ranges() {
    const SIZE: u64 = 6_000_000_000;
    let ranged = |headers: &str| respond(&request("GET /f HTTP/1.1", &format!("{headers}\r\n")), SIZE);
    for (range, part) in [
        ("0-0", 0..1),
        ("5000000000-", 5_000_000_000..SIZE),
        ("-10", SIZE - 10..SIZE),
        ("7-18446744073709551615", 7..SIZE),
    ] {
        let (head, body) = ranged(&format!("range: bytes={range}"));
        let expected =
            format!("HTTP/1.1 206 Partial Content\r\nContent-Length: {}\r\n", part.end - part.start);
        assert!(
            head.starts_with(&expected)
                && head.contains(&format!("Content-Range: bytes {}-{}/{SIZE}\r\n", part.start, part.end - 1)),
            "{head}"
        );
        assert_eq!(body, Ok(part));
    }
    for ignored in [
        "Range: bytes=9-3",
        "Range: bytes=0-1,5-6",
        "Range: lines=1-2",
        "Range: bytes=1-2\r\nIf-Range: \"old\"",
    ] {
        assert_eq!(ranged(ignored).1, Ok(0..SIZE), "{ignored}");
    }
    assert_eq!(ranged("Range: bytes=1-2\r\nIf-Range: \"tag\"").1, Ok(1..3));
    let (head, body) = ranged("Range: bytes=6000000000-");
    assert!(
        head.starts_with("HTTP/1.1 416 ")
            && head.contains("Content-Range: bytes */6000000000")
            && body.is_err()
    );
}

#[test]
fn keep_alive_follows_the_version_and_the_header() {
    for (version, header, kept) in [
        ("1.1", "", true),
        ("1.1", "Connection: Close\r\n", false),
        ("1.0", "", false),
        ("1.0", "connection: Keep-Alive\r\n", true),
    ] {
        assert_eq!(request(&format!("GET / HTTP/{version}"), header).keep_alive, kept);
    }
}

#[test]
fn a_request_is_awaited_whole_and_a_bad_one_is_refused() {
    let length = |bytes: &[u8]| Request::parse(bytes).map(|parsed| parsed.map(|(_, length)| length));
    assert_eq!(length(b"GET /a HTTP/1.1\r\nHo"), Ok(None));
    assert_eq!(length(b"GET /a HTTP/1.1\r\n\r\nGET /b HTTP/1.1\r\n\r\n"), Ok(Some(19)));
    assert_eq!(length(b"PUT /a HTTP/1.1\r\n\r\n"), Err(Refusal::ReadOnly));
    assert_eq!(length(b"GET /a HTTP/1.1\r\nContent-Length: 5\r\n\r\n"), Err(Refusal::BadRequest));
    assert_eq!(length(format!("GET /{}", "a".repeat(8192)).as_bytes()), Err(Refusal::BadRequest));
}
