//! A schema's names, in one block of memory: with many tools, every pointer that a call follows misses the cache.

use compact_str::CompactString;

/// Sorted for lookup.
pub struct Declared<T>(Box<[Entry<T>]>);

struct Entry<T> {
    name: CompactString,
    /// In the schema as it was written.
    place: usize,
    value: T,
}

/// The names must differ.
impl<T> FromIterator<(String, T)> for Declared<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(entries: I) -> Self {
        let entry = |(place, (name, value)): (usize, (String, T))| Entry { name: name.into(), place, value };
        let mut entries: Box<[_]> = entries.into_iter().enumerate().map(entry).collect();
        entries.sort_unstable_by(|a, b| rank(&a.name).cmp(&rank(&b.name)));
        Self(entries)
    }
}

impl<T> Declared<T> {
    pub fn get(&self, name: &str) -> Option<&T> {
        let found = self.0.binary_search_by(|entry| rank(&entry.name).cmp(&rank(name)));
        found.ok().map(|index| &self.0[index].value)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_written(&self) -> impl ExactSizeIterator<Item = (&str, &T)> {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_unstable_by_key(|entry| entry.place);
        entries.into_iter().map(|entry| (entry.name.as_str(), &entry.value))
    }
}

/// Lengths settle most comparisons.
fn rank(name: &str) -> (usize, &str) {
    (name.len(), name)
}
