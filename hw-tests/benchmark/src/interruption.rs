//! Turns Ctrl-C into a panic, which removes the servers, cgroups and folders.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SigHandler, Signal, signal};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[allow(unsafe_code)]
pub fn catch() {
    extern "C" fn note(_: i32) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for interruption in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { signal(interruption, SigHandler::Handler(note)) }.expect("a signal handler");
    }
}

/// Whatever runs or waits for long calls this often.
pub fn check() {
    assert!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
}
