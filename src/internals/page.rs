//! Any page becomes Markdown of a bounded size, with nothing of a script in it.

use std::time::Duration;

use crate::base::budget::Budget;
use crate::dispatch::fetch::html::to_markdown;

const URL: &str = "https://site.test/a/b";
const SCRIPT: &str = "zq9script";
/// The parser can repeat a link in every paragraph, so no smaller multiple of the page holds.
const MAX_MARKDOWN_BYTES: usize = 12 << 20;

pub fn check(input: &[u8]) -> bool {
    let Some(page) = str::from_utf8(input).ok().filter(|page| !page.contains("zq9")) else { return false };
    let html = format!("<script>{SCRIPT}</script><a href='javascript:{SCRIPT}' onclick={SCRIPT}>link</a>{page}");
    let memory = Budget::new(96 << 20).empty_share();
    let url = URL.parse().expect("it is one");
    let converted = to_markdown(&html, &url, memory, Duration::from_secs(30)).expect("its memory is bounded");
    assert!(!converted.markdown.contains(SCRIPT), "a script came through");
    assert!(converted.markdown.len() <= MAX_MARKDOWN_BYTES);
    assert!(converted.title.is_none_or(|title| title.chars().count() <= 300 && !title.contains('\n')));
    true
}
