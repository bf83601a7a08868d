//! A FIFO receive that names an attempt can be repeated for five minutes, with the same result.

use crate::window::Entry;
use crate::{AttemptRecord, Key, Millis, Partition, Receipt, Receive, Received, Refusal, outcome};

impl Entry for AttemptRecord {
    fn key(&self) -> Key {
        self.key.unwrap_or_default()
    }

    fn time(&self) -> Millis {
        self.received_at
    }
}

impl Partition {
    pub(crate) fn knows_attempt(&self, attempt: Key) -> bool {
        self.attempts.get(attempt).is_some_and(|record| !record.sequences.is_empty())
    }

    /// A receive that found nothing is not remembered.
    pub(crate) fn remember_attempt(&mut self, attempt: Key, receipts: Vec<Receipt>) {
        if let Some(&Receipt { lease, hidden_until, .. }) = receipts.first() {
            self.attempts.push(AttemptRecord {
                key: Some(attempt),
                received_at: self.now,
                lease,
                hidden_until,
                sequences: receipts.iter().map(|receipt| receipt.sequence).collect(),
                was_repeated: false,
            });
        }
    }

    /// `None` unless the receive repeats an attempt.
    pub(crate) fn repeat_attempt(&mut self, receive: &Receive) -> Option<outcome::Kind> {
        let attempt = receive.attempt.filter(|&attempt| self.knows_attempt(attempt))?;
        let AttemptRecord { lease, hidden_until, sequences, .. } =
            self.attempts.get(attempt)?.clone();
        if !sequences.iter().all(|&sequence| self.is_untouched(sequence, lease)) {
            return Some(Refusal::AttemptNotRepeatable.into());
        }
        self.attempt_with(lease)?.was_repeated = true;
        let restarted = self.after(receive.visibility_seconds);
        let deliveries = sequences.into_iter().map(|sequence| {
            let history = self.reschedule(sequence, |history| history.hidden_until = restarted);
            history.delivery(Receipt { sequence, lease, hidden_until })
        });
        Some(outcome::Kind::Received(Received {
            deliveries: deliveries.collect(),
            ..Received::default()
        }))
    }

    /// Lets the attempt of an undone receive start afresh. False if a repeat has already taken its
    /// messages to the client, so that the receive must stand.
    pub(crate) fn withdraw_attempt(&mut self, lease: u64) -> bool {
        self.attempt_with(lease).is_none_or(|record| {
            if !record.was_repeated {
                record.sequences.clear();
            }
            !record.was_repeated
        })
    }

    fn attempt_with(&mut self, lease: u64) -> Option<&mut AttemptRecord> {
        self.attempts.find_mut(|record| record.lease.cmp(&lease))
    }
}
