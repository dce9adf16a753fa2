//! OpenCHAMI's central services behind one gateway, inside the test's own process.
//!
//! SMD and BSS are checked against recordings of the real ones. The others follow their source and documentation.

mod boot_service;
mod bss;
mod cloud_init;
mod gateway;
mod http;
mod images;
mod smd;
mod tls;
mod tokens;

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use bss::{Bss, Storage};
pub use cloud_init::Generation;
pub use gateway::Services;
pub use http::{Request, Response};
pub use images::Validator;
use rackboot_lab::Host;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use socket2::SockRef;
pub use tls::Authority;
pub use tokens::{CLIENT_ID, CLIENT_SECRET};

pub const ADDRESS: &str = "198.51.100.1";
/// The gateway's plain port, which is also the one that nodes are told.
pub const URL: &str = "http://198.51.100.1:8081";
pub const TLS_URL: &str = "https://198.51.100.1:8443";

/// When it is dropped, its ports and connections close.
pub struct StandIn {
    pub host: Host,
    pub authority: Authority,
    services: Arc<Mutex<Services>>,
    listeners: Vec<TcpListener>,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl StandIn {
    /// On a host of its own, which has no cable yet.
    pub fn start() -> Self {
        let mut stand_in = Self {
            host: Host::new(),
            authority: Authority::generate(),
            services: Arc::default(),
            listeners: Vec::new(),
            connections: Arc::default(),
        };
        stand_in.listen(8081, None);
        stand_in.listen(8443, Some(stand_in.authority.server(ADDRESS)));
        stand_in
    }

    /// No request is answered while this is held, so a change is made in one step.
    pub fn services(&self) -> MutexGuard<'_, Services> {
        self.services.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn listen(&mut self, port: u16, tls: Option<Arc<ServerConfig>>) {
        let listener = self.host.enter(|| TcpListener::bind(("0.0.0.0", port))).unwrap();
        self.listeners.push(listener.try_clone().unwrap());
        let (services, connections) = (self.services.clone(), self.connections.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                connections.lock().unwrap().push(stream.try_clone().unwrap());
                let (services, tls) = (services.clone(), tls.clone());
                std::thread::spawn(move || {
                    // A client may go at any point, as when the test kills it.
                    serve(&stream, tls, &services).ok();
                    stream.shutdown(Shutdown::Both).ok();
                });
            }
        });
    }
}

fn serve(
    mut stream: &TcpStream,
    tls: Option<Arc<ServerConfig>>,
    services: &Mutex<Services>,
) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let source = stream.peer_addr()?.ip().to_string();
    let answer = |request: Request, has_certificate| {
        let request = Request { source: source.clone(), has_certificate, ..request };
        services.lock().unwrap_or_else(PoisonError::into_inner).answer(request)
    };
    let Some(tls) = tls else { return http::serve(stream, |request| answer(request, false)) };
    let mut connection = ServerConnection::new(tls).map_err(std::io::Error::other)?;
    while connection.is_handshaking() {
        connection.complete_io(&mut stream)?;
    }
    let has_certificate = connection.peer_certificates().is_some();
    http::serve(StreamOwned::new(connection, stream), |request| answer(request, has_certificate))
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let connections = self.connections.lock().unwrap();
        for socket in self.listeners.iter().map(SockRef::from).chain(connections.iter().map(SockRef::from)) {
            socket.shutdown(Shutdown::Both).ok();
        }
    }
}

/// The entries of a JSON list, which may be absent.
fn list(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string, which may be absent.
fn string(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
