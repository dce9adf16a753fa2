//! What `rackboot probe --send` would send from each machine, and the sending of it.

use std::io::{Read, Write};
use std::sync::Mutex;
use std::time::Duration;

use rackboot_benchmark::interruption;
use rackboot_benchmark::load::http::connect_from;
use rackboot_benchmark::site::{Node, SERVER};
use serde_json::{Map, Value, json};

use crate::machine::{
    BIOS, CORES_PER_SOCKET, CPU, Chip, DIMM_MIB, DIMM_PART, DRIVE_BYTES, DRIVE_MODEL, DRIVES, MAKER, Machine,
    NICS, SOCKETS, dimm_slot,
};

pub const SENDERS: usize = 64;
/// The probe's own.
const PATIENCE: Duration = Duration::from_secs(15);
const COMPRESSION_LEVEL: u8 = 6;

const CPU_FLAGS: &str = "ADX AESNI AMXBF16 AMXINT8 AMXTILE AVX AVX2 AVX512BF16 AVX512BITALG AVX512BW AVX512CD \
    AVX512DQ AVX512F AVX512FP16 AVX512IFMA AVX512VBMI AVX512VBMI2 AVX512VL AVX512VNNI AVX512VPOPCNTDQ AVXVNNI \
    BMI1 BMI2 CLDEMOTE CLMUL CMOV CX16 ENQCMD ERMS F16C FMA3 FSRM FXSR GFNI LAHF LZCNT MMX MOVBE MOVDIR64B \
    MOVDIRI NX POPCNT RDRAND RDSEED RDTSCP SERIALIZE SHA SSE SSE2 SSE3 SSE4 SSE42 SSSE3 VAES VMX VPCLMULQDQ XSAVE";
const MODULES: &str = "acpi_ipmi ast coretemp crc32_pclmul dca drm drm_kms_helper i2c_algo_bit i2c_i801 ib_core \
    ib_uverbs idxd intel_uncore ipmi_devintf ipmi_msghandler ipmi_si irqbypass kvm kvm_intel mei mei_me mlx5_core \
    mlx5_ib mlxfw nvidia nvidia_uvm nvme nvme_core pci_hyperv_intf psample tls usbcore wmi xhci_hcd xhci_pci";

fn pci_address(index: u32) -> String {
    format!("0000:{:02x}:{:02x}.0", 1 + index * 3 / 2, index % 5)
}

/// 130 of them. The GPUs come first, then the NICs and the drives.
fn pci_functions(machine: Machine) -> Vec<Value> {
    let kinds = [
        (&Chip::GPU, machine.gpus),
        (&Chip::NIC, NICS),
        (&Chip::DRIVE, DRIVES),
        (&Chip::CONSOLE, 1),
        (&Chip::SWITCH, 45),
        (&Chip::UNCORE, 68),
    ];
    let chips = kinds.into_iter().flat_map(|(chip, count)| std::iter::repeat_n(chip, count as usize));
    let describe = |(index, chip): (u32, &Chip)| {
        // A processor's own functions have many ids, and no link.
        let device = chip.device + if chip.lanes == 0 { (index * 7 % 34) as u16 } else { 0 };
        let [class, vendor, device] = [chip.class, chip.vendor, device].map(|id| format!("{id:04x}"));
        let mut function = json!({
            "address": pci_address(index), "class": class, "vendor": vendor, "device": device,
            "subsystem_vendor": vendor, "subsystem_device": "16c1", "driver": chip.driver,
            "numa_node": (index % SOCKETS).to_string(), "iommu_group/type": "DMA-FQ",
            "iommu/intel-iommu/version": "6:0",
        });
        for prefix in ["", "max_"].into_iter().filter(|_| chip.lanes > 0) {
            function[format!("{prefix}link_speed_gts")] = "32.0".into();
            function[format!("{prefix}link_width")] = chip.lanes.to_string().into();
        }
        function
    };
    (0..).zip(chips).map(describe).collect()
}

fn instances(machine: Machine) -> Value {
    let pci = pci_functions(machine);
    let mut gpus = pci[..machine.gpus as usize].to_vec();
    gpus.iter_mut().for_each(|gpu| gpu["kind"] = "gpu".into());
    let dimm = |index| {
        json!({
            "slot": dimm_slot(index), "bank": format!("NODE {}", index / 8), "size_mib": DIMM_MIB.to_string(),
            "speed_mts": "4800", "vendor": "Samsung", "part": DIMM_PART, "serial": machine.serial("dimm", index),
        })
    };
    let nic = |index| {
        let (rack, place) = (machine.node.0 / 40, machine.node.0 % 40 + 1);
        json!({
            "name": format!("ens{index}np0"), "mac": machine.mac(index), "operstate": "up", "mtu": "1500",
            "speed": "200000", "sriov_numvfs": "0", "sriov_totalvfs": "16", "driver": Chip::NIC.driver,
            "pci_address": pci_address(machine.gpus + index), "firmware": "28.39.1002",
            "switch_port": format!("rack{rack}-rail{index}:ethernet{place}"),
        })
    };
    let drive = |index| {
        json!({
            "name": format!("nvme{index}n1"), "size_bytes": DRIVE_BYTES.to_string(), "model": DRIVE_MODEL,
            "serial": machine.serial("drive", index), "firmware": "GDC5902Q", "removable": "0", "rotational": "0",
            "dax": "0", "zoned": "none", "nr_zones": "0", "pci_address": pci_address(machine.gpus + NICS + index),
        })
    };
    json!({
        "accelerator.device": gpus,
        "bmc.interface": [{"mac": machine.bmc_mac()}],
        "memory.module": Vec::from_iter(machine.dimms().map(dimm)),
        "network.device": Vec::from_iter((0..NICS).map(nic)),
        "network.virtual": [{"name": "lo", "mtu": "65536", "operstate": "unknown"}],
        "pci.device": pci,
        "storage.block": Vec::from_iter((0..DRIVES).map(drive)),
        "usb.device": [{"class": "09", "vendor": "1d6b", "device": "0002"}],
    })
}

