//! Runs the importer for a tenant, within that tenant's share of time and memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{ImportOptions, Imported};
use crate::base::fair::FairQueue;
use crate::base::heap;
use crate::infra::limits::no_memory;
use crate::model::refusal::{Code, Refusal};
use crate::service::access::{CanWrite, Principal};

/// An import cannot be paused, so it may take only some of the offload threads: fewer than those kept for newcomers.
const AT_ONCE: usize = 2;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Imports {
    turns: Arc<FairQueue>,
}

impl Default for Imports {
    /// Every place is reserved, so an organisation has at most one.
    fn default() -> Self {
        Self { turns: FairQueue::new(AT_ONCE, AT_ONCE) }
    }
}

impl Imports {
    pub async fn import(
        &self,
        caller: &Principal<CanWrite>,
        document: Bytes,
        options: ImportOptions,
    ) -> Result<Imported, Refusal> {
        let (_turn, memory) = (self.turns.turn(caller.org.serial).await, Arc::clone(&caller.org.memory));
        let importing = caller.org.schema_lane.heavy(move || {
            let (start, mark, mut held) = (Instant::now(), heap::Mark::now(), None);
            super::import(&document, &options, &mut |_, _| {
                drop(held.take());
                held = Some(memory.take_oversized(mark.growth()).map_err(no_memory)?);
                if start.elapsed() > TIME_LIMIT {
                    let message = format!(
                        "The document takes over {} seconds to import; choose fewer operations, or use `toolgate import`.",
                        TIME_LIMIT.as_secs()
                    );
                    return Err(Refusal::new(Code::Validation, message));
                }
                Ok(())
            })
        });
        importing.await
    }
}
