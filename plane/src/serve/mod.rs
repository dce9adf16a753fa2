//! `rackboot-plane serve`: opens the storage and the sockets, then follows signals until it is told to stop.

mod certificates;
mod chores;
mod listener;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::map_request_with_state;
use clap::Args;
use rackboot_admin::http::{self, blocking};
use rackboot_admin::{Error, process};
use reqwest::Url;
use sd_notify::NotifyState;
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};

use self::certificates::Certificates;
use crate::plane::{self, Plane};
use crate::storage::Storage;
use crate::store::schema;
use crate::{admin, sync};

const CERTIFICATE_INTERVAL: Duration = Duration::from_secs(60);
/// After a restart, every controller connects at once.
const BACKLOG: u32 = 4096;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    storage: Storage,
    /// Where controllers and administrators connect, by TLS
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    /// An address at which controllers reach the plane, for join tokens; may be repeated [default: from --listen]
    #[arg(long = "url", value_name = "URL", value_parser = https_url)]
    urls: Vec<String>,
    /// The site's certificate chain, in PEM, which administrators are shown
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of that certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn https_url(text: &str) -> Result<String> {
    let url =
        Url::parse(text).ok().filter(|url| url.scheme() == "https").context("write https://HOST:PORT")?;
    let is_plain = url.username().is_empty() && url.query().is_none() && url.fragment().is_none();
    ensure!(is_plain, "it cannot have a user, a query or a fragment");
    Ok(url.as_str().trim_end_matches('/').into())
}

fn own_url(address: SocketAddr) -> Result<String> {
    Ok(match address.ip().is_unspecified() {
        true => format!("https://{}:{}", nix::unistd::gethostname()?.to_string_lossy(), address.port()),
        false => format!("https://{address}"),
    })
}

fn bind(address: SocketAddr) -> std::io::Result<tokio::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn if_ready(State(plane): State<Arc<Plane>>, request: Request) -> Result<Request, Error> {
    plane.check_ready().map(|()| request)
}

pub async fn run(Options { storage, listen, urls, tls_cert, tls_key }: Options) -> Result<()> {
    let (mut hangup, mut terminate, mut interrupt) =
        (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let socket_path = storage.data.join("api.sock");
    let (state, files, own, _lock) = blocking(move || {
        let (pool, files, lock) = storage.open()?;
        schema::migrate(&pool, schema::MIGRATIONS)?;
        let state = plane::State::new(pool);
        let own = certificates::own(&state)?;
        anyhow::Ok((state, files, own, lock))
    })
    .await?;
    if state.has_replicas() && !files.is_shared() {
        tracing::warn!("without --bucket, no other replica has this one's boot files");
    }
    let pin = rackboot_admin::tls::pin_of(own.end_entity_cert()?)?;
    let certificates = Arc::new(Certificates::new(own, tls_cert.zip(tls_key))?);
    let listener = bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
    let urls = if urls.is_empty() { vec![own_url(listener.local_addr()?)?] } else { urls };
    let plane = Arc::new(Plane { state, files, urls, pin, trouble: Default::default() });

    let admin = admin::router(&plane);
    let remote = Router::from(sync::router().merge(admin::open_router()))
        .with_state(plane.clone())
        .merge(admin.clone().route_layer(map_request_with_state(plane.clone(), admin::authorise)))
        .layer(map_request_with_state(plane.clone(), if_ready));
    tokio::spawn(listener::serve(listener, certificates.clone(), http::with_manners(remote)));
    chores::start(&plane);
    http::serve_socket(
        &socket_path,
        admin.merge(Router::from(admin::open_router()).with_state(plane.clone())),
    )
    .with_context(|| format!("cannot open the admin socket {}", socket_path.display()))?;
    process::notify(&[NotifyState::Ready]);
    tracing::info!("rackboot-plane {} is ready at {}", env!("CARGO_PKG_VERSION"), plane.urls.join(" and "));

    loop {
        tokio::select! {
            _ = hangup.recv() => certificates.reload(),
            () = tokio::time::sleep(CERTIFICATE_INTERVAL) => certificates.reload(),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    let _ = std::fs::remove_file(socket_path);
    let _ =
        tokio::time::timeout(Duration::from_secs(2), blocking(move || plane.state.store_contacts())).await;
    tracing::info!("stopped");
    Ok(())
}
