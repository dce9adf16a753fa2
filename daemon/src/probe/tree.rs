//! A folder of sysfs or procfs, or of a copy of them on disk or in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rackboot_contract::selector::natural_order;

/// What another machine has sent of its files, by absolute path. None of it touches this machine's disk.
#[derive(Default)]
pub struct Listing {
    pub files: BTreeMap<PathBuf, String>,
    pub links: BTreeMap<PathBuf, String>,
}

pub struct Tree<'a>(PathBuf, Option<&'a Listing>);

impl Listing {
    /// The rest of each path that starts with `folder`.
    fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let within = move |map: &'a BTreeMap<PathBuf, String>| {
            map.range(folder.to_owned()..).map_while(move |(path, _)| path.strip_prefix(folder).ok())
        };
        within(&self.files).chain(within(&self.links))
    }
}

impl<'a> Tree<'a> {
    pub fn at(path: &Path) -> Self {
        Self(path.into(), None)
    }

    pub fn of(listing: &'a Listing) -> Self {
        Self("/".into(), Some(listing))
    }

    pub fn below(&self, path: &str) -> Self {
        Self(if path.is_empty() { self.0.clone() } else { self.0.join(path) }, self.1)
    }

    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has(&self, path: &str) -> bool {
        let path = self.0.join(path);
        self.1
            .map_or_else(|| path.symlink_metadata().is_ok(), |listing| listing.below(&path).next().is_some())
    }

    pub fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        let path = self.0.join(path);
        self.1.map_or_else(|| fs::read(&path).ok(), |listing| Some(listing.files.get(&path)?.clone().into()))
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
        let link = self.below(path).0;
        self.1.map_or_else(
            || Some(fs::read_link(&link).ok()?.to_string_lossy().into_owned()),
            |listing| listing.links.get(&link).cloned(),
        )
    }

    pub fn target_name(&self, path: &str) -> Option<String> {
        Some(self.target(path)?.rsplit('/').next()?.into())
    }

    /// In the order in which people count.
    pub fn children(&self, path: &str) -> Option<Vec<Self>> {
        let folder = self.below(path).0;
        let paths: BTreeSet<PathBuf> = match self.1 {
            None => fs::read_dir(&folder).ok()?.flatten().map(|entry| entry.path()).collect(),
            Some(listing) => self.has(path).then(|| {
                listing.below(&folder).filter_map(|rest| Some(folder.join(rest.iter().next()?))).collect()
            })?,
        };
        let mut all: Vec<Self> = paths.into_iter().map(|path| Self(path, self.1)).collect();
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
