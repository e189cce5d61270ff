//! The numbers of an ordered list.

use markup5ever_rcdom::Handle;

use super::tree::{attribute, children_among, number};

/// Each item with its number, if Markdown would number them otherwise.
pub fn irregular_numbers(list: &Handle) -> Option<Vec<(i64, Handle)>> {
    let (items, is_reversed) = (children_among(list, &["li"]), attribute(list, "reversed").is_some());
    let start = number::<i32>(list, "start").map(i64::from);
    let has_values = items.iter().any(|item| attribute(item, "value").is_some());
    if !is_reversed && !has_values && start.is_none_or(|start| (1..10_000).contains(&start)) {
        return None;
    }
    let (mut next, step) =
        if is_reversed { (start.unwrap_or(items.len() as i64), -1) } else { (start.unwrap_or(1), 1) };
    let numbered = |item: Handle| {
        let own = number::<i32>(&item, "value").map_or(next, i64::from);
        next = own + step;
        (own, item)
    };
    Some(items.into_iter().map(numbered).collect())
}
