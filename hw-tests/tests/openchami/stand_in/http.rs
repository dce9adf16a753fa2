//! Enough HTTP/1.1 for the services.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};

use serde_json::{Value, json};

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    /// By name in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub source: String,
    /// Whether the client showed a certificate from the site's CA.
    pub has_certificate: bool,
}

impl Request {
    pub fn new(method: &str, target: &str, body: &str) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Self {
            method: method.into(),
            path: path.into(),
            query: form(query),
            body: body.into(),
            ..Self::default()
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.query.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    /// Whether a filter is absent, or one of its values passes the test.
    pub fn lets_through(&self, key: &str, test: impl Fn(&str) -> bool) -> bool {
        self.parameter(key).is_none()
            || self.query.iter().any(|(other, value)| other.eq_ignore_ascii_case(key) && test(value))
    }

    /// A field of a form in the body. An absent one is empty.
    pub fn field(&self, key: &str) -> String {
        form(&self.body).into_iter().find(|(other, _)| other == key).unwrap_or_default().1
    }

    pub fn is_read(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD")
    }

    fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(head.as_bytes()).map_err(io::Error::other)?;
        let mut request = Self::new(parsed.method.unwrap_or_default(), parsed.path.unwrap_or_default(), "");
        for header in parsed.headers {
            request.headers.insert(header.name.to_lowercase(), String::from_utf8_lossy(header.value).into());
        }
        let length = request.header("content-length").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
        stream.take(length).read_to_string(&mut request.body)?;
        Ok(request)
    }
}

fn form(text: &str) -> Vec<(String, String)> {
    let decode = |text: &str| {
        let text = text.replace('+', " ");
        let mut parts = text.split('%');
        let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
        for part in parts {
            bytes.extend(hex::decode(&part[..2]).unwrap());
            bytes.extend(part[2..].bytes());
        }
        String::from_utf8(bytes).unwrap()
    };
    text.split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (decode(key), decode(value)))
        .collect()
}

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, format!("{body}\n")).with("content-type", "application/json")
    }

    pub fn problem(status: u16, detail: &str) -> Self {
        let title = match status {
            400 => "Bad Request",
            401 => "Unauthorized",
            404 => "Not Found",
            409 => "Conflict",
            _ => "Internal Server Error",
        };
        let body = json!({"type": "about:blank", "title": title, "detail": detail, "status": status});
        Self::new(status, format!("{body}\n")).with("content-type", "application/problem+json")
    }

    pub fn no_route() -> Self {
        Self::new(404, "404 page not found\n")
    }

    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }
}

pub fn serve(stream: impl Read + Write, answer: impl Fn(Request) -> Response) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let request = Request::read(&mut stream)?;
        let (is_head, is_last) = (request.method == "HEAD", request.header("connection") == Some("close"));
        let Response { status, headers, body } = answer(request);
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {status} Answered\r\n{headers}content-length: {}\r\n\r\n", body.len());
        stream.get_mut().write_all(&[head.as_bytes(), if is_head { &[] } else { &body }].concat())?;
        stream.get_mut().flush()?;
        if is_last {
            return Ok(());
        }
    }
}
