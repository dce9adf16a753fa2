//! A list of nodes, as a spreadsheet or a vendor saves it.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use hashbrown::HashMap;
use rackboot_contract::edit::NodePatch;
use rackboot_contract::inventory::Inventory;
use rackboot_contract::model::{Invalid, Key, Mac, Name};

/// Titles and notes may stand above the header, up to this line.
const HEADER_WITHIN: usize = 50;

pub struct Row {
    pub line: usize,
    pub name: Name,
    pub patch: NodePatch,
}

#[derive(Default)]
pub struct Sheet {
    pub rows: Vec<Row>,
    /// Each with its line.
    pub faults: Vec<(Option<usize>, String)>,
    pub notes: Vec<String>,
}

#[derive(Clone, PartialEq)]
enum Column {
    Name,
    Mac,
    Ip,
    Ipv6,
    Profile,
    BmcMac,
    BmcIp,
    SwitchPort,
    BmcSwitchPort,
    Serial,
    Label(Key),
    Unnamed,
    Secret,
}

/// Headings in the form that [`key_of`] gives them. The first that a sheet has is taken; any other is a label.
const HEADINGS: [(Column, &[&str]); 10] = [
    (Column::Name, &["name", "hostname", "host_name", "node_name", "nodename", "node", "host"]),
    (Column::Mac, &["mac", "macaddress", "hwaddr", "port_guid"]),
    (Column::Ip, &["ip", "ipaddress", "ipaddr", "ipv4"]),
    (Column::Ipv6, &["ipv6", "ip6"]),
    (Column::Profile, &["profile"]),
    (Column::BmcMac, &["bmc_mac", "bmcmac", "ipmi_mac", "idrac_mac", "ilo_mac", "xcc_mac"]),
    (Column::BmcIp, &["bmc_ip", "bmcip", "ipmi_ip", "idrac_ip", "ilo_ip", "xcc_ip"]),
    (Column::SwitchPort, &["switch_port", "switchport"]),
    (Column::BmcSwitchPort, &["bmc_switch_port", "bmc_switchport"]),
    (Column::Serial, &["serial", "serial_number", "serialnumber", "serial_no", "service_tag"]),
];

/// `BMC  IP-Address` becomes `bmc_ip_address`.
fn key_of(heading: &str) -> String {
    let lowered = heading.to_lowercase();
    lowered
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

/// Which of `keys` is the column with these `spellings`. Each may also end in `address`.
fn position_of(spellings: &[&str], keys: &[String]) -> Option<usize> {
    let is_spelled = |key: &str, spelling: &str| {
        key.strip_prefix(spelling).is_some_and(|rest| matches!(rest, "" | "_address" | "_addr"))
    };
    let exact = |spelling: &&str| keys.iter().position(|key| key == spelling);
    let with_suffix =
        |spelling: &&str| keys.iter().position(|key| is_spelled(key, spelling) && spellings[0] != "name");
    spellings.iter().find_map(|spelling| exact(spelling).or_else(|| with_suffix(spelling)))
}

/// Removes the spaces and quotes around a cell, and the marks that keep a spreadsheet from reading it as a number.
fn clean(cell: &str) -> &str {
    let cell =
        cell.trim_matches(|letter: char| letter.is_whitespace() || matches!(letter, '\u{200b}' | '\u{feff}'));
    let quoted =
        cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    quoted.map_or(cell, str::trim)
}

/// Each record with the line on which it starts.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    reader.into_records().map_while(Result::ok).map(move |record| {
        // The reader's position is before any empty lines that it skipped.
        let line = record.position().map_or(0, |at| {
            at.line() as usize + text[at.byte() as usize..].bytes().take_while(|&byte| byte == b'\n').count()
        });
        (line, record)
    })
}

fn columns_of(header: &StringRecord) -> Result<Vec<Column>> {
    let keys: Vec<String> = header.iter().map(key_of).collect();
    let mut columns = Vec::new();
    for (position, key) in keys.iter().enumerate() {
        ensure!(key.is_empty() || !keys[..position].contains(key), "two columns are called {key}");
        let is_secret = ["password", "passwd", "passphrase", "secret", "token", "credential"]
            .iter()
            .any(|word| key.contains(word))
            || key.split('_').any(|word| matches!(word, "pass" | "pw" | "pwd"));
        columns.push(
            match HEADINGS.iter().find(|(_, spellings)| position_of(spellings, &keys) == Some(position)) {
                Some((column, _)) => column.clone(),
                None if key.is_empty() => Column::Unnamed,
                None if is_secret => Column::Secret,
                None => Column::Label(key.parse()?),
            },
        );
    }
    Ok(columns)
}

