//! The switch and the scheduler: a machine runs only when it has a frame or its alarm is due.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use smoltcp::wire::{DhcpMessageType, EthernetAddress, EthernetFrame};

use crate::cable::{Cable, MAX_FRAME};
use crate::firmware::{Firmware, dhcp};
use crate::{Report, Role, Site, frames, mac_text};

#[derive(Clone, Copy)]
pub struct Conditions {
    /// The chance that a frame is lost, in either direction.
    pub loss: f64,
    /// Machines reach their first DHCP request at random within this time.
    pub spread: Duration,
    pub seed: u64,
}

impl Conditions {
    /// Even machines on one breaker do not finish their self-tests in the same millisecond.
    pub fn together(loss: f64) -> Self {
        Self { loss, spread: Duration::from_secs(1), seed: 1 }
    }
}

struct Node {
    firmware: Rc<Firmware>,
    /// Gone once the machine has left the network.
    program: Option<Pin<Box<dyn Future<Output = ()>>>>,
    inbox: Vec<Vec<u8>>,
    alarm: Option<Instant>,
    /// Each node has its own, so that its luck does not depend on how the others are scheduled.
    luck: fastrand::Rng,
}

impl Node {
    fn resume(&mut self) {
        let Some(program) = &mut self.program else { return };
        let has_returned = program.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready();
        if has_returned || matches!(self.firmware.machine.role, Role::Vanishes(_)) && self.has_finished() {
            self.program = None;
            self.firmware.nic.stack().set_address(None);
        }
    }

    fn has_finished(&self) -> bool {
        self.firmware.record.borrow().end.is_some()
    }
}

pub struct Fleet {
    cable: Cable,
    loss: f64,
    start: Instant,
    nodes: Vec<Node>,
    by_mac: HashMap<EthernetAddress, usize>,
    by_ip: HashMap<Ipv4Addr, usize>,
    alarms: BTreeSet<(Instant, usize)>,
    /// The part of the report that is seen on the cable.
    observed: Report,
}

impl Fleet {
    pub fn power_on(site: &Site, conditions: Conditions) -> Self {
        let cable = Cable::plug_in(site);
        let mut random = fastrand::Rng::with_seed(conditions.seed);
        let start = Instant::now();
        let node = |machine| {
            let firmware = Rc::new(Firmware::new(machine, site.files.clone(), random.fork()));
            let (running, delay) = (firmware.clone(), conditions.spread.mul_f64(random.f64()));
            let program = Box::pin(async move {
                running.nic.sleep(delay).await;
                running.run().await;
            });
            Node { firmware, program: Some(program), inbox: vec![], alarm: Some(start), luck: random.fork() }
        };
        Self {
            cable,
            loss: conditions.loss,
            start,
            nodes: site.machines.iter().copied().map(node).collect(),
            by_mac: site.machines.iter().map(|machine| machine.mac()).zip(0..).collect(),
            by_ip: HashMap::new(),
            alarms: (0..site.machines.len()).map(|index| (start, index)).collect(),
            observed: Report::default(),
        }
    }

    /// Runs until every machine has played its role, or `patience` is spent, and calls `watch` meanwhile.
    pub fn run(&mut self, patience: Duration, mut watch: impl FnMut()) -> Report {
        self.run_until(patience, |fleet| {
            watch();
            fleet.nodes.iter().all(|node| {
                // One that has booted still has a connection to close.
                node.program.is_none() || node.firmware.machine.role != Role::Boots && node.has_finished()
            })
        });
        self.report()
    }

