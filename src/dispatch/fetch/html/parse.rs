//! Feeds the HTML parser a tag at a time, and stops where the page gets too costly.

use std::cell::Cell;
use std::time::{Duration, Instant};

use html5ever::tendril::TendrilSink;
use html5ever::tree_builder::{Tracer, TreeBuilderOpts};
use html5ever::{ParseOpts, parse_document};
use markup5ever_rcdom::{Handle, NodeData, RcDom};

use crate::base::budget::{Full, Share};
use crate::base::heap;

pub const TOO_COMPLEX: &str = "is too complex to read";
/// Each tag searches the open elements.
const MAX_OPEN_ELEMENTS: usize = 1024;
/// Each tag can have the open elements copied, with their attributes.
const MAX_OPEN_ATTRIBUTES: usize = 8192;
const MAX_TREE_BYTES: usize = 24 << 20;
/// Memory is taken in steps of this size, and for two trees, since a tidy copy is made of this one.
const MEMORY_STEP: usize = 64 << 10;
/// A longer tag is fed in pieces, since each of its attributes is compared with all before it.
const MAX_PIECE_BYTES: usize = 1024;

#[derive(Default)]
struct OpenElements {
    count: Cell<usize>,
    attributes: Cell<usize>,
}

/// Gives the document, and the reason if it is not the whole.
pub fn parse(html: &str, memory: &mut Share, patience: Duration) -> Result<(Handle, Option<&'static str>), Full> {
    // A reader without scripts is shown what `noscript` holds.
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let mut parser = parse_document(RcDom::default(), ParseOpts { tree_builder, ..ParseOpts::default() });
    let (started, mark, mut covered, mut rest) = (Instant::now(), heap::Mark::now(), 0, html);
    let stopped = loop {
        if rest.is_empty() {
            break None;
        }
        let most = &rest[..rest.ceil_char_boundary(MAX_PIECE_BYTES)];
        let piece;
        (piece, rest) = rest.split_at(most.find('>').map_or(most.len(), |end| end + 1));
        parser.process(piece.into());

        let (builder, open, tree_bytes) = (&parser.tokenizer.sink, OpenElements::default(), mark.growth());
        builder.sink.errors.borrow_mut().clear();
        builder.trace_handles(&open);
        while covered < tree_bytes {
            memory.grow_if_plenty(2 * MEMORY_STEP)?;
            covered += MEMORY_STEP;
        }
        if open.count.get() > MAX_OPEN_ELEMENTS {
            break Some("is nested too deeply");
        }
        if open.attributes.get() > MAX_OPEN_ATTRIBUTES || tree_bytes > MAX_TREE_BYTES || started.elapsed() > patience {
            break Some(TOO_COMPLEX);
        }
    };
    Ok((parser.finish().document, stopped))
}

impl Tracer for OpenElements {
    type Handle = Handle;

    fn trace_handle(&self, node: &Handle) {
        if let NodeData::Element { attrs, .. } = &node.data {
            self.count.update(|count| count + 1);
            self.attributes.update(|count| count + attrs.borrow().len());
        }
    }
}
