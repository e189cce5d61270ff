//! The functions that a rule may call, and those that stand in for its operators.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use cel::common::ast::operators;
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelList, CelString, CelType, DOUBLE_TYPE, DYN_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};
use regex_automata::meta::Regex;

use super::meter;
use super::number::{self, Arithmetic};
use super::pattern::Pattern;
use crate::base::json::{Kind, Raw};

/// No rule can spell these names.
pub const MATCHES: &str = "@matches";
/// Each of these gives its operand back, once it is paid for.
pub const PAID: &str = "@paid";
const PAID_PER_BYTE: &str = "@paid_per_byte";
const WHOLE_DURATION: &str = "@whole_duration";

/// The crate's own, each with the function that its first operand has to go through. Left out are those whose result
/// or time can be the product of two operands' sizes, such as `replace`, `join` and `indexOf`.
const ALLOWED: [(&[&str], Option<&str>); 5] = [
    (&["size", "contains", "startsWith", "endsWith", "dyn", "bool", "int"], None),
    (
        &[
            "getFullYear",
            "getMonth",
            "getDate",
            "getDayOfMonth",
            "getDayOfWeek",
            "getDayOfYear",
            "getHours",
            "getMinutes",
            "getSeconds",
            "getMilliseconds",
        ],
        None,
    ),
    (&["string", "bytes", "lowerAscii", "upperAscii", "trim"], Some(PAID)),
    (&["split", "substring", "timestamp"], Some(PAID_PER_BYTE)),
    (&["duration"], Some(WHOLE_DURATION)),
];

/// The crate's operator or function, the name of ours that replaces it, and how many operands that takes.
const REPLACED: [(&str, &str, usize, Function); 13] = [
    (operators::LESS, "@less", 2, |operands| compare(&operands, Ordering::is_lt)),
    (operators::LESS_EQUALS, "@at_most", 2, |operands| compare(&operands, Ordering::is_le)),
    (operators::GREATER, "@greater", 2, |operands| compare(&operands, Ordering::is_gt)),
    (operators::GREATER_EQUALS, "@at_least", 2, |operands| compare(&operands, Ordering::is_ge)),
    (operators::ADD, "@add", 2, |operands| calculate(&operands, Arithmetic::Add)),
    (operators::SUBSTRACT, "@subtract", 2, |operands| calculate(&operands, Arithmetic::Subtract)),
    (operators::MULTIPLY, "@multiply", 2, |operands| calculate(&operands, Arithmetic::Multiply)),
    (operators::DIVIDE, "@divide", 2, |operands| calculate(&operands, Arithmetic::Divide)),
    (operators::MODULO, "@remainder", 2, |operands| calculate(&operands, Arithmetic::Remainder)),
    (operators::NEGATE, "@negate", 1, |operands| number::negate(&*operands[0]).map(CowVal::Owned)),
    (operators::IN, "@is_in", 2, is_in),
    ("double", "@double", 1, to_number),
    ("type", "@type", 1, type_of),
];

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::default().with_optional_support(false).with_stdlib();
    env.add_extension(cel::extensions::strings).expect("it has names of its own");
    let own: [(&str, usize, Function); 4] = [
        (WHOLE_DURATION, 1, whole_duration),
        (MATCHES, 2, matches),
        (PAID, 1, |mut operands| meter::charge_value(&*operands[0]).map(|()| operands.remove(0))),
        (PAID_PER_BYTE, 1, |mut operands| {
            meter::charge(meter::byte_count(&*operands[0]) * 2).map(|()| operands.remove(0))
        }),
    ];
    for (name, count, function) in
        REPLACED.map(|(_, name, count, function)| (name, count, function)).into_iter().chain(own)
    {
        env.add_overload(name, name, Vec::from_iter((0..count).map(|_| DYN_TYPE)), function)
            .expect("each name is given once");
    }
    let truncate: Function = |operands| number::truncate(&*operands[0]).map(CowVal::Owned);
    env.add_overload("int", "decimal_to_int", vec![number::LONG_TYPE], truncate).expect("the type is ours");
    let to_text: Function = |operands| number::to_text(&*operands[0]).map(|text| CowVal::owned(CelString::from(text)));
    env.add_overload("string", "decimal_to_string", vec![number::LONG_TYPE], to_text).expect("the type is ours");
    Arc::new(env)
});

