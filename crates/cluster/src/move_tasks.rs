//! Drives a message move task, from the node that leads the first partition of its source.
//!
//! The driver keeps nothing that matters: position, rate and counts are in the partitions, and the
//! status is in the catalog. So the next leader carries on, and two drivers at once do no harm.

use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::{EndMoveTask, MoveStatus, MoveTask, Partition, Queue, change};
use ferryq_queue::{Redrive, RedriveProgress, command, outcome};
use ferryq_raft::GroupId;
use ferryq_service::Fault;
use ferryq_service::moved::{NO_DESTINATION, NO_ORIGIN, NOT_ALLOWED, route_to};
use tokio::time::{sleep, sleep_until};

use crate::node::Node;
use crate::router::MISUNDERSTOOD;

const MESSAGES_PER_STEP: u32 = 500;
/// With a rate limit, so that messages trickle rather than burst.
const STEPS_PER_SECOND: u32 = 10;
const WAIT_FOR_MOVER: Duration = Duration::from_millis(5);
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(200);

impl Node {
    /// The work of the active move task, if `partition` is the one to drive it. It may end early.
    pub(crate) fn move_task_driven_by(
        self: &Arc<Self>,
        partition: GroupId,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let catalog = self.catalog();
        let queue =
            catalog.queue_of_partition(partition).filter(|it| it.partitions[0].id == partition)?;
        let task = queue.active_move_task().filter(|_| !catalog.is_restoring())?.clone();
        let (node, queue) = (self.clone(), queue.clone());
        Some(async move {
            if node.drive(&queue, &task).await.is_err() {
                sleep(PAUSE_AFTER_FAULT).await;
            }
        })
    }

    /// Of each partition. The first call fixes which messages the task is about.
    pub(crate) async fn move_progress(
        self: &Arc<Self>,
        queue: &Queue,
        task: &MoveTask,
    ) -> Result<Vec<RedriveProgress>, Fault> {
        let ask =
            command::Kind::Redrive(Redrive { task: task.number, ..Redrive::default() }.into());
        self.execute_on_all(partitions_of(queue, task), ask)
            .await?
            .into_iter()
            .map(progress)
            .collect()
    }

    async fn drive(self: &Arc<Self>, queue: &Queue, task: &MoveTask) -> Result<(), Fault> {
        self.move_progress(queue, task).await?;
        let mut failure = None;
        for partition in partitions_of(queue, task) {
            if failure.is_none() {
                failure = self.drain(queue, task, partition.id).await?;
            }
        }
        let messages_moved = loop {
            let progress = self.move_progress(queue, task).await?;
            if progress.iter().all(|partition| partition.on_their_way == 0) {
                break progress.iter().map(|partition| partition.moved).sum();
            }
            sleep(WAIT_FOR_MOVER).await;
        };
        let failure_reason = failure.map(str::to_owned);
        let end =
            EndMoveTask { queue: queue.id, number: task.number, messages_moved, failure_reason };
        self.change_catalog(change::Kind::EndMoveTask(end)).await.map(drop)
    }

    /// Returns why the task fails, if it does.
    async fn drain(
        self: &Arc<Self>,
        queue: &Queue,
        task: &MoveTask,
        partition: GroupId,
    ) -> Result<Option<&'static str>, Fault> {
        let messages_per_second = task.messages_per_second.unwrap_or_default();
        let batch =
            task.messages_per_second.map_or(MESSAGES_PER_STEP, |it| it.div_ceil(STEPS_PER_SECOND));
        let mut step = Redrive { task: task.number, messages_per_second, ..Redrive::default() };
        loop {
            step.stop = !self.is_running(queue, task);
            if let Some(name) = task.destination_name.as_ref().filter(|_| !step.stop) {
                step.destination =
                    self.catalog().queue(&queue.account_id, name).map(|it| route_to(it));
                if step.destination.is_none() {
                    return Ok(Some(NO_DESTINATION));
                }
            }
            let progress = progress(
                self.execute(partition, command::Kind::Redrive(step.clone().into())).await?,
            )?;
            if progress.lost_target {
                return Ok(Some(NO_DESTINATION));
            }
            if let Some(origin) = progress.unknown_origin {
                if origin != 0
                    && task.only_to.as_ref().is_some_and(|it| !it.origins.contains(&origin))
                {
                    return Ok(Some(NOT_ALLOWED));
                }
                self.refresh_catalog().await?;
                let catalog = self.catalog();
                match catalog.queues().find(|queue| queue.origin() == origin) {
                    Some(found) => step.origins.insert(origin, route_to(found)),
                    None => return Ok(Some(if origin == 0 { NO_ORIGIN } else { NO_DESTINATION })),
                };
            }
            // Also after the last step, so that the next partition does not start early.
            sleep_until(self.clock.instant_of(progress.resume_at)).await;
            if progress.is_finished {
                return Ok(None);
            }
            // One batch is prepared while the mover carries the one before.
            let is_ahead = progress.on_their_way > u64::from(batch);
            step.max_messages = if is_ahead { 0 } else { batch };
            if progress.on_their_way > 0 {
                sleep(WAIT_FOR_MOVER).await;
            }
        }
    }

    fn is_running(&self, queue: &Queue, task: &MoveTask) -> bool {
        let catalog = self.catalog();
        let active = catalog.queue_by_id(queue.id).and_then(|queue| queue.active_move_task());
        active.is_some_and(|it| it.number == task.number && it.status() == MoveStatus::Running)
    }
}

/// Those added since its start hold nothing that the task is about.
fn partitions_of<'a>(queue: &'a Queue, task: &MoveTask) -> &'a [Partition] {
    &queue.partitions[..queue.partitions.len().min(task.partitions as usize)]
}

fn progress(outcome: outcome::Kind) -> Result<RedriveProgress, Fault> {
    if let outcome::Kind::RedriveProgress(progress) = outcome {
        Ok(progress)
    } else {
        Err(MISUNDERSTOOD)
    }
}
