//! A folder of sysfs or procfs, or of a copy of them.

use std::fs;
use std::path::{Path, PathBuf};

use rackboot_contract::selector::natural_order;

pub struct Tree(PathBuf);

impl Tree {
    pub fn at(path: &Path) -> Self {
        Self(path.into())
    }

    pub fn below(&self, path: &str) -> Self {
        Self(self.0.join(path))
    }

    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.join(path).symlink_metadata().is_ok()
    }

    pub fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        fs::read(self.0.join(path)).ok()
    }

    pub fn text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes(path)?).trim_matches([' ', '\t', '\n', '\0']).into())
    }

    pub fn number(&self, path: &str) -> Option<u64> {
        self.text(path)?.parse().ok()
    }

    /// Without its `0x`.
    pub fn hex(&self, path: &str) -> Option<String> {
        Some(self.text(path)?.trim_start_matches("0x").to_ascii_lowercase())
    }

    /// Where a symbolic link points, which a partial copy may lack.
    pub fn target(&self, path: &str) -> Option<String> {
        let link = if path.is_empty() { self.0.clone() } else { self.0.join(path) };
        Some(fs::read_link(link).ok()?.to_string_lossy().into_owned())
    }

    pub fn target_name(&self, path: &str) -> Option<String> {
        Some(self.target(path)?.rsplit('/').next()?.into())
    }

    /// In the order in which people count.
    pub fn children(&self, path: &str) -> Option<Vec<Self>> {
        let mut all: Vec<Self> =
            fs::read_dir(self.0.join(path)).ok()?.flatten().map(|entry| Self(entry.path())).collect();
        all.sort_by(|a, b| natural_order(&a.name(), &b.name()));
        Some(all)
    }

    /// Those called `stem` and a number.
    pub fn numbered(&self, path: &str, stem: &str) -> Vec<Self> {
        let mut all = self.children(path).unwrap_or_default();
        all.retain(|child| child.name().strip_prefix(stem).is_some_and(|rest| rest.parse::<u32>().is_ok()));
        all
    }
}

/// The first value of `key` in lines of the form `key : value`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

pub fn shown(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}
