//! Links a release build so that less of it is resident. Each option is left out where the toolchain lacks it.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    if var("PROFILE").is_ok_and(|profile| profile == "release") {
        let layout = format!("-T{}/layout.ld", var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
        // The first needs glibc 2.36, and the second lld.
        for option in ["-Wl,-z,pack-relative-relocs", "-Wl,--icf=all", &layout] {
            if works(option).unwrap_or(false) {
                println!("cargo::rustc-link-arg-bins={option}");
            }
        }
    }
}

/// Whether an empty program links with `option`, and then runs.
fn works(option: &str) -> Result<bool, Box<dyn std::error::Error>> {
    let program = Path::new(&var("OUT_DIR")?).join("probe");
    let source = program.with_extension("rs");
    std::fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.arg(source).arg("-o").arg(&program).args(["--target", &var("TARGET")?]);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={option}"));
    Ok(rustc.output()?.status.success() && Command::new(program).output()?.status.success())
}
