//! An operation's body: the media type to send, and the values that it is made of.

use mime::Mime;

use super::document::{Api, Object, Skip};
use super::parameters::{Input, MAX_INPUTS, Place, Writing, writing_of};
use super::schema::{Choice, Merged, Properties, Shape};
use crate::base::json::quoted;
use crate::model::tool::request_map::Encoding;
use crate::model::tool::source::Style;

const MAX_MEDIA_TYPE_BYTES: usize = 200;

#[derive(Clone)]
pub struct Body<'a> {
    pub encoding: Encoding,
    /// If it is not the one that the encoding sends anyway.
    pub content_type: Option<String>,
    /// The body as one value. Swagger's form parameters have none.
    pub whole: Option<Input<'a>>,
    /// Its properties, if it is an object that lists them.
    pub properties: Option<Vec<Input<'a>>>,
    /// Sets of those properties, of which some must be given.
    pub choice: Option<Choice>,
}

/// `declared` are its parameters in the body, which only Swagger has.
pub fn read<'a>(api: &Api<'a>, operation: &Object<'a>, declared: Vec<Input<'a>>) -> Result<Option<Body<'a>>, Skip> {
    let consumes = api.texts(operation.get("consumes").or(api.top.get("consumes")))?;
    if let Some(whole) = declared.iter().find(|input| input.is_whole_body) {
        // Many documents list forms at their top, and mean JSON for the operations that have a schema.
        let is_meant = |media: &&str| operation.get("consumes").is_some() || !media.contains("form");
        let media: Vec<_> = consumes.iter().map(|media| &**media).filter(is_meant).collect();
        let best = best_of(if media.is_empty() { vec!["application/json"] } else { media })?;
        return of_schema(api, whole.clone(), best, &Object::default()).map(Some);
    }
    if !declared.is_empty() {
        let takes = |wanted: &str| consumes.iter().any(|media| media.contains(wanted));
        let encoding = if takes("multipart") && !takes("urlencoded") { Encoding::Multipart } else { Encoding::Form };
        return Ok(Some(Body { encoding, content_type: None, whole: None, properties: Some(declared), choice: None }));
    }
    let body = api.resolved(operation.get("requestBody"))?;
    let content = api.object(body.get("content"))?;
    if content.0.is_empty() {
        return Ok(None);
    }
    let best = best_of(content.0.keys().map(|media| &**media).collect())?;
    let media = api.resolved(content.get(best.declared))?;
    let whole =
        Input::new(Place::Body, "body", body.flag("required") == Some(true), Vec::from_iter(media.get("schema")))?;
    let whole = Input { description: body.text("description").map(Into::into), is_whole_body: true, ..whole };
    of_schema(api, whole, best, &api.object(media.get("encoding"))?).map(Some)
}

struct MediaType<'a> {
    declared: &'a str,
    /// The lowest is the easiest for a model.
    rank: u8,
    encoding: Encoding,
    content_type: Option<String>,
}

fn best_of(declared: Vec<&str>) -> Result<MediaType<'_>, Skip> {
    let unsendable =
        || Skip(format!("Its body is {}, and only JSON, forms and text can be sent.", quoted(declared[0])));
    declared.iter().filter_map(|media| MediaType::parse(media)).min_by_key(|media| media.rank).ok_or_else(unsendable)
}

impl<'a> MediaType<'a> {
    fn parse(declared: &'a str) -> Option<Self> {
        let is_short = declared.len() <= MAX_MEDIA_TYPE_BYTES;
        // Some documents write a parameter that is none, as in `text/plain; utf-8`.
        let essence_alone = || declared.split(';').next()?.trim().parse().ok();
        let mime: Mime = Some(declared.trim()).filter(|_| is_short)?.parse().ok().or_else(essence_alone)?;
        let (essence, own) = (mime.essence_str(), Some(mime.to_string()));
        let has_version = mime.params().any(|(name, _)| name != mime::CHARSET);
        let is_text =
            ["text/", "xml", "yaml", "json", "graphql", "sdp", "sql", "jwt"].iter().any(|word| essence.contains(word));
        let (rank, encoding, content_type) = match essence {
            "application/json" => (0, Encoding::Json, own.filter(|_| has_version)),
            "application/json-patch+json" => (3, Encoding::Json, own),
            "*/*" | "application/*" | "application/*+json" => (2, Encoding::Json, None),
            _ if essence.ends_with("+json") || essence == "text/json" => (1, Encoding::Json, own),
            "application/x-www-form-urlencoded" => (4, Encoding::Form, None),
            "multipart/form-data" | "application/form-data" => (5, Encoding::Multipart, None),
            "text/plain" | "text/*" => (6, Encoding::Text, None),
            "application/octet-stream" => (8, Encoding::Text, own),
            _ if is_text && !essence.contains("openxml") => (7, Encoding::Text, own),
            _ => return None,
        };
        Some(Self { declared, rank, encoding, content_type })
    }
}

/// `styles` is the media type's `encoding`.
fn of_schema<'a>(api: &Api<'a>, mut whole: Input<'a>, media: MediaType, styles: &Object<'a>) -> Result<Body<'a>, Skip> {
    let (MediaType { encoding, content_type, .. }, schema) = (media, Merged::of(api, &whole.schemas)?);
    let is_form = matches!(encoding, Encoding::Form | Encoding::Multipart);
    (whole.is_parameter, whole.writing) = (false, Writing::Styled(Style::Repeat));
    let mut body = Body { encoding, content_type, whole: None, properties: None, choice: None };
    if encoding == Encoding::Text {
        if !schema.is("string") || schema.is_file(api)? {
            whole.shape = Shape::Text("The whole body of the request, as text.");
            let media = body.content_type.as_ref().map(|media| format!("Its media type is {media}."));
            whole.description = Some(Vec::from_iter(whole.description.into_iter().chain(media)).join(" "));
        }
        return Ok(Body { whole: Some(whole), ..body });
    }
    if is_form && !schema.may_be("object") {
        return Err(Skip("Its body is a form, but its schema is not of an object.".into()));
    }
    let writing = |name: &str| api.object(styles.get(name)).map(|declared| writing_of(&declared));
    for name in styles.0.keys().filter(|_| is_form) {
        if writing(name)? == Writing::Styled(Style::Brackets) {
            whole.writing = Writing::Styled(Style::Brackets);
        }
    }
    let (properties, choice) = (all_properties(api, &schema)?, schema.choice(api)?);
    let lists_its_properties =
        schema.may_be("object") && !schema.is_base_type && (!properties.is_empty() || schema.is_closed());
    if lists_its_properties && properties.len() <= MAX_INPUTS && (choice.is_some() || !schema.has_alternatives()) {
        let (mut inputs, required) = (Vec::new(), schema.required(api)?);
        for (name, schemas) in properties {
            if !Merged::of(api, &schemas)?.is_forbidden() {
                let input = Input::new(Place::Body, &name, required.contains(&name), schemas)?;
                inputs.push(if is_form {
                    Input { writing: writing(&name)?, is_in_form: true, ..input }
                } else {
                    input
                });
            }
        }
        (body.properties, body.choice) = (Some(inputs), choice);
    }
    Ok(Body { whole: Some(whole), ..body })
}

/// A property that is only named in `required` takes any value.
fn all_properties<'a>(api: &Api<'a>, schema: &Merged<'a>) -> Result<Properties<'a>, Skip> {
    let mut properties = schema.properties(api)?;
    if !properties.is_empty() {
        schema.required(api)?.into_iter().for_each(|name| _ = properties.entry(name).or_default());
    }
    Ok(properties)
}
