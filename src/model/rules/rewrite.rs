//! Checks a parsed rule, and rewrites it so that its numbers are exact and all its work is paid for.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SourceInfo, operators};

use super::functions::{self, Callee};
use super::inputs::{OPERAND_PREFIX, Operand, Root};
use super::path::{path, string_literal};
use super::pattern::{Pattern, PatternAllowance};
use super::position::Position;
use super::{meter, number};
use crate::base::json::quoted;

pub const MAX_DEPTH: u16 = 32;
const NODE_STEPS: usize = 2;
const TYPE_NAMES: [&str; 8] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string"];
/// The crate evaluates these itself, at no more than the cost of their operands.
const KEPT_OPERATORS: [&str; 8] = [
    operators::CONDITIONAL,
    operators::LOGICAL_AND,
    operators::LOGICAL_OR,
    operators::LOGICAL_NOT,
    operators::EQUALS,
    operators::NOT_EQUALS,
    operators::INDEX,
    operators::NOT_STRICTLY_FALSE,
];

#[derive(Clone)]
pub struct ArgumentRead {
    pub name: String,
    pub at: Position,
}

pub struct Findings {
    pub operands: Vec<Operand>,
    /// What it costs to go through the whole tree once, apart from its operands.
    pub steps: usize,
    /// The arguments that the rule reads without testing for them.
    pub unguarded: Vec<ArgumentRead>,
}

struct Rewriter<'a> {
    positions: &'a SourceInfo,
    patterns: &'a mut PatternAllowance,
    operands: Vec<Operand>,
    steps: usize,
    depth: u16,
    loop_variables: Vec<String>,
    read: Vec<ArgumentRead>,
    tested: Vec<String>,
}

/// The error continues a sentence about `when`.
pub fn rewrite(
    tree: &mut IdedExpr,
    positions: &SourceInfo,
    patterns: &mut PatternAllowance,
) -> Result<Findings, String> {
    let mut rewriter = Rewriter {
        positions,
        patterns,
        operands: Vec::new(),
        steps: 0,
        depth: 0,
        loop_variables: Vec::new(),
        read: Vec::new(),
        tested: Vec::new(),
    };
    let misfit = is_never_boolean(&tree.expr).then(|| rewriter.position(tree));
    // Reading the rule's own numbers is charged too, and this thread's meter may have run out before.
    meter::start(usize::MAX);
    rewriter.rewrite(tree)?;
    if let Some(at) = misfit {
        return Err(format!("must be true or false, which the value {at} never is"));
    }
    let Rewriter { operands, steps, mut read, tested, .. } = rewriter;
    read.retain(|read| !tested.contains(&read.name));
    Ok(Findings { operands, steps, unguarded: read })
}

