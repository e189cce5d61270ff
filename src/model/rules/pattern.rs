//! The pattern of a `matches`. It is written in its rule, so it is compiled once and priced before each match.

use std::any::Any;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::types::{Kind, Type};
use cel::common::value::{StaticVal, Val};
use parking_lot::Mutex;
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::ast::parse::Parser;

use super::{meter, re2};
use crate::model::schema::pattern_cost::{self, MatchCost};

const MAX_PATTERNS: usize = 32;
const MAX_COMPILE_STEPS: usize = 10_000_000;
const MAX_COMPILED_BYTES: usize = 256 << 10;
const DFA_CACHE_BYTES: usize = 32 << 10;
/// A pattern can have a DFA for each direction, and one for a literal inside it.
pub const MAX_GROWTH: usize = 3 * DFA_CACHE_BYTES;

static PATTERN_TYPE: Type = Type::simple_type(Kind::Opaque, "pattern");

#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    regex: Regex,
    /// The library would keep one for each thread, which no organisation could be charged for.
    cache: Mutex<Cache>,
    cost: MatchCost,
}

/// What the patterns of one list of rules have taken so far.
#[derive(Default)]
pub struct PatternAllowance {
    count: usize,
    steps: usize,
}

impl Pattern {
    /// The error continues "a pattern that".
    pub fn compile(text: &str, used: &mut PatternAllowance) -> Result<Self, String> {
        let invalid =
            || "is not a regular expression in RE2's syntax, or has a bracket to escape in a class".to_owned();
        let too_large = || "is too costly to compile; use fewer or smaller patterns".to_owned();
        let translated = re2::translate(text).ok_or_else(invalid)?;
        let parsed = Parser::new().parse(&translated).map_err(|_| invalid())?;
        (used.count, used.steps) = (used.count + 1, used.steps + pattern_cost::steps_for_classes(&parsed));
        if used.count > MAX_PATTERNS {
            return Err(format!("is one too many: the rules may have {MAX_PATTERNS} together"));
        }
        if used.steps > MAX_COMPILE_STEPS {
            return Err(too_large());
        }
        let config = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES)).hybrid_cache_capacity(DFA_CACHE_BYTES);
        let config = config.which_captures(WhichCaptures::Implicit);
        let built = Regex::builder().configure(config.backtrack(false).onepass(false).dfa(false)).build(&translated);
        let regex = built.map_err(|error| if error.size_limit().is_some() { too_large() } else { invalid() })?;
        let mut cache = regex.create_cache();
        // This sizes what is not a DFA's now, while the memory is being counted.
        cache.reset(&regex);
        Ok(Self(Arc::new(Compiled { cache: Mutex::new(cache), regex, cost: MatchCost::of_parsed(&parsed) })))
    }

    pub fn is_match(&self, text: &str) -> Result<bool, ExecutionError> {
        let Compiled { regex, cache, cost } = &*self.0;
        // The last part pays for a new cache, and for a DFA's first states.
        meter::charge((cost.steps(text.len()) / 4).saturating_add(text.len() / 4 + regex.memory_usage() / 256))?;
        let search = |cache: &mut Cache| regex.search_half_with(cache, &Input::new(text).earliest(true)).is_some();
        Ok(cache.try_lock().map_or_else(|| search(&mut regex.create_cache()), |mut cache| search(&mut cache)))
    }
}

impl std::fmt::Debug for Pattern {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Pattern")
    }
}

impl Val for Pattern {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &PATTERN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Pattern {}
