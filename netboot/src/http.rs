//! HTTP/1.1 toward nodes: GET and HEAD, one range, keep-alive, and POST for calling home and for facts.

use std::io::Write;
use std::ops::Range;

use crate::boot::Path;
use crate::event::Refusal;

/// The longest request line and headers that are read.
pub const MAX_HEAD_LEN: usize = 8192;
/// Room for the host keys that cloud-init posts, and for the compressed facts of the largest machines.
pub const MAX_BODY_LEN: usize = 64 << 10;

pub struct Request {
    pub path: Path,
    pub is_head: bool,
    pub keep_alive: bool,
    /// Kept only for facts.
    pub body: Vec<u8>,
    /// The first and last byte, as written. A range with only a last number counts from the end.
    range: Option<(Option<u64>, Option<u64>)>,
    if_range: Option<Vec<u8>>,
}

/// The file that a request names.
pub struct Entity<'a> {
    pub size: u64,
    /// Changes whenever the content does. Scripts have none.
    pub tag: Option<&'a str>,
}

impl Request {
    /// The request at the start of `bytes` and its length, or none until more has arrived.
    pub fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>, Refusal> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Request::new(&mut headers);
        let length = match head.parse(bytes) {
            Ok(httparse::Status::Complete(length)) if length <= MAX_HEAD_LEN => length,
            Ok(httparse::Status::Partial) if bytes.len() < MAX_HEAD_LEN => return Ok(None),
            _ => return Err(Refusal::BadRequest),
        };
        let target = head.path.unwrap_or_default();
        let target = target
            .strip_prefix("http://")
            .map_or(target, |rest| rest.split_once('/').map_or("", |(_, path)| path));
        let path: Vec<u8> =
            percent_encoding::percent_decode_str(target.split('?').next().unwrap_or_default()).collect();
        let path = Path::normalise(&path);
        let most_body = match head.method {
            Some("GET" | "HEAD") => 0,
            Some("POST") if path.is_phone_home() || path.is_facts() => MAX_BODY_LEN,
            _ => return Err(Refusal::ReadOnly),
        };
        let header = |name: &str| {
            head.headers
                .iter()
                .find(|header| header.name.eq_ignore_ascii_case(name))
                .map(|header| header.value)
        };
        // A body that we did not count would be taken for the next request.
        let body =
            header("Content-Length").map_or(Some(0), |length| str::from_utf8(length).ok()?.parse().ok());
        let body = body.filter(|&body: &usize| body <= most_body && header("Transfer-Encoding").is_none());
        let (head_len, length) = (length, length + body.ok_or(Refusal::BadRequest)?);
        if bytes.len() < length {
            return Ok(None);
        }
        let says = |word: &[u8]| {
            header("Connection").is_some_and(|list| {
                list.split(|&byte| byte == b',').any(|item| item.trim_ascii().eq_ignore_ascii_case(word))
            })
        };
        let request = Self {
            body: if path.is_facts() { bytes[head_len..length].into() } else { Vec::new() },
            path,
            is_head: head.method == Some("HEAD"),
            keep_alive: if head.version == Some(1) { !says(b"close") } else { says(b"keep-alive") },
            range: header("Range").and_then(parse_range),
            if_range: header("If-Range").map(Vec::from),
        };
        Ok(Some((request, length)))
    }

    /// Writes the head of the response, and returns the bytes of the file that are to follow it.
    pub fn respond(&self, entity: &Entity<'_>, out: &mut Vec<u8>) -> Result<Range<u64>, Refusal> {
        let (size, tag) = (entity.size, entity.tag.map(|tag| format!("\"{tag}\"")));
        let is_same_file = self
            .if_range
            .as_deref()
            .is_none_or(|wanted| tag.as_ref().is_some_and(|tag| tag.as_bytes() == wanted));
        let part = self.range.filter(|_| is_same_file && !self.is_head).map(|range| match range {
            (Some(first), last) => first..last.map_or(size, |last| last.saturating_add(1).min(size)),
            (None, tail) => size.saturating_sub(tail.unwrap_or(0))..size,
        });
        let content_type = self.content_type();
        let mut head = match &part {
            None => Head::new(out, "200 OK", content_type, size),
            Some(part) if part.is_empty() => {
                let mut head = Head::new(out, status_of(Refusal::BadRange), TEXT, 0);
                head.add("Content-Range", format_args!("bytes */{size}"));
                head.end(self.keep_alive);
                return Err(Refusal::BadRange);
            }
            Some(part) => {
                let mut head = Head::new(out, "206 Partial Content", content_type, part.end - part.start);
                head.add("Content-Range", format_args!("bytes {}-{}/{size}", part.start, part.end - 1));
                head
            }
        };
        head.add("Accept-Ranges", "bytes");
        match tag {
            Some(tag) => head.add("ETag", tag),
            None => head.add("Cache-Control", "no-store"),
        }
        head.end(self.keep_alive);
        Ok(if self.is_head { 0..0 } else { part.unwrap_or(0..size) })
    }

    /// UEFI decides by the type whether it was sent a program or a disk image.
    fn content_type(&self) -> &'static str {
        match self
            .path
            .as_bytes()
            .rsplit(|&byte| byte == b'.')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase()
            .as_slice()
        {
            b"efi" => "application/efi",
            b"iso" => "application/vnd.efi-iso",
            b"ipxe" | b"txt" | b"cfg" => TEXT,
            _ => "application/octet-stream",
        }
    }
}

