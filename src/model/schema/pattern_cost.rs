//! What the patterns of a schema or a rule cost to compile and to match, estimated from their syntax alone.
//!
//! The regex engine can be interrupted in neither, so both are paid for in advance.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassSet, ClassSetItem, Flag, Flags, GroupKind, RepetitionKind, RepetitionRange,
};

/// A class such as `\p{L}` has hundreds of ranges, and ignoring case in a large class visits each of its characters.
const UNICODE_CLASS_STEPS: usize = 10_000;
const CASE_FOLDING_STEPS: usize = 1_000_000;
/// A byte costs one step for this many places in the pattern that the match can be at, at once.
const PLACES_PER_STEP: usize = 2;

/// What it takes to match a string against one pattern, or against several in turn.
#[derive(Clone, Copy, Default)]
pub struct MatchCost {
    /// Steps per byte, of the patterns that may read a whole string.
    endless: usize,
    /// Steps per byte and in all, of those that give up after some length.
    bounded: (usize, usize),
}

/// A part of a pattern, with lengths in characters.
#[derive(Clone, Copy)]
struct Extent {
    shortest: usize,
    /// `usize::MAX` if there is no limit.
    longest: usize,
    /// Its literals and classes, with counted repetitions written out.
    places: usize,
    /// How many of them can be active at once, if the part can begin at only one position in the text.
    width: usize,
}

/// Stops counting soon after `limit`.
pub fn steps_to_compile(patterns: impl Iterator<Item = String>, limit: usize) -> usize {
    let mut steps = 0;
    for pattern in patterns {
        // The library parses a pattern afresh after each of these escapes that it rewrites.
        let rewrites: usize = [r"\c", r"\0", r"\b"].iter().map(|escape| pattern.matches(escape).count()).sum();
        steps += pattern.len() * (rewrites + 1) * 20;
        if steps > limit {
            break;
        }
        steps += parse(&pattern).map_or(0, |ast| steps_for_classes(&ast));
    }
    steps
}

pub fn steps_for_classes(pattern: &Ast) -> usize {
    class_steps(pattern, &mut false)
}

impl MatchCost {
    pub fn of(pattern: &str) -> Self {
        parse(pattern).map_or_else(Self::default, |ast| Self::of_parsed(&ast))
    }

    pub fn of_parsed(ast: &Ast) -> Self {
        let extent = Extent::of(ast);
        let is_anchored = is_anchored(ast) && !sets_flag(ast, Flag::MultiLine);
        let per_byte = if is_anchored { extent.width } else { extent.places } / PLACES_PER_STEP;
        match is_anchored && extent.longest < usize::MAX {
            true => Self { endless: 0, bounded: (per_byte, per_byte.saturating_mul(extent.longest)) },
            false => Self { endless: per_byte, bounded: (0, 0) },
        }
    }

    pub fn and(self, other: Self) -> Self {
        let bounded = (self.bounded.0.saturating_add(other.bounded.0), self.bounded.1.saturating_add(other.bounded.1));
        Self { endless: self.endless.saturating_add(other.endless), bounded }
    }

    pub fn steps(&self, bytes: usize) -> usize {
        bytes.saturating_mul(self.endless).saturating_add(bytes.saturating_mul(self.bounded.0).min(self.bounded.1))
    }
}

impl Extent {
    const EMPTY: Self = Self { shortest: 0, longest: 0, places: 0, width: 0 };

    fn of(ast: &Ast) -> Self {
        match ast {
            Ast::Empty(_) | Ast::Flags(_) => Self::EMPTY,
            Ast::Assertion(_) => Self { places: 1, width: 1, ..Self::EMPTY },
            Ast::Group(group) => Self::of(&group.ast),
            Ast::Concat(concat) => concat.asts.iter().map(Self::of).fold(Self::EMPTY, Self::then),
            Ast::Alternation(branches) => branches.asts.iter().map(Self::of).reduce(Self::or).unwrap_or(Self::EMPTY),
            Ast::Repetition(repetition) => Self::of(&repetition.ast).repeated(&repetition.op.kind),
            _ => Self { shortest: 1, longest: 1, places: 1, width: 1 },
        }
    }

    fn then(self, next: Self) -> Self {
        // After a part whose length varies, the next can have begun at that many positions.
        let beginnings = (self.longest - self.shortest).saturating_add(1);
        let next_width = next.width.saturating_mul(beginnings).min(next.places);
        Self {
            shortest: self.shortest.saturating_add(next.shortest),
            longest: self.longest.saturating_add(next.longest),
            places: self.places.saturating_add(next.places),
            width: if beginnings == 1 { self.width.max(next_width) } else { self.width.saturating_add(next_width) },
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            shortest: self.shortest.min(other.shortest),
            longest: self.longest.max(other.longest),
            places: self.places.saturating_add(other.places),
            width: self.width.saturating_add(other.width),
        }
    }

