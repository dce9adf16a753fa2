//! The whole run: a fleet is set up, rests, is edited and questioned, and loses its plane for a moment.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rackboot_benchmark::meter::Meter;
use rackboot_benchmark::report::with_commas;
use rackboot_benchmark::servers::plane::PlaneServer;
use rackboot_benchmark::servers::rackboot::{CMDLINE, PROFILE, profile_command};
use rackboot_benchmark::site::{LOADER, Node, write_boot_files};
use rackboot_benchmark::steps::Steps;
use rackboot_benchmark::waiting;
use rackboot_lab::{Host, stdout_of};

use crate::inventory::{Rack, domains_file, nodes_file};
use crate::real::RealController;
use crate::results::{Edits, Rest, print_targets};
use crate::simulated::Fleet;
use crate::{Options, Storage, queries};

const EDITED_CMDLINE: &str = "console=ttyS0";
/// The pause before an edit varies, so that the edits meet a controller's timers at every phase.
const EDIT_PAUSE_MS: std::ops::Range<u64> = 200..700;

struct Run<'a> {
    options: &'a Options,
    plane: PlaneServer,
    meter: &'a Meter,
    steps: Steps<'a>,
    /// It has the boot files.
    folder: &'a Path,
    /// The number of a node that does not exist, and whose address is therefore free.
    next_spare: u32,
}

pub fn run(options: &Options) {
    let large_rack =
        options.real_nodes + options.nodes..options.real_nodes + options.nodes + options.large_nodes;
    let large_rack = Rack { name: "large".into(), numbers: large_rack };
    let mut racks = vec![Rack { name: "real".into(), numbers: 0..options.real_nodes }];
    racks.extend(Rack::row(options.real_nodes..large_rack.numbers.start, options.controllers));

    let (folder, meter) = (write_boot_files(), Meter::new("plane"));
    let mut run = Run::start(options, &meter, folder.path(), large_rack.numbers.end);
    run.fill_plane(&racks);
    let (fleet, mut real) = run.join_all(&racks);
    let rest = run.rest(&fleet, &real);
    let edits = run.edit(&mut real, &racks[0]);
    run.edit_profile(&fleet, &real, &racks);
    queries::time_all(&mut run.steps, &run.plane, &racks);
    run.back_up();
    run.restart(&fleet, &mut real, &racks);
    let large_edits = run.edit_large_controller(&large_rack);
    fleet.check();

    let [controllers, nodes] = [options.controllers, options.nodes].map(|count| with_commas(count.into()));
    let title = format!("A plane with {controllers} controllers and {nodes} nodes");
    print_targets(&title, &rest, run.steps.overall_peak_rss_bytes(), &edits, &large_edits);
    run.steps.print("plane");
}

impl<'a> Run<'a> {
    fn start(options: &'a Options, meter: &'a Meter, folder: &'a Path, next_spare: u32) -> Self {
        let mut plane = PlaneServer::prepare(match options.storage {
            Storage::Embedded => rackboot_lab::Storage::Embedded,
            Storage::Services => rackboot_lab::Storage::Services,
        });
        plane.launch(&meter.wrapper());
        eprintln!("The plane is process {}.", plane.plane.process().id());
        Self { options, plane, meter, steps: Steps::new(meter), folder, next_spare }
    }

    /// Writes a file, and returns the command that gives it to the plane.
    fn with_file(&self, command: &str, name: &str, content: &str) -> String {
        let path = self.folder.join(name);
        std::fs::write(&path, content).expect("a file for the plane is written");
        format!("{command} {}", path.display())
    }

    fn fill_plane(&mut self, racks: &[Rack]) {
        self.plane.cli(&profile_command(&self.folder.join("files").join(LOADER.name).display().to_string()));
        let import = self.with_file("node import", "nodes.csv", &nodes_file(racks));
        self.steps.take("`node import`", || self.plane.cli(&import));
        let apply = self.with_file("apply", "domains.json", &domains_file(racks));
        self.steps.take("`apply` of the domains", || self.plane.cli(&apply));
    }

    fn join_all(&mut self, racks: &[Rack]) -> (Fleet, RealController) {
        let tokens: Vec<String> = self.steps.take("`domain token` for each, in turn", || {
            racks.iter().map(|rack| self.plane.join_token(&rack.name)).collect()
        });
        let host = Host::new();
        self.plane.connect(&host);
        let fleet = self.steps.take("All join at once, fetch their files and report their timelines", || {
            let fleet =
                Fleet::start(&host, racks.iter().cloned().zip(tokens.iter().cloned()).skip(1).collect());
            fleet.await_reports_of(CMDLINE);
            fleet
        });
        let real = RealController::start(&mut self.plane, &racks[0], self.folder);
        self.steps.take("A real controller joins", || real.join(&tokens[0]));
        (fleet, real)
    }

