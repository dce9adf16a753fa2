//! The bounds that MiniJinja's fuel does not give.
//!
//! Its lists are lazy and shared, so one that is built on itself doubles for nothing, and the bill comes where no fuel
//! is counted. Only a variable can be built on. So each value is copied out, and paid for, before it gets a name.

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::slots::{Slot, Slots};

/// Compiling recurses once for each operator, so this bounds its stack.
const MAX_TAG_LEN: usize = 4096;
const MAX_DEPTH: usize = 32;

const OPEN: &str = " (";
const NAMED: &str = ")|named ";
const STORED: &str = ")|stored ";

fn copy(state: &State<'_, '_>, value: Value, depth: usize) -> Result<Value, Error> {
    state.consume_fuel(1 + value.as_str().map_or(0, str::len) as u64 / 64)?;
    let inner = |item| copy(state, item, depth + 1);
    match value.kind() {
        _ if depth > MAX_DEPTH => {
            Err(Error::new(ErrorKind::InvalidOperation, "a value is nested too deeply"))
        }
        ValueKind::Seq | ValueKind::Iterable => value.try_iter()?.map(inner).collect(),
        ValueKind::Map => {
            let entries =
                value.try_iter()?.map(|key| Ok((inner(key.clone())?, inner(value.get_item(&key)?)?)));
            Ok(Value::from_pairs(entries.collect::<Result<Vec<_>, Error>>()?))
        }
        _ => Ok(value),
    }
}

pub(super) fn install(environment: &mut Environment<'static>) {
    environment.add_filter("stored", |state: &State<'_, '_>, value: Value| copy(state, value, 0));
    // A copy of a namespace could not be assigned to. All that is in one was copied on its way in.
    environment.add_filter("named", |state: &State<'_, '_>, value: Value| {
        let is_namespace = value.as_object().is_some_and(|object| object.type_name().ends_with("Namespace"));
        if is_namespace { Ok(value) } else { copy(state, value, 0) }
    });
    environment.add_function("namespace", |state: &State<'_, '_>, entries: Option<ValueOrKwargs>| {
        let copied = entries.map(|entries| copy(state, entries.into_value(), 0)).transpose()?;
        minijinja::functions::namespace(copied.map(Into::into))
    });
    environment.add_filter("captured", |state: &State<'_, '_>, text: String| {
        let Some(slots) = state.get_extension::<Slots>() else { return Ok(text) };
        let paid = |slot: &Slot| {
            state.consume_fuel(slot.text().len() as u64 / 64).map_err(|error| error.to_string())
        };
        let expanded = slots.replace(&text, |slot| paid(slot).map(|()| slot.text().into()));
        expanded.map_err(|cause| Error::new(ErrorKind::OutOfFuel, cause))
    });
}

/// What to put in, and where, for the tokens of one `{% %}`. `blocks` has the names of the `set` blocks that are open.
fn insertions(
    tag: &[(Token<'_>, Span)],
    source: &str,
    blocks: &mut Vec<String>,
) -> Result<Vec<(usize, String)>, String> {
    let mut depth = 0;
    let outermost = tag.iter().filter(|(token, _)| {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
            _ => return depth == 0,
        }
        false
    });
    let [(Token::Ident(keyword), first), rest @ .., (_, end)] = &outermost.collect::<Vec<_>>()[..] else {
        return Ok(Vec::new());
    };
    let has = |wanted: fn(&Token<'_>) -> bool| rest.iter().any(|(token, _)| wanted(token));
    let (after, before) = (|span: &Span| span.end_offset as usize, |span: &Span| span.start_offset as usize);
    let is_block = *keyword == "set" && !has(|token| matches!(token, Token::Assign));
    if *keyword == "filter" || (is_block && has(|token| matches!(token, Token::Pipe))) {
        return Err("filters a block; `set` the block to a name, and filter that".into());
    }
    if *keyword == "for" && has(|token| matches!(token, Token::Ident("recursive"))) {
        return Err("has a recursive loop, whose work has no bound".into());
    }
    if is_block {
        blocks.push(source[after(first)..before(end)].trim().into());
    } else if let Some(name) = blocks.pop_if(|_| *keyword == "endset") {
        return Ok(vec![(after(first), format!(" %}}{{% set {name} = {name}|captured "))]);
    }
    let (mut all, mut is_open, mut close) = (Vec::new(), false, NAMED);
    for (token, span) in rest {
        match (*keyword, token, is_open) {
            ("set", Token::Dot, false) => close = STORED,
            ("set" | "with", Token::Assign, false) | ("for", Token::Ident("in"), false)
                if *keyword == "with" || all.is_empty() =>
            {
                all.push((after(span), OPEN.into()));
                is_open = true;
            }
            ("with", Token::Comma, true) | ("for", Token::Ident("if"), true) => {
                all.push((before(span), close.into()));
                is_open = false;
            }
            _ => {}
        }
    }
    all.extend(is_open.then(|| (before(end), close.into())));
    Ok(all)
}

/// The source with those copies in it. One with a syntax error is left for the compiler to explain.
pub(super) fn bounded(source: &str) -> Result<String, String> {
    let (mut text, mut done, mut tag, mut blocks) =
        (String::new(), 0, Vec::<(Token<'_>, Span)>::new(), Vec::new());
    for (token, span) in tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok) {
        if matches!(token, Token::BlockStart | Token::VariableStart | Token::TemplateData(_)) {
            tag.clear();
        }
        if tag.first().is_some_and(|(_, start)| (span.end_offset - start.start_offset) as usize > MAX_TAG_LEN)
        {
            return Err(format!("has a tag that is not closed, or is longer than {MAX_TAG_LEN} bytes"));
        }
        let is_whole = matches!(token, Token::BlockEnd);
        tag.push((token, span));
        for (at, insertion) in if is_whole { insertions(&tag[1..], source, &mut blocks)? } else { Vec::new() }
        {
            text.extend([&source[done..at], &insertion]);
            done = at;
        }
    }
    Ok(text + &source[done..])
}

/// An expression of the bounded source as its author wrote it.
pub(super) fn as_written(expression: &str) -> &str {
    let inner = [NAMED, STORED].iter().find_map(|close| expression.strip_suffix(close.trim_end()));
    inner.map_or(expression, |inner| inner.strip_prefix('(').unwrap_or(inner).trim())
}
