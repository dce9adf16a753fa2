//! `rackboot node import`.

use std::path::Path;

use anyhow::{Context, Result};
use hashbrown::HashMap;
use rackboot_contract::edit::Edit;
use rackboot_contract::model::Name;

use super::client::Client;
use super::edits::{self, EditFlags};
use super::ochami;
use super::sheet::{self, Sheet};

pub fn run(client: &Client, path: &Path, flags: EditFlags, out: &mut String) -> Result<()> {
    let text = crate::text::read(path)?;
    if ochami::is_one(&text) {
        let (rows, faults) =
            ochami::parse(&text).with_context(|| format!("cannot import {}", path.display()))?;
        return if faults.is_empty() {
            edits::submit(client, &Edit::ImportNodes(rows), flags, out)
        } else {
            Err(edits::refusal(faults))
        };
    }
    let Sheet { rows, mut faults, notes } =
        sheet::parse(&text).with_context(|| format!("cannot import {}", path.display()))?;
    let lines: HashMap<Name, usize> = rows.iter().map(|row| (row.name.clone(), row.line)).collect();
    // Even when some rows are unreadable the rest is checked, so that one run names every error.
    let edit = Edit::ImportNodes(rows.into_iter().map(|row| (row.name, row.patch)).collect());
    let problems = match client.edit(&edit, flags.dry_run || !faults.is_empty())? {
        Ok(mut report) if faults.is_empty() => {
            report.notes.extend(notes);
            return edits::show(report, flags, out);
        }
        outcome => outcome.err().unwrap_or_default(),
    };
    let line_of = |name: &Option<Name>| name.as_ref().and_then(|name| lines.get(name)).copied();
    faults.extend(problems.iter().map(|problem| {
        let other = line_of(&problem.other_node).map(|line| format!(", on line {line}")).unwrap_or_default();
        (line_of(&problem.node), format!("{problem}{other}"))
    }));
    faults.sort_by_key(|(line, _)| *line);
    let place = |line: Option<usize>| {
        line.map(|line| format!("{}, line {line}: ", path.display())).unwrap_or_default()
    };
    Err(edits::refusal(faults.into_iter().map(|(line, cause)| place(line) + &cause).collect()))
}