pub enum Callee {
    Ours(&'static str),
    /// With the function that its first operand has to go through.
    TheCrates(Option<&'static str>),
}

/// What a call with this many operands, its target included, comes to. The error continues "a function that".
pub fn callee(name: &str, has_target: bool, count: usize) -> Result<Callee, &'static str> {
    const MISUSED: &str = "is not called like that";
    if let Some(&(_, ours, wanted, _)) = REPLACED.iter().find(|(replaced, ..)| *replaced == name) {
        return if count == wanted && !has_target { Ok(Callee::Ours(ours)) } else { Err(MISUSED) };
    }
    let (_, payment) = ALLOWED.iter().find(|(names, _)| names.contains(&name)).ok_or("rules do not have")?;
    let mut overloads = ENV.function(name).into_iter().flat_map(|function| function.overloads());
    let fits = overloads.any(|form| form.is_member_function() == has_target && form.arg_types().len() == count);
    if fits { Ok(Callee::TheCrates(*payment)) } else { Err(MISUSED) }
}

type Computed<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

fn compare<'b, 'v>(operands: &[CowVal<'b, 'v>], holds: fn(Ordering) -> bool) -> Computed<'b, 'v> {
    let (left, right) = (&*operands[0], &*operands[1]);
    let ordering = match number::is_long(left) || number::is_long(right) {
        true => number::compare(left, right),
        false => left.as_comparer().ok_or_else(unsuitable)?.compare(right),
    };
    ordering.map(|ordering| boolean(holds(ordering)))
}

fn calculate<'b, 'v>(operands: &[CowVal<'b, 'v>], arithmetic: Arithmetic) -> Computed<'b, 'v> {
    let (left, right) = (&*operands[0], &*operands[1]);
    let result = match arithmetic {
        _ if number::is_number(left) => return arithmetic.apply(left, right).map(CowVal::Owned),
        Arithmetic::Add => {
            [left, right].into_iter().try_for_each(meter::charge_value)?;
            left.as_adder().ok_or_else(unsuitable)?.add(right)?
        }
        Arithmetic::Subtract => left.as_subtractor().ok_or_else(unsuitable)?.sub(right)?,
        Arithmetic::Multiply | Arithmetic::Divide | Arithmetic::Remainder => return Err(unsuitable()),
    };
    Ok(CowVal::Owned(result.into_owned()))
}

/// The crate's `double` would round, and would take `"NaN"`, which is neither above a limit nor below it.
fn to_number<'b, 'v>(mut operands: Vec<CowVal<'b, 'v>>) -> Computed<'b, 'v> {
    match operands[0].downcast_ref::<CelString>() {
        Some(text) => {
            meter::charge(text.inner().len() / 4)?;
            let value = Raw::parse(text.inner()).ok().filter(|value| value.document().root().kind() == Kind::Number);
            number::parse(value.ok_or_else(unsuitable)?.text()).map(CowVal::Owned)
        }
        None if number::is_number(&*operands[0]) => Ok(operands.remove(0)),
        None => Err(unsuitable()),
    }
}

fn type_of<'b, 'v>(operands: Vec<CowVal<'b, 'v>>) -> Computed<'b, 'v> {
    let (value, double) = (&*operands[0], DOUBLE_TYPE);
    Ok(CowVal::owned(CelType::from(if number::is_long(value) { &double } else { value.get_type() })))
}

/// The crate copies the wanted value for each item of another type that it compares it with.
fn is_in<'b, 'v>(operands: Vec<CowVal<'b, 'v>>) -> Computed<'b, 'v> {
    let (wanted, container) = (&*operands[0], &*operands[1]);
    let items = container.downcast_ref::<CelList>().map_or(0, |list| list.inner().len());
    (0..items).try_for_each(|_| meter::charge_value(wanted))?;
    container.as_container().ok_or_else(unsuitable)?.contains(wanted).map(boolean)
}

/// The crate's `duration` ignores whatever follows the part that it understands, and so reads `"1s 5h"` as a second.
fn whole_duration<'b, 'v>(mut operands: Vec<CowVal<'b, 'v>>) -> Computed<'b, 'v> {
    static FORM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^-?(0|([0-9]*\.?[0-9]+(ns|us|ms|s|m|h))+)$").expect("it is a pattern"));
    meter::charge(meter::byte_count(&*operands[0]) * 2)?;
    let is_whole = operands[0].downcast_ref::<CelString>().is_none_or(|text| FORM.is_match(text.inner()));
    if is_whole { Ok(operands.remove(0)) } else { Err(unsuitable()) }
}

fn matches<'b, 'v>(operands: Vec<CowVal<'b, 'v>>) -> Computed<'b, 'v> {
    let (text, pattern) = (operands[0].downcast_ref::<CelString>(), operands[1].downcast_ref::<Pattern>());
    let (text, pattern) = text.zip(pattern).ok_or_else(unsuitable)?;
    pattern.is_match(text.inner()).map(boolean)
}

fn boolean<'b, 'v>(value: bool) -> CowVal<'b, 'v> {
    CowVal::Borrowed(if value { &CelBool::TRUE } else { &CelBool::FALSE })
}

fn unsuitable() -> ExecutionError {
    ExecutionError::function_error("operator", "unsuitable operand")
}
