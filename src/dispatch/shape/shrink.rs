//! `result_overflow: "shrink"`: valid JSON within the cap, at the cost of the largest arrays' and strings' ends.

use super::Shaped;
use super::notice::{Loss, Notice};
use crate::base::json::{self, Kind, Node, Raw};

const MAX_LOSSES_LISTED: usize = 20;
const MAX_PATH_BYTES: usize = 200;

#[derive(Default)]
struct Shrinker {
    path: String,
    losses: Vec<Loss>,
    has_unlisted_losses: bool,
}

pub fn to_fit(answer: Node, max_bytes: usize) -> Shaped {
    let (mut shrinker, mut out) = (Shrinker::default(), String::new());
    let smallest = if answer.kind() == Kind::Object { 2 } else { least_bytes(answer) };
    if smallest <= max_bytes {
        shrinker.write(answer, max_bytes, &mut out)
    } else {
        shrinker.lose("values", 0, 1)
    }
    let Shrinker { losses, has_unlisted_losses: has_more, .. } = shrinker;
    let truncated = !losses.is_empty();
    Shaped {
        result: Raw::parse(&out).ok(),
        truncated,
        dropped: truncated.then(|| Raw::of(&losses)),
        notices: Vec::from_iter(truncated.then_some(Notice::Shrunk { losses, has_more })),
        is_json: true,
        variables: None,
    }
}

/// The size of a value with its strings and arrays emptied, which keeps its shape.
fn least_bytes(value: Node) -> usize {
    match value.kind() {
        Kind::String | Kind::Array => 2,
        Kind::Object => {
            value.members().map(|(key, value)| key.text().len() + 2 + least_bytes(value)).sum::<usize>().max(1) + 1
        }
        _ => value.text().len(),
    }
}

impl Shrinker {
    /// Writes at most `room` bytes, which is at least [`least_bytes`], or 2 for an object.
    fn write(&mut self, value: Node, room: usize, out: &mut String) {
        match value.kind() {
            _ if json::compact_len(value) <= room => json::write_compact(out, value),
            Kind::Array => self.array(value, room, out),
            Kind::Object => self.object(value, room, out),
            _ => self.string(value, room, out),
        }
    }

    fn string(&mut self, value: Node, room: usize, out: &mut String) {
        let text = value.as_str().unwrap_or_default();
        let candidate = &text[..text.floor_char_boundary(room)];
        let ends: Vec<_> = candidate.char_indices().map(|(at, symbol)| at + symbol.len_utf8()).collect();
        // Escapes make the written length differ from the text's own.
        let kept = ends.partition_point(|end| json::to_string(&text[..*end]).len() <= room);
        out.push_str(&json::to_string(&text[..kept.checked_sub(1).map_or(0, |last| ends[last])]));
        // A string that is not valid Unicode has no characters to count, and goes whole.
        self.lose("characters", kept, if text.is_empty() { 1 } else { text.chars().count() });
    }

    /// Whole items, since half a record misleads. One more is shrunk only if they leave most of the room unused.
    fn array(&mut self, value: Node, room: usize, out: &mut String) {
        let mut left = room - 1;
        let mut allotted = Vec::new();
        for item in value.items() {
            let size = json::compact_len(item);
            if size >= left {
                if (allotted.is_empty() || left > room / 2) && least_bytes(item) < left {
                    allotted.push((item, left - 1));
                }
                break;
            }
            allotted.push((item, size));
            left -= size + 1;
        }
        self.lose("items", allotted.len(), value.items().count());
        json::write_list(out, Kind::Array, allotted.into_iter().enumerate(), |out, (index, (item, room))| {
            self.below(&format!("[{index}]"), |this| this.write(item, room, out));
        });
    }

    /// Every value may take the same number of bytes, so the small ones stay whole. Keys are dropped
    /// only when even the emptied shape does not fit.
    fn object(&mut self, value: Node, room: usize, out: &mut String) {
        let mut for_values = room - 1;
        let (mut members, mut least_in_all) = (Vec::new(), 0);
        for (key, value) in value.members() {
            let (overhead, least) = (key.text().len() + 2, least_bytes(value));
            let available = (for_values - least_in_all).saturating_sub(overhead);
            // An object with too many keys of its own can still keep its first ones.
            let least = if least > available && value.kind() == Kind::Object { available.max(2) } else { least };
            if least > available {
                break;
            }
            (for_values, least_in_all) = (for_values - overhead, least_in_all + least);
            members.push((key, value, least, json::compact_len(value)));
        }
        self.lose("keys", members.len(), value.members().count());

        let total_at =
            |level: usize| members.iter().map(|(_, _, least, size)| level.min(*size).max(*least)).sum::<usize>();
        let mut level = 0;
        for bit in (0..=room.ilog2()).rev() {
            level += usize::from(total_at(level + (1 << bit)) <= for_values) << bit;
        }
        let mut spare = for_values - total_at(level);
        json::write_list(out, Kind::Object, members.into_iter(), |out, (key, value, least, size)| {
            out.extend([key.text(), ":"]);
            let (start, room) = (out.len(), level.min(size).max(least) + spare);
            let separator = if self.path.is_empty() { "" } else { "." };
            self.below(&format!("{separator}{}", key.as_str().unwrap_or_default()), |this| {
                this.write(value, room, out)
            });
            spare = room - (out.len() - start);
        });
    }

    fn below(&mut self, step: &str, work: impl FnOnce(&mut Self)) {
        let length = self.path.len();
        self.path.push_str(step);
        work(self);
        self.path.truncate(length);
    }

    fn lose(&mut self, unit: &'static str, kept: usize, of: usize) {
        self.has_unlisted_losses |= kept < of && self.losses.len() == MAX_LOSSES_LISTED;
        if kept < of && self.losses.len() < MAX_LOSSES_LISTED {
            let path = self.path[..self.path.floor_char_boundary(MAX_PATH_BYTES)].to_owned();
            self.losses.push(Loss { path, unit, kept, dropped: of - kept });
        }
    }
}
