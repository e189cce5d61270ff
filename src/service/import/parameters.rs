//! An operation's parameters, in one form for Swagger and OpenAPI 3, and how each is written in a request.

use indexmap::IndexMap;

use super::document::{Api, Object, Skip};
use super::operations::Operation;
use super::schema::{Merged, Shape};
use crate::base::json::{Kind, Node, quoted};
use crate::model::tool::source::Style;

/// More could not fit in a schema.
pub const MAX_INPUTS: usize = 2000;
pub const IS_A_FILE: &str = "is a file";
const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
    Body,
}

/// One value of a request: a parameter, a property of its body, or its whole body.
#[derive(Clone)]
pub struct Input<'a> {
    pub place: Place,
    pub name: String,
    /// The parameter that it stands for or is a part of, if that has another name.
    pub made_from: Option<String>,
    pub required: bool,
    /// The schemas that it must all fit.
    pub schemas: Vec<Node<'a>>,
    pub description: Option<String>,
    pub shape: Shape,
    pub writing: Writing,
    pub is_parameter: bool,
    pub is_in_form: bool,
    /// For Swagger's parameter `in: body`.
    pub is_whole_body: bool,
}

/// How a list or an object is written. OpenAPI's `style` and `explode`, and Swagger's `collectionFormat`, come down to these.
#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    /// A list repeats its name, and an object's members are parameters of their own.
    Exploded,
    Styled(Style),
    Json,
    Tabs,
    /// In a path, after a dot.
    Label,
    /// In a path, after `;name=`.
    Matrix,
}

/// What a mapping can send for an input.
pub enum Sendable<'a> {
    /// The input itself, the same as a string, or its members.
    As(Vec<Input<'a>>),
    /// Nothing, with a clause on why.
    Not(&'static str),
}

impl Place {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Path, Self::Query, Self::Header, Self::Cookie, Self::Body].into_iter().find(|place| place.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Path => "path",
            Self::Query => "query",
            Self::Header => "header",
            Self::Cookie => "cookie",
            Self::Body => "body",
        }
    }
}

impl<'a> Input<'a> {
    pub fn new(place: Place, name: &str, required: bool, schemas: Vec<Node<'a>>) -> Result<Self, Skip> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(Skip(format!(
                "It has a parameter or property whose name is not 1 to {MAX_NAME_BYTES} bytes long."
            )));
        }
        Ok(Self {
            place,
            name: name.to_owned(),
            made_from: None,
            required,
            schemas,
            description: None,
            shape: Shape::AsDeclared,
            writing: Writing::Styled(Style::Repeat),
            is_parameter: false,
            is_in_form: false,
            is_whole_body: false,
        })
    }

    pub fn renamed(self, name: &str) -> Self {
        Self { made_from: Some(self.name).filter(|own| own != name), name: name.to_owned(), ..self }
    }

    /// How a message names it.
    pub fn label(&self) -> String {
        format!(
            "{} {}",
            if self.is_parameter { format!("{} parameter", self.place.name()) } else { "property".into() },
            quoted(&self.name)
        )
    }

    pub fn sendable(mut self, api: &Api<'a>) -> Result<Sendable<'a>, Skip> {
        let schema = Merged::of(api, &self.schemas)?;
        let (is_list, is_object) = (schema.is("array"), schema.is("object"));
        match (self.place, self.writing) {
            (Place::Cookie, _) => return Ok(Sendable::Not("is a cookie")),
            (Place::Body, _) if self.is_in_form && schema.is_file(api)? => return Ok(Sendable::Not(IS_A_FILE)),
            (Place::Path | Place::Header, Writing::Json) => self.shape = Shape::Text("Write it as JSON."),
            (_, Writing::Json) if schema.is("string") => self.shape = Shape::Text("Write it as JSON, with its quotes."),
            (Place::Path | Place::Header, _) if is_object => return Ok(Sendable::Not("is an object")),
            (Place::Path | Place::Header, Writing::Styled(Style::Space)) if is_list => self.shape = Shape::Joined(' '),
            (Place::Path | Place::Header, Writing::Styled(Style::Pipe)) if is_list => self.shape = Shape::Joined('|'),
            (_, Writing::Tabs) if is_list => self.shape = Shape::Joined('\t'),
            (Place::Path | Place::Header, _) if is_list => self.shape = Shape::Joined(','),
            (Place::Query, Writing::Exploded) if is_object => return self.members(api, &schema),
            _ => {}
        }
        Ok(Sendable::As(vec![self]))
    }

    fn members(&self, api: &Api<'a>, schema: &Merged<'a>) -> Result<Sendable<'a>, Skip> {
        let (mut members, required) = (Vec::new(), schema.required(api)?);
        for (name, schemas) in schema.properties(api)? {
            let member = Self::new(self.place, &name, self.required && required.contains(&name), schemas)?;
            if !Merged::of(api, &member.schemas)?.is_forbidden() {
                members.push(Self { is_parameter: true, made_from: Some(self.name.clone()), ..member });
            }
        }
        Ok(if members.is_empty() {
            Sendable::Not("stands for names that the document does not list")
        } else {
            Sendable::As(members)
        })
    }
}

