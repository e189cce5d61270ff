//! Tells a table of data from one that only lays a page out.

use markup5ever_rcdom::Handle;

use super::tree::{children_among, number, tag};

/// `None` is a place that another cell spans.
pub type Row = Vec<Option<Handle>>;

/// `None` if a Markdown table cannot show it.
pub fn rows_of_data(table: &Handle) -> Option<Vec<Row>> {
    let sections = children_among(table, &["thead", "tbody", "tfoot"]);
    let rows = sections.iter().flat_map(|section| children_among(section, &["tr"]));
    let rows: Vec<_> = rows.map(|row| children_among(&row, &["th", "td"])).filter(|cells| !cells.is_empty()).collect();
    let mut unseen: Vec<_> = rows.iter().flatten().cloned().collect();
    let has_headings = unseen.iter().any(|cell| tag(cell) == Some("th"));
    // Every row is padded to the widest, so one wide row over many narrow ones would multiply the page.
    let grid = spread(&rows, (4 * unseen.len()).checked_div(rows.len())?)?;
    while let Some(node) = unseen.pop() {
        match tag(&node) {
            Some("table") => return None,
            Some("p" | "div" | "ul" | "ol" | "pre" | "h1" | "h2" | "h3") if !has_headings => return None,
            _ => unseen.extend(node.children.borrow().iter().cloned()),
        }
    }
    grid.iter().any(|row| row.len() > 1).then_some(grid)
}

/// Puts each cell in its column, since Markdown has no spans.
fn spread(rows: &[Vec<Handle>], max_columns: usize) -> Option<Vec<Row>> {
    let (mut grid, mut free_from_row) = (Vec::new(), vec![0; max_columns]);
    for (index, cells) in rows.iter().enumerate() {
        let mut row = Row::new();
        for cell in cells {
            while *free_from_row.get(row.len())? > index {
                row.push(None);
            }
            let [columns, rows] =
                ["colspan", "rowspan"].map(|span| usize::from(number(cell, span).unwrap_or(1_u16).max(1)));
            // A cell that spans far more columns than there are is how pages say "to the end".
            let end = (row.len() + columns).min(max_columns);
            free_from_row[row.len()..end].fill(index + rows);
            row.push(Some(cell.clone()));
        }
        grid.push(row);
    }
    Some(grid)
}
