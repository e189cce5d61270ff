//! JSON without its spacing. Strings and numbers stay as they were written.

use super::{Kind, Node};

pub fn compact_len(value: Node) -> usize {
    match value.kind() {
        // Each key and value is followed by one mark: a colon, a comma or the closing bracket.
        Kind::Array | Kind::Object => 1 + value.items().map(|item| compact_len(item) + 1).sum::<usize>().max(1),
        _ => value.text().len(),
    }
}

pub fn write_compact(out: &mut String, value: Node) {
    match value.kind() {
        Kind::Array => write_list(out, Kind::Array, value.items(), write_compact),
        Kind::Object => write_list(out, Kind::Object, value.members(), |out, (key, value)| {
            out.extend([key.text(), ":"]);
            write_compact(out, value);
        }),
        _ => out.push_str(value.text()),
    }
}

/// Writes the brackets and commas of an array or object, and leaves each item to `write`.
pub fn write_list<T>(
    out: &mut String,
    kind: Kind,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut String, T),
) {
    let (open, close) = if kind == Kind::Array { ('[', ']') } else { ('{', '}') };
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(out, item);
    }
    out.push(close);
}
