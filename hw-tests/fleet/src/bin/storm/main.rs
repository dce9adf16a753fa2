//! Measures boot storms against rackboot and its peers. `hw-tests/storm` prepares the machine and runs this.

mod downloads;
mod servers;

use std::iter::repeat_n;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::gettid;
use rackboot_fleet::{BootFiles, Conditions, Fleet, Machine, Role, Site, Usage, time_dhcp, time_dns};
use rackboot_lab::measure::{CORES, move_to_load_core};

use downloads::Downloads;
use servers::{Kind, Server};

/// Small, so that the fleet's one core keeps up with the server's.
const KERNEL_SIZE: usize = 64 << 10;
const INITRD_SIZE: usize = 128 << 10;
/// How long a server is left alone before its memory counts as at rest.
const SETTLING_TIME: Duration = Duration::from_secs(15);

/// Measures boot storms against rackboot and against dnsmasq with nginx, and prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// The tables to make
    #[arg(value_enum, default_values = ["boot", "latency"])]
    tables: Vec<Table>,
    #[arg(long, value_enum, value_delimiter = ',', default_value = "rackboot,peers")]
    servers: Vec<Kind>,
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u16).range(1..))]
    nodes: u16,
    /// Frames lost in each direction, in percent
    #[arg(long, value_delimiter = ',', default_value = "0,5")]
    loss: Vec<u8>,
    /// Decides when each node powers on, and which frames are lost
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Seconds after which a storm is given up
    #[arg(long, default_value_t = 900)]
    patience: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    Boot,
    Latency,
}

fn main() {
    let options = Options::parse();
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).expect("the limit on open files");
    setrlimit(Resource::RLIMIT_NOFILE, most, most).expect("the limit rises, for the servers too");
    move_to_load_core();
    let run = Run { options };
    for table in &run.options.tables {
        match table {
            Table::Boot => run.boot_table(),
            Table::Latency => run.latency_table(),
        }
    }
}

struct Run {
    options: Options,
}

impl Run {
    fn start(&self, kind: Kind, files: BootFiles, has_loss: bool) -> (Site, Server, Memory) {
        let site = Site::new(Machine::numbered(repeat_n(Role::Boots, self.options.nodes.into())), files);
        let server = Server::start(kind, &site, CORES.server, has_loss);
        let resting = Memory::settled(&server);
        (site, server, Memory { resting, peak: resting })
    }

    fn boot_table(&self) {
        print_heading(
            &format!("{} nodes powered on within a second", self.options.nodes),
            "Server | Loss | Booted | Median | p99 | Last boot | Power cycles | Script retries | Server CPU",
        );
        for loss in &self.options.loss {
            self.options.servers.iter().for_each(|kind| self.boot_row(*kind, *loss));
        }
    }

    fn boot_row(&self, kind: Kind, loss: u8) {
        let (site, server, mut memory) = self.start(kind, BootFiles::new(KERNEL_SIZE, INITRD_SIZE), loss > 0);
        let conditions =
            Conditions { seed: self.options.seed, ..Conditions::together(f64::from(loss) / 100.0) };
        let cpu_before = server.total(Usage::cpu_time);
        let patience = Duration::from_secs(self.options.patience);
        let report = Fleet::power_on(&site, conditions).run(patience, || memory.sample(&server));
        let cpu = server.total(Usage::cpu_time) - cpu_before;
        eprintln!("{}: {report}", server.name());
        assert!(report.wrong_answers.is_empty(), "the server gave wrong answers");

        let times = report.times.iter().copied().map(Some).chain(repeat_n(None, report.unfinished));
        let times = percentiles(times.collect(), |time| format!("{:.1} s", time.as_secs_f64()));
        let [cycles, retries] =
            [&report.power_cycles, &report.script_retries].map(|by| by.values().sum::<usize>());
        println!(
            "| {} | {loss}% | {} | {times} | {cycles} | {retries} | {:.1} s | {} |",
            server.name(),
            report.times.len(),
            cpu.as_secs_f64(),
            memory.cells(&server),
        );
    }

    fn latency_table(&self) {
        print_heading(
            &format!("Answers during {} HTTP downloads", downloads::CLIENTS),
            "Server | DHCP p50 | DHCP p99 | DHCP worst | DNS p50 | DNS p99 | DNS worst | \
             Downloads | Server CPU",
        );
        self.options.servers.iter().for_each(|kind| self.latency_row(*kind));
    }

    fn latency_row(&self, kind: Kind) {
        let (site, server, mut memory) =
            self.start(kind, BootFiles::new(downloads::FILE_SIZE, INITRD_SIZE), false);
        site.fleet_host.add_address(Site::INTERFACE, "198.19.255.1/15");
        let mut downloads = Downloads::start(&site);
        let warming = Instant::now();
        downloads.run_until(|| warming.elapsed() > Duration::from_secs(5));

        let (start, cpu_before) = (Instant::now(), server.total(Usage::cpu_time));
        let (latencies, bytes) = std::thread::scope(|scope| {
            let probes = scope.spawn(|| [time_dhcp(&site), time_dns(&site)]);
            let host = &site.fleet_host;
            let load = scope.spawn(move || {
                // The probes share this core, and must not wait for it.
                host.run(&format!("chrt --idle --pid 0 {}", gettid()));
                let bytes = downloads.run_until(|| probes.is_finished());
                (probes.join().expect("the answers are right"), bytes)
            });
            while !load.is_finished() {
                memory.sample(&server);
                std::thread::sleep(Duration::from_millis(100));
            }
            load.join().expect("the downloads go on")
        });
        let seconds = start.elapsed().as_secs_f64();
        let cpu = server.total(Usage::cpu_time) - cpu_before;
        let [dhcp, dns] =
            latencies.map(|all| percentiles(all, |time| format!("{:.2} ms", time.as_secs_f64() * 1e3)));
        println!(
            "| {} | {dhcp} | {dns} | {:.0} MB/s | {:.0}% | {} |",
            server.name(),
            bytes as f64 / 1e6 / seconds,
            100.0 * cpu.as_secs_f64() / seconds,
            memory.cells(&server),
        );
    }
}

/// PSS in KiB.
struct Memory {
    resting: usize,
    peak: usize,
}

impl Memory {
    fn settled(server: &Server) -> usize {
        std::thread::sleep(SETTLING_TIME);
        server.total(Usage::pss_kib)
    }

    fn sample(&mut self, server: &Server) {
        self.peak = self.peak.max(server.total(Usage::pss_kib));
    }

    fn cells(&self, server: &Server) -> String {
        let figures = [self.resting, self.peak, Self::settled(server)];
        figures.map(|kib| format!("{:.1} MB", kib as f64 * 1024.0 / 1e6)).join(" | ")
    }
}

fn print_heading(title: &str, columns: &str) {
    let header = format!("| {columns} | PSS at rest | PSS at peak | PSS afterwards |");
    println!("\n### {title}\n\n{header}\n|{}", "---|".repeat(header.matches('|').count() - 1));
}

/// Cells for the median, the 99th percentile and the worst. What never came ranks last.
fn percentiles(mut times: Vec<Option<Duration>>, show: impl Fn(Duration) -> String) -> String {
    times.sort_by_key(|time| time.unwrap_or(Duration::MAX));
    let cell =
        |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].map_or("never".into(), &show);
    [50, 99, 100].map(cell).join(" | ")
}
