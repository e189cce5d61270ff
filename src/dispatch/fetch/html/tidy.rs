//! Copies what a reader would see of a page: its text, its structure and its links, made absolute.
//!
//! Only listed elements and attributes are copied, so no script can come through.

use std::time::{Duration, Instant};

use html5ever::tendril::StrTendril;
use markup5ever_rcdom::{Handle, Node, NodeData};
use url::Url;

use super::parse::TOO_COMPLEX;
use super::role::{Role, role};
use super::tree::{add_element, add_text, attribute, children_among, is_hidden, shadow_root, tag};
use super::{list, table};

pub const TOO_LONG: &str = "is longer than the gateway reads";
const MAX_MARKDOWN_BYTES: usize = 4 << 20;
/// The parser stops well before this, unless a page tricks it into nesting elements that are no longer open.
const MAX_SOURCE_DEPTH: usize = 2048;
/// The converter copies an element's Markdown once for each element around it. Deeper ones give only their text.
const MAX_DEPTH: usize = 40;
/// Plain containers give way first, so that they leave depth for the lists and links inside them.
const MAX_CONTAINER_DEPTH: usize = 16;
/// Each list or quote around a line makes it longer.
const MAX_INDENTS: usize = 8;
const INDENT_BYTES: usize = 4;
const ELEMENT_BYTES: usize = 16;
const MAX_ATTRIBUTE_BYTES: usize = 4096;
const MAX_TITLE_CHARS: usize = 300;

pub struct Tidied {
    pub root: Handle,
    pub title: Option<String>,
    /// About how long its Markdown is.
    pub markdown_bytes: usize,
    pub cut_because: Option<&'static str>,
}

struct Copier {
    tidied: Tidied,
    base: Url,
    has_own_base: bool,
    /// One link can take milliseconds to parse, and the parser may have repeated it in every paragraph.
    stop_at: Instant,
    /// Within one line: whether it has any text yet, and whether a block has ended since.
    line_has_text: bool,
    owes_a_space: bool,
}

/// Where in the copy a node goes.
#[derive(Clone, Copy)]
struct At<'a> {
    parent: &'a Handle,
    source_depth: usize,
    depth: usize,
    indents: usize,
    /// Code holds nothing but text.
    is_code: bool,
    /// Markdown has no line breaks within a link or a heading.
    is_one_line: bool,
}

