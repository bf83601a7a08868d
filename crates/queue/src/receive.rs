//! Handing messages out, or dead-lettering those that were handed out too often.

use bytes::Bytes;

use crate::{Delivery, History, Partition, Receipt, Receive, Received, Refusal, outcome};

/// Amazon's quota, which also bounds the memory that consumers can make a queue use.
const MAX_IN_FLIGHT: u64 = 120_000;

impl Partition {
    /// About how many messages receives could take, with `incoming` more sent and nothing else
    /// changed. It is 0 exactly if they could take none. A FIFO group counts as one.
    pub fn deliverable(&self, incoming: u64) -> u64 {
        let ready =
            if self.is_fifo() { self.groups.waiting() } else { self.schedule.counts().visible };
        self.room_in_flight().min(ready + incoming)
    }

    pub(crate) fn fruitless_receive(&self, receive: &Receive) -> Option<outcome::Kind> {
        if receive.attempt.is_some_and(|attempt| self.knows_attempt(attempt)) {
            return None;
        }
        if self.room_in_flight() == 0 && !self.is_fifo() {
            return Some(Refusal::TooManyInFlight.into());
        }
        let finds_nothing = receive.only_repeat || self.deliverable(0) == 0;
        finds_nothing.then(|| outcome::Kind::Received(Received::default()))
    }

    pub(crate) fn receive(&mut self, receive: Receive, timestamp: u64) -> outcome::Kind {
        if let Some(outcome) =
            self.fruitless_receive(&receive).or_else(|| self.repeat_attempt(&receive))
        {
            return outcome;
        }
        self.last_lease += 1;
        let hidden_until = self.after(receive.visibility_seconds);
        let wanted = self.room_in_flight().min(receive.max_messages.into()) as usize;
        let mut received = Received::default();
        while received.deliveries.len() < wanted
            && let Some((group, first)) = self.groups.front()
        {
            let mut next = Some(first);
            while let Some(sequence) = next.filter(|_| received.deliveries.len() < wanted) {
                next = self.groups.successor(group, sequence).filter(|&it| self.is_visible(it));
                match self.dead_letter_if_spent(sequence) {
                    Some(serial) => received.dead_lettered_through = serial,
                    None => {
                        received.deliveries.push(self.deliver(sequence, hidden_until, timestamp))
                    }
                }
            }
            self.groups.send_to_back(group);
        }

        let receipts = || received.deliveries.iter().filter_map(|delivery| delivery.receipt);
        if receive.visibility_seconds == 0 {
            for Receipt { sequence, .. } in receipts() {
                self.reschedule(sequence, |history| history.hidden_until = hidden_until);
            }
        }
        if let Some(attempt) = receive.attempt {
            self.remember_attempt(attempt, receipts().collect());
        }
        outcome::Kind::Received(received)
    }

    fn deliver(&mut self, sequence: u64, hidden_until: u64, timestamp: u64) -> Delivery {
        let (now, lease) = (self.now, self.last_lease);
        let history = self.reschedule(sequence, |history| {
            if history.receive_count == 0 {
                history.first_received_timestamp = timestamp;
            }
            history.receive_count = history.receive_count.saturating_add(1);
            (history.received_at, history.lease, history.visibility_changed) = (now, lease, false);
            // Hidden at least until this receive is complete, or it could take the message twice.
            history.hidden_until = hidden_until.max(now + 1);
        });
        history.delivery(Receipt { sequence, lease, hidden_until })
    }

    fn room_in_flight(&self) -> u64 {
        MAX_IN_FLIGHT.saturating_sub(self.schedule.counts().in_flight)
    }
}

impl History {
    pub(crate) fn delivery(&self, receipt: Receipt) -> Delivery {
        Delivery {
            receipt: Some(receipt),
            receive_count: self.receive_count,
            first_received_timestamp: self.first_received_timestamp,
            payload: Bytes::new(),
        }
    }
}
