//! The names that no loose argument may take.
//!
//! Frameworks differ on which names are the same: some ignore case, PHP reads `a.b` and `a[b` as
//! `a_b`, and many let `a[]` or `a[b]` overwrite `a`. Names that any of them would confuse collide.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

pub struct TakenNames(BTreeSet<String>);

impl TakenNames {
    pub fn new<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        Self(names.flat_map(|name| readings(name)).collect())
    }

    pub fn collide_with(&self, name: &str) -> bool {
        readings(name).iter().any(|name| {
            let next = self.0.range::<str, _>((Included(name.as_str()), Unbounded)).next();
            let encloses_one = next.is_some_and(|taken| taken.starts_with(name));
            encloses_one || name.match_indices('[').any(|(end, _)| self.0.contains(&name[..=end]))
        })
    }
}

/// As nested keys and as one flat key. Each key is followed by `[`, so a prefix is an enclosing name.
fn readings(name: &str) -> [String; 2] {
    let name = name.split('\0').next().unwrap_or(name).trim().trim_start_matches(['[', ']']);
    let name = name.to_uppercase().to_lowercase().replace(['.', ' '], "_");
    let keys = name.split('[').map(|key| key.split(']').next().unwrap_or(key)).take_while(|key| !key.is_empty());
    let keys: Vec<_> = keys.collect();
    [keys.join("[") + "[", keys.join("_") + "["]
}
