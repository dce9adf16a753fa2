//! A `[[dns_record]]` table.

use std::net::{Ipv4Addr, Ipv6Addr};

use hickory_proto::rr::RecordType;
use serde::Deserialize;

use crate::dns::DomainName;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordConfig {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub value: String,
}

impl RecordConfig {
    /// The owner, the type and the data as it goes on the wire.
    pub(crate) fn compile(&self, domain: &DomainName) -> Result<(DomainName, RecordType, Vec<u8>), String> {
        let value = self.value.trim();
        let numbers_and_name = |count: usize, example: &str| {
            let misshapen = || format!("the value should look like {example:?}");
            let words: Vec<&str> = value.split_whitespace().collect();
            let (name, numbers) =
                words.split_last().filter(|(_, numbers)| numbers.len() == count).ok_or_else(misshapen)?;
            let mut data = Vec::new();
            for number in numbers {
                data.extend(number.parse::<u16>().map_err(|_| misshapen())?.to_be_bytes());
            }
            data.extend(qualify(name, domain)?.wire());
            Ok::<_, String>(data)
        };
        let not_an_address = |_| format!("{value:?} is not an address of that type");
        let (kind, data) = match self.kind.to_ascii_uppercase().as_str() {
            "A" => (RecordType::A, value.parse::<Ipv4Addr>().map_err(not_an_address)?.octets().into()),
            "AAAA" => (RecordType::AAAA, value.parse::<Ipv6Addr>().map_err(not_an_address)?.octets().into()),
            "CNAME" => (RecordType::CNAME, numbers_and_name(0, "head1")?),
            "PTR" => (RecordType::PTR, numbers_and_name(0, "head1")?),
            "MX" => (RecordType::MX, numbers_and_name(1, "10 mail")?),
            "SRV" => (RecordType::SRV, numbers_and_name(3, "0 0 6817 head1")?),
            "TXT" if (1..=4096).contains(&self.value.len()) => {
                let strings =
                    self.value.as_bytes().chunks(255).map(|text| [&[text.len() as u8], text].concat());
                (RecordType::TXT, strings.flatten().collect())
            }
            "TXT" => return Err("the value needs 1 to 4096 bytes".into()),
            _ => return Err("the types are A, AAAA, CNAME, MX, PTR, SRV and TXT".into()),
        };
        Ok((qualify(&self.name, domain)?, kind, data))
    }
}

/// Completes a short name. One such as `a.b` could be inside our domain or not, so its writer must say which.
fn qualify(name: &str, domain: &DomainName) -> Result<DomainName, String> {
    let parse = |text: &str| text.parse::<DomainName>().map_err(|error| error.to_string());
    if name == "@" {
        return Ok(domain.clone());
    }
    let as_written = parse(name)?;
    match name.rsplit_once('.') {
        _ if name.ends_with('.')
            || name.ends_with(".arpa")
            || domain.labels_before(as_written.wire()).is_some() =>
        {
            Ok(as_written)
        }
        Some((_, last)) if !last.starts_with('_') => Err(format!(
            "{name:?} is ambiguous: write \"{name}.\" for that very name, or \"{name}.{domain}\""
        )),
        _ => parse(&format!("{name}.{domain}")),
    }
}
