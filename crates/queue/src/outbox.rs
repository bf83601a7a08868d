//! Moves between partitions, which lose and double nothing.
//!
//! A message on its way out stays stored here, outside the queue, with a serial and a fixed target.
//! A mover offers the items to their target in order of serial, and the target skips the serials
//! that it has taken. Only then is an item settled.

use crate::outgoing::Cause;
use crate::{Accept, Arrival, DONE, History, Outgoing, Partition, Refusal, Settle, outcome};

/// What a mover offers, less the payload and origin that it fills in.
#[derive(Debug)]
pub struct OutboxItem {
    pub sequence: u64,
    /// `None` for a dead letter.
    pub cause: Option<Cause>,
    pub arrival: Arrival,
}

impl Partition {
    /// The partitions that items wait for.
    pub fn outbox_targets(&self) -> impl Iterator<Item = u64> {
        let first_from = |target| self.outbox.range((target, 0)..).next().map(|(key, _)| key.0);
        std::iter::successors(first_from(0), move |target| first_from(target + 1))
    }

    pub fn outgoing(&self) -> u64 {
        self.outbox.len() as u64
    }

    /// Whether every item up to `serial` is settled.
    pub fn has_settled(&self, serial: u64) -> bool {
        self.outbox_targets()
            .all(|target| self.outbox.range((target, 0)..=(target, serial)).next().is_none())
    }

    /// The items that wait for `target`, in order.
    pub fn outbox(&self, target: u64) -> impl Iterator<Item = OutboxItem> {
        self.outbox.range((target, 0)..=(target, u64::MAX)).map(|(&(_, serial), &sequence)| {
            let history = self.messages.history(sequence).expect("an item has a history");
            let cause = history.outgoing.expect("an item is outgoing").cause;
            let mut arrival =
                Arrival { serial, group: self.messages.group(sequence), ..Arrival::default() };
            if cause.is_none() {
                arrival.receive_count = history.receive_count;
                arrival.first_received_timestamp = history.first_received_timestamp;
                // A FIFO message's retention starts again.
                let retained_from =
                    history.retained_from.unwrap_or(self.messages.sent_at(sequence));
                arrival.retained_from = Some(retained_from).filter(|_| !self.is_fifo());
            }
            OutboxItem { sequence, cause, arrival }
        })
    }

    /// Returns the item's serial if the message has had all its receives.
    pub(crate) fn dead_letter_if_spent(&mut self, sequence: u64) -> Option<u64> {
        let dead_letter = self.settings.dead_letter.as_ref()?;
        let history = self.messages.history(sequence)?;
        // Each queue delivers it once at least, or a cycle of queues would pass it round unseen.
        if history.receive_count < dead_letter.max_receive_count.max(history.receives_elsewhere + 1)
        {
            return None;
        }
        let target =
            dead_letter.route.as_ref()?.partition_for(self.messages.group(sequence), sequence);
        Some(self.move_to_outbox(sequence, target, None))
    }

    pub(crate) fn move_to_outbox(
        &mut self,
        sequence: u64,
        target: u64,
        cause: Option<Cause>,
    ) -> u64 {
        self.leave(sequence);
        self.last_outbox_serial += 1;
        let serial = self.last_outbox_serial;
        self.messages.history_mut(sequence).outgoing = Some(Outgoing { serial, target, cause });
        self.outbox.insert((target, serial), sequence);
        serial
    }

    pub(crate) fn accept(&mut self, Accept { source, arrivals }: Accept) -> outcome::Kind {
        for arrival in arrivals {
            let taken = self.accepted.entry(source).or_default();
            if arrival.serial > *taken {
                *taken = arrival.serial;
                let history = History {
                    receive_count: arrival.receive_count,
                    receives_elsewhere: arrival.receive_count,
                    first_received_timestamp: arrival.first_received_timestamp,
                    retained_from: arrival.retained_from,
                    origin: arrival.origin,
                    ..self.delay(arrival.delay_seconds)
                };
                self.add(arrival.payload, arrival.group, history);
            }
        }
        // A dead letter may be too old for its new queue already.
        self.expire_old_messages();
        DONE
    }

    pub(crate) fn settle(&mut self, settle: Settle) -> outcome::Kind {
        if self.is_held() {
            return Refusal::Held.into();
        }
        let Settle { target, through_serial, give_back } = settle;
        let settled = self.outbox.extract_if((target, 0)..=(target, through_serial), |_, _| true);
        for (_, sequence) in settled.collect::<Vec<_>>() {
            let outgoing = self.messages.history_mut(sequence).outgoing.take();
            let cause = outgoing.expect("an item is outgoing").cause;
            if let Some(Cause::MoveTask(task)) = cause {
                self.note_settled(task, give_back);
            }
            // Nobody receives from a topic, so a copy goes with the queue that it was for.
            if give_back && !matches!(cause, Some(Cause::Published(_))) {
                self.enter(sequence);
            } else {
                self.messages.remove(sequence);
            }
        }
        self.expire_old_messages();
        DONE
    }
}