type Attributes = Vec<(&'static str, StrTendril)>;

pub fn tidy(document: &Handle, url: &Url, patience: Duration) -> Tidied {
    let root = Node::new(NodeData::Document);
    let mut copier = Copier {
        tidied: Tidied { root: root.clone(), title: None, markdown_bytes: 0, cut_because: None },
        base: url.clone(),
        has_own_base: false,
        stop_at: Instant::now() + patience,
        line_has_text: false,
        owes_a_space: false,
    };
    let top = At { parent: &root, source_depth: 0, depth: 0, indents: 0, is_code: false, is_one_line: false };
    copier.copy_children(document, top);
    copier.tidied
}

impl Copier {
    fn copy_children(&mut self, node: &Handle, at: At) {
        node.children.borrow().iter().for_each(|child| self.copy(child, at));
    }

    fn copy(&mut self, node: &Handle, at: At) {
        let at = At { source_depth: at.source_depth + 1, ..at };
        match (&node.data, tag(node)) {
            _ if self.must_stop(at) => {}
            (NodeData::Text { contents }, _) => self.write(&contents.borrow(), at),
            (_, Some("title")) => self.note_title(node),
            (_, Some("base")) => self.note_base(node),
            (_, Some(tag)) if !is_hidden(node) => self.copy_element(node, tag, at),
            _ => {}
        }
    }

    fn must_stop(&mut self, at: At) -> bool {
        let Tidied { markdown_bytes, cut_because, .. } = &mut self.tidied;
        if cut_because.is_none() && *markdown_bytes > MAX_MARKDOWN_BYTES {
            *cut_because = Some(TOO_LONG);
        }
        if cut_because.is_none() && (at.source_depth > MAX_SOURCE_DEPTH || Instant::now() > self.stop_at) {
            *cut_because = Some(TOO_COMPLEX);
        }
        cut_because.is_some()
    }

    fn copy_element(&mut self, node: &Handle, tag: &str, at: At) {
        let indents = at.indents + usize::from(matches!(tag, "li" | "blockquote"));
        let suits_line = !at.is_one_line || matches!(role(tag), Role::Inline);
        let fits = !at.is_code && suits_line && at.depth < MAX_DEPTH && indents <= MAX_INDENTS;
        match role(tag) {
            Role::Unseen => shadow_root(node).iter().for_each(|shown| self.copy_children(shown, at)),
            Role::Container if tag == "table" && fits && self.copy_table(node, at) => {}
            Role::Container if fits && at.depth < MAX_CONTAINER_DEPTH => self.copy_as(node, "div", Vec::new(), at),
            Role::Block if tag == "ol" && fits && self.copy_irregular_list(node, at) => {}
            Role::Block if tag == "pre" && fits => self.copy_code_block(node, at),
            Role::Block if tag == "br" && at.is_code => self.write("\n", at),
            Role::Block | Role::Inline if fits && let Some(attributes) = self.attributes(node, tag) => {
                self.copy_as(node, tag, attributes, At { indents, ..at });
            }
            Role::Container | Role::Block => {
                self.break_line(at);
                self.copy_children(node, at);
                self.break_line(at);
            }
            Role::Inline if tag == "img" => attribute(node, "alt").iter().for_each(|words| self.write(words, at)),
            Role::Marked(before, after) => {
                self.write(before, at);
                self.copy_children(node, at);
                self.write(after, at);
            }
            Role::Function(name) => self.copy_function(node, name, at),
            Role::Transparent
                if tag == "math"
                    && let Some(words) = attribute(node, "alttext") =>
            {
                self.write(&words, at)
            }
            Role::Inline | Role::Transparent => self.copy_children(node, at),
        }
    }

    fn copy_as(&mut self, node: &Handle, tag: &str, attributes: Attributes, at: At) {
        let parent = &self.open(tag, attributes, at);
        let is_one_line = at.is_one_line || matches!(tag, "a" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6");
        self.line_has_text &= at.is_one_line;
        self.copy_children(node, At { parent, depth: at.depth + 1, is_code: tag == "code", is_one_line, ..at });
    }

    /// The converter fences each `code` in a block by itself, so the block is given just one.
    fn copy_code_block(&mut self, node: &Handle, at: At) {
        let language = children_among(node, &["code"]).first().and_then(|code| self.attributes(code, "code"));
        let parent = &self.open("pre", Vec::new(), at);
        self.copy_as(node, "code", language.unwrap_or_default(), At { parent, depth: at.depth + 1, ..at });
    }

    /// The converter leaves out a heading that is not in the first row, so the cells are named by their row alone.
    fn copy_table(&mut self, node: &Handle, at: At) -> bool {
        let Some(rows) = table::rows_of_data(node) else { return false };
        for caption in children_among(node, &["caption"]) {
            self.copy_as(&caption, "p", Vec::new(), at);
        }
        let table = self.open("table", Vec::new(), at);
        for (index, cells) in rows.iter().enumerate() {
            if self.must_stop(at) {
                break;
            }
            let (parent, tag) = (&add_element(&table, "tr", Vec::new()), if index == 0 { "th" } else { "td" });
            let at = At { parent, depth: at.depth + 2, ..at };
            for cell in cells {
                match cell {
                    Some(cell) => self.copy_as(cell, tag, Vec::new(), at),
                    None => drop(self.open(tag, Vec::new(), at)),
                }
            }
        }
        true
    }

    /// Its numbers become text, in a list with bullets.
    fn copy_irregular_list(&mut self, node: &Handle, at: At) -> bool {
        let Some(items) = list::irregular_numbers(node).filter(|_| at.indents < MAX_INDENTS) else { return false };
        let list = self.open("ul", Vec::new(), at);
        for (number, item) in items {
            if self.must_stop(at) {
                break;
            }
            let parent = &self.open("li", Vec::new(), At { parent: &list, ..at });
            let at = At { parent, depth: at.depth + 2, indents: at.indents + 1, ..at };
            self.write(&format!("({number}) "), at);
            self.copy_children(&item, at);
        }
        true
    }

    fn copy_function(&mut self, node: &Handle, name: &str, at: At) {
        self.write(name, at);
        for (index, part) in node.children.borrow().iter().filter(|child| tag(child).is_some()).enumerate() {
            self.write(if index == 0 { "" } else { ", " }, at);
            self.copy(part, at);
        }
        self.write(")", at);
    }

    fn open(&mut self, tag: &str, attributes: Attributes, at: At) -> Handle {
        self.pay_space(at);
        let attribute_bytes: usize = attributes.iter().map(|(_, value)| value.len()).sum();
        self.tidied.markdown_bytes += ELEMENT_BYTES + 2 * at.indents * INDENT_BYTES + attribute_bytes;
        add_element(at.parent, tag, attributes)
    }

    fn write(&mut self, text: &str, at: At) {
        self.pay_space(at);
        let (per_line, mut length) = (if at.is_code { at.indents * INDENT_BYTES } else { 0 }, 0);
        for line in text.split_inclusive('\n') {
            if self.tidied.markdown_bytes > MAX_MARKDOWN_BYTES {
                self.tidied.cut_because.get_or_insert(TOO_LONG);
                break;
            }
            length += line.len();
            self.tidied.markdown_bytes += line.len() + per_line;
        }
        self.line_has_text |= !text.trim_start().is_empty();
        add_text(at.parent, &text[..length]);
    }

    fn pay_space(&mut self, at: At) {
        if std::mem::take(&mut self.owes_a_space) && self.line_has_text {
            add_text(at.parent, " ");
        }
    }

    fn break_line(&mut self, at: At) {
        let is_at_a_line_start = at.parent.children.borrow().last().is_none_or(|last| match &last.data {
            NodeData::Text { contents } => at.is_code && contents.borrow().ends_with('\n'),
            _ => tag(last).is_some_and(|tag| !matches!(role(tag), Role::Inline)),
        });
        match (at.is_one_line, is_at_a_line_start, at.is_code) {
            (true, ..) => self.owes_a_space = true,
            (false, true, _) => {}
            (false, false, true) => self.write("\n", at),
            (false, false, false) => drop(self.open("br", Vec::new(), at)),
        }
    }

    /// Those to copy. `None` if the element means nothing without one that it lacks.
    fn attributes(&self, node: &Handle, tag: &str) -> Option<Attributes> {
        let short =
            |name| attribute(node, name).filter(|value| value.len() <= MAX_ATTRIBUTE_BYTES).map(|value| (name, value));
        Some(match tag {
            "a" => vec![("href", self.link(node, "href")?)],
            "img" => [("src", self.link(node, "src")?)].into_iter().chain(short("alt")).collect(),
            "ol" => Vec::from_iter(short("start").filter(|(_, start)| start.len() <= INDENT_BYTES)),
            "code" => Vec::from_iter(short("class")),
            _ => Vec::new(),
        })
    }

    fn link(&self, node: &Handle, name: &str) -> Option<StrTendril> {
        let url = self.base.join(&attribute(node, name).filter(|link| link.len() <= MAX_ATTRIBUTE_BYTES)?).ok()?;
        // In Markdown these would end the link, or need a backslash that is no part of it.
        let encoded = || url.as_str().replace('(', "%28").replace(')', "%29").replace('\\', "%5C").into();
        matches!(url.scheme(), "https" | "http" | "mailto" | "tel").then(encoded)
    }

    fn note_title(&mut self, node: &Handle) {
        if let (None, Some(text)) = (&self.tidied.title, node.children.borrow().first())
            && let NodeData::Text { contents } = &text.data
        {
            let contents = contents.borrow();
            let spaced = contents.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars()));
            self.tidied.title = Some(spaced.skip(1).take(MAX_TITLE_CHARS).collect());
        }
    }

    fn note_base(&mut self, node: &Handle) {
        if !self.has_own_base
            && let Some(base) = self.link(node, "href").and_then(|link| link.parse().ok())
        {
            (self.base, self.has_own_base) = (base, true);
        }
    }
}
