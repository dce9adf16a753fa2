//! A server and one client on a cable, which most suites start from.
#![allow(dead_code, reason = "each suite uses a part")]

use std::net::{Ipv4Addr, SocketAddrV4, TcpStream, UdpSocket};
use std::path::PathBuf;
use std::time::Duration;

use dhcproto::v4::{DhcpOption, Flags, Message, MessageType, OptionCode};
use dhcproto::{Decodable, Decoder, Encodable};
use nix::sys::signal::Signal;
use rackboot_lab::{Daemon, Host, lab_file, stdout_of, wait_until};
use socket2::{Domain, SockRef, Socket, Type};

pub const NETWORK: &str = "[[network]]\ninterface = 'prov0'\nsubnet = '192.0.2.0/24'\n";
pub const POOL: &str = "pool = '192.0.2.100-192.0.2.250'\n";
pub const N1: [u8; 6] = [2, 0, 0, 0, 0, 0x11];
pub const N1_IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 11);
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Rack {
    pub daemon: Daemon,
    pub server: Host,
    /// Its `eth0` has the MAC and, unless it was flushed, the address of the node `n1`.
    pub client: Host,
}

impl Rack {
    /// The daemon is not started.
    pub fn prepare(config: &str) -> Self {
        let (server, client) = (Host::new(), Host::new());
        let rack = Self { daemon: Daemon::prepare(&server, config), server, client };
        rack.plug_in();
        rack
    }

    pub fn plug_in(&self) {
        self.server.cable("prov0", &self.client, "eth0");
        self.client.run("ip link set eth0 address 02:00:00:00:00:11");
        self.client.add_address("eth0", "192.0.2.11/24");
        self.server.add_address("prov0", "192.0.2.1/24");
    }

    pub fn start(config: &str) -> Self {
        let mut rack = Self::prepare(config);
        rack.daemon.launch();
        rack.add_n1();
        rack
    }

    pub fn add_n1(&self) {
        self.daemon.cli("node add n1 --mac 02:00:00:00:00:11 --ip 192.0.2.11");
    }