impl Rewriter<'_> {
    fn rewrite(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        let at = self.position(node);
        (self.depth, self.steps) = (self.depth + 1, self.steps + NODE_STEPS);
        if self.depth > MAX_DEPTH {
            return Err(too_deep(at));
        }
        let replacement = match self.input(node, at) {
            Some(operand) => Some(self.stand_in_for(operand)),
            None => self.rewrite_parts(node, at)?,
        };
        replacement.into_iter().for_each(|replacement| node.expr = replacement);
        self.depth -= 1;
        Ok(())
    }

    /// Gives what replaces the node itself, if anything does.
    fn rewrite_parts(&mut self, node: &mut IdedExpr, at: Position) -> Result<Option<Expr>, String> {
        if let Some((names, bytes)) = self.loop_variable_path(node) {
            // The crate looks for each part of a dotted name in each loop's scope.
            self.steps += names * self.loop_variables.len() + meter::text_steps(bytes);
            return Ok(Some(call(functions::PAID, vec![take(node)])));
        }
        match &mut node.expr {
            Expr::Literal(literal) => return self.literal(literal, at),
            Expr::Ident(name) if is_accumulator(name) || TYPE_NAMES.contains(&name.as_str()) => {}
            Expr::Ident(name) => {
                let known: Vec<_> = Root::ALL.iter().map(|root| root.name()).collect();
                return Err(format!("names {} {at}, but a rule can read only {}", quoted(name), known.join(", ")));
            }
            Expr::Select(select) => match path(&select.operand) {
                Some((root, _)) if !root.is_object() => {
                    return Err(format!("takes a field of {} {at}, which is a string", root.name()));
                }
                _ => self.rewrite(&mut select.operand)?,
            },
            Expr::Call(call) if call.func_name == "matches" => self.matches(call, at)?,
            Expr::Call(call) => self.call(call, at)?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.rewrite(element))?,
            Expr::Map(map) => {
                self.steps += meter::MAP_STEPS;
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { return Err(unsupported(at)) };
                    [&mut entry.key, &mut entry.value].into_iter().try_for_each(|part| self.rewrite(part))?;
                }
            }
            Expr::Comprehension(comprehension) => self.comprehension(comprehension, at)?,
            Expr::Struct(_) | Expr::Unspecified => return Err(unsupported(at)),
        }
        Ok(None)
    }

    /// The operand for a node that only reads the call, or tests for a key in it.
    fn input(&mut self, node: &IdedExpr, at: Position) -> Option<Operand> {
        let (object, key) = match &node.expr {
            Expr::Select(select) if select.test => (&*select.operand, select.field.as_str()),
            Expr::Call(call) if call.func_name == operators::IN && is_root_object(&call.args[1]) => {
                (&call.args[1], string_literal(&call.args[0])?)
            }
            _ => {
                let (root, keys) = path(node).filter(|(root, keys)| root.is_object() || keys.is_empty())?;
                self.note_read(root, &keys, at);
                return Some(Operand::Read(root, keys));
            }
        };
        let (root, keys) = path(object).filter(|(root, _)| root.is_object())?;
        self.tested.extend((root == Root::Arguments && keys.is_empty()).then(|| key.to_owned()));
        self.note_read(root, &keys, at);
        Some(Operand::Has(root, keys, key.to_owned()))
    }

    fn note_read(&mut self, root: Root, keys: &[String], at: Position) {
        let argument = keys.first().filter(|_| root == Root::Arguments);
        self.read.extend(argument.map(|name| ArgumentRead { name: name.clone(), at }));
    }

    fn literal(&mut self, literal: &LiteralValue, at: Position) -> Result<Option<Expr>, String> {
        self.steps += meter::text_steps(meter::byte_count(&*literal.to_val()));
        let text = match literal {
            LiteralValue::Double(value) => format!("{:e}", value.inner()),
            LiteralValue::UInt(value) => value.inner().to_string(),
            _ => return Ok(None),
        };
        let value = number::parse(&text).map_err(|_| format!("has a number {at} that is out of range"))?;
        Ok(Some(self.stand_in_for(Operand::Constant(value))))
    }

    fn call(&mut self, call: &mut CallExpr, at: Position) -> Result<(), String> {
        // The crate grows a loop's result in place only while it recognises this step.
        let is_loop_step =
            matches!(call.args.first(), Some(IdedExpr { expr: Expr::Ident(name), .. }) if is_accumulator(name));
        let has_target = call.target.is_some();
        let mut operands: Vec<_> = call.target.as_deref_mut().into_iter().chain(&mut call.args).collect();
        operands.iter_mut().try_for_each(|operand| self.rewrite(operand))?;
        if is_loop_step || KEPT_OPERATORS.contains(&call.func_name.as_str()) {
            return Ok(());
        }
        self.steps += NODE_STEPS;
        match functions::callee(&call.func_name, has_target, operands.len()) {
            Ok(Callee::Ours(name)) => name.clone_into(&mut call.func_name),
            Ok(Callee::TheCrates(Some(payment))) => operands[0].expr = self::call(payment, vec![take(operands[0])]),
            Ok(Callee::TheCrates(None)) => {}
            Err(problem) => return Err(format!("calls {} {at}, a function that {problem}", quoted(&call.func_name))),
        }
        Ok(())
    }

    fn matches(&mut self, call: &mut CallExpr, at: Position) -> Result<(), String> {
        call.args.splice(..0, call.target.take().map(|target| *target));
        let not_literal = || format!("calls matches {at} without one pattern that is written out in the rule");
        let [text, pattern] = &mut call.args[..] else { return Err(not_literal()) };
        let compiled = Pattern::compile(string_literal(pattern).ok_or_else(not_literal)?, self.patterns);
        let compiled =
            compiled.map_err(|problem| format!("has a pattern {} that {problem}", self.position(pattern)))?;
        pattern.expr = self.stand_in_for(Operand::Constant(Box::new(compiled)));
        functions::MATCHES.clone_into(&mut call.func_name);
        self.rewrite(text)
    }

    fn comprehension(&mut self, comprehension: &mut ComprehensionExpr, at: Position) -> Result<(), String> {
        let ComprehensionExpr { iter_range, iter_var, loop_cond, loop_step, result, .. } = comprehension;
        if Root::from_name(iter_var).is_some() {
            return Err(format!("calls a loop's variable {} {at}; give it another name", quoted(iter_var)));
        }
        self.rewrite(iter_range)?;
        // Each turn copies the variable's name.
        self.steps += meter::text_steps(iter_var.len());
        self.loop_variables.push(iter_var.clone());
        [loop_cond, loop_step, result].into_iter().try_for_each(|part| self.rewrite(part))?;
        self.loop_variables.pop();
        Ok(())
    }

    /// For a loop's variable or a field of one, how many names it is made of, and their length.
    fn loop_variable_path(&self, node: &IdedExpr) -> Option<(usize, usize)> {
        match &node.expr {
            Expr::Ident(name) => self.loop_variables.contains(name).then_some((1, name.len())),
            Expr::Select(select) => {
                self.loop_variable_path(&select.operand).map(|(names, bytes)| (names + 1, bytes + select.field.len()))
            }
            _ => None,
        }
    }

    fn stand_in_for(&mut self, operand: Operand) -> Expr {
        self.operands.push(operand);
        Expr::Ident(format!("{OPERAND_PREFIX}{}", self.operands.len() - 1))
    }

    fn position(&self, node: &IdedExpr) -> Position {
        Position::of(&self.positions.source, self.positions.offset_for(node.id).map_or(0, |(start, _)| start as usize))
    }
}