    fn rest(&mut self, fleet: &Fleet, real: &RealController) -> Rest {
        let Options { settle_seconds, idle_seconds, .. } = *self.options;
        eprintln!("Settling for {settle_seconds} s, and resting for {idle_seconds} s.");
        waiting::pause(Duration::from_secs(settle_seconds));
        let (bytes_before, cpu_before, began) = (real.uplink_bytes(), self.meter.cpu_time(), Instant::now());
        waiting::pause(Duration::from_secs(idle_seconds));
        let (bytes, cpu) = (real.uplink_bytes() - bytes_before, self.meter.cpu_time() - cpu_before);
        let length = began.elapsed();
        let rest = Rest {
            length,
            pss_bytes: self.meter.pss_bytes(),
            share_of_core: cpu.div_duration_f64(length),
            connections: self.plane.connections(),
            uplink_bytes_per_minute: bytes as f64 * 60.0 / length.as_secs_f64(),
        };
        // A controller that had given up would cost little, too.
        fleet.check();
        let racks = self.options.controllers as usize + 1;
        assert!(queries::are_all_current(&self.plane, racks), "a controller lost contact while it rested");
        rest
    }

    fn spare_address(&mut self) -> Ipv4Addr {
        self.next_spare += 1;
        Node(self.next_spare - 1).address()
    }

    fn edit(&mut self, real: &mut RealController, rack: &Rack) -> Edits {
        eprintln!("Editing a controller of {} nodes.", rack.size());
        let edits = 0..self.options.edits;
        let time_edit = |_| {
            waiting::pause(Duration::from_millis(fastrand::u64(EDIT_PAUSE_MS)));
            let address = self.spare_address();
            real.time_edit(&self.plane, address)
        };
        Edits { nodes: rack.size(), latencies: edits.map(time_edit).collect() }
    }

    fn await_all_current(&self, racks: &[Rack]) {
        let is_ready = || queries::are_all_current(&self.plane, racks.len());
        waiting::until("the plane shows each controller as current", Duration::from_millis(200), is_ready);
    }

    fn edit_profile(&mut self, fleet: &Fleet, real: &RealController, racks: &[Rack]) {
        self.steps.take("`profile set` for all nodes, until all have reported it as accepted", || {
            self.plane.cli(&format!("profile set {PROFILE} --cmdline {EDITED_CMDLINE}"));
            fleet.await_reports_of(EDITED_CMDLINE);
        });
        real.await_sync();
        self.await_all_current(racks);
    }

    fn back_up(&mut self) {
        let file = self.folder.join("backup.tar");
        let mut backup = self.plane.plane.command("backup");
        self.steps.take("`backup`, which is a process of its own", || stdout_of(backup.arg(&file)));
        let size = std::fs::metadata(&file).expect("the backup exists").len();
        assert!(size > LOADER.size as u64, "the backup is smaller than its boot file");
        std::fs::remove_file(file).expect("the backup is removed");
    }

    fn restart(&mut self, fleet: &Fleet, real: &mut RealController, racks: &[Rack]) {
        self.steps.note_peak();
        fleet.begin_outage();
        assert!(self.plane.plane.stop(Signal::SIGTERM).success(), "the plane did not stop cleanly");
        self.steps.take_from_stopped("A restart, until the plane answers a command", || {
            self.plane.launch(&self.meter.wrapper());
            self.plane.cli(&format!("domain show {}", racks[0].name));
        });
        self.steps.take("From then until all are back", || fleet.await_return());
        let address = self.spare_address();
        real.time_edit(&self.plane, address);
        self.await_all_current(racks);
    }

    fn edit_large_controller(&mut self, rack: &Rack) -> Edits {
        self.plane.cli(&self.with_file("node import", "nodes.csv", &nodes_file(std::slice::from_ref(rack))));
        self.plane.cli(&format!("domain add {0} --select rack={0}", rack.name));
        let token = self.plane.join_token(&rack.name);
        let mut real = RealController::start(&mut self.plane, rack, self.folder);
        let title = format!("A real controller of {} nodes joins", with_commas(rack.size() as u64));
        self.steps.take(&title, || real.join(&token));
        self.edit(&mut real, rack)
    }
}
