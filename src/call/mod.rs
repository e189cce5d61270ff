//! The one pipeline behind every door: admit, find the tool, check the arguments, confirm, send, record.

mod admission;
mod confirm;
mod detach;
mod request;
mod result;

use sha2::Digest;
use std::sync::Arc;

pub use admission::Admission;
pub use request::{Call, CallRequest, trusted_object, variables_from_text};
pub use result::{CallResult, Finished};

use crate::catalog::{Org, Target};
use crate::gateway::Worker;
use crate::json::quoted;
use crate::metrics::METRICS;
use crate::outcome::{Outcome, Reach, Report};
use crate::refusal::Refusal;
use crate::tool::ToolKind;
use crate::{app, offload};
use confirm::Confirmation;

pub async fn run(worker: &Arc<Worker>, org: Arc<Org>, call: Call) -> Result<Finished, Refusal> {
    worker.gateway.call_rate.check(&org.id)?;
    let mut admission = worker.gateway.admit(&org, call.invocation.size())?;
    let worker = Arc::clone(worker);
    detach::run_to_end(async move {
        let gateway = &worker.gateway;
        let mut invocation = call.invocation;
        let tool = org.callable(&invocation.tool, invocation.agent_id.as_deref());
        let (mut confirmation_token, mut spent) = (None, None);
        let mut report = 'report: {
            let Some(tool) = &tool else {
                break 'report Report::not_sent(
                    Outcome::UnknownTool,
                    format!("There is no tool {} to call", quoted(&invocation.tool)),
                );
            };
            let (ready, definition) = (tool.ready.clone()?, &tool.record.definition);
            if definition.kind == ToolKind::App && invocation.session_id.is_none() {
                return Err(Refusal::invalid("session_id", "is required for an app tool"));
            }
            invocation.tool.clone_from(&definition.name);
            let checked =
                match call.arguments_fault.map(Err).or_else(|| ready.parameters.check_quickly(&invocation.arguments)) {
                    Some(checked) => checked,
                    None => {
                        let (ready, arguments) = (Arc::clone(&ready), invocation.arguments.clone());
                        offload::heavy(move || ready.parameters.check(arguments.document().root())).await
                    }
                };
            if let Err(fault) = checked {
                break 'report Report::not_sent(Outcome::InvalidArguments, fault);
            }
            if definition.ask_first {
                match confirm::confirm(
                    &gateway.store,
                    &tool.record,
                    &invocation.content_hash().finalize(),
                    call.confirmation_token.as_deref(),
                )
                .await?
                {
                    Confirmation::Given(token) => spent = Some(token),
                    Confirmation::Needed(token) => {
                        confirmation_token = Some(token);
                        break 'report Report::not_sent(
                            Outcome::NeedsConfirmation,
                            "This tool runs only after the person agrees; tell them what it will do and ask them first",
                        );
                    }
                }
            }
            let timeout = call.timeout.map_or(definition.timeout(), |asked| asked.min(definition.timeout()));
            match &ready.target {
                Target::Webhook(endpoint) => match endpoint.request(&org.id, &invocation, invocation.key(&org.id)) {
                    Ok(request) => {
                        admission.exchange(&worker, timeout).run(endpoint, request, ready.shaping.clone()).await
                    }
                    Err(fault) => Report::not_sent(Outcome::InvalidArguments, fault),
                },
                Target::App => {
                    match invocation.session_id.as_ref().and_then(|session| gateway.sockets.link(&org, session)) {
                        None => app::not_connected(),
                        Some(link) => {
                            link.call(app::AppCall {
                                invocation: &invocation,
                                action_only: definition.action_only,
                                shaping: &ready.shaping,
                                deadline: admission.at + timeout,
                                in_doubt: &Arc::default(),
                            })
                            .await
                        }
                    }
                }
            }
        };
        if let Some(spent) = spent.filter(|_| report.reach == Reach::NotSent) {
            spent.give_back(&gateway.store).await;
        }
        let elapsed = admission.at.elapsed();
        report.duration_ms = elapsed.as_millis() as u64;
        METRICS
            .calls(tool.as_ref().map_or(ToolKind::Webhook, |tool| tool.record.definition.kind), report.outcome)
            .inc();
        METRICS.call_duration.observe(elapsed.as_secs_f64());
        METRICS.results_truncated.inc_by(report.truncated.into());
        if let Some(tool) = tool {
            gateway.history.record(&tool.record, &invocation, &report);
        }
        Ok(Finished { call_id: invocation.call_id, report: Arc::new(report), replayed: false, confirmation_token })
    })
    .await
}
