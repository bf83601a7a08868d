//! Starting, listing and cancelling message move tasks. The cluster does the moving.

use std::ops::Bound;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ferryq_catalog::{
    CancelMoveTask, Catalog, MoveStatus, MoveTask, Origins, Outcome, Queue, StartMoveTask, change,
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::access::Asked;
use crate::input::{
    CancelMessageMoveTask, Integer, ListMessageMoveTasks, StartMessageMoveTask, required,
};
use crate::queues::address::Arn;
use crate::{Caller, Error, ErrorKind, Output, Result, Service, output};

impl Service {
    pub(crate) async fn start_move_task(
        &self,
        caller: &Caller<'_>,
        input: StartMessageMoveTask<'_>,
    ) -> Result<Output> {
        let source = self
            .resource(caller, caller.action, "SourceArn", &required("SourceArn", input.source_arn)?)
            .await?;
        self.authorize_taking_from(caller, &source)?;
        self.authorize_on(caller, "GetQueueAttributes", &source)?;
        let destination_name = match input.destination_arn.as_deref() {
            None | Some("") => None,
            Some(arn) => Some(self.destination_for(caller, &source, arn).await?.name.clone()),
        };
        let has_sources = |catalog: &Catalog| catalog.dead_letter_sources(&source).next().map(drop);
        self.look_up(has_sources).await?.ok_or_else(|| {
            Error::invalid("Source queue must be configured as a Dead Letter Queue.")
        })?;
        let only_to = match destination_name {
            Some(_) => None,
            None => self.origins_open_to(caller, &source)?,
        };
        let id = Uuid::new_v4().to_string();
        let task = MoveTask {
            id: id.clone(),
            destination_name,
            only_to,
            messages_per_second: input.max_number_of_messages_per_second.map(rate).transpose()?,
            messages_to_move: self.backend.count(&source).await?.visible,
            ..MoveTask::default()
        };
        let start = StartMoveTask { queue: source.id, task: Some(task) };
        self.change_task(change::Kind::StartMoveTask(start)).await?;

        // Keeps what is sent after this answer out of the task, which has started regardless.
        let started = find_task(&self.backend.catalog(), source.id, &id);
        if let Some(task) = started {
            _ = self.with_progress(&source, task).await;
        }
        Ok(Output::TaskHandle(self.task_handle(&source, id)))
    }

    pub(crate) async fn list_move_tasks(
        &self,
        caller: &Caller<'_>,
        input: ListMessageMoveTasks<'_>,
    ) -> Result<Output> {
        let source = self
            .resource(caller, caller.action, "SourceArn", &required("SourceArn", input.source_arn)?)
            .await?;
        let count = input.max_results.map_or(Ok(1), |count| {
            count.within(1..=10, "MaxResults", "Must be between 1 and 10, if provided.")
        })?;
        let mut listed = Vec::new();
        for task in source.move_tasks.iter().rev().take(count as usize) {
            listed.push(self.describe(&source, self.with_progress(&source, task.clone()).await?));
        }
        Ok(Output::MoveTasks(listed))
    }

    pub(crate) async fn cancel_move_task(
        &self,
        caller: &Caller<'_>,
        input: CancelMessageMoveTask<'_>,
    ) -> Result<Output> {
        let handle = TaskHandle::decode(&required("TaskHandle", input.task_handle)?)
            .ok_or_else(|| Error::invalid("Value for parameter TaskHandle is invalid."))?;
        let source = self.resource(caller, caller.action, "SourceArn", &handle.source_arn).await?;
        let task = self.look_up(|catalog| find_task(catalog, source.id, &handle.task_id)).await?;
        let task = task.ok_or_else(|| ErrorKind::ResourceNotFound.with("Task does not exist."))?;
        let cancel = CancelMoveTask { queue: source.id, number: task.number };
        self.change_task(change::Kind::CancelMoveTask(cancel)).await?;
        Ok(Output::MessagesMoved(self.with_progress(&source, task).await?.messages_moved))
    }

    /// The queue that an ARN names. Every move task action finds its queues here.
    async fn resource(
        &self,
        caller: &Caller<'_>,
        action: &str,
        parameter: &str,
        arn: &str,
    ) -> Result<Arc<Queue>> {
        let malformed = || Error::invalid_value(parameter, arn, "Must be the ARN of a queue.");
        let Arn { account_id, name } = Arn::parse(arn).ok_or_else(malformed)?;
        self.queue_named(caller, action, (account_id, name), Asked::default()).await.map_err(
            |error| {
                if error.kind == ErrorKind::QueueDoesNotExist {
                    no_such_resource(parameter)
                } else {
                    error
                }
            },
        )
    }

    /// A dead letter may have come from any queue of the account, which need not be a source any
    /// more. Unless the caller may send to them all, the task is held to the present sources.
    fn origins_open_to(
        &self,
        caller: &Caller<'_>,
        dead_letters: &Queue,
    ) -> Result<Option<Origins>> {
        let (catalog, account_id) = (self.backend.catalog(), &dead_letters.account_id);
        let sources = Vec::from_iter(catalog.dead_letter_sources(dead_letters).cloned());
        let all = Vec::from_iter(catalog.queues_from(account_id, Bound::Unbounded).cloned());
        drop(catalog);
        if caller.is_root_of(account_id)
            && all.iter().all(|it| self.allows(caller, "SendMessage", it))
        {
            return Ok(None);
        }
        sources.iter().try_for_each(|it| self.authorize_on(caller, "SendMessage", it))?;
        Ok(Some(Origins { origins: sources.iter().map(|source| source.origin()).collect() }))
    }

    /// The queue at `arn`, if it can take the messages of `source`.
    pub(crate) async fn destination_for(
        &self,
        caller: &Caller<'_>,
        source: &Queue,
        arn: &str,
    ) -> Result<Arc<Queue>> {
        let destination = self.resource(caller, "SendMessage", "DestinationArn", arn).await?;
        let reason = if destination.id == source.id {
            "The destination must not be the source queue."
        } else if destination.account_id != source.account_id {
            "The destination must be in the same account as the source."
        } else if destination.settings().fifo.is_some() != source.settings().fifo.is_some() {
            "The destination must be the same type of queue as the source."
        } else {
            return Ok(destination);
        };
        Err(Error::invalid_value("DestinationArn", arn, reason))
    }

    async fn change_task(&self, change: change::Kind) -> Result<()> {
        match self.backend.change_catalog(change).await? {
            Outcome::Done => Ok(()),
            Outcome::NoSuchQueue => Err(no_such_resource("SourceArn")),
            Outcome::MoveTaskIsActive => Err(Error::invalid(
                "There is already a task running. Only one active task is allowed for a source \
                 queue arn at a given time.",
            )),
            Outcome::MoveTaskIsNotActive => {
                Err(Error::invalid("Only active tasks can be cancelled."))
            }
            outcome => Err(Error::unexpected(outcome)),
        }
    }

    /// The partitions keep an active task's count, and the catalog an ended one's.
    async fn with_progress(&self, source: &Queue, task: MoveTask) -> Result<MoveTask> {
        if !is_active(&task) {
            return Ok(task);
        }
        let messages_moved = self.backend.moved_so_far(source, &task).await?;
        // It may have ended meanwhile, and the partitions may be counting for the next one.
        let latest = find_task(&self.backend.catalog(), source.id, &task.id).unwrap_or(task);
        Ok(if is_active(&latest) { MoveTask { messages_moved, ..latest } } else { latest })
    }

    fn describe(&self, source: &Queue, task: MoveTask) -> output::MoveTask {
        let status = task.status();
        let destination = task.destination_name.as_deref();
        output::MoveTask {
            handle: (status == MoveStatus::Running).then(|| self.task_handle(source, task.id)),
            status: match status {
                MoveStatus::Running => "RUNNING",
                MoveStatus::Cancelling => "CANCELLING",
                MoveStatus::Cancelled => "CANCELLED",
                MoveStatus::Completed => "COMPLETED",
                MoveStatus::Failed => "FAILED",
            },
            source_arn: self.arn(source),
            destination_arn: destination.map(|name| self.arn_of(&source.account_id, name)),
            messages_per_second: task.messages_per_second,
            messages_moved: task.messages_moved,
            messages_to_move: task.messages_to_move,
            failure_reason: task.failure_reason,
            started_timestamp: task.started_timestamp,
        }
    }

    fn task_handle(&self, source: &Queue, task_id: String) -> String {
        let handle = serde_json::to_vec(&TaskHandle { task_id, source_arn: self.arn(source) });
        BASE64_STANDARD.encode(handle.expect("two strings make a JSON object"))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TaskHandle {
    task_id: String,
    source_arn: String,
}

impl TaskHandle {
    fn decode(text: &str) -> Option<Self> {
        let handle: Self = serde_json::from_slice(&BASE64_STANDARD.decode(text).ok()?).ok()?;
        Arn::parse(&handle.source_arn).is_some().then_some(handle)
    }
}

fn rate(messages_per_second: Integer) -> Result<u32> {
    messages_per_second.if_within(1..=500).ok_or_else(|| {
        let reason = "You must enter a number that's between 1 and 500.";
        Error::invalid_parameter("MaxNumberOfMessagesPerSecond", reason)
    })
}

fn find_task(catalog: &Catalog, queue: u64, id: &str) -> Option<MoveTask> {
    catalog.queue_by_id(queue)?.move_tasks.iter().find(|task| task.id == id).cloned()
}

fn is_active(task: &MoveTask) -> bool {
    matches!(task.status(), MoveStatus::Running | MoveStatus::Cancelling)
}

fn no_such_resource(parameter: &str) -> Error {
    ErrorKind::ResourceNotFound.with(format!(
        "The resource that you specified for the {parameter} parameter doesn't exist."
    ))
}
