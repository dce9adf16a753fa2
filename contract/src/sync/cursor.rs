//! The plane's side of reports: which of them count.

use serde::{Deserialize, Serialize};

use super::{Nonce, Receipt, Report};

const FENCED: usize = 8;

/// How far the plane has followed one controller.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    incarnation: Option<Nonce>,
    position: u64,
    /// Newest last.
    replaced: Vec<Nonce>,
    /// Observations of earlier incarnations may still be stored.
    is_partial: bool,
    /// The last report said that there was nothing more.
    is_complete: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Superseded,
    /// A repeat, a gap, or a newcomer that must learn whom it replaces. The receipt tells it what to send.
    Skip,
    Apply {
        completes_snapshot: bool,
    },
}

impl Cursor {
    pub fn advance(&mut self, report: &Report) -> Verdict {
        if self.replaced.contains(&report.incarnation) {
            return Verdict::Superseded;
        }
        if self.incarnation != Some(report.incarnation) {
            if report.since != 0 || report.replaces != self.incarnation {
                return Verdict::Skip;
            }
            self.replaced.extend(self.incarnation.replace(report.incarnation));
            self.replaced.drain(..self.replaced.len().saturating_sub(FENCED));
            self.is_partial = true;
        } else if !(report.since..report.through).contains(&self.position) {
            return Verdict::Skip;
        }
        (self.position, self.is_complete) = (report.through, !report.more);
        let completes_snapshot = self.is_partial && !report.more;
        self.is_partial &= report.more;
        Verdict::Apply { completes_snapshot }
    }

    /// Whether the stored observations are those of one moment on the controller.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn receipt(&self) -> Receipt {
        Receipt { incarnation: self.incarnation, cursor: self.position }
    }
}
