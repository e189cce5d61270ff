//! One rule's `when`, compiled, and its evaluation.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cel::parser::Parser;
use cel::{Context, ExecutionError, IdedExpr, ParseErrors, Value};

use super::functions::ENV;
use super::inputs::{Inputs, Operand, Operands};
use super::meter;
use super::pattern::{self, Pattern, PatternAllowance};
use super::position::Position;
use super::rewrite::{self, ArgumentRead, Findings, MAX_DEPTH};
use super::simple::Simple;
use super::unevaluable::Unevaluable;
use crate::base::json::quoted_within;

const MAX_CHARS: usize = 2000;

pub struct Condition {
    tree: IdedExpr,
    found: Findings,
    pub simple: Option<Simple>,
}

impl Condition {
    /// The error continues a sentence about `when`, and gives the position. Parsing needs an offload thread's stack.
    pub fn compile(source: &str, patterns: &mut PatternAllowance) -> Result<Self, String> {
        let source = source.strip_prefix('\u{feff}').unwrap_or(source);
        if let Some((offset, _)) = source.char_indices().nth(MAX_CHARS) {
            return Err(format!(
                "must be at most {MAX_CHARS} characters long, and passes that {}",
                Position::of(source, offset)
            ));
        }
        // The parser is generated code that takes its input on trust in places.
        let parsed = catch_unwind(|| Parser::new().max_recursion_depth(MAX_DEPTH).parse_with_source_info(source));
        let (mut tree, positions) =
            parsed.map_err(|_| "is not valid CEL".to_owned())?.map_err(|errors| first_of(&errors))?;
        let simple = Simple::of(&tree);
        rewrite::rewrite(&mut tree, &positions, patterns).map(|found| Self { tree, found, simple })
    }

    pub fn into_unguarded_arguments(self) -> Vec<ArgumentRead> {
        self.found.unguarded
    }

    pub fn growth(&self) -> usize {
        let is_pattern = |operand: &&Operand| matches!(operand, Operand::Constant(value) if value.downcast_ref::<Pattern>().is_some());
        self.found.operands.iter().filter(is_pattern).count() * pattern::MAX_GROWTH
    }

    /// It spends the steps that this thread's meter has left.
    pub fn holds(&self, inputs: &Inputs<'_>) -> Result<bool, Unevaluable> {
        let operands = Operands::new(&self.found.operands, inputs);
        // The crate asks this at each turn of a loop.
        let is_out_of_steps = || meter::charge(self.found.steps).is_err();
        let evaluate = || {
            meter::charge(self.found.steps)?;
            let mut context = Context::with_env(Arc::clone(&ENV));
            context.set_variable_resolver(&operands);
            context.set_interrupt(&is_out_of_steps);
            context.resolve(&self.tree)
        };
        match catch_unwind(AssertUnwindSafe(evaluate)) {
            _ if meter::has_run_out() => Err(Unevaluable::TooCostly),
            Ok(Ok(Value::Bool(holds))) => Ok(holds),
            Ok(Err(ExecutionError::UndeclaredReference(_))) => Err(operands.last_fault()),
            Ok(Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_))) => Err(Unevaluable::Missing),
            Ok(Ok(_) | Err(_)) | Err(_) => Err(Unevaluable::Unsuitable),
        }
    }
}

fn first_of(ParseErrors { errors }: &ParseErrors) -> String {
    let Some(error) = errors.first() else { return "is not valid CEL".to_owned() };
    let at = Position { line: error.pos.0.unsigned_abs(), column: error.pos.1.unsigned_abs() };
    // The crate gives its errors no kinds.
    if error.msg.contains("Recursion limit") {
        return rewrite::too_deep(at);
    }
    format!("is not valid CEL {at}: {}", quoted_within(error.msg.trim_start_matches("Syntax error: "), 200))
}
