//! Reading a query and writing a response in place, without allocating.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::name::{dotted, labels};
use crate::event::Event;

pub(super) const HEADER_LEN: usize = 12;
/// Fits every path without fragments (DNS Flag Day 2020).
pub(super) const UDP_PAYLOAD: u16 = 1232;
pub(super) const CLASS_IN: u16 = 1;
const OPT_LEN: usize = 11;

/// Bits of the header's third and fourth bytes.
pub(super) const IS_RESPONSE: u8 = 0x80;
pub(super) const OPCODE: u8 = 0x78;
const AUTHORITATIVE: u8 = 0x04;
pub(super) const TRUNCATED: u8 = 0x02;
const RECURSION_DESIRED: u8 = 0x01;
const RECURSION_AVAILABLE: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) struct Edns {
    pub payload: u16,
    pub version: u8,
    pub dnssec_ok: bool,
}

pub(super) struct Query<'a> {
    /// In the client's own case, which the reply keeps.
    pub name: &'a [u8],
    pub kind: RecordType,
    pub class: u16,
    pub edns: Option<Edns>,
}

fn name_in(message: &[u8]) -> Option<&[u8]> {
    let body = message.get(HEADER_LEN..)?;
    let length: usize = labels(body).take_while(|label| label.len() < 64).map(|label| label.len() + 1).sum();
    (length < 255 && body.get(length) == Some(&0)).then(|| &body[..=length])
}

/// The name that a message asks for, fit for a timeline.
pub fn question_name(message: &[u8]) -> Box<str> {
    Event::printable(&dotted(name_in(message).unwrap_or_default()))
}

impl<'a> Query<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let [_, _, _, _, 0, 1, 0, 0, 0, 0, 0, additional @ 0..=1, ..] = *message else { return None };
        let name = name_in(message)?;
        let [type_high, type_low, class_high, class_low, ref rest @ ..] = message[HEADER_LEN + name.len()..]
        else {
            return None;
        };
        let edns = match (additional, rest) {
            (0, _) => None,
            (_, &[0, 0, 41, high, low, _, version, flags, _, _, _, ..]) => {
                Some(Edns { payload: u16::from_be_bytes([high, low]), version, dnssec_ok: flags & 0x80 != 0 })
            }
            _ => return None,
        };
        Some(Self {
            name,
            kind: u16::from_be_bytes([type_high, type_low]).into(),
            class: u16::from_be_bytes([class_high, class_low]),
            edns,
        })
    }
}

/// Each is where the header counts that section's records.
#[derive(Clone, Copy)]
pub(super) enum Section {
    Answer = 6,
    Authority = 8,
    Additional = 10,
}

pub(super) struct Response<'a> {
    out: &'a mut Vec<u8>,
    question_end: usize,
    edns: Option<Edns>,
}

impl<'a> Response<'a> {
    /// Copies the header and, if it could be read, the question.
    pub fn start(
        message: &[u8],
        query: Option<&Query<'_>>,
        offers_recursion: bool,
        out: &'a mut Vec<u8>,
    ) -> Self {
        let question_end = HEADER_LEN + query.map_or(0, |query| query.name.len() + 4);
        out.clear();
        out.extend_from_slice(&message[..question_end]);
        out[2] = IS_RESPONSE | (message[2] & (OPCODE | RECURSION_DESIRED));
        out[3] = if offers_recursion { RECURSION_AVAILABLE } else { 0 };
        out[4..HEADER_LEN].copy_from_slice(&[0, query.is_some().into(), 0, 0, 0, 0, 0, 0]);
        Self { out, question_end, edns: query.and_then(|query| query.edns) }
    }

    fn count(&mut self, section: Section) {
        let at = section as usize;
        let count = u16::from_be_bytes([self.out[at], self.out[at + 1]]).saturating_add(1);
        self.out[at..at + 2].copy_from_slice(&count.to_be_bytes());
    }

    /// Adds a record whose name stands at `owner` in this message, and returns where its data starts.
    pub fn record(
        &mut self,
        section: Section,
        owner: usize,
        kind: RecordType,
        ttl: u32,
        data: &[&[u8]],
    ) -> usize {
        self.count(section);
        let length: usize = data.iter().map(|part| part.len()).sum();
        for number in
            [0xc000 | owner as u16, kind.into(), CLASS_IN, (ttl >> 16) as u16, ttl as u16, length as u16]
        {
            self.out.extend_from_slice(&number.to_be_bytes());
        }
        data.iter().for_each(|part| self.out.extend_from_slice(part));
        self.out.len() - length
    }

    pub fn finish(mut self, code: ResponseCode, authoritative: bool, limit: usize) {
        if self.out.len() + self.edns.map_or(0, |_| OPT_LEN) > limit {
            self.out.truncate(self.question_end);
            self.out[Section::Answer as usize..HEADER_LEN].fill(0);
            self.out[2] |= TRUNCATED;
        }
        self.out[2] |= if authoritative { AUTHORITATIVE } else { 0 };
        self.out[3] |= code.low();
        if let Some(edns) = self.edns {
            self.count(Section::Additional);
            let [high, low] = UDP_PAYLOAD.to_be_bytes();
            self.out.extend_from_slice(&[
                0,
                0,
                41,
                high,
                low,
                code.high(),
                0,
                u8::from(edns.dnssec_ok) << 7,
                0,
                0,
                0,
            ]);
        }
    }
}
