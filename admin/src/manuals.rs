//! Man pages and shell completions, made from a program's own command line.

use std::path::Path;
use std::{fs, io};

use clap_complete::{Generator, Shell};
use nix::sys::stat::{Mode, umask};

/// `share` is a folder such as `/usr/share`.
pub fn write(mut command: clap::Command, share: &Path) -> io::Result<()> {
    // Whatever a server has set for its own files, these are for everyone.
    umask(Mode::from_bits_truncate(0o022));
    let made = |folder: &str| fs::create_dir_all(share.join(folder)).map(|()| share.join(folder));
    clap_mangen::generate_to(command.clone(), made("man/man1")?)?;
    let name = command.get_name().to_owned();
    for (shell, folder) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Fish, "fish/vendor_completions.d"),
        (Shell::Zsh, "zsh/vendor-completions"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, &name, &mut script);
        fs::write(made(folder)?.join(shell.file_name(&name)), script)?;
    }
    Ok(())
}
