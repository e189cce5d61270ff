//! The headers of an MCP request: what they say about its call, where it comes from, and what it accepts.

use std::borrow::Cow;

use http::header::{ACCEPT, ORIGIN};
use http::{HeaderMap, HeaderValue};

use super::meta::Meta;
use crate::base::json::Raw;
use crate::infra::config::WebOrigin;
use crate::infra::telemetry::traces;
use crate::model::call::{self, CallRequest, ParsedCall, RuntimeConsent, TraceParent};
use crate::model::id::RuntimeId;
use crate::model::refusal::{Code, Refusal};

const SESSION: &str = "Toolgate-Session";
const END_USER: &str = "Toolgate-End-User";
const VARIABLES: &str = "Toolgate-Variables";
const CONFIRMED: &str = "Toolgate-Confirmed";

/// Each outer `Option` says whether the headers have spoken, if only with an empty value. `_meta` then has no say.
pub struct CallHeaders {
    session_id: Option<Option<RuntimeId>>,
    identity: Option<Identity>,
    confirmed_tools: Option<Box<str>>,
    trace_parent: Option<Box<TraceParent>>,
}

/// These two are set together, so that a proxy which pins either one pins whom the call is for.
struct Identity {
    end_user_id: Option<RuntimeId>,
    variables: Option<Raw>,
}

impl CallHeaders {
    pub fn parse(headers: &HeaderMap) -> Result<Self, Refusal> {
        let id = |name| single(headers, name)?.map(|id| RuntimeId::optional(name, Some(id.into()))).transpose();
        let variables = single(headers, VARIABLES)?.map(|text| call::variables_from_text(VARIABLES, &text));
        let (end_user_id, variables) = (id(END_USER)?, variables.transpose()?);
        let confirmed: Vec<_> = headers.get_all(CONFIRMED).iter().map(text).collect();
        Ok(Self {
            session_id: id(SESSION)?,
            identity: (end_user_id.is_some() || variables.is_some())
                .then(|| Identity { end_user_id: end_user_id.flatten(), variables: variables.flatten() }),
            confirmed_tools: (!confirmed.is_empty()).then(|| confirmed.join(",").into()),
            trace_parent: traces::parent(headers),
        })
    }

    pub fn size(&self) -> usize {
        self.identity.iter().flat_map(|identity| &identity.variables).map(|variables| variables.text().len()).sum()
    }

    /// Completes `request` from these headers and, where they are silent, from `meta`.
    pub fn into_call(self, meta: Meta, request: CallRequest) -> Result<Box<ParsedCall>, Refusal> {
        let Meta { call_id, session_id, end_user_id, variables, timeout_ms, confirmed, traceparent, tracestate } = meta;
        let Identity { end_user_id, variables } = self.identity.unwrap_or(Identity { end_user_id, variables });
        let text = |id: Option<RuntimeId>| id.map(String::from);
        let request = CallRequest {
            call_id: text(call_id),
            session_id: text(self.session_id.unwrap_or(session_id)),
            end_user_id: text(end_user_id),
            variables,
            timeout_ms,
            ..request
        };
        let trace_parent = self.trace_parent.or_else(|| traces::parent_of(&traceparent?, tracestate.as_deref()));
        let mut call = request.parse(trace_parent)?;
        call.may_be_a_retry = call.id_is_generated;
        call.consent = match confirmed {
            true => RuntimeConsent::ThisCall,
            false => self.confirmed_tools.map_or(RuntimeConsent::None, RuntimeConsent::Tools),
        };
        Ok(call)
    }
}

/// With no origins listed, any is allowed. A request without `Origin` does not come from a page.
pub fn check_origin(headers: &HeaderMap, allowed: &[WebOrigin]) -> Result<(), Refusal> {
    let is_listed = |value| WebOrigin::try_from(text(value).into_owned()).is_ok_and(|origin| allowed.contains(&origin));
    match allowed.is_empty() || headers.get_all(ORIGIN).iter().all(is_listed) {
        true => Ok(()),
        false => Err(Refusal::new(Code::Forbidden, "The request's Origin is not in server.allowed_origins.")),
    }
}

/// MCP wants clients to accept event streams too, but every result of ours is JSON.
pub fn accepts_json(headers: &HeaderMap) -> bool {
    let covers_json = |range: &str| {
        let essence = range.split(';').next().unwrap_or_default().trim();
        ["application/json", "application/*", "*/*"].iter().any(|covering| covering.eq_ignore_ascii_case(essence))
    };
    headers.get_all(ACCEPT).iter().any(|value| text(value).split(',').any(covers_json)) || !headers.contains_key(ACCEPT)
}

fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<Cow<'a, str>>, Refusal> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (value, None) => Ok(value.map(text)),
        (_, Some(_)) => Err(Refusal::invalid(name, "must be sent once")),
    }
}

/// Most clients write a header in UTF-8, but JavaScript's `fetch` and Python's `http.client` write Latin-1.
fn text(value: &HeaderValue) -> Cow<'_, str> {
    str::from_utf8(value.as_bytes()).map_or_else(|_| encoding_rs::mem::decode_latin1(value.as_bytes()), Cow::Borrowed)
}
