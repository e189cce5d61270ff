//! Shows what a call would send, without sending it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::grants::Grants;
use super::tools;
use crate::base::json::Raw;
use crate::dispatch::http::Peer;
use crate::dispatch::prepared::{PreparedTool, Target};
use crate::dispatch::preview::RequestPreview;
use crate::dispatch::webhook::Outgoing;
use crate::infra::egress::{self, Egress, Origin, SendError};
use crate::model::call::{CallRequest, Invocation, ParsedCall};
use crate::model::failure::Failure;
use crate::model::outcome::Outcome;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::service::access::{CanWrite, Principal};
use crate::service::catalog::{Compiler, Org, Tool};

pub struct Previews {
    pub compiler: Arc<Compiler>,
    pub egress: Arc<Egress>,
    pub grants: Arc<Grants>,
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
    Request(RequestPreview),
    /// How the call would end, with nothing sent.
    Failed {
        /// Always false.
        ok: bool,
        outcome: Outcome,
        error: String,
        /// With `needs_authorization`.
        #[serde(skip_serializing_if = "Option::is_none")]
        integration: Option<String>,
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
            Target::Webhook(_) => Peer::Endpoint,
            Target::Mcp(_) => Peer::McpServer,
            Target::Fetch(_) => Peer::Page,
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
        let built = match self.checked(org, &tool, *call).await? {
            Ok(invocation) => build(org, &prepared, &invocation).await?,
            Err(failure) => Err(failure),
        };
        let (request, origin) = match built {
            Ok(built) => built,
            Err(failure) => return Ok(Report::from(failure).into()),
        };
        if let Some((tokens, id)) = named_grant
            && !self.grants.stored(org, id).await?.is_some_and(|grant| grant.is_active())
        {
            return Ok(tokens.needs_authorization(true).into());
        }
        // Even a lookup would be something sent, so only the URL itself is judged.
        Ok(match egress::preview(&self.egress.policy(), None, &origin, &org.id).await {
            Ok(()) => Preview::Request(request),
            Err(rule) => Report::from(peer.failure(SendError::Blocked(rule))).into(),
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

impl From<Report> for Preview {
    fn from(report: Report) -> Self {
        let (outcome, error) = (report.outcome(), report.error().unwrap_or_default());
        Self::Failed { ok: false, outcome, error, integration: report.extras.and_then(|extras| extras.integration) }
    }
}