/// An operation's own parameter replaces its path's of the same name and place.
pub fn declared<'a>(api: &Api<'a>, operation: &Operation<'a>, fields: &Object<'a>) -> Result<Vec<Input<'a>>, Skip> {
    let mut inputs = IndexMap::new();
    for list in [operation.shared_parameters, fields.get("parameters")] {
        if let Some(list) = list.filter(|list| list.kind() != Kind::Array) {
            return Err(Skip(format!("Its parameters are {}, and not a list.", list.kind().with_article())));
        }
        for node in api.list(list)? {
            let Some(input) = read(api, node)? else { continue };
            let name = if input.place == Place::Header { input.name.to_ascii_lowercase() } else { input.name.clone() };
            inputs.insert((input.place, name), input);
            if inputs.len() > MAX_INPUTS {
                return Err(Skip(format!("It has over {MAX_INPUTS} parameters.")));
            }
        }
    }
    Ok(inputs.into_values().collect())
}

/// `None` for the blank row that some tools export.
fn read<'a>(api: &Api<'a>, node: Node<'a>) -> Result<Option<Input<'a>>, Skip> {
    let parameter = api.resolved(Some(node))?;
    let (name, location) = (parameter.text("name").unwrap_or_default(), parameter.word("in"));
    let Some(place) = Place::named(if location == "formdata" { "body" } else { &location }) else {
        return Err(Skip(format!(
            "Its parameter {} is in {}, which is no place in a request.",
            quoted(&name),
            quoted(&location)
        )));
    };
    if name.trim().is_empty() && location != "body" && parameter.flag("required") != Some(true) {
        return Ok(None);
    }
    let content = api.object(parameter.get("content"))?.0.into_iter().next();
    let in_content = api.object(content.as_ref().map(|(_, media)| *media))?.get("schema");
    // A Swagger parameter has its type and limits in itself.
    let schemas = vec![parameter.get("schema").or(in_content).unwrap_or(node)];
    let is_json = content.is_some_and(|(media, _)| media.contains("json"));
    let is_swagger = api.top.get("openapi").is_none();
    let writing = match parameter.word("collectionFormat").as_str() {
        _ if is_json => Writing::Json,
        "multi" => Writing::Styled(Style::Repeat),
        "ssv" => Writing::Styled(Style::Space),
        "pipes" => Writing::Styled(Style::Pipe),
        "tsv" => Writing::Tabs,
        format if format == "csv" || is_swagger => Writing::Styled(Style::Comma),
        _ => writing_of(&parameter),
    };
    let required = place == Place::Path || parameter.flag("required") == Some(true);
    Ok(Some(Input {
        description: parameter.text("description").map(Into::into),
        writing,
        is_parameter: true,
        is_in_form: location == "formdata",
        is_whole_body: location == "body",
        ..Input::new(place, if location == "body" { "body" } else { &name }, required, schemas)?
    }))
}

/// For a parameter, or for a form field's entry in `encoding`.
pub fn writing_of(declared: &Object) -> Writing {
    match (declared.word("style").as_str(), declared.flag("explode")) {
        ("deepobject", _) => Writing::Styled(Style::Brackets),
        ("label", _) => Writing::Label,
        ("matrix", _) => Writing::Matrix,
        ("spacedelimited", None | Some(false)) => Writing::Styled(Style::Space),
        ("pipedelimited", None | Some(false)) => Writing::Styled(Style::Pipe),
        (_, Some(false)) => Writing::Styled(Style::Comma),
        _ => Writing::Exploded,
    }
}
