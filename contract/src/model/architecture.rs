use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Firmware;

/// What a kernel runs on.
// Stored by position, so variants are only ever appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub enum Architecture {
    #[serde(rename = "x86_64", alias = "amd64", alias = "x86-64")]
    X86_64,
    #[serde(rename = "arm64", alias = "aarch64")]
    Arm64,
}

crate::text_as_in_serde!(Architecture);

impl Architecture {
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Arm64];
    /// How much of a file [`Architecture::of_kernel`] reads.
    pub const HEAD_LEN: usize = 1024;

    /// By the start of a Linux image, a UEFI program or an ELF file.
    pub fn of_kernel(head: &[u8]) -> Option<Self> {
        let has = |at: usize, mark: &[u8]| head.get(at..).is_some_and(|rest| rest.starts_with(mark));
        let number = |at: usize| Some(u16::from_le_bytes(*head.get(at..)?.first_chunk()?));
        let pe_machine = || {
            let header = usize::from(number(0x3c)?);
            number(header + 4).filter(|_| has(0, b"MZ") && has(header, b"PE\0\0"))
        };
        match (pe_machine(), number(18).filter(|_| has(0, b"\x7fELF"))) {
            (Some(0x8664), _) | (_, Some(62)) => Some(Self::X86_64),
            (Some(0xaa64), _) | (_, Some(183)) => Some(Self::Arm64),
            _ if has(0x202, b"HdrS") => Some(Self::X86_64),
            _ => has(0x38, b"ARM\x64").then_some(Self::Arm64),
        }
    }
}

impl From<Firmware> for Architecture {
    fn from(firmware: Firmware) -> Self {
        if firmware == Firmware::UefiArm64 { Self::Arm64 } else { Self::X86_64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_known_by_its_head() {
        let of = |marks: &[(usize, &[u8])]| {
            let mut head = [0; Architecture::HEAD_LEN];
            marks.iter().for_each(|(at, mark)| head[*at..][..mark.len()].copy_from_slice(mark));
            Architecture::of_kernel(&head).map(|found| found.to_string())
        };
        let pe = |machine| of(&[(0, b"MZ"), (0x3c, &[0x80]), (0x80, b"PE"), (0x84, machine)]);
        let x86 = [of(&[(0x202, b"HdrS")]), pe(b"\x64\x86"), of(&[(0, b"\x7fELF"), (18, &[62])])];
        let arm = [of(&[(0x38, b"ARMd")]), pe(b"\x64\xaa"), of(&[(0, b"\x7fELF"), (18, &[183])])];
        assert_eq!(x86.map(Option::unwrap), ["x86_64"; 3]);
        assert_eq!(arm.map(Option::unwrap), ["arm64"; 3]);
        assert_eq!([of(&[]), pe(b"\x64\x50"), of(&[(0, b"MZ"), (0x3c, &[0xff, 0xff])])], [None, None, None]);
        assert_eq!(Architecture::of_kernel(b"MZ"), None);
    }
}
