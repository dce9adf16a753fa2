//! From traces and lld's link map to a linker script.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use regex_lite::Regex;

/// A pattern may take in so many bytes that are not wanted, if that makes it shorter.
const SLACK: u64 = 256;
const HEAD: &str = "\
/* Written by hw-tests/layout. The kernel maps a program 64 KiB or more at a time, so code that never runs is resident
   if its neighbours run. This keeps together what every daemon runs, and then what BMCs and facts add. A pattern that
   is out of date costs only memory. */
";

struct Section {
    address: u64,
    size: u64,
    /// A function's section without the hashes that change with the compiler, or else the name of an object file.
    name: String,
    /// The first trace that has it.
    tier: Option<usize>,
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

fn sections(map: &str) -> Vec<Section> {
    let row = Regex::new(r"(?m)^ *([0-9a-f]+) +[0-9a-f]+ +([0-9a-f]+) +\d+ +(\S+):\((\.text[^)]*)\)$")
        .expect("a pattern");
    // Crates' hashes, references to earlier positions, and the numbers that the optimiser adds.
    let unstable = Regex::new(r"Cs[0-9A-Za-z]{8,11}_|B[0-9A-Za-z]{0,2}_|(\.llvm)?\.\d+$").expect("a pattern");
    let section = |found: regex_lite::Captures<'_>| {
        let [address, size] = [1, 2].map(|field| u64::from_str_radix(&found[field], 16).expect("a number"));
        let name = match &found[4] {
            ".text" => found[3]
                .trim_end_matches(')')
                .rsplit(['/', '('])
                .next()
                .unwrap_or_default()
                .split_once('-')
                .map_or("", |(_, name)| name)
                .into(),
            name if name.contains("._R") => unstable.replace_all(name, "*").into_owned(),
            name => name.into(),
        };
        Section { address, size, name, tier: None }
    };
    let mut all: Vec<Section> =
        row.captures_iter(map).map(section).filter(|section| section.size > 0).collect();
    all.sort_by_key(|section| section.address);
    all
}

/// The shortest start of `name`, in whole parts, that takes in little of `others`.
fn pattern(name: &str, others: &BTreeMap<&str, u64>) -> String {
    if !name.starts_with('.') {
        return format!("*-{name}(.text)");
    }
    let mut parts = name.split('*');
    let first = parts.next().unwrap_or_default();
    let starting_so =
        others.range(first..).map_while(|(other, size)| Some((other.strip_prefix(first)?, *size)));
    // What is left of each name that matches so far.
    let mut matches: Vec<(&str, u64)> = starting_so.collect();
    let mut end = first.len();
    while matches.iter().map(|(_, size)| size).sum::<u64>() > SLACK
        && let Some(part) = parts.next()
    {
        matches.retain_mut(|(rest, _)| rest.split_once(part).map(|(_, after)| *rest = after).is_some());
        end += 1 + part.len();
    }
    format!("*({}{})", name[..end].replace("**", "*"), if end < name.len() { "*" } else { "" })
}

/// Each of `traces` lists the functions of one tier, by address.
pub fn write(map: &str, traces: &[String]) -> String {
    let mut sections = sections(&read(map));
    for (tier, trace) in traces.iter().enumerate() {
        for address in read(trace).lines().map(|line| u64::from_str_radix(line, 16).expect("an address")) {
            let position = sections.partition_point(|section| section.address <= address);
            if let Some(section) =
                sections[..position].last_mut().filter(|section| address < section.address + section.size)
            {
                section.tier.get_or_insert(tier);
            }
        }
    }
    let mut script = format!("{HEAD}SECTIONS {{ .text : {{\n");
    for tier in 0..traces.len() {
        let (mut others, own) =
            (BTreeMap::new(), || sections.iter().filter(|section| section.tier == Some(tier)));
        for section in sections.iter().filter(|section| section.tier.is_none_or(|other| other > tier)) {
            *others.entry(&*section.name).or_default() += section.size;
        }
        let bytes: u64 = own().map(|section| section.size).sum();
        let _ = writeln!(script, "/* {} functions, {} KiB */", own().count(), bytes >> 10);
        let patterns = own()
            .filter(|section| !section.name.is_empty())
            .map(|section| pattern(&section.name, &others) + "\n");
        script.extend(patterns.collect::<BTreeSet<_>>());
    }
    script + "*(.text .text.*)\n} } INSERT BEFORE .init;\n"
}
