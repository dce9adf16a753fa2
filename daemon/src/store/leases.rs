//! Pool leases on disk, by address, with the service clock that their times refer to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::Result;
use rackboot_contract::model::Mac;
use rackboot_netboot::dhcp::{Lease, LeaseState, Leases};
use redb::TableDefinition;
use serde::{Deserialize, Serialize};

use super::{Database, decode, encode};

/// An IPv4 address is its own number. No IPv6 address of a pool is that low.
const LEASES: TableDefinition<u128, &[u8]> = TableDefinition::new("leases");
/// The clock is a row of the same table, which keeps a commit to one tree. No lease has this address.
const CLOCK_KEY: u128 = u32::MAX as u128;

fn key_of(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address_at(key: u128) -> IpAddr {
    key.try_into().map_or(Ipv6Addr::from_bits(key).into(), |bits| Ipv4Addr::from_bits(bits).into())
}

#[derive(Serialize, Deserialize)]
enum Record {
    ClockV1 { seconds: u64 },
    LeaseV1 { mac: [u8; 6], is_declined: bool, until: u32, hostname: Option<Box<str>> },
}

pub struct LeaseFile(Database);

impl LeaseFile {
    pub(super) fn new(database: Database) -> Self {
        Self(database)
    }

    /// The leases, and the service clock at the last commit.
    pub fn load(&mut self) -> Result<(Leases, Duration)> {
        let (mut leases, mut clock) = (Vec::new(), Duration::ZERO);
        self.0.read(|transaction| {
            Database::scan(transaction, LEASES, .., |address, bytes| {
                match decode(bytes)? {
                    Record::ClockV1 { seconds } => clock = Duration::from_secs(seconds),
                    Record::LeaseV1 { mac, is_declined, until, hostname } => {
                        let state = if is_declined { LeaseState::Declined } else { LeaseState::Bound };
                        leases.push(Lease {
                            address: address_at(address),
                            mac: Mac(mac),
                            state,
                            until,
                            hostname,
                        });
                    }
                }
                Ok(())
            })
        })?;
        Ok((Leases::restore(leases, clock), clock))
    }

    /// Writes all of `leases` with one flush.
    pub fn commit<'a>(&mut self, leases: impl IntoIterator<Item = &'a Lease>, now: Duration) -> Result<()> {
        let rows = leases.into_iter().map(|Lease { address, mac, state, until, hostname }| {
            let is_declined = *state == LeaseState::Declined;
            (
                key_of(*address),
                Record::LeaseV1 { mac: mac.0, is_declined, until: *until, hostname: hostname.clone() },
            )
        });
        self.0.write(|transaction| {
            let (mut table, mut bytes) = (transaction.open_table(LEASES)?, Vec::new());
            for (key, record) in rows.chain([(CLOCK_KEY, Record::ClockV1 { seconds: now.as_secs() })]) {
                bytes.clear();
                encode(&record, &mut bytes);
                table.insert(key, &*bytes)?;
            }
            Ok(())
        })
    }

    pub fn close_for_now(&mut self) {
        self.0.close_for_now();
    }

    pub fn close(&mut self) {
        self.0.close();
    }
}
