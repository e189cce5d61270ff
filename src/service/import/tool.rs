//! Makes a tool of one operation, and checks it as a save would.

use super::arguments::{self, Mapping};
use super::body::{self, Body};
use super::document::{Api, Object, Skip, shortened};
use super::hosts::Integration;
use super::operations::Operation;
use super::options::Options;
use super::parameters::{self, IS_A_FILE, Input, MAX_INPUTS, Place, Sendable};
use super::schema::{self, Patterns};
use super::url::Url;
use crate::base::json::{self, Raw, quoted};
use crate::model::schema::Dialect;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::headers::{self, MAX_HEADERS, Sending};
use crate::model::tool::request_map::{Method, RequestMap};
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
    /// Says what a person would not expect of it.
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
        let mut remarks = Vec::new();
        let body = self.body(method, &fields, in_body, &mut remarks)?;
        let url = Url::of(self.api, operation, &mut declared, &mut remarks)?;
        let parameters = self.sendable(declared, &url, &mut remarks)?;
        let (mapping, schema) = self.arguments(method, &url, parameters, body.as_ref(), &mut remarks)?;
        // No mapping reaches into an argument, so a property of a variable's name there is still the model's.
        let lower_schema = schema.text().to_lowercase();
        for name in &self.options.variables {
            if lower_schema.contains(&format!("{}:{{", json::to_string(&name.to_lowercase()))) {
                remarks.push(format!("still lets the model set {} within another argument", quoted(name)));
            }
        }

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
        let map = RequestMap { content_type: body.and_then(|body| body.content_type), ..mapping.map };
        let given = ToolFields { request: Some(Some(Box::new(map))), ..Default::default() };
        let checked = given.apply(tool, Some(&self.integration.record), None);
        let (definition, _) = checked.map_err(|refusal| Skip(format!("As a tool, its {}", refusal.message)))?;
        let fields = exported_tool(&definition, Some(&self.integration.record.definition.name));
        let note = (!remarks.is_empty()).then(|| format!("The tool {} {}.", operation.name, remarks.join("; ")));
        Ok(Made { fields, variables: mapping.variables, note: note.map(|note| shortened(&note, 500)) })
    }

    /// Some documents give every GET an empty body.
    fn body(
        &self,
        method: Method,
        fields: &Object<'a>,
        declared: Vec<Input<'a>>,
        remarks: &mut Vec<String>,
    ) -> Result<Option<Body<'a>>, Skip> {
        let body = match body::read(self.api, fields, declared)? {
            Some(body) if method == Method::Get => body,
            body => return Ok(body),
        };
        let is_required = match &body.whole {
            Some(whole) => whole.required,
            None => body.properties.iter().flatten().any(|input| input.required),
        };
        match body.properties.is_some_and(|properties| properties.is_empty()) {
            true => {}
            false if is_required => return Err(Skip("It needs a body, and a GET has none.".into())),
            false => remarks.push("leaves out its body, since a GET has none".into()),
        }
        Ok(None)
    }

    /// Without credentials, and without what the gateway sends itself. What cannot be sent gets a remark, or
    /// skips the operation if it is required.
    fn sendable(&self, declared: Vec<Input<'a>>, url: &Url, remarks: &mut Vec<String>) -> Result<Vec<Input<'a>>, Skip> {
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
        for input in declared {
            let (label, required) = (input.label(), input.required);
            if is_ours(&input) {
                remarks.extend((!input.is_parameter).then(|| format!("leaves out its {label}, which is a credential")));
                continue;
            }
            match input.sendable(self.api)? {
                Sendable::As(sendable) => inputs.extend(sendable.into_iter().filter(|input| !is_ours(input))),
                Sendable::Not(why) if required => {
                    return Err(Skip(format!("Its required {label} {why}, which cannot be sent.")));
                }
                Sendable::Not(why) => remarks.push(format!("leaves out its {label}, which {why}")),
            }
            if inputs.len() > MAX_INPUTS {
                return Err(Skip(format!("It has over {MAX_INPUTS} parameters.")));
            }
        }
        while inputs.iter().filter(|input| input.place == Place::Header).count() > MAX_HEADERS {
            let Some(last) = inputs.iter().rposition(|input| input.place == Place::Header && !input.required) else {
                break;
            };
            remarks.push(format!(
                "leaves out its {}, since a tool maps at most {MAX_HEADERS} headers",
                inputs.remove(last).label()
            ));
        }
        if let Some(whole) = inputs
            .iter()
            .filter_map(|input| input.made_from.as_ref())
            .find(|name| self.options.variable_for(name).is_some())
        {
            return Err(Skip(format!(
                "Its parameter {} is sent under other names, so only those can be variables.",
                quoted(whole)
            )));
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
        remarks: &mut Vec<String>,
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
            let noted = remarks.len();
            let properties = self.sendable(properties, url, remarks)?;
            if properties.is_empty() && remarks[noted..].iter().any(|remark| remark.ends_with(IS_A_FILE)) {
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
