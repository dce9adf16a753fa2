//! A file that redb may repair and mark as open, with those writes kept in memory.
//!
//! So a store can be read from a disk that is full or read-only, and reading a damaged one cannot change it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Debug)]
pub(super) struct Overlay {
    file: File,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    len: u64,
    /// How much of the file still shows through.
    file_len: u64,
    /// Oldest first. Opening a store makes only a few.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Overlay {
    pub fn new(file: File) -> io::Result<Self> {
        match file.metadata()?.len() {
            // redb would take it for a new store.
            0 => Err(io::Error::other("the file is empty")),
            len => Ok(Self { file, state: Mutex::new(State { len, file_len: len, writes: Vec::new() }) }),
        }
    }
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.state.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (state, end) = (self.state.lock(), offset + out.len() as u64);
        if end > state.len {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let (in_file, past_it) = out.split_at_mut(state.file_len.min(end).saturating_sub(offset) as usize);
        self.file.read_exact_at(in_file, offset)?;
        past_it.fill(0);
        for (start, bytes) in &state.writes {
            let (from, to) = (offset.max(*start), end.min(start + bytes.len() as u64));
            if from < to {
                out[(from - offset) as usize..(to - offset) as usize]
                    .copy_from_slice(&bytes[(from - start) as usize..(to - start) as usize]);
            }
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut state = self.state.lock();
        (state.len, state.file_len) = (len, state.file_len.min(len));
        state
            .writes
            .iter_mut()
            .for_each(|(start, bytes)| bytes.truncate(len.saturating_sub(*start) as usize));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.state.lock().writes.push((offset, data.into()));
        Ok(())
    }
}
