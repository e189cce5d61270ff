//! What each provider refuses in a schema. `docs/schemas.md` gives the sources.

use crate::model::schema::aliases::{MAX_NAME_BYTES, is_identifier};
use crate::model::schema::lookaround;

/// Escapes and groups that JavaScript's patterns have and Python's lack, which OpenAI and Google check patterns with.
const NOT_IN_PYTHON: [&str; 8] = [r"\p{", r"\P{", r"\u{", r"\x{", r"\c", r"\z", "(?<", "[^]"];

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    OpenAi,
    Anthropic,
    Gemini,
    /// Many clients hand a schema to OpenAI or Anthropic as it is, so it follows the rules of both.
    Mcp,
}

impl Reader {
    /// For the top level only. No provider checks the keys below it.
    pub(super) fn takes_key(self, name: &str) -> bool {
        match self {
            Self::OpenAi => true,
            Self::Anthropic | Self::Mcp => {
                (1..=MAX_NAME_BYTES).contains(&name.len())
                    && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
            }
            Self::Gemini => is_identifier(name),
        }
    }

    pub(super) fn takes_pattern(self, pattern: &str) -> bool {
        self == Self::Anthropic
            || !(lookaround::is_in(pattern) || NOT_IN_PYTHON.iter().any(|part| pattern.contains(part)))
    }

    /// Whether an array must have `items`, and as an object.
    pub(super) fn needs_items(self) -> bool {
        self != Self::Anthropic
    }
}
