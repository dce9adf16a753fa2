//! Switching one node, by Redfish or else by IPMI.
//!
//! A cycle is always off, a wait until it is, and on. Not every BMC has a restart, some hang on theirs, and only a
//! command that names a state can be sent again when its answer is lost.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rackboot_contract::api::{BmcState, BootSource, Power, PowerCommand};
use rackboot_contract::model::Mac;
use tokio::time::sleep;

use super::redfish::Host;
use super::target::Target;
use super::{Failure, contact, ipmi};
use crate::serve::Shared;

const SWITCH_PATIENCE: Duration = Duration::from_secs(60);
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A BMC may falter while its machine changes state.
const MAX_FAILED_POLLS: u32 = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Press {
    On,
    Off,
    Shutdown,
}

/// When the next node of a command has its turn.
pub(super) struct Stagger(Mutex<Instant>);

impl Stagger {
    pub fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    pub async fn await_turn(&self, gap_ms: u16) {
        let turn = {
            let mut next = self.0.lock();
            let turn = Instant::now().max(*next);
            *next = turn + Duration::from_millis(gap_ms.into());
            turn
        };
        tokio::time::sleep_until(turn.into()).await;
    }
}

/// What is to be done to which machine of a BMC.
pub(super) struct Switching<'a> {
    pub power: Power,
    pub macs: &'a [Mac],
    pub boots_by_bios: bool,
    pub stagger: &'a Stagger,
}

enum Switch<'a> {
    Redfish(Host<'a>),
    Ipmi(&'a Shared, &'a Target),
}

impl Switch<'_> {
    async fn state(&self) -> Result<String, Failure> {
        match self {
            Self::Redfish(host) => host.state().await,
            Self::Ipmi(shared, target) => {
                let printed = ipmi::run(shared, target, &["chassis", "power", "status"]).await?;
                let state = printed.lines().find_map(|line| line.strip_prefix("Chassis Power is "));
                state
                    .map(|state| state.trim().into())
                    .ok_or_else(|| Failure::new("ipmitool gives no power state"))
            }
        }
    }

    async fn boot_once_from(&self, source: BootSource, by_bios: bool) -> Result<(), Failure> {
        match self {
            Self::Redfish(host) => host.boot_once_from(source).await,
            Self::Ipmi(shared, target) => {
                let device = if source == BootSource::Network { "pxe" } else { "disk" };
                let arguments = ["chassis", "bootdev", device, "options=efiboot"];
                ipmi::run(shared, target, &arguments[..if by_bios { 3 } else { 4 }]).await.map(drop)
            }
        }
    }

    /// Returns once the machine is in that state.
    async fn press(&self, press: Press) -> Result<(), Failure> {
        let wanted = if press == Press::On { "on" } else { "off" };
        let pressed = match self {
            Self::Redfish(host) => host.press(press).await,
            Self::Ipmi(shared, target) => {
                let word = if press == Press::Shutdown { "soft" } else { wanted };
                ipmi::run(shared, target, &["chassis", "power", word]).await.map(drop)
            }
        };
        let (began, patience) =
            (Instant::now(), if press == Press::Shutdown { SHUTDOWN_PATIENCE } else { SWITCH_PATIENCE });
        let mut failed_polls = 0;
        loop {
            match self.state().await {
                Ok(state) if state == wanted => return Ok(()),
                // A BMC may refuse a command because it has just carried it out.
                _ if pressed.is_err() => return pressed,
                Ok(_) if began.elapsed() < patience => sleep(POLL_INTERVAL).await,
                Ok(state) => {
                    return Err(Failure::new(format!("it is still {state} after {} s", patience.as_secs())));
                }
                Err(failure) if failure.state == BmcState::Failing && failed_polls < MAX_FAILED_POLLS => {
                    failed_polls += 1;
                    sleep(POLL_INTERVAL).await;
                }
                Err(failure) => {
                    return Err(Failure {
                        message: format!("it was told to go {wanted}, but then {}", failure.message),
                        ..failure
                    });
                }
            }
        }
    }
}

impl Switching<'_> {
    async fn through(&self, switch: &Switch<'_>, state: String) -> Result<String, Failure> {
        let Power { command, boot, stagger_ms } = self.power;
        if let Some(source) = boot {
            switch.boot_once_from(source, self.boots_by_bios).await?;
        }
        match (command, &*state) {
            (PowerCommand::Status, _) => return Ok(state),
            (PowerCommand::On, "on") | (PowerCommand::Off | PowerCommand::Shutdown, "off") => {
                let next = boot.map(|source| format!("; its next boot is from the {source}"));
                return Ok(format!("{state} already{}", next.unwrap_or_default()));
            }
            (PowerCommand::Off, _) => return switch.press(Press::Off).await.map(|()| "off".into()),
            (PowerCommand::Shutdown, _) => return switch.press(Press::Shutdown).await.map(|()| "off".into()),
            (PowerCommand::On, _) | (PowerCommand::Cycle, "off") => {}
            (PowerCommand::Cycle, _) => {
                switch.press(Press::Off).await?;
                sleep(if let Switch::Redfish(host) = switch { host.rest() } else { POLL_INTERVAL }).await;
            }
        }
        self.stagger.await_turn(stagger_ms).await;
        switch.press(Press::On).await?;
        Ok(if command == PowerCommand::Cycle { "cycled" } else { "on" }.into())
    }

    /// Returns a word for what the machine is now, or what was done to it.
    pub async fn run(&self, shared: &Arc<Shared>, target: &Target) -> Result<String, Failure> {
        match contact::connect(shared, target).await? {
            Ok(client) => {
                let work = async {
                    let switch = Switch::Redfish(Host::find(&client, self.macs).await?);
                    self.through(&switch, switch.state().await?).await
                };
                shared.bmcs.closing_after(&client, Box::pin(work)).await
            }
            Err(lack) => {
                let switch = Switch::Ipmi(shared, target);
                let state = switch.state().await.map_err(|failure| match failure.state {
                    BmcState::Refused => failure,
                    _ => Failure::new(format!("{}; {}", lack.message, failure.message)),
                })?;
                Box::pin(self.through(&switch, state)).await
            }
        }
    }
}
