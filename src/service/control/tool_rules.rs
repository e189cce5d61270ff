//! What must hold between a tool's fields, whichever of them a write changed.

use crate::base::bounded::Text;
use crate::base::json::{self, quoted};
use crate::dispatch::webhook::{self, Template};
use crate::infra::egress::ToolUrl;
use crate::model::refusal::{Code, Refusal};
use crate::model::schema;
use crate::model::tool::auth::Auth;
use crate::model::tool::headers::{self, Sending};
use crate::model::tool::request_map::{RequestMap, Source};
use crate::model::tool::{Definition, ToolKind, Webhook, prompt};

const MAX_MAPPING_BYTES: usize = 64 << 10;
const MAX_RESULT_FIELDS: usize = 100;
const MAX_PATH_STEPS: usize = 16;

pub fn check(tool: &Definition) -> Result<(), Refusal> {
    check_result_fields(tool.result_fields.as_deref())?;
    prompt::check(tool).map_err(|problem| Refusal::invalid("confirm_prompt", problem))?;
    if let Some(title) = tool.annotations.as_ref().and_then(|annotations| annotations.title.clone()) {
        Text::<1, 200>::try_from(title).map_err(|problem| Refusal::invalid("annotations.title", problem))?;
    }
    match &tool.kind {
        ToolKind::Webhook(webhook) => check_webhook(tool, webhook),
        ToolKind::App { .. } => Ok(()),
    }
}

/// Only for a mapping that is being saved, since the first release stored larger ones.
pub fn check_new_mapping(map: &RequestMap) -> Result<(), Refusal> {
    match json::encoded_len(map) {
        ..=MAX_MAPPING_BYTES => Ok(()),
        size => {
            Err(Refusal::invalid("request", format!("must be at most {MAX_MAPPING_BYTES} bytes of JSON, not {size}")))
        }
    }
}

fn check_webhook(tool: &Definition, webhook: &Webhook) -> Result<(), Refusal> {
    let (url, written) = (ToolUrl::parse_field("url", &webhook.url)?, &webhook.url);
    match webhook.auth.as_deref() {
        Some(Auth::Oauth2ClientCredentials { token_url, .. }) => {
            drop(ToolUrl::parse_field("auth.token_url", token_url)?)
        }
        Some(Auth::Mtls { .. }) if !url.origin.secure => {
            return Err(Refusal::invalid("auth", "of the type mtls needs an https:// url"));
        }
        Some(Auth::Mtls { .. }) | None => {}
    }
    match (&webhook.request, webhook::placeholders(written).next()) {
        (Some(map), _) => {
            Template::new(map, &url, written).map_err(|error| error.under("request"))?;
            check_arguments_are_declared(tool, map)?;
        }
        (None, Some(name)) => {
            return Err(Refusal::invalid(
                "url",
                format!("holds the placeholder {{{name}}}, which needs a source in request.path"),
            ));
        }
        (None, None) => {}
    }
    check_headers_have_one_source(webhook)
}

fn check_result_fields(paths: Option<&[String]>) -> Result<(), Refusal> {
    let Some(paths) = paths else { return Ok(()) };
    if !(1..=MAX_RESULT_FIELDS).contains(&paths.len()) {
        let problem = format!("must hold 1 to {MAX_RESULT_FIELDS} paths, not {}; null keeps everything", paths.len());
        return Err(Refusal::invalid("result_fields", problem));
    }
    let is_path = |path: &String| path.split('.').count() <= MAX_PATH_STEPS && !path.split('.').any(str::is_empty);
    paths.iter().position(|path| !is_path(path)).map_or(Ok(()), |index| {
        let problem = format!("must be 1 to {MAX_PATH_STEPS} keys joined by dots, not {}", quoted(&paths[index]));
        Err(Refusal::invalid(&format!("result_fields[{index}]"), problem))
    })
}

fn check_arguments_are_declared(tool: &Definition, map: &RequestMap) -> Result<(), Refusal> {
    let declared = schema::argument_names(&tool.parameters);
    for (place, _, source) in map.mappings() {
        if let Source::Argument(name) = source
            && !declared.contains(name)
        {
            let problem = format!("maps the argument {}, which parameters.properties does not declare", quoted(name));
            return Err(Refusal::invalid(&format!("request.{place}"), problem));
        }
    }
    Ok(())
}

/// So that no argument can replace a sealed header or the token.
fn check_headers_have_one_source(tool: &Webhook) -> Result<(), Refusal> {
    let has_token = matches!(tool.auth.as_deref(), Some(Auth::Oauth2ClientCredentials { .. }));
    let mut taken = Vec::from_iter(has_token.then_some((http::header::AUTHORIZATION, "auth")));
    let sealed = tool.header_names.iter().map(|name| (name, "headers"));
    let mapped = tool.request.iter().flat_map(|map| map.headers.keys()).map(|name| (name, "request.headers"));
    for (given, field) in sealed.chain(mapped) {
        let refuse = |problem| Refusal::at(Code::InvalidToolHeaders, field, problem);
        let name = headers::parse_name(given, Sending::of(tool.request.as_deref())).map_err(refuse)?;
        if let Some((_, other)) = taken.iter().find(|(taken, _)| *taken == name) {
            return Err(refuse(format!("sets {}, which {other} sets too", quoted(given))));
        }
        taken.push((name, field));
    }
    Ok(())
}
