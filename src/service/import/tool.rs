//! Makes a tool of one operation, and checks it as a save would.

use indexmap::IndexMap;

use super::arguments::{self, Mapping};
use super::body::{self, Body};
use super::document::{Api, Object, Skip, shortened};
use super::hosts::Integration;
use super::operations::Operation;
use super::options::Options;
use super::parameters::{self, Input, MAX_INPUTS, Place};
use super::schema::{self, Patterns};
use super::url::Url;
use crate::base::json::Raw;
use crate::model::schema::Dialect;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::headers::{self, MAX_HEADERS, Sending};
use crate::model::tool::request_map::Method;
use crate::model::tool::{Delivery, KindName, Overflow};
use crate::service::control::ToolFields;
use crate::service::control::library::{Fields, exported_tool};

const MAX_DESCRIPTION_CHARS: usize = 1000;
const MAX_SOURCES: usize = 200;

pub struct Maker<'a, 'b> {
    pub api: &'b Api<'a>,
    pub options: &'b Options,
    pub patterns: &'b Patterns,
    pub integration: &'b Integration,
}

pub struct Made {
    pub fields: Fields,
    /// Those of the options that it uses.
    pub variables: Vec<String>,
    /// Says what was left out of it.
    pub note: Option<String>,
}

impl<'a> Maker<'a, '_> {
    pub fn make(&self, operation: &Operation<'a>) -> Result<Made, Skip> {
        let unsendable =
            || Skip(format!("Its method is {}, and a tool sends GET, POST, PUT, PATCH or DELETE.", operation.method));
        let method = Method::from_name(&operation.method).ok_or_else(unsendable)?;
        let fields = self.api.resolved(Some(operation.node))?;
        let declared = parameters::declared(self.api, operation, &fields)?;
        let (in_body, mut declared): (Vec<_>, Vec<_>) =
            declared.into_iter().partition(|input| input.place == Place::Body);
        let body = self.body(method, &fields, in_body)?;
        let url = Url::of(operation, &mut declared)?;
        let mut left_out = Vec::new();
        let parameters = self.sendable(declared, &url, &mut left_out)?;
        let (mapping, schema) = self.arguments(method, &url, parameters, body.as_ref(), &mut left_out)?;

        let is_read = method == Method::Get;
        let tool = FlatDefinition {
            name: operation.name.clone(),
            description: description(operation, &fields),
            parameters: schema,
            parameters_dialect: Dialect::JsonSchema,
            url: Some(url.text),
            ask_first: method == Method::Delete,
            delivery: if is_read { Delivery::Idempotent } else { Delivery::Standard },
            result_headers: is_read.then(|| vec!["Link".to_owned()]),
            result_overflow: Overflow::Shrink,
            ..FlatDefinition::blank(KindName::Webhook)
        };
        let headers =
            body.and_then(|body| body.content_type).map(|media| IndexMap::from([("Content-Type".to_owned(), media)]));
        let given = ToolFields {
            request: Some(Some(Box::new(mapping.map))),
            headers: Some(headers.clone()),
            ..Default::default()
        };
        let checked = given.apply(tool, Some(&self.integration.record), None);
        let (definition, _) = checked.map_err(|refusal| Skip(format!("As a tool, its {}", refusal.message)))?;
        let mut fields = exported_tool(&definition, Some(&self.integration.record.definition.name));
        if let Some(headers) = headers {
            fields.shift_insert(fields.len() - 2, "headers".to_owned(), Raw::of(&headers));
        }
        let note =
            (!left_out.is_empty()).then(|| format!("The tool {} leaves out {}.", operation.name, left_out.join("; ")));
        Ok(Made { fields, variables: mapping.variables, note: note.map(|note| shortened(&note, 500)) })
    }

    /// Some documents give every GET an empty body.
    fn body(&self, method: Method, fields: &Object<'a>, declared: Vec<Input<'a>>) -> Result<Option<Body<'a>>, Skip> {
        let body = body::read(self.api, fields, declared);
        if method != Method::Get {
            return body;
        }
        let is_needed = |body: Body| match (body.whole, body.properties) {
            (Some(whole), properties) => whole.required && properties.is_none_or(|properties| !properties.is_empty()),
            (None, properties) => properties.into_iter().flatten().any(|input| input.required),
        };
        match body?.is_some_and(is_needed) {
            true => Err(Skip("It needs a body, and a GET has none.".into())),
            false => Ok(None),
        }
    }

    /// Without credentials, and without what the gateway sends itself. What cannot be sent is added to `left_out`, or
    /// skips the operation if it is required.
    fn sendable(
        &self,
        declared: Vec<Input<'a>>,
        url: &Url,
        left_out: &mut Vec<String>,
    ) -> Result<Vec<Input<'a>>, Skip> {
        let is_ours = |input: &Input| match input.place {
            _ if self.integration.sign_in.is_credential(input) => self.options.variable_for(&input.name).is_none(),
            Place::Header => {
                headers::parse_name(&input.name, Sending::Envelope).is_err()
                    || input.name.eq_ignore_ascii_case("accept")
            }
            Place::Query => url.query_names.contains(&input.name),
            _ => false,
        };
        let mut inputs = Vec::new();
        for input in declared.into_iter().filter(|input| !is_ours(input)) {
            let (label, required) = (input.label(), input.required);
            match input.sendable(self.api)? {
                Ok(sendable) => inputs.extend(sendable.into_iter().filter(|input| !is_ours(input))),
                Err(why) if required => return Err(Skip(format!("Its required {label} {why}, which cannot be sent."))),
                Err(why) => left_out.push(format!("its {label}, which {why}")),
            }
            if inputs.len() > MAX_INPUTS {
                return Err(Skip(format!("It has over {MAX_INPUTS} parameters.")));
            }
        }
        while inputs.iter().filter(|input| input.place == Place::Header).count() > MAX_HEADERS {
            let Some(last) = inputs.iter().rposition(|input| input.place == Place::Header && !input.required) else {
                break;
            };
            left_out
                .push(format!("its {}, since a tool maps at most {MAX_HEADERS} headers", inputs.remove(last).label()));
        }
        inputs.sort_by_key(|input| input.place);
        Ok(inputs)
    }

    /// The body's properties are arguments of their own, unless there are too many for a schema or a mapping.
    fn arguments(
        &self,
        method: Method,
        url: &Url,
        parameters: Vec<Input<'a>>,
        body: Option<&Body<'a>>,
        left_out: &mut Vec<String>,
    ) -> Result<(Mapping<'a>, Raw), Skip> {
        let attempt = |in_body: &[Input<'a>], choice| {
            let (inputs, sent) = ([&parameters, in_body].concat(), (method, body.map(|body| body.encoding)));
            let mapping =
                arguments::map(self.api, (self.options, &self.integration.sign_in), sent, &inputs, &url.query_names)?;
            if mapping.map.sources().count() > MAX_SOURCES {
                return Ok(None);
            }
            Ok(schema::of_arguments(self.api, self.patterns, &mapping.arguments, choice)?
                .map(|schema| (mapping, schema)))
        };
        if let Some(properties) = body.and_then(|body| body.properties.clone()) {
            let noted = left_out.len();
            let properties = self.sendable(properties, url, left_out)?;
            if properties.is_empty() && left_out.len() > noted {
                return Err(Skip("Its body is a file, which cannot be sent.".into()));
            }
            if let Some(made) = attempt(&properties, body.and_then(|body| body.choice.as_ref()))? {
                return Ok(made);
            }
        }
        let too_many = || Skip("It has more parameters than a tool's schema and mapping can hold.".into());
        match body.map(|body| body.whole.clone()) {
            Some(None) => Err(too_many()),
            whole => attempt(whole.flatten().as_slice(), None)?.ok_or_else(too_many),
        }
    }
}

fn description(operation: &Operation, fields: &Object) -> String {
    let [summary, details] =
        ["summary", "description"].map(|key| shortened(&fields.text(key).unwrap_or_default(), MAX_DESCRIPTION_CHARS));
    let text = match (summary.as_str(), details.as_str()) {
        ("", "") => operation.label.clone(),
        (_, "") => summary,
        _ if details.starts_with(summary.trim_end_matches('.')) => details,
        _ => format!("{summary}\n\n{details}"),
    };
    let warning = if fields.flag("deprecated") == Some(true) { "Deprecated. " } else { "" };
    shortened(&format!("{warning}{text}"), MAX_DESCRIPTION_CHARS)
}
