//! A server's Redfish resources, each made when it is asked for.

use std::ops::Range;

use serde_json::{Value, json};

use crate::machine::{
    BIOS, CORES_PER_SOCKET, CPU, Chip, DIMM_MIB, DIMM_PART, DRIVE_BYTES, DRIVE_MODEL, DRIVES, MAKER, Machine,
    NICS, SOCKETS, dimm_slot,
};

pub const ROOT: &str = "/redfish/v1";
pub const BMC_FIRMWARE: &str = "7.10.30";
const SYSTEM: &str = "/redfish/v1/Systems/0";
const CHASSIS: &str = "/redfish/v1/Chassis/0";
const MANAGER: &str = "/redfish/v1/Managers/0";

/// Each PCIe device, with the number of its functions.
pub fn cards(machine: Machine) -> Vec<(&'static Chip, u32)> {
    let kinds = [
        (&Chip::GPU, 1, machine.gpus),
        (&Chip::NIC, 2, NICS / 2),
        (&Chip::DRIVE, 1, DRIVES),
        (&Chip::CONSOLE, 1, 1),
        (&Chip::SWITCH, 2, 1),
    ];
    kinds
        .into_iter()
        .flat_map(|(chip, functions, count)| (0..count).map(move |_| (chip, functions)))
        .collect()
}

fn link(path: &str) -> Value {
    json!({"@odata.id": path})
}

fn links(parent: &str, ids: Range<u32>) -> Vec<Value> {
    ids.map(|id| link(&format!("{parent}/{id}"))).collect()
}

fn location(label: &str, kind: &str) -> Value {
    json!({"PartLocation": {"ServiceLabel": label, "LocationType": kind}})
}

fn pcie_interface(chip: &Chip) -> Value {
    json!({"PCIeType": "Gen5", "MaxPCIeType": "Gen5", "LanesInUse": chip.lanes, "MaxLanes": chip.lanes})
}

/// Adds what every resource has, and a link to each of `children`.
fn resource(path: &str, kind: &str, children: &[&str], mut body: Value) -> Value {
    let id = path.rsplit('/').next().unwrap_or_default();
    let common = [
        ("@odata.context", json!(format!("{ROOT}/$metadata#{kind}.{kind}"))),
        ("@odata.id", json!(path)),
        ("@odata.type", json!(format!("#{kind}.v1_9_0.{kind}"))),
        ("Id", json!(id)),
        ("Name", json!(format!("{kind} {id}"))),
        ("Description", json!(format!("Represents the properties of a {kind} of this server"))),
        ("Status", json!({"State": "Enabled", "Health": "OK", "HealthRollup": "OK"})),
    ];
    let children = children.iter().map(|&child| (child, link(&format!("{path}/{child}"))));
    let fields = body.as_object_mut().expect("a resource is an object");
    for (key, value) in common.into_iter().chain(children) {
        fields.entry(key).or_insert(value);
    }
    body
}

#[derive(Clone, Copy)]
pub struct Tree {
    pub machine: Machine,
    pub can_expand: bool,
}

impl Tree {
    /// None if there is no such thing. `expand` puts a collection's members in the place of their links.
    pub fn get(self, path: &str, expand: bool) -> Option<Value> {
        if path == ROOT {
            return Some(self.root());
        }
        let Some((kind, count)) = self.collection(path) else { return self.member(path) };
        let members = match expand {
            true => (0..count).filter_map(|id| self.member(&format!("{path}/{id}"))).collect(),
            false => links(path, 0..count),
        };
        Some(json!({
            "@odata.id": path, "@odata.type": format!("#{kind}Collection.{kind}Collection"),
            "Name": format!("{kind} Collection"), "Members@odata.count": count, "Members": members,
        }))
    }

