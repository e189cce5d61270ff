//! A value in other forms: for libraries that want a `Value`, and for comparing by hash.

use serde_json::{Number, Value};

use super::{Ambiguity, Decimal, Kind, Node};

/// This byte occurs in no UTF-8, so it can end any part of the canonical form.
const END: u8 = 0xff;

/// Rounds numbers. It is built by hand, because parsing as `Value` gives one private key a meaning and refuses `1e999`.
pub fn to_value(node: Node) -> Value {
    match node.kind() {
        Kind::Null => Value::Null,
        Kind::Boolean => Value::Bool(node.text() == "true"),
        Kind::Number => to_number(node).into(),
        Kind::String => node.as_str().unwrap_or_default().into(),
        Kind::Array => node.items().map(to_value).collect(),
        Kind::Object => node.entries().map(|(key, value)| (key, to_value(value))).collect(),
    }
}

pub fn to_number(number: Node) -> Number {
    let text = number.text();
    let float = || Number::from_f64(text.parse::<f64>().ok()?.clamp(f64::MIN, f64::MAX));
    let integer = text.parse::<i64>().map(Number::from).or_else(|_| text.parse::<u64>().map(Number::from));
    integer.ok().or_else(float).expect("a JSON number reads as a float")
}

/// Whether they differ in spacing and escapes at most. The order of keys and the digits of numbers count.
pub fn is_same(a: Node, b: Node) -> bool {
    a.text() == b.text()
        || match (a.kind(), b.kind()) {
            (Kind::String, Kind::String) => a.as_str().is_some_and(|text| Some(text) == b.as_str()),
            (Kind::Array, Kind::Array) | (Kind::Object, Kind::Object) => {
                a.node_count() == b.node_count() && a.items().zip(b.items()).all(|(a, b)| is_same(a, b))
            }
            _ => false,
        }
}

pub fn check_unambiguous(node: Node) -> Result<(), Ambiguity> {
    write_canonical(&mut Vec::new(), node)
}

/// Writes the same bytes whatever the spacing, escapes and order of keys. An ambiguous value has no such form.
pub fn write_canonical(out: &mut Vec<u8>, node: Node) -> Result<(), Ambiguity> {
    write_with(out, node, &|out, number| out.extend_from_slice(number.text().as_bytes()))
}

/// The same, but numbers that [`to_number`] reads as equal, such as `1` and `1.0`, are written alike too.
pub fn write_by_value(out: &mut Vec<u8>, node: Node) -> Result<(), Ambiguity> {
    write_with(out, node, &|out, number| {
        let number = to_number(number);
        let float = number.as_f64().unwrap_or_default();
        let whole = number.as_i128().or((float.fract() == 0.0 && float.abs() < 1e20).then_some(float as i128));
        out.extend(whole.map_or_else(|| format!("{float:e}"), |whole| whole.to_string()).bytes());
    })
}

/// The same, but with no rounding: only numbers of exactly the same value are written alike.
pub fn write_by_exact_value(out: &mut Vec<u8>, node: Node) -> Result<(), Ambiguity> {
    write_with(out, node, &|out, number| {
        out.extend(Decimal::of(number).map_or_else(|| number.text().to_owned(), |value| value.to_string()).bytes());
    })
}

fn write_with(out: &mut Vec<u8>, node: Node, write_number: &impl Fn(&mut Vec<u8>, Node)) -> Result<(), Ambiguity> {
    match node.kind() {
        Kind::String => write_text(out, &node.as_str().ok_or(Ambiguity::LoneSurrogate)?),
        Kind::Array => {
            out.push(b'[');
            node.items().try_for_each(|item| write_with(out, item, write_number))?;
        }
        Kind::Object => {
            out.push(b'{');
            let mut entries = Vec::new();
            for (key, value) in node.members() {
                entries.push((key.as_str().ok_or(Ambiguity::LoneSurrogate)?, value));
            }
            entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
            if let Some([(key, _), _]) = entries.array_windows().find(|[(a, _), (b, _)]| a == b) {
                return Err(Ambiguity::RepeatedKey(key.to_string()));
            }
            for (key, value) in entries {
                write_text(out, &key);
                out.push(END);
                write_with(out, value, write_number)?;
            }
        }
        Kind::Number => write_number(out, node),
        Kind::Null | Kind::Boolean => out.extend_from_slice(node.text().as_bytes()),
    }
    out.push(END);
    Ok(())
}

fn write_text(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
}
