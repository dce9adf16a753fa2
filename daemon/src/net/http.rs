//! The HTTP server toward nodes. It has a thread of its own, because `sendfile` blocks on an uncached file.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rackboot_netboot::event::{Event, Interruption, Protocol};
use rackboot_netboot::http::{self, Entity, Request};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpStream};

use super::content::{Body, Download};
use super::listeners::accept;
use crate::serve::Shared;

/// How long a client may take over a request, or leave what we sent unread.
const PATIENCE: Duration = Duration::from_secs(60);
/// The most that one connection sends before the others get a turn.
const TURN: u64 = 16 << 20;
/// A long download costs a fifth less with this much queued. The kernel doubles the number.
const DEEP_QUEUE: usize = 4 << 20;

/// A download gets a deep queue only while at most this many connections are open. The queue just refers to the
/// page cache, but counts toward the kernel's budget for TCP, which is about a sixteenth of memory. And in a storm,
/// its bursts would stand in front of DHCP and DNS packets.
static FEW_CONNECTIONS: LazyLock<usize> = LazyLock::new(|| {
    let granted = Socket::new(Domain::IPV4, Type::STREAM, None)
        .and_then(|trial| trial.set_send_buffer_size(DEEP_QUEUE).and_then(|()| trial.send_buffer_size()));
    let memory = nix::sys::sysinfo::sysinfo().map_or(0, |host| host.ram_total() as usize);
    // Where `net.core.wmem_max` would cut it short, the kernel's own tuning does better.
    if granted.is_ok_and(|size| size >= 2 * DEEP_QUEUE) {
        (memory / 32 / (2 * DEEP_QUEUE)).min(64)
    } else {
        0
    }
});

pub(super) async fn serve(shared: Arc<Shared>, socket: Socket) -> io::Result<()> {
    // Connections inherit this. It spares a slow client, and drops one that has stalled or vanished.
    socket.set_tcp_user_timeout(Some(PATIENCE))?;
    let listener = TcpListener::from_std(socket.into())?;
    loop {
        let (stream, client) = accept(&listener, &shared.http_connections).await;
        let Some(slot) = shared.admit(&shared.http_connections, client, Protocol::Http) else { continue };
        let mut connection = Connection { shared: shared.clone(), stream, client, received: Vec::new() };
        tokio::spawn(async move {
            while let Ok(Some(request)) = tokio::time::timeout(PATIENCE, connection.next_request()).await {
                if connection.respond(&request).await.is_none() || !request.keep_alive {
                    break;
                }
            }
            drop(slot);
        });
    }
}

struct Connection {
    shared: Arc<Shared>,
    stream: TcpStream,
    client: IpAddr,
    received: Vec<u8>,
}

impl Connection {
    async fn next_request(&mut self) -> Option<Request> {
        let reason = loop {
            match Request::parse(&self.received) {
                Ok(Some((request, length))) => {
                    self.received.drain(..length);
                    return Some(request);
                }
                Ok(None) => {
                    self.received.reserve(256);
                    self.stream.read_buf(&mut self.received).await.ok().filter(|&length| length > 0)?;
                }
                Err(reason) => break reason,
            }
        };
        self.shared
            .record_from(self.client, Event::Refused { protocol: Protocol::Http, file: "".into(), reason });
        let mut response = Vec::new();
        http::refuse(None, reason, &mut response);
        self.stream.write_all(&response).await.ok()?;
        // Closing with input unread would reset the connection, and the client might never see why.
        self.stream.shutdown().await.ok()?;
        Box::pin(tokio::io::copy(&mut (&mut self.stream).take(1 << 20), &mut tokio::io::sink()))
            .await
            .ok()?;
        None
    }

    /// None if the connection cannot go on.
    async fn respond(&mut self, request: &Request) -> Option<()> {
        let download = Download {
            shared: &self.shared,
            client: self.client,
            protocol: Protocol::Http,
            path: &request.path,
            body: &request.body,
        };
        let mut head = Vec::with_capacity(256);
        let opened = match download.open() {
            // Boxed, so that the many plain downloads do not carry its size.
            Ok(opened) if opened.needs_store() => Box::pin(download.prepare(opened, !request.is_head)).await,
            opened => opened,
        };
        let opened = opened.inspect_err(|&reason| http::refuse(Some(request), reason, &mut head));
        let prepared = opened.and_then(|opened| {
            Ok((
                request.respond(&Entity { size: opened.size, tag: opened.tag.as_deref() }, &mut head)?,
                opened,
            ))
        });
        let (mut part, mut opened) = match prepared {
            Ok(prepared) if !request.is_head => prepared,
            headless => {
                headless.map_or_else(|reason| download.refused(reason), |_| download.size_asked());
                return self.stream.write_all(&head).await.ok();
            }
        };
        let (first, length) = (part.start, part.end - part.start);
        download.started(length);
        if length > DEEP_QUEUE as u64 && self.shared.http_connections.in_use() <= *FEW_CONNECTIONS {
            let _ = SockRef::from(&self.stream).set_send_buffer_size(DEEP_QUEUE);
        }
        // The head goes at once, even if the body must wait for its check: GRUB gives up on late headers.
        let mut outcome = write(&self.stream, &head, length > 0 && opened.is_ready()).await;
        drop(head);
        if let Err(reason) = download.verify(&mut opened).await {
            download.refused(reason);
            return None;
        }
        if outcome.is_ok() {
            outcome = match &opened.body {
                Body::File(file) if length > DEEP_QUEUE as u64 => {
                    // Corked, a write that fills the queue does not end in a part-filled segment.
                    let cork = |is_on| SockRef::from(&self.stream).set_tcp_cork(is_on);
                    cork(true).and(send_file(&self.stream, file, &mut part).await).and(cork(false))
                }
                Body::File(file) => send_file(&self.stream, file, &mut part).await,
                Body::Memory(bytes) => {
                    let sent = write(&self.stream, &bytes[first as usize..part.end as usize], false).await;
                    sent.map(|()| part.start = part.end)
                }
            };
        }
        let outcome = outcome.map_err(|error| match error.kind() {
            ErrorKind::TimedOut | ErrorKind::HostUnreachable => Interruption::Silence,
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Interruption::ClientLeft,
            _ => Interruption::Unreadable,
        });
        download.ended(opened, part.start - first, outcome);
        outcome.ok()
    }
}

/// With `more`, the bytes wait to share a packet with what follows.
async fn write(stream: &TcpStream, mut bytes: &[u8], more: bool) -> io::Result<()> {
    let flags = libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 };
    while !bytes.is_empty() {
        bytes = &bytes[stream
            .async_io(Interest::WRITABLE, || SockRef::from(stream).send_with_flags(bytes, flags))
            .await?..];
    }
    Ok(())
}

/// Advances `part` past what was sent.
async fn send_file(stream: &TcpStream, file: &File, part: &mut Range<u64>) -> io::Result<()> {
    while !part.is_empty() {
        let (mut offset, wanted) = (part.start as libc::off_t, (part.end - part.start).min(TURN) as usize);
        let send = || Ok(nix::sys::sendfile::sendfile(stream, file, Some(&mut offset), wanted)?);
        let sent = stream.async_io(Interest::WRITABLE, send).await?;
        part.start += sent as u64;
        match sent {
            // The file has shrunk under us.
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            // A short write has filled the queue. Yielding then would only turn sleep into many small writes.
            _ if sent as u64 == TURN => tokio::task::yield_now().await,
            _ => {}
        }
    }
    Ok(())
}