    /// The kind of its members, and their number.
    fn collection(self, path: &str) -> Option<(&'static str, u32)> {
        Some(match path.strip_prefix(ROOT)?.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["Systems"] => ("ComputerSystem", 1),
            ["Chassis"] => ("Chassis", 1),
            ["Managers"] => ("Manager", 1),
            ["Systems", "0", "Processors"] => ("Processor", SOCKETS + self.machine.gpus),
            ["Systems", "0", "Memory"] => ("Memory", 16),
            ["Systems", "0", "EthernetInterfaces"] => ("EthernetInterface", NICS),
            ["Systems", "0", "Storage"] => ("Storage", 1),
            ["Systems", "0", "Storage", "0", "Drives"] => ("Drive", DRIVES),
            ["Managers", "0", "EthernetInterfaces"] => ("EthernetInterface", 1),
            ["Chassis", "0", "PCIeDevices"] => ("PCIeDevice", cards(self.machine).len() as u32),
            ["Chassis", "0", "PCIeDevices", card, "PCIeFunctions"] => {
                ("PCIeFunction", cards(self.machine).get(card.parse::<usize>().ok()?)?.1)
            }
            _ => return None,
        })
    }

    fn member(self, path: &str) -> Option<Value> {
        let (parent, id) = path.rsplit_once('/')?;
        let (kind, count) = self.collection(parent)?;
        let (machine, id) = (self.machine, id.parse().ok().filter(|&id| id < count)?);
        let (children, body): (&[&str], _) = match kind {
            "ComputerSystem" => (&["Processors", "Memory", "EthernetInterfaces", "Storage"], system(machine)),
            "Chassis" => (&["PCIeDevices"], chassis(machine)),
            "Manager" => (&["EthernetInterfaces"], manager()),
            "Processor" if id < SOCKETS => (&[], cpu(machine, id)),
            "Processor" => (&[], gpu(machine, id - SOCKETS)),
            "Memory" => (&[], dimm(machine, id)),
            "EthernetInterface" if parent.starts_with(MANAGER) => (&[], bmc_nic(machine)),
            "EthernetInterface" => (&[], nic(&machine.mac(id), 200_000)),
            "Storage" => (&[], json!({"Drives": links(&format!("{path}/Drives"), 0..DRIVES)})),
            "Drive" => (&[], drive(machine, id)),
            "PCIeDevice" => (&["PCIeFunctions"], card(machine, id)),
            _ => (&[], function(cards(machine)[parent.rsplit('/').nth(1)?.parse::<usize>().ok()?].0, id)),
        };
        Some(resource(path, kind, children, body))
    }

    fn root(self) -> Value {
        let mut body = json!({"RedfishVersion": "1.17.0", "Vendor": MAKER, "Product": self.machine.model});
        if self.can_expand {
            body["ProtocolFeaturesSupported"]["ExpandQuery"] =
                json!({"ExpandAll": true, "Levels": true, "Links": true, "NoLinks": true, "MaxLevels": 1});
        }
        resource(ROOT, "ServiceRoot", &["Systems", "Chassis", "Managers"], body)
    }
}

fn system(machine: Machine) -> Value {
    json!({
        "Manufacturer": MAKER, "Model": machine.model, "SerialNumber": machine.serial("system", 0),
        "UUID": machine.uuid(), "SKU": "GX2-0412", "PartNumber": "0PJ80MA02", "AssetTag": "", "HostName": "",
        "SystemType": "Physical", "BiosVersion": BIOS, "PowerState": "On", "IndicatorLED": "Off",
        "PowerRestorePolicy": "LastState", "LastResetTime": "2026-03-02T09:14:07+00:00",
        "ProcessorSummary": {
            "Count": SOCKETS, "Model": CPU, "CoreCount": SOCKETS * CORES_PER_SOCKET,
            "LogicalProcessorCount": 2 * SOCKETS * CORES_PER_SOCKET,
        },
        "MemorySummary": {"TotalSystemMemoryGiB": machine.memory_mib() / 1024, "MemoryMirroring": "None"},
        "TrustedModules": [{"FirmwareVersion": "7.2.2.0", "InterfaceType": "TPM2_0"}],
        "Boot": {
            "BootSourceOverrideEnabled": "Disabled", "BootSourceOverrideMode": "UEFI",
            "BootSourceOverrideTarget": "None",
            "BootSourceOverrideTarget@Redfish.AllowableValues":
                ["None", "Pxe", "Cd", "Usb", "Hdd", "BiosSetup", "UefiTarget", "UefiHttp"],
            "BootOrder": ["Boot0001", "Boot0002", "Boot0003", "Boot0004", "Boot0005"],
        },
        "Actions": {"#ComputerSystem.Reset": {
            "target": format!("{SYSTEM}/Actions/ComputerSystem.Reset"),
            "ResetType@Redfish.AllowableValues":
                ["On", "ForceOff", "ForceRestart", "GracefulRestart", "GracefulShutdown", "Nmi", "PowerCycle"],
        }},
        "PCIeDevices": links(&format!("{CHASSIS}/PCIeDevices"), 0..cards(machine).len() as u32),
        "Links": {"Chassis": [link(CHASSIS)], "ManagedBy": [link(MANAGER)]},
    })
}

