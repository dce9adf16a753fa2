//! Reading the files that people write.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

const MAX_LEN: u64 = 64 << 20;
/// In place of a file's name.
pub const STANDARD_STREAM: &str = "-";

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(if path == STANDARD_STREAM { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open(path)
        .and_then(|source| Ok(source.take(MAX_LEN + 1).read_to_end(&mut bytes)?))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= MAX_LEN,
        "{} is larger than the limit of {} MiB",
        path.display(),
        MAX_LEN >> 20
    );
    decode(&bytes, path)
}

/// Takes UTF-8, or UTF-16 with a byte order mark, and gives `\n` for every kind of line end.
pub fn decode(bytes: &[u8], path: &Path) -> Result<String> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_garbled || text.contains('\0') {
        let line = 1 + text
            .split('\n')
            .take_while(|line| !line.contains([char::REPLACEMENT_CHARACTER, '\0']))
            .count();
        bail!(
            "{}, line {line}: this is not UTF-8 text; save the file as UTF-8 (in a spreadsheet, \"CSV UTF-8\")",
            path.display()
        );
    }
    Ok(text)
}
