//! Giving memory back after a busy time.
//!
//! What is allocated meanwhile and then lives on lies scattered over the heap, and each piece keeps a page. Most of it
//! belongs to the threads, the open databases and the nodes' traits, so those are made anew once the heap has settled.

use rackboot_admin::process;

use super::{Lanes, Shared};
use crate::net::lease_writer::Job;

const STEADY_BYTES: usize = 256 << 10;
/// Closing a database writes to it, so a smaller change is not worth it.
const MOVED_BYTES: usize = 512 << 10;

#[derive(Default)]
pub struct Settling {
    last: usize,
    /// The first level after the last gathering.
    base: Option<usize>,
}

impl Settling {
    /// Takes the level every few seconds.
    pub fn is_due(&mut self, level: usize) -> bool {
        let is_steady = std::mem::replace(&mut self.last, level).abs_diff(level) < STEADY_BYTES;
        self.base.get_or_insert(level);
        self.base.take_if(|base| is_steady && base.abs_diff(level) > MOVED_BYTES).is_some()
    }
}

/// It waits on the disk.
pub fn gather(shared: &Shared, lanes: &Lanes) {
    lanes.renew();
    let _ = shared.lease_writer.send(Job::CloseForNow);
    shared.history.close_for_now();
    shared.hardware.file.lock().close_for_now();
    shared.editing().gather_memory();
    process::return_free_memory();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_gathered_once_each_time_that_it_settles_at_another_level() {
        let mut settling = Settling::default();
        let megabytes = [4, 4, 30, 20, 12, 12, 11, 11, 11, 6, 6, 5, 5, 5];
        let due: Vec<_> = (0..).zip(megabytes).filter(|(_, level)| settling.is_due(level << 20)).collect();
        assert_eq!(due, [(5, 12), (10, 6)]);
    }
}
