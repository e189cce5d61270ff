//! The hourly statistics.

use super::extract::{PathId, Service};
use super::reply::{Page, Reply, read_reply};
use crate::service::access::{CanRead, Principal};
use crate::service::history::stats::{HourStats, Stats};

/// A tool's calls by hour
///
/// For seven days, oldest first, without the hours that had no call. Counted over all replicas, and at most a minute
/// behind. 503 if they are off. Scope `agent`.
#[utoipa::path(get, path = "/v1/tools/{tool_id}/stats", tag = "Tools", responses((status = 200, body = inline(Page<HourStats>))))]
pub async fn tool_stats(stats: Service<Stats>, caller: Principal<CanRead>, id: PathId) -> Reply {
    read_reply(&caller.org, &Page { data: stats.read(&caller, Some(&id)).await?, next_cursor: None })
}

/// An organisation's calls by hour
///
/// The same over all its tools, deleted ones included. Scope `agent`.
#[utoipa::path(get, path = "/v1/stats", tag = "Tools", responses((status = 200, body = inline(Page<HourStats>))))]
pub async fn org_stats(stats: Service<Stats>, caller: Principal<CanRead>) -> Reply {
    read_reply(&caller.org, &Page { data: stats.read(&caller, None).await?, next_cursor: None })
}
