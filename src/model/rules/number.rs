//! Numbers as a person expects them: `100` equals `100.0`, `0.1 + 0.2` is `0.3`, and `7 / 2` is `3.5`.
//!
//! Each value has one form, so the crate's own equality is right for all of them. A whole number that fits is an `int`.
//! A fraction of up to 15 digits is a `double`, which stands for its shortest decimal. Any other is a [`Long`].

use std::any::Any;
use std::cmp::Ordering;

use bigdecimal::{BigDecimal, ToPrimitive, Zero};
use cel::ExecutionError;
use cel::common::types::{CelDouble, CelInt, Kind, Type};
use cel::common::value::{StaticVal, Val};

use super::meter;

/// A number past either limit cannot be evaluated, since working with it could take any time.
const MAX_DIGITS: usize = 400;
const MAX_EXPONENT: u64 = 1000;
/// Decimals of this many digits all become different doubles, down to this power of ten.
const DOUBLE_DIGITS: usize = 15;
const DOUBLE_EXPONENT: i64 = 300;
const DECIMAL_STEPS: usize = 20;
/// A quotient that does not end is worked out to 100 digits.
const DIVISION_STEPS: usize = 1000;

pub const LONG_TYPE: Type = Type::simple_type(Kind::Opaque, "decimal");

#[derive(Clone, Debug)]
struct Long(BigDecimal);

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

type Number = Result<Box<dyn Val>, ExecutionError>;

pub fn is_number(value: &dyn Val) -> bool {
    matches!(value.get_type().kind(), Kind::Int | Kind::Double) || is_long(value)
}

pub fn is_long(value: &dyn Val) -> bool {
    value.downcast_ref::<Long>().is_some()
}

/// `text` is a number as JSON writes them.
pub fn parse(text: &str) -> Number {
    if text.len() > MAX_DIGITS {
        return Err(out_of_range());
    }
    if let Ok(whole) = text.parse::<i64>() {
        return Ok(Box::new(CelInt::from(whole)));
    }
    match as_short(text) {
        Some(value) if value.fract() == 0.0 => Ok(Box::new(CelInt::from(value as i64))),
        Some(value) => Ok(Box::new(CelDouble::from(value))),
        None => in_its_form(text.parse().map_err(|_| out_of_range())?),
    }
}

/// `None` unless the number is so short that no other such number becomes the same double.
pub fn as_short(text: &str) -> Option<f64> {
    let is_short = text.len() <= DOUBLE_DIGITS && !text.bytes().any(|byte| matches!(byte, b'e' | b'E'));
    is_short.then(|| text.parse().ok()).flatten()
}

/// Without an exponent.
pub fn to_text(value: &dyn Val) -> Result<String, ExecutionError> {
    Ok(decimal(value)?.to_plain_string())
}

pub fn compare(left: &dyn Val, right: &dyn Val) -> Result<Ordering, ExecutionError> {
    Ok(decimal(left)?.cmp(&decimal(right)?))
}

pub fn negate(value: &dyn Val) -> Number {
    Arithmetic::Subtract.apply(&CelInt::from(0), value)
}

pub fn truncate(value: &dyn Val) -> Number {
    in_its_form(decimal(value)?.with_scale(0))
}

impl Arithmetic {
    pub fn apply(self, left: &dyn Val, right: &dyn Val) -> Number {
        let whole = |value: &dyn Val| value.downcast_ref::<CelInt>().map(|value| *value.inner());
        if let Some(result) = whole(left).zip(whole(right)).and_then(|(left, right)| self.of_integers(left, right)) {
            return Ok(Box::new(CelInt::from(result)));
        }
        let (left, right) = (decimal(left)?, decimal(right)?);
        in_its_form(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide | Self::Remainder if right.is_zero() => return Err(out_of_range()),
            Self::Divide => meter::charge(DIVISION_STEPS).map(|()| left / right)?,
            Self::Remainder => left % right,
        })
    }

    /// `None` if the result is no `int`.
    fn of_integers(self, left: i64, right: i64) -> Option<i64> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right).filter(|quotient| quotient * right == left),
            Self::Remainder => left.checked_rem(right),
        }
    }
}

fn decimal(value: &dyn Val) -> Result<BigDecimal, ExecutionError> {
    let decimal = match (value.downcast_ref::<CelInt>(), value.downcast_ref::<CelDouble>()) {
        (Some(whole), _) => Some(BigDecimal::from(*whole.inner())),
        (_, Some(double)) => format!("{:e}", double.inner()).parse().ok(),
        _ => value.downcast_ref::<Long>().map(|long| long.0.clone()),
    };
    paid_for(decimal.ok_or_else(out_of_range)?)
}

fn in_its_form(value: BigDecimal) -> Number {
    let value = paid_for(value)?.normalized();
    let decimal_places = value.fractional_digit_count();
    if let Some(whole) = (decimal_places <= 0).then(|| value.to_i64()).flatten() {
        return Ok(Box::new(CelInt::from(whole)));
    }
    if (1..=DOUBLE_EXPONENT).contains(&decimal_places) && value.digits() <= DOUBLE_DIGITS as u64 {
        // Parsing rounds correctly, which the library's own conversion does not promise.
        return Ok(Box::new(CelDouble::from(
            value.to_scientific_notation().parse::<f64>().map_err(|_| out_of_range())?,
        )));
    }
    Ok(Box::new(Long(value)))
}

fn paid_for(value: BigDecimal) -> Result<BigDecimal, ExecutionError> {
    let (digits, exponent) = (value.digits() as usize, value.fractional_digit_count().unsigned_abs());
    meter::charge(DECIMAL_STEPS + digits + exponent.min(MAX_EXPONENT) as usize)?;
    if digits > MAX_DIGITS || exponent > MAX_EXPONENT { Err(out_of_range()) } else { Ok(value) }
}

fn out_of_range() -> ExecutionError {
    ExecutionError::function_error("number", "out of range")
}

impl Val for Long {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: Type = LONG_TYPE;
        &TYPE
    }

    /// Both are normalised, so this needs no scaling, which could be slow.
    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| self.0.as_bigint_and_scale() == other.0.as_bigint_and_scale())
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Long {}
