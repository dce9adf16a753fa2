//! Changes to some fields of an object.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{
    Architecture, BootFile, FileSet, Firmware, Interface, Ipv4, Ipv6, Key, Loader, LocalBoot, Mac, Name,
    Node, Profile, SwitchPort,
};
use crate::selector::Selector;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a patch whose unset fields are left out of its JSON.
macro_rules! patch {
    ($(#[$about:meta])* $name:ident { $($(#[$field_about:meta])* $field:ident: $kind:ty,)+ }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_about])* #[serde(skip_serializing_if = "is_default")] pub $field: $kind,)+
        }
    };
}

patch!(NodePatch {
    name: Option<Name>,
    /// Which interface `mac`, `ip` and `ipv6` are for. The default is the first.
    interface: Option<Name>,
    mac: Option<Mac>,
    #[schema(value_type = Option<Ipv4>)]
    ip: Option<Ipv4Addr>,
    #[schema(value_type = Option<Ipv6>)]
    ipv6: Option<Ipv6Addr>,
    bmc_mac: Option<Mac>,
    #[schema(value_type = Option<Ipv4>)]
    bmc_ip: Option<Ipv4Addr>,
    bmc_name: Option<Name>,
    bmc_switch_port: Option<SwitchPort>,
    switch_port: Option<SwitchPort>,
    serial: Option<String>,
    /// Replaces the whole list, unless it is empty.
    interfaces: Vec<Interface>,
    profile: Option<Name>,
    firmware: Option<Firmware>,
    loader: Option<Loader>,
    local_boot: Option<LocalBoot>,
    aliases: Vec<Name>,
    labels: BTreeMap<Key, String>,
    vars: BTreeMap<Key, String>,
    /// Fields to clear first, such as `profile` or `labels.rack`.
    unset: Vec<String>,
});

patch!(ProfilePatch {
    /// Which architecture `kernel`, `initrds` and `files` are for. The default is that of the profile's own kernel.
    arch: Option<Architecture>,
    /// What the header of `kernel` says that it runs on, if the caller has read that.
    kernel_arch: Option<Architecture>,
    kernel: Option<BootFile>,
    /// Replaces the whole list, unless it is empty.
    initrds: Vec<BootFile>,
    files: BTreeMap<Key, BootFile>,
    loader: Option<Loader>,
    cmdline: Option<String>,
    select: Option<Selector>,
    priority: Option<i32>,
    templates: BTreeMap<Key, String>,
    /// Marks it as an installer, for good.
    install: bool,
    /// Fields to clear first: `initrds`, `select`, `loader`, `arch`, `files.NAME`, `templates.NAME` or
    /// `architectures.NAME`.
    unset: Vec<String>,
});

fn update<T: Clone>(field: &mut Option<T>, value: &Option<T>) {
    if value.is_some() {
        field.clone_from(value);
    }
}

impl NodePatch {
    pub fn apply(&self, node: &mut Node) -> Result<(), String> {
        for field in &self.unset {
            self.clear(field, node)?;
        }
        if let Some(name) = &self.name {
            node.name = name.clone();
        }
        if !self.interfaces.is_empty() {
            node.interfaces.clone_from(&self.interfaces);
        }
        if self.mac.is_some() || self.ip.is_some() || self.ipv6.is_some() {
            let interface = self.interface_of(node);
            update(&mut interface.mac, &self.mac);
            update(&mut interface.ip, &self.ip);
            update(&mut interface.ipv6, &self.ipv6);
        }
        if self.bmc_mac.is_some() || self.bmc_ip.is_some() || self.bmc_switch_port.is_some() {
            let bmc = node.bmc.get_or_insert_default();
            update(&mut bmc.name, &self.bmc_name);
            update(&mut bmc.mac, &self.bmc_mac);
            update(&mut bmc.ip, &self.bmc_ip);
            update(&mut bmc.switch_port, &self.bmc_switch_port);
            bmc.unapproved &= self.bmc_mac.is_none();
        }
        update(&mut node.switch_port, &self.switch_port);
        update(&mut node.serial, &self.serial);
        update(&mut node.profile, &self.profile);
        update(&mut node.firmware, &self.firmware);
        update(&mut node.loader, &self.loader);
        update(&mut node.local_boot, &self.local_boot);
        for alias in &self.aliases {
            if !node.aliases.contains(alias) {
                node.aliases.push(alias.clone());
            }
        }
        node.labels.extend(self.labels.clone());
        node.vars.extend(self.vars.clone());
        Ok(())
    }

    fn interface_of<'a>(&self, node: &'a mut Node) -> &'a mut Interface {
        let found =
            node.interfaces.iter().position(|other| self.interface.is_none() || other.name == self.interface);
        let position = found.unwrap_or_else(|| {
            // A push alone makes room for four, and an import holds all its nodes unpacked.
            node.interfaces.reserve_exact(1);
            node.interfaces.push(Interface { name: self.interface.clone(), ..Interface::default() });
            node.interfaces.len() - 1
        });
        &mut node.interfaces[position]
    }

    fn clear(&self, field: &str, node: &mut Node) -> Result<(), String> {
        match field.split_once('.').unwrap_or((field, "")) {
            ("mac", "") => self.interface_of(node).mac = None,
            ("ip", "") => self.interface_of(node).ip = None,
            ("ipv6", "") => self.interface_of(node).ipv6 = None,
            ("bmc", "") => node.bmc = None,
            ("switch_port" | "switch-port", "") => node.switch_port = None,
            ("serial", "") => node.serial = None,
            ("profile", "") => node.profile = None,
            ("firmware", "") => node.firmware = None,
            ("loader", "") => node.loader = None,
            ("local_boot" | "local-boot", "") => node.local_boot = None,
            ("aliases", name) if !name.is_empty() => node.aliases.retain(|alias| **alias != *name),
            ("labels", key) if !key.is_empty() => drop(node.labels.remove(key)),
            ("vars", key) if !key.is_empty() => drop(node.vars.remove(key)),
            ("interfaces", name) if !name.is_empty() => {
                node.interfaces.retain(|other| other.name.as_deref() != Some(name))
            }
            _ => {
                return Err(format!(
                    "cannot unset {field:?}; the fields are mac, ip, ipv6, bmc, switch_port, serial, profile, \
                     firmware, loader, local_boot, aliases.NAME, labels.KEY, vars.KEY and interfaces.NAME"
                ));
            }
        }
        Ok(())
    }
}

