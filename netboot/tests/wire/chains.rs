//! Secure Boot, and profiles for two architectures.

use std::path::PathBuf;

use rackboot_netboot::boot::{Content, Loaders, Path};
use rackboot_netboot::config::Config;
use rackboot_netboot::event::Refusal;
use serde_json::{Value, json};

use crate::rack::*;
use crate::replay::recording;

const EXTRA: &str = "/usr/local/lib/rackboot/loaders";

fn set(rack: &mut Rack, patch: Value) -> Result<(), String> {
    rack.try_edit(json!({"set_profile": {"name": "p", "patch": patch}}))
}

fn with_profile(mut patch: Value) -> Rack {
    let mut rack = Rack::new("");
    (patch["select"], patch["initrds"]) = (json!("n1"), json!([file(2)]));
    set(&mut rack, patch).unwrap();
    rack
}

fn with_shim() -> Rack {
    with_profile(json!({"kernel": file(0x86), "loader": "shim"}))
}

fn signed(rack: &Rack, path: &[u8]) -> Result<PathBuf, Refusal> {
    let path = Path::normalise(path);
    rack.get(N1_IP, &path)
        .map(|content| if let Content::Signed(file) = content { file.into() } else { "other".into() })
}

#[test]
fn h12_the_chain_is_chosen_by_profile_and_the_node_has_the_last_word() {
    let mut rack = with_shim();
    let files = |rack: &mut Rack| {
        [0, 6, 7, 11, 16].map(|kind| rack.reply_to(&Packet::discover(N1).pxe(kind)).file()).join(" ")
    };
    assert_eq!(
        files(&mut rack),
        "ipxe/undionly.kpxe ipxe/snponly-i386.efi shim/shimx64.efi shim/shimaa64.efi http://192.0.2.1/shim/shimx64.efi"
    );
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"loader": "ipxe"}}}));
    assert!(!files(&mut rack).contains("shim"));
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"loader": "shim-absent"}}}));
    let outcome = rack.send(&Packet::discover(N1).pxe(7));
    assert!(
        outcome.event.is_alarming()
            && outcome.event.to_string().contains("shim or GRUB for uefi-x64 is missing")
    );
    assert_eq!(outcome.reply.unwrap().file(), "", "an unsigned loader is no stand-in");
}

#[test]
fn h14_with_secure_boot_the_way_to_the_disk_is_a_file_that_is_not_there() {
    let mut rack = with_shim();
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"profile": "local-disk"}}}));
    let outcome = rack.send(&Packet::select(N1, N1_IP).pxe(7));
    assert!(!outcome.event.expects_more(None) && !outcome.event.is_alarming());
    assert_eq!(outcome.reply.map(|ack| (ack.yiaddr(), ack.file())), Some((N1_IP, "own-disk.efi".into())));
    assert_eq!(rack.reply_to(&Packet::discover(N1).pxe(16)).file(), "http://192.0.2.1/own-disk.efi");
    assert_eq!(signed(&rack, b"own-disk.efi"), Err(Refusal::OwnDisk));
}

#[test]
fn h8_grub_is_found_beside_shim_and_at_the_root_and_is_its_maker_s() {
    let mut rack = with_shim();
    rack.edit(json!({"set_nodes": {"nodes": "n1", "patch": {"loader": "shim-other"}}}));
    for (path, file) in [
        ("shim-other/grubx64.efi", "shim-other/grubx64.efi"),
        ("shim-other//\\grubaa64.efi", "shim-other/grubaa64.efi"),
        ("grubx64.efi", "shim-other/grubx64.efi"),
        ("shim/grubx64.efi", "shim/grubx64.efi"),
    ] {
        assert_eq!(signed(&rack, path.as_bytes()), Ok(format!("{EXTRA}/{file}").into()));
    }
    assert_eq!(signed(&rack, b"shim-absent/grubx64.efi"), Err(Refusal::LoaderMissing));
    assert_eq!(signed(&rack, b"shim/notes.txt"), Err(Refusal::NotFound));
}

