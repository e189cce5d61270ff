//! Tells a table of data from one that only lays a page out.

use markup5ever_rcdom::Handle;

use super::tree::tag;

/// The cells of each row, if a Markdown table can show them.
pub fn rows_of_data(table: &Handle) -> Option<Vec<Vec<Handle>>> {
    let sections = children_among(table, &["thead", "tbody", "tfoot"]);
    let rows = sections.iter().flat_map(|section| children_among(section, &["tr"]));
    let rows: Vec<_> = rows.map(|row| children_among(&row, &["th", "td"])).filter(|cells| !cells.is_empty()).collect();
    let (cells, columns) = (rows.iter().map(Vec::len).sum::<usize>(), rows.iter().map(Vec::len).max()?);
    // Every row is padded to the widest, so one wide row over many narrow ones would multiply the page.
    if columns < 2 || rows.len() * columns > 4 * cells {
        return None;
    }
    let has_headings = rows.iter().flatten().any(|cell| tag(cell) == Some("th"));
    let mut unseen: Vec<_> = rows.iter().flatten().cloned().collect();
    while let Some(node) = unseen.pop() {
        match tag(&node) {
            Some("table") => return None,
            Some("p" | "div" | "ul" | "ol" | "pre" | "h1" | "h2" | "h3") if !has_headings => return None,
            _ => unseen.extend(node.children.borrow().iter().cloned()),
        }
    }
    Some(rows)
}

pub fn children_among(parent: &Handle, tags: &[&str]) -> Vec<Handle> {
    parent.children.borrow().iter().filter(|child| tag(child).is_some_and(|tag| tags.contains(&tag))).cloned().collect()
}
