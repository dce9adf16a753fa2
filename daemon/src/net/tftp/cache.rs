//! Small files in memory, for as long as some transfer reads them.
//!
//! In a storm every node fetches the same loader, and a read for each block would cost a tenth of the time.

use std::cell::RefCell;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use rackboot_admin::artifacts::Stamp;

use crate::net::content::Body;

const MAX_FILE_LEN: u64 = 2 << 20;
const MAX_FILES: usize = 4;

thread_local!(static HELD: RefCell<Vec<(Stamp, Weak<Vec<u8>>)>> = RefCell::default());

/// The same `size` bytes in memory, if there is room for them.
pub(super) fn in_memory(body: &Body, size: u64) -> Option<Body> {
    let Body::File(file) = body else { return None };
    let metadata = file.metadata().ok().filter(|metadata| metadata.len() == size && size <= MAX_FILE_LEN)?;
    let identity = Stamp::from(&metadata);
    HELD.with_borrow_mut(|held| {
        held.retain(|(_, bytes)| bytes.strong_count() > 0);
        if let Some((_, bytes)) = held.iter().find(|(other, _)| *other == identity) {
            return bytes.upgrade().map(Body::Memory);
        }
        let mut bytes = (held.len() < MAX_FILES).then(|| vec![0; size as usize])?;
        file.read_exact_at(&mut bytes, 0).ok()?;
        let bytes = Arc::new(bytes);
        held.push((identity, Arc::downgrade(&bytes)));
        Some(Body::Memory(bytes))
    })
}
