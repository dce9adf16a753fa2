//! Waits that may be longer than the lab's, and that Ctrl-C ends.

use std::time::{Duration, Instant};

use crate::interruption;

const PATIENCE: Duration = Duration::from_secs(300);

#[track_caller]
pub fn until(what: &str, interval: Duration, mut is_ready: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_ready() {
        interruption::check();
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(interval);
    }
}

pub fn pause(length: Duration) {
    let end = Instant::now() + length;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        interruption::check();
        std::thread::sleep(left.min(Duration::from_millis(200)));
    }
}
