//! The processors.

use std::collections::BTreeSet;

use rackboot_contract::hardware::{Features, feature};

use super::tree::{Tree, field, shown};

const EAX: usize = 0;
const EBX: usize = 1;
const ECX: usize = 2;
const EDX: usize = 3;

/// A leaf of CPUID, its subleaf, and a register.
type Word = (u32, u32, usize);
/// A bit, with Node Feature Discovery's name for it and the kernel's.
type Bit = (u32, &'static str, &'static str);

#[rustfmt::skip]
const X86_FLAGS: &[(Word, &[Bit])] = &[
    ((1, 0, ECX), &[
        (0, "SSE3", "pni"), (1, "CLMUL", "pclmulqdq"), (5, "VMX", "vmx"), (9, "SSSE3", "ssse3"),
        (12, "FMA3", "fma"), (13, "CX16", "cx16"), (19, "SSE4", "sse4_1"), (20, "SSE42", "sse4_2"),
        (22, "MOVBE", "movbe"), (23, "POPCNT", "popcnt"), (25, "AESNI", "aes"), (26, "XSAVE", "xsave"),
        (28, "AVX", "avx"), (29, "F16C", "f16c"), (30, "RDRAND", "rdrand"),
        (31, "HYPERVISOR", "hypervisor"),
    ]),
    ((1, 0, EDX), &[
        (15, "CMOV", "cmov"), (23, "MMX", "mmx"), (24, "FXSR", "fxsr"), (25, "SSE", "sse"),
        (26, "SSE2", "sse2"),
    ]),
    ((7, 0, EBX), &[
        (2, "SGX", "sgx"), (3, "BMI1", "bmi1"), (4, "HLE", "hle"), (5, "AVX2", "avx2"),
        (8, "BMI2", "bmi2"), (9, "ERMS", "erms"), (11, "RTM", "rtm"), (14, "MPX", "mpx"),
        (16, "AVX512F", "avx512f"), (17, "AVX512DQ", "avx512dq"), (18, "RDSEED", "rdseed"),
        (19, "ADX", "adx"), (21, "AVX512IFMA", "avx512ifma"), (26, "AVX512PF", "avx512pf"),
        (27, "AVX512ER", "avx512er"), (28, "AVX512CD", "avx512cd"), (29, "SHA", "sha_ni"),
        (30, "AVX512BW", "avx512bw"), (31, "AVX512VL", "avx512vl"),
    ]),
    ((7, 0, ECX), &[
        (1, "AVX512VBMI", "avx512vbmi"), (5, "WAITPKG", "waitpkg"), (6, "AVX512VBMI2", "avx512_vbmi2"),
        (8, "GFNI", "gfni"), (9, "VAES", "vaes"), (10, "VPCLMULQDQ", "vpclmulqdq"),
        (11, "AVX512VNNI", "avx512_vnni"), (12, "AVX512BITALG", "avx512_bitalg"),
        (14, "AVX512VPOPCNTDQ", "avx512_vpopcntdq"), (27, "MOVDIRI", "movdiri"),
        (28, "MOVDIR64B", "movdir64b"), (29, "ENQCMD", "enqcmd"),
    ]),
    ((7, 0, EDX), &[
        (4, "FSRM", "fsrm"), (8, "AVX512VP2INTERSECT", "avx512_vp2intersect"),
        (14, "SERIALIZE", "serialize"), (22, "AMXBF16", "amx_bf16"), (23, "AVX512FP16", "avx512_fp16"),
        (24, "AMXTILE", "amx_tile"), (25, "AMXINT8", "amx_int8"),
    ]),
    ((7, 1, EAX), &[
        (4, "AVXVNNI", "avx_vnni"), (5, "AVX512BF16", "avx512_bf16"), (21, "AMXFP16", "amx_fp16"),
        (23, "AVXIFMA", "avx_ifma"),
    ]),
    ((7, 1, EDX), &[
        (19, "AVX10", "avx10"),
    ]),
    ((0x8000_0001, 0, ECX), &[
        (0, "LAHF", "lahf_lm"), (2, "SVM", "svm"), (5, "LZCNT", "abm"), (6, "SSE4A", "sse4a"),
        (16, "FMA4", "fma4"),
    ]),
    ((0x8000_0001, 0, EDX), &[
        (20, "NX", "nx"), (27, "RDTSCP", "rdtscp"),
    ]),
    ((0x8000_001f, 0, EAX), &[
        (0, "SME", "sme"), (1, "SEV", "sev"), (3, "SEV_ES", "sev_es"), (4, "SEV_SNP", "sev_snp"),
    ]),
];

/// None on another architecture, and for a leaf that the processor lacks.
fn cpuid(leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__cpuid_count;
        let found =
            (leaf <= __cpuid_count(leaf & 0xc000_0000, 0).eax).then(|| __cpuid_count(leaf, subleaf))?;
        Some([found.eax, found.ebx, found.ecx, found.edx])
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = (leaf, subleaf);
        None
    }
}

