//! Checks one message, digests it, and seals it into the payload that is stored.

use bytes::Bytes;
use ferryq_catalog::Queue;
use ferryq_queue::{Key, NewMessage};
use uuid::Uuid;

use crate::input::{Integer, RawText, SendMessage, Text, required};
use crate::keys::Sealer;
use crate::message::ids::{self, IdHasher};
use crate::message::{attributes, characters, system_attributes};
use crate::output::{Md5, Sent};
use crate::payload::{Content, Payload};
use crate::queues::options;
use crate::{Caller, Error, ErrorKind, Result, Service, now_millis};

const WRONG_QUEUE_TYPE: &str =
    "The request include parameter that is not valid for this queue type.";

impl Service {
    pub(crate) async fn packer<'a>(
        &'a self,
        caller: &'a Caller<'a>,
        queue: &'a Queue,
        too_long: &'static str,
    ) -> Result<Packer<'a>> {
        Ok(Packer {
            sealer: self.sealer_for(queue).await?,
            sender_id: caller.principal_id(),
            trace_header: caller.trace_header,
            queue,
            hasher: &self.keys().ids,
            sent_timestamp: now_millis(),
            too_long,
        })
    }
}

/// What the messages of one request have in common.
pub(crate) struct Packer<'a> {
    sealer: Option<Sealer>,
    sender_id: String,
    trace_header: Option<&'a str>,
    queue: &'a Queue,
    hasher: &'a IdHasher,
    sent_timestamp: u64,
    /// How the error for an oversized message starts, which differs in a batch.
    too_long: &'static str,
}

impl Packer<'_> {
    /// `input` must have passed [`require_fifo_ids`].
    pub(crate) fn pack(&self, input: SendMessage<'_>) -> Result<(NewMessage, Sent)> {
        self.check(&input)?;
        let delay_seconds = self.delay_seconds(input.delay_seconds)?;
        let (attributes, attributes_md5) = attributes::check(input.message_attributes)?;
        let (trace_header, system_attributes_md5) =
            system_attributes::trace_header(input.message_system_attributes, self.trace_header)?;
        let body = input.message_body.unwrap_or_default().0;
        let group_id = input.message_group_id.map(|id| id.0.into_owned());
        let group = group_id.as_deref().map_or(Ok(0), |id| self.hasher.group(id))?;
        let deduplication_id = self.deduplication_id(input.message_deduplication_id, &body)?;
        let deduplication =
            deduplication_id.as_deref().map(|id| self.hasher.deduplication(id)).transpose()?;
        let (id, body_md5) = (Uuid::new_v4(), Md5::of(&body));

        let content = Content {
            body: body.into_owned().into(),
            body_md5: Bytes::copy_from_slice(&body_md5.0),
            attributes,
            trace_header,
            group_id,
            deduplication_id,
        };
        let payload = Payload {
            id: Bytes::copy_from_slice(id.as_bytes()),
            sent_timestamp: self.sent_timestamp,
            sender_id: self.sender_id.clone(),
            ..Payload::holding(&content, self.sealer.as_ref())
        };
        let (high, low) = id.as_u64_pair();
        let message = NewMessage {
            payload: payload.store(),
            delay_seconds,
            group,
            deduplication,
            message_id: deduplication.and(Some(Key { high, low })),
        };
        let sequence_number = None;
        Ok((message, Sent { id, body_md5, attributes_md5, system_attributes_md5, sequence_number }))
    }

    fn check(&self, input: &SendMessage<'_>) -> Result<()> {
        let body = required_body(input.message_body.as_ref())?;
        let limit = self.queue.settings().maximum_message_size;
        if size(input) > limit as usize {
            let reason = format!("Message must be shorter than {limit} bytes.");
            return Err(Error::invalid(format!("{} Reason: {reason}", self.too_long)));
        }
        characters::check(body, ErrorKind::InvalidMessageContents, "the message body")
    }

    fn delay_seconds(&self, given: Option<Integer>) -> Result<u32> {
        let settings = self.queue.settings();
        let invalid =
            |delay: Integer, reason: &str| Error::invalid_value("DelaySeconds", delay.0, reason);
        match (given, settings.fifo) {
            (None, _) | (Some(Integer(0)), Some(_)) => Ok(settings.delay_seconds),
            (Some(delay), Some(_)) => Err(invalid(delay, WRONG_QUEUE_TYPE)),
            (Some(delay), None) => {
                let longest = options::longest_delay_seconds(self.queue);
                let reason = || format!("DelaySeconds must be >= 0 and <= {longest}.");
                delay.if_within(0..=longest).ok_or_else(|| invalid(delay, &reason()))
            }
        }
    }

    fn deduplication_id(&self, given: Option<Text<'_>>, body: &[u8]) -> Result<Option<String>> {
        match (given, self.queue.settings().fifo) {
            (None, None) => Ok(None),
            (None, Some(_)) => Ok(Some(ids::deduplication_id_of(body))),
            (Some(id), Some(_)) => Ok(Some(id.0.into_owned())),
            (Some(id), None) => {
                Err(Error::invalid_value("MessageDeduplicationId", &*id, WRONG_QUEUE_TYPE))
            }
        }
    }
}

pub(crate) fn require_fifo_ids(queue: &Queue, message: &SendMessage<'_>) -> Result<()> {
    let Some(fifo) = queue.settings().fifo else { return Ok(()) };
    required("MessageGroupId", message.message_group_id.as_ref())?;
    if message.message_deduplication_id.is_none() && !fifo.content_based_deduplication {
        return Err(Error::invalid(
            "The queue should either have ContentBasedDeduplication enabled or \
             MessageDeduplicationId provided explicitly",
        ));
    }
    Ok(())
}

pub(crate) fn required_body<'a>(body: Option<&'a RawText<'_>>) -> Result<&'a [u8]> {
    required("MessageBody", body.map(|body| &*body.0).filter(|body| !body.is_empty()))
}

/// The bytes that count towards the size limits.
pub(crate) fn size(message: &SendMessage<'_>) -> usize {
    let body = message.message_body.as_ref().map_or(0, |body| body.0.len());
    body + message.message_attributes.as_ref().map_or(0, attributes::size)
}
