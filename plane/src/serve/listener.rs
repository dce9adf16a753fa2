//! TLS connections, each bounded in memory and in how long it may do nothing.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nix::sys::socket::{setsockopt, sockopt};
use rackboot_admin::{process, tls};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::certificates::Certificates;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
/// For a request's head, and for a peer that has vanished. A waiting watch ends sooner, so it costs no probes.
const PATIENCE: Duration = Duration::from_secs(120);
/// One TLS record. A connection keeps its buffers at the largest that they have been.
const BUFFER_LEN: usize = 16 * 1024;

pub async fn serve(mut listener: TcpListener, certificates: Arc<Certificates>, routes: Router) {
    let mut config = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has both versions")
        .with_no_client_auth()
        .with_cert_resolver(certificates);
    config.alpn_protocols = vec![b"http/1.1".into()];
    // A resumed session would skip the choice between the two certificates.
    config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let slots = Arc::new(Semaphore::new((process::open_file_limit() / 2).min(Semaphore::MAX_PERMITS)));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let (stream, _) = Listener::accept(&mut listener).await;
        let (acceptor, routes) = (acceptor.clone(), routes.clone());
        tokio::spawn(async move {
            if let Err(error) = converse(stream, acceptor, routes).await {
                tracing::debug!("a connection ended: {error:#}");
            }
            drop(slot);
        });
    }
}

async fn converse(stream: TcpStream, acceptor: TlsAcceptor, routes: Router) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    setsockopt(&stream, sockopt::KeepAlive, &true)?;
    setsockopt(&stream, sockopt::TcpKeepIdle, &(PATIENCE.as_secs() as u32))?;
    setsockopt(&stream, sockopt::TcpUserTimeout, &(PATIENCE.as_millis() as u32))?;
    let handshake = acceptor.accept_with(stream, |session| session.set_buffer_limit(Some(BUFFER_LEN)));
    let stream = tokio::time::timeout(HANDSHAKE_PATIENCE, handshake).await??;
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(BUFFER_LEN);
    Ok(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)).await?)
}
