//! A node reads only its own documents.

use crate::common::{Rack, stranger};

const PATHS: [&str; 2] = ["/documents/note", "/profiles/linux/2/documents/note"];

/// `n1` boots `linux`, and `n2` is pinned to `other`.
fn rack_with_two_profiles() -> Rack {
    let rack = Rack::with_linux();
    rack.set_template("note", "linux for {{ name }}");
    rack.write("other.txt", "secret of {{ name }}");
    rack.daemon
        .cli("profile set other --kernel vmlinuz --template note=other.txt --template private=other.txt");
    rack.add_nodes([2]);
    rack.daemon.cli("node set n2 --profile other");
    rack
}

#[test]
fn each_node_gets_its_own_values_from_the_same_url() {
    let rack = Rack::with_linux();
    rack.add_nodes([2]);
    rack.set_template("note", "for {{ name }}");
    for path in PATHS {
        assert_eq!([1, 2, 1].map(|number| rack.n(number).text(path)), ["for n1", "for n2", "for n1"]);
    }
}

#[test]
fn a_node_cannot_claim_to_be_another() {
    let rack = rack_with_two_profiles();
    let claims = "-H X-Forwarded-For:192.0.2.12 -H Forwarded:for=192.0.2.12 -H X-Real-IP:192.0.2.12";
    let url = "http://192.0.2.1/documents/note?node=n2&mac=02:00:00:00:00:12&ip=192.0.2.12";
    assert_eq!(rack.curl(&format!("{claims} {url}")), ("200".into(), b"linux for n1".into()));
}

#[test]
fn no_path_leads_to_the_documents_of_another_profile() {
    let rack = rack_with_two_profiles();
    assert_eq!(rack.n(2).text("/profiles/other/1/documents/private"), "secret of n2");
    let n1 = rack.n(1);
    for path in [
        "/profiles/other/1/documents/private",
        "/profiles/other/1/documents/note",
        "/profiles/OTHER/1/documents/private",
        "/profiles/other/1/private",
        "/profiles/other/1/files/private",
        "/documents/private",
        "/documents/",
        "/documents/..",
        "/documents/../profiles/other/1/documents/private",
        "/documents/%2e%2e/profiles/other/1/documents/private",
        "/profiles/linux/2/documents/../../../other/1/documents/private",
        "/profiles/linux/2/documents/..%2f..%2f..%2fother%2f1%2fdocuments%2fprivate",
        "/documents/../state/intent.redb",
    ] {
        for method in ["GET", "HEAD"] {
            assert_eq!(n1.status(method, path) / 100, 4, "{method} {path}");
        }
    }
    assert_eq!(n1.fetch_by_tftp("/profiles/other/1/documents/private"), None);
}

#[test]
fn a_bmc_a_pool_lease_and_a_stranger_get_nothing() {
    let rack = rack_with_two_profiles();
    rack.daemon.cli("node set n1 --bmc-mac 02:00:00:00:02:11 --bmc-ip 192.0.2.51");
    for ip in ["192.0.2.51", &rack.lease(stranger(1)).to_string(), "192.0.2.99"] {
        let machine = rack.machine(ip);
        for path in PATHS {
            assert_eq!(machine.status("GET", path) / 100, 4, "{path} for {ip}");
            assert_eq!(machine.fetch_by_tftp(path), None, "{path} for {ip}");
        }
    }
}

#[test]
fn a_node_that_boots_its_disk_or_is_removed_gets_nothing() {
    for edit in ["node set n1 --profile local-disk", "node remove n1"] {
        let rack = rack_with_two_profiles();
        rack.daemon.cli(edit);
        for path in PATHS {
            assert_eq!(rack.n(1).status("GET", path) / 100, 4, "{path} after `{edit}`");
        }
    }
}
