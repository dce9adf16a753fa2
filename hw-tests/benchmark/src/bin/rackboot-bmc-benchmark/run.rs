//! The whole run: BMCs are read, records are stored, the daemon is questioned, and it restarts.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::sys::signal::Signal;
use rackboot_benchmark::load::Limit;
use rackboot_benchmark::load::dhcp::{self, Clients};
use rackboot_benchmark::meter::Meter;
use rackboot_benchmark::report::with_commas;
use rackboot_benchmark::servers::rackboot::{self, cli, cli_command};
use rackboot_benchmark::servers::{Kind, Server};
use rackboot_benchmark::site::{Link, Node, node_lines, raise_open_file_limit, write_boot_files};
use rackboot_benchmark::steps::Steps;
use rackboot_benchmark::workload::Workload;
use rackboot_benchmark::{interruption, waiting};
use rackboot_lab::{Daemon, Process};
use serde_json::Value;

use crate::machine::{BMC_ADDRESSES, Machine, NODE_ADDRESSES};
use crate::records::{self, Record, SENDERS};
use crate::results::{Inventory, Level, Memory, Storing, print_levels};
use crate::simulated::{self, Bmc, PASSWORD, USER};
use crate::{Options, answers, groups};

/// Unknown machines that have asked by DHCP, for `discover` to find.
const STRANGERS: usize = 80;
/// How many of the probed nodes have every fact read back. `node diff` covers them all.
const RECORDS_READ_BACK: usize = 20;
const LISTING_INTERVAL: Duration = Duration::from_secs(1);
const MEMORY_INTERVAL: Duration = Duration::from_millis(100);

struct Run<'a> {
    daemon: &'a Daemon,
    link: &'a Link,
    meter: &'a Meter,
    settling_time: Duration,
    bmcs: Vec<Arc<Bmc>>,
    /// Those whose BMC has no fault.
    healthy: Vec<Machine>,
    probed: Vec<Machine>,
    steps: Steps<'a>,
    levels: Vec<Level>,
}

pub fn run(options: &Options) {
    let folder = write_boot_files();
    let mut server = Server::spawn(Kind::Rackboot, Workload::Dhcp, folder.path(), 0);
    eprintln!("The daemon is process {}.", server.process.id());
    // Each BMC has a listener and several connections.
    raise_open_file_limit();
    let mut run = Run::new(
        options,
        server.daemon.as_ref().expect("rackboot has a folder"),
        &server.link,
        &server.meter,
    );
    run.fill_daemon();

    let inventory = run.read_bmcs();
    run.check_bmcs();
    run.note_settled("After the BMCs were read", false);
    let storing = run.store_records();
    run.levels.push(Level {
        title: "The peak while records arrive",
        memory: storing.peak,
        must_be_at_rest: false,
    });
    run.steps.take("Until all of them are evaluated", || groups::await_evaluation(run.daemon, &run.probed));
    run.note_settled("With the records stored", true);
    run.time_queries();
    run.time_power_status();
    let grouping =
        groups::measure(run.daemon, &run.link.load, &run.probed, run.healthy.len() + run.probed.len());
    run.note_settled("After the commands", true);
    run.restart(&mut server.process);
    run.note_settled("After a restart", true);
    run.check_records();
    run.declare();

    inventory.print();
    storing.print();
    grouping.print();
    print_levels(&run.levels);
    run.steps.print("daemon");
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).expect("the command prints JSON")
}

impl<'a> Run<'a> {
    fn new(options: &Options, daemon: &'a Daemon, link: &'a Link, meter: &'a Meter) -> Self {
        link.route_to_load(NODE_ADDRESSES);
        link.route_to_load(BMC_ADDRESSES);
        let bmcs = simulated::start(&link.load, options.bmcs, Duration::from_millis(options.reply_ms));
        Self {
            daemon,
            link,
            meter,
            settling_time: Duration::from_secs(options.settle_seconds),
            healthy: bmcs.iter().filter(|bmc| bmc.fault.is_none()).map(|bmc| bmc.machine).collect(),
            bmcs,
            probed: (options.bmcs..options.bmcs + options.records).map(Machine::probed).collect(),
            steps: Steps::new(meter),
            levels: Vec::new(),
        }
    }

    fn nodes(&self) -> u32 {
        (self.bmcs.len() + self.probed.len()) as u32
    }

    fn ask(&self, line: &str) -> Value {
        interruption::check();
        parse(cli(self.daemon, &format!("{line} --json")).as_bytes())
    }

    fn facts(&self, machine: Machine) -> Value {
        self.ask(&format!("node facts {}", machine.node.name()))
    }

