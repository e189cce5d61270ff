//! Reads and builds the nodes of an HTML tree.

use std::cell::RefCell;
use std::rc::Rc;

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
pub fn add_text(parent: &Handle, text: &StrTendril) {
    if let Some(NodeData::Text { contents }) = parent.children.borrow().last().map(|last| &last.data) {
        return contents.borrow_mut().push_tendril(text);
    }
    add(parent, NodeData::Text { contents: RefCell::new(text.clone()) });
}

fn add(parent: &Handle, data: NodeData) -> Handle {
    let child = Node::new(data);
    child.parent.set(Some(Rc::downgrade(parent)));
    parent.children.borrow_mut().push(Rc::clone(&child));
    child
}
