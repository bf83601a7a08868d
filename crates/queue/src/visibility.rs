//! Which messages can be received, and when the others can.
//!
//! The schedule is derived: `enlist` files a message by its history and the time alone, so a
//! restored partition files it in the same place.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::sequence_set::SequenceSet;
use crate::{
    Counts, Delivery, History, Millis, Partition, Receipt, Receive, Received, Refusal, Verdict,
    VisibilityChange, millis, outcome,
};

/// Amazon's quota, which also bounds the memory that consumers can make a queue use.
const MAX_IN_FLIGHT: u64 = 120_000;
const MAX_HIDDEN_SECONDS: u32 = 12 * 60 * 60;

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    visible: SequenceSet,
    /// Delayed and in-flight messages, by when they become visible.
    hidden: BTreeSet<(Millis, u64)>,
    in_flight: u64,
}

impl Schedule {
    pub(crate) fn counts(&self) -> Counts {
        let delayed = self.hidden.len() as u64 - self.in_flight;
        Counts { visible: self.visible.len(), in_flight: self.in_flight, delayed }
    }
}

impl Partition {
    /// How many messages receives could take, with `incoming` more sent and nothing else changed.
    pub fn deliverable(&self, incoming: u64) -> u64 {
        let room = MAX_IN_FLIGHT.saturating_sub(self.schedule.in_flight);
        room.min(self.schedule.visible.len() + incoming)
    }

    /// When the next delay or visibility timeout ends.
    pub fn next_release(&self) -> Option<Millis> {
        self.schedule.hidden.first().map(|&(at, _)| at)
    }

    /// Whether the message is still hidden for the receive that `receipt` came from.
    pub fn is_leased(&self, receipt: &Receipt) -> bool {
        let history = self.messages.history(receipt.sequence);
        history.is_some_and(|it| it.lease == receipt.lease && it.hidden_until >= self.now)
    }

    pub(crate) fn fruitless_receive(&self) -> Option<outcome::Kind> {
        if self.schedule.in_flight >= MAX_IN_FLIGHT {
            return Some(Refusal::TooManyInFlight.into());
        }
        (self.deliverable(0) == 0).then(|| outcome::Kind::Received(Received::default()))
    }

    pub(crate) fn receive(&mut self, receive: Receive, timestamp: u64) -> outcome::Kind {
        if let Some(outcome) = self.fruitless_receive() {
            return outcome;
        }
        self.last_lease += 1;
        let (now, lease) = (self.now, self.last_lease);
        let hidden_until = self.after(receive.visibility_seconds);
        let count = self.deliverable(0).min(receive.max_messages.into());
        // Chosen first, or a timeout of 0 would hand one message out several times.
        let chosen: Vec<u64> = self.schedule.visible.iter().take(count as usize).collect();
        let deliver = |sequence| {
            let history = self.reschedule(sequence, |history| {
                if history.receive_count == 0 {
                    history.first_received_timestamp = timestamp;
                }
                history.receive_count = history.receive_count.saturating_add(1);
                (history.received_at, history.lease) = (now, lease);
                history.hidden_until = hidden_until;
            });
            Delivery {
                receipt: Some(Receipt { sequence, lease, hidden_until }),
                receive_count: history.receive_count,
                first_received_timestamp: history.first_received_timestamp,
                payload: Bytes::new(),
            }
        };
        outcome::Kind::Received(Received { deliveries: chosen.into_iter().map(deliver).collect() })
    }

    pub(crate) fn change_visibility(&mut self, change: VisibilityChange) -> Verdict {
        let Receipt { sequence, .. } = change.receipt.expect("a change names its receipt");
        let received = self.messages.history(sequence).filter(|it| it.receive_count > 0);
        let Some(history) = received else { return Verdict::Gone };
        let hidden_until = self.after(change.visibility_seconds);
        if hidden_until > history.received_at + millis(MAX_HIDDEN_SECONDS) {
            return Verdict::BeyondVisibilityLimit;
        }
        self.reschedule(sequence, |history| history.hidden_until = hidden_until);
        Verdict::Applied
    }

    pub(crate) fn undo(&mut self, receipt: Receipt) -> Verdict {
        if self.messages.history(receipt.sequence).is_none_or(|it| it.lease != receipt.lease) {
            return Verdict::Gone;
        }
        self.reschedule(receipt.sequence, |history| {
            history.receive_count -= 1;
            history.lease = 0;
            // An earlier consumer may have changed the timeout since, and keeps what it was granted.
            if history.hidden_until == receipt.hidden_until {
                history.hidden_until = 0;
            }
        });
        Verdict::Applied
    }

    pub(crate) fn release_due_messages(&mut self) {
        while let Some(&(due, sequence)) = self.schedule.hidden.first()
            && due <= self.now
        {
            self.delist(sequence);
            self.enlist(sequence);
        }
    }

    pub(crate) fn enlist(&mut self, sequence: u64) {
        let history = self.messages.history(sequence).copied();
        if let Some(history) = history.filter(|it| it.hidden_until > self.now) {
            self.schedule.hidden.insert((history.hidden_until, sequence));
            self.schedule.in_flight += u64::from(history.receive_count > 0);
            return;
        }
        self.schedule.visible.insert(sequence);
        if history.is_some_and(|it| it.receive_count == 0) {
            self.messages.forget_history(sequence);
        }
    }

    pub(crate) fn delist(&mut self, sequence: u64) {
        if !self.schedule.visible.remove(sequence) {
            let history = self.messages.history(sequence).expect("a hidden message has a history");
            self.schedule.hidden.remove(&(history.hidden_until, sequence));
            self.schedule.in_flight -= u64::from(history.receive_count > 0);
        }
    }

    fn reschedule(&mut self, sequence: u64, change: impl FnOnce(&mut History)) -> History {
        self.delist(sequence);
        let history = self.messages.history_mut(sequence);
        change(history);
        let history = *history;
        self.enlist(sequence);
        history
    }
}
