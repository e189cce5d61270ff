//! Turns the events of a YAML parser into JSON text, within limits that aliases cannot get around.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use crate::base::json::{self, Document, Kind, MAX_FILE_BYTES, MAX_FILE_DEPTH, MAX_FILE_VALUES, Node};

/// It quotes nothing of the file, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is over {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("it holds over {MAX_FILE_VALUES} keys and values")]
    TooManyValues,
    #[error("it is nested more than {MAX_FILE_DEPTH} levels deep")]
    TooDeep,
    #[error("line {0}: it is not UTF-8 text")]
    NotText(usize),
    #[error("line {}, column {}: {problem}", at.line(), at.col() + 1)]
    Malformed { at: Marker, problem: String },
}

#[derive(Default)]
struct Transcoder {
    json: String,
    open: Vec<Collection>,
    /// The JSON of each value that has an anchor, once that value has ended.
    anchors: HashMap<usize, String>,
    /// What anchors, aliases and merges have copied.
    copied_bytes: usize,
    aliased_values: usize,
}

/// A sequence or a mapping that has not ended yet.
struct Collection {
    is_mapping: bool,
    start: usize,
    anchor: usize,
    /// In a mapping, keys and values both count.
    items: usize,
    has_merge_key: bool,
}

/// Reads a YAML or JSON file. [`Document::index`] can take the result.
pub fn to_json(bytes: &[u8]) -> Result<Cow<'_, str>, ReadError> {
    match decode(bytes)? {
        (text, true) => Err(ReadError::NotText(text.split('\u{fffd}').next().unwrap_or_default().split('\n').count())),
        (text, false) => text_to_json(text),
    }
}

/// The same for somebody else's file, whose prose may hold bytes that are not UTF-8 or characters that YAML forbids.
/// Those are replaced.
pub fn to_json_lossy(bytes: &[u8]) -> Result<Cow<'_, str>, ReadError> {
    let is_forbidden = |symbol: char| symbol.is_control() && !matches!(symbol, '\t' | '\n' | '\r');
    let (text, _) = decode(bytes)?;
    text_to_json(if text.contains(is_forbidden) { text.replace(is_forbidden, " ").into() } else { text })
}

/// Gives whether anything was replaced, too. It reads UTF-16 after a byte order mark, as PowerShell's `>` writes it.
fn decode(bytes: &[u8]) -> Result<(Cow<'_, str>, bool), ReadError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ReadError::TooLarge);
    }
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    Ok((text, is_garbled))
}

