//! Each peer's settings: the fastest found for one core, with no logging.

use std::path::Path;
use std::process::Command;

use rackboot_lab::lab_file;
use rackboot_lab::measure::field;
use serde_json::{Value, json};

use crate::site::{
    DOMAIN, INTERFACE, KNOWN_NODES, LOADER, NODE_SUBNET, Node, POOL_FIRST, POOL_LAST, POOL_SUBNET, SERVER,
    Subnet, ipv6, node_lines,
};
use crate::workload::Workload;

/// A peer that is being set up.
pub struct Peer<'a> {
    /// The wrappers, to which the peer's program and arguments are added.
    pub command: &'a mut Command,
    /// The peer's own, for its settings and state.
    pub folder: &'a Path,
    /// Holds `files/`.
    pub root: &'a Path,
}

impl Peer<'_> {
    /// Writes a file into the peer's folder, and returns its path.
    fn write(&self, name: &str, text: &str) -> String {
        let path = self.folder.join(name);
        std::fs::write(&path, text).expect("the settings are written");
        path.display().to_string()
    }

    /// One process for DHCP, DNS and TFTP. It keeps leases in memory only, since it would otherwise rewrite
    /// and sync its whole lease file for each one.
    pub fn dnsmasq(self) {
        let reservation = |node: Node| format!("{},{}", node.mac_text(), node.address());
        let reservations = self.write("reservations", &node_lines(KNOWN_NODES, reservation));
        let name = |node: Node| format!("{} {}.{DOMAIN}", node.address(), node.name());
        let names = self.write("names", &node_lines(KNOWN_NODES, name));
        let settings = format!(
            "keep-in-foreground\nuser=root\npid-file=\nlog-facility=/dev/null\nquiet-dhcp\nquiet-tftp
            interface={INTERFACE}\nbind-interfaces
            no-resolv\nno-hosts\nno-poll\naddn-hosts={names}\nlocal=/{DOMAIN}/
            dhcp-authoritative\nno-ping\nleasefile-ro\ndhcp-lease-max=100000\ndhcp-ignore-clid
            dhcp-hostsfile={reservations}\ndhcp-boot={loader},,{SERVER}
            dhcp-range=set:nodes,{base},static,{node_mask},12h
            dhcp-range=set:pool,{POOL_FIRST},{POOL_LAST},{pool_mask},12h
            dhcp-option=tag:nodes,option:router,{node_router}
            dhcp-option=tag:pool,option:router,{pool_router}
            enable-tftp\ntftp-root={root}\ntftp-max=1000\n",
            loader = LOADER.name,
            base = NODE_SUBNET.base,
            node_mask = NODE_SUBNET.mask(),
            pool_mask = POOL_SUBNET.mask(),
            node_router = NODE_SUBNET.router,
            pool_router = POOL_SUBNET.router,
            root = self.root.display(),
        );
        let settings = self.write("dnsmasq.conf", &settings);
        self.command.args(["dnsmasq", "-C", &settings]);
    }

    /// Only pool leases go to its lease file, which it never syncs. Only direct clients get its slower raw socket.
    pub fn kea(self, workload: Workload) {
        let subnet = |subnet: Subnet, key: &str, value: Value| {
            let options = json!([{ "name": "routers", "data": subnet.router }]);
            json!({ "subnet": subnet.cidr(), "option-data": options, key: value })
        };
        let reservation = |node: Node| json!({ "hw-address": node.mac_text(), "ip-address": node.address() });
        let reservations = (0..KNOWN_NODES).map(Node).map(reservation).collect();
        let mut pool = subnet(POOL_SUBNET, "pools", json!([{ "pool": format!("{POOL_FIRST}-{POOL_LAST}") }]));
        pool["reservations-in-subnet"] = false.into();
        let socket_type = if workload == Workload::DhcpDirect { "raw" } else { "udp" };
        let settings = json!({
            "interfaces-config": { "interfaces": [INTERFACE], "dhcp-socket-type": socket_type },
            "match-client-id": false,
            "next-server": SERVER,
            "boot-file-name": LOADER.name,
            "subnet4": [subnet(NODE_SUBNET, "reservations", reservations), pool],
        });
        self.start_kea(4, settings, workload == Workload::DhcpPool);
    }

    pub fn kea6(self, workload: Workload) {
        use ipv6::{NODE_SUBNET, POOL_FIRST, POOL_LAST, POOL_SUBNET, SERVER};
        let reservation =
            |node: Node| json!({ "hw-address": node.mac_text(), "ip-addresses": [node.ipv6()] });
        let reservations: Value = (0..KNOWN_NODES).map(Node).map(reservation).collect();
        let boot_url =
            json!([{ "name": "bootfile-url", "data": format!("tftp://[{SERVER}]/{}", LOADER.name) }]);
        let settings = json!({
            "interfaces-config": { "interfaces": [format!("{INTERFACE}/{SERVER}")] },
            "server-id": { "type": "LL", "persist": false },
            "mac-sources": ["client-link-addr-option"],
            "option-data": [{ "name": "dns-servers", "data": SERVER }],
            "subnet6": [
                { "subnet": NODE_SUBNET, "option-data": boot_url, "reservations": reservations },
                { "subnet": POOL_SUBNET, "pools": [{ "pool": format!("{POOL_FIRST}-{POOL_LAST}") }], "reservations-in-subnet": false },
            ],
        });
        self.start_kea(6, settings, workload == Workload::Dhcp6Pool);
    }

    fn start_kea(self, version: u8, mut settings: Value, keeps_leases: bool) {
        let program = format!("kea-dhcp{version}");
        let common = json!({
            "lease-database": {
                "type": "memfile",
                "persist": keeps_leases,
                "name": self.folder.join("leases.csv"),
                "lfc-interval": 0,
            },
            "multi-threading": { "enable-multi-threading": false },
            "expired-leases-processing": { "reclaim-timer-wait-time": 0, "flush-reclaimed-timer-wait-time": 0 },
            "host-reservation-identifiers": ["hw-address"],
            "reservations-out-of-pool": true,
            "cache-threshold": 0.25,
            "ddns-send-updates": false,
            "valid-lifetime": 43200,
            "loggers": [{ "name": program, "severity": "ERROR", "output_options": [{ "output": "stderr" }] }],
        });
        common.as_object().into_iter().flatten().for_each(|(key, value)| settings[key] = value.clone());
        let settings = self.write("kea.json", &json!({ format!("Dhcp{version}"): settings }).to_string());
        let libraries = lab_file(&format!("kea-common/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        self.command.env("LD_LIBRARY_PATH", libraries);
        self.command.env("KEA_PIDFILE_DIR", self.folder).env("KEA_LOCKFILE_DIR", "none");
        self.command.arg(lab_file(&format!("{program}-server/usr/sbin/{program}"))).args(["-c", &settings]);
    }

    pub fn tftpd_hpa(self) {
        self.command.arg(lab_file("tftpd-hpa/usr/sbin/in.tftpd"));
        self.command.args(["--foreground", "--ipv4", "--address", &format!("{SERVER}:69"), "--secure"]);
        self.command.arg(self.root);
    }

    fn write_zone(&self) -> String {
        let records = node_lines(KNOWN_NODES, |node| format!("{} A {}", node.name(), node.address()));
        let apex =
            format!("$ORIGIN {DOMAIN}.\n$TTL 60\n@ SOA ns admin 1 60 60 60 60\n@ NS ns\nns A {SERVER}\n");
        self.write("zone", &(apex + &records))
    }

    pub fn nsd(self) {
        let (zone, folder) = (self.write_zone(), self.folder.display());
        let settings = format!(
            r#"server:
                ip-address: {SERVER}
                server-count: 1
                minimal-responses: yes
                rrl-ratelimit: 0
                rrl-whitelist-ratelimit: 0
                verbosity: 0
                username: ""
                database: ""
                pidfile: ""
                zonesdir: "{folder}"
                xfrdir: "{folder}"
                xfrdfile: "xfrd.state"
                zonelistfile: "zone.list"
                logfile: "log"
            remote-control:
                control-enable: no
            zone:
                name: {DOMAIN}
                zonefile: "{zone}"
            "#
        );
        let settings = self.write("nsd.conf", &settings);
        self.command.arg(lab_file("nsd/usr/sbin/nsd")).args(["-d", "-c", &settings]);
    }

    pub fn knot(self) {
        let (zone, folder) = (self.write_zone(), self.folder.display());
        let settings = format!(
            "server:\n  listen: {SERVER}@53\n  rundir: {folder}\n  \
               udp-workers: 1\n  tcp-workers: 1\n  background-workers: 1\n\
            log:\n  - target: stderr\n    any: error\n\
            database:\n  storage: {folder}\n\
            zone:\n  - domain: {DOMAIN}\n    file: {zone}\n    journal-content: none\n    zonefile-sync: -1\n"
        );
        let settings = self.write("knot.conf", &settings);
        self.command.arg(lab_file("knot/usr/sbin/knotd")).args(["-c", &settings]);
    }

    pub fn nginx(self) {
        let (folder, root) = (self.folder.display(), self.root.display());
        let temporary_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {folder}/{kind};"))
            .concat();
        // Where the kernel would cut this buffer short, its own tuning does better.
        let most = std::fs::read_to_string("/proc/sys/net/core/wmem_max").unwrap_or_default();
        let send_buffer = if field(&most, "") >= Some(4 << 20) { "sndbuf=4m" } else { "" };
        let settings = format!(
            "daemon off; worker_processes 1; pid {folder}/pid;
            events {{ worker_connections 512; }}
            http {{
                access_log off; sendfile on; sendfile_max_chunk 0; tcp_nopush on; open_file_cache max=16;
                {temporary_paths}
                server {{ listen {SERVER}:80 {send_buffer}; root {root}; }}
            }}"
        );
        let settings = self.write("nginx.conf", &settings);
        self.command.arg(lab_file("nginx/usr/sbin/nginx")).args(["-e", "stderr", "-c", &settings]);
    }
}
