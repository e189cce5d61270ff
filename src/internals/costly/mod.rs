//! A seeded search for inputs that cost far more than their size: schemas, mappings and answers.
//!
//! An input is grown from a list of random numbers. The search keeps the lists whose inputs came closest to a limit, and
//! changes them a little.

mod answers;
mod mappings;
mod schemas;

use std::time::{Duration, Instant};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::base::heap;

const GENES: usize = 96;
const KEPT: usize = 12;

/// Builds an input from the choices, and runs it through the probe.
pub type Subject = fn(&mut Choices, &mut Probe);

pub const SUBJECTS: [(&str, Subject); 4] = [
    ("schemas", schemas::grow_and_run),
    ("mappings", mappings::grow_and_run),
    ("compressed", answers::grow_and_inflate),
    ("shaped", answers::grow_and_shape),
];

pub struct Choices<'a>(std::slice::Iter<'a, u8>);

/// What one piece of work may take, in an optimised build.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub what: &'static str,
    pub time: Duration,
    /// Of what its result holds.
    pub bytes: usize,
}

/// One input, and what each piece of work on it took.
#[derive(Clone, Default)]
pub struct Probe {
    pub input: String,
    pub costs: Vec<(Allowance, Duration, usize)>,
}

/// Tries `rounds` inputs. `score` is given each, and the search climbs it.
pub fn search(subject: Subject, seed: u64, rounds: usize, mut score: impl FnMut(&dyn Fn() -> Probe) -> f64) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut best: Vec<(f64, [u8; GENES])> = Vec::new();
    for round in 0..rounds {
        let mut genes: [u8; GENES] = random.random();
        if round >= rounds / 2 && !best.is_empty() {
            genes = best[random.random_range(0..best.len())].1;
            (0..random.random_range(1..4)).for_each(|_| genes[random.random_range(0..GENES / 2)] = random.random());
        }
        let run = || {
            let mut probe = Probe::default();
            subject(&mut Choices(genes.iter()), &mut probe);
            probe
        };
        best.push((score(&run), genes));
        best.sort_by(|a, b| b.0.total_cmp(&a.0));
        best.dedup_by(|a, b| a.1 == b.1);
        best.truncate(KEPT);
    }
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

    /// Memory is the same on every machine. Time is for `.ci/extended costly_inputs`.
    #[test]
    fn no_input_of_a_short_search_holds_more_memory_than_it_may() {
        for (name, subject) in SUBJECTS {
            let mut measured = 0;
            search(subject, 1, 12, |run| {
                let Probe { input, costs } = run();
                measured += costs.len();
                let share = |(allowance, _, bytes): (Allowance, Duration, usize)| {
                    assert!(bytes <= allowance.bytes, "{}: {bytes} bytes for\n{input}", allowance.what);
                    bytes as f64 / allowance.bytes as f64
                };
                costs.into_iter().map(share).fold(0.0, f64::max)
            });
            assert!(measured >= 12, "{name}: {measured}");
        }
    }
}
