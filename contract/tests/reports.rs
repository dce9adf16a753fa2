//! A ledger and a cursor on a link that loses, repeats and delays, with crashes and restores.

use std::collections::BTreeMap;

use rackboot_contract::sync::{Cursor, Ledger, Nonce, ObservationKey, Progress, Receipt, Report, Verdict};
use serde_json::value::to_raw_value;

#[derive(Clone, Default)]
struct Plane {
    cursor: Cursor,
    /// Each value, with the incarnation that sent it.
    stored: BTreeMap<String, (String, Nonce)>,
}

impl Plane {
    fn take(&mut self, report: &Report) -> Option<Receipt> {
        match self.cursor.advance(report) {
            Verdict::Superseded => return None,
            Verdict::Skip => {}
            Verdict::Apply { completes_snapshot } => {
                for one in &report.observations {
                    match &one.value {
                        Some(value) => {
                            self.stored.insert(one.key.clone(), (value.get().into(), report.incarnation))
                        }
                        None => self.stored.remove(&one.key),
                    };
                }
                self.stored.retain(|_, (_, sender)| !completes_snapshot || *sender == report.incarnation);
            }
        }
        Some(self.cursor.receipt())
    }
}

struct Controller {
    truth: BTreeMap<u8, u32>,
    ledger: Ledger,
    starts: u8,
}

fn key(number: u8) -> ObservationKey {
    ObservationKey::Action(Nonce([number; 16]))
}

impl Controller {
    fn publish(&mut self) {
        self.ledger
            .publish(self.truth.iter().map(|(number, value)| (key(*number), to_raw_value(value).unwrap())));
    }

    fn start_over(&mut self) {
        self.starts += 1;
        self.ledger = Ledger::new(Nonce([self.starts; 16]));
        self.publish();
    }

    fn report(&self) -> Report {
        self.ledger.oldest(3, 0).next_report(|_| None)
    }

    /// Says whether the plane has all.
    fn acknowledge(&mut self, report: &Report, receipt: Receipt) -> bool {
        let progress = self.ledger.acknowledge(report, receipt);
        if progress == Progress::StartOver {
            self.start_over();
        }
        progress == Progress::Stored && self.ledger.unreported() == 0
    }
}

#[test]
fn the_plane_always_comes_to_hold_what_the_controller_does() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut controller =
            Controller { truth: [(0, 0)].into(), ledger: Ledger::new(Nonce([0; 16])), starts: 0 };
        let (mut plane, mut backup, mut delayed) = (Plane::default(), Plane::default(), Vec::new());
        controller.publish();
        for step in 0..60 {
            match random.u8(..12) {
                0..3 => drop(controller.truth.insert(random.u8(..8), step)),
                3 => drop(controller.truth.remove(&random.u8(1..8))),
                4 => controller.start_over(),
                5 => backup = plane.clone(),
                // A restore also ends the connections on which reports were delayed.
                6 => (plane, delayed) = (backup.clone(), Vec::new()),
                7 => delayed.push(controller.report()),
                8 => drop(random.choice(&delayed).map(|report| plane.take(report))),
                _ => {
                    let report = controller.report();
                    let receipt = plane
                        .take(&report)
                        .unwrap_or_else(|| panic!("seed {seed}: the living one is fenced"));
                    if random.bool() {
                        controller.acknowledge(&report, receipt);
                    }
                }
            }
            controller.publish();
        }
        let converged = (0..20).any(|_| {
            let report = controller.report();
            controller.acknowledge(&report, plane.take(&report).unwrap())
        });
        for report in &delayed {
            plane.take(report);
        }
        let wanted: BTreeMap<_, _> = controller
            .truth
            .iter()
            .map(|(number, value)| (key(*number).to_string(), value.to_string()))
            .collect();
        let stored: BTreeMap<_, _> = plane.stored.into_iter().map(|(key, (value, _))| (key, value)).collect();
        assert!(converged && plane.cursor.is_complete(), "seed {seed}");
        assert_eq!(stored, wanted, "seed {seed}");
    }
}

#[test]
fn an_outage_of_any_length_leaves_one_entry_for_each_key_and_bounded_tombstones() {
    let mut controller =
        Controller { truth: BTreeMap::new(), ledger: Ledger::new(Nonce([0; 16])), starts: 0 };
    for step in 0..10_000 {
        controller.truth.insert((step % 5) as u8, step);
        controller.publish();
    }
    assert_eq!(controller.ledger.unreported(), 5);
    let many = (0..5000u128)
        .map(|number| (ObservationKey::Action(Nonce(number.to_be_bytes())), to_raw_value(&0).unwrap()));
    controller.ledger.publish(many);
    assert!(!controller.ledger.has_too_many_tombstones());
    controller.publish();
    assert!(controller.ledger.has_too_many_tombstones());
}
