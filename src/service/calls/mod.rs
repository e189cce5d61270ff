//! The one pipeline behind every door: admit, find the tool, join or replay, check the arguments,
//! confirm and claim, send, record.

mod admission;
mod confirm;
mod content;
mod detach;
mod durable;
mod fingerprint;
mod lookup;
mod pipeline;
mod replay;
mod request;
mod result;
mod running;
mod send;
mod stored;

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

pub use admission::Admission;
pub use lookup::{CallInfo, CallRef, Status};
pub use pipeline::{record, unknown_tool};
pub use replay::Replay;
pub use request::{Call, CallRequest, trusted_object, variables_from_text};
pub use result::{CallResult, Finished, Queued, Response};

use self::pipeline::Pipeline;
use self::replay::{Entered, Known};
use self::running::{Running, Waiter};
use crate::base::clock;
use crate::infra::store::calls::Kind;
use crate::infra::telemetry::metrics::METRICS;
use crate::model::call::CallKey;
use crate::model::outcome::{Outcome, Reach, Report};
use crate::model::refusal::Refusal;
use crate::service::catalog::{Org, OrgSerial};
use crate::service::gateway::{Gateway, Worker};

pub async fn run(worker: &Arc<Worker>, org: Arc<Org>, call: Box<Call>) -> Result<Response, Refusal> {
    let gateway = &worker.gateway;
    gateway.call_rate.check(&org.id)?;
    let admission = gateway.admit(&org, call.invocation.size())?;
    let mut pipeline = Pipeline::new(Arc::clone(worker), org, call, admission);

    let running = Running::new(pipeline.is_durable());
    let _waiter = running.waiter();
    let mut listing = None;
    while !pipeline.call.id_is_generated && listing.is_none() {
        let (org, key) = (pipeline.org.serial, pipeline.key);
        match gateway.replay.enter(org, key, pipeline.fingerprint, &running)? {
            Entered::First => {
                listing = Some(Listing {
                    gateway: Arc::clone(gateway),
                    org,
                    key,
                    running: Arc::clone(&running),
                    known: None,
                    shared: None,
                })
            }
            Entered::Joined(waiter) => {
                if let Some(report) = Box::pin(join(waiter, pipeline.call.timeout)).await {
                    return Ok(pipeline.replay(report));
                }
            }
            Entered::Ended { known, repeated } => match Box::pin(pipeline.recall(known, repeated)).await? {
                Some(response) => return Ok(response),
                None => break,
            },
        }
    }
    detach::run_to_end(move || async move {
        let span = pipeline.span.clone();
        let response = std::pin::pin!(pipeline.run(&running)).instrument(span).await;
        if let Some(listing) = &mut listing {
            listing.note(response.as_ref().ok());
        }
        drop(listing);
        response
    })
    .await
}

/// `None` if the first request ended without a result to share.
async fn join(waiter: Waiter, timeout: Option<Duration>) -> Option<Arc<Report>> {
    let Some(timeout) = timeout else { return waiter.ending().await };
    let late = |_| Some(Report::still_running().into());
    tokio::time::timeout(timeout, waiter.ending()).await.unwrap_or_else(late)
}

/// A running call's entry in the replay memory, settled on drop so that no waiter is ever left hanging.
struct Listing {
    gateway: Arc<Gateway>,
    org: OrgSerial,
    key: CallKey,
    running: Arc<Running>,
    known: Option<Known>,
    shared: Option<Arc<Report>>,
}

impl Listing {
    fn note(&mut self, response: Option<&Response>) {
        match response {
            None => {}
            Some(Response::Queued(_) | Response::Finished(Finished { replayed: true, .. })) => {
                self.known = Some(Known::Stored)
            }
            Some(Response::Finished(Finished { report, .. })) => {
                // A token has one holder, and a call that its waiters left is for a newcomer to make again.
                let is_private = report.outcome == Outcome::NeedsConfirmation
                    || (report.outcome == Outcome::Cancelled && !self.running.is_cancelled());
                self.shared = (!is_private).then(|| Arc::clone(report));
                let is_remembered = !is_private && report.reach != Reach::NotSent;
                self.known = is_remembered.then(|| Known::Done(Arc::clone(report), clock::now()));
            }
        }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.gateway.replay.leave(self.org, self.key, self.known.take());
        self.running.end(self.shared.take());
    }
}

impl Pipeline {
    fn replay(&self, report: Arc<Report>) -> Response {
        METRICS.calls_replayed.inc();
        crate::infra::telemetry::traces::conclude(&self.span, self.tool_name(), &report, true);
        let call_id = self.call.invocation.call_id.clone();
        Response::Finished(Finished { call_id, report, replayed: true, confirmation_token: None })
    }

    /// Answers a call that has ended here. Where memory has no result, the store may know better.
    /// `None` if it was the store's, and the store has let it go.
    async fn recall(&self, known: Known, repeated: bool) -> Result<Option<Response>, Refusal> {
        let remembered = match known {
            Known::Done(report, _) => return Ok(Some(self.replay(report))),
            known => known.trace(),
        };
        if (self.is_durable() || remembered.is_none())
            && let Some(row) = stored::read(&self.worker.gateway, self.key).await?
            && row.kind != Kind::Cancel
            && let Some(response) = self.repeat_of(row).await?
        {
            return Ok(Some(response));
        }
        Ok(remembered.map(|report| if repeated { self.replay(report.into()) } else { self.finish(report).into() }))
    }
}
