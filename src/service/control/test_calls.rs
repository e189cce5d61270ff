//! The two test routes: real attempts, as a call would make them, under one strict limit.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::draft::Draft;
use super::tools;
use crate::base::clock;
use crate::base::json::{self, Raw};
use crate::dispatch::abort::AbortSignal;
use crate::dispatch::attempt::{Attempt, Dispatcher, Purpose};
use crate::dispatch::prepared::PreparedTool;
use crate::dispatch::webhook::{CALLED_NUMBER, CALLER_NUMBER, Endpoint, Template};
use crate::infra::egress::{Egress, ToolUrl};
use crate::infra::limits::Limit;
use crate::infra::store::{Store, test_sends};
use crate::model::call::{Invocation, trusted_object};
use crate::model::failure::Failure;
use crate::model::id::RuntimeId;
use crate::model::outcome::Outcome;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::model::tool::flat::FlatDefinition;
use crate::model::tool::{KindName, ToolKind, ToolRecord};
use crate::service::access::{CanWrite, Principal};
use crate::service::admission::Limiter;
use crate::service::catalog::{Compiler, Org};

const SAMPLE_NUMBER: &str = "+15555550100";
const DRAFT_TIMEOUT_MS: u32 = 10_000;

pub struct TestCalls {
    pub store: Store,
    pub compiler: Arc<Compiler>,
    pub egress: Arc<Egress>,
    pub limiter: Arc<Limiter>,
    pub dispatcher: Dispatcher,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestRequest {
    /// Sent even if they do not fit the tool's schema.
    #[schema(value_type = Option<Object>)]
    arguments: Option<Raw>,
    /// `caller_number` and `called_number` default to +15555550100.
    #[schema(value_type = Option<Object>)]
    variables: Option<Raw>,
}

#[derive(Serialize, ToSchema)]
pub struct TestResult {
    ok: bool,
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
    error: Option<String>,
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
}

impl TestCalls {
    pub async fn test_saved(
        &self,
        caller: &Principal<CanWrite>,
        id: &str,
        request: TestRequest,
    ) -> Result<TestResult, Refusal> {
        let tool = tools::find(&caller.org, id)?;
        let (prepared, definition) = (self.compiler.prepare(&caller.org, &tool).await?, &tool.record.definition);
        match definition.kind {
            ToolKind::Webhook(_) => {}
            ToolKind::App { .. } => return Err(tools::webhook_only("tested")),
        }
        let name = definition.name.clone();
        let parsing = move || invocation(&name, trusted_object("arguments", request.arguments)?, request.variables);
        let mut invocation = caller.org.lane.heavy(parsing).await?;
        // Arguments that fit are sent as a call would send them. The others are sent too, to see what the endpoint says.
        if let Ok(Some(tidied)) = self.compiler.check(&caller.org, &tool, invocation.arguments.clone()).await? {
            invocation.arguments = tidied;
        }
        let report = match prepared.check_sendable(&caller.org.lane, &invocation).await {
            Ok(()) => self.attempt(&caller.org, &tool.record, &prepared, &invocation).await?,
            Err(fault) => Failure::invalid_arguments(fault).into(),
        };
        let (ok, error) = (report.is_ok(), report.error());
        let Report { status, duration_ms, result, truncated, dropped, notice, .. } = report;
        Ok(TestResult { ok, status, duration_ms, result, truncated, dropped, notice, error })
    }

    pub async fn test_draft(&self, caller: &Principal<CanWrite>, draft: Draft) -> Result<DraftResult, Refusal> {
        let max_bytes = self.dispatcher.limits.result_max_bytes;
        let preparing = caller.org.lane.heavy(move || {
            let prepared = PreparedTool::unsaved(endpoint_of(&draft)?, max_bytes);
            invocation("", draft.test_arguments()?, None).map(|invocation| (prepared, invocation, draft.url))
        });
        let (prepared, invocation, url) = preparing.await?;
        tools::check_destination(&self.egress, &caller.org, "url", &url).await?;
        let sendable = prepared.check_sendable(&caller.org.lane, &invocation).await;
        sendable.map_err(|fault| Refusal::new(Code::Validation, format!("{fault}.")))?;

        let definition =
            FlatDefinition { url: Some(url), timeout_ms: DRAFT_TIMEOUT_MS, ..FlatDefinition::blank(KindName::Webhook) };
        let tool = ToolRecord::new(&caller.org.id, definition.try_into()?);
        let report = self.attempt(&caller.org, &tool, &prepared, &invocation).await?;
        Ok(DraftResult {
            status: report.status.filter(|_| matches!(report.outcome(), Outcome::Ok | Outcome::HttpError)).unwrap_or(0),
            duration_ms: report.duration_ms,
            note: report.error().into_iter().chain(report.notice).reduce(|first, second| format!("{first} {second}")),
            body: report.result.and_then(|text| json::decode_own(text.text().as_bytes()).ok()).unwrap_or_default(),
        })
    }

    /// The limit on tests is taken last before sending, so that a refused request uses none of it.
    async fn attempt(
        &self,
        org: &Org,
        tool: &ToolRecord,
        prepared: &PreparedTool,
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
            invocation,
            key: invocation.key(&org.id),
            started: Instant::now(),
            timeout: tool.definition.timeout(),
            memory: &mut admission.memory,
            signal: &AbortSignal::new(tool.definition.delivery),
        };
        Ok(self.dispatcher.attempt(attempt).await)
    }
}

fn endpoint_of(draft: &Draft) -> Result<Endpoint, Refusal> {
    let url = ToolUrl::parse_field("url", &draft.url)?;
    let template =
        Template::new(&draft.request_map()?, &url, &draft.url).map_err(|error| match error.path.as_str() {
            "path" => Refusal::at(Code::InvalidToolUrl, "url", "must not hold a {placeholder} here"),
            _ => Refusal::at(Code::InvalidToolParams, "params", error.problem),
        })?;
    Endpoint::unsigned(url, &draft.headers.clone().unwrap_or_default(), Some(template))
}

fn invocation(tool: &str, arguments: Raw, variables: Option<Raw>) -> Result<Invocation, Refusal> {
    let mut variables: IndexMap<String, Raw> =
        json::decode_node(trusted_object("variables", variables)?.document().root())?;
    for phone in [CALLER_NUMBER, CALLED_NUMBER] {
        variables.entry(phone.to_owned()).or_insert_with(|| Raw::of(SAMPLE_NUMBER));
    }
    Ok(Invocation {
        call_id: RuntimeId::for_call(),
        tool: tool.to_owned(),
        arguments,
        agent_id: None,
        session_id: None,
        end_user_id: None,
        variables: Raw::of(&variables),
        test: true,
    })
}
