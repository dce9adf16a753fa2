//! From the boot file in DHCP to the node's script and files.

use std::net::Ipv4Addr;
use std::sync::Arc;

use rackboot_contract::model::Digest;
use rackboot_netboot::boot::{Content, Loaders, Path};
use rackboot_netboot::event::{Event, Protocol, Refusal};
use rackboot_netboot::site::{Host, Site};
use serde_json::json;

use crate::rack::*;

const SCRIPT: &str = "http://192.0.2.1/boot.ipxe";
/// HTTP and EFI.
const FEATURES: [u8; 6] = [19, 1, 1, 36, 1, 1];

fn offered(rack: &mut Rack, discover: Packet) -> String {
    rack.reply_to(&discover).file()
}

fn with_profile(cmdline: &str) -> Rack {
    let mut rack = Rack::new("");
    let patch = json!({"kernel": file(1), "initrds": [file(2), file(3)], "files": {"root": file(4)}, "cmdline": cmdline, "select": "n1"});
    rack.edit(json!({"set_profile": {"name": "compute", "patch": patch}}));
    rack
}

fn script(rack: &Rack, client: Ipv4Addr) -> (String, Event) {
    match rack.get(client, &Path::normalise(b"/boot.ipxe")) {
        Ok(Content::Script(script)) => script.into_parts(Protocol::Http),
        other => panic!("{other:?}"),
    }
}

#[test]
fn d1_each_architecture_gets_its_loader() {
    let mut rack = Rack::new("");
    for (architecture, loader) in [
        (0, "undionly.kpxe"),
        (6, "snponly-i386.efi"),
        (7, "snponly.efi"),
        (9, "snponly.efi"),
        (11, "snponly-arm64.efi"),
    ] {
        assert_eq!(offered(&mut rack, Packet::discover(N1).pxe(architecture)), format!("ipxe/{loader}"));
    }
    assert_eq!(
        offered(&mut rack, Packet::discover(N1).option(60, "PXEClient:Arch:00007")),
        "ipxe/snponly.efi"
    );
    assert_eq!(offered(&mut rack, Packet::discover(N1).option(60, "udhcp 1.35")), "");
}

#[test]
fn d2_http_boot_gets_a_url_and_its_class() {
    let mut rack = Rack::new("");
    for (architecture, loader) in [(16, "snponly.efi"), (19, "snponly-arm64.efi")] {
        let offer =
            rack.reply_to(&Packet::discover(N1).option(60, "HTTPClient").option(93, [0, architecture]));
        assert_eq!(
            (offer.file(), offer.option(60).unwrap()),
            (format!("http://192.0.2.1/ipxe/{loader}"), b"HTTPClient".into())
        );
    }
    // This class would send a PXE ROM to port 4011.
    assert_eq!(rack.reply_to(&Packet::discover(N1).pxe(7)).option(60), None);
}

#[test]
fn d3_a_list_an_unknown_or_a_false_architecture() {
    let mut rack = Rack::new("");
    assert_eq!(offered(&mut rack, Packet::discover(N1).option(93, [0, 2, 0, 7, 0, 0])), "ipxe/snponly.efi");
    let outcome = rack.send(&Packet::discover(N1).pxe(27));
    assert!(outcome.event.to_string().contains("architecture 27 is unknown"));
    assert_eq!(outcome.reply.unwrap().file(), "");
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"firmware": "uefi-x64"}}}));
    assert_eq!(
        [27, 0].map(|stated| offered(&mut rack, Packet::discover(N1).pxe(stated))),
        ["ipxe/snponly.efi"; 2]
    );
}

#[test]
fn d4_ipxe_gets_the_script_and_a_loop_is_ended() {
    let mut rack = Rack::new("");
    assert_eq!(
        offered(&mut rack, Packet::discover(N1).pxe(7).option(77, "iPXE").option(175, FEATURES)),
        SCRIPT
    );
    for _ in 0..3 {
        assert_eq!(offered(&mut rack, Packet::discover(N1).pxe(7)), "ipxe/snponly.efi");
        rack.chainloads.loader_sent(rack.tables.reserved_for(N1_IP.into()).unwrap(), rack.now);
        rack.wait(20);
    }
    let outcome = rack.send(&Packet::discover(N1).pxe(7));
    assert!(outcome.event.is_alarming() && outcome.event.to_string().contains("chainload loop"));
    assert_eq!(outcome.reply.unwrap().file(), "boot.ipxe");
    rack.wait(90);
    assert_eq!(
        offered(&mut rack, Packet::discover(N1).pxe(7)),
        "ipxe/snponly.efi",
        "a real ROM is not locked out"
    );
}

