//! Reads our types from a [`Document`], with errors that name the field and never echo a value:
//! `serde_json`'s own messages quote what they found, which may be a secret.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::Deserialize;
use serde::de::value::CowStrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

use super::{Document, Kind, Node, SyntaxError, quoted};

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error(transparent)]
    Field(#[from] FieldError),
}

#[derive(Debug, thiserror::Error)]
#[error("{} {problem}", if path.is_empty() { "the body" } else { path })]
pub struct FieldError {
    /// Such as `params[0].name`; empty for the whole body.
    pub path: String,
    pub problem: String,
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    Ok(decode_node(Document::parse(bytes)?.root())?)
}

pub fn decode_node<T: DeserializeOwned>(node: Node) -> Result<T, FieldError> {
    T::deserialize(node)
}

/// Reads what we stored, which may wrap a value that was at the limit on depth.
pub fn decode_own<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let document = str::from_utf8(bytes).ok().and_then(Document::of_own);
    Ok(decode_node(document.ok_or_else(|| SyntaxError::of(bytes))?.root())?)
}

/// Tells `null` (`Some(None)`) from an omitted field (`None`, by `#[serde(default)]`).
pub fn present<'de, T: Deserialize<'de>, D: de::Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// The newtype name by which [`super::Raw`] asks for a value's text.
const RAW: &str = "toolgate::json::Raw";

pub(super) fn raw_text<'de, D: de::Deserializer<'de>>(from: D) -> Result<Box<str>, D::Error> {
    struct RawVisitor;
    impl Visitor<'_> for RawVisitor {
        type Value = Box<str>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("JSON read by `json::decode`")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            Ok(text.into())
        }
    }
    from.deserialize_newtype_struct(RAW, RawVisitor)
}

impl FieldError {
    pub fn new(path: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { path: path.into(), problem: problem.into() }
    }

    /// The same error, as seen from the enclosing object or array.
    pub fn under(mut self, step: &str) -> Self {
        let separator = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        let step = &step[..step.floor_char_boundary(100)];
        self.path = format!("{step}{separator}{}", self.path);
        self
    }
}

impl de::Error for FieldError {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self::new("", problem.to_string())
    }

    fn invalid_type(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("must be {expected}"))
    }

    fn invalid_value(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(found: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!("must be one of {}, not {}", expected.join(", "), quoted(found)))
    }

    fn unknown_field(_: &str, _: &'static [&'static str]) -> Self {
        Self::custom("is not a known field")
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(field, "is required")
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::new(field, "appears twice")
    }
}

fn require(node: Node<'_>, kind: Kind) -> Result<Node<'_>, FieldError> {
    if node.kind() == kind {
        return Ok(node);
    }
    let (expected, found) = (kind.with_article(), node.kind().with_article());
    Err(de::Error::custom(format_args!("must be {expected}, not {found}")))
}

fn require_str(node: Node<'_>) -> Result<Cow<'_, str>, FieldError> {
    let text = require(node, Kind::String)?.as_str();
    text.ok_or_else(|| de::Error::custom("holds half of a surrogate pair"))
}

fn require_i64(node: Node) -> Result<i64, FieldError> {
    if !require(node, Kind::Number)?.is_integer() {
        return Err(de::Error::custom("must be a whole number"));
    }
    // `1e3` is whole too. The cast saturates, which every range check then refuses.
    let rounded = || node.text().parse::<f64>().map_or(i64::MAX, |number| number as i64);
    Ok(node.text().parse().unwrap_or_else(|_| rounded()))
}

impl<'de> de::Deserializer<'de> for Node<'de> {
    type Error = FieldError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match self.kind() {
            Kind::Null => visitor.visit_unit(),
            Kind::Boolean => self.deserialize_bool(visitor),
            Kind::Number => self.deserialize_i64(visitor),
            Kind::String => self.deserialize_str(visitor),
            Kind::Array => self.deserialize_seq(visitor),
            Kind::Object => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_bool(require(self, Kind::Boolean)?.text() == "true")
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_i64(require_i64(self)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_str(&require_str(self)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        if self.kind() == Kind::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        if name == RAW { visitor.visit_str(self.text()) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_seq(Elements(require(self, Kind::Array)?.items().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        let mut seen = HashSet::new();
        if let Some(key) = self.entries().find_map(|(key, _)| seen.replace(key)) {
            return Err(FieldError::new("", "appears twice").under(&key));
        }
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        visitor.visit_map(Members { rest: require(self, Kind::Object)?.members(), current: None })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        if self.kind() == Kind::Object && self.members().count() == 1 {
            let members = Members { rest: self.members(), current: None };
            return visitor.visit_enum(de::value::MapAccessDeserializer::new(members));
        }
        let Some(name) = self.as_str() else {
            return Err(de::Error::custom(format_args!("must name one of {}", variants.join(", "))));
        };
        // A name from a closed set is unambiguous in any letter case.
        let known = variants.iter().find(|variant| variant.eq_ignore_ascii_case(name.trim()));
        visitor.visit_enum(CowStrDeserializer::new(known.map_or(name, |known| (*known).into())))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Elements<I>(I);

impl<'de, I: Iterator<Item = (usize, Node<'de>)>> de::SeqAccess<'de> for Elements<I> {
    type Error = FieldError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, FieldError> {
        let Some((index, element)) = self.0.next() else { return Ok(None) };
        seed.deserialize(element).map(Some).map_err(|error| error.under(&format!("[{index}]")))
    }
}

struct Members<'de, I> {
    rest: I,
    current: Option<(Cow<'de, str>, Node<'de>)>,
}

impl<'de, I: Iterator<Item = (Node<'de>, Node<'de>)>> de::MapAccess<'de> for Members<'de, I> {
    type Error = FieldError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, FieldError> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        let (key, _) = self.current.insert((require_str(key)?, value));
        let decoded = seed.deserialize(de::value::StrDeserializer::<FieldError>::new(key));
        decoded.map(Some).map_err(|error| error.under(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, FieldError> {
        let (key, value) = self.current.take().expect("serde asks for a key before its value");
        seed.deserialize(value).map_err(|error| error.under(&key))
    }
}
