//! Numbers and times, as people read them.

use ferryq_service::now_millis;
use jiff::Timestamp;
use maud::{Markup, html};

pub(crate) fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// As in "1 message" and "2 messages".
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// In its two largest units.
pub(crate) fn duration(seconds: u64) -> String {
    let both = |large: u64, large_unit, small: u64, small_unit| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match seconds {
        ..60 => format!("{seconds} s"),
        60..3600 => both(seconds / 60, "min", seconds % 60, "s"),
        3600..86_400 => both(seconds / 3600, "h", seconds / 60 % 60, "min"),
        _ => both(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

pub(crate) fn bytes(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or_default().min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}

pub(crate) fn date(millis: u64) -> String {
    let time = Timestamp::from_millisecond(millis as i64).unwrap_or_default();
    time.strftime("%F %T UTC").to_string()
}

pub(crate) fn ago(millis: u64) -> Markup {
    html! { span title=(date(millis)) { (duration(now_millis().saturating_sub(millis) / 1000)) " ago" } }
}

pub(crate) fn name_in(arn: &str) -> &str {
    arn.rsplit(':').next().unwrap_or(arn)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_well() {
        assert_eq!([0, 999, 1000, 1_002_003].map(count), ["0", "999", "1,000", "1,002,003"]);
        assert_eq!([59, 60, 3661, 90_000].map(duration), ["59 s", "1 min", "1 h 1 min", "1 d 1 h"]);
        assert_eq!([0, 1023, 1536, 1 << 30].map(bytes), ["0 B", "1023 B", "1.5 KiB", "1.0 GiB"]);
        assert_eq!(date(86_400_999), "1970-01-02 00:00:00 UTC");
    }
}
