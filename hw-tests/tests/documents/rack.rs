//! What these tests do to a [`Rack`], as its operator and as its nodes.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4, TcpStream};

use rackboot_lab::{Server, stdout_of};
use serde_json::{Value, json};
use socket2::{Domain, Socket, Type};

use crate::common::{NETWORK, PATIENCE, POOL, Rack};
use crate::fleet::{add_node, ip_of, mac_of};

pub const ORIGIN: &str = "http://192.0.2.1";

/// Whatever sends from one address of the rack's client.
pub struct Machine<'a> {
    rack: &'a Rack,
    pub ip: Ipv4Addr,
}

impl Rack {
    /// The node `n1`, and the profile `linux` for all.
    pub fn with_linux() -> Self {
        let rack = Self::start(&format!("dns_domain = 'lab.internal'\n{NETWORK}{POOL}"));
        rack.add_profile();
        rack
    }

    pub fn add_nodes(&self, numbers: impl IntoIterator<Item = u8>) {
        numbers.into_iter().for_each(|number| drop(self.daemon.cli(&add_node(number))));
    }

    pub fn machine(&self, ip: &str) -> Machine<'_> {
        self.client.run(&format!("ip address replace {ip}/24 dev eth0"));
        Machine { rack: self, ip: ip.parse().unwrap() }
    }

    pub fn n(&self, number: u8) -> Machine<'_> {
        self.machine(&ip_of(number))
    }

    pub fn try_template(&self, name: &str, content: impl AsRef<[u8]>) -> Result<(), String> {
        self.write("template", content);
        attempt(&self.daemon, &["profile", "set", "linux", "--template", &format!("{name}=template")])
    }

    #[track_caller]
    pub fn set_template(&self, name: &str, content: impl AsRef<[u8]>) {
        if let Err(message) = self.try_template(name, content) {
            panic!("{name} was refused: {message}");
        }
    }

    /// Replaces `n1` by way of a file, since an argument cannot hold every character.
    pub fn try_vars(&self, vars: Value) -> Result<(), String> {
        let interface = json!({ "name": "eth0", "mac": mac_of(1), "ip": ip_of(1) });
        let node = json!({ "name": "n1", "interfaces": [interface], "vars": vars });
        let escape = |letter: char| match letter {
            '\u{7f}'..='\u{ffff}' => format!("\\u{:04x}", u32::from(letter)),
            _ => letter.into(),
        };
        self.write("n1.json", json!({ "nodes": [node] }).to_string().chars().map(escape).collect::<String>());
        attempt(&self.daemon, &["apply", "n1.json"])
    }

    pub fn listed(&self, node: &str) -> Value {
        self.daemon.json(&format!("node list {node}"))[0].clone()
    }
}

impl Machine<'_> {
    /// Sends `request` as it is.
    pub fn send(&self, request: &[u8]) -> TcpStream {
        let socket = self.rack.client.enter(|| Socket::new(Domain::IPV4, Type::STREAM, None)).unwrap();
        socket.bind(&SocketAddrV4::new(self.ip, 0).into()).unwrap();
        socket.connect(&SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 1), 80).into()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.write_all(request).unwrap();
        stream
    }

    /// Asks for a path or a URL, which is sent without any tidying.
    pub fn begin(&self, method: &str, target: &str) -> TcpStream {
        let path = target.trim_start_matches(ORIGIN);
        self.send(
            format!("{method} {path} HTTP/1.1\r\nHost: 192.0.2.1\r\nConnection: close\r\n\r\n").as_bytes(),
        )
    }

    pub fn status(&self, method: &str, target: &str) -> u16 {
        response(self.begin(method, target)).0
    }

    /// The body, unless the request is refused.
    pub fn fetch(&self, target: &str) -> Option<Vec<u8>> {
        let (status, body) = response(self.begin("GET", target));
        (status == 200).then_some(body)
    }

    #[track_caller]
    pub fn text(&self, target: &str) -> String {
        let (status, body) = response(self.begin("GET", target));
        let body = String::from_utf8(body).unwrap();
        assert_eq!(status, 200, "{target} for {}: {body}", self.ip);
        body
    }

    #[track_caller]
    pub fn document(&self, name: &str) -> String {
        self.text(&format!("/documents/{name}"))
    }

    pub fn fetch_by_tftp(&self, target: &str) -> Option<Vec<u8>> {
        let url = format!("tftp://192.0.2.1{}", target.trim_start_matches(ORIGIN));
        let mut curl = self.rack.client.command("curl");
        let output =
            curl.args(["-qs", "-m", "60", "--interface", &self.ip.to_string(), &url]).output().unwrap();
        output.status.success().then_some(output.stdout)
    }

    /// The URL and the command line in the boot script, unless it leads to the disk.
    #[track_caller]
    pub fn kernel_line(&self) -> Option<(String, String)> {
        let script = self.text("/boot.ipxe");
        let line =
            script.lines().find_map(|line| line.strip_prefix("kernel --timeout=30000 --name kernel "))?;
        let line = line.trim_end_matches(" || goto retry");
        let (url, cmdline) = line.split_once(' ').unwrap_or((line, ""));
        Some((url.into(), cmdline.into()))
    }

    #[track_caller]
    pub fn kernel_url(&self) -> String {
        self.kernel_line().expect("the script has a kernel").0
    }

    #[track_caller]
    pub fn cmdline(&self) -> String {
        self.kernel_line().expect("the script has a kernel").1
    }

    #[track_caller]
    pub fn assert_boots_its_disk(&self) {
        let script = self.text("/boot.ipxe");
        assert!(script.contains("its own disk") && !script.contains("/kernel"), "{script}");
    }

    #[track_caller]
    pub fn call_home(&self) {
        assert_eq!(self.status("POST", "/phone-home") / 100, 2);
    }
}

/// The status and the body, on a connection that the server then closes.
pub fn response(mut stream: TcpStream) -> (u16, Vec<u8>) {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut headers);
    let length = head.parse(&bytes).unwrap().unwrap();
    (head.code.unwrap(), bytes[length..].into())
}

/// Runs a command that may be refused, but must be understood.
#[track_caller]
pub fn attempt(server: &Server, args: &[&str]) -> Result<(), String> {
    let output = server.cli_command(args).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{args:?}: {}: {message}", output.status);
    if output.status.success() { Ok(()) } else { Err(message) }
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in:\n{message}");
}

/// What PyYAML, which cloud-init uses, makes of each text. A text must be one document.
#[track_caller]
pub fn parse_all_yaml(texts: &[&str]) -> Vec<Value> {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, json!(texts).to_string()).unwrap();
    let program = "import json, sys, yaml; \
        print(json.dumps([yaml.safe_load(text) for text in json.load(open(sys.argv[1], 'rb'))], default=repr))";
    // The Python that Debian's packages are for.
    let mut python = std::process::Command::new("/usr/bin/python3");
    serde_json::from_str(&stdout_of(python.args(["-c", program]).arg(input.path()))).unwrap()
}

#[track_caller]
pub fn parse_yaml(text: &str) -> Value {
    parse_all_yaml(&[text]).remove(0)
}

/// The first block of `docs/documents.md` that begins so, counting its language.
pub fn example(beginning: &str) -> String {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/documents.md")).unwrap();
    let block =
        page.split("```").find(|block| block.starts_with(beginning)).expect("the page has the example");
    block.split_once('\n').unwrap().1.into()
}
