//! What runs on a machine from power-on until its kernel would start: EDK2's PXE driver, then iPXE.

pub mod dhcp;
pub mod dns;
mod http;
mod tftp;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::nic::Nic;
use crate::{BootFiles, Machine, Role, Stage};
use dhcp::Lease;

/// iPXE's retry timer starts at 250 ms, and doubles until it would pass 10 s (net/retry.c).
const IPXE_WAITS: [Duration; 6] = milliseconds([250, 500, 1000, 2000, 4000, 8000]);
/// The boot script's `sleep` before it starts over.
const SCRIPT_PAUSE: Duration = Duration::from_secs(5);

const fn milliseconds<const N: usize>(counts: [u64; N]) -> [Duration; N] {
    let (mut times, mut index) = ([Duration::ZERO; N], 0);
    while index < N {
        times[index] = Duration::from_millis(counts[index]);
        index += 1;
    }
    times
}

enum Failure {
    /// The named step ran out of retries or was cut off. Starting over may help.
    GaveUp(&'static str),
    /// The server gave a wrong answer, which no loss or delay excuses.
    Wrong(String),
}

type Outcome<T = ()> = Result<T, Failure>;

fn expect_equal<T: PartialEq + std::fmt::Debug>(what: &str, found: T, expected: T) -> Outcome {
    if found == expected {
        Ok(())
    } else {
        Err(Failure::Wrong(format!("{what} is {found:?}, not {expected:?}")))
    }
}

/// Takes `received` off the front of the bytes that are still to come.
fn expect_next(rest: &mut &[u8], received: &[u8], file: &str) -> Outcome {
    let wrong = || Failure::Wrong(format!("wrong bytes in {file}, {} before its end", rest.len()));
    *rest = rest.strip_prefix(received).ok_or_else(wrong)?;
    Ok(())
}

#[derive(Default)]
pub struct Record {
    /// When the machine had played its role, or the wrong answer that stopped it.
    pub end: Option<Result<Instant, String>>,
    /// The steps at which firmware gave up for good.
    pub power_cycles: Vec<&'static str>,
    /// The steps after which the boot script started over.
    pub script_retries: Vec<&'static str>,
}

pub struct Firmware {
    pub machine: Machine,
    pub nic: Nic,
    pub record: RefCell<Record>,
    files: Arc<BootFiles>,
    random: RefCell<fastrand::Rng>,
}

impl Firmware {
    pub fn new(machine: Machine, files: Arc<BootFiles>, mut random: fastrand::Rng) -> Self {
        let nic = Nic::new(machine.mac(), random.u64(..));
        Self { machine, nic, record: RefCell::default(), files, random: RefCell::new(random) }
    }

    /// Ends when the machine leaves the network. A power cycle takes no time here, and minutes in a rack.
    pub async fn run(&self) {
        let mut http = http::Client::new(self);
        let end = loop {
            match self.boot(&mut http).await {
                Ok(()) => break Ok(Instant::now()),
                Err(Failure::Wrong(answer)) => break Err(answer),
                Err(Failure::GaveUp(step)) => self.record.borrow_mut().power_cycles.push(step),
            }
        };
        self.record.borrow_mut().end = Some(end);
        http.close().await;
    }

    async fn boot(&self, http: &mut http::Client<'_>) -> Outcome {
        if self.machine.role == Role::TakesLease {
            let lease = dhcp::HASTY.acquire(self).await?;
            return expect_equal("an unknown machine's boot file", lease.boot_file.as_str(), "");
        }
        let lease = dhcp::UEFI.acquire(self).await?;
        tftp::fetch_loader(self, &lease).await?;

        let lease = dhcp::IPXE.acquire(self).await?;
        let script = http.fetch_text(&lease.boot_file).await?;
        let mut outcome = self.follow_script(&script, &lease, http).await;
        while let Err(Failure::GaveUp(step)) = outcome {
            self.record.borrow_mut().script_retries.push(step);
            self.nic.sleep(SCRIPT_PAUSE).await;
            outcome = async {
                let lease = dhcp::IPXE.acquire(self).await?;
                let script = http.fetch_text(&lease.boot_file).await?;
                self.follow_script(&script, &lease, http).await
            }
            .await;
        }
        outcome
    }

    async fn follow_script(&self, script: &str, lease: &Lease, http: &mut http::Client<'_>) -> Outcome {
        expect_equal("the script's first line", script.lines().next(), Some("#!ipxe"))?;
        let (kernel_url, command_line) = image_line(script, "kernel --timeout=30000 --name kernel ")?;
        let (initrd_url, _) = image_line(script, "initrd --timeout=30000 --name initrd0 ")?;
        let name = self.machine.name();
        expect_equal("the command line", command_line, &format!("initrd=initrd0 host={name}"))?;

        dns::check_own_name(self, lease).await?;
        http.fetch_image(kernel_url, &self.files.kernel).await?;
        http.fetch_image(initrd_url, &self.files.initrd).await
    }

    /// Never returns if the machine's role is to stop here.
    async fn pass(&self, stage: Stage) {
        if [Role::Stalls(stage), Role::Vanishes(stage)].contains(&self.machine.role) {
            self.record.borrow_mut().end = Some(Ok(Instant::now()));
            std::future::pending().await
        }
    }
}

/// The URL and the arguments of the line that starts with `command`.
fn image_line<'a>(script: &'a str, command: &str) -> Outcome<(&'a str, &'a str)> {
    let words = script
        .lines()
        .find_map(|line| line.strip_prefix(command)?.strip_suffix(" || goto retry"))
        .ok_or_else(|| Failure::Wrong(format!("no `{command}` in the script:\n{script}")))?;
    Ok(words.split_once(' ').unwrap_or((words, "")))
}
