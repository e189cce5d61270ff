//! The names that no loose argument may take.
//!
//! Frameworks differ on which names are the same: some ignore case, PHP reads `a.b` and `a[b` as
//! `a_b`, and many let `a[]` or `a[b]` overwrite `a`. Names that any of them would confuse collide.

/// Sorted, and without any name that another encloses. So only a name's two neighbours can collide with it.
pub struct TakenNames(Vec<String>);

impl TakenNames {
    pub fn new(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut names: Vec<_> = names.into_iter().flat_map(|name| readings(name.as_ref())).collect();
        names.sort_unstable();
        names.dedup_by(|later, kept| later.starts_with(kept.as_str()));
        Self(names)
    }

    pub fn collide_with(&self, name: &str) -> bool {
        readings(name).iter().any(|name| {
            let (before, after) = self.0.split_at(self.0.partition_point(|taken| taken < name));
            before.last().is_some_and(|taken| name.starts_with(taken))
                || after.first().is_some_and(|taken| taken.starts_with(name))
        })
    }
}

/// A name lies inside another if its reading starts with the other's.
pub fn nested_reading(name: &str) -> String {
    let [nested, _] = readings(name);
    nested
}

/// As nested keys and as one flat key. Each key is followed by `[`, so a prefix is an enclosing name.
fn readings(name: &str) -> [String; 2] {
    let name = name.split('\0').next().unwrap_or(name).trim().trim_start_matches(['[', ']']);
    let name = name.to_uppercase().to_lowercase().replace(['.', ' '], "_");
    let keys = name.split('[').map(|key| key.split(']').next().unwrap_or(key)).take_while(|key| !key.is_empty());
    let keys: Vec<_> = keys.collect();
    [keys.join("[") + "[", keys.join("_") + "["]
}
