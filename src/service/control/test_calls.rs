//! The test routes: real attempts, as a call would make them, under one strict limit.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::draft::Draft;
use super::tools::{self, Tools};
use super::{ToolFields, preview};
use crate::base::clock;
use crate::base::json::{self, Raw};
use crate::dispatch::abort::AbortSignal;
use crate::dispatch::attempt::{Attempt, Dispatcher, Purpose};
use crate::dispatch::gates::rules::RuleGate;
use crate::dispatch::prepared::PreparedTool;
use crate::dispatch::preview::RequestPreview;
use crate::dispatch::webhook::{CALLED_NUMBER, CALLER_NUMBER};
use crate::infra::egress::Egress;
use crate::infra::limits::Limit;
use crate::infra::store::{Store, test_sends};
use crate::model::call::{Invocation, trusted_object};
use crate::model::id::RuntimeId;
use crate::model::outcome::Outcome;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::{Extras, HeaderTexts, Report};
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{Definition, KindName, ToolKind, ToolRecord};
use crate::service::access::{CanRead, CanWrite, Principal};
use crate::service::admission::Limiter;
use crate::service::catalog::{Compiler, Org, Tool};

const SAMPLE_NUMBER: &str = "+15555550100";
const DRAFT_TIMEOUT_MS: u32 = 10_000;

