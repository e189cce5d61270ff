//! How a server's tool stands to what was approved of it.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::offer::{Fitted, Offer};
use crate::base::json::{self, Raw};
use crate::base::named::named_enum;
use crate::model::tool::{Definition, ToolRecord};

#[derive(Serialize, ToSchema)]
pub struct RemoteToolInfo {
    /// The server's own.
    pub name: String,
    state: RemoteToolState,
    /// Approving takes it. Null if the tool is gone, like the next three.
    digest: Option<String>,
    /// As a model would read it once approved.
    description: Option<String>,
    /// Null too if it cannot be approved.
    #[schema(value_type = Option<Object>)]
    parameters: Option<Raw>,
    /// The server's hints. They change nothing.
    #[schema(value_type = Value)]
    annotations: Option<Raw>,
    /// The description or the schema was past a limit, and lost detail.
    shortened: bool,
    approvable: bool,
    /// Why it cannot be approved.
    reason: Option<String>,
    /// The name of the tool that stands for it. Null if it is new.
    tool: Option<String>,
    /// What models read now, if it has changed or is gone.
    approved: Option<ApprovedDefinition>,
}

#[derive(Serialize, ToSchema)]
struct ApprovedDefinition {
    description: String,
    #[schema(value_type = Object)]
    parameters: Raw,
    digest: Option<String>,
}

named_enum! {
    pub enum RemoteToolState {
        New = "new",
        Approved = "approved",
        Changed = "changed",
        Gone = "gone",
    }
}

impl RemoteToolInfo {
    /// `tools` are those with its `remote_name`. Of several, one that is out of date is shown.
    pub fn offered(offer: &Offer, fitted: Fitted, tools: &[Arc<ToolRecord>]) -> Self {
        let outdated = tools.iter().map(|tool| &tool.definition).find(|tool| !is_current(tool, offer, &fitted));
        let tool = outdated.or(tools.first().map(|tool| &tool.definition));
        let Fitted { description, parameters, annotations, is_shortened } = fitted;
        Self {
            name: offer.name.clone(),
            state: match (outdated, tool) {
                (Some(_), _) => RemoteToolState::Changed,
                (None, Some(_)) => RemoteToolState::Approved,
                (None, None) => RemoteToolState::New,
            },
            digest: Some(offer.digest.clone()),
            description: Some(description),
            annotations,
            shortened: is_shortened,
            approvable: parameters.is_ok(),
            reason: parameters.as_ref().err().cloned(),
            parameters: parameters.ok(),
            tool: tool.map(|tool| tool.name.clone()),
            approved: outdated.map(Into::into),
        }
    }

    pub fn gone(name: String, tool: &Definition) -> Self {
        Self {
            name,
            state: RemoteToolState::Gone,
            digest: None,
            description: None,
            parameters: None,
            annotations: None,
            shortened: false,
            approvable: false,
            reason: Some("The server no longer has it.".to_owned()),
            tool: Some(tool.name.clone()),
            approved: Some(tool.into()),
        }
    }
}

/// With a digest, a tenant's own rewording is no difference. Without one, only the definitions can be compared.
pub fn is_current(tool: &Definition, offer: &Offer, fitted: &Fitted) -> bool {
    let is_same = |schema: &Raw| json::is_same(schema.document().root(), tool.parameters.document().root());
    match tool.remote().and_then(|remote| remote.remote_digest.as_ref()) {
        Some(digest) => *digest == offer.digest,
        None => tool.description == fitted.description && fitted.parameters.as_ref().is_ok_and(is_same),
    }
}

impl From<&Definition> for ApprovedDefinition {
    fn from(tool: &Definition) -> Self {
        let digest = tool.remote().and_then(|remote| remote.remote_digest.clone());
        Self { description: tool.description.clone(), parameters: tool.parameters.clone(), digest }
    }
}
