//! A server as a process: its log, its limits, its memory and its word to systemd.
#![allow(unsafe_code)]

use std::io::{self, IsTerminal};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use sd_notify::NotifyState;
use tokio::runtime::{Builder, Runtime};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// For threads that compile templates: as deep as the main thread's. Only what is used takes memory.
pub const DEEP_STACK: usize = 8 << 20;

pub fn prepare() {
    start_log();
    // A thread that died would leave a server that looks well and answers nothing. systemd restarts us instead.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    umask(Mode::from_bits_truncate(0o027));
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
    // One heap for all threads, and large blocks straight from the kernel, so that what a storm used is given back.
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

fn start_log() {
    let level =
        std::env::var("RACKBOOT_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let filter = Targets::new().with_target("rackboot", level).with_default(Level::WARN);
    let journal = std::env::var_os("JOURNAL_STREAM")
        .filter(|_| !std::io::stderr().is_terminal())
        .and_then(|_| tracing_journald::layer().ok());
    let text = journal
        .is_none()
        .then(|| tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false));
    tracing_subscriber::registry().with(filter).with(journal).with(text).init();
}

/// One thread for all sockets, and up to `workers` for what blocks.
pub fn runtime(workers: usize) -> io::Result<Runtime> {
    Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(workers)
        // A thread caches small blocks until it ends, and each keeps a page from being given back.
        .thread_keep_alive(Duration::from_secs(1))
        .thread_name("worker")
        .thread_stack_size(DEEP_STACK)
        .build()
}

pub fn open_file_limit() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(limit, _)| limit.try_into().unwrap_or(usize::MAX))
}

/// What is resident and not of a file.
pub fn anonymous_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
    kib.and_then(|kib| kib.parse().ok()).unwrap_or(0) * 1024
}

pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the heap's own lock, and releases only free pages.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Lets the calling thread go first when the processor is short, if the process may: as root, or under the unit.
///
/// Lowering the downloads instead would let any busy program on the host starve them.
pub fn take_precedence() {
    // SAFETY: it has no preconditions. On Linux it affects the calling thread alone.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -15) };
}

/// Does nothing unless systemd started us.
pub fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
