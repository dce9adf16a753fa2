//! What a server costs. A cgroup counts its CPU time exactly, with every thread and every child that has ended.

use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rackboot_lab::measure::{CORES, field};
use rackboot_lab::wait_until;

/// A cgroup without controllers, below the benchmark's own. Its processes end with it.
pub struct Meter {
    cgroup: PathBuf,
}

impl Meter {
    pub fn new(name: &str) -> Self {
        let [mounts, memberships] = ["mounts", "cgroup"]
            .map(|file| std::fs::read_to_string(format!("/proc/self/{file}")).expect("/proc reads"));
        let mount = mounts.lines().find(|line| line.contains(" cgroup2 "));
        let mount = mount.and_then(|line| line.split(' ').nth(1)).expect("cgroup v2 is mounted");
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::")).expect("a v2 cgroup");
        let cgroup = format!("{mount}{own}/rackboot-bench-{}-{name}", std::process::id()).into();
        std::fs::create_dir(&cgroup).expect("making a cgroup needs root");
        Self { cgroup }
    }

    /// Words to put before a command, so that it runs in this cgroup and on the server's core.
    pub fn wrapper(&self) -> [String; 4] {
        let script = format!(r#"echo $$ >"$0" && exec taskset -c {} "$@""#, CORES.server);
        ["sh".into(), "-c".into(), script, self.cgroup.join("cgroup.procs").display().to_string()]
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.cgroup.join(file)).expect("the cgroup reads")
    }

    fn process_ids(&self) -> Vec<i32> {
        self.read("cgroup.procs").lines().map(|line| line.parse().expect("a process id")).collect()
    }

    fn sum_over_processes(&self, file: &str, key: &str) -> u64 {
        // A child may end between the listing and the reading.
        let value = |id| field(&std::fs::read_to_string(format!("/proc/{id}/{file}")).ok()?, key);
        let values = self.process_ids().into_iter().filter_map(value);
        values.reduce(|sum, value| sum + value).expect("the server still runs")
    }

    pub fn cpu_time(&self) -> Duration {
        Duration::from_micros(field(&self.read("cpu.stat"), "usage_usec").expect("the cgroup's CPU time"))
    }

    /// Pages dirtied in files, whether or not they were synced.
    pub fn bytes_written(&self) -> u64 {
        self.sum_over_processes("io", "write_bytes:")
    }

    pub fn pss_bytes(&self) -> u64 {
        self.sum_over_processes("smaps_rollup", "Pss:") * 1024
    }

    /// The part of the PSS that no file backs.
    pub fn anonymous_pss_bytes(&self) -> u64 {
        self.sum_over_processes("smaps_rollup", "Pss_Anon:") * 1024
    }

    /// The most that was resident since the last call. The kernel keeps no peak of PSS, which is never more.
    pub fn take_peak_rss_bytes(&self) -> u64 {
        let peak = self.sum_over_processes("status", "VmHWM:") * 1024;
        for id in self.process_ids() {
            // proc_pid_clear_refs(5): this resets the peak, and nothing else.
            std::fs::write(format!("/proc/{id}/clear_refs"), "5").expect("the peak is reset");
        }
        peak
    }

    pub fn wait_until_idle(&self) {
        wait_until("the server is idle", || {
            let before = self.cpu_time();
            std::thread::sleep(Duration::from_millis(100));
            self.cpu_time() - before < Duration::from_millis(2)
        });
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        wait_until("the server's processes have ended", || {
            for id in self.process_ids() {
                // It may have just ended by itself.
                _ = kill(Pid::from_raw(id), Signal::SIGKILL);
            }
            std::fs::remove_dir(&self.cgroup).is_ok()
        });
    }
}
