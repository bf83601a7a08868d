//! Receiving: unpacks each payload, and keeps the attributes that were asked for.

use std::time::Duration;

use ferryq_catalog::Settings;
use ferryq_queue::{Delivery, Receipt, Receive};
use prost::Message as _;
use uuid::Uuid;

use crate::input::{ReceiveMessage, Text, required};
use crate::message::{attributes, system_attributes};
use crate::output::{Md5, Message, ReceiptHandle};
use crate::payload::Payload;
use crate::queues::limits::{VISIBILITY_SECONDS, WAIT_SECONDS};
use crate::{Caller, ErrorKind, Output, Result, Service};

impl Service {
    pub(crate) async fn receive_message(
        &self,
        caller: &Caller<'_>,
        input: ReceiveMessage<'_>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, required("QueueUrl", input.queue_url.as_ref())?).await?;
        let (receive, wait) = command(&input, queue.settings())?;
        let selection = Selection::of(input)?;

        let taken = self.backend.receive(&queue, receive, wait).await?;
        let issue = |receipt| self.handle_key().issue(queue.id, taken.partition, receipt);
        let mut messages = Vec::with_capacity(taken.deliveries.len());
        for delivery in taken.deliveries {
            messages.push(selection.unpack(delivery, issue).ok_or_else(|| {
                ErrorKind::InternalFailure.with("A stored message could not be read.")
            })?);
        }
        Ok(Output::Messages(messages))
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
    Ok((Receive { max_messages, visibility_seconds }, Duration::from_secs(wait_seconds.into())))
}

/// The names of the attributes that a receive asks for.
struct Selection<'a> {
    system: Vec<Text<'a>>,
    user: Vec<Text<'a>>,
}

impl<'a> Selection<'a> {
    fn of(input: ReceiveMessage<'a>) -> Result<Self> {
        let names = input.message_system_attribute_names.unwrap_or_default();
        let mut system = names.items("MessageSystemAttributeNames")?;
        system.extend(input.attribute_names.unwrap_or_default().items("AttributeNames")?);
        let names = input.message_attribute_names.unwrap_or_default();
        Ok(Self { system, user: names.items("MessageAttributeNames")? })
    }

    /// `None` if the delivery is not what a send stores.
    fn unpack(
        &self,
        mut delivery: Delivery,
        issue: impl Fn(Receipt) -> ReceiptHandle,
    ) -> Option<Message> {
        let mut payload = Payload::decode(&mut delivery.payload).ok()?;
        let mut content = payload.content.take()?;
        content.attributes.retain(|it| attributes::is_selected(&it.name, &self.user));
        Some(Message {
            id: Uuid::from_slice(&payload.id).ok()?,
            receipt_handle: issue(delivery.receipt?),
            body: content.body,
            body_md5: Md5(content.body_md5[..].try_into().ok()?),
            system_attributes: system_attributes::select(&self.system, payload, &delivery),
            attributes_md5: Md5::of_attributes(&content.attributes),
            attributes: content.attributes,
        })
    }
}
