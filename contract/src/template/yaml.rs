//! Putting values into YAML or JSON. Only the scalars that have one are written anew, so all else reads as it did.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle};
use serde::de::IgnoredAny;

use super::slots::{OPEN, Slot, Slots, is_special, quoted};

/// Where the markers of a skeleton stand.
pub(super) struct Outline {
    is_json: bool,
    scalars: Vec<Scalar>,
}

struct Scalar {
    range: Range<usize>,
    style: ScalarStyle,
    /// What it says, with the markers still in it.
    content: String,
}

/// The `|` or `>` of a block scalar, in what lies between the event before it and its content.
fn header_in(gap: &str) -> Option<usize> {
    let mut offset = 0;
    gap.split_inclusive('\n').find_map(|line| {
        let found = line.split('#').next()?.find(['|', '>']).map(|at| offset + at);
        offset += line.len();
        found
    })
}

/// Whether every reader, of YAML 1.1 too, takes it for this very string without quotes.
fn needs_no_quotes(text: &str) -> bool {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_address = text.split('/').next().is_some_and(|start| start.parse::<std::net::Ipv4Addr>().is_ok());
    let is_tame =
        |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./+=@ ".contains(&byte));
    (is_address || text.starts_with(|letter: char| letter.is_ascii_alphabetic()))
        && text.split("://").all(is_tame)
        && !text.ends_with(' ')
        && !WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

impl Outline {
    pub fn of(skeleton: &str, is_json: bool) -> Result<Self, String> {
        let (mut scalars, mut last_end) = (Vec::new(), 0);
        for parsed in Parser::new_from_str(skeleton) {
            let (event, span) = parsed.map_err(|error| {
                format!("is not valid {}: {error}", if is_json { "JSON" } else { "YAML" })
            })?;
            let (Event::Scalar { value, style, .. }, Some(mut range)) = (event, span.byte_range()) else {
                continue;
            };
            let after = std::mem::replace(&mut last_end, range.end);
            if !value.contains(OPEN) {
                continue;
            }
            if matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }) {
                range.start = after
                    + header_in(&skeleton[after..range.end]).ok_or("has a block that cannot be filled")?;
                range.end = range.start + skeleton[range.clone()].trim_end().len();
            }
            scalars.push(Scalar { range, style, content: value.into_owned() });
        }
        Ok(Self { is_json, scalars })
    }

    pub fn fill(&self, skeleton: &str, slots: &Slots) -> Result<String, String> {
        let (mut text, mut done) = (String::with_capacity(skeleton.len()), 0);
        for scalar in &self.scalars {
            text += &between_scalars(&skeleton[done..scalar.range.start], slots)?;
            text += &self.written(scalar, &skeleton[scalar.range.clone()], slots)?;
            done = scalar.range.end;
        }
        text += &between_scalars(&skeleton[done..], slots)?;
        if self.is_json {
            serde_json::from_str::<IgnoredAny>(&text)
                .map_err(|error| format!("is not valid JSON: {error}"))?;
        }
        Ok(text)
    }

    fn written(
        &self,
        Scalar { style, content, .. }: &Scalar,
        source: &str,
        slots: &Slots,
    ) -> Result<String, String> {
        let whole = slots.expand(content)?;
        // A block keeps its look unless a value would shift its lines.
        let in_place = || {
            slots.replace(source, |slot| match slot.text() {
                text if text.is_empty() || text.trim() != text || text.contains(is_special) => {
                    Err(String::new())
                }
                text => Ok(text.into()),
            })
        };
        Ok(match (style, slots.only(content)) {
            (ScalarStyle::Plain { .. }, Some(Slot::Data(json))) => json.clone(),
            (ScalarStyle::Plain { .. }, _) if !self.is_json && needs_no_quotes(&whole) => whole,
            (ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }, _) => {
                in_place().unwrap_or_else(|_| quoted(&whole))
            }
            _ => quoted(&whole),
        })
    }
}

/// Outside scalars a value can be in a comment, or be part of an anchor or a tag.
fn between_scalars(source: &str, slots: &Slots) -> Result<String, String> {
    if !source.contains(OPEN) {
        return Ok(source.into());
    }
    let filled = source.split_inclusive('\n').map(|line| {
        let is_comment =
            line.split(OPEN).next().is_some_and(|before| before.starts_with('#') || before.contains(" #"));
        slots.replace(line, |slot| match slot.text() {
            text if is_comment && text.contains(is_special) => Ok(quoted(text).into()),
            text if is_comment || text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => {
                Ok(text.into())
            }
            _ => Err("has a value in an anchor or a tag".into()),
        })
    });
    filled.collect()
}
