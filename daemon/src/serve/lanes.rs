//! The threads that serve. Each has its own event loop, so no kind of work can hold up another.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

use rackboot_admin::process;
use sd_notify::NotifyState;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::Notify;

#[derive(Clone)]
pub struct Lanes {
    /// The admin API, DNS over TCP and upstream, and following the host.
    pub control: Handle,
    /// DHCP and DNS over UDP. It never touches the disk.
    pub answers: Handle,
    pub tftp: Handle,
    pub http: Handle,
    /// Talking to the plane, and storing what it says.
    pub sync: Handle,
    /// Fetching boot files.
    pub fetch: Handle,
    /// Discovery, and talking to BMCs.
    pub hardware: Handle,
    renewal: Arc<Notify>,
}

pub fn thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    std::thread::Builder::new().name(name.into()).stack_size(process::DEEP_STACK).spawn(work)
}

fn drive_until_renewed(name: &'static str, runtime: Arc<Runtime>, renewal: Arc<Notify>) -> io::Result<()> {
    let drive = move || {
        loop {
            runtime.block_on(renewal.notified());
            if drive_until_renewed(name, runtime.clone(), renewal.clone()).is_ok() {
                return;
            }
        }
    };
    thread(name, drive).map(drop)
}

impl Lanes {
    pub fn start() -> io::Result<Self> {
        let renewal = Arc::new(Notify::new());
        let lane = |name| {
            let runtime = Arc::new(process::runtime(8)?);
            drive_until_renewed(name, runtime.clone(), renewal.clone()).map(|()| runtime.handle().clone())
        };
        let answers = lane("answers")?;
        // Its later threads inherit this.
        answers.spawn(async { process::take_precedence() });
        Ok(Self {
            control: lane("control")?,
            answers,
            tftp: lane("tftp")?,
            http: lane("http")?,
            sync: lane("sync")?,
            fetch: lane("fetch")?,
            hardware: lane("hardware")?,
            renewal,
        })
    }

    /// Moves each lane to a new thread, with all its work. The allocator's cache for a thread goes only with it.
    pub fn renew(&self) {
        self.renewal.notify_waiters();
    }

    /// Tells systemd that we live, for as long as the control and answer lanes both turn. The others may be
    /// stuck on a disk, which a restart would not mend.
    pub fn feed_watchdog(&self) {
        let Some(limit) = sd_notify::watchdog_enabled() else { return };
        let answers = self.answers.clone();
        self.control.spawn(async move {
            while answers.spawn(async {}).await.is_ok() {
                process::notify(&[NotifyState::Watchdog]);
                tokio::time::sleep(limit / 3).await;
            }
        });
    }
}