/// The delimiter, and the header's line and cells. It is the row that has most of the required headings.
fn find_header(text: &str) -> Result<(u8, usize, StringRecord)> {
    let missing_in = |record: &StringRecord| -> Vec<&str> {
        let keys: Vec<String> = record.iter().map(key_of).collect();
        let absent = HEADINGS[..3].iter().filter(|(_, spellings)| position_of(spellings, &keys).is_none());
        // A machine can be known by where it sits, or by its serial number, in place of its MAC address.
        let can_enrol = HEADINGS.iter().any(|(column, spellings)| {
            matches!(column, Column::SwitchPort | Column::Serial) && position_of(spellings, &keys).is_some()
        });
        let has_ipv6 = position_of(HEADINGS[3].1, &keys).is_some();
        absent
            .filter(|(column, _)| {
                !((can_enrol && *column == Column::Mac) || (has_ipv6 && *column == Column::Ip))
            })
            .map(|(_, spellings)| spellings[0])
            .collect()
    };
    let top = &text[..text.match_indices('\n').nth(2 * HEADER_WITHIN).map_or(text.len(), |(end, _)| end)];
    let candidates = b",;\t|"
        .iter()
        .flat_map(|&delimiter| records(top, delimiter).map(move |(line, record)| (delimiter, line, record)));
    let best = candidates
        .filter(|(_, line, _)| *line <= HEADER_WITHIN)
        .min_by_key(|(_, line, record)| (missing_in(record).len(), record[0].starts_with("# "), *line));
    let (delimiter, line, header) = best.context("it is empty")?;
    match missing_in(&header)[..] {
        [] => Ok((delimiter, line, header)),
        [_, _, _] => bail!(
            "no header row was found; it needs the columns name, mac and ip, divided by commas, semicolons or tabs"
        ),
        ref missing => bail!("line {line}: the header has no column {}", missing.join(" and no column ")),
    }
}

pub fn parse(text: &str) -> Result<Sheet> {
    let (delimiter, header_line, header) = find_header(text)?;
    let columns = columns_of(&header).with_context(|| format!("line {header_line}"))?;
    let (mut sheet, mut first_lines) = (Sheet::default(), HashMap::<Name, usize>::new());
    let mut has_values = vec![false; columns.len()];
    for (line, record) in records(text, delimiter).skip_while(|(line, _)| *line <= header_line) {
        let cells: Vec<&str> = record.iter().map(clean).collect();
        // A number such as #7 is a value.
        let is_comment = cells[0].strip_prefix('#').is_some_and(|rest| rest.parse::<u32>().is_err());
        if is_comment
            && matches!(columns[0], Column::Label(_))
            && cells.iter().any(|cell| cell.parse::<Mac>().is_ok())
        {
            sheet.faults.push((
                Some(line),
                "it may be a comment, or a node whose first label starts with #; remove the row or the #"
                    .into(),
            ));
        }
        if is_comment
            || cells.iter().all(|cell| cell.is_empty())
            || cells.iter().copied().eq(header.iter().map(clean))
        {
            continue;
        }
        ensure!(
            sheet.rows.len() < Inventory::MAX_NODES,
            "it has more than the {} nodes that one server holds",
            Inventory::MAX_NODES
        );
        has_values.iter_mut().zip(&cells).for_each(|(has_value, cell)| *has_value |= !cell.is_empty());
        let mut fault = |cause: String| sheet.faults.push((Some(line), cause));
        let Some((name, patch)) = read_row(&columns, &cells, char::from(delimiter), &mut fault) else {
            continue;
        };
        match *first_lines.entry(name.clone()).or_insert(line) {
            first if first != line => fault(format!("the name {name} is also on line {first}")),
            _ if patch.mac.is_none() && patch.ip.is_none() && patch.ipv6.is_none() => {}
            _ => sheet.rows.push(Row { line, name, patch }),
        }
    }
    ensure!(!sheet.rows.is_empty() || !sheet.faults.is_empty(), "it has a header but no nodes");
    for (position, column) in columns.iter().enumerate().filter(|(position, _)| has_values[*position]) {
        sheet.notes.extend(match column {
            Column::Unnamed => Some(format!("column {} was left out, as it has no heading", position + 1)),
            Column::Secret => {
                Some(format!("column {:?} was left out, as labels are not secret", clean(&header[position])))
            }
            _ => None,
        });
    }
    let labels =
        columns.iter().filter_map(|column| if let Column::Label(key) = column { Some(&**key) } else { None });
    sheet.notes.extend(
        Some(labels.collect::<Vec<_>>().join(", "))
            .filter(|keys| !keys.is_empty())
            .map(|keys| format!("these columns are labels: {keys}")),
    );
    Ok(sheet)
}

fn address(cell: &str) -> Result<Ipv4Addr, Invalid> {
    let cause = match cell {
        _ if cell.parse::<Ipv6Addr>().is_ok() => "put it in a column called ipv6",
        _ if cell.contains('/') => "leave out the prefix length",
        _ if cell.split('.').any(|part| part.len() > 1 && part.starts_with('0')) => {
            "leave out leading zeros, which some programs read as octal"
        }
        _ => "write four numbers up to 255, as in 192.0.2.11",
    };
    cell.parse().map_err(|_| Invalid::new(cell, "an IPv4 address", cause))
}

