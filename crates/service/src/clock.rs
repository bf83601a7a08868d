//! The wall clock, as clients see it.

use std::time::SystemTime;

use jiff::Timestamp;

pub fn now_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub(crate) fn date(timestamp: u64) -> String {
    Timestamp::from_second((timestamp / 1000) as i64).unwrap_or_default().to_string()
}
