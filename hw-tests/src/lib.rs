//! A lab on one machine: hosts are private network namespaces, and cables are veth pairs.
//!
//! Start with [`Host`], [`Daemon`] and [`Plane`]. All of it needs root, and panics with the cause when a step fails.
//! Namespaces have no names and processes die with the thread that started them, so nothing outlives a test.

mod daemon;
pub mod guest;
mod host;
pub mod measure;
mod plane;
mod postgres;
mod process;
mod s3;
mod server;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use daemon::Daemon;
pub use host::Host;
pub use plane::{Plane, Storage};
pub use postgres::Postgres;
pub use process::{Process, stdout_of};
pub use s3::S3;
pub use server::Server;

/// A file that a script in `hw-tests/lib` unpacked or built, by its path below the lab's folder.
pub fn lab_file(path: &str) -> PathBuf {
    let folder = std::env::var_os("RACKBOOT_LAB").map_or_else(|| target_dir().join("lab"), PathBuf::from);
    let file = folder.join(path);
    assert!(file.exists(), "{} is missing: hw-tests/run prepares it", file.display());
    file
}

pub fn debug_build(binary: &str) -> PathBuf {
    target_dir().join("debug").join(binary)
}

fn target_dir() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR")
        .map_or_else(|| concat!(env!("CARGO_MANIFEST_DIR"), "/../target").into(), PathBuf::from)
}

/// A port that no other service of this process has, so that several can share a host. It is not an ephemeral one.
fn service_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Polls until `ready` holds. The patience is long because it only bounds a failure.
#[track_caller]
pub fn wait_until(what: &str, mut ready: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !ready() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{words:?} is missing from:\n{message}");
}

/// Like `wait_until`, but a failure shows the last thing seen.
#[track_caller]
pub fn wait_for<T: std::fmt::Debug>(
    what: &str,
    mut look: impl FnMut() -> T,
    is_right: impl Fn(&T) -> bool,
) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        let seen = look();
        if is_right(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}; last saw {seen:#?}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