#[test]
fn d5_an_ipxe_that_lacks_features_chainloads_once() {
    let mut rack = Rack::new("");
    assert_eq!(
        offered(&mut rack, Packet::discover(N1).pxe(7).option(175, FEATURES)),
        SCRIPT,
        "features suffice without the name"
    );
    let poor = Packet::discover(N1).pxe(0).option(77, "iPXE").option(175, [21, 1, 1, 24, 1, 1]);
    assert_eq!(offered(&mut rack, poor.clone()), "ipxe/undionly.kpxe");
    rack.chainloads.loader_sent(rack.tables.reserved_for(N1_IP.into()).unwrap(), rack.now);
    assert_eq!(offered(&mut rack, poor.clone()), SCRIPT);
    rack.chainloads.script_sent(rack.tables.reserved_for(N1_IP.into()).unwrap());
    assert_eq!(offered(&mut rack, poor), "ipxe/undionly.kpxe");
}

#[test]
fn d6_the_user_class_is_read_bare_or_with_a_length() {
    let mut rack = Rack::new("");
    rack.chainloads.loader_sent(rack.tables.reserved_for(N1_IP.into()).unwrap(), rack.now);
    for (class, file) in [("iPXE", SCRIPT), ("\x03abc\x04iPXE", SCRIPT), ("\x7fbroken", "ipxe/snponly.efi")] {
        assert_eq!(offered(&mut rack, Packet::discover(N1).pxe(7).option(77, class)), file);
    }
}

#[test]
fn d10_d11_d12_the_boot_file_is_in_the_header_and_in_a_terminated_option() {
    for architecture in [0, 16] {
        let offer = Rack::new("").reply_to(&Packet::discover(N1).pxe(architecture));
        assert!(!offer.file().is_empty());
        assert_eq!(offer.option(67).unwrap(), format!("{}\0", offer.file()).as_bytes());
        assert_eq!((offer.message().siaddr(), offer.option(52)), (SERVER, None));
    }
}

#[test]
fn d13_the_ack_repeats_the_offer_s_boot_data() {
    let mut rack = Rack::new("");
    for architecture in [0, 7, 16] {
        let (offer, ack) = (
            rack.reply_to(&Packet::discover(N1).pxe(architecture)),
            rack.reply_to(&Packet::select(N1, N1_IP).pxe(architecture)),
        );
        assert_eq!((&offer.bytes[..240], &offer.options()[1..]), (&ack.bytes[..240], &ack.options()[1..]));
    }
}

#[test]
fn h7_urls_use_port_80_unless_another_is_configured() {
    let ipxe = Packet::discover(N1).pxe(7).option(175, FEATURES);
    assert_eq!(offered(&mut Rack::new(""), ipxe.clone()), SCRIPT);
    let mut rack = Rack::with_config(
        "http_port = 8080\n[[network]]\ninterface = 'prov0'\n[[network]]\nsubnet = '198.51.100.0/24'",
    );
    assert_eq!(offered(&mut rack, ipxe), "http://192.0.2.1:8080/boot.ipxe");
}

#[test]
fn h15_the_loader_that_keeps_the_link_up_is_preferred_and_a_missing_one_is_named() {
    let mut rack = Rack::new("");
    assert_eq!(offered(&mut rack, Packet::discover(N1).pxe(7)), "ipxe/snponly.efi");
    let host = Host {
        loaders: Loaders::find(&rack.tables.site.config, [], |file| file.ends_with("ipxe.efi")),
        ..rack.tables.site.host.clone()
    };
    rack.tables.site = Arc::new(Site::compile(rack.tables.site.config.clone(), host).unwrap());
    assert_eq!(offered(&mut rack, Packet::discover(N1).pxe(7)), "ipxe/ipxe.efi");
    assert!(rack.send(&Packet::discover(N1).pxe(0)).event.to_string().contains("there is no bios loader"));
}

