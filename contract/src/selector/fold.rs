//! Writing many names as host ranges, and sorting them as people count.

use std::cmp::Ordering;
use std::fmt::Write;

use super::pattern::MAX_DIGITS;

/// Orders `n2` before `n10`.
pub fn natural_order(left: &str, right: &str) -> Ordering {
    fn runs(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| match run[0].is_ascii_digit() {
            true => {
                let significant = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
                (significant.len(), significant)
            }
            false => (usize::MAX, run),
        })
    }
    runs(left).cmp(runs(right)).then_with(|| left.cmp(right))
}

/// Folds each name's last number, as in `r1n[01-40],r2n[01-12,14]`. A selector reads the result back.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut parts: Vec<Parts<'_>> = names.into_iter().map(Parts::of).collect();
    parts.sort_unstable_by(|a, b| {
        let stems =
            if a.prefix == b.prefix { a.suffix.cmp(b.suffix) } else { natural_order(a.prefix, b.prefix) };
        stems.then((a.digits.len(), a.digits).cmp(&(b.digits.len(), b.digits)))
    });
    parts.dedup();
    let mut text = String::new();
    for family in parts.chunk_by(|a, b| (a.prefix, a.suffix) == (b.prefix, b.suffix) && !a.digits.is_empty())
    {
        let runs = family.chunk_by(|a, b| b.follows(a)).map(|run| match run {
            [first, .., last] => format!("{}-{}", first.digits, last.digits),
            _ => run[0].digits.into(),
        });
        let numbers = runs.collect::<Vec<_>>().join(",");
        let (open, close) = if family.len() > 1 { ("[", "]") } else { ("", "") };
        let comma = if text.is_empty() { "" } else { "," };
        let _ = write!(text, "{comma}{}{open}{numbers}{close}{}", family[0].prefix, family[0].suffix);
    }
    text
}

/// Host ranges, cut short if the names do not fold well.
pub fn abridged(mut ranges: String) -> String {
    const MAX_LEN: usize = 400;
    if ranges.len() > MAX_LEN {
        ranges.truncate(ranges.floor_char_boundary(MAX_LEN));
        ranges.truncate(ranges.rfind(',').unwrap_or(ranges.len()));
        ranges.push_str(",...");
    }
    ranges
}

#[derive(PartialEq)]
struct Parts<'a> {
    prefix: &'a str,
    digits: &'a str,
    suffix: &'a str,
}

impl<'a> Parts<'a> {
    fn of(name: &'a str) -> Self {
        let stem = name.trim_end_matches(|letter: char| !letter.is_ascii_digit());
        let prefix = stem.trim_end_matches(|letter: char| letter.is_ascii_digit());
        match &stem[prefix.len()..] {
            digits if (1..=MAX_DIGITS).contains(&digits.len()) => {
                Self { prefix, digits, suffix: &name[stem.len()..] }
            }
            _ => Self { prefix: name, digits: "", suffix: "" },
        }
    }

    fn follows(&self, previous: &Self) -> bool {
        let padded_alike = self.digits.len() == previous.digits.len() || !self.digits.starts_with('0');
        padded_alike && self.digits.parse::<u64>() == previous.digits.parse::<u64>().map(|number| number + 1)
    }
}
