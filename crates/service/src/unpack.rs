//! Opens stored payloads, and keeps the attributes that were asked for.

use std::borrow::Cow;
use std::mem;

use ferryq_catalog::Queue;
use ferryq_crypto::DataKey;
use ferryq_queue::Delivery;
use uuid::Uuid;

use crate::input::{ReceiveMessage, Text};
use crate::message::{attributes, ids, system_attributes};
use crate::output::{Md5, Message};
use crate::payload::Payload;
use crate::request_id::request_id;
use crate::{Deliveries, Error, ErrorKind, Output, Result, Service};

impl Service {
    pub(crate) async fn unpack_all(
        &self,
        queue: &Queue,
        taken: Deliveries,
        selection: &Selection<'_>,
    ) -> Unpacked {
        let mut unpacked = Unpacked::default();
        for mut delivery in taken.deliveries {
            let sequence = delivery.receipt.unwrap_or_default().sequence;
            let payload = Payload::load(mem::take(&mut delivery.payload));
            let key = match payload.as_ref().and_then(|payload| payload.key) {
                Some(key) => self.opener_for(queue, key).await.map(Some),
                None => Ok(None),
            };
            let message = key.and_then(|key| {
                // A damaged message stays received, so that it does not block the queue for ever.
                unpacked.kept.push(sequence);
                let unpack = |it| {
                    self.unpack(queue, taken.partition, delivery, it, key.as_deref(), selection)
                };
                payload.and_then(unpack).ok_or_else(|| {
                    tracing::error!(
                        queue = queue.name,
                        request_id = request_id(),
                        "a message fails its checksum, and was withheld"
                    );
                    ErrorKind::InternalFailure.with("A stored message is damaged.")
                })
            });
            match message {
                Ok(message) => unpacked.messages.push(message),
                Err(error) => unpacked.failure = Some(error),
            }
            // On a FIFO queue, the others would overtake it.
            if unpacked.failure.is_some() && queue.settings().fifo.is_some() {
                break;
            }
        }
        unpacked
    }

    /// `None` if the delivery is not what a send stores. Without a lease it gets no handle.
    pub(crate) fn unpack(
        &self,
        queue: &Queue,
        partition: u64,
        delivery: Delivery,
        payload: Payload,
        key: Option<&DataKey>,
        selection: &Selection<'_>,
    ) -> Option<Message> {
        let (receipt, mut content) = (delivery.receipt?, payload.open(key)?);
        content.attributes.retain(|it| attributes::is_selected(&it.name, &selection.user));
        let index = || queue.partitions.iter().position(|it| it.id == partition);
        let index = queue.settings().fifo.and_then(|_| index());
        Some(Message {
            id: Uuid::from_slice(&payload.id).ok()?,
            receipt_handle: (receipt.lease > 0)
                .then(|| self.keys().handles.issue(queue.id, partition, receipt)),
            body: mem::take(&mut content.body),
            body_md5: Md5(content.body_md5[..].try_into().ok()?),
            system_attributes: system_attributes::select(
                &selection.system,
                payload,
                &mut content,
                &delivery,
                index.map(|index| ids::sequence_number(index, receipt.sequence)),
                |name| self.arn_of(&queue.account_id, name),
            ),
            attributes_md5: Md5::of_attributes(&content.attributes),
            attributes: content.attributes,
        })
    }
}

#[derive(Default)]
pub(crate) struct Unpacked {
    pub(crate) messages: Vec<Message>,
    /// The sequence numbers of those that count as received.
    pub(crate) kept: Vec<u64>,
    /// Why one was left out.
    failure: Option<Error>,
}

impl Unpacked {
    pub(crate) fn into_output(self) -> Result<Output> {
        self.failure
            .filter(|_| self.messages.is_empty())
            .map_or(Ok(Output::Messages(self.messages)), Err)
    }
}

/// The names of the attributes that a receive asks for.
pub(crate) struct Selection<'a> {
    system: Cow<'a, [Text<'a>]>,
    user: Cow<'a, [Text<'a>]>,
}

const EVERY_NAME: &[Text<'_>] = &[Text(Cow::Borrowed("All"))];

impl<'a> Selection<'a> {
    pub(crate) const ALL: Self =
        Self { system: Cow::Borrowed(EVERY_NAME), user: Cow::Borrowed(EVERY_NAME) };

    pub(crate) fn of(input: ReceiveMessage<'a>) -> Result<Self> {
        let names = input.message_system_attribute_names.unwrap_or_default();
        let mut system = names.items("MessageSystemAttributeNames")?;
        system.extend(input.attribute_names.unwrap_or_default().items("AttributeNames")?);
        let names = input.message_attribute_names.unwrap_or_default();
        Ok(Self { system: system.into(), user: names.items("MessageAttributeNames")?.into() })
    }
}
