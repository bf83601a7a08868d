//! Receiving: waits for messages, and gives back those that reach no client.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::{Queue, Settings};
use ferryq_queue::{Receipt, Receive};
use futures_util::future::{BoxFuture, OptionFuture};

use crate::input::{ReceiveMessage, required};
use crate::metrics::Tally;
use crate::queues::limits::{VISIBILITY_SECONDS, WAIT_SECONDS};
use crate::unpack::{Selection, Unpacked};
use crate::{Backend, Caller, Error, Fault, Output, Result, Service};

impl Service {
    pub(crate) async fn receive_message(
        &self,
        caller: &mut Caller<'_>,
        mut input: ReceiveMessage<'_>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, required("QueueUrl", input.queue_url.as_ref())?).await?;
        let (mut receive, wait) = command(&input, queue.settings())?;
        let attempt_id = input.receive_request_attempt_id.take();
        let attempt_id = attempt_id.as_deref().filter(|_| queue.settings().fifo.is_some());
        receive.attempt = attempt_id.map(|id| self.keys().ids.attempt(id)).transpose()?;
        let selection = Selection::of(input)?;
        self.check_key_of(&queue).await?;

        let taken = tokio::select! {
            biased;
            taken = self.backend.receive(&queue, receive, wait) => taken,
            Err(refusal) = self.keep_checking(caller, &queue), if !wait.is_zero() => return Err(refusal),
        };
        let taken = taken.map_err(|fault| refusal(fault, attempt_id))?;
        let receipts = taken.deliveries.iter().filter_map(|delivery| delivery.receipt).collect();
        let mut unsent = Unsent { backend: &*self.backend, partition: taken.partition, receipts };
        let deliver = async {
            if !wait.is_zero() && !taken.deliveries.is_empty() {
                self.authorize_again(caller, &queue)?;
            }
            Ok::<_, Error>(self.unpack_all(&queue, taken, &selection).await)
        };
        let unpacked = deliver.await;
        if let Ok(Unpacked { kept, .. }) = &unpacked {
            unsent.receipts.retain(|receipt| !kept.contains(&receipt.sequence));
        }
        unsent.give_back().await;
        let unpacked = unpacked?;
        let received = unpacked.messages.len();
        let output = unpacked.into_output()?;
        self.tally(
            &queue,
            &[(Tally::Received, received), (Tally::EmptyReceives, (received == 0).into())],
        );
        Ok(output)
    }

    /// Ends a long poll that loses its key or its permission, before it takes anything.
    async fn keep_checking(&self, caller: &mut Caller<'_>, queue: &Arc<Queue>) -> Result<()> {
        let mut changes = self.backend.access_changes()?;
        while changes.changed().await.is_ok() {
            self.check_key_of(&*self.authorize_again(caller, queue)?).await?;
        }
        Ok(())
    }

    /// Returns the queue as it is now.
    fn authorize_again(&self, caller: &mut Caller<'_>, queue: &Arc<Queue>) -> Result<Arc<Queue>> {
        self.renew(caller)?;
        let current = self.backend.catalog().queue_by_id(queue.id).unwrap_or(queue).clone();
        self.authorize_on(caller, caller.action, &current).map(|()| current)
    }
}

/// Messages that were taken and reach no client, as when their key is disabled or the client leaves
/// while it is fetched. They go back, and the receive does not count.
struct Unsent<'a> {
    backend: &'a dyn Backend,
    partition: u64,
    receipts: Vec<Receipt>,
}

impl Unsent<'_> {
    /// Starts at once, whether or not it is awaited.
    fn give_back(&mut self) -> OptionFuture<BoxFuture<'static, ()>> {
        let receipts = Some(mem::take(&mut self.receipts)).filter(|receipts| !receipts.is_empty());
        receipts.map(|receipts| self.backend.give_back(self.partition, receipts)).into()
    }
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        drop(self.give_back());
    }
}

fn refusal(fault: Fault, attempt_id: Option<&str>) -> Error {
    match (fault, attempt_id) {
        (Fault::AttemptNotRepeatable, Some(id)) => Error::invalid_value(
            "ReceiveRequestAttemptId",
            id,
            "The receiveRequestAttemptId is not valid anymore since the receive call is not \
             retryable.",
        ),
        _ => fault.into(),
    }
}

fn command(input: &ReceiveMessage<'_>, settings: &Settings) -> Result<(Receive, Duration)> {
    let max_messages = input.max_number_of_messages.map_or(Ok(1), |it| {
        it.within(1..=10, "MaxNumberOfMessages", "Must be between 1 and 10, if provided.")
    })?;
    let visibility_seconds =
        input.visibility_timeout.map_or(Ok(settings.visibility_seconds), |it| {
            let reason = "Must be between 0 and 43200, if provided.";
            it.within(VISIBILITY_SECONDS, "VisibilityTimeout", reason)
        })?;
    let wait_seconds = input.wait_time_seconds.map_or(Ok(settings.receive_wait_seconds), |it| {
        it.within(WAIT_SECONDS, "WaitTimeSeconds", "Must be >= 0 and <= 20, if provided.")
    })?;
    let receive = Receive { max_messages, visibility_seconds, ..Receive::default() };
    Ok((receive, Duration::from_secs(wait_seconds.into())))
}
