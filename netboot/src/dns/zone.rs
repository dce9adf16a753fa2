//! The part of our zone that comes from the configuration.

use hashbrown::HashMap;
use hickory_proto::rr::RecordType;

use super::DomainName;
use crate::config::RecordConfig;

/// This server's own label in the domain.
pub(super) const SERVER_LABEL: &str = "rackboot";
pub(super) const NEGATIVE_TTL: u32 = 10;
const MAX_RECORDS_PER_NAME: usize = 256;

pub(super) type Record = (RecordType, Vec<u8>);

pub(crate) struct Zone {
    pub(super) domain: DomainName,
    /// The data of the NS and SOA records.
    pub(super) server_name: DomainName,
    pub(super) soa: Vec<u8>,
    /// By name in wire form. A name that only has children is here with no records.
    pub(super) records: HashMap<Vec<u8>, Vec<Record>>,
}

impl Zone {
    pub fn compile(domain: &DomainName, configured: &[RecordConfig]) -> Result<Self, String> {
        // Every node's name must still fit in front.
        if domain.wire().len() > 255 - 64 {
            return Err("dns_domain is longer than 189 characters".into());
        }
        let below = |label: &str| {
            format!("{label}.{domain}").parse::<DomainName>().map_err(|error| error.to_string())
        };
        let server_name = below(SERVER_LABEL)?;
        // Zones are not transferred, so the serial and the timers before the last are for show.
        let timers = [1, 3600, 600, 86_400, NEGATIVE_TTL].map(u32::to_be_bytes);
        let soa = [server_name.wire(), below("hostmaster")?.wire(), timers.as_flattened()].concat();

        let mut records: HashMap<Vec<u8>, Vec<Record>> = HashMap::new();
        for record in configured {
            let fault = |cause: &str| format!("dns_record {}: {cause}", record.name);
            let (owner, kind, data) = record.compile(domain).map_err(|cause| fault(&cause))?;
            let siblings = records.entry(owner.wire().into()).or_default();
            siblings.push((kind, data));
            if siblings.iter().any(|(kind, _)| *kind == RecordType::CNAME)
                && (siblings.len() > 1 || owner == *domain)
            {
                return Err(fault("a name with a CNAME can have no other record"));
            }
            if siblings.len() > MAX_RECORDS_PER_NAME {
                return Err(fault(&format!("a name can have at most {MAX_RECORDS_PER_NAME} records")));
            }
            let mut ancestor = owner.wire();
            while domain.labels_before(ancestor).is_some_and(|front| !front.is_empty()) {
                records.entry(ancestor.into()).or_default();
                ancestor = &ancestor[1 + usize::from(ancestor[0])..];
            }
        }
        Ok(Self { domain: domain.clone(), server_name, soa, records })
    }
}
