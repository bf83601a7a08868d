//! The rules of one queue partition, as every replica applies them.
//!
//! Invariant: a stored message is in exactly one of delayed, visible, in flight or the outbox. Only
//! [`Partition::advance`] and [`Partition::apply`] move it, and they are told the time, so replicas
//! with the same log hold the same queue.

mod attempts;
mod backup;
mod browse;
mod checkpoint;
mod chosen;
mod deduplication;
mod groups;
mod measure;
mod messages;
mod move_task;
mod outbox;
mod publish;
mod receipts;
mod receive;
mod retention;
mod send;
mod sequence_set;
mod shards;
mod visibility;
mod window;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/ferryq.queue.rs"));
}

use std::collections::BTreeMap;

use bytes::Bytes;

pub use backup::SavedRecords;
pub use checkpoint::Checkpoint;
use groups::Groups;
pub use measure::{Depth, Level, Measures};
use messages::Messages;
pub use outbox::OutboxItem;
pub use proto::*;
use retention::Ages;
use visibility::Schedule;
use window::Window;

/// The most messages that one entry expires or releases, so that it keeps no other queue waiting.
const STEP_MESSAGES: usize = 10_000;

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
    former_scope: FormerScope,
    last_outbox_serial: u64,
    accepted: BTreeMap<u64, u64>,
    move_task: MoveTask,
    holds: BTreeMap<u64, Millis>,
    messages: Messages,
    sent: Window<SentRecord>,
    attempts: Window<AttemptRecord>,

    // Derived from `messages`, but for the groups' turns.
    schedule: Schedule,
    groups: Groups,
    ages: Ages,
    /// Sequence numbers, by target partition and serial.
    outbox: BTreeMap<(u64, u64), u64>,
}

impl Partition {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Does whatever has fallen due. Time never runs backwards, whatever a new leader's clock says.
    /// Newer settings take effect first, so that a longer retention saves what it can.
    pub fn advance(&mut self, now: Millis, settings: Option<Settings>) {
        self.now = self.now.max(now);
        if let Some(settings) = settings.filter(|it| it.version > self.settings.version) {
            let former = std::mem::replace(&mut self.settings, settings);
            if let Some((former, fifo)) = former.fifo.zip(self.settings.fifo) {
                self.keep_former_scope(former, fifo);
                self.delay_stored_messages(former, fifo);
            }
        }
        self.holds.retain(|_, until| *until > self.now);
        self.expire_old_messages();
        self.release_due_messages();
        self.sent.forget_old(self.now);
        self.attempts.forget_old(self.now);
    }

    /// If more falls due by `now` than one step should do, the time to advance to first.
    pub fn next_step(&self, now: Millis) -> Option<Millis> {
        let mut releases = self.schedule.hidden().map(|(at, _)| at).take_while(|&at| at <= now);
        let forgetting =
            [self.sent.expiry_after(STEP_MESSAGES), self.attempts.expiry_after(STEP_MESSAGES)];
        let forgetting = forgetting.into_iter().flatten().filter(|&at| at <= now);
        let after_a_step = forgetting.chain(releases.nth(STEP_MESSAGES)).min();
        after_a_step.or_else(|| self.has_many_expired(now).then_some(now))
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
            Kind::Purge(purge) => self.purge(purge.mode()),
            Kind::Count(Count {}) => outcome::Kind::Counts(self.schedule.counts()),
            Kind::Accept(accept) => self.accept(accept),
            Kind::Settle(settle) => self.settle(settle),
            Kind::Redrive(redrive) => outcome::Kind::RedriveProgress(self.redrive(*redrive)),
            Kind::Discard(Discard { sequences }) => verdicts(sequences, |it| self.discard(it)),
            Kind::SendBack(chosen) => self.send_back(&chosen),
            Kind::Publish(publish) => self.publish(publish),
            Kind::Hold(hold) => self.hold(hold),
            Kind::Restore(restore) => self.restore_saved(*restore),
        }
    }

    /// For a replica that may have lost its last entries. Receipts and outbox serials from those
    /// are still about, and must not come to mean other messages.
    pub fn skip_ahead(&mut self) {
        for counter in [&mut self.next_sequence, &mut self.last_lease, &mut self.last_outbox_serial]
        {
            *counter += 1 << 32;
        }
    }

    /// The outcome of a command that would change nothing at `now`, and so needs no log entry.
    pub fn peek(&self, command: &command::Kind, now: Millis) -> Option<outcome::Kind> {
        let mut deadlines = [self.next_release(), self.next_expiry()].into_iter().flatten();
        match command {
            _ if deadlines.any(|deadline| deadline <= now) => None,
            command::Kind::Count(_) => Some(outcome::Kind::Counts(self.schedule.counts())),
            command::Kind::Receive(receive) => self.fruitless_receive(receive),
            command::Kind::Redrive(step) => {
                self.idle_redrive(step).map(outcome::Kind::RedriveProgress)
            }
            _ => None,
        }
    }

    /// Whether the message's payload is still needed.
    pub fn holds(&self, sequence: u64) -> bool {
        self.messages.contains(sequence)
    }

    /// A payload that is still in memory. Those of other live messages are in the checkpoint.
    pub fn payload(&self, sequence: u64) -> Option<&Bytes> {
        self.messages.payload(sequence)
    }

    fn is_fifo(&self) -> bool {
        self.settings.fifo.is_some()
    }

    /// Stores a message at the end of the queue.
    fn add(&mut self, payload: Bytes, group: u64, history: History) -> u64 {
        let sequence = self.next_sequence;
        self.next_sequence += 1;
        self.messages.insert(sequence, self.now, group, payload);
        if history != History::default() {
            *self.messages.history_mut(sequence) = history;
        }
        self.enter(sequence);
        sequence
    }

    fn remove(&mut self, sequence: u64) {
        self.leave(sequence);
        self.messages.remove(sequence);
    }

    /// Makes a stored message part of the queue.
    fn enter(&mut self, sequence: u64) {
        self.ages.insert(sequence, self.messages.history(sequence));
        self.groups.join(self.messages.group(sequence), sequence, self.is_fifo());
        self.enlist(sequence);
    }

    fn leave(&mut self, sequence: u64) {
        self.delist(sequence);
        self.groups.leave(self.messages.group(sequence), sequence);
        self.ages.remove(sequence, self.messages.history(sequence));
    }

    fn after(&self, seconds: u32) -> Millis {
        self.now + millis(seconds)
    }
}

impl Route {
    /// A group always takes the same partition, which keeps its order. Others spread by `otherwise`.
    pub fn index_for(group: u64, otherwise: u64, partitions: usize) -> usize {
        ((if group == 0 { otherwise } else { group }) % partitions as u64) as usize
    }

    pub fn partition_for(&self, group: u64, sequence: u64) -> u64 {
        self.partitions[Self::index_for(group, sequence, self.partitions.len())]
    }
}

fn millis(seconds: u32) -> Millis {
    u64::from(seconds) * 1000
}

fn verdicts<T>(items: Vec<T>, judge: impl FnMut(T) -> Verdict) -> outcome::Kind {
    let verdicts = items.into_iter().map(judge).map(i32::from).collect();
    outcome::Kind::Verdicts(Verdicts { verdicts, outbox_through: 0 })
}

const DONE: outcome::Kind = outcome::Kind::Done(Done {});

impl From<Refusal> for outcome::Kind {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal.into())
    }
}
