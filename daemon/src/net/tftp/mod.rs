//! The TFTP server: a task and a connected socket for each transfer, all on one thread.

mod cache;
mod sender;

use std::hash::BuildHasher;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;

use hashbrown::HashSet;
use parking_lot::Mutex;
use rackboot_netboot::event::{Event, Ignored, Protocol};
use rackboot_netboot::tftp::{Limits, ReadRequest, Step, Transfer, error_packet};
use socket2::Socket;

use self::sender::Sender;
use super::batch::Inbox;
use super::content::Download;
use super::socket::{path_mtu, watch};
use crate::serve::Shared;

/// The requests that are being answered, each by its client and a hash of its bytes.
type UnderWay = Mutex<HashSet<(SocketAddr, u64)>>;

pub(super) async fn serve(shared: Arc<Shared>, socket: Socket, server: IpAddr) -> io::Result<()> {
    let (listener, mut inbox) = (watch(socket)?, Inbox::new());
    let (under_way, hasher) = (Arc::<UnderWay>::default(), hashbrown::DefaultHashBuilder::default());
    loop {
        inbox.receive(&listener).await;
        for datagram in inbox.datagrams() {
            let (client, shared, under_way) = (datagram.source, shared.clone(), under_way.clone());
            let ignore = move |shared: &Shared, reason| {
                shared.record_from(client.ip(), Event::Ignored { protocol: Protocol::Tftp, reason })
            };
            let Ok(request) = ReadRequest::parse(datagram.bytes).map_err(|reason| ignore(&shared, reason))
            else {
                continue;
            };
            // An ERROR would end the boot attempt; silence makes the client ask again.
            let Some(slot) = shared.admit(&shared.tftp_transfers, client.ip(), Protocol::Tftp) else {
                continue;
            };
            let key = (client, hasher.hash_one(datagram.bytes));
            tokio::spawn(async move {
                if under_way.lock().contains(&key) {
                    // The earlier transfer's last packet may be waiting too, which makes this a new request.
                    tokio::task::yield_now().await;
                }
                if !under_way.lock().insert(key) {
                    return ignore(&shared, Ignored::Repeated);
                }
                if answer(&shared, request, client, server).await.is_err() {
                    ignore(&shared, Ignored::Busy);
                }
                let mut under_way = under_way.lock();
                under_way.remove(&key);
                if under_way.is_empty() {
                    under_way.shrink_to(16);
                }
                drop(slot);
            });
        }
    }
}

/// Fails only if no socket can be had.
async fn answer(
    shared: &Arc<Shared>,
    request: ReadRequest,
    client: SocketAddr,
    server: IpAddr,
) -> io::Result<()> {
    let socket = UdpSocket::bind((server, 0))?;
    socket.connect(client)?;
    socket.set_nonblocking(true)?;
    let download =
        Download { shared, client: client.ip(), protocol: Protocol::Tftp, path: &request.path, body: &[] };
    let prepared = async {
        let mut opened = request.refusal.map_or_else(|| download.open(), Err)?;
        if opened.needs_store() {
            opened = Box::pin(download.prepare(opened, true)).await?;
        }
        download.verify(&mut opened).await.map(|()| opened)
    };
    let mut opened = match prepared.await {
        Ok(opened) => opened,
        Err(reason) => {
            download.refused(reason);
            return socket.send(&error_packet(reason)).map(drop);
        }
    };
    let limits = {
        let site = &shared.tables.load().site;
        let route_mtu = u16::try_from(path_mtu(&socket, server)?).unwrap_or(u16::MAX);
        // Behind a relay, the route shows only the first hop.
        let network_mtu = site
            .network_of(client.ip())
            .and_then(|network| network.mtu.or(network.link.is_none().then_some(1500)));
        let path_mtu = route_mtu.min(network_mtu.unwrap_or(u16::MAX));
        Limits {
            path_mtu,
            is_ipv6: server.is_ipv6(),
            max_block_size: site.config.tftp_max_blksize,
            rollover: site.config.tftp_rollover,
        }
    };
    let (mut transfer, step) = Transfer::start(&request, opened.size, limits, shared.clock.now());
    let mut sender = Sender::new(watch(socket)?, &mut opened);
    let outcome = match sender.run(&download, &mut transfer, step).await {
        Step::SizeProbed => {
            download.size_asked();
            return Ok(());
        }
        Step::Failed(reason) => Err(reason),
        _ => Ok(()),
    };
    download.ended(opened, transfer.bytes_acknowledged(), outcome);
    Ok(())
}
