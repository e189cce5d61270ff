//! Every call, counted by tool and hour for seven days.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::clock::{self, Millis};
use crate::infra::config;
use crate::infra::store::{self, Store, stats};
use crate::model::outcome::Outcome;
use crate::model::refusal::{Code, Refusal};
use crate::model::report::Report;
use crate::model::tally::{self, Tally};
use crate::model::tool::ToolRecord;
use crate::service::access::{CanRead, Principal};
use crate::service::catalog::{Catalog, Org};

/// A flush writes a row for each tool that was called, so flushes come less often when there are many. The longest
/// pause leaves the figures less than a minute behind.
const PAUSE_PER_TOOL: Duration = Duration::from_millis(25);
const LEAST_PAUSE: Duration = Duration::from_secs(5);
const MOST_PAUSE: Duration = Duration::from_secs(40);
const HOUR: Millis = 3_600_000;
const HOURS_KEPT: Millis = 7 * 24;
/// So that an organisation with many busy tools does not hold the store for long.
const TOOLS_PER_WRITE: usize = 100;
const ORGS_AT_ONCE: usize = 4;

pub struct Stats {
    catalog: Arc<Catalog>,
    store: Store,
    is_enabled: bool,
    /// By the tool's id. It has one entry for a tool at most, which bounds it.
    pending: Mutex<HashMap<String, Pending>>,
    /// Held through a flush, so that the last one before an exit waits for one that is still writing.
    flushing: tokio::sync::Mutex<()>,
}

