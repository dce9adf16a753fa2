//! Three releases of the image, made of the binaries under test.

use std::fs;
use std::path::PathBuf;

use rackboot_lab::{debug_build, guest, stdout_of};
use tempfile::TempDir;

use crate::machine::{make_key, script};

pub struct Releases(TempDir);

impl Releases {
    /// In version 3 the daemon works, but dies every 15 seconds.
    pub fn build() -> Self {
        let releases = Self(TempDir::with_prefix_in("rackboot-", "/var/tmp").unwrap());
        let (key, fault) = (releases.path("key"), releases.path("fault"));
        make_key(&key);
        let folder = fault.join("etc/systemd/system/rackboot.service.d");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("fault.conf"), "[Service]\nRuntimeMaxSec=15\n").unwrap();
        for version in ["1", "2", "3"] {
            let mut build = script("image/appliance/build");
            build
                .args(["--version", version])
                .args((version != "1").then_some("--reuse"))
                .arg("--key")
                .arg(&key);
            build.arg("--binaries").arg(debug_build("")).arg("--probe").arg(guest::probe());
            if version == "3" {
                build.arg("--extra").arg(&fault);
            }
            stdout_of(build.arg(releases.0.path()));
        }
        releases
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
