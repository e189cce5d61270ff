//! A number's exact value, however it was written.

use std::fmt::{self, Display, Formatter};

use super::Node;

/// The value is `0.DIGITS` times ten to the power of `point`.
pub struct Decimal {
    is_negative: bool,
    /// Without zeros at either end, and so empty for zero.
    digits: String,
    point: i64,
}

impl Decimal {
    /// `None` if the exponent does not fit in 64 bits.
    pub fn of(number: Node) -> Option<Self> {
        let (mantissa, exponent) = number.text().split_once(['e', 'E']).unwrap_or((number.text(), "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = [whole, fraction].concat();
        let digits = written.trim_start_matches(['-', '0']);
        if digits.is_empty() {
            return Some(Self { is_negative: false, digits: String::new(), point: 1 });
        }
        let point = exponent.parse::<i64>().ok()?.checked_add(digits.len() as i64 - fraction.len() as i64)?;
        Some(Self { is_negative: whole.starts_with('-'), digits: digits.trim_end_matches('0').to_owned(), point })
    }

    /// Without an exponent, such as `42` for `4.20e1`. `None` if that would take over `max_digits`.
    pub fn plain(&self, max_digits: usize) -> Option<String> {
        let point = isize::try_from(self.point).ok().filter(|point| point.unsigned_abs() <= max_digits)?;
        // Not a width in `format!`, which panics above 65,535.
        let zeros = |count: isize| "0".repeat(count.max(0).unsigned_abs());
        let mut text = zeros(1 - point) + &self.digits + &zeros(point.max(0) - self.digits.len() as isize);
        let whole_digits = point.max(1).unsigned_abs();
        if text.len() > max_digits {
            return None;
        }
        if text.len() > whole_digits {
            text.insert(whole_digits, '.');
        }
        Some(if self.is_negative { format!("-{text}") } else { text })
    }
}

/// In scientific notation, which is the same for equal values. A precision cuts the digits after the point.
impl Display for Decimal {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let (first, rest) = self.digits.split_at_checked(1).unwrap_or(("0", ""));
        let rest = formatter.precision().and_then(|digits| rest.get(..digits)).unwrap_or(rest);
        let (sign, point) = (if self.is_negative { "-" } else { "" }, if rest.is_empty() { "" } else { "." });
        write!(formatter, "{sign}{first}{point}{rest}e{}", i128::from(self.point) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::json::Document;

    #[test]
    fn a_value_is_written_without_rounding() {
        let of = |text: &str| Decimal::of(Document::parse(text.as_bytes()).unwrap().root());
        for (text, plain, scientific) in [
            ("42.0", Some("42"), "4.2e1"),
            ("-4.2E+1", Some("-42"), "-4.2e1"),
            ("0.042e3", Some("42"), "4.2e1"),
            ("4200e-2", Some("42"), "4.2e1"),
            ("-0.0e99999999999999999999", Some("0"), "0e0"),
            ("12.50", Some("12.5"), "1.25e1"),
            ("5e-1", Some("0.5"), "5e-1"),
            ("-0.0050", Some("-0.005"), "-5e-3"),
            ("1e19", Some("10000000000000000000"), "1e19"),
            ("9007199254740993.000", Some("9007199254740993"), "9.007199254740993e15"),
            ("1e20", None, "1e20"),
            ("1e-20", None, "1e-20"),
        ] {
            let value = of(text).unwrap();
            assert_eq!((value.plain(20).as_deref(), &*value.to_string()), (plain, scientific), "{text}");
        }
        assert_eq!(of("1e70000").unwrap().plain(70_001), Some(format!("1{}", "0".repeat(70_000))));
        assert!(of("1e9223372036854775807").is_none() && of("1e99999999999999999999").is_none());
    }
}
