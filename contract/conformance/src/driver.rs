//! Runs the program that does an administrator's part. The README lists its verbs.

use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;

use crate::expect::abridged;

/// The status with which Automake's and Meson's tests say "skipped".
const LACKS_VERB: i32 = 77;
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The error that ends a check as skipped.
#[derive(Debug)]
pub struct Lacks(&'static str);

impl fmt::Display for Lacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it needs a driver with `{}`", self.0)
    }
}

impl std::error::Error for Lacks {}

/// Without a program it lacks every verb.
pub struct Driver(Option<PathBuf>);

impl Driver {
    pub fn new(program: Option<PathBuf>) -> Self {
        Self(program)
    }

    /// Gives what the driver printed.
    pub fn run(&self, verb: &'static str, arguments: &[&str]) -> Result<String> {
        let program = self.0.as_ref().ok_or(Lacks(verb))?;
        // A pipe would be held open by whatever the driver leaves running, such as a restarted plane.
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let mut child = Command::new(program)
            .arg(verb)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(stdout.reopen()?)
            .stderr(stderr.reopen()?)
            .spawn()
            .with_context(|| format!("cannot run the driver {}", program.display()))?;
        let started = Instant::now();
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if started.elapsed() > TIME_LIMIT => child.kill()?,
                None => {}
            }
            std::thread::sleep(Duration::from_millis(2));
        };
        let text = |file| std::fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        match status.code() {
            Some(0) => Ok(text(stdout)?),
            Some(LACKS_VERB) => Err(Lacks(verb).into()),
            _ => bail!("the driver's `{verb}` failed ({status}): {}", abridged(text(stderr)?.trim())),
        }
    }
}
