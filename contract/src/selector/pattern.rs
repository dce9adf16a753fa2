//! Text with numeric ranges and stars in it, matched without being expanded.

use std::str::FromStr;

use crate::inventory::Inventory;

/// Matching backtracks over stars and ranges, so their number is bounded.
const MAX_STARS: usize = 3;
const MAX_BRACKETS: usize = 8;
pub(super) const MAX_DIGITS: usize = 18;

#[derive(Debug, Clone)]
pub struct Pattern(Vec<Piece>);

#[derive(Debug, Clone)]
enum Piece {
    Text(String),
    Numbers(Vec<Range>),
    Star,
}

/// `08-12` pads to two digits, and `8-12` does not pad.
#[derive(Debug, Clone, Copy)]
struct Range {
    first: u64,
    last: u64,
    width: usize,
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        matches(&self.0, text.as_bytes())
    }

    /// The text with which every match starts.
    pub fn prefix(&self) -> &str {
        if let Some(Piece::Text(text)) = self.0.first() { text } else { "" }
    }

    /// Every name that the pattern stands for; none if it has a star.
    pub fn expand(&self) -> Vec<String> {
        self.0.iter().fold(vec![String::new()], |prefixes, piece| {
            let endings: Vec<String> = match piece {
                Piece::Text(text) => vec![text.clone()],
                Piece::Numbers(ranges) => ranges.iter().flat_map(|range| range.spellings()).collect(),
                Piece::Star => Vec::new(),
            };
            prefixes
                .iter()
                .flat_map(|prefix| endings.iter().map(move |ending| format!("{prefix}{ending}")))
                .collect()
        })
    }
}

fn matches(pieces: &[Piece], text: &[u8]) -> bool {
    match pieces {
        [] => text.is_empty(),
        [Piece::Star] => true,
        [Piece::Star, rest @ ..] => (0..=text.len()).any(|skipped| matches(rest, &text[skipped..])),
        [Piece::Text(wanted), rest @ ..] => {
            text.strip_prefix(wanted.as_bytes()).is_some_and(|text| matches(rest, text))
        }
        [Piece::Numbers(ranges), rest @ ..] => {
            let mut number = 0;
            let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).take(MAX_DIGITS);
            (1..).zip(digits).any(|(length, digit)| {
                number = number * 10 + u64::from(digit - b'0');
                ranges.iter().any(|range| range.spells(number, length)) && matches(rest, &text[length..])
            })
        }
    }
}

impl Range {
    fn spells(self, number: u64, length: usize) -> bool {
        let own_length = number.checked_ilog10().unwrap_or(0) as usize + 1;
        (self.first..=self.last).contains(&number) && length == own_length.max(self.width)
    }

    fn spellings(self) -> impl Iterator<Item = String> {
        (self.first..=self.last).map(move |number| format!("{number:0width$}", width = self.width))
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (first.trim(), last.trim());
        let number = |digits: &str| {
            let plain = digits.len() <= MAX_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
            digits
                .parse()
                .ok()
                .filter(|_| plain)
                .ok_or_else(|| format!("{text:?} is not a range such as 01-40"))
        };
        let range = Self { first: number(first)?, last: number(last)?, width: first.len() };
        if range.first > range.last {
            return Err(format!("the range {text} runs backwards"));
        }
        if !range.spells(range.last, last.len()) {
            return Err(format!("the two ends of {text} are padded differently"));
        }
        Ok(range)
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let (mut pieces, mut stars, mut brackets, mut names) = (Vec::new(), 0, 0, 1u64);
        while !text.is_empty() {
            let piece;
            (piece, text) = match text.find(['[', ']', '*']) {
                Some(0) if text.starts_with('*') => {
                    stars += 1;
                    (Piece::Star, &text[1..])
                }
                Some(0) => {
                    let inside = text.strip_prefix('[').and_then(|text| text.split_once(']'));
                    let (list, rest) = inside.ok_or("its brackets do not pair up")?;
                    let ranges: Vec<Range> = list.split(',').map(str::parse).collect::<Result<_, _>>()?;
                    let count = ranges
                        .iter()
                        .fold(0u64, |sum, range| sum.saturating_add(range.last - range.first + 1));
                    (brackets, names) = (brackets + 1, names.saturating_mul(count));
                    (Piece::Numbers(ranges), rest)
                }
                end => {
                    let (plain, rest) = text.split_at(end.unwrap_or(text.len()));
                    (Piece::Text(plain.into()), rest)
                }
            };
            pieces.push(piece);
        }
        if stars > MAX_STARS || brackets > MAX_BRACKETS {
            return Err(format!("a term can have at most {MAX_STARS} stars and {MAX_BRACKETS} ranges"));
        }
        if names > 4 * Inventory::MAX_NODES as u64 {
            return Err("its ranges stand for more than a million names; use * instead".into());
        }
        Ok(Self(pieces))
    }
}
