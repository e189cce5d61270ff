//! Shows what a call would send, without sending it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::grants::Grants;
use super::tools;
use crate::base::json::Raw;
use crate::dispatch::gates::rate_limits::RateGate;
use crate::dispatch::gates::rules;
use crate::dispatch::http::Peer;
use crate::dispatch::prepared::{PreparedTool, Target};
use crate::dispatch::preview::RequestPreview;
use crate::dispatch::webhook::Outgoing;
use crate::infra::egress::{self, Egress, HostVerdict, Origin, SendError};
use crate::model::call::{CallRequest, Invocation, ParsedCall};
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::model::rules::PlacedRule;
use crate::service::access::{CanWrite, Principal};
use crate::service::catalog::{Compiler, Org, Tool};

pub struct Previews {
    pub compiler: Arc<Compiler>,
    pub egress: Arc<Egress>,
    pub grants: Arc<Grants>,
    pub rate_gate: RateGate,
}

/// The fields of a call, other than `tool`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PreviewRequest {
    #[schema(value_type = Value, required = false)]
    arguments: Option<Raw>,
    call_id: Option<String>,
    agent_id: Option<String>,
    session_id: Option<String>,
    /// If the tool uses this person's grant, the key needs the scope `call` too.
    end_user_id: Option<String>,
    #[schema(value_type = Option<Object>)]
    variables: Option<Raw>,
    #[schema(minimum = 1)]
    timeout_ms: Option<i64>,
    confirmation_token: Option<String>,
    background: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Preview {
    Request {
        #[serde(flatten)]
        request: RequestPreview,
        /// The rule that would make the call ask first.
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<PlacedRule>,
    },
    /// How the call would end, with nothing sent.
    Failed {
        /// Always false.
        ok: bool,
        outcome: Outcome,
        error: String,
        /// With `needs_authorization`.
        #[serde(skip_serializing_if = "Option::is_none")]
        integration: Option<String>,
        /// With `rate_limited`.
        #[serde(skip_serializing_if = "Option::is_none")]
        retry_after_secs: Option<u64>,
        /// The rule that denies the call, or that would first make it ask.
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<PlacedRule>,
    },
}

impl Previews {
    /// It does not ask first, so that the request of a tool which does can be seen.
    pub async fn preview(
        &self,
        caller: &Principal<CanWrite>,
        id: &str,
        request: PreviewRequest,
    ) -> Result<Preview, Refusal> {
        let (org, tool) = (&caller.org, tools::find(&caller.org, id)?);
        let prepared = self.compiler.prepare(org, &tool).await?;
        let peer = match prepared.target {
            Target::Webhook(_) => Some(Peer::Endpoint),
            Target::Mcp(_) => Some(Peer::McpServer),
            Target::Fetch(_) => Some(Peer::Page),
            // It has no request to show, but its rules can be tried.
            Target::App { .. } if tool.has_rules() => None,
            Target::App { .. } => return Err(sends_no_request()),
        };
        let name = tool.record.definition.name.clone();
        let call = org.lane.heavy(move || request.into_call(name).parse(None)).await?;
        let mut named_grant =
            prepared.credential.user_tokens().and_then(|tokens| Some((tokens, tokens.picker.pick(&call.invocation)?)));
        // If nobody is named, and no shared grant may be looked at, the request is shown as it would be with a grant.
        match caller.check_may_use_grants() {
            Err(refusal) if named_grant.is_some() && call.invocation.end_user_id.is_some() => return Err(refusal),
            Err(_) => named_grant = None,
            Ok(()) => {}
        }
        let invocation = match self.checked(org, &tool, *call).await? {
            Ok(invocation) => invocation,
            Err(failure) => return Ok(Preview::failed(failure, None)),
        };
        let ruling = self.compiler.judge(org, &tool, &invocation).await?;
        let rule = ruling.rule().cloned();
        if let Some(failure) = rules::failure_of(&ruling) {
            return Ok(Preview::failed(failure, rule));
        }
        if let Some(failure) = self.rate_gate.preview(&org.tenant, &prepared.rate_limits, &invocation).await? {
            return Ok(Preview::failed(failure, rule));
        }
        let Some(peer) = peer else {
            let asks = Failure::not_sent(Outcome::NeedsConfirmation, "This call runs only after the person agrees");
            return rule.map(|rule| Preview::failed(asks, Some(rule))).ok_or_else(sends_no_request);
        };
        let (request, origin) = match build(org, &prepared, &invocation).await? {
            Ok(built) => built,
            Err(failure) => return Ok(Preview::failed(failure, rule)),
        };
        if let Some((tokens, id)) = named_grant
            && !self.grants.stored(org, id).await?.is_some_and(|grant| grant.is_active())
        {
            return Ok(Preview::failed(tokens.needs_authorization(true), rule));
        }
        let verdict = match org.host_rule(&origin.host) {
            Some(HostVerdict::Refused(refused)) => Err(refused),
            // Even a lookup would be something sent, so only the URL itself is judged.
            Some(HostVerdict::Reported(_)) | None => {
                egress::preview(&self.egress.policy(), None, &origin, &org.id).await
            }
        };
        Ok(match verdict {
            Ok(()) => Preview::Request { request, rule },
            Err(refused) => Preview::failed(peer.failure(SendError::Blocked(refused)), rule),
        })
    }

