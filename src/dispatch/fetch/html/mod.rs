//! Turns a page into Markdown, at a bounded cost.
//!
//! Both libraries can take time and memory out of all proportion to a page. So [`parse`] watches the parser, and [`tidy`]
//! gives the converter a shallow tree whose Markdown has a known size. A page past a limit keeps what came before that.

mod parse;
mod table;
mod tidy;
mod tree;

use std::time::Duration;

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use url::Url;

use self::tidy::Tidied;
use crate::base::budget::{Full, Share};

pub const TOO_LONG: &str = "is longer than the gateway reads";
const MAX_PARSE_TIME: Duration = Duration::from_secs(2);
/// The converter holds an element's Markdown and its parent's, and escapes can double both.
const HELD_PER_MARKDOWN_BYTE: usize = 4;

pub struct Converted {
    pub title: Option<String>,
    pub markdown: String,
    /// Why the Markdown ends before the page does. It continues "The page".
    pub cut_because: Option<&'static str>,
}

/// Run it on an offload thread, whose stack has room for the recursion. `memory` grows with the work.
pub fn to_markdown(html: &str, url: &Url, mut memory: Share, time_left: Duration) -> Result<Converted, Full> {
    let (document, stopped) = parse::parse(html, &mut memory, (time_left / 2).min(MAX_PARSE_TIME))?;
    let Tidied { root, title, markdown_bytes, is_cut } = tidy::tidy(&document, url);
    drop(document);
    memory.grow_if_plenty(markdown_bytes * HELD_PER_MARKDOWN_BYTE)?;
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let mut markdown = HtmlToMarkdown::builder()
        .options(options)
        .add_handler(vec!["a", "img"], with_plain_url)
        .build()
        .convert(&root)
        .expect("no depth limit is set");
    markdown.shrink_to_fit();
    Ok(Converted { title, markdown, cut_because: if is_cut { Some(TOO_LONG) } else { stopped } })
}

/// The converter writes `&` in a URL as `\&`, and a model would ask for that URL next.
fn with_plain_url(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mut link = handlers.fallback(element)?;
    let url = link.content.split_off(link.content.rfind("](")?);
    link.content.push_str(&url.replace("\\&", "&"));
    Some(link)
}
