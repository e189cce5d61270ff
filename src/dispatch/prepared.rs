//! A tool made ready to call: its secrets opened and its headers built.

use std::sync::Arc;

use super::breaker::Breaker;
use super::credentials::Credential;
use super::shape::Shaping;
use super::webhook::Endpoint;
use crate::base::offload::Lane;
use crate::model::call::Invocation;
use crate::model::refusal::Refusal;
use crate::model::seal::Keyring;
use crate::model::tool::{ToolKind, ToolRecord};

pub struct PreparedTool {
    pub(super) target: Target,
    /// From the tool's own `auth`.
    pub(super) own_credential: Credential,
    pub(super) shaping: Shaping,
    /// `None` if one caller's failures say nothing about the next caller's chances.
    pub(super) breaker: Option<Breaker>,
}

/// Where a tool's calls go.
pub enum Target {
    Webhook(Arc<Endpoint>),
    App { action_only: bool },
}

impl PreparedTool {
    pub fn new(tool: &ToolRecord, keyring: &Keyring, result_max_bytes: usize) -> Result<Self, Refusal> {
        let definition = &tool.definition;
        let (target, auth, breaker) = match &definition.kind {
            ToolKind::Webhook(webhook) => (
                Target::Webhook(Arc::new(Endpoint::new(tool, webhook, keyring)?)),
                webhook.auth.as_deref(),
                Some(Breaker::default()),
            ),
            &ToolKind::App { action_only } => (Target::App { action_only }, None, None),
        };
        Ok(Self {
            own_credential: Credential::open(tool, auth, keyring)?,
            shaping: Shaping::new(definition, result_max_bytes),
            target,
            breaker,
        })
    }

    /// For the test of a webhook that is not saved. Its answer is shown as text, whatever it holds.
    pub fn unsaved(endpoint: Endpoint, result_max_bytes: usize) -> Self {
        Self {
            target: Target::Webhook(Arc::new(endpoint)),
            own_credential: Credential::None,
            shaping: Shaping { as_text: true, ..Shaping::cut_at(result_max_bytes) },
            breaker: None,
        }
    }

    pub fn sends_variable(&self, name: &str) -> bool {
        match &self.target {
            Target::Webhook(endpoint) => endpoint.sends_variable(name),
            Target::App { .. } => false,
        }
    }

    /// Finds out, without sending, whether a request can be made of the call. The error is a clause for the model.
    pub async fn check_sendable(&self, lane: &Lane, invocation: &Invocation) -> Result<(), String> {
        match &self.target {
            Target::Webhook(endpoint) => endpoint.check(lane, invocation).await,
            Target::App { .. } => Ok(()),
        }
    }
}
