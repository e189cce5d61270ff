//! A value in other forms: for libraries that want a `Value`, and for comparing by hash.

use serde_json::{Number, Value};

use super::{Ambiguity, Kind, Node};

impl Node<'_> {
    /// Built by hand, because parsing as `Value` gives one private key a meaning and refuses `1e999`.
    pub fn rounded(self) -> Value {
        match self.kind() {
            Kind::Null => Value::Null,
            Kind::Boolean => Value::Bool(self.text() == "true"),
            Kind::Number => self.rounded_number().into(),
            Kind::String => self.as_str().unwrap_or_default().into(),
            Kind::Array => self.items().map(Node::rounded).collect(),
            Kind::Object => self.entries().map(|(key, value)| (key, value.rounded())).collect(),
        }
    }

    pub fn rounded_number(self) -> Number {
        let text = self.text();
        let float = || Number::from_f64(text.parse::<f64>().ok()?.clamp(f64::MIN, f64::MAX));
        let integer = text.parse::<i64>().map(Number::from).or_else(|_| text.parse::<u64>().map(Number::from));
        integer.ok().or_else(float).expect("a JSON number reads as a float")
    }

    /// Writes the same bytes whatever the spacing, escapes and order of keys. What is ambiguous has no such form.
    pub fn write_canonical(self, out: &mut Vec<u8>) -> Result<(), Ambiguity> {
        // 0xff occurs in no UTF-8, so it can end any part.
        let text = |out: &mut Vec<u8>, text: &str| {
            out.push(b'"');
            out.extend_from_slice(text.as_bytes());
            out.push(0xff);
            Ok(())
        };
        match self.kind() {
            Kind::String => return text(out, &self.as_str().ok_or(Ambiguity::LoneSurrogate)?),
            Kind::Array => {
                out.push(b'[');
                self.items().try_for_each(|item| item.write_canonical(out))?;
            }
            Kind::Object => {
                out.push(b'{');
                let mut entries = Vec::new();
                for (key, value) in self.members() {
                    entries.push((key.as_str().ok_or(Ambiguity::LoneSurrogate)?, value));
                }
                entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
                if let Some([(key, _), _]) = entries.array_windows().find(|[(a, _), (b, _)]| a == b) {
                    return Err(Ambiguity::RepeatedKey(key.to_string()));
                }
                for (key, value) in entries {
                    text(out, &key)?;
                    value.write_canonical(out)?;
                }
            }
            Kind::Null | Kind::Boolean | Kind::Number => out.extend_from_slice(self.text().as_bytes()),
        }
        out.push(0xff);
        Ok(())
    }
}