#[test]
fn h8_debian_s_packages_serve_unless_the_folder_has_either_file() {
    let files = |own: &'static [&str]| {
        let exists = |file: &std::path::Path| {
            file.starts_with("/usr/lib") || own.iter().any(|name| file.ends_with(name))
        };
        let chains = Loaders::find(&Config::default(), [], exists).chains();
        let chain = chains.into_iter().find(|chain| chain.loader == "shim").unwrap();
        chain.files.iter().map(|file| file.file_name().unwrap().display().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(files(&[]), ["shimx64.efi.signed", "grubnetx64.efi.signed"]);
    assert_eq!(files(&["shimx64.efi", "grubx64.efi"]), ["shimx64.efi", "grubx64.efi"]);
    assert!(files(&["shimx64.efi"]).is_empty());
}

#[test]
fn h9_all_that_recorded_loaders_ask_for_is_there_or_optional() {
    let (rack, mut served) = (with_shim(), Vec::new());
    for client in ["shim-16.1-x64", "shim-16.1-arm64", "grub-2.12-x64", "grub-2.12-arm64"] {
        for packet in recording(&format!("{client}.json")) {
            let name = packet["summary"]["file"].as_str().unwrap();
            match signed(&rack, name.as_bytes()) {
                Ok(_) => served.push(name.to_owned()),
                Err(refusal) => assert_eq!(refusal, Refusal::Optional, "{name}"),
            }
        }
    }
    assert_eq!(served, ["grubx64.efi", "grubaa64.efi", "/grub/grub.cfg", "/grub/grub.cfg"]);
}

#[test]
fn h10_a_garbled_name_is_put_down_to_shim_only_where_shim_runs() {
    let name = b"shim/\xc2\x04Onboard NIC";
    assert_eq!(signed(&with_shim(), name), Err(Refusal::Garbled));
    assert_eq!(signed(&Rack::new(""), name), Err(Refusal::NotFound));
}

#[test]
fn words_stay_words_in_grub_and_what_it_would_change_is_refused() {
    let mut rack = with_shim();
    set(&mut rack, json!({"cmdline": "a=$b;reboot c=\"d e\" rack={{ labels.rack }}"})).unwrap();
    let config = rack.text(N1_IP, "grub/grub.cfg");
    assert!(
        config
            .contains("if linux (http,192.0.2.1)/profiles/p/2/kernel 'a=$b;reboot' 'c=d e' 'rack=r1'; then"),
        "{config}"
    );
    for value in ["r1'x", "a\\b", "\"open"] {
        let refusal =
            rack.try_edit(json!({"set_nodes": {"nodes": "n1", "patch": {"labels": {"rack": value}}}}));
        assert!(refusal.unwrap_err().contains("GRUB would change"), "{value}");
    }
}

/// The kernel that each architecture is sent to, by the script's own tests and labels.
fn kernels(rack: &Rack) -> [Option<String>; 3] {
    let script = rack.text(N1_IP, "boot.ipxe");
    ["x86_64", "arm64", "riscv64"].map(|build| {
        let start = match script.split_once(&format!("iseq ${{buildarch}} {build} && goto ")) {
            Some((_, rest)) => {
                script.split_once(&format!("\n:{}\n", rest.split(' ').next().unwrap())).unwrap().1
            }
            None => &script,
        };
        let line = start
            .lines()
            .take_while(|line| *line != "goto retry")
            .find(|line| line.starts_with("kernel "))?;
        Some(line.split_once("/profiles/p/").unwrap().1.split(' ').next().unwrap().into())
    })
}

#[test]
fn no_node_is_sent_to_another_architecture_s_kernel() {
    let only = |x86: Option<&str>, arm: Option<&str>| [x86.map(String::from), arm.map(String::from), None];
    assert_eq!(kernels(&with_profile(json!({"kernel": file(0x86)}))), only(Some("1/kernel"), None));
    assert_eq!(kernels(&with_profile(json!({"kernel": file(0xaa)}))), only(None, Some("1/kernel")));
    assert_eq!(
        kernels(&with_profile(json!({"kernel": file(1), "arch": "aarch64"}))),
        only(None, Some("1/kernel"))
    );
    assert_eq!(kernels(&with_profile(json!({"kernel": file(0x86), "arch": "arm64"}))), only(None, None));
    assert!(
        kernels(&with_profile(json!({"kernel": file(1)}))).iter().all(Option::is_some),
        "nothing is known of it"
    );

    let mut rack = with_profile(json!({"kernel": file(0xaa)}));
    set(&mut rack, json!({"arch": "x86_64", "kernel": file(0x86), "initrds": [file(2)]})).unwrap();
    assert_eq!(kernels(&rack), only(Some("2/x86_64/kernel"), Some("2/kernel")));
    set(&mut rack, json!({"arch": "arm64", "kernel": file(3)})).unwrap();
    assert_eq!(kernels(&rack), only(Some("3/x86_64/kernel"), Some("3/kernel")));
    set(&mut rack, json!({"unset": ["architectures.x86_64"]})).unwrap();
    assert_eq!(kernels(&rack), only(None, Some("4/kernel")));
}

#[test]
fn an_edit_for_one_architecture_loses_no_file_of_either() {
    let files = |rack: &Rack| {
        let all = rack.tables.intent.live_profiles()[0].revision.profile.boot_files();
        all.map(|(place, file)| format!("{place}={:x}", file.sha256.0[0])).collect::<Vec<_>>().join(" ")
    };
    let mut rack = with_profile(json!({"kernel": file(0x86)}));
    for (patch, cause) in [
        (json!({"arch": "x86_64", "kernel": file(7)}), "say so with `rackboot profile set p --arch x86_64`"),
        (json!({"arch": "arm64", "kernel": file(0xaa)}), "an initrd or `--unset initrds`"),
        (json!({"arch": "arm64", "initrds": [file(4)]}), "needs a kernel"),
        (json!({"arch": "arm64", "kernel": file(0x86), "kernel_arch": "x86_64"}), "is for x86_64, not arm64"),
    ] {
        assert!(set(&mut rack, patch).unwrap_err().contains(cause), "{cause}");
    }
    set(&mut rack, json!({"arch": "arm64", "kernel": file(0xaa), "initrds": [file(4)]})).unwrap();
    set(&mut rack, json!({"arch": "x86_64", "kernel": file(7)})).unwrap();
    set(&mut rack, json!({"kernel": file(8), "kernel_arch": "arm64"})).unwrap();
    assert_eq!(files(&rack), "kernel=7 initrd0=2 arm64/kernel=8 arm64/initrd0=4");
    assert!(
        set(&mut rack, json!({"unset": ["architectures.x86_64"]})).unwrap_err().contains("cannot do without")
    );
}

#[test]
fn each_architecture_has_its_own_values_in_the_command_line_and_in_documents() {
    let uses = "{{ arch }} {{ files.root }} {{ files.certs }}";
    let mut rack = with_profile(json!({"kernel": file(0x86), "files": {"root": file(4), "certs": file(5)}}));
    let arm = json!({"arch": "arm64", "unset": ["initrds"], "kernel": file(0xaa), "files": {"root": file(6)}, "cmdline": "{{ documents.note }}", "templates": {"note": uses}});
    set(&mut rack, arm).unwrap();
    let (base, script) = ("http://192.0.2.1/profiles/p/2", rack.text(N1_IP, "boot.ipxe"));
    assert!(
        script.contains(&format!("{base}/arm64/kernel {base}/arm64/documents/note || goto retry\nboot")),
        "{script}"
    );
    assert_eq!(signed(&rack, b"documents/note"), Err(Refusal::DiffersByArchitecture));
    assert_eq!(
        rack.text(N1_IP, "profiles/p/2/documents/note"),
        format!("x86_64 {base}/files/root {base}/files/certs")
    );
    assert_eq!(
        rack.text(N1_IP, "profiles/p/2/arm64/documents/note"),
        format!("arm64 {base}/arm64/files/root {base}/files/certs")
    );
}

#[test]
fn an_installer_s_kernel_needs_an_arming_for_either_architecture() {
    let mut rack = with_profile(json!({"kernel": file(0x86), "install": true}));
    set(&mut rack, json!({"arch": "arm64", "kernel": file(0xaa), "initrds": [file(4)]})).unwrap();
    for path in ["profiles/p/2/kernel", "profiles/p/2/arm64/kernel"] {
        assert_eq!(signed(&rack, path.as_bytes()), Err(Refusal::NotArmed));
    }
}
