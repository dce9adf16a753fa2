//! Puts a breakpoint on each function of an x86-64 process, and takes it away when it is first met. So the process runs
//! at full speed, and with the code that this processor calls for.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::process::Command;

use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rackboot_lab::stdout_of;

const BREAKPOINT: u8 = 0xcc;
/// Where `rip` lies among the registers that ptrace shows.
const INSTRUCTION_POINTER: usize = 16 * 8;

struct Breakpoints {
    memory: File,
    base: u64,
    /// The byte that each has replaced, by its address in the binary.
    replaced: HashMap<u64, u8>,
}

impl Breakpoints {
    fn plant(process: Pid, binary: &str) -> Self {
        let maps = std::fs::read_to_string(format!("/proc/{process}/maps")).expect("the process has maps");
        let hex = |line: &str, end: char| u64::from_str_radix(line.split(end).next()?, 16).ok();
        let base = hex(&maps, '-').expect("the binary is mapped first");
        let memory = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{process}/mem"))
            .expect("its memory opens");
        // Assembly keeps constants among its code, so only the symbols of functions will do.
        let symbols = stdout_of(Command::new("nm").args(["--format=sysv", binary]));
        let mut replaced = HashMap::new();
        for address in symbols
            .lines()
            .filter(|line| line.contains(" FUNC|"))
            .filter_map(|line| hex(line.split_once('|')?.1, '|'))
        {
            replaced.entry(address).or_insert_with(|| {
                let mut byte = [0];
                memory.read_exact_at(&mut byte, base + address).expect("a function is read");
                memory.write_all_at(&[BREAKPOINT], base + address).expect("a function is written");
                byte[0]
            });
        }
        Self { memory, base, replaced }
    }

    /// Returns the function that `thread` has entered, and has it run that from the start.
    fn lift(&self, thread: Pid) -> Option<u64> {
        let register = std::ptr::without_provenance_mut(INSTRUCTION_POINTER);
        let start = ptrace::read_user(thread, register).ok()? - 1;
        let address = start as u64 - self.base;
        self.memory.write_all_at(&[self.replaced[&address]], start as u64).ok()?;
        ptrace::write_user(thread, register, start).ok().map(|()| address)
    }
}

pub fn follow(process: i32, binary: &str, trace: &str) {
    let mut trace = File::options().create(true).append(true).open(trace).expect("the trace opens");
    let (process, mut breakpoints) = (Pid::from_raw(process), None);
    ptrace::seize(process, Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACECLONE)
        .expect("tracing is allowed");
    println!();
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::__WALL)) {
        let (thread, signal) = match status {
            WaitStatus::PtraceEvent(thread, _, event) => {
                if event == Event::PTRACE_EVENT_EXEC as i32 {
                    breakpoints = Some(Breakpoints::plant(process, binary));
                }
                (thread, None)
            }
            WaitStatus::Stopped(thread, Signal::SIGTRAP) => {
                if let Some(address) = breakpoints.as_ref().and_then(|planted| planted.lift(thread)) {
                    trace.write_all(format!("{address:x}\n").as_bytes()).expect("the trace is written");
                }
                (thread, None)
            }
            WaitStatus::Stopped(thread, signal) => (thread, Some(signal)),
            _ => continue,
        };
        // It fails only for a thread that has been killed meanwhile.
        let _ = ptrace::cont(thread, signal);
    }
}