    fn repeated(self, kind: &RepetitionKind) -> Self {
        let (least, most) = match *kind {
            RepetitionKind::ZeroOrOne => (0, 1),
            RepetitionKind::ZeroOrMore => (0, usize::MAX),
            RepetitionKind::OneOrMore => (1, usize::MAX),
            RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count as usize, count as usize),
            RepetitionKind::Range(RepetitionRange::AtLeast(count)) => (count as usize, usize::MAX),
            RepetitionKind::Range(RepetitionRange::Bounded(least, most)) => (least as usize, most as usize),
        };
        let places = self.places.saturating_mul(if most == usize::MAX { least.max(1) } else { most });
        let stays_in_step = most <= 1 || (self.shortest == self.longest && self.longest > 0);
        Self {
            shortest: self.shortest.saturating_mul(least),
            longest: self.longest.saturating_mul(most),
            places,
            width: if stays_in_step { self.width } else { places },
        }
    }
}

/// As the library reads it. `None` for a pattern that the library will refuse.
fn parse(pattern: &str) -> Option<Ast> {
    Parser::new().parse(&jsonschema_regex::to_rust_regex(pattern).ok()?).ok()
}

fn is_anchored(ast: &Ast) -> bool {
    match ast {
        Ast::Assertion(assertion) => matches!(assertion.kind, AssertionKind::StartLine | AssertionKind::StartText),
        Ast::Group(group) => is_anchored(&group.ast),
        Ast::Concat(concat) => concat.asts.iter().find(|ast| !matches!(ast, Ast::Flags(_))).is_some_and(is_anchored),
        Ast::Alternation(branches) => branches.asts.iter().all(is_anchored),
        _ => false,
    }
}

fn parts(ast: &Ast) -> &[Ast] {
    match ast {
        Ast::Group(group) => std::slice::from_ref(&group.ast),
        Ast::Repetition(repetition) => std::slice::from_ref(&repetition.ast),
        Ast::Concat(concat) => &concat.asts,
        Ast::Alternation(branches) => &branches.asts,
        _ => &[],
    }
}

fn flags(ast: &Ast) -> Option<&Flags> {
    match ast {
        Ast::Flags(set) => Some(&set.flags),
        Ast::Group(group) if let GroupKind::NonCapturing(flags) = &group.kind => Some(flags),
        _ => None,
    }
}

fn sets_flag(ast: &Ast, flag: Flag) -> bool {
    flags(ast).is_some_and(|flags| flags.flag_state(flag) == Some(true))
        || parts(ast).iter().any(|part| sets_flag(part, flag))
}

/// Once case is ignored, it is taken to be so for the rest of the pattern.
fn class_steps(ast: &Ast, ignores_case: &mut bool) -> usize {
    *ignores_case |= flags(ast).is_some_and(|flags| flags.flag_state(Flag::CaseInsensitive) == Some(true));
    let folding = if *ignores_case { CASE_FOLDING_STEPS } else { 0 };
    match ast {
        Ast::ClassUnicode(_) => UNICODE_CLASS_STEPS + folding,
        Ast::ClassBracketed(class) => {
            let (steps, characters) = set_steps(&class.kind, folding);
            steps + characters.min(folding)
        }
        _ => parts(ast).iter().map(|part| class_steps(part, ignores_case)).sum(),
    }
}

/// The steps for the inside of a class, and at most how many characters it holds.
fn set_steps(set: &ClassSet, folding: usize) -> (usize, usize) {
    match set {
        ClassSet::Item(item) => item_steps(item, folding),
        ClassSet::BinaryOp(pair) => {
            let (left, right) = (set_steps(&pair.lhs, folding), set_steps(&pair.rhs, folding));
            (left.0 + right.0 + 2 * folding, CASE_FOLDING_STEPS)
        }
    }
}

fn item_steps(item: &ClassSetItem, folding: usize) -> (usize, usize) {
    match item {
        ClassSetItem::Empty(_) | ClassSetItem::Literal(_) => (0, 1),
        ClassSetItem::Range(range) => (0, range.end.c as usize - range.start.c as usize + 1),
        ClassSetItem::Ascii(class) if !class.negated => (0, 128),
        ClassSetItem::Ascii(_) => (0, CASE_FOLDING_STEPS),
        ClassSetItem::Unicode(_) | ClassSetItem::Perl(_) => (UNICODE_CLASS_STEPS + folding, CASE_FOLDING_STEPS),
        ClassSetItem::Bracketed(class) => {
            let (steps, characters) = set_steps(&class.kind, folding);
            (steps + characters.min(folding), if class.negated { CASE_FOLDING_STEPS } else { characters })
        }
        ClassSetItem::Union(union) => {
            let items = union.items.iter().map(|item| item_steps(item, folding));
            items.fold((0, 0), |sum, item| (sum.0 + item.0, sum.1 + item.1))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps_for(pattern: &str, bytes: usize) -> usize {
        MatchCost::of(pattern).steps(bytes)
    }

    #[test]
    fn a_match_costs_by_how_many_places_it_can_be_at() {
        for narrow in [r"^.{0,5000}$", r"^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{12}$", r"^\S+@\S+\.\S+$", "abc"] {
            assert!(steps_for(narrow, 100_000) <= 400_000, "{narrow}");
        }
        for wide in ["[ab]*a[ab]{3000}c", "^[ab]*a[ab]{3000}c", "a[ab]{3000}c", r"(?m)^[a\n]{3000}c"] {
            assert!(steps_for(wide, 100_000) >= 100_000 * 1000, "{wide}");
        }
        // It reads no more than 320 characters of any text.
        assert!(steps_for("^[a-z]{1,64}@[a-z]{1,255}$", 1 << 20) < 20_000);
    }
}
