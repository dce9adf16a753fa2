//! A wrong plane: the real one, behind a server that alters what passes. That server has a key of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rackboot_lab::{Host, Plane};
use rcgen::PublicKeyData;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// A request or an answer.
#[derive(Clone, Default)]
pub struct Message {
    /// Such as `GET /sync/v1/intent HTTP/1.1` or `HTTP/1.1 200 OK`.
    pub line: String,
    /// As `name: value`, without those that frame the body.
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

pub type Forward<'a> = &'a dyn Fn(&Message) -> Message;
pub type Alteration = fn(Message, Forward) -> Message;

impl Message {
    pub fn answer(status: u16, body: Value) -> Self {
        let headers = vec!["content-type: application/json".into()];
        Self { line: String::new(), headers, body: body.to_string().into() }.with_status(status)
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { line: format!("HTTP/1.1 {status} "), ..self }
    }

    pub fn has_status(&self, status: u16) -> bool {
        self.line.starts_with(&format!("HTTP/1.1 {status}"))
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Edits the body, if it is a JSON object with this field.
    pub fn edit(mut self, field: &str, edit: impl FnOnce(&mut Value)) -> Self {
        let mut json = self.json();
        if let Some(value) = json.get_mut(field) {
            edit(value);
            self.body = json.to_string().into();
        }
        self
    }

    /// Also gives the body's length, if the head names one.
    fn read_head(reader: &mut impl BufRead) -> Option<(Self, usize)> {
        let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let (mut message, mut length) = (Self { line: lines.next()?, ..Self::default() }, 0);
        for header in lines {
            match header.split_once(": ")? {
                ("content-length", value) => length = value.parse().ok()?,
                ("transfer-encoding" | "connection", _) => {}
                _ => message.headers.push(header),
            }
        }
        Some((message, length))
    }

    /// Sends this request to the plane.
    pub fn send(&self, host: &Host, url: &str) -> Self {
        let words: Vec<&str> = self.line.split(' ').collect();
        let mut curl = host.command("curl");
        curl.args(["--silent", "--insecure", "--http1.1", "--include", "--header", "expect:"]);
        curl.args(self.headers.iter().flat_map(|header| ["--header", header]));
        if words[0] == "POST" {
            curl.args(["--data-binary", "@-"]);
        }
        let curl = curl.arg(format!("{url}{}", words[1])).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = curl.spawn().unwrap();
        child.stdin.take().unwrap().write_all(&self.body).unwrap();
        let output = child.wait_with_output().unwrap().stdout;
        let mut rest = &output[..];
        match Self::read_head(&mut rest) {
            Some((head, _)) => Self { body: rest.into(), ..head },
            None => Self::default().with_status(502),
        }
    }
}

pub struct Front {
    pub url: String,
    pub pin: String,
    is_dropped: Arc<AtomicBool>,
}

fn serve(socket: TcpStream, config: Arc<ServerConfig>, answer: impl Fn(Message) -> Message) -> Option<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config).ok()?, socket));
    let (mut request, length) = Message::read_head(&mut stream)?;
    request.body.resize(length, 0);
    stream.read_exact(&mut request.body).ok()?;
    let Message { line, mut headers, body } = answer(request);
    headers.push(format!("content-length: {}", body.len()));
    let head = format!("{line}\r\nconnection: close\r\n{}\r\n\r\n", headers.join("\r\n"));
    stream.get_mut().write_all(&[head.as_bytes(), &body].concat()).ok()?;
    stream.get_mut().flush().ok()
}

impl Front {
    pub fn start(plane: &Plane, alter: Alteration) -> Self {
        let own = rcgen::generate_simple_self_signed(["front".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let config =
            ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .and_then(|builder| {
                    builder.with_no_client_auth().with_single_cert(vec![own.cert.into()], key)
                });
        let config = Arc::new(config.unwrap());
        let listener = plane.host().enter(|| TcpListener::bind("127.0.0.1:0")).unwrap();
        listener.set_nonblocking(true).unwrap();
        let front = Self {
            url: format!("https://{}", listener.local_addr().unwrap()),
            pin: hex::encode(Sha256::digest(own.signing_key.subject_public_key_info())),
            is_dropped: Arc::default(),
        };

        let (host, url, is_dropped) = (plane.host().clone(), plane.url(), front.is_dropped.clone());
        std::thread::spawn(move || {
            while !is_dropped.load(Ordering::Relaxed) {
                let Ok((socket, _)) = listener.accept() else {
                    std::thread::sleep(Duration::from_millis(2));
                    continue;
                };
                socket.set_nodelay(true).unwrap();
                let (host, url, config) = (host.clone(), url.clone(), config.clone());
                let answer = move |request| alter(request, &|request| request.send(&host, &url));
                std::thread::spawn(move || serve(socket, config, answer));
            }
        });
        front
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
    }
}
