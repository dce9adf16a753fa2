//! Debian's cloud-init, run on a test host as at a machine's first boot.

use rackboot_lab::{Host, lab_file, stdout_of};
use serde_json::Value;

/// What cloud-init made of the machine.
#[derive(Debug)]
pub struct Configured {
    pub hostname: String,
    pub instance_id: String,
    /// Those of the default user.
    pub authorized_keys: String,
    /// What its stages and the user's commands printed.
    pub output: String,
}

/// Runs all stages with `cmdline` as the kernel's command line, which must lead to a NoCloud source.
#[track_caller]
pub fn run_cloud_init(host: &Host, cmdline: &str) -> Configured {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cmdline"), format!("{cmdline}\n")).unwrap();
    std::fs::write(folder.path().join("lab.cfg"), include_str!("lab.cfg")).unwrap();
    let mut stages = host.command("unshare");
    stages.args(["--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child"]);
    stages.args(["sh", "-c", include_str!("stages.sh"), "stages.sh"]);
    stdout_of(stages.arg(lab_file("cloud-init")).arg(folder.path()));

    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    let (result, output) = (read("result.json"), read("output"));
    let verdict = &serde_json::from_str::<Value>(&result).unwrap()["v1"];
    let source = verdict["datasource"].as_str().unwrap_or_default();
    assert!(source.contains("NoCloudNet") && verdict["errors"] == Value::Array(vec![]), "{result}\n{output}");
    Configured {
        hostname: read("hostname").trim().into(),
        instance_id: read("instance-id").trim().into(),
        authorized_keys: read("authorized_keys"),
        output,
    }
}