fn attributes(machine: Machine) -> Value {
    let cores = SOCKETS * CORES_PER_SOCKET;
    json!({
        "bmc.controller": {"ipmi_firmware": "7.10"},
        "cpu.model": {"vendor_id": "Intel", "family": "6", "id": "143", "name": CPU, "microcode": "0x2b0005c0"},
        "cpu.topology": {
            "socket_count": SOCKETS.to_string(), "core_count": cores.to_string(),
            "thread_count": (2 * cores).to_string(), "hardware_multithreading": "true",
        },
        "kernel.version": {"full": "6.1.0-28-amd64", "major": "6", "minor": "1", "revision": "0"},
        "memory.hugepages": {"enabled": "false", "hugepages-1Gi": "0", "hugepages-2Mi": "0"},
        "memory.numa": {"is_numa": "true", "node_count": SOCKETS.to_string()},
        "memory.size": {
            "installed_mib": machine.memory_mib().to_string(),
            "usable_mib": (machine.memory_mib() - 17_000 - machine.node.0 % 7).to_string(),
        },
        "system.dmiid": {
            "sys_vendor": MAKER, "product_name": machine.model, "product_uuid": machine.uuid(),
            "product_serial": machine.serial("system", 0), "board_serial": machine.serial("board", 0),
            "chassis_serial": machine.serial("chassis", 0), "board_vendor": MAKER, "bios_vendor": MAKER,
            "bios_version": BIOS, "bios_date": "03/02/2026", "bios_release": "2.4",
        },
        "system.name": {"nodename": machine.node.name()},
        "system.osrelease": {"ID": "debian", "PRETTY_NAME": "Debian GNU/Linux 12 (bookworm)", "VERSION_ID": "12"},
    })
}

/// The `features` of the machine's `NodeFeature`.
pub fn features(machine: Machine) -> Value {
    let flags = |names: &str| Map::from_iter(names.split(' ').map(|name| (name.into(), json!({}))));
    let mut features = json!({"flags": {
        "cpu.cpuid": {"elements": flags(CPU_FLAGS)},
        "kernel.loadedmodule": {"elements": flags(MODULES)},
    }});
    let entries = |object: Value| if let Value::Object(entries) = object { entries } else { unreachable!() };
    let wrapped = |key: &str, value: Value| Value::from_iter([(key, value)]);
    for (name, elements) in entries(attributes(machine)) {
        features["attributes"][name] = wrapped("elements", elements);
    }
    for (name, mut list) in entries(instances(machine)) {
        list.as_array_mut().into_iter().flatten().for_each(|one| *one = wrapped("attributes", one.take()));
        features["instances"][name] = wrapped("elements", list);
    }
    features
}

pub struct Record {
    node: Node,
    pub json_len: usize,
    pub body: Vec<u8>,
}

impl Record {
    pub fn of(machine: Machine) -> Self {
        interruption::check();
        let name = machine.node.name();
        let mut object = json!({
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature",
            "metadata": {"name": name, "labels": {"nfd.node.kubernetes.io/node-name": name}},
        });
        object["spec"]["features"] = features(machine);
        let json = serde_json::to_vec(&object).expect("a value is JSON");
        let body = miniz_oxide::deflate::compress_to_vec_zlib(&json, COMPRESSION_LEVEL);
        Self { node: machine.node, json_len: json.len(), body }
    }

    fn send(&self) {
        interruption::check();
        let head = format!(
            "POST /probe/facts HTTP/1.1\r\nHost: {SERVER}\r\nConnection: close\r\n\
             Content-Type: application/json\r\nContent-Encoding: deflate\r\nContent-Length: {}\r\n\r\n",
            self.body.len()
        );
        let (mut stream, mut answer) = (connect_from(self.node), String::new());
        stream.set_read_timeout(Some(PATIENCE)).expect("a time limit");
        stream.write_all(&[head.as_bytes(), &self.body].concat()).expect("a record is sent");
        stream.read_to_string(&mut answer).expect("a record is answered in time");
        assert!(answer.starts_with("HTTP/1.1 200 "), "the record of {:?} got {answer:?}", self.node);
    }
}

/// Call it on the load's host.
pub fn send_all(records: &[Record]) {
    let queue = Mutex::new(records.iter());
    let next = || queue.lock().expect("no sender panics with the lock").next();
    std::thread::scope(|scope| {
        for _ in 0..SENDERS {
            scope.spawn(|| std::iter::from_fn(next).for_each(Record::send));
        }
    });
}
