//! Redfish BMCs, each with its own address and TLS key, on one thread.

pub mod tree;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rackboot_lab::Host;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use self::tree::{ROOT, Tree};
use crate::machine::Machine;

pub const USER: &str = "root";
pub const PASSWORD: &str = "correct-horse";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    HangsInHandshake,
    /// It shows its system and its manager, and nothing that lies below them.
    HangsInCrawl,
    Broken,
    Busy,
    RefusesLogin,
    RefusesConnections,
}

impl Fault {
    fn of(number: u32) -> Option<Self> {
        const HANGS: [Fault; 2] = [Fault::HangsInHandshake, Fault::HangsInCrawl];
        const FAILURES: [Fault; 4] =
            [Fault::Broken, Fault::Busy, Fault::RefusesLogin, Fault::RefusesConnections];
        let turn = (number / 33) as usize;
        match number % 33 {
            5 => Some(HANGS[turn % HANGS.len()]),
            21 => Some(FAILURES[turn % FAILURES.len()]),
            _ => None,
        }
    }
}

pub struct Bmc {
    pub machine: Machine,
    pub fault: Option<Fault>,
    delay: Duration,
    pub connections: AtomicU64,
    pub requests: AtomicU64,
    pub refused_logins: AtomicU64,
    /// While it is set, every connection is closed at once.
    pub is_unplugged: watch::Sender<bool>,
}

/// They serve until the process ends.
pub fn start(host: &Host, count: u32, delay: Duration) -> Vec<Arc<Bmc>> {
    let bmcs: Vec<_> = (0..count).map(|number| Arc::new(Bmc::new(number, delay))).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    host.enter(|| {
        for bmc in bmcs.iter().filter(|bmc| bmc.fault != Some(Fault::RefusesConnections)) {
            let listener = runtime.block_on(TcpListener::bind((bmc.machine.bmc_address(), 443)));
            runtime.spawn(bmc.clone().listen(listener.expect("a BMC's address is local"), new_acceptor()));
        }
    });
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    bmcs
}

fn new_acceptor() -> TlsAcceptor {
    let made = rcgen::generate_simple_self_signed(["bmc".to_owned()]).expect("a certificate");
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has TLS");
    let config = builder.with_no_client_auth().with_single_cert(vec![made.cert.into()], key.into());
    Arc::new(config.expect("the key fits")).into()
}

fn error(status: &'static str) -> (&'static str, Value) {
    (status, json!({"error": {"code": "Base.1.12.GeneralError", "message": "The request failed."}}))
}

impl Bmc {
    fn new(number: u32, delay: Duration) -> Self {
        let [connections, requests, refused_logins] = Default::default();
        let (machine, fault) = (Machine::with_bmc(number), Fault::of(number));
        Self {
            machine,
            fault,
            delay,
            connections,
            requests,
            refused_logins,
            is_unplugged: watch::Sender::new(false),
        }
    }

    async fn listen(self: Arc<Self>, listener: TcpListener, acceptor: TlsAcceptor) {
        loop {
            let (stream, _) = listener.accept().await.expect("a BMC accepts a connection");
            self.connections.fetch_add(1, Relaxed);
            // An error is the client's hanging up.
            let (conversation, mut is_unplugged) =
                (self.clone().converse(stream, acceptor.clone()), self.is_unplugged.subscribe());
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = is_unplugged.wait_for(|&is_so| is_so) => {}
                    _ = conversation => {}
                }
            });
        }
    }

    async fn converse(self: Arc<Self>, mut stream: TcpStream, acceptor: TlsAcceptor) -> io::Result<u64> {
        stream.set_nodelay(true)?;
        if self.fault == Some(Fault::HangsInHandshake) {
            return copy(&mut stream, &mut sink()).await;
        }
        let mut stream = BufReader::new(acceptor.accept(stream).await?);
        loop {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                if stream.read_until(b'\n', &mut head).await? == 0 {
                    return Ok(0);
                }
            }
            self.requests.fetch_add(1, Relaxed);
            tokio::time::sleep(self.delay).await;
            let Some((status, body)) = self.answer(&head) else {
                return copy(&mut stream, &mut sink()).await;
            };
            let body = body.to_string();
            let fields = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
            stream.write_all(format!("HTTP/1.1 {status}\r\n{fields}\r\n\r\n{body}").as_bytes()).await?;
            stream.flush().await?;
        }
    }

    /// None if it hangs.
    fn answer(&self, head: &[u8]) -> Option<(&'static str, Value)> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        let target = request.parse(head).ok().and(request.path).filter(|_| request.method == Some("GET"));
        let Some(target) = target else { return Some(error("400 Bad Request")) };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = path.trim_end_matches('/');

        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
        let shown = request.headers.iter().find(|header| header.name.eq_ignore_ascii_case("authorization"));
        let is_admitted = self.fault != Some(Fault::RefusesLogin)
            && shown.is_some_and(|header| header.value == login.as_bytes());
        let tree = Tree { machine: self.machine, can_expand: self.machine.node.0.is_multiple_of(2) };
        let expand = query.starts_with("$expand=");
        Some(match self.fault {
            Some(Fault::Broken) => error("500 Internal Server Error"),
            Some(Fault::Busy) => error("503 Service Unavailable"),
            Some(Fault::HangsInCrawl) if path.contains("/0/") => return None,
            _ if path != ROOT && !is_admitted => {
                self.refused_logins.fetch_add(1, Relaxed);
                error("401 Unauthorized")
            }
            _ if expand && !tree.can_expand => error("501 Not Implemented"),
            _ => tree.get(path, expand).map_or_else(|| error("404 Not Found"), |body| ("200 OK", body)),
        })
    }
}
