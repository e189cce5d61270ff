//! The two test routes: real requests through the same guard and sender as calls, under one strict limit.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::draft::Draft;
use super::tools;
use crate::base::json::Raw;
use crate::dispatch::webhook::{self, CALLED_NUMBER, CALLER_NUMBER, Endpoint, Template};
use crate::infra::store::{self, test_sends};
use crate::model::call::Invocation;
use crate::model::id::RuntimeId;
use crate::model::outcome::{Outcome, Report};
use crate::model::refusal::{Code, Refusal};
use crate::model::tool::headers::{self, Sending};
use crate::service::calls::{Admission, trusted_object};
use crate::service::catalog::{Org, Target};
use crate::service::gateway::Worker;

const SAMPLE_NUMBER: &str = "+15555550100";
const DRAFT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestRequest {
    /// Sent as they are, unchecked.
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
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DraftResult {
    /// 0 if there was no answer.
    status: u16,
    duration_ms: u64,
    body: String,
    /// Why there was no answer, or that it was cut, a redirect or not a 2xx.
    #[schema(required)]
    note: Option<String>,
}

pub async fn test_saved(worker: &Worker, org: &Org, id: &str, request: TestRequest) -> Result<TestResult, Refusal> {
    let tool = tools::find(org, id)?;
    let ready = tool.ready.clone()?;
    let Target::Webhook(endpoint) = &ready.target else { return Err(tools::webhook_only("tested")) };
    let invocation =
        invocation(&tool.record.definition.name, trusted_object("arguments", request.arguments)?, request.variables)?;
    let report = match endpoint.check(&invocation) {
        Err(unsendable) => Report::not_sent(Outcome::InvalidArguments, unsendable),
        Ok(()) => {
            let (mut admission, in_doubt) = (admit(worker, org).await?, AtomicBool::default());
            let mut exchange = admission.exchange(worker, &invocation, tool.record.definition.timeout(), &in_doubt);
            let report = exchange.call(endpoint, &org.id, invocation.key(&org.id), &ready.shaping).await;
            Report { duration_ms: admission.at.elapsed().as_millis() as u64, ..report }
        }
    };
    let (ok, Report { status, duration_ms, result, truncated, dropped, error, .. }) = (report.is_ok(), report);
    Ok(TestResult { ok, status, duration_ms, result, truncated, dropped, error })
}

pub async fn test_draft(worker: &Worker, org: &Org, draft: Draft) -> Result<DraftResult, Refusal> {
    let url = webhook::parse_url("url", draft.url.trim())?;
    let own_headers = headers::parse(&draft.headers.clone().unwrap_or_default(), Sending::Mapped)?;
    let template =
        Template::new(&draft.request_map()?, &url, &draft.url).map_err(|error| match error.path.as_str() {
            "path" => Refusal::at(Code::InvalidToolUrl, "url", "must not hold a {placeholder} here"),
            _ => Refusal::at(Code::InvalidToolParams, "params", error.problem),
        })?;
    let invocation = invocation("", draft.test_arguments()?, None)?;
    tools::check_destination(&worker.gateway, org, "url", &draft.url).await?;
    let endpoint = Endpoint::unsigned(url, &own_headers, Some(template));
    let request = endpoint.request(&org.id, &invocation, invocation.key(&org.id));
    let mut request = request.map_err(|unsendable| Refusal::new(Code::Validation, format!("{unsendable}.")))?;

    let mut admission = admit(worker, org).await?;
    let max_bytes = worker.gateway.config.limits.result_max_bytes;
    let answer = admission
        .exchange(worker, &invocation, DRAFT_TIMEOUT, &AtomicBool::default())
        .fetch(&mut request, max_bytes)
        .await;
    let duration_ms = admission.at.elapsed().as_millis() as u64;
    let answer = match answer {
        Ok(answer) => answer,
        Err(failure) => return Ok(DraftResult { status: 0, duration_ms, body: String::new(), note: failure.error }),
    };
    let description = answer.describe_binary();
    let cut =
        (!answer.body.complete && description.is_none()).then(|| format!("The body was cut at {max_bytes} bytes"));
    let notes = webhook::status_problem(answer.head.status).into_iter().chain(cut).map(|note| note + ".");
    let text = &answer.body.text;
    Ok(DraftResult {
        status: answer.head.status.as_u16(),
        duration_ms,
        body: description.unwrap_or_else(|| text[..text.floor_char_boundary(max_bytes)].to_owned()),
        note: notes.reduce(|first, second| format!("{first} {second}")),
    })
}

fn invocation(tool: &str, arguments: Raw, variables: Option<Raw>) -> Result<Invocation, Refusal> {
    let mut variables: IndexMap<String, Raw> = trusted_object("variables", variables)?.document().root().decode()?;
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

/// Comes last before sending, so that a refused request uses none of the limit.
async fn admit(worker: &Worker, org: &Org) -> Result<Admission, Refusal> {
    let gateway = &worker.gateway;
    let mut admission = gateway.admit(org, 0)?;
    let limit = gateway.config.limits.tests_per_minute;
    if let Err(wait) = store::within_timeout(test_sends::claim(&gateway.store, &org.id, limit as i64)).await? {
        return Err(Refusal::rate_limited("tests_per_minute", limit, Duration::from_millis(wait.unsigned_abs())));
    }
    admission.at = Instant::now();
    Ok(admission)
}
