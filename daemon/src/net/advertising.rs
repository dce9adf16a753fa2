//! Sending router advertisements on one link.

use std::io;
use std::net::SocketAddrV6;
use std::sync::Arc;
use std::time::Duration;

use rackboot_netboot::dhcp::v6::{ALL_NODES, advertisement, is_solicitation};
use socket2::Socket;

use super::batch::Inbox;
use super::socket::watch;
use crate::serve::Shared;

const INTERVAL: Duration = Duration::from_secs(200);
/// Each goes to all nodes, so one answers every solicitation of this time.
const LEAST_PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn serve(shared: Arc<Shared>, socket: Socket, link: u32) -> io::Result<()> {
    let (socket, mut inbox) = (watch(socket)?, Inbox::new());
    loop {
        let message = advertisement(&shared.tables.load().site, link);
        let sent = socket.get_ref().send_to(&message, &SocketAddrV6::new(ALL_NODES, 0, 0, link).into());
        tokio::time::sleep(LEAST_PAUSE).await;
        let solicited = async {
            inbox.receive(&socket).await;
            while !inbox.datagrams().any(|datagram| is_solicitation(datagram.bytes)) {
                inbox.receive(&socket).await;
            }
        };
        // A link that has just come up cannot send until it has checked its own address.
        let _ = tokio::time::timeout(if sent.is_ok() { INTERVAL } else { LEAST_PAUSE }, solicited).await;
    }
}