fn text_to_json(text: Cow<'_, str>) -> Result<Cow<'_, str>, ReadError> {
    let json = if json::is_file(&text) { text } else { transcode(&text)?.into() };
    if json::most_values(json.as_bytes()) > MAX_FILE_VALUES {
        return Err(ReadError::TooManyValues);
    }
    json::is_file(&json).then_some(json).ok_or(ReadError::TooDeep)
}

fn transcode(yaml: &str) -> Result<String, ReadError> {
    let mut transcoder = Transcoder::default();
    for (count, parsed) in Parser::new_from_str(yaml).enumerate() {
        let (event, span) =
            parsed.map_err(|error| ReadError::Malformed { at: *error.marker(), problem: error.info() })?;
        // A collection is two events, and any other value is one.
        if count > 2 * MAX_FILE_VALUES {
            return Err(ReadError::TooManyValues);
        }
        transcoder.take(event).map_err(|problem| ReadError::Malformed { at: span.start, problem })?;
        // An escape can be three times as long in JSON.
        if transcoder.json.len() > 2 * MAX_FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
    }
    Ok(if transcoder.json.is_empty() { "null".to_owned() } else { transcoder.json })
}

impl Transcoder {
    fn take(&mut self, event: Event) -> Result<(), String> {
        let is_key = self.open.last().is_some_and(|open| open.is_mapping && open.items % 2 == 0);
        match event {
            // A file may end with `---`, which begins an empty document.
            Event::Scalar { value, .. } if self.is_done() && is_null(&value) => Ok(()),
            event if self.is_done() && event.is_node() => Err("a second document begins, and a file holds one".into()),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. })
                    && !tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                if let Some(open) = self.open.last_mut().filter(|_| is_key && is_plain && value == "<<") {
                    open.has_merge_key = true;
                }
                let start = self.begin_item();
                let typed = (is_plain && !is_key).then(|| typed(&value)).flatten();
                self.json += &typed.unwrap_or_else(|| json::to_string(&value));
                self.end_item(start, anchor_id)
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, is_key),
            Event::SequenceStart { .. } | Event::MappingStart { .. } if is_key => Err(KEY_IS_NO_TEXT.into()),
            Event::SequenceStart { anchor_id, .. } => self.begin_collection(false, anchor_id),
            Event::MappingStart { anchor_id, .. } => self.begin_collection(true, anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end_collection(),
            _ => Ok(()),
        }
    }

    fn is_done(&self) -> bool {
        self.open.is_empty() && !self.json.is_empty()
    }

    fn alias(&mut self, anchor: usize, is_key: bool) -> Result<(), String> {
        self.begin_item();
        let value =
            self.anchors.get(&anchor).ok_or("an alias stands within the value that it names, and so has no end")?;
        match value.as_bytes()[0] {
            b'[' | b'{' if is_key => return Err(KEY_IS_NO_TEXT.into()),
            first if is_key && first != b'"' => self.json += &json::to_string(value),
            _ => self.json += value,
        }
        self.aliased_values += json::most_values(value.as_bytes());
        self.count_copy(value.len())
    }

    fn begin_collection(&mut self, is_mapping: bool, anchor: usize) -> Result<(), String> {
        if self.open.len() == MAX_FILE_DEPTH {
            return Err(ReadError::TooDeep.to_string());
        }
        let start = self.begin_item();
        self.json.push(if is_mapping { '{' } else { '[' });
        self.open.push(Collection { is_mapping, start, anchor, items: 0, has_merge_key: false });
        Ok(())
    }

    fn end_collection(&mut self) -> Result<(), String> {
        let Collection { is_mapping, start, anchor, has_merge_key, .. } = self.open.pop().expect("it was begun");
        self.json.push(if is_mapping { '}' } else { ']' });
        if has_merge_key {
            let mapping = self.json.split_off(start);
            self.count_copy(mapping.len())?;
            if json::most_values(mapping.as_bytes()) > MAX_FILE_VALUES {
                return Err(ReadError::TooManyValues.to_string());
            }
            let document = Document::of_own(&mapping).ok_or_else(|| ReadError::TooDeep.to_string())?;
            write_merged(&mut self.json, document.root());
        }
        self.end_item(start, anchor)
    }

    /// Writes the mark that comes before the next item, and gives the place where that item starts.
    fn begin_item(&mut self) -> usize {
        if let Some(open) = self.open.last_mut() {
            if open.items > 0 {
                self.json.push(if open.is_mapping && open.items % 2 == 1 { ':' } else { ',' });
            }
            open.items += 1;
        }
        self.json.len()
    }

    /// The parser numbers anchors from 1.
    fn end_item(&mut self, start: usize, anchor: usize) -> Result<(), String> {
        if anchor == 0 {
            return Ok(());
        }
        self.anchors.insert(anchor, self.json[start..].to_owned());
        self.count_copy(self.json.len() - start + ANCHOR_BYTES)
    }

    fn count_copy(&mut self, bytes: usize) -> Result<(), String> {
        self.copied_bytes += bytes;
        if self.copied_bytes > MAX_FILE_BYTES || self.aliased_values > MAX_FILE_VALUES {
            return Err(format!("its aliases expand past {} MiB or {MAX_FILE_VALUES} values", MAX_FILE_BYTES >> 20));
        }
        Ok(())
    }
}

const KEY_IS_NO_TEXT: &str = "a key must be text, not a list or a mapping";
/// What an anchor takes in memory beside its value.
const ANCHOR_BYTES: usize = 64;

/// The mapping's own keys win over those of its `<<`, and among those the earlier win.
fn write_merged(out: &mut String, mapping: Node) {
    let (merges, mut members): (Vec<_>, Vec<_>) = mapping.members().partition(|(key, _)| key.text() == "\"<<\"");
    let mut keys: HashSet<_> = members.iter().map(|(key, _)| key.text()).collect();
    for (_, merge) in merges {
        let sources = if merge.kind() == Kind::Array { merge.items().collect() } else { vec![merge] };
        members.extend(sources.into_iter().flat_map(Node::members).filter(|(key, _)| keys.insert(key.text())));
    }
    json::write_list(out, Kind::Object, members.into_iter(), |out, (key, value)| {
        out.extend([key.text(), ":", value.text()])
    });
}

/// The JSON of a plain scalar that YAML 1.2 does not read as a string.
fn typed(plain: &str) -> Option<String> {
    match plain {
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Some(plain.to_ascii_lowercase()),
        _ if is_null(plain) => Some("null".to_owned()),
        _ => number(plain),
    }
}

fn is_null(plain: &str) -> bool {
    matches!(plain, "" | "~" | "null" | "Null" | "NULL")
}

/// Digits with a leading zero stay text, since they are far more often a code than a number.
fn number(plain: &str) -> Option<String> {
    if let Some((digits, radix)) = plain.strip_prefix("0x").zip(Some(16)).or(plain.strip_prefix("0o").zip(Some(8))) {
        return u64::from_str_radix(digits, radix).ok().map(|number| number.to_string());
    }
    let (sign, unsigned) = match plain.strip_prefix('-') {
        Some(unsigned) => ("-", unsigned),
        None => ("", plain.strip_prefix('+').unwrap_or(plain)),
    };
    let zero = match unsigned.as_bytes() {
        [b'0'..=b'9', ..] => "",
        [b'.', b'0'..=b'9', ..] => "0",
        _ => return None,
    };
    Some(format!("{sign}{zero}{}", unsigned.strip_suffix('.').unwrap_or(unsigned))).filter(|text| json::is_file(text))
}
