//! Which loaders are installed, and which one a node gets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rackboot_contract::intent::Intent;
use rackboot_contract::inventory::NodeRef;
use rackboot_contract::model::{Firmware, Loader};
use rackboot_contract::template::signed_loader;
use serde::Serialize;

use crate::config::Config;

pub(crate) const LOADER_FOLDER: &str = "ipxe/";
pub(crate) const OPENCHAMI_LOADER: &str = "ipxe-x86_64.efi";

/// File names, best first. The builds that use the firmware's own driver come first, because a native driver resets
/// the NIC, and a switch may then block the port for a minute.
const IPXE_NAMES: [(Firmware, &[&str]); 4] = [
    (Firmware::Bios, &["undionly.kpxe", "ipxe.pxe"]),
    (Firmware::UefiX64, &["snponly.efi", "ipxe-amd64.efi", OPENCHAMI_LOADER, "ipxe.efi"]),
    (Firmware::UefiIa32, &["snponly-i386.efi", "ipxe-i386.efi"]),
    (Firmware::UefiArm64, &["snponly-arm64.efi", "ipxe-arm64.efi"]),
];

/// The signed loaders of one architecture. Each pair is shim and then GRUB.
pub struct Signed {
    pub firmware: Firmware,
    /// In a folder, and on the wire.
    pub names: [&'static str; 2],
    /// In Debian's packages, without the leading slash.
    pub packaged: [&'static str; 2],
}

impl Signed {
    pub const ALL: [Self; 2] = [
        Self {
            firmware: Firmware::UefiX64,
            names: ["shimx64.efi", "grubx64.efi"],
            packaged: [
                "usr/lib/shim/shimx64.efi.signed",
                "usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed",
            ],
        },
        Self {
            firmware: Firmware::UefiArm64,
            names: ["shimaa64.efi", "grubaa64.efi"],
            packaged: [
                "usr/lib/shim/shimaa64.efi.signed",
                "usr/lib/grub/arm64-efi-signed/grubnetaa64.efi.signed",
            ],
        },
    ];

    /// None for firmware that has no Secure Boot to speak of.
    pub(crate) fn of(firmware: Firmware) -> Option<&'static Self> {
        Self::ALL.iter().find(|signed| signed.firmware == firmware)
    }
}

/// The folder of a node's shim and GRUB, unless it boots by iPXE. On the way to its own disk it keeps the loader of
/// its installer or of the profile that selects it, since its firmware may take no other.
pub fn signed_loader_of<'a>(intent: &'a Intent, node: NodeRef<'a>) -> Option<&'a str> {
    let installer = || intent.live_profile(&intent.installs.get(&node.id())?.profile);
    signed_loader(
        node,
        intent
            .resolve(node)
            .assigned()
            .or_else(installer)
            .or_else(|| intent.selecting(node).next())
            .map(|live| &live.revision),
    )
}

pub(crate) fn is_loader_path(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    path.starts_with(LOADER_FOLDER) || Signed::ALL.iter().any(|signed| signed.names.contains(&name))
}

/// One way from firmware to a kernel.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Chain {
    pub loader: String,
    pub firmware: Firmware,
    /// Empty unless all are installed.
    pub files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Loaders {
    ipxe: BTreeMap<Firmware, (&'static str, PathBuf)>,
    signed: BTreeMap<String, BTreeMap<Firmware, [PathBuf; 2]>>,
}

impl Loaders {
    /// `folders` are the names in `extra_loader_dir`.
    pub fn find(
        config: &Config,
        folders: impl IntoIterator<Item = String>,
        exists: impl Fn(&Path) -> bool,
    ) -> Self {
        let best = |(firmware, names): (Firmware, &[&'static str])| {
            let places = [&config.extra_loader_dir, &config.loader_dir].into_iter();
            let mut files =
                places.flat_map(|folder| names.iter().map(move |name| (*name, folder.join(name))));
            Some((firmware, files.find(|(_, file)| exists(file))?))
        };
        let pairs = |folder: &str| {
            let pair = |signed: &Signed| {
                // A shim trusts only its own maker's GRUB, so the two never come from different places.
                let own = signed.names.map(|name| config.extra_loader_dir.join(folder).join(name));
                let is_replaced = folder != Loader::SHIM || own.iter().any(|file| exists(file));
                let files =
                    if is_replaced { own } else { signed.packaged.map(|file| Path::new("/").join(file)) };
                files.iter().all(|file| exists(file)).then_some((signed.firmware, files))
            };
            Signed::ALL.iter().filter_map(pair).collect()
        };
        let is_signed = |name: &String| {
            name.parse().is_ok_and(|loader: Loader| loader.is_signed() && loader.as_str() == name)
        };
        let folders = folders.into_iter().filter(is_signed).chain([Loader::SHIM.into()]);
        Self {
            ipxe: IPXE_NAMES.into_iter().filter_map(best).collect(),
            signed: folders.map(|folder| (folder.clone(), pairs(&folder))).collect(),
        }
    }

    pub(crate) fn ipxe_name(&self, firmware: Firmware) -> Option<&'static str> {
        self.ipxe.get(&firmware).map(|(name, _)| *name)
    }

    pub(crate) fn ipxe_file(&self, wanted: &str) -> Option<&Path> {
        self.ipxe.values().find(|(name, _)| *name == wanted).map(|(_, file)| &**file)
    }

    pub(crate) fn signed(&self, folder: &str, firmware: Firmware) -> Option<&[PathBuf; 2]> {
        self.signed.get(folder)?.get(&firmware)
    }

    /// Whether firmware of this kind, or of any if that is not known, can be sent iPXE or the `signed` loaders.
    pub fn check(&self, firmware: Option<Firmware>, signed: Option<&str>) -> Result<(), String> {
        let fits = |kind: &Firmware| firmware.is_none_or(|wanted| wanted == *kind);
        let (is_there, what) = match signed.filter(|_| firmware.is_none_or(|kind| Signed::of(kind).is_some()))
        {
            Some(folder) => (self.signed.get(folder).is_some_and(|pairs| pairs.keys().any(fits)), folder),
            None => (self.ipxe.keys().any(fits), "iPXE"),
        };
        let kind = || firmware.map(|firmware| format!(" for {firmware}")).unwrap_or_default();
        is_there
            .then_some(())
            .ok_or_else(|| format!("there is no {what} loader{}; see `rackboot check`", kind()))
    }

    pub fn chains(&self) -> Vec<Chain> {
        let of_ipxe = IPXE_NAMES.iter().map(|&(firmware, _)| Chain {
            loader: Loader::IPXE.into(),
            firmware,
            files: self.ipxe.get(&firmware).map(|(_, file)| file.clone()).into_iter().collect(),
        });
        let signed = self.signed.iter().flat_map(|(folder, pairs)| {
            Signed::ALL.iter().map(|&Signed { firmware, .. }| Chain {
                loader: folder.clone(),
                firmware,
                files: pairs.get(&firmware).into_iter().flatten().cloned().collect(),
            })
        });
        of_ipxe.chain(signed).collect()
    }

    /// Whether `name` is that of an iPXE build for firmware that has none yet.
    pub fn lacks_ipxe(&self, name: &str) -> bool {
        IPXE_NAMES.iter().any(|(firmware, names)| names.contains(&name) && !self.ipxe.contains_key(firmware))
    }
}
