//! The one pipeline behind every door: admit, find the tool, check the arguments, send, record.

mod admission;
mod detach;
mod request;
mod result;

use std::sync::Arc;
use std::time::Duration;

pub use request::{Call, CallRequest};
pub use result::Finished;

use crate::budget::Share;
use crate::catalog::{Org, Target};
use crate::gateway::Worker;
use crate::json::quoted;
use crate::metrics::METRICS;
use crate::offload;
use crate::outcome::{Outcome, Report};
use crate::refusal::Refusal;
use crate::shape::Shaping;
use crate::tool::ToolKind;
use crate::webhook::Exchange;

pub async fn run(worker: &Arc<Worker>, org: Arc<Org>, call: Call, memory: Share) -> Result<Finished, Refusal> {
    let mut admission = worker.gateway.admit(&org, memory)?;
    let worker = Arc::clone(worker);
    detach::run_to_end(async move {
        let call_id = call.invocation.call_id.clone();
        let mut report = send(&worker, &org, call, &mut admission).await?;
        let elapsed = admission.at.elapsed();
        report.duration_ms = elapsed.as_millis() as u64;
        METRICS.calls(ToolKind::Webhook, report.outcome).inc();
        METRICS.call_duration.observe(elapsed.as_secs_f64());
        METRICS.results_truncated.inc_by(report.truncated.into());
        Ok(Finished { call_id, report: Arc::new(report), replayed: false })
    })
    .await
}

async fn send(worker: &Worker, org: &Org, call: Call, admission: &mut admission::Admission) -> Result<Report, Refusal> {
    let mut invocation = call.invocation;
    let Some(tool) = org.callable(&invocation.tool, invocation.agent_id.as_deref()) else {
        return Ok(Report::not_sent(
            Outcome::UnknownTool,
            format!("There is no tool {} to call", quoted(&invocation.tool)),
        ));
    };
    let ready = tool.ready.clone()?;
    invocation.tool.clone_from(&tool.record.definition.name);
    let checking = Arc::clone(&ready);
    let (fault, invocation) = offload::sized(invocation.size(), move || {
        (
            call.arguments_fault.or_else(|| checking.parameters.check(invocation.arguments.document().root()).err()),
            invocation,
        )
    })
    .await;
    if let Some(fault) = fault {
        return Ok(Report::not_sent(Outcome::InvalidArguments, fault));
    }
    let Target::Webhook(endpoint) = &ready.target else { return Err(Refusal::internal()) };
    let timeout = Duration::from_millis(tool.record.definition.timeout_ms.into());
    let limits = &worker.gateway.config.limits;
    let mut exchange = Exchange {
        client: &worker.client,
        deadline: admission.at + call.timeout.map_or(timeout, |asked| asked.min(timeout)),
        response_max_bytes: limits.response_max_bytes,
        memory: &mut admission.memory,
        reserved: limits.result_max_bytes,
    };
    let request = endpoint.request(&org.id, &invocation, invocation.key(&org.id));
    Ok(exchange.run(&request, Shaping { max_bytes: limits.result_max_bytes }).await)
}
