//! Gives each value of a request its source: an argument of the model's, or a variable of the runtime's.

use std::collections::HashSet;

use super::document::{Api, Skip};
use super::names::argument_names;
use super::options::Options;
use super::parameters::{Input, Place, Writing};
use super::schema::{Argument, Merged, Null};
use super::sign_in::SignIn;
use crate::base::json::Raw;
use crate::dispatch::webhook::TakenNames;
use crate::model::tool::request_map::{Encoding, Method, RequestMap};
use crate::model::tool::source::{Placed, Source, SourceKind, Style};

pub struct Mapping<'a> {
    pub map: RequestMap,
    pub arguments: Vec<Argument<'a>>,
    /// Those of the options that it uses.
    pub variables: Vec<String>,
}

/// `encoding` is `None` for a request without a body. `in_url` are the names that the URL's own query has.
pub fn map<'a>(
    api: &Api<'a>,
    (options, sign_in): (&Options, &SignIn),
    (method, encoding): (Method, Option<Encoding>),
    inputs: &[Input<'a>],
    in_url: &[String],
) -> Result<Mapping<'a>, Skip> {
    let map =
        RequestMap { encoding: encoding.unwrap_or_default(), caller_headers: Some(false), ..RequestMap::new(method) };
    let mut mapping = Mapping { map, arguments: Vec::new(), variables: Vec::new() };
    let variable_for = |input: &Input| options.variable_for(&input.name).filter(|_| !input.is_whole_body);
    let of_the_model = inputs.iter().filter(|input| variable_for(input).is_none());
    // The whole body is always `body`, so it chooses first.
    let (whole, others): (Vec<_>, Vec<_>) = of_the_model.partition(|input| input.is_whole_body);
    let mut names =
        argument_names(whole.iter().chain(&others).map(|input| (&*input.name, input.place.name()))).into_iter();
    let whole_name = whole.first().and_then(|_| names.next());

    for input in inputs {
        let source = match (variable_for(input), &whole_name) {
            (Some(variable), _) => mapping.variable(variable, input.required),
            (None, Some(name)) if input.is_whole_body => mapping.whole_body(api, options, input, name)?,
            (None, _) => mapping.argument(input, &names.next().expect("each has one"), Vec::new()),
        };
        mapping.place(api, input, source)?;
    }
    for name in &sign_in.query_variables {
        mapping.map.query.insert(name.clone(), SourceKind::Variable(name.clone()).into());
    }
    if encoding.is_none() && !mapping.map.has_loose_arguments_in_query() {
        // Otherwise an empty JSON object would be sent.
        mapping.map.encoding = Encoding::Text;
        mapping.map.whole_body = Some(Box::new(SourceKind::Constant(Raw::of(&())).into()));
    }
    let key_name = sign_in.key().map(|key| &key.name);
    leave_loose(api, &mut mapping.map, in_url.iter().chain(key_name).cloned().collect()).map(|()| mapping)
}

impl<'a> Mapping<'a> {
    fn variable(&mut self, name: &str, required: bool) -> Source {
        self.variables.push(name.to_owned());
        Source { optional: !required, ..SourceKind::Variable(name.to_owned()).into() }
    }

    fn argument(&mut self, input: &Input<'a>, name: &str, hidden: Vec<String>) -> Source {
        // Outside JSON, a null is left out of the request.
        let null = match (input.is_parameter || input.is_in_form, input.required) {
            (true, true) => Null::Refused,
            (true, false) if input.is_parameter => Null::Allowed,
            _ => Null::AsDeclared,
        };
        self.arguments.push(Argument {
            name: name.to_owned(),
            property: (input.place == Place::Body).then(|| input.name.clone()),
            required: input.required,
            schemas: input.schemas.clone(),
            description: input.description.clone(),
            shape: input.shape,
            null,
            is_in_path: input.place == Place::Path,
            hidden,
        });
        SourceKind::Argument(name.to_owned()).into()
    }

    /// Those of its properties that are variables are laid over the model's object.
    fn whole_body(&mut self, api: &Api<'a>, options: &Options, input: &Input<'a>, name: &str) -> Result<Source, Skip> {
        let mut members = Placed::new();
        if !options.variables.is_empty() && self.map.encoding != Encoding::Text {
            for (property, required) in Merged::of(api, &input.schemas)?.names_in_any_branch(api)? {
                if let Some(variable) = options.variable_for(&property) {
                    members.insert(property.into(), self.variable(variable, required));
                }
            }
        }
        let argument = self.argument(input, name, members.keys().cloned().collect());
        Ok(match members.is_empty() {
            true => argument,
            false => SourceKind::Object { members: Box::new(members), over: Some(Box::new(argument)) }.into(),
        })
    }

    fn place(&mut self, api: &Api<'a>, input: &Input<'a>, mut source: Source) -> Result<(), Skip> {
        let schema = Merged::of(api, &input.schemas)?;
        let may_be_list = schema.may_be("array");
        match input.writing {
            _ if matches!(input.place, Place::Path | Place::Header) => {}
            Writing::Styled(style) if style != Style::Repeat && (may_be_list || schema.may_be("object")) => {
                source.style = Some(style);
            }
            // No style writes a list as JSON, but the default one does so with each item. So the list is made the only item.
            Writing::Json if may_be_list => source = SourceKind::Array(vec![source]).into(),
            _ => {}
        }
        let placed = match input.place {
            _ if input.is_whole_body => {
                self.map.whole_body = Some(Box::new(source));
                return Ok(());
            }
            Place::Path => &mut self.map.path,
            Place::Query => &mut self.map.query,
            Place::Header | Place::Cookie => &mut self.map.headers,
            Place::Body => &mut self.map.body,
        };
        placed.insert(input.name.clone(), source);
        Ok(())
    }
}

/// An argument without a mapping is loose: it goes under its own name to the query or the body, by the method. Leaving
/// loose all that can be keeps the file short and the mapping within its limit.
///
/// But the gateway drops a loose argument whose name resembles a mapped one, or one of `taken`. Such an argument stays mapped.
fn leave_loose(api: &Api, map: &mut RequestMap, mut taken: Vec<String>) -> Result<(), Skip> {
    let loose_place = if map.has_loose_arguments_in_query() { "query" } else { "body" };
    let is_plain = |name: &String, source: &Source| {
        source.style.is_none() && matches!(&source.kind, SourceKind::Argument(argument) if argument == name)
    };
    let mut loose = HashSet::new();
    for (place, name, source) in map.mappings() {
        match place == loose_place && is_plain(name, source) {
            true => drop(loose.insert(name.clone())),
            false => taken.push(name.clone()),
        }
    }
    taken.extend(map.whole_body_members().map(|(name, _)| name.clone()));
    // Each name that stays mapped is then taken too.
    while !taken.is_empty() {
        api.charge(loose.len())?;
        let names = TakenNames::new(&taken);
        taken = loose.extract_if(|name| names.collide_with(name)).collect();
    }
    if loose_place == "query" { &mut map.query } else { &mut map.body }.retain(|name, _| !loose.contains(name));
    Ok(())
}
