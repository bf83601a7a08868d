//! Number attributes. They are worked on as text, since a float would lose digits.

const MAX_PRECISION: usize = 38;
const MIN_MAGNITUDE: i64 = -128;
const MAX_MAGNITUDE: i64 = 126;

/// The number as plain decimal text with no needless zeros, if it is a number in range.
pub(crate) fn normalize(number: &str) -> Option<String> {
    let sign = if number.starts_with('-') { "-" } else { "" };
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = [whole, fraction].concat();
    if all_digits.is_empty() || !all_digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let from_first = all_digits.trim_start_matches('0');
    let digits = from_first.trim_end_matches('0');
    if digits.is_empty() {
        return Some("0".to_owned());
    }

    // The power of ten of the first digit.
    let magnitude = from_first.len() as i64 - fraction.len() as i64 - 1 + i64::from(exponent);
    let in_range = (MIN_MAGNITUDE..MAX_MAGNITUDE).contains(&magnitude)
        || (magnitude == MAX_MAGNITUDE && digits == "1");
    if !in_range || digits.len() > MAX_PRECISION {
        return None;
    }
    let places = magnitude.unsigned_abs() as usize;
    Some(if magnitude < 0 {
        format!("{sign}0.{}{digits}", "0".repeat(places - 1))
    } else if digits.len() <= places + 1 {
        format!("{sign}{digits}{}", "0".repeat(places + 1 - digits.len()))
    } else {
        let (whole, fraction) = digits.split_at(places + 1);
        format!("{sign}{whole}.{fraction}")
    })
}

#[cfg(test)]
mod tests {
    use super::normalize;

    #[test]
    fn numbers_become_plain_decimals() {
        for (sent, stored) in [
            ("007.50", "7.5"),
            ("100", "100"),
            ("1e3", "1000"),
            ("+12.345E+1", "123.45"),
            ("-1.5E-3", "-0.0015"),
            (".5", "0.5"),
            ("5.", "5"),
            ("-0.00e9", "0"),
            (&"9".repeat(38), &"9".repeat(38)),
            ("1e126", &format!("1{}", "0".repeat(126))),
            ("10e-129", &format!("0.{}1", "0".repeat(127))),
        ] {
            assert_eq!(normalize(sent).as_deref(), Some(stored), "{sent}");
        }
    }

    #[test]
    fn what_is_no_number_or_out_of_range_is_refused() {
        let malformed = ["", "-", ".", "e1", "1e", " 1", "1 ", "--1", "1.2.3", "NaN", "0x1", "١"];
        let out_of_range = [&*"1".repeat(39), "1.1e126", "9e-129", "1e2147483647", "1e99999999999"];
        for sent in malformed.into_iter().chain(out_of_range) {
            assert_eq!(normalize(sent), None, "{sent}");
        }
    }
}
