//! Which boot file a client is offered.

use rackboot_contract::model::Firmware;

use super::options::{code, walk};
use super::request::Request;
use crate::boot::Loaders;
use crate::event::BootOffer;

/// Sub-options of option 175 by which iPXE names its features.
const FEATURE_HTTP: u8 = 19;
const FEATURE_BZIMAGE: u8 = 24;
const FEATURE_EFI: u8 = 36;

/// Firmware that retries may fetch a loader twice; a third time in a row is a loop.
const LOOP_LENGTH: u8 = 3;

impl Request<'_> {
    fn vendor_class(&self) -> &[u8] {
        self.option(code::VENDOR_CLASS).unwrap_or_default()
    }

    pub fn is_ipxe(&self) -> bool {
        // The user class is bare text from iPXE, and has a length in front by RFC 3004.
        let in_user_class =
            self.option(code::USER_CLASS).is_some_and(|class| class.windows(4).any(|word| word == b"iPXE"));
        in_user_class || self.option(code::IPXE).is_some()
    }

    pub fn wants_to_boot(&self) -> bool {
        let class = self.vendor_class();
        class.starts_with(b"PXEClient")
            || class.starts_with(b"HTTPClient")
            || self.option(code::ARCHITECTURE).is_some()
            || self.is_ipxe()
    }

    fn can_run_our_script(&self) -> bool {
        let has =
            |feature| walk(self.option(code::IPXE).unwrap_or_default()).any(|(code, _)| code == feature);
        has(FEATURE_HTTP) && (has(FEATURE_BZIMAGE) || has(FEATURE_EFI))
    }

    /// The first architecture that we support, and whether it boots over HTTP; or else the first that was named.
    pub fn architecture(&self) -> Result<(Firmware, bool), u16> {
        let listed = self.option(code::ARCHITECTURE).unwrap_or_default().as_chunks().0;
        let in_class =
            || str::from_utf8(self.vendor_class().split(|&byte| byte == b':').nth(2)?).ok()?.parse().ok();
        // A ROM so old that it names no architecture is a BIOS.
        let first = listed.first().map(|&number| u16::from_be_bytes(number)).or_else(in_class).unwrap_or(0);
        let mut numbers = [first].into_iter().chain(listed.iter().map(|&number| u16::from_be_bytes(number)));
        let supported = numbers.find_map(|number| match number {
            0 => Some((Firmware::Bios, false)),
            6 | 15 => Some((Firmware::UefiIa32, number == 15)),
            // RFC 4578 has 7 and 9 the wrong way round, and firmware uses both.
            7 | 9 | 16 => Some((Firmware::UefiX64, number == 16)),
            11 | 19 => Some((Firmware::UefiArm64, number == 19)),
            _ => None,
        });
        supported.ok_or(first)
    }

    /// The boot file for a node that has fetched `chainloads` loaders in a row.
    pub fn boot_offer(
        &self,
        firmware_override: Option<Firmware>,
        loaders: &Loaders,
        chainloads: u8,
    ) -> BootOffer {
        if !self.wants_to_boot() {
            return BootOffer::NotAsked;
        }
        // An iPXE in a ROM may lack what our script needs, so it loads ours, but only once.
        if self.is_ipxe() && (chainloads > 0 || self.can_run_our_script()) {
            return BootOffer::Script;
        }
        let stated = self.architecture();
        let over_http =
            self.vendor_class().starts_with(b"HTTPClient") || stated.is_ok_and(|(_, over_http)| over_http);
        if chainloads >= LOOP_LENGTH && !over_http {
            return BootOffer::ScriptAfterLoop;
        }
        match firmware_override.map_or(stated.map(|(firmware, _)| firmware), Ok) {
            Err(number) => BootOffer::UnsupportedArchitecture(number),
            Ok(firmware) if loaders.name_for(firmware).is_none() => BootOffer::LoaderMissing(firmware),
            Ok(firmware) if over_http => BootOffer::HttpLoader(firmware),
            Ok(firmware) => BootOffer::TftpLoader(firmware),
        }
    }
}
