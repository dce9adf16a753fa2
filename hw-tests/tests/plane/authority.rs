//! A site's certificate authority, made with openssl.

use std::path::PathBuf;
use std::process::Command;

use rackboot_lab::stdout_of;
use tempfile::TempDir;

pub struct Authority {
    folder: TempDir,
}

impl Authority {
    pub fn new() -> Self {
        let authority = Self { folder: TempDir::new().unwrap() };
        authority.request("-keyout root.key -out root.pem -subj /CN=site-authority");
        authority
    }

    pub fn root(&self) -> PathBuf {
        self.folder.path().join("root.pem")
    }

    /// Writes a new key, and a certificate for it and an IP address.
    pub fn issue(&self, common_name: &str, address: &str, [certificate, key]: &[PathBuf; 2]) {
        self.request(&format!(
            "-CA root.pem -CAkey root.key -keyout {} -out {} -subj /CN={common_name} \
             -addext subjectAltName=IP:{address} -addext basicConstraints=CA:FALSE",
            key.display(),
            certificate.display(),
        ));
    }

    fn request(&self, arguments: &str) {
        let line =
            format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2 {arguments}");
        stdout_of(Command::new("openssl").current_dir(self.folder.path()).args(line.split_whitespace()));
    }
}
