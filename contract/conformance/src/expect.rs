//! Comparisons whose failures say what was expected and what came.

use std::fmt::{Debug, Display};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value;

/// How long a plane may take over what it does by itself. It only bounds a failure.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Cuts text to what fits in a line of output.
pub fn abridged(text: impl Display) -> String {
    let text = text.to_string();
    match text.char_indices().nth(400) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

pub fn expect(what: &str, holds: bool, expected: impl Display, got: impl Display) -> Result<()> {
    if !holds {
        bail!("{what}: expected {}, got {}", abridged(expected), abridged(got));
    }
    Ok(())
}

pub fn expect_eq<T: PartialEq + Debug>(what: &str, expected: T, got: T) -> Result<()> {
    expect(what, expected == got, format_args!("{expected:?}"), format_args!("{got:?}"))
}

pub fn expect_json(what: &str, expected: &Value, got: &Value) -> Result<()> {
    expect(what, expected == got, expected, got)
}

/// Repeats `attempt` until it succeeds, and otherwise gives its last failure.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
}

/// Gives a plane that works in the background the time to do what it must not, or to take up a request.
pub fn settle() {
    std::thread::sleep(Duration::from_millis(300));
}
