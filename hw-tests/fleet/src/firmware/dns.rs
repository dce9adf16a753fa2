//! iPXE's resolver.

use std::net::Ipv4Addr;
use std::time::Instant;

use hickory_proto::op::{Message, MessageType, OpCode, Query};
use hickory_proto::rr::{Name, RData, RecordType};

use super::{Failure, Firmware, IPXE_WAITS, Lease, Outcome, expect_equal};
use crate::{Machine, Site};

pub fn query(id: u16, machine: &Machine) -> Vec<u8> {
    let name = Name::from_ascii(format!("{}.{}.", machine.name(), Site::DOMAIN)).expect("a valid name");
    let mut query = Message::new(id, MessageType::Query, OpCode::Query);
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(name, RecordType::A));
    query.to_vec().expect("a DNS query")
}

/// The id of a reply and its one address.
pub fn parse_reply(datagram: &[u8]) -> Option<(u16, Ipv4Addr)> {
    let reply = Message::from_vec(datagram).ok()?;
    let [answer] = reply.answers.as_slice() else { return None };
    let RData::A(address) = answer.data else { return None };
    Some((reply.metadata.id, address.0))
}

pub(super) async fn check_own_name(firmware: &Firmware, lease: &Lease) -> Outcome {
    let server = lease.name_server.ok_or_else(|| Failure::Wrong("the lease has no name server".into()))?;
    let id = firmware.random.borrow_mut().u16(..);
    let socket = firmware.nic.bind();
    for wait in IPXE_WAITS {
        socket.send(&query(id, &firmware.machine), (server, 53).into());
        if let Some((datagram, _)) = socket.receive(Instant::now() + wait).await {
            return expect_equal(
                "the DNS reply",
                parse_reply(&datagram),
                Some((id, lease.address.address())),
            );
        }
    }
    Err(Failure::GaveUp("DNS"))
}
