//! What travels on an app's socket.

use serde::{Deserialize, Serialize};

use crate::base::budget::Full;
use crate::base::json::{self, DecodeError, Raw, quoted_within};
use crate::dispatch::answer::Answer;
use crate::infra::limits::no_memory;
use crate::model::failure::Failure;
use crate::model::outcome::{Outcome, Reach};
use crate::model::refusal::Refusal;

/// What a close frame has room for.
const MAX_REASON_BYTES: usize = 123;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToApp<'a> {
    ToolCall { call_id: &'a str, tool: &'a str, arguments: &'a Raw, action_only: bool },
    ToolCancel { call_id: &'a str },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResultFrame {
    #[serde(rename = "type")]
    _type: FromApp,
    call_id: String,
    result: Option<Raw>,
    error: Option<Raw>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum FromApp {
    ToolResult,
}

/// Why the gateway closes a socket.
#[derive(Clone)]
pub struct Closing {
    pub code: u16,
    pub reason: String,
}

/// Gives the id of the call that the frame answers, and the answer.
pub fn decode_result(frame: &[u8]) -> Result<(String, Answer), Closing> {
    let ResultFrame { call_id, result, error, .. } = json::decode(frame).map_err(|error| {
        let code = if matches!(error, DecodeError::Syntax(_)) { Closing::NOT_JSON } else { Closing::POLICY };
        Closing::new(code, &Refusal::from(error).message)
    })?;
    let Some(error) = error else { return Ok((call_id, Answer::Json(result))) };
    let document = error.document();
    let text = document.root().as_str().unwrap_or(error.text().into());
    let clause = format!("The app reported an error: {}", quoted_within(&text, 500));
    Ok((call_id, Failure::new(Outcome::AppError, Reach::Answered, clause).into()))
}

impl Closing {
    pub const GOING_AWAY: u16 = 1001;
    pub const NOT_TEXT: u16 = 1003;
    pub const NOT_JSON: u16 = 1007;
    pub const POLICY: u16 = 1008;
    pub const TOO_BIG: u16 = 1009;
    pub const TRY_AGAIN_LATER: u16 = 1013;

    pub fn new(code: u16, reason: &str) -> Self {
        Self { code, reason: reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].to_owned() }
    }

    pub fn gone() -> Self {
        Self::new(Self::GOING_AWAY, "")
    }

    pub fn stopping() -> Self {
        Self::new(Self::GOING_AWAY, "The gateway is stopping; connect again.")
    }

    pub fn replaced() -> Self {
        Self::new(4000, "A newer socket took over this session.")
    }

    pub fn barred() -> Self {
        Self::new(Self::POLICY, "The organisation was suspended or deleted.")
    }

    pub fn broken() -> Self {
        Self::new(Self::POLICY, "The frame breaks the WebSocket protocol.")
    }

    pub fn too_big(max_bytes: usize) -> Self {
        Self::new(Self::TOO_BIG, &format!("The frame is over response_max_bytes = {max_bytes}."))
    }

    pub fn no_memory(full: Full) -> Self {
        Self::new(Self::TRY_AGAIN_LATER, &no_memory(full).message)
    }

    pub fn too_slow() -> Self {
        Self::new(Self::POLICY, "The app is too slow to read its frames or answer pings.")
    }
}