#[test]
fn h13_h15_the_script_names_its_initrds_and_retries_every_step() {
    let (text, event) =
        script(&with_profile("host={{ name }} rack={{ labels.rack }} root={{ files.root }}"), N1_IP);
    let base = "http://192.0.2.1/profiles/compute/1";
    let expected = format!(
        "#!ipxe
echo rackboot: n1 boots compute, revision 1
imgfree
kernel --timeout=30000 --name kernel {base}/kernel initrd=initrd0 initrd=initrd1 host=n1 rack=r1 root={base}/files/root || goto retry
initrd --timeout=30000 --name initrd0 {base}/initrd0 || goto retry
initrd --timeout=30000 --name initrd1 {base}/initrd1 || goto retry
boot || goto retry
:retry
echo rackboot: trying again in 5 seconds
sleep 5
ifconf --configurator dhcp ${{netX/ifname}} ||
chain --replace --autofree --timeout=30000 ${{filename}} ||
chain --replace --autofree --timeout=30000 {SCRIPT} || goto retry
"
    );
    assert_eq!(
        (text, event),
        (expected, Event::Script { protocol: Protocol::Http, profile: Some(("compute".into(), 1)) })
    );
}

#[test]
fn d28_a_boot_is_unfinished_until_its_last_initrd_is_sent() {
    let rack = with_profile("");
    let revision = &rack.tables.intent.live_profiles()[0].revision;
    let sent = |file: &str| Event::Sent {
        protocol: Protocol::Http,
        file: format!("profiles/compute/1/{file}").into(),
        bytes: 1,
    };
    assert_eq!(
        ["kernel", "initrd0", "initrd1", "files/root"].map(|file| sent(file).expects_more(Some(revision))),
        [true, true, false, false]
    );
}

#[test]
fn a_value_cannot_add_a_line_to_the_script() {
    let mut rack = with_profile("rack={{ labels.rack }}");
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"labels": {"rack": "r1\nshell\r\nreboot"}}}}));
    assert!(script(&rack, N1_IP).0.contains(" rack=r1 shell reboot || goto retry\n"));
}

#[test]
fn h14_a_node_without_a_profile_goes_on_to_its_disk() {
    let mut rack = Rack::new("");
    let handover = |rack: &Rack| script(rack, N1_IP).0.lines().skip(2).collect::<Vec<_>>().join("\n");
    assert_eq!(
        handover(&rack),
        "iseq ${platform} efi && exit 1 ||\nsanboot --no-describe --drive 0x80 || exit 1"
    );
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"local_boot": "exit"}}}));
    assert_eq!(handover(&rack), "exit 1");
}

#[test]
fn h16_a_url_never_names_two_different_files() {
    let mut rack = with_profile("");
    let kernel = |rack: &Rack, revision: u32| {
        let path = Path::normalise(format!("profiles/compute/{revision}/kernel").as_bytes());
        rack.get(N1_IP, &path)
            .map(|content| if let Content::Artifact(Digest(sum)) = content { sum[0] } else { 0 })
    };
    rack.edit(json!({"set_profile": {"name": "compute", "patch": {"kernel": file(9)}}}));
    assert_eq!([kernel(&rack, 1), kernel(&rack, 2)], [Ok(1), Ok(9)]);
    rack.edit(json!({"remove_profile": {"name": "compute"}}));
    rack.edit(json!({"set_profile": {"name": "compute", "patch": {"kernel": file(7)}}}));
    assert_eq!([kernel(&rack, 1), kernel(&rack, 3)], [Err(Refusal::NotFound), Ok(7)]);
}

#[test]
fn only_a_node_gets_a_script_and_only_our_subnets_get_anything() {
    let (rack, path) = (with_profile(""), Path::normalise(b"boot.ipxe"));
    assert!(script(&rack, FAR_IP).0.contains("far boots its own disk"));
    for (client, refusal) in [
        ("192.0.2.12", Refusal::NotANode),
        ("192.0.2.99", Refusal::NotANode),
        ("203.0.113.111", Refusal::UnservedAddress),
    ] {
        assert_eq!(rack.get(ip(client), &path), Err(refusal));
    }
}

#[test]
fn t7_h4_slashes_are_normalised_and_no_path_leaves_the_tree() {
    let rack = Rack::new("");
    for spelling in ["files/a/b", "/files//a/./b", "\\files\\a\\b", "//files/a\\\\b/"] {
        assert_eq!(rack.get(N1_IP, &Path::normalise(spelling.as_bytes())), Ok(Content::File(b"a/b")));
    }
    for (path, refusal) in [
        ("files/../etc/passwd", Refusal::OutsideServedFolders),
        ("files\\..\\..\\x", Refusal::OutsideServedFolders),
        ("/etc/passwd", Refusal::NotFound),
        ("files/a\0b", Refusal::NotFound),
        ("ipxe/ipxe.iso", Refusal::NotFound),
        ("autoexec.ipxe", Refusal::Optional),
    ] {
        assert_eq!(rack.get(N1_IP, &Path::normalise(path.as_bytes())), Err(refusal), "{path}");
    }
}