fn chassis(machine: Machine) -> Value {
    json!({
        "ChassisType": "RackMount", "Manufacturer": MAKER, "Model": machine.model, "PowerState": "On",
        "SerialNumber": machine.serial("chassis", 0), "PhysicalSecurity": {"IntrusionSensor": "Normal"},
        "Links": {
            "ComputerSystems": [link(SYSTEM)], "ManagedBy": [link(MANAGER)],
            "Drives": links(&format!("{SYSTEM}/Storage/0/Drives"), 0..DRIVES),
        },
    })
}

fn manager() -> Value {
    let console = |protocol: &str| json!({"ServiceEnabled": true, "ConnectTypesSupported": [protocol]});
    json!({
        "ManagerType": "BMC", "Model": "AST2600", "FirmwareVersion": BMC_FIRMWARE, "PowerState": "On",
        "CommandShell": console("SSH"), "GraphicalConsole": console("KVMIP"), "SerialConsole": console("IPMI"),
        "Links": {"ManagerForServers": [link(SYSTEM)], "ManagerForChassis": [link(CHASSIS)]},
    })
}

fn cpu(machine: Machine, index: u32) -> Value {
    json!({
        "ProcessorType": "CPU", "ProcessorArchitecture": "x86", "InstructionSet": "x86-64",
        "Manufacturer": "Intel(R) Corporation", "Model": CPU, "SerialNumber": machine.serial("cpu", index),
        "Socket": format!("CPU{index}"), "Location": location(&format!("CPU{index}"), "Socket"),
        "TotalCores": CORES_PER_SOCKET, "TotalEnabledCores": CORES_PER_SOCKET,
        "TotalThreads": 2 * CORES_PER_SOCKET, "MaxSpeedMHz": 3800, "OperatingSpeedMHz": 2000, "TDPWatts": 350,
        "ProcessorId": {
            "VendorId": "GenuineIntel", "EffectiveFamily": "0x6", "EffectiveModel": "0x8F", "Step": "0x8",
            "IdentificationRegisters": "0xBFEBFBFF000806F8", "MicrocodeInfo": "0x2B0005C0",
        },
        "Links": {
            "Chassis": link(CHASSIS), "Memory": links(&format!("{SYSTEM}/Memory"), 8 * index..8 * index + 8),
        },
    })
}

/// Each is listed again as a PCIe device.
fn gpu(machine: Machine, index: u32) -> Value {
    json!({
        "ProcessorType": "GPU", "Manufacturer": "NVIDIA", "Model": Chip::GPU.name, "PartNumber": "2330-885-A1",
        "SerialNumber": machine.serial("card", index), "FirmwareVersion": "96.00.74.00.01",
        "MaxSpeedMHz": 1980, "TDPWatts": 700, "Location": location(&format!("GPU{index}"), "Slot"),
        "SystemInterface": {"InterfaceType": "PCIe", "PCIe": pcie_interface(&Chip::GPU)},
        "MemorySummary": {"TotalMemorySizeMiB": 81_559, "ECCModeEnabled": true},
        "Links": {"Chassis": link(CHASSIS), "PCIeDevice": link(&format!("{CHASSIS}/PCIeDevices/{index}"))},
    })
}

