//! Keeping the values of a render apart from its text, and the filters that must know of that.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};

/// Unicode keeps these for a program's own use, and YAML takes them as letters.
pub(super) const OPEN: char = '\u{fdd0}';
const CLOSE: char = '\u{fdd1}';
const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone)]
pub(super) enum Slot {
    Text(String),
    /// A number, a list or the like, as JSON.
    Data(String),
    /// In a shell's single quotes.
    Quoted(String),
}

impl Slot {
    pub fn text(&self) -> &str {
        let (Self::Text(text) | Self::Data(text) | Self::Quoted(text)) = self;
        text
    }
}

impl Object for Slot {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

#[derive(Default)]
pub(super) struct Slots(Vec<Slot>);

impl Slots {
    /// The slot, if `text` is one marker and no more.
    pub fn only(&self, text: &str) -> Option<&Slot> {
        self.0.get(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?.parse::<usize>().ok()?)
    }

    pub fn replace<'a>(
        &'a self,
        text: &str,
        mut fill: impl FnMut(&'a Slot) -> Result<Cow<'a, str>, String>,
    ) -> Result<String, String> {
        let mut parts = text.split(OPEN);
        let mut filled = String::from(parts.next().unwrap_or_default());
        for part in parts {
            let marked = part
                .split_once(CLOSE)
                .and_then(|(number, rest)| Some((self.0.get(number.parse::<usize>().ok()?)?, rest)));
            let (slot, rest) = marked.ok_or("has the reserved character U+FDD0")?;
            filled.extend([&*fill(slot)?, rest]);
        }
        Ok(filled)
    }

    pub fn expand(&self, text: &str) -> Result<String, String> {
        self.replace(text, |slot| Ok(slot.text().into()))
    }
}

/// Whether some reader would take it for the end of a line, or refuse it.
pub(super) fn is_special(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// A string that JSON and YAML both read back as `text`.
pub(super) fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    if !json.contains(is_special) {
        return json;
    }
    json.chars()
        .map(
            |letter| if is_special(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() },
        )
        .collect()
}

pub(super) fn check_source(source: &str) -> Result<(), String> {
    if source.contains([OPEN, CLOSE]) {
        Err("has the reserved character U+FDD0 or U+FDD1".into())
    } else {
        Ok(())
    }
}

fn failure(cause: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause)
}

fn text_of(state: &State<'_, '_>, value: &Value) -> Result<String, Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    let text = match value.kind() {
        ValueKind::Seq | ValueKind::Map | ValueKind::Iterable => json_of(state, value, 0)?,
        _ => value.to_string(),
    };
    state.consume_fuel(1 + text.len() as u64 / 64).map(|()| text)
}

fn json_of(state: &State<'_, '_>, value: &Value, depth: usize) -> Result<String, Error> {
    state.consume_fuel(1)?;
    let items = |item: &dyn Fn(Value) -> Result<String, Error>| {
        value.try_iter()?.map(item).collect::<Result<Vec<_>, _>>()
    };
    Ok(match value.kind() {
        _ if depth > MAX_DEPTH => return Err(failure("a value is nested too deeply")),
        ValueKind::None => "null".into(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number => value.to_string(),
        ValueKind::Seq | ValueKind::Iterable => {
            format!("[{}]", items(&|item| json_of(state, &item, depth + 1))?.join(", "))
        }
        ValueKind::Map => {
            let entry = |key: Value| {
                Ok(format!(
                    "{}: {}",
                    quoted(&text_of(state, &key)?),
                    json_of(state, &value.get_item(&key)?, depth + 1)?
                ))
            };
            format!("{{{}}}", items(&entry)?.join(", "))
        }
        _ => quoted(&text_of(state, value)?),
    })
}

pub(super) fn install(environment: &mut Environment<'static>) {
    environment.set_formatter(|out, state, value| {
        let slot = match (value.downcast_object_ref::<Slot>(), value.kind()) {
            (Some(slot), _) => slot.clone(),
            // As from `x if y`, which has no else.
            (_, ValueKind::Undefined) => return Ok(()),
            (_, ValueKind::String | ValueKind::Plain | ValueKind::Bytes) => {
                Slot::Text(text_of(state, value)?)
            }
            _ => Slot::Data(json_of(state, value, 0)?),
        };
        state.consume_fuel(slot.text().len() as u64 / 64)?;
        let slots = &mut state.get_or_insert_extension_with(Slots::default).0;
        slots.push(slot);
        Ok(write!(out, "{OPEN}{}{CLOSE}", slots.len() - 1)?)
    });
    environment.add_filter("tojson", |state: &State<'_, '_>, value: Value| {
        json_of(state, &value, 0).map(|json| Value::from_object(Slot::Data(json)))
    });
    environment.add_filter("quote", |state: &State<'_, '_>, value: Value| {
        text_of(state, &value)
            .map(|text| Value::from_object(Slot::Quoted(format!("'{}'", text.replace('\'', r"'\''")))))
    });
    environment.add_filter("b64encode", |state: &State<'_, '_>, value: Value| {
        text_of(state, &value).map(|text| STANDARD.encode(text))
    });
}
