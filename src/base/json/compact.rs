//! JSON without its spacing. Strings and numbers stay as they were written.

use super::{Kind, Node};

impl Node<'_> {
    pub fn compact_len(self) -> usize {
        match self.kind() {
            // Each key and value is followed by one mark: a colon, a comma or the closing bracket.
            Kind::Array | Kind::Object => 1 + self.items().map(|item| item.compact_len() + 1).sum::<usize>().max(1),
            _ => self.text().len(),
        }
    }

    pub fn write_compact(self, out: &mut String) {
        match self.kind() {
            Kind::Array => write_list(out, Kind::Array, self.items(), |out, item| item.write_compact(out)),
            Kind::Object => write_list(out, Kind::Object, self.members(), |out, (key, value)| {
                out.extend([key.text(), ":"]);
                value.write_compact(out);
            }),
            _ => out.push_str(self.text()),
        }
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
