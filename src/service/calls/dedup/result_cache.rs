//! One organisation's ended calls, oldest first.
//!
//! Every call passes through here and few are asked for again. So they are kept in queues and their results in
//! shared chunks, which are written in order; a map of separate allocations costs an eighth of a call's CPU in cache misses.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use hashbrown::HashTable;

use super::Known;
use crate::base::clock::Millis;
use crate::base::json::Raw;
use crate::model::call::{CallKey, Fingerprint};
use crate::model::report::Report;

const CHUNK_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct ResultCache {
    calls: Numbered<CachedCall>,
    /// The numbers of `calls`, by the hash of their keys.
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    results: Numbered<CachedResult>,
    chunk: BytesMut,
    pub result_bytes: usize,
}

struct CachedCall {
    key: CallKey,
    fingerprint: Fingerprint,
    at: Millis,
    result: ResultPlace,
}

#[derive(Clone, Copy)]
enum ResultPlace {
    /// With its number in `results`.
    Memory(u32),
    Store,
    Evicted,
}

struct CachedResult {
    call: u32,
    /// Without its result, which is `json`.
    report: Report,
    json: Option<Bytes>,
}

/// A queue whose items keep their numbers as it moves. The numbers wrap around.
struct Numbered<T> {
    items: VecDeque<T>,
    first: u32,
}

impl ResultCache {
    /// Without a report, the result is in the store.
    pub fn push(&mut self, key: CallKey, fingerprint: Fingerprint, at: Millis, report: Option<&Report>) {
        let number = self.calls.next_number();
        let result = report.map_or(ResultPlace::Store, |report| ResultPlace::Memory(self.keep(number, report)));
        self.calls.items.push_back(CachedCall { key, fingerprint, at, result });
        let Self { index, calls, hasher, .. } = self;
        index.insert_unique(hasher.hash_one(key), number, |number| hasher.hash_one(calls.get(*number).key));
    }

    pub fn get(&self, key: CallKey) -> Option<(Fingerprint, Known)> {
        let call =
            self.calls.get(*self.index.find(self.hasher.hash_one(key), |number| self.calls.get(*number).key == key)?);
        let known = match call.result {
            ResultPlace::Memory(number) => Known::Done(Arc::new(self.results.get(number).report()), call.at),
            ResultPlace::Store => Known::Stored,
            ResultPlace::Evicted => Known::IdOnly,
        };
        Some((call.fingerprint, known))
    }

    pub fn len(&self) -> usize {
        self.calls.items.len()
    }

    pub fn without_result(&self) -> usize {
        self.len() - self.results.items.len()
    }

    /// False if there was none.
    pub fn forget_oldest_result(&mut self) -> bool {
        let Some(kept) = self.results.pop() else { return false };
        self.result_bytes -= kept.size();
        let place = self.calls.place(kept.call);
        self.calls.items[place].result = ResultPlace::Evicted;
        true
    }

    /// False if there was none.
    pub fn forget_oldest(&mut self) -> bool {
        let Some(&CachedCall { key, result, .. }) = self.calls.items.front() else { return false };
        if let ResultPlace::Memory(_) = result {
            self.forget_oldest_result();
        }
        let oldest = self.calls.first;
        self.index
            .find_entry(self.hasher.hash_one(key), |number| *number == oldest)
            .expect("every call is listed")
            .remove();
        self.calls.pop().is_some()
    }

    pub fn expire(&mut self, before: Millis) {
        while self.calls.items.front().is_some_and(|call| call.at <= before) {
            self.forget_oldest();
        }
        // Tables keep their largest size, which after a burst or a smaller share is not accounted for.
        if self.calls.items.capacity() > self.len() * 4 {
            let Self { index, calls, hasher, .. } = self;
            index.shrink_to_fit(|number| hasher.hash_one(calls.get(*number).key));
            calls.items.shrink_to_fit();
        }
        if self.results.items.capacity() > self.results.items.len() * 2 {
            self.results.items.shrink_to_fit();
        }
    }

    fn keep(&mut self, call: u32, report: &Report) -> u32 {
        let json = report.result.as_ref().map(|result| self.copy(result.text().as_bytes()));
        let (failure, dropped, notice) = (report.failure.clone(), report.dropped.clone(), report.notice.clone());
        let report = Report { result: None, failure, dropped, notice, extras: report.extras.clone(), ..*report };
        let (kept, number) = (CachedResult { call, report, json }, self.results.next_number());
        self.result_bytes += kept.size();
        self.results.items.push_back(kept);
        number
    }

    fn copy(&mut self, json: &[u8]) -> Bytes {
        // A long result gets an allocation of its own, since it could leave much of a chunk unused.
        if json.len() > CHUNK_BYTES / 8 {
            return Bytes::copy_from_slice(json);
        }
        if self.chunk.capacity() < json.len() {
            self.chunk = BytesMut::with_capacity(CHUNK_BYTES);
        }
        self.chunk.extend_from_slice(json);
        self.chunk.split().freeze()
    }
}

impl CachedResult {
    fn report(&self) -> Report {
        let parse = |json: &Bytes| Raw::parse(str::from_utf8(json).ok()?).ok();
        Report { result: self.json.as_ref().map(|json| parse(json).expect("it was a result")), ..self.report.clone() }
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.json.as_ref().map_or(0, Bytes::len) + self.report.heap_bytes()
    }
}

impl<T> Numbered<T> {
    fn next_number(&self) -> u32 {
        self.first.wrapping_add(self.items.len() as u32)
    }

    fn place(&self, number: u32) -> usize {
        number.wrapping_sub(self.first) as usize
    }

    fn get(&self, number: u32) -> &T {
        &self.items[self.place(number)]
    }

    fn pop(&mut self) -> Option<T> {
        self.items.pop_front().inspect(|_| self.first = self.first.wrapping_add(1))
    }
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        // Close to the end, so that wrapping around is ordinary and every test meets it.
        Self { items: VecDeque::new(), first: u32::MAX - 2 }
    }
}