impl ProfilePatch {
    pub fn apply(mut self, name: Name, current: Option<&Profile>) -> Result<Profile, String> {
        let mut profile = match (current, &self.kernel) {
            (Some(current), _) => current.clone(),
            (None, Some(kernel)) => {
                Profile { arch: self.arch.or(self.kernel_arch), ..Profile::of_kernel(name, kernel.clone()) }
            }
            (None, None) => return Err("it does not exist yet, so it needs a kernel".into()),
        };
        let set = self.choose_set(&mut profile)?;
        for field in &self.unset {
            clear(&mut profile, set, field)?;
        }
        let (kernel, initrds, files) = files_of(&mut profile, set);
        if let Some(given) = self.kernel.take() {
            *kernel = given;
        }
        if !self.initrds.is_empty() {
            *initrds = self.initrds;
        }
        files.extend(self.files);
        profile.templates.extend(self.templates);
        profile.install |= self.install;
        profile.loader = self.loader.or(profile.loader);
        profile.cmdline = self.cmdline.unwrap_or(profile.cmdline);
        profile.select = self.select.or(profile.select);
        profile.priority = self.priority.unwrap_or(profile.priority);
        Ok(profile)
    }

    /// The set that the patch is for, which is added if it is new.
    fn choose_set(&self, profile: &mut Profile) -> Result<Option<Architecture>, String> {
        let (own, name) = (profile.architecture_of(None), &profile.name);
        let architecture = match (self.arch, self.kernel_arch) {
            (Some(named), Some(found)) if named != found => {
                return Err(format!("that kernel is for {found}, not {named}"));
            }
            (Some(named), _) => named,
            (None, Some(found)) if profile.set_for(found).is_some() => found,
            (None, found) => {
                profile.arch = profile.arch.map(|old| found.unwrap_or(old));
                return Ok(None);
            }
        };
        let has_files = self.kernel.is_some() || !self.initrds.is_empty() || !self.files.is_empty();
        let lacks_initrd = self.initrds.is_empty()
            && !profile.initrds.is_empty()
            && !self.unset.iter().any(|field| field.starts_with("initrd"));
        let hint = own.map_or(
            format!(
                "; if its own files are, say so with `rackboot profile set {name} --arch {architecture}`"
            ),
            |_| String::new(),
        );
        match &self.kernel {
            _ if own == Some(architecture) || profile.set_for(architecture).is_some() => {}
            Some(kernel) if !lacks_initrd => {
                let set = FileSet { kernel: kernel.clone(), initrds: Vec::new(), files: BTreeMap::new() };
                profile.architectures.insert(architecture, set);
            }
            None if own.is_none() && !has_files => profile.arch = Some(architecture),
            _ => {
                return Err(format!(
                    "it has no files that are said to be for {architecture}, so it needs a kernel, and an initrd or `--unset initrds`{hint}"
                ));
            }
        }
        Ok(profile.set_for(architecture))
    }
}

fn files_of(
    profile: &mut Profile,
    set: Option<Architecture>,
) -> (&mut BootFile, &mut Vec<BootFile>, &mut BTreeMap<Key, BootFile>) {
    match set.and_then(|architecture| profile.architectures.get_mut(&architecture)) {
        Some(FileSet { kernel, initrds, files }) => (kernel, initrds, files),
        None => (&mut profile.kernel, &mut profile.initrds, &mut profile.files),
    }
}

fn clear(profile: &mut Profile, set: Option<Architecture>, field: &str) -> Result<(), String> {
    match field.split_once('.').unwrap_or((field, "")) {
        ("initrd" | "initrds", "") => files_of(profile, set).1.clear(),
        ("select", "") => profile.select = None,
        ("loader", "") => profile.loader = None,
        ("arch", "") => profile.arch = None,
        ("files", name) if !name.is_empty() => drop(files_of(profile, set).2.remove(name)),
        ("templates" | "template", name) if !name.is_empty() => drop(profile.templates.remove(name)),
        ("architectures", name) if let Ok(named) = name.parse() => {
            if set == Some(named) || profile.architecture_of(None) == Some(named) {
                return Err(format!("it cannot do without its files for {named}"));
            }
            profile.arch = profile.architecture_of(None);
            profile.architectures.remove(&named);
        }
        ("install", "") => profile.install = false,
        _ => {
            return Err(format!(
                "cannot unset {field:?}; the fields are initrds, select, loader, arch, files.NAME, templates.NAME, \
                 architectures.x86_64 and architectures.arm64"
            ));
        }
    }
    Ok(())
}
