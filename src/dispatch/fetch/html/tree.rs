//! Reads and builds the nodes of an HTML tree.

use std::cell::RefCell;
use std::rc::Rc;
use std::str::FromStr;

use html5ever::tendril::StrTendril;
use html5ever::{Attribute, QualName, ns};
use markup5ever_rcdom::{Handle, Node, NodeData};

/// `None` for anything but an element.
pub fn tag(node: &Handle) -> Option<&str> {
    if let NodeData::Element { name, .. } = &node.data { Some(&name.local) } else { None }
}

pub fn attribute(node: &Handle, wanted: &str) -> Option<StrTendril> {
    let NodeData::Element { attrs, .. } = &node.data else { return None };
    attrs.borrow().iter().find(|attribute| &*attribute.name.local == wanted).map(|attribute| attribute.value.clone())
}

pub fn is_hidden(node: &Handle) -> bool {
    // A search reveals what is hidden until found, so it is part of the page.
    attribute(node, "hidden").is_some_and(|how| &*how != "until-found")
}

/// Those that are not hidden.
pub fn children_among(parent: &Handle, tags: &[&str]) -> Vec<Handle> {
    let is_wanted = |child: &&Handle| tag(child).is_some_and(|tag| tags.contains(&tag)) && !is_hidden(child);
    parent.children.borrow().iter().filter(is_wanted).cloned().collect()
}

pub fn number<T: FromStr>(node: &Handle, name: &str) -> Option<T> {
    attribute(node, name)?.trim().parse().ok()
}

/// What a `template` holds, if a browser would show it without a script.
pub fn shadow_root(node: &Handle) -> Option<Handle> {
    let NodeData::Element { template_contents, .. } = &node.data else { return None };
    attribute(node, "shadowrootmode").and(template_contents.borrow().clone())
}

pub fn add_element(parent: &Handle, tag: &str, attributes: Vec<(&str, StrTendril)>) -> Handle {
    let attribute = |(name, value): (&str, _)| Attribute { name: QualName::new(None, ns!(), name.into()), value };
    let element = NodeData::Element {
        name: QualName::new(None, ns!(html), tag.into()),
        attrs: RefCell::new(attributes.into_iter().map(attribute).collect()),
        template_contents: RefCell::default(),
        mathml_annotation_xml_integration_point: false,
    };
    add(parent, element)
}

/// It joins a text that is already last, as a parser would have it.
pub fn add_text(parent: &Handle, text: &str) {
    if let Some(NodeData::Text { contents }) = parent.children.borrow().last().map(|last| &last.data) {
        return contents.borrow_mut().push_slice(text);
    }
    add(parent, NodeData::Text { contents: RefCell::new(text.into()) });
}

fn add(parent: &Handle, data: NodeData) -> Handle {
    let child = Node::new(data);
    child.parent.set(Some(Rc::downgrade(parent)));
    parent.children.borrow_mut().push(Rc::clone(&child));
    child
}
