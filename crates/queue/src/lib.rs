//! The rules of one queue partition, as every replica applies them.
//!
//! Invariant: a stored message is in exactly one of delayed, visible or in flight. Only
//! [`Partition::advance`], [`Partition::configure`] and [`Partition::apply`] move it, and they are
//! told the time, so replicas with the same log hold the same queue.

mod checkpoint;
mod messages;
mod retention;
mod sequence_set;
mod visibility;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/ferryq.queue.rs"));
}

use bytes::Bytes;

pub use checkpoint::Checkpoint;
use messages::Messages;
pub use proto::*;
use visibility::Schedule;

/// Cluster time.
pub type Millis = u64;

#[derive(Debug, Default)]
pub struct Partition {
    /// Version 0 until a leader has written the first.
    settings: Settings,
    now: Millis,
    next_sequence: u64,
    last_lease: u64,
    purged_at: Option<Millis>,
    messages: Messages,
    schedule: Schedule,
}

impl Partition {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Call this before `advance`, so that a longer retention saves what it can.
    pub fn configure(&mut self, settings: Settings) {
        if settings.version > self.settings.version {
            self.settings = settings;
        }
    }

    /// Does whatever has fallen due. Time never runs backwards, whatever a new leader's clock says.
    pub fn advance(&mut self, now: Millis) {
        self.now = self.now.max(now);
        self.expire_old_messages();
        self.release_due_messages();
    }

    /// `timestamp` is the wall clock, which clients see and which decides nothing.
    pub fn apply(&mut self, command: command::Kind, timestamp: u64) -> outcome::Kind {
        use command::Kind;

        match command {
            Kind::Send(send) => self.send(send),
            Kind::Receive(receive) => self.receive(receive, timestamp),
            Kind::Delete(delete) => verdicts(delete.receipts, |receipt| self.delete(receipt)),
            Kind::ChangeVisibility(ChangeVisibility { changes }) => {
                verdicts(changes, |change| self.change_visibility(change))
            }
            Kind::UndoReceive(undo) => verdicts(undo.receipts, |receipt| self.undo(receipt)),
            Kind::Purge(Purge {}) => self.purge(),
            Kind::Count(Count {}) => outcome::Kind::Counts(self.schedule.counts()),
        }
    }

    /// The outcome of a command that would change nothing at `now`, and so needs no log entry.
    pub fn peek(&self, command: &command::Kind, now: Millis) -> Option<outcome::Kind> {
        let mut deadlines = [self.next_release(), self.next_expiry()].into_iter().flatten();
        match command {
            _ if deadlines.any(|deadline| deadline <= now) => None,
            command::Kind::Count(_) => Some(outcome::Kind::Counts(self.schedule.counts())),
            command::Kind::Receive(_) => self.fruitless_receive(),
            _ => None,
        }
    }

    pub fn holds(&self, sequence: u64) -> bool {
        self.messages.contains(sequence)
    }

    /// A payload that is still in memory. Those of other live messages are in the checkpoint.
    pub fn payload(&self, sequence: u64) -> Option<&Bytes> {
        self.messages.payload(sequence)
    }

    fn send(&mut self, send: Send) -> outcome::Kind {
        for NewMessage { payload, delay_seconds } in send.messages {
            let sequence = self.next_sequence;
            self.next_sequence += 1;
            self.messages.insert(sequence, self.now, payload);
            if delay_seconds > 0 {
                self.messages.history_mut(sequence).hidden_until = self.after(delay_seconds);
            }
            self.enlist(sequence);
        }
        outcome::Kind::Done(Done {})
    }

    /// Any receipt deletes a standard message, however old it is.
    fn delete(&mut self, receipt: Receipt) -> Verdict {
        if !self.holds(receipt.sequence) {
            return Verdict::Gone;
        }
        self.remove(receipt.sequence);
        Verdict::Applied
    }

    fn remove(&mut self, sequence: u64) {
        self.delist(sequence);
        self.messages.remove(sequence);
    }

    fn after(&self, seconds: u32) -> Millis {
        self.now + millis(seconds)
    }
}

fn millis(seconds: u32) -> Millis {
    u64::from(seconds) * 1000
}

fn verdicts<T>(items: Vec<T>, judge: impl FnMut(T) -> Verdict) -> outcome::Kind {
    let verdicts = items.into_iter().map(judge).map(i32::from).collect();
    outcome::Kind::Verdicts(Verdicts { verdicts })
}

impl From<Refusal> for outcome::Kind {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal.into())
    }
}