    /// A command fails when it has a failure or a finding to report.
    fn time(&mut self, title: &str, line: &str, should_succeed: bool) -> Value {
        let mut command = cli_command(self.daemon, &format!("{line} --json"));
        let output = self.steps.take(title, || command.output().expect("the command starts"));
        let complaint = String::from_utf8_lossy(&output.stderr);
        let is_right = output.status.success() == should_succeed && !output.stdout.is_empty();
        assert!(is_right, "`{line}` ended with {}: {complaint}", output.status);
        parse(&output.stdout)
    }

    /// A daemon that is waiting on a faulty BMC is not at rest, so those are unplugged meanwhile.
    fn note_settled(&mut self, title: &'static str, must_be_at_rest: bool) {
        let faulty = || self.bmcs.iter().filter(|bmc| bmc.fault.is_some());
        faulty().for_each(|bmc| _ = bmc.is_unplugged.send_replace(true));
        // It tries them again now and then, so the level is the lowest of several.
        let readings = (0..self.settling_time.as_secs().max(1)).map(|_| {
            waiting::pause(Duration::from_secs(1));
            Memory::of(self.meter)
        });
        let memory = readings.min().expect("there is a reading");
        faulty().for_each(|bmc| _ = bmc.is_unplugged.send_replace(false));
        self.levels.push(Level { title, memory, must_be_at_rest });
    }

    fn fill_daemon(&self) {
        let rows = node_lines(self.nodes(), |node| {
            let bmc = self.bmcs.get(node.0 as usize).map_or(",,".into(), |bmc| {
                format!("{},{},{}", bmc.machine.bmc_mac(), bmc.machine.bmc_address(), bmc.fault.is_none())
            });
            format!("{},{},{},{bmc}", node.name(), node.mac_text(), node.address())
        });
        let list = format!("name,mac,ip,bmc_mac,bmc_ip,healthy\n{rows}");
        for (name, content) in [("nodes.csv", &*list), ("password", PASSWORD)] {
            std::fs::write(self.daemon.path(name), content).expect("a file for the daemon is written");
        }
        rackboot::await_admin_socket(self.daemon);
        rackboot::add_profile(self.daemon);
        rackboot::import_nodes(self.daemon);
        // The resting level is that of a daemon which has served each node.
        self.link.load.enter(|| {
            dhcp::run(Clients::Relayed(self.nodes()), Limit::Count(self.nodes().into()));
            dhcp::run(Clients::Strangers, Limit::Count(STRANGERS as u64));
        });
    }

    fn beside_dhcp<T: Send>(&self, work: impl FnOnce() -> T + Send) -> (T, Vec<Duration>) {
        let (load, nodes) = (&self.link.load, self.nodes());
        std::thread::scope(|scope| {
            let work = scope.spawn(work);
            let latencies = load.enter(|| dhcp::run_steadily(nodes, || work.is_finished()));
            (work.join().expect("the work beside DHCP succeeds"), latencies)
        })
    }

    /// Returns the daemon's own time for the last of them, which is finer than the polling.
    fn await_bmcs(&self, is_awaited: fn(&Bmc) -> bool) -> SystemTime {
        let mut last_read = None;
        waiting::until("the BMCs have been tried", LISTING_INTERVAL, || {
            let listing = self.ask("bmc list");
            let rows = answers::bmc_rows(&listing, &self.bmcs);
            last_read = rows.iter().filter_map(|(_, row)| row["read_unix_ms"].as_u64()).max();
            rows.iter().all(|(bmc, row)| !is_awaited(bmc) || row["state"] != "waiting")
        });
        UNIX_EPOCH + Duration::from_millis(last_read.expect("a BMC was read"))
    }

    fn read_bmcs(&mut self) -> Inventory {
        eprintln!("Resting, and timing DHCP.");
        self.note_settled("At rest, before any facts", false);
        let ((), before) = self.beside_dhcp(|| waiting::pause(self.settling_time));

        eprintln!("Reading the BMCs.");
        self.steps.note_peak();
        let cpu_before = self.meter.cpu_time();
        let (elapsed, during) = self.beside_dhcp(|| {
            let began = SystemTime::now();
            cli(self.daemon, &format!("bmc login --user {USER} --password-file password"));
            self.await_bmcs(|bmc| bmc.fault.is_none())
                .duration_since(began)
                .expect("the clock is not set back")
        });
        let total =
            |count: fn(&Bmc) -> &AtomicU64| self.bmcs.iter().map(|bmc| count(bmc).load(Relaxed)).sum();
        Inventory {
            bmcs: self.bmcs.len(),
            healthy: self.healthy.len(),
            elapsed,
            cpu: self.meter.cpu_time() - cpu_before,
            requests: total(|bmc| &bmc.requests),
            connections: total(|bmc| &bmc.connections),
            peak_rss_bytes: self.steps.note_peak(),
            dhcp_latencies: [before, during],
        }
    }

