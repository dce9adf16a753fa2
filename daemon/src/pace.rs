//! Keeping a background loop to a small share of the processor, so that a storm has the rest.

use std::time::{Duration, Instant};

/// A pass is paid for with so many times its own length.
const PRICE: u32 = 10;
/// Up to this much may be owed, so that a few passes in a row need not wait.
const CREDIT: Duration = Duration::from_secs(20);
const SHORTEST_REST: Duration = Duration::from_millis(100);
const GATHERING: Duration = Duration::from_secs(1);
const LONGEST_REST: Duration = Duration::from_secs(10);

pub struct Pace {
    paid_at: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self { paid_at: Instant::now() }
    }

    fn rest(&mut self, began: Instant, now: Instant) -> Duration {
        self.paid_at = (self.paid_at.max(now) + (now - began) * PRICE).min(now + CREDIT + LONGEST_REST);
        self.paid_at.saturating_duration_since(now + CREDIT).max(SHORTEST_REST)
    }

    /// For when more work is known to be coming, so that the next pass takes in more at once.
    pub async fn gather() {
        tokio::time::sleep(GATHERING).await;
    }

    pub async fn rest_after(&mut self, began: Instant) {
        tokio::time::sleep(self.rest(began, Instant::now())).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_passes_are_prompt_and_endless_ones_get_a_tenth() {
        let (mut pace, pass) = (Pace::new(), Duration::from_millis(500));
        let mut now = Instant::now();
        let rests = [(); 20].map(|()| {
            let rest = pace.rest(now, now + pass);
            now += pass + rest;
            rest
        });
        assert_eq!(rests[..4], [SHORTEST_REST; 4]);
        assert_eq!(rests[10..], [pass * 9; 10]);
    }
}
