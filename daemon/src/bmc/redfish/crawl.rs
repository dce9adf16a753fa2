//! Reading all the machines of one BMC. A branch that cannot be read is unknown, and fails nothing else.

use futures_util::future::join_all;
use rackboot_contract::hardware::{Attributes, Features, feature, known};
use rackboot_contract::model::Mac;
use serde_json::Value;

use super::client::Miss;
use super::parts::{self, is_present, text};
use super::{Client, Failure, items, link, links, path_of};

pub struct Crawled {
    /// The system's own.
    pub path: String,
    pub features: Features,
    /// While it is off, a BMC may know little of its cards.
    pub is_on: bool,
}

/// All that `parents` have under `key`. None if any of it is unknown, or if there is only a link that leads nowhere.
async fn below(client: &Client, parents: &[Value], key: &str) -> Option<Vec<Value>> {
    let lists = join_all(parents.iter().map(|parent| client.members(&parent[key]))).await;
    let (mut all, mut has_dangled) = (Vec::new(), false);
    for (parent, list) in parents.iter().zip(lists) {
        match list {
            Ok(list) => all.extend(list),
            Err(Miss::Absent) => has_dangled |= link(&parent[key]).is_some(),
            Err(Miss::Failed(_)) => return None,
        }
    }
    Some(all).filter(|all| !all.is_empty() || !has_dangled)
}

fn described(
    resources: Option<&[Value]>,
    describe: fn(&Value) -> Option<Attributes>,
) -> Option<Vec<Attributes>> {
    Some(resources?.iter().filter_map(describe).collect())
}

pub(super) async fn interfaces(client: &Client, owner: &Value) -> Option<Vec<Attributes>> {
    described(client.members(&owner["EthernetInterfaces"]).await.ok().as_deref(), parts::interface)
}

fn as_interfaces(mut macs: Vec<Mac>) -> Option<Vec<Attributes>> {
    macs.sort_unstable();
    macs.dedup();
    (!macs.is_empty()).then(|| macs.iter().map(|mac| known(vec![("mac", Some(mac.to_string()))])).collect())
}

async fn adapter_interfaces(client: &Client, chassis: &[Value]) -> Option<Vec<Attributes>> {
    let adapters = below(client, chassis, "NetworkAdapters").await?;
    for key in ["NetworkDeviceFunctions", "Ports", "NetworkPorts"] {
        let ports = below(client, &adapters, key).await.unwrap_or_default();
        if let found @ Some(_) = as_interfaces(ports.iter().flat_map(parts::adapter_macs).collect()) {
            return found;
        }
    }
    None
}

/// Intel's S2600 boards list no NICs. Their two have the addresses just below the BMC's.
fn derived_interfaces(system: &Value, of_bmc: &[Attributes]) -> Option<Vec<Attributes>> {
    let lowest = of_bmc.iter().filter_map(|nic| nic.get("mac")?.parse::<Mac>().ok()).min();
    let Mac([a, b, c, d, e, f]) =
        lowest.filter(|_| system["Model"].as_str().is_some_and(|model| model.contains("S2600")))?;
    let number = u64::from_be_bytes([0, 0, a, b, c, d, e, f]);
    as_interfaces(
        [2, 1]
            .iter()
            .filter_map(|step| Some(Mac(*number.checked_sub(*step)?.to_be_bytes().last_chunk()?)))
            .collect(),
    )
}

async fn drives(client: &Client, system: &Value) -> Option<Vec<Attributes>> {
    let listed = match client.members(&system["Storage"]).await {
        Ok(storage) => below(client, &storage, "Drives").await?,
        Err(Miss::Absent) => {
            let controllers = client.members(&system["SimpleStorage"]).await.ok()?;
            controllers.iter().flat_map(|controller| items(&controller["Devices"])).cloned().collect()
        }
        Err(Miss::Failed(_)) => return None,
    };
    described(Some(&listed), parts::drive).filter(|drives| !drives.is_empty())
}