pub struct TestCalls {
    pub store: Store,
    pub compiler: Arc<Compiler>,
    pub egress: Arc<Egress>,
    pub limiter: Arc<Limiter>,
    pub dispatcher: Dispatcher,
    pub tools: Arc<Tools>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestRequest {
    /// Sent even if they do not fit the tool's schema.
    #[schema(value_type = Option<Object>)]
    arguments: Option<Raw>,
    /// `caller_number` and `called_number` default to +15555550100.
    #[schema(value_type = Option<Object>)]
    variables: Option<Raw>,
    agent_id: Option<String>,
    session_id: Option<String>,
    /// If the tool uses this person's grant, the key needs the scope `call` too.
    end_user_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UnsavedTest {
    /// The fields of a create or, with `tool_id`, of a patch.
    tool: ToolFields,
    /// The name or id of the saved tool to lay them over. Its secrets are used, as they would be after the patch.
    tool_id: Option<String>,
    call: Option<TestRequest>,
}

#[derive(Serialize, ToSchema)]
pub struct TestsLeft {
    /// `tests_per_minute`.
    limit: usize,
    remaining: usize,
    /// How long until one more comes back. Null while none is used.
    next_in_secs: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct TestResult {
    ok: bool,
    outcome: Outcome,
    status: Option<u16>,
    duration_ms: u64,
    /// The answer as a model would get it.
    #[schema(value_type = Value)]
    result: Option<Raw>,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Object>>)]
    dropped: Option<Raw>,
    /// What the model would be told beside the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    notice: Option<String>,
    /// Like the next two, as in a call's result.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    headers: Option<HeaderTexts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    variables: Option<Raw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    integration: Option<String>,
    /// What the model would be told, and the token endpoint's `error` code if it gave one.
    error: Option<String>,
    /// As a preview shows it. Null if the arguments could not be placed.
    request: Option<RequestPreview>,
    /// By their names in lower case. Null if there was no answer.
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    response_headers: Option<HeaderTexts>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DraftResult {
    /// 0 if there was no answer.
    status: u16,
    duration_ms: u64,
    body: String,
    /// Why there was no answer, or that it was cut, not decodable, a redirect or not a 2xx.
    #[schema(required)]
    note: Option<String>,
    /// As a preview shows it.
    request: RequestPreview,
    /// By their names in lower case. Null if there was no answer.
    #[serde(rename = "response_headers")]
    #[schema(value_type = Option<std::collections::HashMap<String, String>>)]
    response_headers: Option<HeaderTexts>,
}

impl TestCalls {
    pub async fn test_saved(
        &self,
        caller: &Principal<CanWrite>,
        id: &str,
        request: TestRequest,
    ) -> Result<TestResult, Refusal> {
        self.test(caller, tools::find(&caller.org, id)?, request).await
    }

    /// It is audited, since it can use a saved credential in a way that no saved tool shows.
    pub async fn test_unsaved(&self, caller: &Principal<CanWrite>, test: UnsavedTest) -> Result<TestResult, Refusal> {
        let _place = caller.org.unsaved_tests.try_acquire().map_err(|_| Refusal {
            retry_after: Some(Duration::from_secs(1)),
            ..Refusal::new(Code::RateLimited, "Too many unsaved tools are being tested at once; try again shortly.")
        })?;
        let tool = Arc::new(self.tools.unsaved(&caller.org, test.tool_id.as_deref(), test.tool).await?);
        let result = self.test(caller, Arc::clone(&tool), test.call.unwrap_or_default()).await?;
        caller.audit("tool.test_unsaved", &tool.record.id);
        Ok(result)
    }

    pub async fn left(&self, caller: &Principal<CanRead>) -> Result<TestsLeft, Refusal> {
        let (store, org_id) = (self.store.of(&caller.org.tenant), caller.org.id.clone());
        let (used, wait) = store.query(move |db| Box::pin(async move { test_sends::used(db, &org_id).await })).await?;
        let (limit, next_in_secs) =
            (self.dispatcher.limits.tests_per_minute, wait.map(clock::duration).map(clock::secs_to_wait));
        Ok(TestsLeft { limit, remaining: limit.saturating_sub(used as usize), next_in_secs })
    }

    async fn test(
        &self,
        caller: &Principal<CanWrite>,
        tool: Arc<Tool>,
        request: TestRequest,
    ) -> Result<TestResult, Refusal> {
        let (prepared, definition) = (self.compiler.prepare(&caller.org, &tool).await?, &tool.record.definition);
        match definition.kind {
            ToolKind::Webhook(_) | ToolKind::Mcp(_) | ToolKind::Fetch(_) => {}
            ToolKind::App { .. } => return Err(preview::sends_no_request()),
        }
        let name = definition.name.clone();
        let mut invocation = caller.org.lane.heavy(move || request.into_invocation(name)).await?;
        if prepared.credential.user_tokens().and_then(|tokens| tokens.picker.pick(&invocation)).is_some() {
            caller.check_may_use_grants()?;
        }
        // Arguments that fit are sent as a call would send them. The others are sent too, to see what the endpoint says.
        if let Ok(Some(tidied)) = self.compiler.check(&caller.org, &tool, invocation.arguments.clone()).await? {
            invocation.arguments = tidied;
        }
        let rules = self.compiler.rules(&caller.org, &tool).await?;
        let (request, report) = match preview::build(&caller.org, &prepared, &invocation).await? {
            Ok((request, _)) => {
                (Some(request), self.attempt(&caller.org, &tool.record, &prepared, rules.as_ref(), &invocation).await?)
            }
            Err(failure) => (None, failure.into()),
        };
        let (ok, outcome, mut error) = (report.is_ok(), report.outcome(), report.error());
        let Report { failure, status, duration_ms, result, truncated, dropped, notice, extras } = report;
        if let (Some(error), Some(code)) = (&mut error, failure.and_then(|failure| failure.oauth_error)) {
            error.push_str(&format!(" The token endpoint's error was {code}."));
        }
        let Extras { headers, variables, integration, response_headers } = *extras.unwrap_or_default();
        Ok(TestResult {
            ok,
            outcome,
            status,
            duration_ms,
            result,
            truncated,
            dropped,
            notice,
            headers,
            variables,
            integration,
            error,
            request,
            response_headers,
        })
    }

    pub async fn test_draft(&self, caller: &Principal<CanWrite>, draft: Draft) -> Result<DraftResult, Refusal> {
        let (org, max_bytes, url) = (&caller.org, self.dispatcher.limits.result_max_bytes, draft.url.clone());
        let preparing = org.lane.heavy(move || {
            let (definition, prepared) = prepare_draft(&draft, max_bytes)?;
            let request = TestRequest { arguments: Some(draft.test_arguments()?), ..TestRequest::default() };
            request.into_invocation(String::new()).map(|invocation| (definition, Arc::new(prepared), invocation))
        });
        let (definition, prepared, invocation) = preparing.await?;
        tools::check_destination(&self.egress, org, "url", &url).await?;
        let request = preview::build(org, &prepared, &invocation).await?;
        let (request, _) = request.map_err(|failure| Refusal::new(Code::Validation, failure.sentence()))?;
        let report = self.attempt(org, &ToolRecord::new(&org.id, definition), &prepared, None, &invocation).await?;
        Ok(DraftResult {
            status: report.status.filter(|_| matches!(report.outcome(), Outcome::Ok | Outcome::HttpError)).unwrap_or(0),
            duration_ms: report.duration_ms,
            note: report.error().into_iter().chain(report.notice).reduce(|first, second| format!("{first} {second}")),
            body: report.result.and_then(|text| json::decode_own(text.text().as_bytes()).ok()).unwrap_or_default(),
            request,
            response_headers: report.extras.and_then(|extras| extras.response_headers),
        })
    }

    /// The limit on tests is taken last before sending, so that a refused request uses none of it.
    async fn attempt(
        &self,
        org: &Org,
        tool: &ToolRecord,
        prepared: &PreparedTool,
        rules: Option<&Arc<RuleGate>>,
        invocation: &Invocation,
    ) -> Result<Report, Refusal> {
        let mut admission = self.limiter.admit(org, 0, Instant::now())?;
        let limit = self.dispatcher.limits.tests_per_minute;
        let (store, org_id) = (self.store.of(&org.tenant), org.id.clone());
        let claiming =
            store.write(move |db| Box::pin(async move { test_sends::claim(db, &org_id, limit as i64).await }));
        if let Err(wait) = claiming.await? {
            return Err(Limit::TestsPerMinute.reached_for(limit, clock::duration(wait)));
        }
        let attempt = Attempt {
            purpose: Purpose::Test,
            tenant: &org.tenant,
            tool,
            prepared,
            rules,
            invocation,
            key: invocation.key(&org.id),
            withheld: &org.withheld(),
            started: Instant::now(),
            timeout: tool.definition.timeout(),
            memory: &mut admission.memory,
            signal: &AbortSignal::new(tool.definition.delivery),
        };
        self.dispatcher.attempt(attempt).await
    }
}

fn prepare_draft(draft: &Draft, result_max_bytes: usize) -> Result<(Definition, PreparedTool), Refusal> {
    let definition = Definition::try_from(FlatDefinition {
        url: Some(draft.url.clone()),
        request: Some(Box::new(draft.request_map()?)),
        timeout_ms: DRAFT_TIMEOUT_MS,
        ..FlatDefinition::blank(KindName::Webhook)
    })?;
    let (webhook, headers) =
        (definition.webhook().ok_or_else(Refusal::internal)?, draft.headers.clone().unwrap_or_default());
    // A draft has no `request`, so a fault in that is one of the fields that it was made of.
    let prepared = PreparedTool::unsaved(webhook, &headers, result_max_bytes).map_err(|refusal| {
        match refusal.field.as_deref() {
            Some("request.path") => Refusal::at(Code::InvalidToolUrl, "url", "must not hold a {placeholder} here"),
            Some(field) if field.starts_with("request") => {
                Refusal::at(Code::InvalidToolParams, "params", refusal.message[field.len()..].trim_matches([' ', '.']))
            }
            _ => refusal,
        }
    })?;
    Ok((definition, prepared))
}

impl TestRequest {
    fn into_invocation(self, tool: String) -> Result<Invocation, Refusal> {
        let arguments = trusted_object("arguments", self.arguments)?;
        let mut variables: IndexMap<String, Raw> =
            json::decode_node(trusted_object("variables", self.variables)?.document().root())?;
        for phone in [CALLER_NUMBER, CALLED_NUMBER] {
            variables.entry(phone.to_owned()).or_insert_with(|| Raw::of(SAMPLE_NUMBER));
        }
        Ok(Invocation {
            call_id: RuntimeId::for_call(),
            tool,
            arguments,
            agent_id: RuntimeId::optional("agent_id", self.agent_id)?,
            session_id: RuntimeId::optional("session_id", self.session_id)?,
            end_user_id: RuntimeId::optional("end_user_id", self.end_user_id)?,
            variables: Raw::of(&variables),
            test: true,
        })
    }
}
