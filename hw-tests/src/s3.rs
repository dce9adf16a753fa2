//! A real S3 server, Garage, on a test host. It checks the signature of every request.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{Host, Process, lab_file, service_port, stdout_of, wait_until};

const REGION: &str = "lab";
const KEY_ID: &str = "GK0123456789abcdef01234567";
const SECRET: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";

/// A server with one empty bucket, over plain HTTP.
pub struct S3 {
    _process: Process,
    host: Host,
    endpoint: String,
    _folder: TempDir,
}

impl S3 {
    pub const BUCKET: &str = "boot";

    /// `listen` is such as `198.51.100.1:9000`.
    pub fn start(host: &Host, listen: &str) -> Self {
        let folder = TempDir::with_prefix_in("rackboot-s3-", "/var/tmp").expect("a folder");
        let config = folder.path().join("garage.toml");
        std::fs::write(&config, configuration(folder.path(), listen)).expect("the configuration is written");
        let garage = |line: &str| {
            let mut command = host.command(lab_file("garage/bin/garage"));
            command.arg("--config").arg(&config).args(line.split_whitespace());
            command
        };

        let mut process = Process::spawn(&mut garage("server"));
        wait_until("Garage serves", || {
            assert!(process.exit_status().is_none(), "Garage ended at once");
            host.enter(|| std::net::TcpStream::connect(listen).is_ok())
                && garage("status").output().is_ok_and(|output| output.status.success())
        });
        let node = stdout_of(&mut garage("node id --quiet"));
        let (node_id, _address) = node.split_once('@').expect("the node's id and address");
        for line in [
            format!("layout assign --zone lab --capacity 100G {node_id}"),
            "layout apply --version 1".into(),
            format!("key import --yes {KEY_ID} {SECRET}"),
            format!("bucket create {}", Self::BUCKET),
            format!("bucket allow --read --write --key {KEY_ID} {}", Self::BUCKET),
        ] {
            stdout_of(&mut garage(&line));
        }
        Self { _process: process, host: host.clone(), endpoint: format!("http://{listen}"), _folder: folder }
    }

    /// The `AWS_` variables with which a client reaches the bucket, for [`Command::envs`].
    pub fn environment(&self) -> [(&'static str, String); 4] {
        [
            ("AWS_ACCESS_KEY_ID", KEY_ID.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
            ("AWS_REGION", REGION.into()),
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
        ]
    }

    /// Stores a file as `s3://BUCKET/KEY`.
    #[track_caller]
    pub fn put(&self, key: &str, file: &Path) {
        stdout_of(self.curl(key).arg("--upload-file").arg(file));
    }

    /// The key and the entity tag of each object. The tag of one that came in parts ends in `-PARTS`.
    pub fn objects(&self) -> Vec<(String, String)> {
        let listing = stdout_of(&mut self.curl("")).replace("&quot;", "");
        let texts_of =
            |tag| listing.split(tag).skip(1).map(|rest| rest[..rest.find('<').unwrap_or(0)].into());
        texts_of("<Key>").zip(texts_of("<ETag>")).collect()
    }

    fn curl(&self, key: &str) -> Command {
        let mut curl = self.host.command("curl");
        curl.args(["-q", "-sS", "--fail-with-body", "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
            .args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3"), "--user", &format!("{KEY_ID}:{SECRET}")])
            .arg(format!("{}/{}/{key}", self.endpoint, Self::BUCKET));
        curl
    }
}

fn configuration(folder: &Path, listen: &str) -> String {
    let [metadata, data] = ["metadata", "data"].map(|name| folder.join(name));
    let rpc_port = service_port();
    format!(
        "metadata_dir = {metadata:?}
        data_dir = {data:?}
        db_engine = 'sqlite'
        replication_factor = 1
        compression_level = 'none'
        rpc_bind_addr = '127.0.0.1:{rpc_port}'
        rpc_public_addr = '127.0.0.1:{rpc_port}'
        rpc_secret = '{SECRET}'

        [s3_api]
        api_bind_addr = '{listen}'
        s3_region = '{REGION}'"
    )
}
