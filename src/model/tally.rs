//! Counts of calls by outcome and by duration. Tallies add up exactly, which percentiles would not.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::outcome::Outcome;

/// A duration keeps this many leading bits, so it is off by a sixteenth at most.
const DURATION_BITS: u32 = 4;

/// Stored as this JSON. Outcomes are kept by name, so that a newer release's are summed too.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tally {
    pub outcomes: BTreeMap<Cow<'static, str>, u64>,
    /// By rounded milliseconds.
    durations: BTreeMap<u64, u64>,
}

impl Tally {
    pub fn count(&mut self, outcome: Outcome, rounded_ms: u16, calls: u64) {
        *self.outcomes.entry(outcome.name().into()).or_default() += calls;
        *self.durations.entry(rounded_ms.into()).or_default() += calls;
    }

    pub fn add(&mut self, other: &Self) {
        other.outcomes.iter().for_each(|(name, calls)| *self.outcomes.entry(name.clone()).or_default() += calls);
        other.durations.iter().for_each(|(ms, calls)| *self.durations.entry(*ms).or_default() += calls);
    }

    /// The least duration that `percent` of the calls did not exceed.
    pub fn percentile_ms(&self, percent: u64) -> u64 {
        let (rank, mut seen) = ((self.durations.values().sum::<u64>() * percent).div_ceil(100), 0);
        let reached = self.durations.iter().find(|(_, calls)| {
            seen += **calls;
            seen >= rank
        });
        reached.map_or(0, |(ms, _)| *ms)
    }
}

/// The middle of the durations that have the same leading bits. The greatest, about a minute, is above every deadline.
pub fn rounded(ms: u64) -> u16 {
    let ms = u16::try_from(ms).unwrap_or(u16::MAX);
    let step = 1 << (u16::BITS - ms.leading_zeros()).saturating_sub(DURATION_BITS);
    ms / step * step + step / 2
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn percentiles_of_summed_tallies_are_within_a_sixteenth() {
        let mut random = StdRng::seed_from_u64(1);
        for calls in 1..300 {
            let mut durations: Vec<u64> = (0..calls).map(|_| random.random_range(0..30_000) >> (calls % 12)).collect();
            let mut replicas = [Tally::default(), Tally::default()];
            durations.iter().for_each(|ms| replicas[random.random_range(0..2)].count(Outcome::Ok, rounded(*ms), 1));
            let [mut sum, other] = replicas;
            sum.add(&other);

            durations.sort_unstable();
            assert_eq!(sum.outcomes["ok"], calls);
            for percent in [50, 95, 99] {
                let exact = durations[(calls * percent).div_ceil(100) as usize - 1];
                assert!(sum.percentile_ms(percent).abs_diff(exact) <= exact / 16, "p{percent} of {durations:?}");
            }
        }
    }

    #[test]
    fn the_largest_tally_is_under_two_kibibytes() {
        let mut tally = Tally::default();
        Outcome::ALL.iter().for_each(|outcome| tally.count(*outcome, rounded(u64::MAX), 1));
        (0..100_000).for_each(|ms| tally.count(Outcome::Ok, rounded(ms), 1));
        tally.outcomes.values_mut().chain(tally.durations.values_mut()).for_each(|calls| *calls = 999_999);
        let stored = serde_json::to_string(&tally).unwrap();
        assert!(stored.len() < 2048, "{}", stored.len());
    }
}
