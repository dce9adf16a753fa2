//! What the benchmarks share: a core for each side, and reading figures from the kernel.

use std::sync::LazyLock;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

pub struct Cores {
    pub server: usize,
    pub load: usize,
}

/// The first and the last core that the benchmark was allowed when it started.
pub static CORES: LazyLock<Cores> = LazyLock::new(|| {
    let allowed = sched_getaffinity(Pid::from_raw(0)).expect("the affinity reads");
    let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
    let (server, load) = cores.next().zip(cores.next_back()).expect("the benchmark needs two cores");
    Cores { server, load }
});

/// Threads and commands started later inherit this.
pub fn move_to_load_core() {
    let mut cores = CpuSet::new();
    cores.set(CORES.load).expect("a valid core");
    sched_setaffinity(Pid::from_raw(0), &cores).expect("the affinity changes");
}

/// The number that follows `key` at the start of a line.
pub fn field<T: std::str::FromStr>(text: &str, key: &str) -> Option<T> {
    let rest = text.lines().find_map(|line| line.trim_start().strip_prefix(key))?;
    rest.split_whitespace().next()?.parse().ok()
}
