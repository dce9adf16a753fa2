//! Requests and errors on the wire.

use tftpd::{ErrorCode, Opcode, OptionType, Packet, TransferOption};

use crate::boot::Path;
use crate::event::{Ignored, Refusal};

pub struct ReadRequest {
    pub path: Path,
    /// Set if the request can only be refused, whatever the path holds.
    pub refusal: Option<Refusal>,
    pub(super) options: Vec<TransferOption>,
}

impl ReadRequest {
    /// Firmware sends names that are not UTF-8, leaves out the last NUL and pads with junk, all of which
    /// `tftpd` refuses. So requests are split here, and an option that cannot be read is left out.
    pub fn parse(datagram: &[u8]) -> Result<Self, Ignored> {
        let (&opcode, rest) = datagram.split_first_chunk().ok_or(Ignored::Malformed)?;
        let is_write = opcode == Opcode::Wrq.as_bytes();
        if !is_write && opcode != Opcode::Rrq.as_bytes() {
            return Err(Ignored::NotARequest);
        }
        let mut fields = rest.split(|&byte| byte == 0);
        let (name, mode) = fields.next().zip(fields.next()).ok_or(Ignored::Malformed)?;
        let mut options: Vec<TransferOption> = Vec::new();
        while let Some((name, value)) = fields.next().zip(fields.next()) {
            let option = str::from_utf8(name)
                .ok()
                .and_then(|name| name.to_ascii_lowercase().parse::<OptionType>().ok());
            let value = str::from_utf8(value).ok().and_then(|value| value.parse().ok());
            if let Some((option, value)) =
                option.zip(value).filter(|(option, _)| options.iter().all(|seen| seen.option != *option))
            {
                options.push(TransferOption { option, value });
            }
        }
        let refusal = match mode.eq_ignore_ascii_case(b"octet") {
            _ if is_write => Some(Refusal::ReadOnly),
            // A client in text mode would rewrite the line ends of a kernel.
            false => Some(Refusal::TextMode),
            true => None,
        };
        Ok(Self { path: Path::normalise(name), refusal, options })
    }
}

pub fn error_packet(refusal: Refusal) -> Vec<u8> {
    let code = match refusal {
        Refusal::NotFound
        | Refusal::Optional
        | Refusal::Garbled
        | Refusal::LoaderMissing
        | Refusal::OwnDisk
        | Refusal::DiffersByArchitecture => ErrorCode::FileNotFound,
        Refusal::TextMode | Refusal::BadRequest | Refusal::BadRange | Refusal::BadFacts => {
            ErrorCode::IllegalOperation
        }
        Refusal::Unreadable
        | Refusal::Damaged
        | Refusal::TemplateFails
        | Refusal::NotStored
        | Refusal::FactsNotStored
        | Refusal::Incomplete => ErrorCode::NotDefined,
        Refusal::OutsideServedFolders
        | Refusal::UnservedAddress
        | Refusal::NotANode
        | Refusal::ReadOnly
        | Refusal::NotItsOwn
        | Refusal::NotArmed => ErrorCode::AccessViolation,
    };
    Packet::Error { code, msg: refusal.to_string() }.serialize().unwrap_or_default()
}
