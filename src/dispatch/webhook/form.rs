//! Writes fields as a query, a form or a multipart body, each in its style.

use std::borrow::Cow;

use percent_encoding::utf8_percent_encode;
use sha2::{Digest, Sha256};

use super::mapping_rules::{NOT_IN_A_PART_NAME, is_part_name};
use super::values::{Field, plain_text};
use crate::base::json::{Document, Kind, Node, quoted};
use crate::dispatch::http::ESCAPED;
use crate::model::tool::source::Style;

/// Each error is a clause for the model.
struct Form<'a> {
    text: String,
    /// Writing stops soon after this many, and the caller refuses the result.
    max_bytes: usize,
    /// Only a multipart body has one.
    boundary: Option<&'a str>,
}

/// Appends to `start`.
pub fn url_encoded(start: String, fields: &[Field], max_bytes: usize) -> Result<String, String> {
    Form { text: start, max_bytes, boundary: None }.finish(fields)
}

/// Gives the boundary and the body.
pub fn multipart(fields: &[Field], max_bytes: usize) -> Result<(String, String), String> {
    // No value can hold a hash of itself, and unlike a random boundary this is the same in a preview and in every resend.
    let hash =
        fields.iter().fold(Sha256::new(), |hash, field| hash.chain_update(&*field.name).chain_update(&*field.json));
    let boundary = hex::encode(&hash.finalize()[..16]);
    let parts = Form { text: String::new(), max_bytes, boundary: Some(&boundary) }.finish(fields)?;
    let body = format!("{parts}--{boundary}--\r\n");
    Ok((boundary, body))
}

impl Form<'_> {
    fn finish(mut self, fields: &[Field]) -> Result<String, String> {
        for Field { name, json, style } in fields {
            let document = Document::index(json);
            let value = document.root();
            match (style, value.kind()) {
                (Style::Repeat, Kind::Array) => value.items().try_for_each(|item| self.write_one(name, item))?,
                (Style::Comma, Kind::Array | Kind::Object) => self.write_joined(name, value, ",")?,
                (Style::Space, Kind::Array | Kind::Object) => self.write_joined(name, value, " ")?,
                (Style::Pipe, Kind::Array | Kind::Object) => self.write_joined(name, value, "|")?,
                (Style::Brackets, _) => self.write_nested(&mut name.to_string(), value)?,
                _ => self.write_one(name, value)?,
            }
        }
        Ok(self.text)
    }

    /// As in OpenAPI, an object gives its keys and values in turn.
    fn write_joined(&mut self, name: &str, value: Node, delimiter: &str) -> Result<(), String> {
        let members = value.members().filter(|(_, value)| value.kind() != Kind::Null).flat_map(<[_; 2]>::from);
        let items = value.items().filter(|_| value.kind() == Kind::Array);
        let items: Vec<_> = members.chain(items).filter_map(plain_text).collect();
        // A comma between items stays literal in a URL, so it differs from the %2C within one. No other delimiter can.
        let stays_literal = delimiter == "," && self.boundary.is_none();
        if !stays_literal && items.iter().any(|item| item.contains(delimiter)) {
            return Err(format!("The items of {} are joined by '{delimiter}', so none may hold that", quoted(name)));
        }
        match stays_literal || items.is_empty() {
            true => self.write(name, &items),
            false => self.write(name, &[items.join(delimiter).into()]),
        }
    }

    /// `a[b][0]=c`. `name` is as it was when this returns.
    fn write_nested(&mut self, name: &mut String, value: Node) -> Result<(), String> {
        let inner: Vec<_> = match value.kind() {
            Kind::Object => value.entries().collect(),
            Kind::Array => value.items().enumerate().map(|(index, item)| (index.to_string().into(), item)).collect(),
            _ => return self.write_one(name, value),
        };
        let length = name.len();
        for (key, value) in inner {
            if key.is_empty() || key.contains(['[', ']']) {
                return Err(format!(
                    "The key {} goes between brackets, so it cannot be empty or hold one",
                    quoted(&key)
                ));
            }
            name.extend(["[", &key, "]"]);
            self.write_nested(name, value)?;
            name.truncate(length);
        }
        Ok(())
    }

    fn write_one(&mut self, name: &str, value: Node) -> Result<(), String> {
        self.write(name, plain_text(value).as_slice())
    }

    /// One name, and its values with commas between them. Without values, nothing.
    fn write(&mut self, name: &str, values: &[Cow<str>]) -> Result<(), String> {
        if values.is_empty() || self.text.len() > self.max_bytes {
            return Ok(());
        }
        if let Some(boundary) = self.boundary {
            if !is_part_name(name) {
                return Err(format!("The name {} cannot be sent, because it holds {NOT_IN_A_PART_NAME}", quoted(name)));
            }
            let head = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
            self.text.extend([&head, &values.join(","), "\r\n"]);
            return Ok(());
        }
        self.text.push_str(if self.text.is_empty() { "" } else { "&" });
        self.text.extend(utf8_percent_encode(name, ESCAPED));
        for (index, value) in values.iter().enumerate() {
            self.text.push(if index == 0 { '=' } else { ',' });
            self.text.extend(utf8_percent_encode(value, ESCAPED));
        }
        Ok(())
    }
}
