//! Boot files, in a folder or in S3.

use std::process::Command;

use nix::sys::signal::Signal;
use rackboot_lab::{S3, Storage, stdout_of, wait_until};
use sha2::{Digest, Sha256};

use crate::common::FAKETIME;
use crate::reading::*;
use crate::site::*;

on_both_storages!(a_large_file_reaches_a_node_whole, the_plane_keeps_no_copy_of_a_linked_file,);

/// Looks past the plane, at its storage.
fn is_stored(site: &Site, storage: Storage, content: &[u8]) -> bool {
    let sum = hex::encode(Sha256::digest(content));
    match storage {
        Storage::Embedded => stdout_of(Command::new("find").arg(site.plane.path("data"))).contains(&sum),
        Storage::Services => site.plane.s3().objects().iter().any(|(key, _)| key.contains(&sum)),
    }
}

fn a_large_file_reaches_a_node_whole(storage: Storage) {
    let site = Site::start(storage);
    // The length of the block is odd, so parts in the wrong order would show.
    let large = random_bytes((1 << 20) + 1).repeat(65);
    site.write("large", &large);
    site.plane.cli("profile set linux --kernel large");
    if storage == Storage::Services {
        let objects = site.plane.s3().objects();
        assert!(
            objects.iter().all(|(key, _)| key.starts_with("plane/")),
            "the prefix is kept to: {objects:?}"
        );
        assert!(objects.iter().any(|(_, tag)| tag.contains('-')), "it went in parts: {objects:?}");
    }
    let rack = site.join("r1");
    wait_for_bootable(&rack, 3);
    rack.assert_n1_boots(&large);
}

fn the_plane_keeps_no_copy_of_a_linked_file(storage: Storage) {
    let site = Site::start(storage);
    let images = S3::start(site.plane.host(), "127.0.0.1:9000");
    let content = random_bytes(5000);
    site.write("linked", &content);
    images.put("kernels/6.1", &site.plane.path("linked"));
    let link = |url: &str| {
        let mut command = site.plane.cli_command(&["profile", "set", "linux", "--link", "--kernel", url]);
        command.envs(images.environment());
        command
    };
    let url = format!("s3://{}/kernels/6.1", S3::BUCKET);
    stdout_of(&mut link(&url));
    assert_says(&site.plane.cli("export"), &[&url, &hex::encode(Sha256::digest(&content))]);
    assert!(!is_stored(&site, storage, &content) && is_stored(&site, storage, &kernel()));

    for (url, word) in
        [("http://u:hunter2@127.0.0.1:9000/a", "password"), ("http://127.0.0.1:9000/a?b=c", "query")]
    {
        assert_says(&refusal_of(&mut link(url)), &[word]);
    }
    assert_says(&refusal_of(link(&url).env("AWS_SECRET_ACCESS_KEY", "wrong")), &[&url, "403"]);
}

/// The plane counts the day by its own running time. At this speed no request to a service would be in time.
#[test]
fn a_file_that_no_revision_names_is_removed_in_time() {
    let mut site = Site::start(Storage::Embedded);
    let [unnamed, current] = [1000, 2000].map(random_bytes);
    site.write("unnamed", &unnamed);
    site.write("current", &current);
    site.plane.cli("profile set old --kernel unnamed");
    site.plane.cli("profile remove old");
    site.plane.cli("profile set linux --kernel current");
    let is_kept = |site: &Site, content: &[u8]| is_stored(site, Storage::Embedded, content);
    assert!(is_kept(&site, &unnamed));

    site.plane.stop(Signal::SIGTERM);
    let mut serve = site.plane.serve_command(&[]);
    site.plane.launch_with(serve.env("LD_PRELOAD", FAKETIME).env("FAKETIME", "+0 x30000"));
    wait_until("the file is removed", || !is_kept(&site, &unnamed));
    assert!(is_kept(&site, &current) && is_kept(&site, &kernel()));
}

#[test]
fn a_wrong_s3_secret_stops_the_start_and_is_not_printed() {
    let site = Site::prepare(Storage::Services);
    let message = refusal_of(site.plane.serve_command(&[]).env("AWS_SECRET_ACCESS_KEY", "hunter2"));
    assert_says(&message, &[S3::BUCKET, "403", "AWS_"]);
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn a_bucket_that_does_not_exist_stops_the_start() {
    let site = Site::prepare(Storage::Services);
    let message = refusal_of(site.plane.serve_command(&[]).args(["--bucket", "s3://mistyped"]));
    assert_says(&message, &["mistyped"]);
}