/// The kernel lists only the flags that it knows, so the processor itself is asked where that is possible.
fn flags(info: &str, is_live: bool) -> Vec<String> {
    if let Some(of_arm) = field(info, "Features") {
        return of_arm.split_whitespace().map(str::to_uppercase).collect();
    }
    let listed: Vec<&str> = field(info, "flags").unwrap_or_default().split_whitespace().collect();
    let in_word = |&((leaf, subleaf, register), bits): &(Word, &'static [Bit])| {
        let word = cpuid(leaf, subleaf).filter(|_| is_live).map(|registers| registers[register]);
        let is_set = |(bit, _, name): &&Bit| word.map_or(listed.contains(name), |word| word >> bit & 1 == 1);
        bits.iter().filter(is_set).map(|(_, name, _)| name.to_string()).collect::<Vec<_>>()
    };
    X86_FLAGS.iter().flat_map(in_word).collect()
}

fn hypervisor(flags: &[String], is_live: bool) -> Option<String> {
    if !flags.iter().any(|flag| flag == "HYPERVISOR") {
        return flags.iter().any(|flag| flag == "SSE2").then(|| "none".into());
    }
    let signature: Vec<u8> = cpuid(0x4000_0000, 0).filter(|_| is_live)?[EBX..]
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .collect();
    let name = String::from_utf8_lossy(&signature).trim_matches(['\0', ' ']).to_lowercase();
    let known =
        [("kvm", "kvm"), ("tcg", "qemu"), ("vmware", "vmware"), ("microsoft", "hyperv"), ("xen", "xen")];
    Some(known.iter().find(|(start, _)| name.starts_with(start)).map_or(name, |(_, known)| known.to_string()))
}

fn model(info: &str, hypervisor: Option<String>, features: &mut Features) {
    let number = |key| {
        shown(field(info, key).and_then(|hex| u32::from_str_radix(hex.trim_start_matches("0x"), 16).ok()))
    };
    let vendor = field(info, "vendor_id").or(field(info, "CPU implementer")).map(|vendor| match vendor {
        "GenuineIntel" => "Intel",
        "AuthenticAMD" => "AMD",
        "HygonGenuine" => "Hygon",
        "0x41" => "ARM",
        "0x43" => "Cavium",
        "0x46" => "Fujitsu",
        "0x48" => "HiSilicon",
        "0x4e" => "NVIDIA",
        "0xc0" => "Ampere",
        other => other,
    });
    features.set(
        feature::CPU_MODEL,
        vec![
            ("vendor_id", shown(vendor)),
            ("family", shown(field(info, "cpu family").or(field(info, "CPU architecture")))),
            ("id", shown(field(info, "model")).or(number("CPU part"))),
            ("name", shown(field(info, "model name"))),
            ("microcode", shown(field(info, "microcode"))),
            ("hypervisor", hypervisor),
        ],
    );
}

fn topology(cpus: &Tree, features: &mut Features) {
    // A core's number may repeat within a package, but its list of threads does not.
    let place =
        |cpu: &Tree| cpu.text("topology/physical_package_id").zip(cpu.text("topology/thread_siblings_list"));
    let threads: Vec<(String, String)> = cpus.numbered("", "cpu").iter().filter_map(place).collect();
    let sockets = threads.iter().map(|(socket, _)| socket).collect::<BTreeSet<_>>().len();
    let cores = threads.iter().collect::<BTreeSet<_>>().len();
    if !threads.is_empty() {
        features.set(
            feature::CPU_TOPOLOGY,
            vec![
                ("socket_count", Some(sockets.to_string())),
                ("core_count", Some(cores.to_string())),
                ("thread_count", Some(threads.len().to_string())),
                ("hardware_multithreading", Some((threads.len() > cores).to_string())),
            ],
        );
    }
}

pub fn collect(tree: &Tree, is_live: bool, features: &mut Features) {
    let (info, cpus) = (tree.text("proc/cpuinfo").unwrap_or_default(), tree.below("sys/devices/system/cpu"));
    let flags = flags(&info, is_live);
    model(&info, hypervisor(&flags, is_live), features);
    features.set_flags("cpu.cpuid", flags);
    topology(&cpus, features);
    let status = cpus.text("intel_pstate/status").filter(|status| status != "off");
    let governor =
        cpus.text("cpufreq/policy0/scaling_governor").filter(|_| status.as_deref() == Some("active"));
    let turbo = shown(cpus.number("intel_pstate/no_turbo").map(|is_off| is_off == 0));
    features.set("cpu.pstate", vec![("status", status), ("turbo", turbo), ("scaling_governor", governor)]);
    let deepest = tree.number("sys/module/intel_idle/parameters/max_cstate");
    let is_in_use = cpus.text("cpuidle/current_driver").is_some_and(|driver| driver == "intel_idle");
    features
        .set("cpu.cstate", vec![("enabled", shown(deepest.filter(|_| is_in_use).map(|state| state > 0)))]);
    let is_on = |path: &str| {
        tree.text(&format!("sys/module/{path}"))
            .filter(|value| value == "Y" || value == "1")
            .map(|_| "true".into())
    };
    features.set(
        "cpu.security",
        vec![
            ("tdx.enabled", is_on("kvm_intel/parameters/tdx")),
            ("sev.enabled", is_on("kvm_amd/parameters/sev")),
            ("sev.es.enabled", is_on("kvm_amd/parameters/sev_es")),
            ("sev.snp.enabled", is_on("kvm_amd/parameters/sev_snp")),
        ],
    );
}
