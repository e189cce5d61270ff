//! The format `duration`, as ISO 8601 has it. The library's grammar is RFC 3339's, which refuses what Pydantic writes and
//! zod takes: a fraction of a second, as in `PT1.5S`, and a unit that is skipped, as in `P1Y2D`.

pub fn is_duration(text: &str) -> bool {
    let Some(text) = text.strip_prefix('P') else { return false };
    match text.split_once('T') {
        Some((date, time)) => (date.is_empty() || has_units(date, "YMD")) && has_units(time, "HMS"),
        None => has_units(text, "YMD") || has_units(text, "W"),
    }
}

/// Whether `text` is one or more numbers, each followed by one of `units`, in their order.
fn has_units(text: &str, units: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let rest = units.chars().fold(text, |rest, unit| {
        let most_parts = if unit == 'S' { 2 } else { 1 };
        let counted = rest.split_once(unit).filter(|(number, _)| number.splitn(most_parts, ['.', ',']).all(is_digits));
        counted.map_or(rest, |(_, after)| after)
    });
    !text.is_empty() && rest.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_come_in_order_and_only_seconds_have_a_fraction() {
        for text in ["P2W", "P1Y2D", "P1M", "PT1M", "PT1H5S", "PT1.5S", "PT0,5S", "P1Y2M3DT4H5M6S"] {
            assert!(is_duration(text), "{text}");
        }
        for text in
            ["", "P", "PT", "P1DT", "1D", "P1", "P1D2Y", "P1Y2W", "P1WT1H", "P1S", "P1.5D", "PT1.S", "PT1.2.3S", "P২D"]
        {
            assert!(!is_duration(text), "{text}");
        }
    }
}
