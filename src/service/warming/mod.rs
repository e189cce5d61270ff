//! Does ahead of an agent's first calls what they would wait for: compiling, connecting and fetching tokens.

mod pace;

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};
use utoipa::ToSchema;

pub use self::pace::Pace;
use self::pace::Step;
use super::access::{CanCall, Principal};
use super::catalog::{Compiler, Org, Tool};
use crate::dispatch::http::Peer;
use crate::dispatch::http::standalone::{RESERVED_BYTES, Standalone};
use crate::dispatch::prepared::PreparedTool;
use crate::infra::egress::Client;
use crate::infra::limits::no_memory;
use crate::model::id::RuntimeId;
use crate::model::refusal::Refusal;

const TIMEOUT: Duration = Duration::from_secs(10);
const TOOLS_AT_ONCE: usize = 32;
/// What one warming holds beside its steps.
const WARMING_BYTES: usize = 16 << 10;

/// Each worker has its own, so that what it opens is where live calls look.
pub struct Warmer {
    pub compiler: Arc<Compiler>,
    pub client: Arc<Client>,
    pub pace: Arc<Pace>,
}

#[derive(Serialize, ToSchema)]
pub struct WarmingStarted {
    #[schema(value_type = String)]
    pub agent_id: RuntimeId,
    /// How many tools the agent has.
    pub tools: usize,
}

struct Warming {
    warmer: Arc<Warmer>,
    org: Arc<Org>,
    end_user_id: Option<RuntimeId>,
    deadline: Instant,
}

impl Warmer {
    /// Returns at once. What fails is left for the first call to find, and counts against no tool.
    pub fn warm(
        self: &Arc<Self>,
        caller: &Principal<CanCall>,
        agent_id: RuntimeId,
        end_user_id: Option<RuntimeId>,
    ) -> Result<WarmingStarted, Refusal> {
        self.pace.admit(&caller.org)?;
        let memory = caller.org.memory.take(WARMING_BYTES).map_err(no_memory)?;
        let tools = caller.org.offered_tools(&agent_id);
        let started = WarmingStarted { agent_id, tools: tools.len() };
        let (warmer, org) = (Arc::clone(self), Arc::clone(&caller.org));
        let warming = Warming { warmer, org, end_user_id, deadline: Instant::now() + TIMEOUT };
        tokio::spawn(async move { (warming.run(tools).await, memory) });
        Ok(started)
    }
}

impl Warming {
    /// Tools are compiled one at a time, so that a live call's check waits behind one at most.
    async fn run(&self, tools: Vec<Arc<Tool>>) {
        let compiled = stream::iter(tools).filter_map(|tool| self.compile(tool));
        let warming = compiled.for_each_concurrent(TOOLS_AT_ONCE, |(tool, prepared)| async move {
            tokio::join!(self.connect(&prepared), self.fetch_token(&tool, &prepared));
        });
        warming.await;
    }

    async fn compile(&self, tool: Arc<Tool>) -> Option<(Arc<Tool>, Arc<PreparedTool>)> {
        let (compiler, org) = (&self.warmer.compiler, &self.org);
        let compiling = async { compiler.rules(org, &tool).await.and(compiler.prepare(org, &tool).await) };
        let prepared = timeout_at(self.deadline, compiling).await.ok()?.ok()?;
        (Instant::now() < self.deadline).then_some((tool, prepared))
    }

    async fn connect(&self, tool: &PreparedTool) {
        let Warmer { client, pace, .. } = &*self.warmer;
        if let Some(to) = tool.connect_to(&self.org.id)
            && client.needs_warming(to)
            && let Some(_turn) = pace.begin(&self.org, Step::Connection(to.destination()))
        {
            let mut standalone = Standalone::new(client, &self.org);
            let _ = Box::pin(standalone.exchange(Peer::Endpoint, self.deadline, 0).connect(to)).await;
        }
    }

    async fn fetch_token(&self, tool: &Tool, PreparedTool { credential, .. }: &PreparedTool) {
        let (Warmer { client, pace, .. }, end_user_id) = (&*self.warmer, self.end_user_id.as_deref());
        let step = || {
            let grant = credential.user_tokens().and_then(|tokens| tokens.picker.pick_for(end_user_id));
            let owner = tool.integration.as_ref().map_or(&*tool.record.id, |integration| integration.id());
            Step::Token(grant.unwrap_or_else(|| owner.to_owned()))
        };
        if credential.needs_warming(end_user_id)
            && let Some(_turn) = pace.begin(&self.org, step())
        {
            let mut standalone = Standalone::new(client, &self.org);
            let mut exchange = standalone.exchange(Peer::Endpoint, self.deadline, RESERVED_BYTES);
            Box::pin(credential.warm(&mut exchange, end_user_id)).await;
        }
    }
}