/// Several ranges, or a broken one, are ignored, and the whole file is sent (RFC 9110 §14.2).
fn parse_range(value: &[u8]) -> Option<(Option<u64>, Option<u64>)> {
    let (first, last) = str::from_utf8(value).ok()?.trim().strip_prefix("bytes=")?.split_once('-')?;
    let number = |text: &str| if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) };
    match (number(first)?, number(last)?) {
        (None, None) => None,
        (Some(first), Some(last)) if first > last => None,
        range => Some(range),
    }
}

/// Writes a whole error response. Without a request, it closes the connection.
pub fn refuse(request: Option<&Request>, refusal: Refusal, out: &mut Vec<u8>) {
    let body = format!("{refusal}\n");
    let mut head = Head::new(out, status_of(refusal), TEXT, body.len() as u64);
    if refusal == Refusal::ReadOnly {
        head.add("Allow", "GET, HEAD");
    }
    head.end(request.is_some_and(|request| request.keep_alive));
    if !request.is_some_and(|request| request.is_head) {
        out.extend_from_slice(body.as_bytes());
    }
}

const TEXT: &str = "text/plain; charset=utf-8";

fn status_of(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::BadRequest | Refusal::TextMode | Refusal::BadFacts => "400 Bad Request",
        Refusal::OutsideServedFolders
        | Refusal::UnservedAddress
        | Refusal::NotANode
        | Refusal::NotItsOwn
        | Refusal::NotArmed => "403 Forbidden",
        Refusal::NotFound
        | Refusal::Optional
        | Refusal::Garbled
        | Refusal::LoaderMissing
        | Refusal::OwnDisk
        | Refusal::DiffersByArchitecture => "404 Not Found",
        Refusal::ReadOnly => "405 Method Not Allowed",
        Refusal::BadRange => "416 Range Not Satisfiable",
        Refusal::Unreadable
        | Refusal::Damaged
        | Refusal::TemplateFails
        | Refusal::NotStored
        | Refusal::FactsNotStored
        | Refusal::Incomplete => "500 Internal Server Error",
    }
}

/// Header names are in title case, because GRUB and older shims compare them by case. There is no Date, as
/// the clock may be wrong (RFC 9110 §6.6.1).
struct Head<'a>(&'a mut Vec<u8>);

impl<'a> Head<'a> {
    fn new(out: &'a mut Vec<u8>, status: &str, content_type: &str, length: u64) -> Self {
        let _ =
            write!(out, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nContent-Type: {content_type}\r\n");
        Self(out)
    }

    fn add(&mut self, name: &str, value: impl std::fmt::Display) {
        let _ = write!(self.0, "{name}: {value}\r\n");
    }

    fn end(mut self, keep_alive: bool) {
        self.add("Connection", if keep_alive { "keep-alive" } else { "close" });
        self.0.extend_from_slice(b"\r\n");
    }
}
