//! The status of message move tasks. Their progress is in the partitions that they drain.

use crate::{
    CancelMoveTask, Catalog, EndMoveTask, MoveStatus, MoveTask, Outcome, Queue, StartMoveTask,
};

const REMEMBERED_TASKS: usize = 10;

impl Queue {
    /// The task that is running or being cancelled.
    pub fn active_move_task(&self) -> Option<&MoveTask> {
        let is_active =
            |it: &&MoveTask| matches!(it.status(), MoveStatus::Running | MoveStatus::Cancelling);
        self.move_tasks.last().filter(is_active)
    }
}

impl Catalog {
    pub(crate) fn start_move_task(&mut self, start: StartMoveTask, timestamp: u64) -> Outcome {
        let Some(queue) = self.queue_by_id(start.queue) else { return Outcome::NoSuchQueue };
        if queue.active_move_task().is_some() {
            return Outcome::MoveTaskIsActive;
        }
        let mut queue = Queue::clone(queue);
        if queue.move_tasks.len() == REMEMBERED_TASKS {
            queue.move_tasks.remove(0);
        }
        let task = start.task.expect("a start names its task");
        queue.move_tasks.push(MoveTask {
            number: self.issue_id(),
            started_timestamp: timestamp,
            partitions: queue.partitions.len() as u32,
            ..task
        });
        // Makes the partition that drives the task look up.
        queue.version += 1;
        self.store_queue(queue);
        Outcome::Done
    }

    pub(crate) fn cancel_move_task(&mut self, cancel: CancelMoveTask) -> Outcome {
        self.change_active_task(cancel.queue, cancel.number, |it| {
            it.set_status(MoveStatus::Cancelling)
        })
    }

    pub(crate) fn end_move_task(&mut self, end: EndMoveTask) -> Outcome {
        self.change_active_task(end.queue, end.number, |task| {
            task.messages_moved = end.messages_moved;
            match (task.status(), end.failure_reason) {
                (MoveStatus::Cancelling, _) => task.set_status(MoveStatus::Cancelled),
                (_, None) => task.set_status(MoveStatus::Completed),
                (_, reason) => {
                    task.set_status(MoveStatus::Failed);
                    task.failure_reason = reason;
                }
            }
        })
    }

    fn change_active_task(
        &mut self,
        queue: u64,
        number: u64,
        change: impl FnOnce(&mut MoveTask),
    ) -> Outcome {
        let Some(queue) = self.queue_by_id(queue) else { return Outcome::NoSuchQueue };
        if queue.active_move_task().is_none_or(|task| task.number != number) {
            return Outcome::MoveTaskIsNotActive;
        }
        let mut queue = Queue::clone(queue);
        change(queue.move_tasks.last_mut().expect("the active task is the last"));
        self.store_queue(queue);
        Outcome::Done
    }
}
