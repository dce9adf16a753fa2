//! Asking other DNS servers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use rackboot_netboot::dns::{self, Question};
use rackboot_netboot::site::Site;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::task::JoinSet;

/// The next server is asked, or the same one again, after this long.
const STAGGER: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(5);
const ATTEMPTS: u32 = 3;

/// The host's own resolvers are read each time, as its uplink may have changed them.
pub(super) fn servers(site: &Site) -> Vec<SocketAddr> {
    let of_host = || {
        let parsed =
            resolv_conf::Config::parse_with_errors(&std::fs::read("/etc/resolv.conf").unwrap_or_default()).0;
        parsed.nameservers.iter().map(|server| SocketAddr::new(server.into(), dns::PORT)).collect()
    };
    let mut servers: Vec<SocketAddr> = site.config.dns_forwarders.clone().unwrap_or_else(of_host);
    let ourselves = site.service_addresses();
    servers.retain(|server| !ourselves.iter().any(|&own| *server == (own, dns::PORT).into()));
    servers
}

/// The first usable reply from any server. Failing that, a refusal, which still shows that the uplink works.
pub(super) async fn ask(servers: Vec<SocketAddr>, question: &Question) -> Option<Vec<u8>> {
    let mut remaining = servers.iter().cycle().take(servers.len().max(ATTEMPTS as usize));
    let (mut attempts, mut refusal) = (JoinSet::new(), None);
    let first_usable = async {
        loop {
            if let Some(&server) = remaining.next() {
                attempts.spawn(exchange(server, question.clone()));
            }
            match tokio::time::timeout(STAGGER, attempts.join_next()).await {
                Ok(Some(Ok(Ok(reply)))) if Question::is_settled_by(&reply) => return Some(reply),
                Ok(Some(Ok(Ok(reply)))) => refusal = Some(reply),
                Ok(None) => return None,
                Ok(Some(_)) | Err(_) => {}
            }
        }
    };
    tokio::time::timeout(PATIENCE, first_usable).await.ok().flatten().or(refusal)
}

/// A fresh port and an unguessable id keep forged replies out (RFC 5452).
async fn exchange(server: SocketAddr, question: Question) -> io::Result<Vec<u8>> {
    let query = question.to_query(getrandom::u32().map_err(io::Error::other)? as u16);
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&query).await?;
    let mut reply = Vec::with_capacity(4096);
    while !question.is_answered_by(&query, &reply) {
        reply.clear();
        socket.recv_buf(&mut reply).await?;
    }
    if Question::is_cut_short(&reply) {
        let mut stream = TcpStream::connect(server).await?;
        write_framed(&mut stream, &query).await?;
        reply = read_framed(&mut stream).await?;
    }
    question.is_answered_by(&query, &reply).then_some(reply).ok_or(io::ErrorKind::InvalidData.into())
}

/// Over TCP, each message follows its length (RFC 1035 §4.2.2).
pub(super) async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let (length, mut message) = (stream.read_u16().await?, Vec::new());
    let received = stream.take(length.into()).read_to_end(&mut message).await?;
    if received == usize::from(length) { Ok(message) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

pub(super) async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(message.len() as u16).to_be_bytes(), message].concat()).await
}