    /// Writes a file of seeded random bytes in the daemon's folder.
    pub fn write_random(&self, name: &str, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        fastrand::Rng::with_seed(size as u64).fill(&mut bytes);
        std::fs::write(self.daemon.path(name), &bytes).unwrap();
        bytes
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.daemon.path(name), content).unwrap();
    }

    /// Gives every node a profile with a small kernel, and returns that kernel.
    pub fn add_profile(&self) -> Vec<u8> {
        let kernel = self.write_random("vmlinuz", 300_000);
        self.daemon.cli("profile set linux --kernel vmlinuz --select all --cmdline host={{name}}");
        kernel
    }

    pub fn dig(&self, query: &str) -> String {
        self.client.run(&format!("dig -r @192.0.2.1 +tries=1 +time=20 {query}")).trim().into()
    }

    /// The status and the body. `arguments` end with the URL.
    pub fn curl(&self, arguments: &str) -> (String, Vec<u8>) {
        let mut curl = self.client.command("curl");
        let output = curl
            .args(["-q", "-s", "-m", "60", "-w", "%{stderr}%{http_code}"])
            .args(arguments.split(' '))
            .output()
            .unwrap();
        (String::from_utf8(output.stderr).unwrap(), output.stdout)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Vec<u8> {
        let (status, body) = self.curl(&format!("http://192.0.2.1/{path}"));
        assert_eq!(status, "200", "{path}");
        body
    }

    pub fn connect(&self, port: u16) -> TcpStream {
        let stream = self.client.enter(|| TcpStream::connect(("192.0.2.1", port))).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    pub fn udp(&self, port: u16) -> UdpSocket {
        let socket = self.client.enter(|| Socket::new(Domain::IPV4, Type::DGRAM, None)).unwrap();
        // A child that another test is starting may still hold the last socket of this port.
        socket.set_reuse_address(port != 0).unwrap();
        socket.bind(&SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port).into()).unwrap();
        socket.set_broadcast(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.into()
    }

    /// Waits for a line of a machine's timeline.
    #[track_caller]
    pub fn wait_for_event(&self, machine: &str, words: &str) {
        wait_until(&format!("the timeline says {words:?}"), || {
            self.daemon.cli_args(&["why", machine]).contains(words)
        });
    }

    /// Waits until all events so far are on disk. Once a later flush shows in the file, the earlier is committed.
    pub fn wait_for_history(&self) {
        for marker in ["first-marker", "second-marker"] {
            self.curl(&format!("http://192.0.2.1/{marker}"));
            let history = || std::fs::read(self.daemon.path("state/history.redb")).unwrap_or_default();
            wait_until("the history is written", || String::from_utf8_lossy(&history()).contains(marker));
        }
    }

    /// The message of a condition that needs attention.
    pub fn failing(&self, condition: &str) -> Option<String> {
        let status = self.daemon.json("status");
        let found =
            status["conditions"].as_array().unwrap().iter().find(|other| other["type"] == condition).unwrap();
        (found["status"] == false).then(|| found["message"].as_str().unwrap().into())
    }

    /// Sends SIGHUP, and waits for the daemon's verdict.
    pub fn reload(&self, config: &str) {
        let verdicts = || {
            ["reloaded the configuration", "goes on serving"]
                .map(|words| self.daemon.process().log().matches(words).count())
        };
        let before = verdicts();
        self.daemon.configure(config);
        self.daemon.process().signal(Signal::SIGHUP);
        wait_until("the daemon has read the file", || verdicts() != before);
    }

    /// The value of a sample, such as `rackboot_connections{protocol="http"}`.
    pub fn metric(&self, sample: &str) -> u64 {
        let mut curl = self.server.command("curl");
        let text = stdout_of(
            curl.args(["-q", "-s", "--unix-socket"])
                .arg(self.daemon.path("api.sock"))
                .arg("http://rackboot/metrics"),
        );
        text.lines().find_map(|line| line.strip_prefix(sample)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0)
    }

    /// Sends one DHCP message for `mac`, and returns the socket on which a reply would come.
    pub fn send_dhcp(&self, mac: [u8; 6], options: Vec<DhcpOption>) -> UdpSocket {
        let socket = self.udp(68);
        SockRef::from(&socket).bind_device(Some(b"eth0")).unwrap();
        let mut message = Message::default();
        message.set_chaddr(&mac).set_flags(Flags::default().set_broadcast());
        options.into_iter().for_each(|option| drop(message.opts_mut().insert(option)));
        socket.send_to(&message.to_vec().unwrap(), (Ipv4Addr::BROADCAST, 67)).unwrap();
        socket
    }

    pub fn discover(&self, mac: [u8; 6]) -> UdpSocket {
        self.send_dhcp(mac, vec![DhcpOption::MessageType(MessageType::Discover)])
    }

    pub fn request(&self, offer: &Message) -> UdpSocket {
        let server = offer.opts().get(OptionCode::ServerIdentifier).unwrap().clone();
        let options = vec![
            DhcpOption::MessageType(MessageType::Request),
            DhcpOption::RequestedIpAddress(offer.yiaddr()),
            server,
        ];
        self.send_dhcp(offer.chaddr().try_into().unwrap(), options)
    }

    /// The four-packet exchange.
    #[track_caller]
    pub fn lease(&self, mac: [u8; 6]) -> Ipv4Addr {
        let offer = reply_on(self.discover(mac)).expect("an offer");
        let ack = reply_on(self.request(&offer)).expect("an ACK");
        assert_eq!(ack.opts().msg_type(), Some(MessageType::Ack));
        ack.yiaddr()
    }

    /// All that firmware would ask for, short of running the kernel.
    #[track_caller]
    pub fn assert_n1_boots(&self, kernel: &[u8]) {
        assert_eq!(self.lease(N1), N1_IP);
        let script = String::from_utf8(self.get("boot.ipxe")).unwrap();
        let url = script.split(' ').find(|word| word.ends_with("/kernel")).expect("a kernel in the script");
        assert!(self.curl(url).1 == kernel, "the kernel differs");
    }
}

pub fn reply_on(socket: UdpSocket) -> Option<Message> {
    let mut buffer = [0; 1500];
    let length = socket.recv(&mut buffer).ok()?;
    Some(Message::decode(&mut Decoder::new(&buffer[..length])).unwrap())
}

pub fn stranger(number: u8) -> [u8; 6] {
    [2, 0, 0, 0, 1, number]
}

/// A program from an unpacked package, wherever this Debian release keeps it.
pub fn unpacked(package: &str, program: &str) -> PathBuf {
    let places =
        ["usr/sbin", "sbin", "usr/bin", "bin"].map(|folder| lab_file(package).join(folder).join(program));
    places.into_iter().find(|path| path.exists()).expect("the package has the program")
}

/// The dynamic linker expands `$LIB`.
pub const FAKETIME: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";
