//! Matches the patterns that have lookaround, such as Pydantic's for a `Decimal`, paying the meter as it goes.
//!
//! The backtracking libraries cannot be interrupted, and their limits count only the steps that fail. This follows all the
//! ways to match at once, as a set of positions in the text, so it never backtracks either.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use super::lookahead::unescaped;
use super::meter::charge;

const OPENERS: [(&str, Assertion); 4] = [
    ("(?=", Assertion { is_behind: false, is_negated: false }),
    ("(?!", Assertion { is_behind: false, is_negated: true }),
    ("(?<=", Assertion { is_behind: true, is_negated: false }),
    ("(?<!", Assertion { is_behind: true, is_negated: true }),
];
const STEPS_PER_POSITION: usize = 4;

pub struct Lookaround {
    pattern: Hir,
    /// By the name of the group that stands for each.
    assertions: HashMap<String, Assertion>,
}

#[derive(Clone, Copy)]
pub struct Assertion {
    is_behind: bool,
    is_negated: bool,
}

/// Offsets in the text, in order and each once.
type Positions = Vec<usize>;

pub fn is_in(pattern: &str) -> bool {
    !as_groups(pattern).1.is_empty()
}

/// The parser refuses lookaround, so each is written as a named group.
pub fn as_groups(pattern: &str) -> (String, HashMap<String, Assertion>) {
    let (mut rewritten, mut assertions, mut copied) = (String::new(), HashMap::new(), 0);
    for (at, _) in unescaped(pattern) {
        let Some((opener, assertion)) = OPENERS.iter().find(|(opener, _)| pattern[at..].starts_with(opener)) else {
            continue;
        };
        let name = format!("__lookaround{at}");
        rewritten.extend([&pattern[copied..at], "(?<", &name, ">"]);
        assertions.insert(name, *assertion);
        copied = at + opener.len();
    }
    (rewritten + &pattern[copied..], assertions)
}

impl Lookaround {
    /// `None` for a pattern that has no lookaround, or is not valid.
    pub fn compile(pattern: &str) -> Option<Self> {
        let (rewritten, assertions) = Some(as_groups(pattern)).filter(|(_, assertions)| !assertions.is_empty())?;
        let pattern = regex_syntax::parse(&jsonschema_regex::to_rust_regex(&rewritten).ok()?).ok()?;
        let is_known = pattern.properties().look_set().iter().all(|look| holds(look, "", 0).is_some());
        is_known.then_some(Self { pattern, assertions })
    }

    pub fn is_match(&self, text: &str) -> bool {
        !self.ends(&self.pattern, text, boundaries(text, 0, text.len())).is_empty()
    }

    /// Where a match of `part` can end, if it may begin at any of `starts`.
    fn ends(&self, part: &Hir, text: &str, mut starts: Positions) -> Positions {
        charge((1 + starts.len()) * STEPS_PER_POSITION);
        if starts.is_empty() {
            return starts;
        }
        match part.kind() {
            HirKind::Empty => {}
            HirKind::Look(look) => starts.retain(|at| holds(*look, text, *at) == Some(true)),
            HirKind::Literal(literal) => {
                charge(starts.len() * literal.0.len() / 64);
                starts.retain(|at| text.as_bytes()[*at..].starts_with(&literal.0));
                starts.iter_mut().for_each(|at| *at += literal.0.len());
            }
            HirKind::Class(class) => starts.retain_mut(|at| {
                let next = text[*at..].chars().next().filter(|next| contains(class, *next));
                next.inspect(|next| *at += next.len_utf8()).is_some()
            }),
            HirKind::Capture(group) => match group.name.as_deref().and_then(|name| self.assertions.get(name)) {
                Some(assertion) => starts.retain(|at| self.asserts(*assertion, &group.sub, text, *at)),
                None => return self.ends(&group.sub, text, starts),
            },
            HirKind::Concat(parts) => return parts.iter().fold(starts, |starts, part| self.ends(part, text, starts)),
            HirKind::Alternation(branches) => {
                let ends = branches.iter().flat_map(|branch| self.ends(branch, text, starts.clone()));
                return ends.collect::<BTreeSet<_>>().into_iter().collect();
            }
            HirKind::Repetition(repetition) => return self.repeat(repetition, text, starts),
        }
        starts
    }

    fn repeat(&self, repetition: &Repetition, text: &str, mut newest: Positions) -> Positions {
        let mut reached = BTreeSet::new();
        for count in 0.. {
            // A position that was reached in fewer rounds has at least as many left, so it is not followed again.
            if count >= repetition.min {
                charge(newest.len() * STEPS_PER_POSITION);
                newest.retain(|at| reached.insert(*at));
            }
            if newest.is_empty() || Some(count) == repetition.max {
                break;
            }
            newest = self.ends(&repetition.sub, text, newest);
        }
        reached.into_iter().collect()
    }

    fn asserts(&self, assertion: Assertion, inside: &Hir, text: &str, at: usize) -> bool {
        let matches = if assertion.is_behind {
            // A lookaround inside counts towards this length, which is therefore never too short.
            let earliest = inside.properties().maximum_len().map_or(0, |longest| at.saturating_sub(longest));
            self.ends(inside, text, boundaries(text, earliest, at)).contains(&at)
        } else {
            !self.ends(inside, text, vec![at]).is_empty()
        };
        matches != assertion.is_negated
    }
}

fn boundaries(text: &str, first: usize, last: usize) -> Positions {
    charge(last - first);
    (first..=last).filter(|at| text.is_char_boundary(*at)).collect()
}

fn contains(class: &Class, symbol: char) -> bool {
    match class {
        Class::Unicode(class) => {
            let ranges = class.ranges();
            ranges
                .get(ranges.partition_point(|range| range.end() < symbol))
                .is_some_and(|range| range.start() <= symbol)
        }
        Class::Bytes(class) => {
            class.iter().any(|range| (char::from(range.start())..=range.end().into()).contains(&symbol))
        }
    }
}

/// `None` for an assertion that JavaScript's patterns do not have.
fn holds(look: Look, text: &str, at: usize) -> Option<bool> {
    let (before, after) = (text.as_bytes()[..at].last(), text.as_bytes().get(at));
    let is_word = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    Some(match look {
        Look::Start => before.is_none(),
        Look::End => after.is_none(),
        Look::WordAscii | Look::WordUnicode => is_word(before) != is_word(after),
        Look::WordAsciiNegate | Look::WordUnicodeNegate => is_word(before) == is_word(after),
        _ => return None,
    })
}
