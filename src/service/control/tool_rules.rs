//! What must hold between a tool's fields, whichever of them a write changed.

use http::HeaderName;

use super::result_rules;
use crate::base::bounded::Text;
use crate::base::json::{self, quoted};
use crate::dispatch::mcp::param_headers::ParamHeaders;
use crate::dispatch::webhook::{self, BaseUrl, TakenNames, Template};
use crate::infra::egress::ToolUrl;
use crate::model::integration::{IntegrationDefinition, Protocol};
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::auth::{Auth, KeyPlace};
use crate::model::tool::fetch::{FetchRules, MAX_HOSTS};
use crate::model::tool::headers::{self, Sending};
use crate::model::tool::request_map::{Encoding, RequestMap};
use crate::model::tool::source::SourceKind;
use crate::model::tool::{Definition, ToolKind, Webhook, prompt};
use crate::model::{rules, schema};

const MAX_MAPPING_BYTES: usize = 64 << 10;
const MAX_SENT_VARIABLES: usize = 100;

/// `integration` is the one that the tool names.
pub fn check(tool: &Definition, integration: Option<&IntegrationDefinition>) -> Result<(), Refusal> {
    result_rules::check(tool)?;
    prompt::check(tool).map_err(|problem| Refusal::invalid("confirm_prompt", problem))?;
    if let Some(title) = tool.annotations.as_ref().and_then(|annotations| annotations.title.clone()) {
        Text::<1, 200>::try_from(title).map_err(|problem| Refusal::invalid("annotations.title", problem))?;
    }
    rules::check_arguments(&tool.rules, &tool.name, &tool.parameters)?;
    if let Some(integration) = integration {
        check_protocol(tool, integration)?;
        rules::check_arguments(&integration.rules, &tool.name, &tool.parameters).map_err(|fault| {
            Refusal::invalid(
                "parameters",
                format!("do not suit the integration, whose {} {}", fault.path, fault.problem),
            )
        })?;
    }
    match &tool.kind {
        ToolKind::Webhook(webhook) => check_webhook(tool, webhook, integration),
        ToolKind::Mcp(_) => ParamHeaders::of(tool.parameters.document().root()).map(drop),
        ToolKind::Fetch(rules) => check_fetch(rules),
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

/// What must hold between a tool and its integration, whichever of them a write changed. It is quick, so that it can be
/// checked while the catalog is locked. The error names the tool's field, after the integration's.
pub fn check_joined(tool: &Definition, integration: &IntegrationDefinition) -> Result<(), (&'static str, Refusal)> {
    check_protocol(tool, integration).map_err(|refusal| ("protocol", refusal))?;
    let Some(tool) = tool.webhook() else { return Ok(()) };
    let url =
        BaseUrl::parse(&integration.base_url).and_then(|base| ToolUrl::parse_field("url", &base.join(&tool.url)?));
    let url = url.map_err(|refusal| ("base_url", refusal))?;
    check_names_are_free(tool, &url, integration.auth.as_ref()).map_err(|refusal| ("auth", refusal))?;
    let mapped = tool.request.iter().flat_map(|map| map.headers.keys());
    let is_saved =
        |name: &&String| integration.header_names.iter().any(|saved| saved.eq_ignore_ascii_case(name.trim()));
    match mapped.into_iter().find(is_saved) {
        Some(name) => Err(("headers", sets_twice("request.headers", name, "the integration"))),
        None => Ok(()),
    }
}

/// `url` is in `field`.
pub fn check_auth(auth: Option<&Auth>, url: &ToolUrl, field: &str) -> Result<(), Refusal> {
    match auth {
        Some(Auth::Mtls { .. }) if !url.origin.secure => {
            Err(Refusal::invalid("auth", format!("of the type mtls needs an https:// {field}")))
        }
        _ => Ok(()),
    }
}

pub fn check_headers_beside_auth(auth: Option<&Auth>, names: &[String]) -> Result<(), Refusal> {
    check_headers_have_one_source(auth, names.iter().map(|name| (name, "headers")), Sending::Mapped)
}

fn check_protocol(tool: &Definition, integration: &IntegrationDefinition) -> Result<(), Refusal> {
    let (kind, needed) =
        (tool.kind.name().name(), if tool.remote().is_some() { Protocol::Mcp } else { Protocol::Http });
    if integration.protocol == needed {
        return Ok(());
    }
    Err(Refusal::invalid("integration", format!("must have the protocol {} for a tool of kind {kind}", needed.name())))
}

fn check_fetch(rules: &FetchRules) -> Result<(), Refusal> {
    let lists = [("fetch.allow_hosts", rules.allow_hosts.len()), ("fetch.deny_hosts", rules.deny_hosts.len())];
    match lists.into_iter().find(|(_, count)| *count > MAX_HOSTS) {
        Some((field, count)) => {
            Err(Refusal::invalid(field, format!("must hold at most {MAX_HOSTS} hosts, not {count}")))
        }
        None => Ok(()),
    }
}

fn check_webhook(
    tool: &Definition,
    webhook: &Webhook,
    integration: Option<&IntegrationDefinition>,
) -> Result<(), Refusal> {
    let written = match integration {
        Some(integration) => BaseUrl::parse(&integration.base_url)?.join(&webhook.url)?,
        None => webhook.url.clone(),
    };
    let (url, auth) = (ToolUrl::parse_field("url", &written)?, webhook.auth.as_deref());
    check_auth(auth, &url, "url")?;
    match (&webhook.request, webhook::placeholders(&written).next()) {
        (Some(map), _) => {
            Template::new(map, &url, &written).map_err(|error| error.under("request"))?;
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
    check_sent_variables(webhook)?;
    match integration {
        Some(_) if auth.is_some() => {
            Err(Refusal::invalid("auth", "cannot be set beside integration, whose auth the tool uses"))
        }
        Some(integration) => check_joined(tool, integration).map_err(|(_, refusal)| refusal),
        None => check_names_are_free(webhook, &url, auth),
    }
}

fn check_sent_variables(tool: &Webhook) -> Result<(), Refusal> {
    let problem = match &tool.send_variables {
        Some(_) if tool.request.is_some() => {
            "applies only to the envelope; a request sends the variables that it maps".into()
        }
        Some(names) if names.len() > MAX_SENT_VARIABLES => {
            format!("must hold at most {MAX_SENT_VARIABLES} names, not {}", names.len())
        }
        _ => return Ok(()),
    };
    Err(Refusal::invalid("send_variables", problem))
}

fn check_arguments_are_declared(tool: &Definition, map: &RequestMap) -> Result<(), Refusal> {
    let declared = schema::argument_names(&tool.parameters);
    for (place, source) in map.sources() {
        if let SourceKind::Argument(name) = &source.kind
            && !declared.contains(name)
        {
            let problem = format!("maps the argument {}, which parameters.properties does not declare", quoted(name));
            return Err(Refusal::invalid(&format!("request.{place}"), problem));
        }
    }
    Ok(())
}

/// So that no argument can replace a sealed header or the credential.
fn check_names_are_free(tool: &Webhook, url: &ToolUrl, auth: Option<&Auth>) -> Result<(), Refusal> {
    let sealed = tool.header_names.iter().map(|name| (name, "headers"));
    let mapped = tool.request.iter().flat_map(|map| map.headers.keys()).map(|name| (name, "request.headers"));
    check_headers_have_one_source(auth, sealed.chain(mapped), Sending::of(tool.request.as_deref()))?;

    let Some((key_name, KeyPlace::Query)) = auth.and_then(Auth::key) else { return Ok(()) };
    let in_url = url::form_urlencoded::parse(url.target.query().unwrap_or_default().as_bytes());
    let mut names: Vec<_> = in_url.map(|(name, _)| (name.into_owned(), "url")).collect();
    if let Some(map) = &tool.request {
        names.extend(map.query.keys().map(|name| (name.clone(), "request.query")));
        // Many frameworks read a form's fields and the query's as one set.
        if matches!(map.encoding, Encoding::Form | Encoding::Multipart) {
            names.extend(map.body.keys().map(|name| (name.clone(), "request.body")));
            names.extend(map.whole_body_members().map(|(name, _)| (name.clone(), "request.whole_body")));
        }
    }
    let key = TakenNames::new([key_name]);
    let taken = names.into_iter().find(|(name, _)| key.collide_with(name));
    taken.map_or(Ok(()), |(name, field)| Err(Refusal { code: Code::Validation, ..sets_twice(field, &name, "auth") }))
}

/// Each name comes with its field.
fn check_headers_have_one_source<'a>(
    auth: Option<&Auth>,
    names: impl Iterator<Item = (&'a String, &'static str)>,
    sending: Sending,
) -> Result<(), Refusal> {
    let mut taken: Vec<(HeaderName, _)> = auth.and_then(Auth::header).map(|name| (name, "auth")).into_iter().collect();
    for (given, field) in names {
        let name = headers::parse_name(given, sending)
            .map_err(|problem| Refusal::at(Code::InvalidToolHeaders, field, problem))?;
        if let Some((_, other)) = taken.iter().find(|(taken, _)| *taken == name) {
            return Err(sets_twice(field, given, other));
        }
        taken.push((name, field));
    }
    Ok(())
}

fn sets_twice(field: &str, name: &str, other: &str) -> Refusal {
    Refusal::at(Code::InvalidToolHeaders, field, format!("sets {}, which {other} sets too", quoted(name)))
}
