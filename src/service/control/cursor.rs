//! Pages of a list that is in memory, newest first.

use crate::base::clock::Millis;
use crate::model::refusal::Refusal;

/// Leaves one page in `items`, and gives the cursor of the next. `key` gives an item's time of creation and its id.
pub fn keep_page<T>(
    items: &mut Vec<&T>,
    cursor: Option<&str>,
    limit: usize,
    key: fn(&T) -> (Millis, &str),
) -> Result<Option<String>, Refusal> {
    let parse = |cursor| str::split_once(cursor, '.').and_then(|(at, id)| Some((at.parse::<Millis>().ok()?, id)));
    let after = cursor.map(|cursor| parse(cursor).ok_or_else(Refusal::invalid_cursor)).transpose()?;
    items.retain(|item| after.is_none_or(|after| key(item) < after));
    items.sort_by(|a, b| key(b).cmp(&key(a)));
    let has_more = items.len() > limit;
    items.truncate(limit);
    Ok(items.last().filter(|_| has_more).map(|last| key(last)).map(|(at, id)| format!("{at}.{id}")))
}