    /// The call as its tool would get it.
    async fn checked(
        &self,
        org: &Arc<Org>,
        tool: &Arc<Tool>,
        call: ParsedCall,
    ) -> Result<Result<Invocation, Failure>, Refusal> {
        let ParsedCall { invocation, arguments_fault, .. } = call;
        if org.callable(&tool.record.id, invocation.agent_id.as_deref()).is_none() {
            return Ok(Err(Failure::unknown_tool(&invocation.tool)));
        }
        let verdict = match arguments_fault {
            Some(fault) => Err(fault),
            None => self.compiler.check(org, tool, invocation.arguments.clone()).await?,
        };
        let tidy = |tidied: Option<Raw>| Invocation { arguments: tidied.unwrap_or(invocation.arguments), ..invocation };
        Ok(verdict.map(tidy).map_err(Failure::invalid_arguments))
    }
}

/// The inner error says why the arguments cannot be placed.
pub(super) async fn build(
    org: &Org,
    prepared: &Arc<PreparedTool>,
    invocation: &Invocation,
) -> Result<Result<(RequestPreview, Arc<Origin>), Failure>, Refusal> {
    let prepared = Arc::clone(prepared);
    let (key, withheld, invocation) = (invocation.key(&org.id), org.withheld(), invocation.clone());
    let building = move || prepared.preview(Outgoing { invocation: &invocation, key, withheld: &withheld });
    org.lane.heavy(building).await.ok_or_else(sends_no_request)
}

pub(super) fn sends_no_request() -> Refusal {
    Refusal::new(Code::Validation, "An app tool cannot be tested or previewed, since it is sent no request.")
}

impl PreviewRequest {
    fn into_call(self, tool: String) -> CallRequest {
        let Self {
            arguments,
            call_id,
            agent_id,
            session_id,
            end_user_id,
            variables,
            timeout_ms,
            confirmation_token,
            background,
        } = self;
        CallRequest {
            tool,
            arguments,
            call_id,
            agent_id,
            session_id,
            end_user_id,
            variables,
            timeout_ms,
            confirmation_token,
            background,
        }
    }
}

impl Preview {
    fn failed(report: impl Into<Report>, rule: Option<PlacedRule>) -> Self {
        let report = report.into();
        Self::Failed {
            ok: false,
            outcome: report.outcome(),
            error: report.error().unwrap_or_default(),
            retry_after_secs: report.failure.and_then(|failure| failure.retry_after_secs()),
            integration: report.extras.and_then(|extras| extras.integration),
            rule,
        }
    }
}
