//! Text for people, and JSON for programs.

use std::fmt::{Display, Write};

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use rackboot_contract::api::{Done, Token};
use serde::Serialize;

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    pub const JSON: Self = Self { json: true };

    pub fn is_json(self) -> bool {
        self.json
    }

    pub fn show<T: Serialize>(
        self,
        value: T,
        describe: impl FnOnce(T, &mut String) -> Result<()>,
        out: &mut String,
    ) -> Result<()> {
        if !self.json {
            return describe(value, out);
        }
        *out = serde_json::to_string_pretty(&value)? + "\n";
        // JSON allows these bare, but terminals act on them and YAML readers refuse them.
        if !out.is_ascii() || out.contains('\x7f') {
            let controls = ('\x7f'..='\u{9f}')
                .chain(['\u{fffe}', '\u{ffff}'])
                .filter(|&letter| out.contains(letter))
                .collect::<Vec<_>>();
            controls
                .into_iter()
                .for_each(|letter| *out = out.replace(letter, &format!("\\u{:04x}", u32::from(letter))));
        }
        Ok(())
    }
}

/// Keeps a control character in someone's text from acting on the terminal, or turning the rest of a line round.
pub fn plain(text: String) -> String {
    let acts = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return text;
    }
    text.chars()
        .map(|letter| if acts(letter) { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

/// Writes aligned columns. Empty ones at the end of a row leave no spaces behind.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, out: &mut String) -> Result<()> {
    /// A longer cell pushes only its own row aside.
    const MAX_WIDTH: usize = 64;
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(plain)).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|&width| width <= MAX_WIDTH)
            .max()
            .unwrap_or(0)
    });
    for row in &rows {
        for (cell, width) in row[..N - 1].iter().zip(widths) {
            write!(out, "{cell:width$}  ")?;
        }
        out.push_str(&row[N - 1]);
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    Ok(())
}

/// A table of names and values, without the values that are absent.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, Option<String>)>, out: &mut String) -> Result<()> {
    table(
        rows.into_iter()
            .filter_map(|(name, value)| Some([name.into(), value.filter(|value| !value.is_empty())?])),
        out,
    )
}

pub fn attention(messages: impl IntoIterator<Item = String>, out: &mut String) -> Result<()> {
    // A configuration's syntax error has lines of its own.
    let lines =
        |message: String| message.lines().map(|line| plain(line.into())).collect::<Vec<_>>().join("\n  ");
    Ok(messages.into_iter().try_for_each(|message| writeln!(out, "Needs attention: {}", lines(message)))?)
}

pub fn describe_done(Done { message }: Done, out: &mut String) -> Result<()> {
    Ok(writeln!(out, "{}", plain(message))?)
}

/// It stands alone, so that a script can take it.
pub fn describe_token(Token { token }: Token, out: &mut String) -> Result<()> {
    describe_done(Done { message: token }, out)
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Such as `1 node` or `80 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `45s`, `12m` or `3h`, rounded down.
pub fn span(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

/// Such as `12m ago`.
pub fn ago(unix_ms: u64) -> String {
    format!("{} ago", span(rackboot_admin::unix_ms().saturating_sub(unix_ms) / 1000))
}

pub fn local_time(unix_ms: u64) -> String {
    let time = Timestamp::from_millisecond(unix_ms as i64).unwrap_or(Timestamp::MAX);
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
