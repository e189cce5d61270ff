//! Turns a page into Markdown, at a bounded cost.
//!
//! Both libraries can take time and memory out of all proportion to a page. So [`parse`] watches the parser, and [`tidy`]
//! gives the converter a shallow tree whose Markdown has a known size. A page past a limit keeps what came before that.

mod list;
mod parse;
mod role;
mod table;
mod tidy;
mod tree;

use std::time::Duration;

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use url::Url;

pub use self::tidy::TOO_LONG;
use self::tidy::Tidied;
use crate::base::budget::{Full, Share};

/// For parsing, and again for tidying.
const MAX_STEP_TIME: Duration = Duration::from_secs(2);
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
    let patience = (time_left / 4).min(MAX_STEP_TIME);
    let (document, stopped) = parse::parse(html, &mut memory, patience)?;
    let Tidied { root, title, markdown_bytes, cut_because } = tidy::tidy(&document, url, patience);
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
    Ok(Converted { title, markdown, cut_because: cut_because.or(stopped) })
}

/// The converter writes `&` in a URL as `\&`, and a model would ask for that URL next.
fn with_plain_url(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let mut link = handlers.fallback(element)?;
    let url = link.content.split_off(link.content.rfind("](")?);
    link.content.push_str(&url.replace("\\&", "&"));
    Some(link)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::budget::Budget;

    #[test]
    fn what_markdown_has_no_form_for_keeps_its_meaning() {
        for (html, expected) in [
            (
                "<table><tr><th>Plan<th>Region<th>Price<tr><td rowspan=2>Pro<td>EU<td>10<tr><td>US<td>12\
                 <tr hidden><td>Old<tr><td colspan=2>All<td>22</table>",
                "| Plan | Region | Price |\n| - | - | - |\n| Pro | EU | 10 |\n|   | US | 12 |\n| All |   | 22 |",
            ),
            ("2<sup>n+1</sup>, 101<sub>2</sub>", r"2^(n+1), 101\_(2)"),
            (
                "<math><mfrac><mn>1</mn> <mn>2</mn></mfrac></math>, <math alttext=pi><mi>π</mi></math>",
                "fraction(1, 2), pi",
            ),
            ("<img alt='Out of stock' src='data:,'>", "Out of stock"),
            ("<pre>a<code>b</code><br><br><div>c</div>d</pre>", "```\nab\n\nc\nd\n```"),
            ("<ol reversed><li>a<li value=7>b<li>c</ol><ol start=0><li>d</ol>", "- (3) a\n- (7) b\n- (6) c\n\n- (0) d"),
            ("<template shadowrootmode=open>shown</template><template>unseen</template>", "shown"),
            ("<button>1</button><button>2</button>", "1 2"),
            ("<a href=/>Price<b><div>10</div></b></a>", "[Price **10**](https://a.test/)"),
        ] {
            let (url, memory) = ("https://a.test".parse().unwrap(), Budget::new(1 << 30).empty_share());
            assert_eq!(to_markdown(html, &url, memory, Duration::MAX).unwrap().markdown.trim(), expected);
        }
    }
}