    fn check_bmcs(&self) {
        eprintln!("Checking their facts.");
        self.healthy.iter().for_each(|&machine| answers::check_crawled_facts(&self.facts(machine), machine));
        self.await_bmcs(|_| true);
        answers::check_refused_logins(&self.bmcs);
    }

    fn store_records(&mut self) -> Storing {
        eprintln!("Making the records.");
        let records: Vec<Record> = self.probed.iter().copied().map(Record::of).collect();
        let (load, meter, written_before) = (&self.link.load, self.meter, self.meter.bytes_written());
        let title =
            format!("{} nodes send their facts, {SENDERS} at once", with_commas(records.len() as u64));
        let mut peak = Memory::default();
        self.steps.take(&title, || {
            std::thread::scope(|scope| {
                let sending = scope.spawn(|| load.enter(|| records::send_all(&records)));
                while !sending.is_finished() {
                    peak = peak.max(Memory::of(meter));
                    std::thread::sleep(MEMORY_INTERVAL);
                }
            });
        });
        Storing {
            records: records.len(),
            json_bytes: records.iter().map(|record| record.json_len).sum(),
            sent_bytes: records.iter().map(|record| record.body.len()).sum(),
            written_bytes: meter.bytes_written() - written_before,
            file_bytes: self.daemon.path("state/hardware.redb").metadata().expect("the store exists").len(),
            peak,
        }
    }

    fn time_queries(&mut self) {
        let machine = self.probed[self.probed.len() / 2];
        let facts = self.time("`node facts`", &format!("node facts {}", machine.node.name()), true);
        answers::check_probed_facts(&facts, machine);
        let comparison = self.time("`node diff`", "node diff", true);
        answers::check_comparison(&comparison, [&self.healthy, &self.probed]);
        let unknown = self.time(&format!("`discover list`, of {STRANGERS} machines"), "discover list", true);
        assert_eq!(answers::items(&unknown).len(), STRANGERS, "wrong number of unknown machines");
        answers::check_findings(&self.time("`discover check`", "discover check", false), STRANGERS, 0);
        let listing = self.time("`bmc list`", "bmc list", true);
        answers::bmc_rows(&listing, &self.bmcs);
    }

    fn time_power_status(&mut self) {
        let [healthy, all] = [self.healthy.len(), self.bmcs.len()].map(|count| with_commas(count as u64));
        let title = format!("`power status` for the {healthy} healthy BMCs");
        let actions = self.time(&title, "power status healthy=true", true);
        answers::check_power(&actions, self.bmcs.iter().filter(|bmc| bmc.fault.is_none()));
        let line = format!("power status n[000000-{:06}]", self.bmcs.len() - 1);
        let actions = self.time(&format!("`power status` for all {all}"), &line, healthy == all);
        answers::check_power(&actions, self.bmcs.iter());
    }

    fn restart(&mut self, process: &mut Process) {
        self.steps.note_peak();
        assert!(process.stop(Signal::SIGTERM).success(), "the daemon did not stop cleanly");
        let mut serve = self.daemon.serve_command(&self.meter.wrapper().each_ref().map(String::as_str));
        self.steps.take_from_stopped("A restart, until the first offer", || {
            *process = Process::spawn(&mut serve);
            let offered = self.link.load.enter(|| dhcp::await_offer(Node(0)));
            assert_eq!(offered, Node(0).address(), "wrong address after a restart");
        });
        rackboot::await_admin_socket(self.daemon);
    }

    fn check_records(&self) {
        answers::check_comparison(&self.ask("node diff"), [&self.healthy, &self.probed]);
        for &machine in self.probed.iter().step_by(self.probed.len().div_ceil(RECORDS_READ_BACK)) {
            answers::check_probed_facts(&self.facts(machine), machine);
        }
    }

    fn declare(&mut self) {
        let (count, first) = (self.probed.len(), Machine::probed(self.nodes()));
        let line = format!(
            "node declare new[1-{count}] --switch-port leaf:[1-{count}] --ip {} --bmc-ip {}",
            first.node.address(),
            first.bmc_address()
        );
        // Otherwise the new nodes' BMCs, which do not exist, would be tried.
        cli(self.daemon, "bmc logout");
        self.time(&format!("`node declare` for {} more", with_commas(count as u64)), &line, true);
        let findings = self.time("`discover check`, with those missing", "discover check", false);
        answers::check_findings(&findings, STRANGERS, count);
    }
}
