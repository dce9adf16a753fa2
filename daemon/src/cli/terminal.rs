//! Changing how the terminal takes input, for a while.

use std::io::stdin;

use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};

/// Puts the settings back when it is dropped.
pub struct Altered(Termios);

/// None if standard input is not a terminal.
pub fn alter(change: fn(&mut Termios)) -> Option<Altered> {
    let before = tcgetattr(stdin()).ok()?;
    let mut settings = before.clone();
    change(&mut settings);
    tcsetattr(stdin(), SetArg::TCSANOW, &settings).ok().map(|()| Altered(before))
}

impl Drop for Altered {
    fn drop(&mut self) {
        let _ = tcsetattr(stdin(), SetArg::TCSANOW, &self.0);
    }
}
