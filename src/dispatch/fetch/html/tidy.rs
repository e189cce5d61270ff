//! Copies what a reader would see of a page: its text, its structure and its links, made absolute.
//!
//! Only listed elements and attributes are copied, so no script can come through.

use html5ever::tendril::StrTendril;
use markup5ever_rcdom::{Handle, Node, NodeData};
use url::Url;

use super::table;
use super::tree::{add_element, add_text, attribute, tag};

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
const MAX_LINK_BYTES: usize = 4096;
const MAX_TITLE_CHARS: usize = 300;

pub struct Tidied {
    pub root: Handle,
    pub title: Option<String>,
    /// About how long its Markdown is.
    pub markdown_bytes: usize,
    pub is_cut: bool,
}

struct Copier {
    tidied: Tidied,
    base: Url,
    has_own_base: bool,
    /// A block has ended within one line, so a space goes before whatever follows there.
    owes_a_space: bool,
}

/// Where in the copy a node goes.
#[derive(Clone, Copy)]
struct At<'a> {
    parent: &'a Handle,
    source_depth: usize,
    depth: usize,
    indents: usize,
    is_code: bool,
    /// Markdown has no line breaks within a link or a heading.
    is_one_line: bool,
}

enum Role {
    Unseen,
    /// It starts a new line, and means nothing more.
    Container,
    /// Markdown has a form for it.
    Block,
    Inline,
    /// Its text would mislead without these around it.
    Marked(&'static str, &'static str),
    /// Only its contents count.
    Transparent,
}

pub fn tidy(document: &Handle, url: &Url) -> Tidied {
    let root = Node::new(NodeData::Document);
    let tidied = Tidied { root: root.clone(), title: None, markdown_bytes: 0, is_cut: false };
    let mut copier = Copier { tidied, base: url.clone(), has_own_base: false, owes_a_space: false };
    copier.copy_children(
        document,
        At { parent: &root, source_depth: 0, depth: 0, indents: 0, is_code: false, is_one_line: false },
    );
    copier.tidied
}

fn role(tag: &str) -> Role {
    match tag {
        "script" | "style" | "template" | "svg" | "iframe" | "noembed" | "noframes" | "canvas" | "datalist" => {
            Role::Unseen
        }
        "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "ul" | "ol" | "li" | "blockquote" | "pre" | "hr" | "br" => {
            Role::Block
        }
        "a" | "img" | "code" | "em" | "i" | "strong" | "b" => Role::Inline,
        "div" | "main" | "article" | "section" | "header" | "footer" | "nav" | "aside" | "address" | "center"
        | "figure" | "figcaption" | "dl" | "dt" | "dd" | "menu" | "form" | "fieldset" | "legend" | "option"
        | "details" | "summary" | "dialog" | "table" | "caption" | "tr" | "th" | "td" => Role::Container,
        "sup" => Role::Marked("^", ""),
        "del" | "s" | "strike" => Role::Marked("(struck out: ", ")"),
        _ => Role::Transparent,
    }
}

impl Copier {
    fn copy_children(&mut self, node: &Handle, at: At) {
        let at = At { source_depth: at.source_depth + 1, ..at };
        for child in node.children.borrow().iter() {
            if at.source_depth > MAX_SOURCE_DEPTH || self.tidied.markdown_bytes > MAX_MARKDOWN_BYTES {
                self.tidied.is_cut = true;
            }
            match (&child.data, tag(child)) {
                _ if self.tidied.is_cut => return,
                (NodeData::Text { contents }, _) => self.copy_text(&contents.borrow(), at),
                (_, Some("title")) => self.note_title(child),
                (_, Some("base")) => self.note_base(child),
                (_, Some(tag)) if attribute(child, "hidden").is_none_or(|how| &*how == "until-found") => {
                    self.copy_element(child, tag, at);
                }
                _ => {}
            }
        }
    }

    fn copy_text(&mut self, text: &StrTendril, at: At) {
        self.pay_space(at);
        let per_line = if at.is_code { at.indents * INDENT_BYTES } else { 0 };
        let mut length = 0;
        for line in text.split_inclusive('\n') {
            if self.tidied.markdown_bytes > MAX_MARKDOWN_BYTES {
                self.tidied.is_cut = true;
                break;
            }
            length += line.len();
            self.tidied.markdown_bytes += line.len() + per_line;
        }
        add_text(at.parent, &text.subtendril(0, length as u32));
    }

