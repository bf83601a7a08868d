//! A partition's part in a move task: one pass over the messages that were there at its start.
//!
//! The position and the rate are replicated, so whichever node drives the task next keeps both.

use crate::outgoing::Cause;
use crate::{MoveTask, Partition, Redrive, RedriveProgress};

/// Bounds the work of a step that finds only messages which it must leave.
const MESSAGES_PER_STEP: usize = 10_000;

impl Partition {
    /// The progress, if the step would change nothing.
    pub(crate) fn idle_redrive(&self, step: &Redrive) -> Option<RedriveProgress> {
        let task = &self.move_task;
        let is_exhausted = task.next_sequence >= task.end_sequence;
        match step.task.cmp(&task.task) {
            std::cmp::Ordering::Less => {
                Some(RedriveProgress { is_finished: true, ..Default::default() })
            }
            std::cmp::Ordering::Equal if is_exhausted || (step.max_messages == 0 && !step.stop) => {
                Some(self.progress(None))
            }
            _ => None,
        }
    }

    pub(crate) fn redrive(&mut self, step: Redrive) -> RedriveProgress {
        if let Some(progress) = self.idle_redrive(&step) {
            return progress;
        }
        if step.task > self.move_task.task {
            self.move_task = MoveTask {
                task: step.task,
                end_sequence: self.next_sequence,
                ..MoveTask::default()
            };
        }
        if step.stop {
            self.move_task.next_sequence = self.move_task.end_sequence;
        }
        if self.now < self.move_task.resume_at_micros / 1000 {
            return self.progress(None);
        }
        let before = self.move_task.on_their_way;
        let unknown_origin = self.move_next_messages(&step);
        let moved = self.move_task.on_their_way - before;
        if let Some(micros) = (moved * 1_000_000).checked_div(step.messages_per_second.into()) {
            self.move_task.resume_at_micros =
                self.move_task.resume_at_micros.max(self.now * 1000) + micros;
        }
        self.progress(unknown_origin)
    }

    pub(crate) fn note_settled(&mut self, task: u64, given_back: bool) {
        if task == self.move_task.task {
            self.move_task.on_their_way -= 1;
            self.move_task.moved += u64::from(!given_back);
            self.move_task.lost_target |= given_back;
        }
    }

    /// 0 unless it is a dead letter.
    pub(crate) fn origin_of(&self, sequence: u64) -> u64 {
        self.messages.history(sequence).map_or(0, |history| history.origin)
    }

    /// Stops at a message that the step has no route for, and returns its origin.
    fn move_next_messages(&mut self, step: &Redrive) -> Option<u64> {
        let mut room = step.max_messages;
        for _ in 0..MESSAGES_PER_STEP {
            let MoveTask { next_sequence, end_sequence, .. } = self.move_task;
            let next = self.messages.starting_at(next_sequence).next();
            let Some(sequence) = next.filter(|&sequence| sequence < end_sequence) else {
                self.move_task.next_sequence = end_sequence;
                break;
            };
            if room == 0 {
                break;
            }
            // A consumer has it, or an older message of its FIFO group.
            let group = self.messages.group(sequence);
            if self.is_visible(sequence) && !self.groups.is_blocked(group, sequence) {
                let origin = self.origin_of(sequence);
                let Some(route) = step.destination.as_ref().or(step.origins.get(&origin)) else {
                    return Some(origin);
                };
                let target = route.partition_for(group, sequence);
                self.move_to_outbox(sequence, target, Some(Cause::MoveTask(step.task)));
                self.move_task.on_their_way += 1;
                room -= 1;
            }
            self.move_task.next_sequence = sequence + 1;
        }
        None
    }

    fn progress(&self, unknown_origin: Option<u64>) -> RedriveProgress {
        let task = &self.move_task;
        RedriveProgress {
            moved: task.moved,
            on_their_way: task.on_their_way,
            is_finished: task.next_sequence >= task.end_sequence && task.on_their_way == 0,
            unknown_origin,
            lost_target: task.lost_target,
            resume_at: task.resume_at_micros / 1000,
        }
    }
}
