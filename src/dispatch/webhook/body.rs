//! The body of a mapped request, in its encoding. Each error is a clause for the model.

use std::borrow::Cow;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use super::form;
use super::taken_names::TakenNames;
use super::template::Template;
use super::values::{Field, Values, scalar_of, subject};
use crate::base::json::{self, Document, Kind};
use crate::dispatch::http::{FORM, JSON};
use crate::model::tool::request_map::Encoding;
use crate::model::tool::source::{Source, SourceKind};

const TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");

/// The value of `whole_body`. Many frameworks read the query and the top of the body as one set of names, so what the
/// model chooses in either may not take the name of a trusted value in the other.
pub struct WholeBody<'a> {
    source: &'a Source,
    /// `None` if the value is left out.
    json: Option<Cow<'a, str>>,
    /// The model chooses names at its top.
    is_the_models: bool,
}

impl<'a> WholeBody<'a> {
    pub fn new(source: &'a Source, values: &Values<'a>) -> Result<Self, String> {
        let is_the_models = source.layers().any(|layer| matches!(layer.kind, SourceKind::Argument(_)));
        Ok(Self { source, json: values.json(source)?, is_the_models })
    }

    /// The names at its top, unless the model chooses some of them.
    pub fn trusted_names(&self) -> Option<TakenNames> {
        let document = Document::index(self.json.as_ref().filter(|_| !self.is_the_models)?);
        Some(TakenNames::new(document.root().entries().map(|(name, _)| name)))
    }

    pub fn encode(
        &self,
        template: &Template,
        max_bytes: usize,
        headers: &mut HeaderMap,
    ) -> Result<Option<String>, String> {
        let (Some(json), encoding) = (&self.json, template.map.encoding) else { return Ok(None) };
        let document = Document::index(json);
        let stands_in =
            |name: &str| self.is_the_models && template.is_trusted_outside_body(name) && self.fixed(name).is_none();
        let fields = || {
            let members = document.root().entries().filter(|(name, _)| !stands_in(name));
            let style_of =
                |name: &str| self.fixed(name).and_then(|member| member.style).or(self.source.style).unwrap_or_default();
            members
                .map(|(name, value)| Field { style: style_of(&name), name, json: value.text().into() })
                .collect::<Vec<_>>()
        };
        let (content_type, body) = match (encoding, document.root().kind()) {
            (Encoding::Text, _) => (TEXT, scalar_of(self.source, json)?),
            (Encoding::Json, _) if !document.root().entries().any(|(name, _)| stands_in(&name)) => {
                (JSON, Some(json.to_string()))
            }
            (_, Kind::Object) => return of_fields(encoding, &fields(), max_bytes, headers).map(Some),
            (_, Kind::Null) => return Ok(None),
            _ => return Err(format!("{} must be an object", subject(self.source))),
        };
        if body.is_some() {
            headers.entry(CONTENT_TYPE).or_insert(content_type);
        }
        Ok(body)
    }

    /// The source of a name at its top, if the mapping itself has that name.
    fn fixed(&self, name: &str) -> Option<&Source> {
        self.source.layers().find_map(|layer| layer.members()?.get(name))
    }
}

pub fn of_fields(
    encoding: Encoding,
    fields: &[Field],
    max_bytes: usize,
    headers: &mut HeaderMap,
) -> Result<String, String> {
    if fields.iter().map(|field| field.json.len()).sum::<usize>() > max_bytes {
        return Err(too_long(max_bytes));
    }
    let (content_type, body) = match encoding {
        Encoding::Form => (FORM, form::url_encoded(String::new(), fields, max_bytes)?),
        Encoding::Multipart => {
            let (boundary, body) = form::multipart(fields, max_bytes)?;
            // A saved Content-Type could not name the boundary.
            headers.remove(CONTENT_TYPE);
            (format!("multipart/form-data; boundary={boundary}").parse().expect("hex is ASCII"), body)
        }
        // A template with the encoding `text` has a `whole_body`, and so no fields.
        Encoding::Json | Encoding::Text => {
            let mut body = String::new();
            json::write_list(&mut body, Kind::Object, fields.iter(), |out, field| {
                out.extend([&json::to_string(&field.name), ":", &*field.json])
            });
            (JSON, body)
        }
    };
    headers.entry(CONTENT_TYPE).or_insert(content_type);
    Ok(body)
}

pub fn too_long(max_bytes: usize) -> String {
    format!("The arguments make a body longer than {max_bytes} bytes; send less")
}
