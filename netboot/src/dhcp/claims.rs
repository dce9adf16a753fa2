//! What a client says of itself, and which boot file follows from that.

use rackboot_contract::model::Firmware;

use super::v4::walk;
use crate::boot::{Loaders, Signed};
use crate::config::Class;
use crate::event::BootOffer;

/// Sub-options of option 175 by which iPXE names its features.
const FEATURE_HTTP: u8 = 19;
const FEATURE_BZIMAGE: u8 = 24;
const FEATURE_EFI: u8 = 36;

/// Firmware that retries may fetch a loader twice; a third time in a row is a loop.
const LOOP_LENGTH: u8 = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Claims<'a> {
    pub vendor_class: Option<&'a [u8]>,
    pub user_class: Option<&'a [u8]>,
    /// Two bytes for each.
    pub architectures: Option<&'a [u8]>,
    /// Only DHCPv4 has a place for them.
    pub ipxe_features: Option<&'a [u8]>,
    pub is_ipv6: bool,
}

/// What the operator has chosen for a node.
#[derive(Clone, Copy, Default)]
pub(super) struct Choice<'a> {
    pub firmware: Option<Firmware>,
    /// The folder of its shim and GRUB.
    pub signed: Option<&'a str>,
}

fn starts_like(bytes: &[u8], start: &str) -> bool {
    bytes.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
}

impl Claims<'_> {
    fn vendor_class(&self) -> &[u8] {
        self.vendor_class.unwrap_or_default()
    }

    /// As far as the vendor class and the user class go. The latter is bare text, or has a length in front (RFC 3004).
    pub fn fit(&self, class: &Class) -> bool {
        let user_class = self.user_class.unwrap_or_default();
        let in_user_class = |start: &str| {
            starts_like(user_class, start) || starts_like(user_class.get(1..).unwrap_or_default(), start)
        };
        class.vendor_class.as_deref().is_none_or(|start| starts_like(self.vendor_class(), start))
            && class.user_class.as_deref().is_none_or(in_user_class)
    }

    pub fn is_ipxe(&self) -> bool {
        self.user_class.is_some_and(|class| class.windows(4).any(|word| word == b"iPXE"))
            || self.ipxe_features.is_some()
    }

    pub fn wants_to_boot(&self) -> bool {
        let class = self.vendor_class();
        class.starts_with(b"PXEClient")
            || class.starts_with(b"HTTPClient")
            || self.architectures.is_some()
            || self.is_ipxe()
    }

    fn can_run_our_script(&self) -> bool {
        let has = |feature| walk(self.ipxe_features.unwrap_or_default()).any(|(code, _)| code == feature);
        self.is_ipv6 || (has(FEATURE_HTTP) && (has(FEATURE_BZIMAGE) || has(FEATURE_EFI)))
    }

    /// The first architecture that we support, and whether it boots over HTTP; or else the first that was named.
    pub fn architecture(&self) -> Result<(Firmware, bool), u16> {
        let listed = self.architectures.unwrap_or_default().as_chunks().0;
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

    pub fn is_over_http(&self) -> bool {
        self.vendor_class().starts_with(b"HTTPClient")
            || self.architecture().is_ok_and(|(_, over_http)| over_http)
    }

    /// The boot file for a machine that wants one, and has fetched iPXE `chainloads` times in a row.
    pub fn boot_offer(&self, choice: Choice<'_>, loaders: &Loaders, chainloads: u8) -> BootOffer {
        let (stated, over_http) = (self.architecture(), self.is_over_http());
        let firmware = choice.firmware.map_or(stated.map(|(firmware, _)| firmware), Ok);
        match (firmware, choice.signed) {
            // Also to iPXE, which could start no kernel that only shim trusts.
            (Ok(firmware), Some(folder)) if Signed::of(firmware).is_some() => {
                match loaders.signed(folder, firmware) {
                    None => BootOffer::ShimMissing(firmware),
                    Some(_) if over_http => BootOffer::HttpShim(firmware),
                    Some(_) => BootOffer::TftpShim(firmware),
                }
            }
            // An iPXE in a ROM may lack what our script needs, so it loads ours, but only once.
            _ if self.is_ipxe() && (chainloads > 0 || self.can_run_our_script()) => BootOffer::Script,
            _ if chainloads >= LOOP_LENGTH && !over_http => BootOffer::ScriptAfterLoop,
            (Err(number), _) => BootOffer::UnsupportedArchitecture(number),
            (Ok(firmware), _) if loaders.ipxe_name(firmware).is_none() => BootOffer::LoaderMissing(firmware),
            (Ok(firmware), _) if over_http => BootOffer::HttpLoader(firmware),
            (Ok(firmware), _) => BootOffer::TftpLoader(firmware),
        }
    }
}
