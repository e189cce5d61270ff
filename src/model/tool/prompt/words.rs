//! Arguments in words that can be read aloud.
//!
//! The model chooses them, so none of its text may pass for ours or crowd out the rest. Its strings and keys are quoted,
//! what the schema declares gets room first, and whatever does not fit is counted.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Write;

use crate::base::json::{Decimal, Kind, Node};

/// A value is shown with at least this much room, or not at all. Any usual number fits in it.
const MIN_ROOM: usize = 40;
const MAX_TEXT_CHARS: usize = 200;
/// A reader would take these for the end of a quoted text.
const QUOTE_LOOKALIKES: &str = "“”„‟＂″‶〃〝〞〟ʺ˝ˮ״❝❞«»";

type Member<'a> = (Cow<'a, str>, Node<'a>);

pub struct Speaker<'a> {
    /// The names of the schema's properties, at any depth.
    declared: HashSet<Cow<'a, str>>,
}

impl<'a> Speaker<'a> {
    pub fn new(schema: Node<'a>) -> Self {
        let (mut declared, mut parts) = (HashSet::new(), vec![schema]);
        while let Some(part) = parts.pop() {
            declared.extend(part.get("properties").into_iter().flat_map(Node::entries).map(|(name, _)| name));
            parts.extend(part.items());
        }
        Self { declared }
    }

    /// None is left out, even if together they take more than `room`.
    pub fn every_value(&self, members: &[Member], room: &mut usize) -> Vec<String> {
        *room = (members.len() * MIN_ROOM).max(*room);
        let rooms = share(members.iter().map(|(_, value)| need(*value)), room);
        members.iter().zip(rooms).map(|((_, value), room)| self.value(*value, room)).collect()
    }

    /// The first of them that fit in `room`, each after its name.
    pub fn members(&self, members: &[Member], room: &mut usize) -> Vec<String> {
        let name_need = |name: &str| name.len().min(MIN_ROOM);
        let rooms = share(members.iter().map(|(name, value)| name_need(name) + need(*value)), room);
        let word = |((name, value), room): (&Member, usize)| {
            format!("{} {}", text(name, 0), self.value(*value, room.saturating_sub(name_need(name))))
        };
        members.iter().zip(rooms).map(word).collect()
    }

    fn value(&self, value: Node, mut room: usize) -> String {
        let (words, count) = match value.kind() {
            Kind::Null => return "none".into(),
            Kind::Boolean => return value.text().into(),
            Kind::Number => return number(value),
            Kind::String => return text(&value.as_str().unwrap_or_default(), room),
            Kind::Array => {
                let rooms = share(value.items().map(need), &mut room);
                (value.items().zip(rooms).map(|(item, room)| self.value(item, room)).collect(), value.items().count())
            }
            Kind::Object => {
                let (known, invented): (Vec<_>, Vec<_>) =
                    value.entries().partition(|(name, _)| self.declared.contains(name.as_ref()));
                let words = [self.members(&known, &mut room), self.members(&invented, &mut room)].concat();
                (words, known.len() + invented.len())
            }
        };
        if count == 0 { "(empty)".into() } else { format!("({})", list(words, count)) }
    }
}

/// `words` stand for some of `count` things.
pub fn list(mut words: Vec<String>, count: usize) -> String {
    words.extend((count > words.len()).then(|| format!("{} more not shown", count - words.len())));
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// The room in which all of a value is shown that ever would be.
fn need(value: Node) -> usize {
    let length = value.text().len() + 1;
    if matches!(value.kind(), Kind::Array | Kind::Object) { length } else { length.min(MAX_TEXT_CHARS) }
}

/// Takes from `room` for as many of the first `needs` as it can. Small ones are met, and the others share the rest equally.
fn share(needs: impl Iterator<Item = usize>, room: &mut usize) -> Vec<usize> {
    let mut least = 0;
    let fits = |need: &usize| {
        least += MIN_ROOM.min(*need);
        least <= *room
    };
    let mut rooms: Vec<_> = needs.take_while(fits).collect();
    let mut smallest_first: Vec<_> = rooms.iter_mut().collect();
    smallest_first.sort();
    for (others, need) in (1..=smallest_first.len()).rev().zip(smallest_first) {
        *need = (*room / others).min(*need);
        *room -= *need;
    }
    rooms
}

/// A number's text is never cut, since its end may hold the exponent.
fn number(number: Node) -> String {
    if number.text().len() <= MIN_ROOM && !number.text().contains(['e', 'E']) {
        return number.text().into();
    }
    match Decimal::of(number) {
        Some(value) => value.plain(MIN_ROOM).unwrap_or_else(|| format!("about {value:.15}")),
        None => "(a number too large or small to show)".into(),
    }
}

fn text(text: &str, room: usize) -> String {
    let end = text.char_indices().nth(room.clamp(MIN_ROOM, MAX_TEXT_CHARS)).map_or(text.len(), |(end, _)| end);
    let mut shown = String::from('"');
    // Rust's own escaping covers quotes, line breaks, and the characters that turn the direction of text.
    for symbol in text[..end].escape_debug().to_string().replace(r"\'", "'").chars() {
        match symbol {
            _ if is_blank(symbol) => shown.extend(symbol.escape_unicode()),
            _ if QUOTE_LOOKALIKES.contains(symbol) => shown.extend(['\\', symbol]),
            _ => shown.push(symbol),
        }
    }
    shown.push('"');
    if end < text.len() {
        let _ = write!(shown, " (and {} more characters not shown)", text[end..].chars().count());
    }
    shown
}

/// The letters, marks and symbols that show nothing. U+FE0F is not among them, since many an emoji ends in it.
fn is_blank(symbol: char) -> bool {
    matches!(
        u32::from(symbol),
        0x34f | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f | 0x2800 | 0x3164 | 0xfe00..=0xfe0e | 0xffa0
            | 0xe0100..=0xe01ef
    )
}
