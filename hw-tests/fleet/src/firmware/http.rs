//! iPXE's HTTP client, which keeps its connection from one file to the next.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use smoltcp::socket::tcp::{Socket, SocketBuffer, State};

use super::{Failure, Firmware, IPXE_WAITS, Outcome, expect_equal, expect_next};
use crate::Stage;
use crate::nic::Tcp;

/// HTTP_WATCHDOG_SECONDS, TCP_KEEPALIVE_DELAY and TCP_FINISH_TIMEOUT.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
const KEEPALIVE: Duration = Duration::from_secs(15);
const CLOSE_WAIT: Duration = Duration::from_secs(1);
/// Smaller than iPXE's, so that the windows of a whole fleet fit in the cable's buffer.
const WINDOW: usize = 65_535;
const CUT_OFF: Failure = Failure::GaveUp("HTTP");

pub struct Client<'a> {
    firmware: &'a Firmware,
    idle: Option<Tcp<'a>>,
}

/// A response whose head has been read.
struct Response<'a> {
    connection: Tcp<'a>,
    unread: usize,
    keeps_alive: bool,
}

impl<'a> Client<'a> {
    pub fn new(firmware: &'a Firmware) -> Self {
        Self { firmware, idle: None }
    }

    pub async fn fetch_text(&mut self, url: &str) -> Outcome<String> {
        let (mut response, mut text) = (self.get(url).await?, Vec::new());
        while response.unread > 0 {
            response.read(|bytes| text.extend(bytes)).await?;
        }
        self.keep(response);
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    pub async fn fetch_image(&mut self, url: &str, mut expected: &[u8]) -> Outcome {
        let mut response = self.get(url).await?;
        expect_equal("an image's length", response.unread, expected.len())?;
        while response.unread > 0 {
            response.read(|bytes| expect_next(&mut expected, bytes, url)).await??;
            self.firmware.pass(Stage::MidHttp).await;
        }
        self.keep(response);
        Ok(())
    }

    /// iPXE closes its connections before it starts a kernel, but does not wait long.
    pub async fn close(self) {
        if let Some(connection) = self.idle {
            connection.with(Socket::close);
            connection.wait(Instant::now() + CLOSE_WAIT, |socket| (!socket.is_open()).then_some(())).await;
        }
    }

    fn keep(&mut self, response: Response<'a>) {
        self.idle = response.keeps_alive.then_some(response.connection);
    }

    async fn get(&mut self, url: &str) -> Outcome<Response<'a>> {
        let (server, path) = url
            .strip_prefix("http://")
            .and_then(|rest| rest.split_once('/'))
            .and_then(|(server, path)| Some((server.parse::<Ipv4Addr>().ok()?, path)))
            .ok_or_else(|| Failure::Wrong(format!("cannot fetch `{url}`")))?;
        let request = format!(
            "GET /{path} HTTP/1.1\r\nConnection: keep-alive\r\n\
             User-Agent: iPXE/1.0.0+\r\nHost: {server}\r\n\r\n"
        );
        if let Some(connection) = self.idle.take() {
            // The server may have closed it meanwhile, and then a new one is opened.
            match Response::to(&request, connection).await {
                Err(Failure::GaveUp(_)) => {}
                outcome => return outcome,
            }
        }
        let mut socket = Socket::new(SocketBuffer::new(vec![0; WINDOW]), SocketBuffer::new(vec![0; 1024]));
        socket.set_ack_delay(None);
        socket.set_keep_alive(Some(KEEPALIVE.into()));
        let connection = self.firmware.nic.connect(socket, (server, 80).into());
        await_acknowledgement(&connection).await?;
        self.firmware.pass(Stage::Connected).await;
        Response::to(&request, connection).await
    }
}

/// smoltcp does the retransmitting, less eagerly than iPXE, but for no longer.
async fn await_acknowledgement(connection: &Tcp<'_>) -> Outcome {
    let deadline = Instant::now() + IPXE_WAITS.iter().sum();
    let is_settled = |socket: &Socket| socket.state() != State::SynSent && socket.send_queue() == 0;
    connection.wait(deadline, |socket| is_settled(socket).then_some(())).await.ok_or(CUT_OFF)
}

/// Waits for bytes, and offers them to `take`, which says how many it used.
async fn receive<T>(connection: &Tcp<'_>, take: impl FnOnce(&[u8]) -> (usize, T)) -> Outcome<T> {
    let has_news = |socket: &mut Socket| (socket.can_recv() || !socket.may_recv()).then_some(());
    connection.wait(Instant::now() + IDLE_LIMIT, has_news).await.ok_or(CUT_OFF)?;
    connection.with(|socket| socket.recv(|bytes| take(bytes))).map_err(|_| CUT_OFF)
}

impl<'a> Response<'a> {
    async fn to(request: &str, connection: Tcp<'a>) -> Outcome<Self> {
        connection.with(|socket| socket.send_slice(request.as_bytes())).map_err(|_| CUT_OFF)?;
        await_acknowledgement(&connection).await?;
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let line = |bytes: &[u8]| {
                let length = bytes.iter().position(|byte| *byte == b'\n').map_or(bytes.len(), |end| end + 1);
                (length, head.extend(&bytes[..length]))
            };
            receive(&connection, line).await?;
        }
        let (unread, keeps_alive) = length_and_persistence(&head)
            .ok_or_else(|| Failure::Wrong(format!("{request}got {}", String::from_utf8_lossy(&head))))?;
        Ok(Self { connection, unread, keeps_alive })
    }

    /// Hands the next part of the body to `take`.
    async fn read<T>(&mut self, take: impl FnOnce(&[u8]) -> T) -> Outcome<T> {
        receive(&self.connection, |bytes| {
            let length = bytes.len().min(self.unread);
            self.unread -= length;
            (length, take(&bytes[..length]))
        })
        .await
    }
}

fn length_and_persistence(head: &[u8]) -> Option<(usize, bool)> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(head).ok()?;
    let header = |name| {
        let header = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(header.value).ok()
    };
    let length = header("content-length")?.parse().ok()?;
    let keeps_alive = !header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"));
    (response.code == Some(200)).then_some((length, keeps_alive))
}