/// The PCI functions, and the accelerators among their devices. None if they are unknown.
async fn pci(
    client: &Client,
    system: &Value,
    chassis: &[Value],
) -> Option<(Vec<Attributes>, Vec<Attributes>)> {
    let mut devices = match below(client, chassis, "PCIeDevices").await {
        Some(devices) if !devices.is_empty() => devices,
        of_chassis => {
            let of_system = below(client, std::slice::from_ref(system), "PCIeDevices").await?;
            Some(of_system).filter(|devices| !devices.is_empty()).or(of_chassis)?
        }
    };
    devices.retain(is_present);
    let functions = devices.iter().map(|device| {
        client.members(if device["PCIeFunctions"].is_null() {
            &device["Links"]["PCIeFunctions"]
        } else {
            &device["PCIeFunctions"]
        })
    });
    let (mut all, mut accelerators) = (Vec::new(), Vec::new());
    for (device, functions) in devices.iter().zip(join_all(functions).await) {
        let mut functions =
            if matches!(functions, Err(Miss::Absent)) { Vec::new() } else { functions.ok()? };
        functions.retain(is_present);
        all.extend(functions.iter().map(|function| parts::pci_function(function, device)));
        accelerators.extend(parts::accelerating_device(device, &functions));
    }
    Some((all, accelerators))
}

fn describe_system(system: &Value, cpus: Option<Vec<&Value>>, features: &mut Features) {
    let of_system = [
        ("sys_vendor", "Manufacturer"),
        ("product_name", "Model"),
        ("product_serial", "SerialNumber"),
        ("product_sku", "SKU"),
        ("product_uuid", "UUID"),
        ("bios_version", "BiosVersion"),
    ];
    features.set(feature::DMI, of_system.map(|(name, key)| (name, text(&system[key]))).into());
    // The summary may count GPUs as processors, so it serves only where there is no list.
    let (summary, cpus) = (&system["ProcessorSummary"], cpus.filter(|cpus| !cpus.is_empty()));
    let total = |key: &str, in_summary: &str| {
        let listed = cpus
            .as_ref()
            .and_then(|cpus| cpus.iter().map(|cpu| cpu[key].as_u64().map(|count| count.min(1 << 20))).sum());
        listed.or(summary[in_summary].as_u64()).filter(|&count: &u64| count > 0)
    };
    let (cores, threads) = (total("TotalCores", "CoreCount"), total("TotalThreads", "LogicalProcessorCount"));
    let shown = |count: Option<u64>| count.map(|count| count.to_string());
    features.set(
        feature::CPU_TOPOLOGY,
        vec![
            (
                "socket_count",
                cpus.as_ref().map_or(text(&summary["Count"]), |cpus| Some(cpus.len().to_string())),
            ),
            ("core_count", shown(cores)),
            ("thread_count", shown(threads)),
            (
                "hardware_multithreading",
                threads.zip(cores).map(|(threads, cores)| (threads > cores).to_string()),
            ),
        ],
    );
    let first = cpus.as_ref().map_or(summary, |cpus| cpus[0]);
    let maker = text(&first["Manufacturer"]).map(|maker| match &maker {
        own if own.starts_with("Intel") => "Intel".into(),
        own if own.starts_with("Advanced Micro") => "AMD".into(),
        _ => maker,
    });
    let name = text(&first["Model"]).or(text(&first["Version"]));
    features.set(feature::CPU_MODEL, vec![("vendor_id", maker), ("name", name)]);
    let listed = features
        .list(feature::MEMORY_MODULES)
        .map(|all| all.iter().filter_map(|one| one["size_mib"].parse::<u32>().ok()).map(u64::from).sum());
    let stated = system["MemorySummary"]["TotalSystemMemoryGiB"].as_f64().map(|gib| (gib * 1024.0) as u64);
    let installed = [listed, stated].into_iter().flatten().find(|&mib| mib > 0);
    features.set(feature::MEMORY, vec![("installed_mib", shown(installed))]);
}

struct Bmc<'a> {
    client: &'a Client,
    /// Those that are no machine. They count only where they can be no other machine's.
    trays: &'a [Value],
    is_only_machine: bool,
    managers: &'a [Value],
}

