//! The question that a person is asked before a call runs.
//!
//! The model chooses the arguments, so none of its text may pass for ours or crowd out the rest. Its strings and keys are
//! quoted, each argument has its own share of the room, and whatever does not fit is counted aloud.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use super::Definition;
use crate::base::json::{Kind, Node, Raw, quoted};
use crate::model::schema;

/// Rooms are in characters of the model's own text. This one is shared equally among the arguments.
const TOTAL_ROOM: usize = 4000;
/// The least that an argument, a member or an item gets. Any usual number fits in it.
const MIN_ROOM: usize = 40;
const MAX_TEXT_CHARS: usize = 200;
const MAX_UNDECLARED: usize = 20;
/// A reader would take these for the end of a quoted text.
const QUOTE_LOOKALIKES: &str = "“”„‟＂″〃ʺ«»";

enum Piece<'a> {
    Text(&'a str),
    Argument(&'a str),
}

/// The error says what is wrong with the tool's `confirm_prompt`.
pub fn check(tool: &Definition) -> Result<(), String> {
    let Some(sentence) = &tool.confirm_prompt else { return Ok(()) };
    let declared = schema::argument_names(&tool.parameters);
    pieces(sentence).try_for_each(|piece| match piece {
        Piece::Text(text) if text.contains(['{', '}']) => Err("has a brace without its partner".into()),
        Piece::Argument(name) if !declared.contains(name) => {
            Err(format!("names the argument {}, which parameters.properties does not declare", quoted(name)))
        }
        Piece::Text(_) | Piece::Argument(_) => Ok(()),
    })
}

/// `arguments` is an object that has passed the tool's check.
pub fn fill(tool: &Definition, arguments: &Raw) -> String {
    let (declared, document) = (schema::argument_names(&tool.parameters), arguments.document());
    // The model can order its arguments and, under some schemas, invent more. So the declared ones come first.
    let (known, invented): (Vec<_>, Vec<_>) =
        document.root().entries().partition(|(name, _)| declared.contains(name.as_ref()));
    let shown_invented = invented.len().min(MAX_UNDECLARED);
    let sentence: Vec<_> = tool.confirm_prompt.iter().flat_map(|sentence| pieces(sentence)).collect();
    let placeholders: Vec<_> = sentence.iter().filter_map(Piece::argument).collect();
    let placed: HashSet<_> = placeholders.iter().copied().collect();
    // An argument that the sentence names twice takes two shares.
    let shares = known.len() + shown_invented + placeholders.len() - placed.len();
    let room = (TOTAL_ROOM / shares.max(1)).max(MIN_ROOM);
    let values: HashMap<_, _> = known.iter().map(|(name, value)| (name.as_ref(), in_words(*value, room))).collect();

    let prompt = String::from_iter(sentence.iter().map(|piece| match *piece {
        Piece::Text(text) => text,
        Piece::Argument(name) => values.get(name).map_or("(not given)", String::as_str),
    }));
    let omitted = known.iter().map(|(name, _)| name.as_ref()).filter(|name| !placed.contains(name));
    let mut rest: Vec<_> = omitted.map(|name| format!("{} {}", spoken(name), values[name])).collect();
    rest.extend(invented[..shown_invented].iter().map(|(name, value)| member(name, *value, room)));
    let rest = list(rest, invented.len() - shown_invented);

    match (&tool.confirm_prompt, rest.is_empty()) {
        (Some(_), true) => prompt,
        (Some(_), false) => format!("{prompt} With {rest}."),
        (None, true) => format!("Run {}?", spoken(&tool.name)),
        (None, false) => format!("Run {} with {rest}?", spoken(&tool.name)),
    }
}

impl<'a> Piece<'a> {
    fn argument(&self) -> Option<&'a str> {
        if let Self::Argument(name) = self { Some(name) } else { None }
    }
}

fn pieces(sentence: &str) -> impl Iterator<Item = Piece<'_>> {
    sentence.split_inclusive('}').flat_map(|part| match part.strip_suffix('}').and_then(|part| part.rsplit_once('{')) {
        Some((text, name)) => vec![Piece::Text(text), Piece::Argument(name.trim())],
        None => vec![Piece::Text(part)],
    })
}

/// For a name that the tenant chose.
fn spoken(name: &str) -> String {
    name.replace('_', " ")
}

fn in_words(value: Node, room: usize) -> String {
    match value.kind() {
        Kind::Null => "none".into(),
        Kind::Boolean => value.text().into(),
        Kind::Number => shortened(value.text(), room, str::to_owned),
        Kind::String => shortened(&value.as_str().unwrap_or_default(), room, in_quotes),
        Kind::Array => group(value.items(), room, in_words),
        Kind::Object => group(value.entries(), room, |(name, value), room| member(&name, value, room)),
    }
}

fn member(name: &str, value: Node, room: usize) -> String {
    let name = shortened(name, 0, in_quotes);
    format!("{name} {}", in_words(value, room.saturating_sub(name.len())))
}

fn group<T>(parts: impl Iterator<Item = T> + Clone, room: usize, word: impl Fn(T, usize) -> String) -> String {
    let count = parts.clone().count();
    if count == 0 {
        return "(empty)".into();
    }
    let shown = count.min(room / MIN_ROOM);
    let words = parts.take(shown).map(|part| word(part, room / shown)).collect();
    format!("({})", list(words, count - shown))
}

fn list(mut words: Vec<String>, left_out: usize) -> String {
    words.extend((left_out > 0).then(|| format!("{left_out} more not shown")));
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

fn shortened(text: &str, room: usize, show: fn(&str) -> String) -> String {
    let end = text.char_indices().nth(room.clamp(MIN_ROOM, MAX_TEXT_CHARS)).map_or(text.len(), |(end, _)| end);
    let mut shown = show(&text[..end]);
    if end < text.len() {
        let _ = write!(shown, " (and {} more characters not shown)", text[end..].chars().count());
    }
    shown
}

/// Escapes quotes, line breaks, and all that is invisible or turns the direction of text.
fn in_quotes(text: &str) -> String {
    let escaped = text.escape_debug().to_string().replace(r"\'", "'");
    let marked =
        escaped.chars().flat_map(|char| QUOTE_LOOKALIKES.contains(char).then_some('\\').into_iter().chain([char]));
    format!("\"{}\"", String::from_iter(marked))
}
