//! Limits that a queue's settings share with the actions on its messages.

use std::ops::RangeInclusive;

pub(crate) const DELAY_SECONDS: RangeInclusive<u32> = 0..=900;
pub(crate) const VISIBILITY_SECONDS: RangeInclusive<u32> = 0..=43_200;
pub(crate) const WAIT_SECONDS: RangeInclusive<u32> = 0..=20;
/// Of one message, and of all in a batch.
pub(crate) const MAX_MESSAGE_BYTES: u32 = 1 << 20;
pub(crate) const MAX_PARTITIONS: u32 = 64;
