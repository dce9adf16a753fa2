//! What a server process holds and has used.

use std::time::Duration;

use rackboot_lab::Process;
use rackboot_lab::measure::field;

pub struct Usage {
    folder: String,
}

impl Usage {
    pub fn of(process: &Process) -> Self {
        Self { folder: format!("/proc/{}", process.id()) }
    }

    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("{}/fd", self.folder)).expect("the server still runs").count()
    }

    pub fn anonymous_kib(&self) -> usize {
        field(&self.read("smaps_rollup"), "Anonymous:").expect("the kernel reports it")
    }

    pub fn pss_kib(&self) -> usize {
        field(&self.read("smaps_rollup"), "Pss:").expect("the kernel reports it")
    }

    pub fn cpu_time(&self) -> Duration {
        // User and system time follow the name in brackets, in hundredths of a second.
        let stat = self.read("stat");
        Duration::from_millis(10 * (number_after(&stat, ")", 12) + number_after(&stat, ")", 13)) as u64)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(format!("{}/{name}", self.folder)).expect("the server still runs")
    }
}

/// The number that is the `place`th word after `label`, counting from one.
pub fn number_after(text: &str, label: &str, place: usize) -> usize {
    let number = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().nth(place - 1));
    number.and_then(|word| word.parse().ok()).unwrap_or_else(|| panic!("no number after `{label}` in {text}"))
}
