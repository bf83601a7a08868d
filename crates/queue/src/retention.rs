//! The two ways a message leaves without being deleted: by age, and by purge.

use crate::visibility::Schedule;
use crate::{Done, Millis, Partition, Refusal, millis, outcome};

const SECONDS_BETWEEN_PURGES: u32 = 60;

impl Partition {
    /// When the oldest message outlives the retention period.
    pub fn next_expiry(&self) -> Option<Millis> {
        self.first_to_expire().map(|(at, _)| at)
    }

    pub(crate) fn expire_old_messages(&mut self) {
        while let Some((expires_at, sequence)) = self.first_to_expire()
            && expires_at <= self.now
        {
            self.remove(sequence);
        }
    }

    pub(crate) fn purge(&mut self) -> outcome::Kind {
        if self.purged_at.is_some_and(|at| self.now < at + millis(SECONDS_BETWEEN_PURGES)) {
            return Refusal::PurgeInProgress.into();
        }
        self.purged_at = Some(self.now);
        self.messages.clear();
        self.schedule = Schedule::default();
        outcome::Kind::Done(Done {})
    }

    fn first_to_expire(&self) -> Option<(Millis, u64)> {
        // Without settings the period is unknown, not zero.
        let (sequence, sent_at) = self.messages.oldest().filter(|_| self.settings.version > 0)?;
        Some((sent_at + millis(self.settings.retention_seconds), sequence))
    }
}
