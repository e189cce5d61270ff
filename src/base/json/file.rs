//! The limits of a whole file, which may be far larger and deeper than a request.

use super::MAX_DEPTH;
use super::scan::{self, Span};

pub const MAX_FILE_BYTES: usize = 32 << 20;
/// A file's items may each be as deep as a request.
pub const MAX_FILE_DEPTH: usize = MAX_DEPTH * 2;
/// Keys count too. Without this limit, the index of a file could take eight times the file's size.
pub const MAX_FILE_VALUES: usize = 4_000_000;

/// Whether this is JSON within [`MAX_FILE_DEPTH`].
pub fn is_file(text: &str) -> bool {
    scan::check(text, MAX_FILE_DEPTH).is_some()
}

/// At least as many as the keys and values in this JSON. It needs no memory, and so can come before the index is made.
pub fn most_values(json: &[u8]) -> usize {
    1 + json.iter().filter(|byte| matches!(byte, b',' | b':' | b'[' | b'{')).count()
}

/// The most that the index of so many values takes.
pub fn index_bytes(values: usize) -> usize {
    values.next_power_of_two() * size_of::<Span>()
}
