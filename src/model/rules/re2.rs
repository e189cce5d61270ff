//! CEL's patterns are RE2's. The `regex` crates read nearly the same syntax, and this rewrites the rest.

use std::ops::Range;

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetBinaryOp, ClassSetItem, Span, Visitor, visit,
};

/// `None` if it is no pattern, or uses what only the crates have.
pub fn translate(pattern: &str) -> Option<String> {
    let mut translated = pattern.to_owned();
    for (place, text) in visit(&Parser::new().parse(pattern).ok()?, Rewrites(Vec::new())).ok()?.into_iter().rev() {
        translated.replace_range(place, text);
    }
    Some(translated)
}

/// In the order of their places.
struct Rewrites(Vec<(Range<usize>, &'static str)>);

impl Rewrites {
    fn add(&mut self, span: Span, text: &'static str) {
        self.0.push((span.start.offset..span.end.offset, text));
    }

    /// In RE2 these classes hold only ASCII.
    fn add_class(&mut self, class: &ClassPerl) {
        let [plain, negated] = match class.kind {
            ClassPerlKind::Digit => ["[0-9]", "[^0-9]"],
            ClassPerlKind::Space => [r"[\t\n\f\r\x20]", r"[^\t\n\f\r\x20]"],
            ClassPerlKind::Word => ["[0-9A-Za-z_]", "[^0-9A-Za-z_]"],
        };
        self.add(class.span, if class.negated { negated } else { plain });
    }
}

impl Visitor for Rewrites {
    type Output = Vec<(Range<usize>, &'static str)>;
    type Err = ();

    fn finish(self) -> Result<Self::Output, ()> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), ()> {
        match ast {
            Ast::ClassPerl(class) => self.add_class(class),
            Ast::Assertion(assertion) => match assertion.kind {
                AssertionKind::WordBoundary => self.add(assertion.span, r"(?-u:\b)"),
                AssertionKind::NotWordBoundary => self.add(assertion.span, r"(?-u:\B)"),
                AssertionKind::WordBoundaryStartAngle => self.add(assertion.span, "<"),
                AssertionKind::WordBoundaryEndAngle => self.add(assertion.span, ">"),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        match item {
            ClassSetItem::Perl(class) => self.add_class(class),
            // RE2 reads a bracket inside a class as that character.
            ClassSetItem::Bracketed(_) => return Err(()),
            _ => {}
        }
        Ok(())
    }

    /// RE2 reads `&&`, `--` and `~~` inside a class as characters too.
    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), ()> {
        Err(())
    }
}
