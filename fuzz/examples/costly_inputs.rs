//! Searches for inputs that cost far more than their size, and fails if one takes more than it may.
//! The arguments, all optional, are the rounds for each subject, the seed, and the one subject to search.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use toolgate::internals::costly::{Allowance, Probe, SUBJECTS, search};

/// That of the gateway's threads that do this work.
const STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    let searching = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(search_all).expect("a thread starts");
    if searching.join().unwrap_or(false) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn search_all() -> bool {
    let argument = |index| std::env::args().nth(index);
    let number = |index, default| argument(index).map_or(default, |text| text.parse().expect("a whole number"));
    let mut worst = BTreeMap::<&str, (f64, Duration, usize)>::new();
    for (_, subject) in SUBJECTS.into_iter().filter(|(name, _)| argument(3).is_none_or(|only| only == *name)) {
        search(subject, number(2, 1), number(1, 2000) as usize, |run| {
            let mut probe = run();
            // Another process can have had the core, so an excess counts only if it comes twice.
            if score(&probe) > 1.0 {
                probe = run();
            }
            for cost @ (allowance, time, bytes) in &probe.costs {
                let known = worst.entry(allowance.what).or_default();
                if share(cost) > known.0 {
                    *known = (share(cost), *time, *bytes);
                    if known.0 > 1.0 {
                        println!("TOO COSTLY: {} took {time:.1?} and {bytes} bytes\n{}", allowance.what, probe.input);
                    }
                }
            }
            score(&probe)
        });
    }
    for (what, (share, time, bytes)) in &worst {
        println!(
            "{what}: at worst {time:.1?} and {} KiB, which is {:.0}% of its allowance",
            bytes >> 10,
            share * 100.0
        );
    }
    !worst.is_empty() && worst.values().all(|(share, ..)| *share <= 1.0)
}

/// Memory counts only once it is too much: compiled sizes stop at their limit, and would lead the search nowhere.
fn share(&(allowance, time, bytes): &(Allowance, Duration, usize)) -> f64 {
    let memory = if bytes > allowance.bytes { bytes as f64 / allowance.bytes as f64 } else { 0.0 };
    time.div_duration_f64(allowance.time).max(memory)
}

fn score(probe: &Probe) -> f64 {
    probe.costs.iter().map(share).fold(0.0, f64::max)
}
