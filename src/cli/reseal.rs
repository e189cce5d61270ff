//! `toolgate reseal`. A value names its key, so a run that was stopped leaves nothing to remember.

use std::time::{Duration, Instant};

use super::CommandError;
use crate::infra::config::{Config, ConfigError};
use crate::infra::store::sealed::{self, Column, Resealed};
use crate::infra::store::{self, Store};
use crate::model::seal::{Keyring, Place};
use crate::server::StartError;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const MAX_ROWS_NAMED: usize = 20;

#[derive(Default)]
struct Tally {
    moved: u64,
    unreadable: usize,
}

pub async fn run(config: &Config, keyring: &Keyring) -> Result<(), CommandError> {
    let key = keyring.sealing_key().map_err(|_| ConfigError("set TOOL_SECRET_KEY to the new key".into()))?;
    Ok(reseal_all(config, keyring, key.id()).await?)
}

async fn reseal_all(config: &Config, keyring: &Keyring, key_id: &str) -> Result<(), StartError> {
    let store = store::open_existing(&config.store).await?;
    let mut tally = Tally::default();
    for column in sealed::COLUMNS {
        reseal_column(&store, keyring, key_id, column, &mut tally).await?;
    }
    let mut left = 0;
    for column in sealed::COLUMNS {
        left += sealed::count(&mut *store.snapshot().await?, column, key_id).await?;
    }
    store.close().await;

    println!("Resealed {} values; {left} are under another key.", tally.moved);
    match (tally.unreadable, left) {
        (0, 0) => Ok(()),
        (0, _) => Err(StartError("a replica still seals with the old key; restart it, then reseal again".into())),
        (count, _) => Err(StartError(format!(
            "{count} values open with neither TOOL_SECRET_KEY nor TOOL_SECRET_KEY_PREVIOUS, and were left as they are"
        ))),
    }
}

async fn reseal_column(
    store: &Store,
    keyring: &Keyring,
    key_id: &str,
    column: Column,
    tally: &mut Tally,
) -> Result<(), StartError> {
    let total = sealed::count(&mut *store.snapshot().await?, column, key_id).await?;
    let (mut after_id, mut seen, mut shown_at) = (String::new(), 0, Instant::now());
    loop {
        let page = sealed::page(&mut *store.snapshot().await?, column, key_id, &after_id).await?;
        let is_last = page.is_empty();
        if is_last || shown_at.elapsed() >= PROGRESS_EVERY {
            println!("{}: {seen} of {total}", column.0);
            shown_at = Instant::now();
        }
        let Some((last_id, _)) = page.last() else { return Ok(()) };
        after_id.clone_from(last_id);
        seen += page.len();

        let mut values = Vec::new();
        for (id, old) in page {
            match keyring.reseal(Place { column: column.0, row: &id }, &old) {
                Ok(new) => values.push(Resealed { id, old, new }),
                Err(_) => tally.note_unreadable(column, &id),
            }
        }
        let started = Instant::now();
        tally.moved += sealed::replace(store, column, &values).await?;
        // Leaves the gateways at least half of the writing time.
        tokio::time::sleep(started.elapsed()).await;
    }
}

impl Tally {
    fn note_unreadable(&mut self, column: Column, id: &str) {
        self.unreadable += 1;
        if self.unreadable <= MAX_ROWS_NAMED {
            println!("{}: cannot open that of {id}", column.0);
        }
    }
}
