//! The one pipeline behind every door: admit, find the tool, check the arguments, send, record.

mod admission;
mod detach;
mod request;
mod result;

use std::sync::Arc;

pub use admission::Admission;
pub use request::{Call, CallRequest, trusted_object};
pub use result::{CallResult, Finished};

use crate::budget::Share;
use crate::catalog::{Org, Target};
use crate::gateway::Worker;
use crate::json::quoted;
use crate::metrics::METRICS;
use crate::offload;
use crate::outcome::{Outcome, Report};
use crate::refusal::Refusal;
use crate::tool::ToolKind;

pub async fn run(worker: &Arc<Worker>, org: Arc<Org>, call: Call, memory: Share) -> Result<Finished, Refusal> {
    worker.gateway.call_rate.check(&org.id)?;
    let mut admission = worker.gateway.admit(&org, memory)?;
    let worker = Arc::clone(worker);
    detach::run_to_end(async move {
        let mut invocation = call.invocation;
        let tool = org.callable(&invocation.tool, invocation.agent_id.as_deref());
        let mut report = match &tool {
            None => {
                Report::not_sent(Outcome::UnknownTool, format!("There is no tool {} to call", quoted(&invocation.tool)))
            }
            Some(tool) => {
                let (ready, definition) = (tool.ready.clone()?, &tool.record.definition);
                invocation.tool.clone_from(&definition.name);
                let (checking, arguments) = (Arc::clone(&ready), invocation.arguments.clone());
                let check = move || {
                    call.arguments_fault.map_or_else(|| checking.parameters.check(arguments.document().root()), Err)
                };
                let timeout = call.timeout.map_or(definition.timeout(), |asked| asked.min(definition.timeout()));
                let Target::Webhook(endpoint) = &ready.target else {
                    return Err(Refusal::invalid("tool", "is an app tool"));
                };
                let checked = offload::sized(invocation.size(), check).await;
                match checked.and_then(|()| endpoint.request(&org.id, &invocation, invocation.key(&org.id))) {
                    Ok(request) => {
                        admission.exchange(&worker, timeout).run(endpoint, request, ready.shaping.clone()).await
                    }
                    Err(fault) => Report::not_sent(Outcome::InvalidArguments, fault),
                }
            }
        };
        let elapsed = admission.at.elapsed();
        report.duration_ms = elapsed.as_millis() as u64;
        METRICS.calls(ToolKind::Webhook, report.outcome).inc();
        METRICS.call_duration.observe(elapsed.as_secs_f64());
        METRICS.results_truncated.inc_by(report.truncated.into());
        if let Some(tool) = tool {
            worker.gateway.history.record(&tool.record, &invocation, &report);
        }
        Ok(Finished { call_id: invocation.call_id, report: Arc::new(report), replayed: false })
    })
    .await
}
