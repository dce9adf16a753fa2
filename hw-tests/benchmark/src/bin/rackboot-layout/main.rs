//! Finds the code that a daemon runs, and writes the linker script that keeps it together. `hw-tests/layout` runs this.

mod script;
mod tracer;

use std::env::{args, current_exe, var};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio, id};

/// With other arguments than its own, it stands in for the binary `RACKBOOT_TRACED`. It then adds the address of each
/// function that `serve` enters to the file `RACKBOOT_TRACE`.
fn main() {
    let arguments: Vec<String> = args().skip(1).collect();
    let [binary, trace] = ["RACKBOOT_TRACED", "RACKBOOT_TRACE"].map(|name| var(name).unwrap_or_default());
    match &arguments[..] {
        [mode, map, traces @ ..] if mode == "--script" => print!("{}", script::write(map, traces)),
        [mode, process] if mode == "--follow" => {
            tracer::follow(process.parse().expect("a process id"), &binary, &trace)
        }
        _ => {
            // The daemon takes over this process, so that it gets the signals that are meant for it.
            if arguments.iter().any(|word| word == "serve") {
                let mut tracer = Command::new(current_exe().expect("our own path"));
                let tracer = tracer.args(["--follow", &id().to_string()]).stdout(Stdio::piped()).spawn();
                let mut word = tracer.ok().and_then(|tracer| tracer.stdout).expect("the tracer starts");
                word.read_exact(&mut [0]).expect("the tracer attaches");
            }
            panic!("cannot run {binary:?}: {}", Command::new(&binary).args(arguments).exec());
        }
    }
}
