//! A tenant's limit on how often a tool, or all the tools of an integration, may be called.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::base::bounded::Number;
use crate::base::json::FieldError;
use crate::base::named::named_enum;

/// Of one tool, or of one integration.
const MAX_LIMITS: usize = 10;
const MAX_CALLS: u32 = 1_000_000;
const MAX_PER_SECS: u32 = 31 * 86_400;

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    /// The most that are sent in any `per_secs` seconds.
    #[schema(minimum = 1, maximum = 1_000_000)]
    pub calls: i64,
    #[schema(minimum = 1, maximum = 2_678_400)]
    pub per_secs: i64,
    #[serde(default)]
    pub by: CountedBy,
}

named_enum! {
    /// Calls that lack the id are counted together.
    #[derive(Default)]
    pub enum CountedBy {
        #[default]
        All = "all",
        Session = "session",
        EndUser = "end_user",
    }
}

/// The limits as they are saved, or the first fault in them.
pub fn checked(limits: Vec<RateLimit>) -> Result<Vec<RateLimit>, FieldError> {
    if limits.len() > MAX_LIMITS {
        let problem = format!("must hold at most {MAX_LIMITS} limits, not {}", limits.len());
        return Err(FieldError::new("rate_limits", problem));
    }
    for (index, limit) in limits.iter().enumerate() {
        let fault = |field, problem| FieldError::new(format!("rate_limits[{index}].{field}"), problem);
        Number::<1, MAX_CALLS>::try_from(limit.calls).map_err(|problem| fault("calls", problem))?;
        Number::<1, MAX_PER_SECS>::try_from(limit.per_secs).map_err(|problem| fault("per_secs", problem))?;
    }
    Ok(limits)
}
