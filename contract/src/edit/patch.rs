//! Changes to some fields of an object.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{
    BootFile, Firmware, Interface, Ipv4, Ipv6, Key, LocalBoot, Mac, Name, Node, Profile, SwitchPort,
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
    local_boot: Option<LocalBoot>,
    aliases: Vec<Name>,
    labels: BTreeMap<Key, String>,
    vars: BTreeMap<Key, String>,
    /// Fields to clear first, such as `profile` or `labels.rack`.
    unset: Vec<String>,
});

patch!(ProfilePatch {
    kernel: Option<BootFile>,
    /// Replaces the whole list, unless it is empty.
    initrds: Vec<BootFile>,
    files: BTreeMap<Key, BootFile>,
    cmdline: Option<String>,
    select: Option<Selector>,
    priority: Option<i32>,
    templates: BTreeMap<Key, String>,
    /// Marks it as an installer, for good.
    install: bool,
    /// Fields to clear first: `initrds`, `select`, `files.NAME` or `templates.NAME`.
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
                     firmware, local_boot, aliases.NAME, labels.KEY, vars.KEY and interfaces.NAME"
                ));
            }
        }
        Ok(())
    }
}

impl ProfilePatch {
    pub fn apply(self, name: Name, current: Option<&Profile>) -> Result<Profile, String> {
        let kernel = self.kernel.or_else(|| Some(current?.kernel.clone()));
        let kernel = kernel.ok_or("it does not exist yet, so it needs a kernel")?;
        let mut profile = match current {
            Some(current) => Profile { kernel, ..current.clone() },
            None => Profile {
                name,
                kernel,
                initrds: Vec::new(),
                files: BTreeMap::new(),
                cmdline: String::new(),
                select: None,
                priority: 0,
                templates: BTreeMap::new(),
                install: false,
            },
        };
        for field in &self.unset {
            match field.split_once('.').unwrap_or((field, "")) {
                ("initrd" | "initrds", "") => profile.initrds.clear(),
                ("select", "") => profile.select = None,
                ("files", name) if !name.is_empty() => drop(profile.files.remove(name)),
                ("templates" | "template", name) if !name.is_empty() => drop(profile.templates.remove(name)),
                ("install", "") => profile.install = false,
                _ => {
                    return Err(format!(
                        "cannot unset {field:?}; the fields are initrds, select, files.NAME and templates.NAME"
                    ));
                }
            }
        }
        if !self.initrds.is_empty() {
            profile.initrds = self.initrds;
        }
        profile.files.extend(self.files);
        profile.templates.extend(self.templates);
        profile.install |= self.install;
        profile.cmdline = self.cmdline.unwrap_or(profile.cmdline);
        profile.select = self.select.or(profile.select);
        profile.priority = self.priority.unwrap_or(profile.priority);
        Ok(profile)
    }
}
