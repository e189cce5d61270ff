//! Searches for inputs that cost far more than their size, and fails if one takes more than it may.
//! The arguments, all optional, are the rounds for each subject, the seed, and the one subject to search.

use std::process::ExitCode;

use toolgate::internals::costly::{Resource, SUBJECTS, Worst, search};

fn main() -> ExitCode {
    let argument = |index| std::env::args().nth(index);
    let number = |index, default| argument(index).map_or(default, |text| text.parse().expect("a whole number"));
    let mut verdicts = Vec::new();
    for (name, subject) in SUBJECTS.into_iter().filter(|(name, _)| argument(3).is_none_or(|only| only == *name)) {
        let found = search(
            subject,
            number(2, 1),
            number(1, 2000) as usize,
            &[Resource::Microseconds, Resource::Bytes, Resource::PeakBytes],
        );
        for ((what, resource), Worst { used, allowed, input, .. }) in found {
            println!("{name}, {what}: at worst {used} of {allowed} {resource:?}");
            if used > allowed {
                println!("TOO COSTLY:\n{input}");
            }
            verdicts.push(used <= allowed);
        }
    }
    if verdicts.is_empty() || verdicts.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
