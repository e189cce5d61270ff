//! A shortcut for the usual rule, which only compares a call's strings and short numbers. It answers only where it is
//! sure, and leaves all else to the crate. Three such rules add 10% to a small call there, and 3% here.

use std::borrow::Cow;
use std::cmp::Ordering;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use super::inputs::{Inputs, Root};
use super::number;
use super::path::path;
use crate::base::json::{Kind, Node};

pub enum Simple {
    Literal(Scalar<'static>),
    Read(Root, Vec<String>),
    Has(Root, Vec<String>, String),
    Not(Box<Self>),
    /// The second operand decides, unless the first is this: true for `||`, and false for `&&`.
    Either(bool, Box<[Self; 2]>),
    Test(Test, Box<[Self; 2]>),
    In(Box<Self>, Vec<Scalar<'static>>),
}

#[derive(Clone, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Bool(bool),
    /// One that no other number of a call rounds to.
    Number(f64),
    Text(Cow<'a, str>),
}

#[derive(Clone, Copy)]
pub enum Test {
    Equal(bool),
    Order(fn(Ordering) -> bool),
    Text(fn(&str, &str) -> bool),
}

impl Simple {
    /// `None` if the rule has anything else in it.
    pub fn of(node: &IdedExpr) -> Option<Self> {
        match (&node.expr, path(node)) {
            (_, Some((root, keys))) => Some(Self::Read(root, keys)),
            (Expr::Select(select), None) if select.test => {
                path(&select.operand).map(|(root, keys)| Self::Has(root, keys, select.field.clone()))
            }
            (Expr::Call(call), None) => Self::of_call(call),
            _ => literal(node).map(Self::Literal),
        }
    }

    /// How many times it may read through the call, or through a text of its own.
    pub fn passes(&self) -> usize {
        match self {
            Self::Literal(_) => 0,
            Self::Read(..) | Self::Has(..) => 1,
            Self::Not(operand) => operand.passes(),
            Self::Either(_, operands) | Self::Test(_, operands) => {
                operands.iter().map(Self::passes).sum::<usize>().max(1)
            }
            Self::In(operand, list) => operand.passes() + list.len().div_ceil(8),
        }
    }

    pub fn holds(&self, inputs: &Inputs) -> Option<bool> {
        match self {
            Self::Literal(_) | Self::Read(..) => {
                if let Scalar::Bool(value) = self.value(inputs)? {
                    Some(value)
                } else {
                    None
                }
            }
            Self::Has(root, keys, key) => find(inputs, *root, keys)
                .filter(|object| object.kind() == Kind::Object)
                .map(|object| object.get(key).is_some()),
            Self::Not(operand) => operand.holds(inputs).map(|holds| !holds),
            Self::Either(decisive, operands) => match operands[0].holds(inputs)? {
                first if first == *decisive => Some(first),
                _ => operands[1].holds(inputs),
            },
            Self::Test(test, operands) => match (test, operands[0].value(inputs)?, operands[1].value(inputs)?) {
                (Test::Equal(wanted), left, right) => Some((left == right) == *wanted),
                (Test::Order(holds), Scalar::Number(left), Scalar::Number(right)) => {
                    left.partial_cmp(&right).map(holds)
                }
                (Test::Text(holds), Scalar::Text(left), Scalar::Text(right)) => Some(holds(&left, &right)),
                _ => None,
            },
            Self::In(operand, list) => operand.value(inputs).map(|value| list.contains(&value)),
        }
    }

    fn of_call(call: &CallExpr) -> Option<Self> {
        let operands: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let (first, second) = match operands[..] {
            [only] if call.func_name == operators::LOGICAL_NOT => return Some(Self::Not(Box::new(Self::of(only)?))),
            [first, second] => (Self::of(first)?, second),
            _ => return None,
        };
        if let (operators::IN, Expr::List(list)) = (call.func_name.as_str(), &second.expr) {
            return Some(Self::In(Box::new(first), list.elements.iter().map(literal).collect::<Option<_>>()?));
        }
        let both = Box::new([first, Self::of(second)?]);
        let test = match call.func_name.as_str() {
            operators::LOGICAL_OR => return Some(Self::Either(true, both)),
            operators::LOGICAL_AND => return Some(Self::Either(false, both)),
            operators::EQUALS => Test::Equal(true),
            operators::NOT_EQUALS => Test::Equal(false),
            operators::LESS => Test::Order(Ordering::is_lt),
            operators::LESS_EQUALS => Test::Order(Ordering::is_le),
            operators::GREATER => Test::Order(Ordering::is_gt),
            operators::GREATER_EQUALS => Test::Order(Ordering::is_ge),
            "startsWith" => Test::Text(|text, part| text.starts_with(part)),
            "endsWith" => Test::Text(|text, part| text.ends_with(part)),
            "contains" => Test::Text(|text, part| text.contains(part)),
            _ => return None,
        };
        Some(Self::Test(test, both))
    }

    fn value<'a>(&'a self, inputs: &'a Inputs) -> Option<Scalar<'a>> {
        Some(match self {
            Self::Literal(Scalar::Text(text)) => Scalar::Text(Cow::Borrowed(text)),
            Self::Literal(other) => other.clone(),
            Self::Read(root, _) if !root.is_object() => {
                inputs.text(*root).map_or(Scalar::Null, |text| Scalar::Text(text.into()))
            }
            Self::Read(root, keys) => {
                let value = find(inputs, *root, keys)?;
                match value.kind() {
                    Kind::Null => Scalar::Null,
                    Kind::Boolean => Scalar::Bool(value.text() == "true"),
                    Kind::Number => Scalar::Number(number::as_short(value.text())?),
                    Kind::String => Scalar::Text(value.as_str()?),
                    Kind::Array | Kind::Object => return None,
                }
            }
            _ => Scalar::Bool(self.holds(inputs)?),
        })
    }
}

fn find<'a>(inputs: &'a Inputs, root: Root, keys: &[String]) -> Option<Node<'a>> {
    keys.iter().try_fold(inputs.object(root), |object, key| object.get(key))
}

fn literal(node: &IdedExpr) -> Option<Scalar<'static>> {
    let Expr::Literal(literal) = &node.expr else { return None };
    Some(match literal {
        LiteralValue::Null => Scalar::Null,
        LiteralValue::Boolean(value) => Scalar::Bool(*value.inner()),
        LiteralValue::Int(value) => Scalar::Number(number::as_short(&value.inner().to_string())?),
        LiteralValue::Double(value) => Scalar::Number(number::as_short(&value.inner().to_string())?),
        LiteralValue::String(text) => Scalar::Text(text.inner().to_owned().into()),
        LiteralValue::UInt(_) | LiteralValue::Bytes(_) => return None,
    })
}
