//! One published message, checked, and the forms that it takes for filters and for queues.

use std::borrow::Cow;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ferryq_catalog::Queue;
use ferryq_queue::Key;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::invalid;
use crate::input::{self, AttributeValue, Blob, Publish, RawText, SendMessage, Text, required};
use crate::message::ids::{self, IdHasher};
use crate::message::{attributes, characters};
use crate::output::{Attribute, Md5};
use crate::payload::Content;
use crate::{ErrorKind, Result, now_millis};

const MAX_RAW_ATTRIBUTES: usize = 10;
const MAX_SUBJECT_CHARACTERS: usize = 100;
const NO_SEQUENCE_YET: &str = "00000000000000000000";
/// Where an envelope has the digits of its sequence number.
const SEQUENCE_AT: usize = r#"{"Type":"Notification","MessageId":"","SequenceNumber":""#.len()
    + uuid::fmt::Hyphenated::LENGTH;

pub(super) struct Notice<'a> {
    pub(super) id: Uuid,
    /// As a partition knows them. 0 and `None` where it has none.
    pub(super) group: u64,
    pub(super) deduplication: Option<Key>,
    body: Cow<'a, str>,
    subject: Option<Text<'a>>,
    attributes: Vec<Attribute>,
    group_id: Option<Text<'a>>,
    deduplication_id: Option<String>,
    topic_arn: &'a str,
    envelope: OnceLock<String>,
    body_json: OnceLock<Value>,
    attributes_json: OnceLock<Value>,
}

pub(super) fn size(input: &Publish<'_>) -> usize {
    input.message.as_ref().map_or(0, |it| it.0.len())
        + input.message_attributes.as_ref().map_or(0, attributes::size)
}

impl<'a> Notice<'a> {
    pub(super) fn of(
        input: Publish<'a>,
        topic: &Queue,
        topic_arn: &'a str,
        hasher: &IdHasher,
    ) -> Result<Self> {
        let settings = topic.settings();
        if size(&input) > settings.maximum_message_size as usize {
            return Err(invalid(
                "Message",
                &format!(
                    "Message too long. The topic takes {} bytes.",
                    settings.maximum_message_size
                ),
            ));
        }
        let message = required("Message", input.message.filter(|it| !it.0.is_empty()))?.0;
        let deduplication_id = match (settings.fifo, input.message_deduplication_id) {
            (None, None) => None,
            (None, Some(_)) => {
                return Err(invalid("MessageDeduplicationId", "It is for FIFO topics."));
            }
            (Some(_), _) if input.message_group_id.is_none() => {
                return Err(invalid("MessageGroupId", "A FIFO topic needs one."));
            }
            (Some(_), Some(id)) => Some(id.to_string()),
            (Some(fifo), None) if fifo.content_based_deduplication => {
                Some(ids::deduplication_id_of(&message))
            }
            (Some(_), None) => {
                return Err(invalid(
                    "MessageDeduplicationId",
                    "The topic needs one, or ContentBasedDeduplication.",
                ));
            }
        };
        let is_subject = |it: &Text<'_>| {
            (1..=MAX_SUBJECT_CHARACTERS).contains(&it.chars().count())
                && !it.contains(char::is_control)
        };
        if !input.subject.as_ref().is_none_or(is_subject) {
            return Err(invalid(
                "Subject",
                "It has 1 to 100 characters, and no control character.",
            ));
        }
        Ok(Self {
            id: Uuid::new_v4(),
            group: input.message_group_id.as_deref().map_or(Ok(0), |id| hasher.group(id))?,
            deduplication: deduplication_id
                .as_deref()
                .map(|id| hasher.deduplication(id))
                .transpose()?,
            body: body_for_queues(message, input.message_structure.as_deref())?,
            subject: input.subject,
            attributes: attributes::check(input.message_attributes)
                .map_err(|error| {
                    crate::ErrorKind::Sns("ParameterValueInvalid").with(error.message)
                })?
                .0,
            group_id: input.message_group_id,
            deduplication_id,
            topic_arn,
            envelope: OnceLock::new(),
            body_json: OnceLock::new(),
            attributes_json: OnceLock::new(),
        })
    }

    pub(super) fn bytes(&self) -> usize {
        let size = |it: &Attribute| it.name.len() + it.data_type.len() + it.value.len();
        self.body.len() + self.attributes.iter().map(size).sum::<usize>()
    }

    /// Refuses what that queue would have to discard.
    pub(super) fn check_fits(&self, queue: &Queue, is_raw: bool) -> Result<()> {
        let refuse = |reason: &str| {
            invalid("Message", &format!("The subscribed queue {} {reason}", queue.name))
        };
        let (body, limit) = (self.body_for(is_raw), queue.settings().maximum_message_size);
        let size = if is_raw { self.bytes() } else { body.len() };
        if size > limit as usize {
            return Err(refuse(&format!("takes {limit} bytes, and would get {size}.")));
        } else if is_raw && self.attributes.len() > MAX_RAW_ATTRIBUTES {
            return Err(refuse("has raw delivery, which carries at most 10 attributes."));
        }
        Ok(())
    }

    /// Refuses a form that no queue could hold.
    pub(super) fn check_characters(&self, is_raw: bool) -> Result<()> {
        characters::check(
            self.body_for(is_raw).as_bytes(),
            ErrorKind::InvalidParameterValue,
            "the message",
        )
    }

    pub(super) fn as_send(&self, queue: &Queue, is_raw: bool) -> SendMessage<'_> {
        let deduplication_id =
            self.deduplication_id.as_deref().filter(|_| queue.settings().fifo.is_some());
        SendMessage {
            message_body: Some(RawText(self.body_for(is_raw).as_bytes().into())),
            message_attributes: is_raw
                .then(|| input::Map(self.attributes.iter().map(as_input).collect())),
            message_group_id: self.group_id.as_deref().map(|id| Text(id.into())),
            message_deduplication_id: deduplication_id.map(|id| Text(id.into())),
            ..SendMessage::default()
        }
    }

    pub(super) fn body_as_json(&self) -> &Value {
        self.body_json.get_or_init(|| serde_json::from_str(&self.body).unwrap_or_default())
    }

    /// Binary ones are left out.
    pub(super) fn attributes_as_json(&self) -> &Value {
        let member = |it: &Attribute| {
            let text = String::from_utf8_lossy(&it.value);
            let is_json = it.data_type.starts_with("Number") || it.data_type == "String.Array";
            let parsed = is_json.then(|| serde_json::from_str(&text).ok()).flatten();
            (it.name.clone(), parsed.unwrap_or_else(|| text.into()))
        };
        let members = self.attributes.iter().filter(|it| !it.is_binary()).map(member);
        self.attributes_json.get_or_init(|| Map::from_iter(members).into())
    }

    fn body_for(&self, is_raw: bool) -> &str {
        if is_raw { &self.body } else { self.envelope.get_or_init(|| self.new_envelope()) }
    }

    fn new_envelope(&self) -> String {
        let attribute = |it: &Attribute| {
            let value = if it.is_binary() {
                BASE64_STANDARD.encode(&it.value)
            } else {
                String::from_utf8_lossy(&it.value).into()
            };
            (it.name.clone(), json!({"Type": it.data_type, "Value": value}))
        };
        let now = Timestamp::from_millisecond(now_millis() as i64).unwrap_or_default();
        let mut envelope = json!({
            "Type": "Notification",
            "MessageId": self.id.to_string(),
            "SequenceNumber": self.deduplication.and(Some(NO_SEQUENCE_YET)),
            "TopicArn": self.topic_arn,
            "Subject": self.subject.as_deref(),
            "Message": self.body,
            "Timestamp": format!("{now:.3}"),
            "MessageAttributes": (!self.attributes.is_empty()).then(|| Map::from_iter(self.attributes.iter().map(attribute))),
        });
        envelope
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|_, member| !member.is_null()));
        envelope.to_string()
    }
}