fn address_v6(cell: &str) -> Result<Ipv6Addr, Invalid> {
    let cause =
        if cell.contains('/') { "leave out the prefix length" } else { "write it as in 2001:db8::11" };
    cell.parse().map_err(|_| Invalid::new(cell, "an IPv6 address", cause))
}

fn serial(cell: &str) -> Result<String, Invalid> {
    let cause = "a spreadsheet turned it into a number; format the column as text and enter it again";
    match cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok() {
        true => Err(Invalid::new(cell, "a serial number", cause)),
        false => Ok(cell.trim_start_matches('\'').into()),
    }
}

/// Reports each cell that is wrong, and returns the rest if the row has a name.
fn read_row(
    columns: &[Column],
    cells: &[&str],
    delimiter: char,
    fault: &mut impl FnMut(String),
) -> Option<(Name, NodePatch)> {
    let holds_rows = |cell: &&str| {
        cell.contains('\n')
            && cell.contains(delimiter)
            && cell.split([delimiter, '\n']).any(|part| part.parse::<Mac>().is_ok())
    };
    if cells.iter().any(holds_rows) {
        fault("a quote is not closed, and takes in the lines after it".into());
        return None;
    }
    if cells.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
        fault(format!(
            "it has more cells than the header's {}; put quotes around a value with {delimiter:?} in it",
            columns.len()
        ));
        return None;
    }
    let is_blank = |cell: &str| cell.is_empty() || cell == "-" || cell.eq_ignore_ascii_case("n/a");
    let can_enrol = columns
        .iter()
        .zip(cells)
        .any(|(column, cell)| matches!(column, Column::SwitchPort | Column::Serial) && !is_blank(cell));
    if !can_enrol && !columns.contains(&Column::Mac) {
        fault("it has no MAC address, switch port or serial number".into());
    }
    let has_ipv6 = columns.iter().zip(cells).any(|(column, cell)| *column == Column::Ipv6 && !is_blank(cell));
    if !has_ipv6 && !columns.contains(&Column::Ip) {
        fault("ipv6 is empty".into());
    }
    let (mut name, mut patch) = (None, NodePatch::default());
    for (position, column) in columns.iter().enumerate() {
        let cell = cells.get(position).copied().unwrap_or_default();
        let heading = HEADINGS.iter().position(|(known, _)| known == column);
        let read = match column {
            Column::Mac if can_enrol && is_blank(cell) => Ok(()),
            // The second is for a node that gets its address from another DHCP server.
            Column::Ip if (has_ipv6 && is_blank(cell)) || cell.eq_ignore_ascii_case("dhcp") => Ok(()),
            Column::Name | Column::Mac | Column::Ip if cell.is_empty() => Err(None),
            _ if cell.is_empty() => Ok(()),
            Column::BmcMac
            | Column::Ipv6
            | Column::BmcIp
            | Column::Profile
            | Column::SwitchPort
            | Column::BmcSwitchPort
            | Column::Serial
                if is_blank(cell) =>
            {
                Ok(())
            }
            Column::Name => cell.parse().map(|value| name = Some(value)).map_err(Some),
            Column::Mac => {
                cell.trim_start_matches('\'').parse().map(|value| patch.mac = Some(value)).map_err(Some)
            }
            Column::BmcMac => {
                cell.trim_start_matches('\'').parse().map(|value| patch.bmc_mac = Some(value)).map_err(Some)
            }
            Column::Ip => address(cell).map(|value| patch.ip = Some(value)).map_err(Some),
            Column::Ipv6 => address_v6(cell).map(|value| patch.ipv6 = Some(value)).map_err(Some),
            Column::BmcIp => address(cell).map(|value| patch.bmc_ip = Some(value)).map_err(Some),
            Column::Profile => cell.parse().map(|value| patch.profile = Some(value)).map_err(Some),
            Column::SwitchPort => cell.parse().map(|value| patch.switch_port = Some(value)).map_err(Some),
            Column::BmcSwitchPort => {
                cell.parse().map(|value| patch.bmc_switch_port = Some(value)).map_err(Some)
            }
            Column::Serial => serial(cell).map(|value| patch.serial = Some(value)).map_err(Some),
            Column::Label(key) => {
                patch.labels.insert(key.clone(), cell.into());
                Ok(())
            }
            Column::Unnamed | Column::Secret => Ok(()),
        };
        if let (Err(invalid), Some(heading)) = (read, heading) {
            let heading = HEADINGS[heading].1[0];
            fault(
                invalid
                    .map_or_else(|| format!("{heading} is empty"), |invalid| format!("{heading}: {invalid}")),
            );
        }
    }
    Some((name?, patch))
}

#[cfg(test)]
mod tests;