impl Bmc<'_> {
    fn manager_of(&self, system: &Value) -> Option<&Value> {
        let is_linked = |manager: &&Value| {
            items(&system["Links"]["ManagedBy"]).iter().any(|link| path_of(link) == path_of(manager))
        };
        let is_bmc = |manager: &&Value| manager["ManagerType"] == "BMC" || manager["Id"] == "BMC";
        self.managers.iter().find(is_linked).or(self.managers.iter().find(is_bmc)).or(self.managers.first())
    }

    /// One that several machines share has the cards of them all.
    async fn chassis_of(&self, system: &Value) -> Vec<Value> {
        let mut chassis = self.client.members(&system["Links"]["Chassis"]).await.unwrap_or_default();
        chassis.retain(|one| self.is_only_machine || links(&one["Links"]["ComputerSystems"]).len() == 1);
        chassis
    }

    /// One card can be listed both as a processor and as a PCI device, so the two lists are never added up.
    async fn accelerators(
        &self,
        own: Option<&[Value]>,
        on_pci: Option<Vec<Attributes>>,
        chassis: &[Value],
    ) -> Option<Vec<Attributes>> {
        let on_trays = below(self.client, self.trays, "Processors").await?;
        let processors = own?.iter().map(|one| (one, false)).chain(on_trays.iter().map(|one| (one, true)));
        let as_processors: Vec<_> = processors
            .filter_map(|(one, is_on_tray)| parts::accelerating_processor(one, is_on_tray))
            .collect();
        let of_hpe: Vec<Value> = chassis
            .iter()
            .map(|one| one["Oem"]["Hpe"]["Links"].clone())
            .filter(|oem| oem.get("Devices").is_some())
            .collect();
        match on_pci {
            Some(on_pci) if on_pci.len() > as_processors.len() => Some(on_pci),
            _ if !as_processors.is_empty() => Some(as_processors),
            _ if !of_hpe.is_empty() => {
                described(below(self.client, &of_hpe, "Devices").await.as_deref(), parts::hpe_gpu)
            }
            none => none,
        }
    }

    async fn read(&self, system: &Value) -> Crawled {
        let (client, manager) = (self.client, self.manager_of(system).unwrap_or(&Value::Null));
        let cards = async {
            let chassis = self.chassis_of(system).await;
            (pci(client, system, &chassis).await, chassis)
        };
        let (nics, bmc_nics, processors, modules, drives, (pci, chassis)) = tokio::join!(
            interfaces(client, system),
            interfaces(client, manager),
            below(client, std::slice::from_ref(system), "Processors"),
            client.members(&system["Memory"]),
            drives(client, system),
            cards,
        );
        let nics = match nics.as_ref().is_some_and(|nics| !nics.is_empty()) {
            true => nics,
            false => adapter_interfaces(client, &chassis)
                .await
                .or_else(|| derived_interfaces(system, bmc_nics.as_deref()?)),
        };

        let (functions, on_pci) = pci.unzip();
        let mut features = Features::default();
        features.set_instances(
            feature::ACCELERATORS,
            self.accelerators(processors.as_deref(), on_pci, &chassis).await,
        );
        features.set_instances(feature::NICS, nics);
        features.set_instances(feature::BMC_INTERFACES, bmc_nics);
        let modules = described(modules.ok().as_deref(), parts::module);
        // A machine that is off may show no memory and no cards, which does not mean that it has none.
        features.set_instances(feature::MEMORY_MODULES, modules.filter(|all| !all.is_empty()));
        features.set_instances(feature::PCI, functions.filter(|all| !all.is_empty()));
        features.set_instances(feature::DISKS, drives);
        features.set(
            feature::BMC,
            vec![("firmware", text(&manager["FirmwareVersion"])), ("model", text(&manager["Model"]))],
        );
        describe_system(
            system,
            processors.as_ref().map(|all| all.iter().filter(|one| parts::is_cpu(one)).collect()),
            &mut features,
        );
        let is_on = system["PowerState"] != "Off";
        features.instances.retain(|_, list| is_on || !list.elements.is_empty());
        Crawled { path: format!("{:.200}", path_of(system)), features, is_on }
    }
}

pub(in crate::bmc) async fn crawl(client: &Client) -> Result<Vec<Crawled>, Failure> {
    const MAX_MACHINES: usize = 64;
    // This goes first and alone, so that a wrong password is tried once.
    let (machines, trays) = client.systems().await?;
    let managers = client.members(&client.root["Managers"]).await.unwrap_or_default();
    let is_only_machine = machines.len() == 1;
    let bmc = Bmc {
        client,
        trays: if is_only_machine { &trays } else { &[] },
        is_only_machine,
        managers: &managers,
    };
    let crawled = join_all(machines.iter().take(MAX_MACHINES).map(|system| bmc.read(system))).await;
    client.check().map(|()| crawled)
}
