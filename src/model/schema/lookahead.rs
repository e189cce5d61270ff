//! Lookahead is mostly used at the very start, as in zod's host names and in password rules. There `^(?=a)(?!b)c` says
//! just what three plain patterns say: `^a`, not `^b`, and `^c`. The regex engine matches those in linear time, and so on
//! far longer strings than [`lookaround`](super::lookaround) is allowed to.

use serde_json::{Value, json};

/// Rewrites each such pattern.
pub fn expand(schema: &mut Value) {
    let members = match schema {
        Value::Array(items) => return items.iter_mut().for_each(expand),
        Value::Object(members) => members,
        _ => return,
    };
    let is_data = |key: &str, value: &Value| matches!(key, "const" | "enum") && value.get("type").is_none();
    members.iter_mut().filter(|(key, value)| !is_data(key, value)).for_each(|(_, value)| expand(value));
    let Some((conditions, rest)) = members.get("pattern").and_then(Value::as_str).and_then(split) else { return };
    let Value::Array(all_of) = members.entry("allOf").or_insert(json!([])) else { return };
    all_of.extend(conditions);
    members.insert("pattern".into(), rest.into());
}

/// The patterns that this one is rewritten to.
pub fn plain_patterns(pattern: &str) -> Vec<String> {
    let Some((conditions, rest)) = split(pattern) else { return vec![pattern.to_owned()] };
    let inside = |condition: &Value| condition.get("not").unwrap_or(condition)["pattern"].as_str().map(str::to_owned);
    conditions.iter().filter_map(inside).chain([rest]).collect()
}

/// A schema for each leading lookahead, and the pattern without them.
fn split(pattern: &str) -> Option<(Vec<Value>, String)> {
    let mut rest = pattern.strip_prefix('^')?;
    let mut conditions = Vec::new();
    while let Some(inside) = rest.strip_prefix("(?=").or_else(|| rest.strip_prefix("(?!")) {
        let (end, _) = outermost(inside).find(|(_, symbol)| *symbol == ')')?;
        let matches = json!({"pattern": format!("^(?:{})", &inside[..end])});
        // `pattern` passes what is no string, so `not` alone would refuse it.
        let differs = json!({"not": {"type": "string", "pattern": matches["pattern"]}});
        conditions.push(if rest.starts_with("(?=") { matches } else { differs });
        rest = &inside[end + 1..];
    }
    let covers_all = !rest.starts_with(['*', '+', '?', '{']) && outermost(rest).all(|(_, symbol)| symbol != '|');
    (covers_all && !conditions.is_empty()).then(|| (conditions, format!("^{rest}")))
}

/// The symbols that are in no group, class or escape.
fn outermost(pattern: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    unescaped(pattern).filter(move |(_, symbol)| {
        match symbol {
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ => return depth == 0,
        }
        false
    })
}

/// The symbols that are in no class or escape.
pub fn unescaped(pattern: &str) -> impl Iterator<Item = (usize, char)> {
    let (mut in_class, mut escaped) = (false, false);
    pattern.char_indices().filter(move |(_, symbol)| {
        match symbol {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            _ if in_class => in_class = *symbol != ']',
            '[' => in_class = true,
            _ => return true,
        }
        false
    })
}
