//! Sending: checks each message, digests it, and packs it into the payload that is stored.

use std::time::SystemTime;

use bytes::Bytes;
use ferryq_catalog::Settings;
use ferryq_queue::NewMessage;
use prost::Message;
use uuid::Uuid;

use crate::input::{Batch, RawText, SendMessage, required};
use crate::message::{attributes, characters, system_attributes};
use crate::output::{Md5, Sent};
use crate::payload::{Content, Payload};
use crate::queues::limits::{DELAY_SECONDS, MAX_MESSAGE_BYTES};
use crate::{Caller, Error, ErrorKind, Output, Result, Service, batch};

impl Service {
    pub(crate) async fn send_message(
        &self,
        caller: &Caller<'_>,
        mut input: SendMessage<'_>,
    ) -> Result<Output> {
        let url = required("QueueUrl", input.queue_url.take())?;
        required_body(input.message_body.as_ref())?;
        let queue = self.queue_at(caller, &url).await?;
        let packer = Packer::new(caller, queue.settings(), "One or more parameters are invalid.");
        let (message, sent) = packer.pack(input)?;
        self.backend.send(&queue, vec![message]).await?;
        Ok(Output::Sent(sent))
    }

    pub(crate) async fn send_message_batch(
        &self,
        caller: &Caller<'_>,
        input: Batch<'_, SendMessage<'_>>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, &required("QueueUrl", input.queue_url)?).await?;
        let (ids, entries) =
            batch::split_ids("SendMessageBatch", input.entries, |it| it.id.take())?;
        let total: usize = entries.iter().map(size).sum();
        if total > MAX_MESSAGE_BYTES as usize {
            return Err(ErrorKind::BatchRequestTooLong.with(format!(
                "Batch requests cannot be longer than {MAX_MESSAGE_BYTES} bytes. \
                 You have sent {total} bytes."
            )));
        }
        let too_long = "One or more parameters cannot be validated.";
        let packer = Packer::new(caller, queue.settings(), too_long);
        let mut messages = Vec::with_capacity(entries.len());
        let results = entries.into_iter().map(|entry| {
            let (message, sent) = packer.pack(entry)?;
            messages.push(message);
            Ok(sent)
        });
        let results = batch::join_ids(ids, results);
        if !messages.is_empty() {
            self.backend.send(&queue, messages).await?;
        }
        Ok(Output::SentBatch(results))
    }
}

/// What the messages of one request have in common.
struct Packer<'a> {
    sender_id: &'a str,
    trace_header: Option<&'a str>,
    settings: &'a Settings,
    sent_timestamp: u64,
    /// How the error for an oversized message starts, which differs in a batch.
    too_long: &'static str,
}

impl<'a> Packer<'a> {
    fn new(caller: &'a Caller<'a>, settings: &'a Settings, too_long: &'static str) -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            sender_id: caller.principal_id(),
            trace_header: caller.trace_header,
            settings,
            sent_timestamp: since_epoch.as_millis() as u64,
            too_long,
        }
    }

    fn pack(&self, input: SendMessage<'_>) -> Result<(NewMessage, Sent)> {
        self.check(&input)?;
        let delay_seconds =
            input.delay_seconds.map_or(Ok(self.settings.delay_seconds), |delay| {
                delay.within(DELAY_SECONDS, "DelaySeconds", "DelaySeconds must be >= 0 and <= 900.")
            })?;
        let (attributes, attributes_md5) = attributes::check(input.message_attributes)?;
        let (trace_header, system_attributes_md5) =
            system_attributes::trace_header(input.message_system_attributes, self.trace_header)?;
        let body = input.message_body.unwrap_or_default().0;
        let (id, body_md5) = (Uuid::new_v4(), Md5::of(&body));

        let payload = Payload {
            id: Bytes::copy_from_slice(id.as_bytes()),
            sent_timestamp: self.sent_timestamp,
            sender_id: self.sender_id.to_owned(),
            trace_header,
            content: Some(Content {
                body: body.into_owned().into(),
                body_md5: Bytes::copy_from_slice(&body_md5.0),
                attributes,
            }),
            ..Payload::default()
        };
        let message = NewMessage { payload: payload.encode_to_vec().into(), delay_seconds };
        Ok((message, Sent { id, body_md5, attributes_md5, system_attributes_md5 }))
    }

    fn check(&self, input: &SendMessage<'_>) -> Result<()> {
        let body = required_body(input.message_body.as_ref())?;
        let limit = self.settings.maximum_message_size;
        if size(input) > limit as usize {
            let reason = format!("Message must be shorter than {limit} bytes.");
            return Err(Error::invalid(format!("{} Reason: {reason}", self.too_long)));
        }
        if let Some(id) = &input.message_deduplication_id {
            let reason = "The request include parameter that is not valid for this queue type.";
            return Err(Error::invalid_value("MessageDeduplicationId", &**id, reason));
        }
        characters::check(body, ErrorKind::InvalidMessageContents, "the message body")
    }
}

fn required_body<'a>(body: Option<&'a RawText<'_>>) -> Result<&'a [u8]> {
    required("MessageBody", body.map(|body| &*body.0).filter(|body| !body.is_empty()))
}

/// The bytes that count towards the size limits.
fn size(message: &SendMessage<'_>) -> usize {
    let body = message.message_body.as_ref().map_or(0, |body| body.0.len());
    body + message.message_attributes.as_ref().map_or(0, attributes::size)
}
