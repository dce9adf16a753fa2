//! The HTTP server toward nodes. It has a thread of its own, because `sendfile` blocks on an uncached file.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rackboot_netboot::event::{Event, Interruption, Protocol};
use rackboot_netboot::http::{self, Entity, Request};
use socket2::{SockRef, Socket};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpStream};

use super::content::{Body, Download};
use super::listeners::accept;
use crate::serve::Shared;

/// How long a client may take over a request, or leave what we sent unread.
const PATIENCE: Duration = Duration::from_secs(60);
/// The most that one connection sends before the others get a turn.
const TURN: u64 = 2 << 20;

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
    client: Ipv4Addr,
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
        };
        let mut head = Vec::with_capacity(256);
        let opened = download.open().inspect_err(|&reason| http::refuse(Some(request), reason, &mut head));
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
        // The head goes at once, even if the body must wait for its check: GRUB gives up on late headers.
        let mut outcome = write(&self.stream, &head, length > 0 && opened.is_ready()).await;
        drop(head);
        if let Err(reason) = download.verify(&mut opened).await {
            download.refused(reason);
            return None;
        }
        if outcome.is_ok() {
            outcome = match &opened.body {
                Body::File(file) => send_file(&self.stream, file, &mut part).await,
                Body::Text(text) => {
                    let sent =
                        write(&self.stream, &text.as_bytes()[first as usize..part.end as usize], false).await;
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
        match stream.async_io(Interest::WRITABLE, send).await? {
            // The file has shrunk under us.
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            sent => part.start += sent as u64,
        }
        if !part.is_empty() {
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}
