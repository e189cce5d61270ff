//! A seeded search for inputs that cost far more than their size: schemas, mappings, rules and answers.
//!
//! An input is grown from a list of random numbers. For each allowance, the search keeps the list whose input came
//! closest to it, and changes those lists a little.

mod answers;
mod mappings;
mod rules;
mod schemas;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use crate::base::{heap, offload};

const GENES: usize = 48;
/// Of the whole process, with the inputs and what the allocator has not given back yet.
const PEAK_BYTES: u128 = 192 << 20;

/// Builds an input from the choices, and runs it through the probe.
pub type Subject = fn(&mut Choices, &mut Probe);

pub const SUBJECTS: [(&str, Subject); 5] = [
    ("schemas", schemas::grow_and_run),
    ("mappings", mappings::grow_and_run),
    ("rules", rules::grow_and_run),
    ("compressed", answers::grow_and_inflate),
    ("shaped", answers::grow_and_shape),
];

pub struct Choices<'a>(std::slice::Iter<'a, u8>);

/// What one piece of work may take, in an optimised build.
#[derive(Clone, Copy)]
struct Allowance {
    what: &'static str,
    time: Duration,
    /// Of what its result holds.
    bytes: usize,
}

/// One input, and what each piece of work on it took.
#[derive(Default)]
pub struct Probe {
    input: String,
    costs: Vec<(Allowance, Duration, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Microseconds,
    /// What a piece of work still holds at its end.
    Bytes,
    /// The most that the process has held so far, which finds work that takes much memory and frees it again.
    PeakBytes,
}

/// By the piece of work and the resource.
pub type Findings = BTreeMap<(&'static str, Resource), Worst>;

/// The input that took the most of one allowance.
pub struct Worst {
    pub used: u128,
    pub allowed: u128,
    pub input: String,
    genes: [u8; GENES],
}

/// Tries `rounds` inputs, or stops at one that takes too much. A search for `Resource::Bytes` alone goes the same way on every machine.
pub fn search(subject: Subject, seed: u64, rounds: usize, resources: &[Resource]) -> Findings {
    // The thread has as much stack as the gateway gives this work.
    let thread = std::thread::Builder::new().stack_size(offload::STACK_BYTES);
    let searching = || search_here(subject, seed, rounds, resources);
    std::thread::scope(|scope| {
        thread.spawn_scoped(scope, searching).expect("a thread starts").join().expect("no panic")
    })
}

fn search_here(subject: Subject, seed: u64, rounds: usize, resources: &[Resource]) -> Findings {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut worst = Findings::new();
    for round in 0..rounds {
        if worst.values().any(|worst| worst.used > worst.allowed) {
            break;
        }
        let mut genes: [u8; GENES] = random.random();
        if let Some(parent) = worst.values().choose(&mut random).filter(|_| round >= rounds / 2) {
            genes = parent.genes;
            (0..random.random_range(1..4)).for_each(|_| genes[random.random_range(0..GENES)] = random.random());
        }
        let mut probe = Probe::run(subject, &genes);
        // Another process can have had the core, so a time counts only if it comes twice.
        if resources.contains(&Resource::Microseconds)
            && probe.costs.iter().any(|(allowed, time, _)| *time > allowed.time / 2)
        {
            let again = Probe::run(subject, &genes).costs;
            probe.costs.iter_mut().zip(again).for_each(|(first, second)| first.1 = first.1.min(second.1));
        }
        for (&(allowance, time, bytes), &resource) in
            probe.costs.iter().flat_map(|cost| resources.iter().map(move |each| (cost, each)))
        {
            let (what, used, allowed) = match resource {
                Resource::Microseconds => (allowance.what, time.as_micros(), allowance.time.as_micros()),
                Resource::Bytes => (allowance.what, bytes as u128, allowance.bytes as u128),
                Resource::PeakBytes => ("the process", peak_bytes(), PEAK_BYTES),
            };
            if worst.get(&(what, resource)).is_none_or(|known| used > known.used) {
                worst.insert((what, resource), Worst { used, allowed, input: probe.input.clone(), genes });
            }
        }
    }
    worst
}

fn peak_bytes() -> u128 {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u128>().ok());
    kib.expect("the kernel gives it") << 10
}

impl Choices<'_> {
    fn below(&mut self, count: usize) -> usize {
        usize::from(self.0.next().copied().unwrap_or(0)) % count
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// From 1 to `most`, with each order of magnitude as likely as the next.
    fn size(&mut self, most: usize) -> usize {
        (most as f64).powf(self.below(256) as f64 / 255.0).round() as usize
    }
}

impl Probe {
    fn run(subject: Subject, genes: &[u8]) -> Self {
        let mut probe = Self::default();
        subject(&mut Choices(genes.iter()), &mut probe);
        probe
    }

    fn note(&mut self, name: &str, text: &str) {
        // Runs of one thing say little, so the text is shown by its two ends.
        let start = &text[..text.floor_char_boundary(500)];
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(300).max(start.len()))..];
        let line = format!("{name} ({} bytes): {start} … {end}\n", text.len());
        // For an input that never ends, or ends the process.
        if std::env::var_os("SHOW_INPUTS").is_some() {
            eprint!("{line}");
        }
        self.input += &line;
    }

    fn measure<T>(&mut self, allowance: Allowance, work: impl FnOnce() -> T) -> T {
        let (started, mark) = (Instant::now(), heap::Mark::now());
        let output = work();
        self.costs.push((allowance, started.elapsed(), mark.growth()));
        output
    }
}

/// `item` for each index, joined by commas, for as long as that fits in `most_bytes`.
fn list(count: usize, most_bytes: usize, item: impl Fn(usize) -> String) -> String {
    let mut text = item(0);
    for next in (1..count).map(item) {
        if text.len() + next.len() >= most_bytes {
            break;
        }
        text.extend([",", &next]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Time is for `.ci/extended costly_inputs`.
    #[test]
    fn no_input_of_a_short_search_takes_more_memory_than_it_may() {
        for (name, subject) in SUBJECTS {
            let found = search(subject, 1, 12, &[Resource::Bytes]);
            assert!(!found.is_empty(), "no input of {name} got as far as any work");
            for ((what, _), Worst { used, allowed, input, .. }) in found {
                assert!(used <= allowed, "{what}: {used} bytes for\n{input}");
            }
        }
    }
}