pub fn too_deep(at: Position) -> String {
    format!("is nested more than {MAX_DEPTH} levels deep {at}")
}

fn unsupported(at: Position) -> String {
    format!("builds a message {at}, which rules do not have")
}

fn is_root_object(node: &IdedExpr) -> bool {
    path(node).is_some_and(|(root, keys)| root.is_object() && keys.is_empty())
}

/// The variable in which a loop gathers its result. No rule can spell its name.
fn is_accumulator(name: &str) -> bool {
    name.starts_with('@')
}

fn is_never_boolean(tree: &Expr) -> bool {
    use operators::{ADD, DIVIDE, MODULO, MULTIPLY, NEGATE, SUBSTRACT};
    match tree {
        Expr::Literal(literal) => !matches!(literal, LiteralValue::Boolean(_)),
        Expr::Ident(_) | Expr::List(_) | Expr::Map(_) => true,
        Expr::Call(call) => {
            [ADD, SUBSTRACT, MULTIPLY, DIVIDE, MODULO, NEGATE, "size"].contains(&call.func_name.as_str())
        }
        Expr::Comprehension(comprehension) => matches!(comprehension.accu_init.expr, Expr::List(_)),
        _ => false,
    }
}

fn call(function: &str, args: Vec<IdedExpr>) -> Expr {
    Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args })
}
