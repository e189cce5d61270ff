//! Writes JSON as YAML that is pleasant to read and to edit.

use crate::base::json::{self, Kind, Node};

/// A short collection of scalars goes on one line, such as `{argument: id}`.
const MAX_FLOW_BYTES: usize = 72;
/// A longer key needs the explicit form, because a parser looks only 1024 characters ahead for its colon.
const MAX_SIMPLE_KEY_BYTES: usize = 1000;
/// The last six are booleans only to YAML 1.1, which many programs still read.
const NOT_TEXT: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

/// `root` is an object.
pub fn from_json(root: Node) -> String {
    let mut yaml = String::new();
    write_block(&mut yaml, root, 0);
    if yaml.is_empty() { "{}\n".to_owned() } else { yaml }
}

/// Its first line goes on where `out` ends.
fn write_block(out: &mut String, collection: Node, indent: usize) {
    let next_line = |out: &mut String, index: usize| out.extend((index > 0).then(|| " ".repeat(indent)));
    for (index, (key, value)) in collection.members().enumerate() {
        next_line(out, index);
        match scalar(key, false) {
            key if key.len() > MAX_SIMPLE_KEY_BYTES => out.extend(["? ", &key, "\n", &" ".repeat(indent), ":"]),
            key => out.extend([&key, ":"]),
        }
        write_value(out, value, indent + 2, &format!("\n{}", " ".repeat(indent + 2)));
    }
    for (index, item) in collection.items().enumerate().filter(|_| collection.kind() == Kind::Array) {
        // A blank line sets the large items of a file's parts apart.
        out.extend((index > 0 && indent <= 2 && item.kind() == Kind::Object).then_some('\n'));
        next_line(out, index);
        out.push('-');
        write_value(out, item, indent + 2, " ");
    }
}

fn write_value(out: &mut String, value: Node, indent: usize, before_block: &str) {
    if !is_collection(value) {
        return match value.as_str().filter(|text| suits_literal_block(text)) {
            Some(text) => write_literal_block(out, &text, indent),
            None => out.extend([" ", &scalar(value, false), "\n"]),
        };
    }
    if json::compact_len(value) > MAX_FLOW_BYTES || value.items().any(is_collection) {
        out.push_str(before_block);
        return write_block(out, value, indent);
    }
    let (open, items, close): (_, Vec<_>, _) = match value.kind() {
        Kind::Array => (" [", value.items().map(|item| scalar(item, true)).collect(), "]\n"),
        _ => {
            (" {", value.members().map(|(key, value)| scalar(key, true) + ": " + &scalar(value, true)).collect(), "}\n")
        }
    };
    out.extend([open, &items.join(", "), close]);
}

fn write_literal_block(out: &mut String, text: &str, indent: usize) {
    out.push_str(" |-\n");
    for line in text.lines() {
        out.extend([&" ".repeat(if line.is_empty() { 0 } else { indent }), line, "\n"]);
    }
}

fn is_collection(value: Node) -> bool {
    matches!(value.kind(), Kind::Array | Kind::Object)
}

/// An editor that trims the ends of lines must not change the text.
fn suits_literal_block(text: &str) -> bool {
    let is_tidy = text.trim() == text && !text.contains(" \n");
    is_tidy && text.contains('\n') && !text.contains(|symbol| symbol != '\n' && needs_escape(symbol))
}

fn scalar(value: Node, in_flow: bool) -> String {
    let Some(text) = value.as_str() else { return value.text().to_owned() };
    let is_plain = text.starts_with(|first: char| first.is_alphabetic() || "/$_".contains(first))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(|symbol| needs_escape(symbol) || (in_flow && ",[]{}:?".contains(symbol)))
        && !NOT_TEXT.iter().any(|word| word.eq_ignore_ascii_case(&text));
    if is_plain {
        return text.into_owned();
    }
    let mut quoted = String::new();
    for symbol in json::to_string(&text).chars() {
        match needs_escape(symbol) {
            true => quoted += &format!("\\u{:04x}", u32::from(symbol)),
            false => quoted.push(symbol),
        }
    }
    quoted
}

/// YAML refuses these or reads them as line breaks, or else they could hide text from the person who reviews the file.
fn needs_escape(symbol: char) -> bool {
    symbol.is_control()
        || matches!(symbol, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