/// Completes a FIFO topic's envelope. `None` if it is none.
pub(crate) fn with_sequence_number(content: Content, sequence: u64) -> Option<Content> {
    let (mut body, number) =
        (Vec::from(content.body), ids::sequence_number(0, sequence).to_string());
    body.get_mut(SEQUENCE_AT..SEQUENCE_AT + number.len())?.copy_from_slice(number.as_bytes());
    let body_md5 = Bytes::copy_from_slice(&Md5::of(&body).0);
    Some(Content { body: body.into(), body_md5, ..content })
}

fn body_for_queues<'a>(message: Cow<'a, [u8]>, structure: Option<&str>) -> Result<Cow<'a, str>> {
    let text = match message {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
    };
    let text = text.ok_or_else(|| invalid("Message", "It is not UTF-8."))?;
    if structure != Some("json") {
        return Ok(text);
    }
    let by_protocol: Value = serde_json::from_str(&text).unwrap_or_default();
    let own = by_protocol["default"]
        .as_str()
        .map(|default| by_protocol["sqs"].as_str().unwrap_or(default));
    let reason = "It must be a JSON object with a default entry, and not empty for queues.";
    own.filter(|it| !it.is_empty())
        .map(|it| it.to_owned().into())
        .ok_or_else(|| invalid("Message Structure", reason))
}

fn as_input(attribute: &Attribute) -> (Text<'_>, AttributeValue<'_>) {
    let is_binary = attribute.is_binary();
    let value = AttributeValue {
        data_type: Some(Text(attribute.data_type.as_str().into())),
        string_value: (!is_binary).then(|| RawText(attribute.value[..].into())),
        binary_value: is_binary.then(|| Blob(attribute.value.to_vec())),
        ..AttributeValue::default()
    };
    (Text(attribute.name.as_str().into()), value)
}
