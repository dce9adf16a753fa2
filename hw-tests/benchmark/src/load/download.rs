//! Keeps a fixed number of downloads going, each from a node's own address and a new socket.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::{Limit, Outcome, Progress};
use crate::site::{BootFile, Node, content};

pub trait Download {
    const FILE: BootFile;
    const CLIENTS: u32;
    /// Where received bytes land. All downloads share one, so that it stays in the CPU's cache.
    type Buffer;

    fn socket(&self) -> BorrowedFd<'_>;
    /// Takes in what has arrived, and tells whether the download is over.
    fn advance(&mut self, buffer: &mut Self::Buffer, received: &mut Received) -> bool;
}

/// How many bytes of a file have arrived, all of them right.
#[derive(Default)]
pub struct Received(usize);

impl Received {
    pub fn append(&mut self, bytes: &[u8]) {
        assert!(bytes == content(self.0..self.0 + bytes.len()), "wrong bytes after offset {}", self.0);
        self.0 += bytes.len();
    }

    pub fn length(&self) -> usize {
        self.0
    }
}

pub fn run<D: Download>(request: impl Fn(Node) -> D, mut buffer: D::Buffer, limit: Limit) -> Outcome {
    let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).expect("an epoll instance");
    let mut progress = Progress::new(limit);
    let begin = |progress: &mut Progress, client: u32| {
        progress.start_job()?;
        let began = Instant::now();
        let download = request(Node(client));
        let event = EpollEvent::new(EpollFlags::EPOLLIN, client.into());
        epoll.add(download.socket(), event).expect("the socket is watched");
        Some((download, Received::default(), began))
    };
    let mut clients: Vec<_> = (0..D::CLIENTS).map(|client| begin(&mut progress, client)).collect();
    let mut events = vec![EpollEvent::empty(); clients.len()];
    while progress.is_waiting() {
        let ready = epoll.wait(&mut events, EpollTimeout::ZERO).expect("epoll answers");
        for event in &events[..ready] {
            let client = &mut clients[event.data() as usize];
            let (download, received, began) = client.as_mut().expect("only open sockets are watched");
            if download.advance(&mut buffer, received) {
                assert_eq!(received.length(), D::FILE.size, "wrong length");
                progress.finish_job(*began);
                *client = begin(&mut progress, event.data() as u32);
            }
        }
    }
    progress.outcome(D::FILE.size as f64 / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "wrong bytes after offset 4096")]
    fn a_repeated_page_fails_the_run() {
        let mut received = Received::default();
        received.append(content(0..4096));
        received.append(content(0..4096));
    }
}