struct Pending {
    org_id: String,
    /// When counting began. If the organisation has since been deleted and made again, the new one must not get these.
    since: Millis,
    /// In the order of their buckets. One flat list costs a call fewer cache misses than a tally's maps would.
    counts: Vec<(Bucket, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Bucket {
    hour: Millis,
    outcome: Outcome,
    rounded_ms: u16,
}

/// One organisation's counts, by hour and then by the tool's id.
type Batch = BTreeMap<Millis, Vec<(String, Vec<(Bucket, u64)>)>>;

#[derive(Serialize, ToSchema)]
pub struct HourStats {
    /// When it began.
    #[schema(format = DateTime)]
    hour: String,
    /// How many calls, and attempts of background calls, ended with each outcome. One that none had is left out.
    outcomes: BTreeMap<String, u64>,
    /// The median duration. Each percentile is over all outcomes, and within a sixteenth of the exact value.
    p50_ms: u64,
    p95_ms: u64,
    p99_ms: u64,
}

impl Stats {
    pub fn new(catalog: Arc<Catalog>, store: Store, settings: &config::Stats) -> Self {
        Self { catalog, store, is_enabled: settings.enabled, pending: Mutex::default(), flushing: Default::default() }
    }

    pub(super) fn add(&self, tool: &ToolRecord, report: &Report) {
        if self.is_enabled {
            let bucket =
                Bucket { hour: this_hour(), outcome: report.outcome(), rounded_ms: tally::rounded(report.duration_ms) };
            self.count(&tool.org_id, &tool.id, bucket, 1);
        }
    }

    /// Oldest first, without the hours that had no call. Without a tool, those of the whole organisation.
    pub async fn read(&self, caller: &Principal<CanRead>, tool: Option<&str>) -> Result<Vec<HourStats>, Refusal> {
        if !self.is_enabled {
            return Err(Refusal::new(Code::StoreUnavailable, "The statistics are off: stats.enabled is false."));
        }
        let id_of = |named| caller.org.tool_named(named).map(|tool| tool.id().to_owned());
        let tool_id = tool.map(|named| id_of(named).ok_or_else(|| Refusal::not_found("tool"))).transpose()?;
        let (store, org_id) = (self.store.of(&caller.org.tenant), caller.org.id.clone());
        let reading = store.query(move |db| {
            Box::pin(async move { stats::since(db, &org_id, tool_id.as_deref(), first_hour()).await })
        });
        Ok(reading.await?.into_iter().map(HourStats::from).collect())
    }

    pub async fn flush_forever(self: Arc<Self>) {
        loop {
            let tools = self.pending.lock().len() as u32;
            self.flush().await;
            tokio::time::sleep((PAUSE_PER_TOOL * tools).clamp(LEAST_PAUSE, MOST_PAUSE)).await;
        }
    }

    /// What cannot be written waits for the next flush.
    pub async fn flush(&self) {
        let _flushing = self.flushing.lock().await;
        let (pending, mut by_org) = (std::mem::take(&mut *self.pending.lock()), HashMap::<_, (_, Batch)>::default());
        for (tool_id, Pending { org_id, since, counts }) in pending {
            let Some(org) = self.catalog.org(&org_id).filter(|org| org.created_at <= since) else { continue };
            let (_, batch) = by_org.entry(org.serial).or_insert((org, Batch::new()));
            for of_hour in counts.chunk_by(|(a, _), (b, _)| a.hour == b.hour) {
                batch.entry(of_hour[0].0.hour).or_default().push((tool_id.clone(), of_hour.to_vec()));
            }
        }
        stream::iter(by_org.into_values())
            .for_each_concurrent(ORGS_AT_ONCE, |(org, batch)| self.write(org, batch))
            .await;
    }

    pub async fn expire(&self) {
        while let Ok(true) = self.store.write(|db| Box::pin(stats::expire_some(db, first_hour()))).await {}
    }

    async fn write(&self, org: Arc<Org>, mut batch: Batch) {
        let (store, mut is_store_down) = (self.store.of(&org.tenant), false);
        for (hour, by_tool) in batch.split_off(&first_hour()) {
            for chunk in by_tool.chunks(TOOLS_PER_WRITE) {
                if !is_store_down {
                    let tallies = chunk.iter().map(|(tool_id, counts)| (tool_id.clone(), tally_of(counts)));
                    let (org_id, tallies) = (org.id.clone(), Vec::from_iter(tallies));
                    let adding =
                        store.write(move |db| Box::pin(async move { stats::add(db, &org_id, hour, &tallies).await }));
                    match adding.await {
                        Ok(()) => continue,
                        Err(store::Error::TenantGone) => return,
                        Err(_) => is_store_down = true,
                    }
                }
                for (tool_id, unwritten) in chunk {
                    unwritten.iter().for_each(|&(bucket, calls)| self.count(&org.id, tool_id, bucket, calls));
                }
            }
        }
    }

    fn count(&self, org_id: &str, tool_id: &str, bucket: Bucket, calls: u64) {
        let mut pending = self.pending.lock();
        let tool = match pending.get_mut(tool_id) {
            Some(tool) => tool,
            None => pending.entry(tool_id.into()).or_insert(Pending {
                org_id: org_id.into(),
                since: clock::now(),
                counts: Vec::new(),
            }),
        };
        match tool.counts.binary_search_by_key(&bucket, |(known, _)| *known) {
            Ok(index) => tool.counts[index].1 += calls,
            Err(index) => tool.counts.insert(index, (bucket, calls)),
        }
    }
}

fn tally_of(counts: &[(Bucket, u64)]) -> Tally {
    let mut tally = Tally::default();
    counts.iter().for_each(|(bucket, calls)| tally.count(bucket.outcome, bucket.rounded_ms, *calls));
    tally
}

fn this_hour() -> Millis {
    clock::now() / HOUR * HOUR
}

fn first_hour() -> Millis {
    this_hour() - (HOURS_KEPT - 1) * HOUR
}

impl From<(Millis, Tally)> for HourStats {
    fn from((hour, tally): (Millis, Tally)) -> Self {
        let [p50_ms, p95_ms, p99_ms] = [50, 95, 99].map(|percent| tally.percentile_ms(percent));
        let outcomes = tally.outcomes.into_iter().map(|(name, calls)| (name.into(), calls)).collect();
        Self { hour: clock::rfc3339(hour), outcomes, p50_ms, p95_ms, p99_ms }
    }
}