fn dimm(machine: Machine, index: u32) -> Value {
    if !machine.dimms().contains(&index) {
        return json!({"DeviceLocator": dimm_slot(index), "CapacityMiB": null, "Status": {"State": "Absent"}});
    }
    json!({
        "DeviceLocator": dimm_slot(index), "CapacityMiB": DIMM_MIB, "VolatileSizeMiB": DIMM_MIB,
        "MemoryType": "DRAM", "MemoryDeviceType": "DDR5", "BaseModuleType": "RDIMM", "RankCount": 2,
        "Manufacturer": "Samsung", "PartNumber": DIMM_PART, "SerialNumber": machine.serial("dimm", index),
        "OperatingSpeedMhz": 4800, "AllowedSpeedsMHz": [4000, 4400, 4800], "OperatingMemoryModes": ["Volatile"],
        "BusWidthBits": 80, "DataWidthBits": 64, "ErrorCorrection": "MultiBitECC", "Enabled": true,
        "MemoryLocation": {"Socket": index / 8, "Channel": index % 8, "Slot": 0},
        "Links": {"Chassis": link(CHASSIS), "Processors": [link(&format!("{SYSTEM}/Processors/{}", index / 8))]},
    })
}

fn nic(mac: &str, speed_mbps: u32) -> Value {
    json!({
        "MACAddress": mac.to_uppercase(), "PermanentMACAddress": mac.to_uppercase(), "SpeedMbps": speed_mbps,
        "LinkStatus": "LinkUp", "InterfaceEnabled": true, "AutoNeg": true, "FullDuplex": true, "MTUSize": 1500,
        "IPv4Addresses": [], "IPv6Addresses": [], "NameServers": [], "VLAN": {"VLANEnable": false, "VLANId": 1},
        "Links": {"Chassis": link(CHASSIS)},
    })
}

fn bmc_nic(machine: Machine) -> Value {
    let mut body = nic(&machine.bmc_mac(), 1000);
    body["IPv4Addresses"] =
        json!([{"Address": machine.bmc_address().to_string(), "AddressOrigin": "Static"}]);
    body
}

fn drive(machine: Machine, index: u32) -> Value {
    json!({
        "CapacityBytes": DRIVE_BYTES, "BlockSizeBytes": 512, "MediaType": "SSD", "Protocol": "NVMe",
        "Manufacturer": "Samsung", "Model": DRIVE_MODEL, "SerialNumber": machine.serial("drive", index),
        "Revision": "GDC5902Q", "CapableSpeedGbs": 64, "NegotiatedSpeedGbs": 64, "FailurePredicted": false,
        "PredictedMediaLifeLeftPercent": 99, "EncryptionAbility": "SelfEncryptingDrive", "HotspareType": "None",
        "PhysicalLocation": location(&format!("Bay {index}"), "Bay"), "Links": {"Chassis": link(CHASSIS)},
    })
}

fn card(machine: Machine, index: u32) -> Value {
    let (chip, functions) = cards(machine)[index as usize];
    json!({
        "Name": chip.name, "Model": chip.name, "SerialNumber": machine.serial("card", index),
        "DeviceType": if functions == 1 { "SingleFunction" } else { "MultiFunction" },
        "FirmwareVersion": "28.39.10.02", "PCIeInterface": pcie_interface(chip),
        "Slot": {"SlotType": "FullLength", "Location": location(&format!("Slot {index}"), "Slot")},
        "Links": {"Chassis": [link(CHASSIS)]},
    })
}

fn function(chip: &Chip, index: u32) -> Value {
    let [vendor, device] = [chip.vendor, chip.device].map(|id| format!("{id:#06X}"));
    json!({
        "Name": chip.name, "FunctionId": index, "FunctionType": "Physical", "Enabled": true,
        "ClassCode": format!("{:#06x}00", chip.class), "VendorId": vendor, "DeviceId": device,
        "SubsystemVendorId": vendor, "SubsystemId": "0x16c1", "RevisionId": "0xa1",
    })
}