    /// Runs until `is_done`, which is asked ten times a second, and says whether that came in time.
    pub fn run_until(&mut self, patience: Duration, mut is_done: impl FnMut(&Self) -> bool) -> bool {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            let pause = Instant::now() + Duration::from_millis(100);
            while Instant::now() < pause {
                let alarm = self.alarms.first().map_or(pause, |(alarm, _)| pause.min(*alarm));
                self.cable.wait_for_frames(alarm.saturating_duration_since(Instant::now()));
                self.run_round();
            }
            assert_eq!(self.cable.overruns(), 0, "the simulator itself dropped frames");
            if is_done(self) {
                return true;
            }
        }
        false
    }

    /// Empties the cable, and only then runs the machines, so that no timer beats a frame that came before it.
    fn run_round(&mut self) {
        let start = Instant::now();
        let (mut woken, mut buffer) = (Vec::new(), [0; MAX_FRAME]);
        while let Some(frame) = self.cable.receive(&mut buffer) {
            if let Some(index) = self.addressee(frame)
                && self.survives(index)
            {
                let inbox = &mut self.nodes[index].inbox;
                woken.extend(inbox.is_empty().then_some(index));
                inbox.push(frame.to_vec());
            }
        }
        let due = self.alarms.range(..=(start, usize::MAX)).map(|(_, index)| *index);
        woken.extend(due.filter(|index| self.nodes[*index].inbox.is_empty()));
        for index in woken {
            self.run_node(index, start);
        }
        self.observed.longest_round = self.observed.longest_round.max(start.elapsed());
    }

    /// A broadcast goes only to the machine that would not ignore it.
    fn addressee(&mut self, frame: &[u8]) -> Option<usize> {
        let mut mac = EthernetFrame::new_checked(frame).ok()?.dst_addr();
        if let Some(reply) = frames::dhcp_payload(frame).and_then(dhcp::Reply::parse) {
            if reply.kind == DhcpMessageType::Ack {
                self.observed.acknowledged.insert((reply.address, mac_text(reply.client)));
            }
            if mac.is_broadcast() {
                mac = reply.client;
            }
        }
        if mac.is_broadcast() { self.by_ip.get(&frames::arp_target(frame)?) } else { self.by_mac.get(&mac) }
            .copied()
    }

    fn survives(&mut self, index: usize) -> bool {
        let is_lost = self.nodes[index].luck.f64() < self.loss;
        self.observed.frames += 1;
        self.observed.frames_lost += u64::from(is_lost);
        !is_lost
    }

    fn run_node(&mut self, index: usize, heard_until: Instant) {
        let (node, now) = (&mut self.nodes[index], Instant::now());
        let firmware = node.firmware.clone();
        for frame in std::mem::take(&mut node.inbox) {
            if node.program.is_some() {
                firmware.nic.stack().receive(frame, now);
                node.resume();
            }
        }
        firmware.nic.stack().heard_until = heard_until;
        // The firmware may be waiting for what the stack sends, and the stack for what the firmware writes.
        firmware.nic.stack().transmit();
        node.resume();
        let mut stack = firmware.nic.stack();
        stack.transmit();

        let alarm = node.program.as_ref().and_then(|_| stack.next_alarm());
        if let Some(old) = std::mem::replace(&mut node.alarm, alarm) {
            self.alarms.remove(&(old, index));
        }
        self.alarms.extend(alarm.map(|alarm| (alarm, index)));
        self.by_ip.extend(stack.address().map(|address| (address, index)));
        for frame in stack.queues.outgoing.drain(..) {
            if self.survives(index) {
                self.cable.send(&frame);
            }
        }
    }

    fn report(&self) -> Report {
        let mut report = self.observed.clone();
        for Node { firmware, .. } in &self.nodes {
            let record = firmware.record.borrow();
            match &record.end {
                Some(Ok(time)) => report.times.push(*time - self.start),
                Some(Err(answer)) => {
                    report.wrong_answers.push(format!("{}: {answer}", firmware.machine.name()))
                }
                None => report.unfinished += 1,
            }
            for (steps, counts) in [
                (&record.power_cycles, &mut report.power_cycles),
                (&record.script_retries, &mut report.script_retries),
            ] {
                steps.iter().for_each(|step| *counts.entry(step).or_default() += 1);
            }
        }
        report.times.sort();
        report
    }
}
