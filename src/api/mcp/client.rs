//! What an MCP client understands.

use rmcp::model::ClientCapabilities;

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Before2026,
    Since2026 { takes_forms: bool },
}

impl Client {
    /// A client that names neither mode of elicitation takes forms.
    pub fn since_2026(ClientCapabilities { elicitation, .. }: ClientCapabilities) -> Self {
        Self::Since2026 { takes_forms: elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) }
    }

    /// Whether it can put our question to the person.
    pub fn can_ask(self) -> bool {
        self == Self::Since2026 { takes_forms: true }
    }
}