    fn copy_element(&mut self, node: &Handle, tag: &str, at: At) {
        let indents = at.indents + usize::from(matches!(tag, "li" | "blockquote"));
        // Inside code, only line breaks and the `code` that names a block's language mean anything.
        let suits_code = !at.is_code || tag == "br" || (tag == "code" && super::tree::tag(at.parent) == Some("pre"));
        let suits_line = !at.is_one_line || matches!(role(tag), Role::Inline);
        let fits = suits_code && suits_line && at.depth < MAX_DEPTH && indents <= MAX_INDENTS;
        match role(tag) {
            Role::Unseen => {}
            Role::Container if tag == "table" && fits && self.copy_table(node, at) => {}
            Role::Container if fits && at.depth < MAX_CONTAINER_DEPTH => self.copy_as(node, "div", Vec::new(), at),
            Role::Block | Role::Inline if fits => match self.attributes(node, tag) {
                Some(attributes) => self.copy_as(node, tag, attributes, At { indents, ..at }),
                None => self.copy_children(node, at),
            },
            Role::Container | Role::Block => {
                self.break_line(at);
                self.copy_children(node, at);
                self.break_line(at);
            }
            Role::Marked(before, after) => {
                self.copy_text(&before.into(), at);
                self.copy_children(node, at);
                self.copy_text(&after.into(), at);
            }
            Role::Inline | Role::Transparent => self.copy_children(node, at),
        }
    }

    fn copy_as(&mut self, node: &Handle, tag: &str, attributes: Vec<(&str, StrTendril)>, at: At) {
        self.pay_space(at);
        let attribute_bytes: usize = attributes.iter().map(|(_, value)| value.len()).sum();
        self.tidied.markdown_bytes += ELEMENT_BYTES + 2 * at.indents * INDENT_BYTES + attribute_bytes;
        let (parent, is_code) = (&add_element(at.parent, tag, attributes), at.is_code || matches!(tag, "pre" | "code"));
        let is_one_line = at.is_one_line || matches!(tag, "a" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6");
        self.copy_children(node, At { parent, depth: at.depth + 1, is_code, is_one_line, ..at });
    }

    /// The converter leaves out a heading that is not in the first row, so the cells are named by their row alone.
    fn copy_table(&mut self, node: &Handle, at: At) -> bool {
        let Some(rows) = table::rows_of_data(node) else { return false };
        for caption in table::children_among(node, &["caption"]) {
            self.copy_as(&caption, "p", Vec::new(), at);
        }
        let table = add_element(at.parent, "table", Vec::new());
        for (index, cells) in rows.iter().enumerate() {
            let parent = &add_element(&table, "tr", Vec::new());
            for cell in cells {
                self.copy_as(
                    cell,
                    if index == 0 { "th" } else { "td" },
                    Vec::new(),
                    At { parent, depth: at.depth + 2, ..at },
                );
            }
        }
        true
    }

    fn pay_space(&mut self, at: At) {
        if std::mem::take(&mut self.owes_a_space) && !at.parent.children.borrow().is_empty() {
            add_text(at.parent, &" ".into());
        }
    }

    fn break_line(&mut self, at: At) {
        if at.is_one_line {
            self.owes_a_space = true;
            return;
        }
        let is_at_a_line_start = at.parent.children.borrow().last().is_none_or(|last| match &last.data {
            NodeData::Text { contents } => at.is_code && contents.borrow().ends_with('\n'),
            _ => tag(last).is_some_and(|tag| !matches!(role(tag), Role::Inline)),
        });
        if !is_at_a_line_start {
            self.tidied.markdown_bytes += ELEMENT_BYTES + at.indents * INDENT_BYTES;
            add_element(at.parent, "br", Vec::new());
        }
    }

    /// Those to copy. `None` if the element means nothing without one that it lacks.
    fn attributes(&self, node: &Handle, tag: &str) -> Option<Vec<(&'static str, StrTendril)>> {
        let short = |name, most| attribute(node, name).filter(|value| value.len() <= most).map(|value| (name, value));
        Some(match tag {
            "a" => vec![("href", self.link(node, "href")?)],
            "img" => [("src", self.link(node, "src")?)].into_iter().chain(short("alt", MAX_LINK_BYTES)).collect(),
            "ol" => Vec::from_iter(short("start", INDENT_BYTES)),
            "code" => Vec::from_iter(short("class", 100)),
            _ => Vec::new(),
        })
    }

    fn link(&self, node: &Handle, name: &str) -> Option<StrTendril> {
        let url = self.base.join(&attribute(node, name).filter(|link| link.len() <= MAX_LINK_BYTES)?).ok()?;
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
