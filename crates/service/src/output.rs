//! What the actions answer.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Result;
pub use crate::message::digest::Md5;
pub use crate::payload::Attribute;
pub use crate::receipt_handle::ReceiptHandle;

/// A queue's history has a sample for each of these, for an hour.
pub const SAMPLE_SECONDS: u64 = 30;
pub const SAMPLES: u64 = 3600 / SAMPLE_SECONDS;

#[derive(Debug)]
pub enum Output {
    /// The action has no output.
    Nothing,
    Sent(Sent),
    SentBatch(Vec<Entry<Sent>>),
    Messages(Vec<Message>),
    /// Of whatever has no more to say of an entry than whether it succeeded.
    Batch(Vec<Entry<()>>),
    Queue(QueuePath),
    Queues(Page),
    DeadLetterSources(Page),
    TaskHandle(String),
    MoveTasks(Vec<MoveTask>),
    MessagesMoved(u64),
    Attributes(Vec<(&'static str, String)>),
    Tags(BTreeMap<String, String>),
    /// The attributes of a topic or a subscription.
    Entries(BTreeMap<String, String>),
    /// `stored` leaves out duplicates.
    Imported {
        stored: u64,
        failed: Vec<Entry<()>>,
    },
    Overview(Overview),
    Peeked(Peeked),
    /// An object, of the APIs other than SQS. Its null members are left out.
    Record(serde_json::Value),
}

/// `/account/name`: a queue's URL, less the origin that the client reaches this node by.
#[derive(Debug)]
pub struct QueuePath(pub String);

/// Part of a list of queues.
#[derive(Debug, Default)]
pub struct Page {
    pub queues: Vec<QueuePath>,
    pub next_token: Option<String>,
}

/// The result of one entry of a batch.
#[derive(Debug)]
pub struct Entry<T> {
    pub id: String,
    pub result: Result<T>,
}

#[derive(Debug)]
pub struct Sent {
    pub id: Uuid,
    pub body_md5: Md5,
    pub attributes_md5: Option<Md5>,
    pub system_attributes_md5: Option<Md5>,
    pub sequence_number: Option<u128>,
}

/// A message, with only the attributes that were asked for.
#[derive(Debug)]
pub struct Message {
    pub id: Uuid,
    /// `None` for one that was only looked at.
    pub receipt_handle: Option<ReceiptHandle>,
    /// UTF-8.
    pub body: Bytes,
    pub body_md5: Md5,
    pub system_attributes: Vec<(&'static str, String)>,
    pub attributes: Vec<Attribute>,
    pub attributes_md5: Option<Md5>,
}

#[derive(Debug, Default)]
pub struct MoveTask {
    pub handle: Option<String>,
    pub status: &'static str,
    pub source_arn: String,
    pub destination_arn: Option<String>,
    pub messages_per_second: Option<u32>,
    pub messages_moved: u64,
    pub messages_to_move: u64,
    pub failure_reason: Option<String>,
    /// Wall-clock milliseconds.
    pub started_timestamp: u64,
}

#[derive(Debug, Default)]
pub struct Peeked {
    pub messages: Vec<PeekedMessage>,
    /// How many messages were read to find these.
    pub examined: u64,
    pub next_token: Option<String>,
}

#[derive(Debug)]
pub struct PeekedMessage {
    pub message: Message,
    /// Names it within its queue, for as long as it is there.
    pub position: String,
    pub state: &'static str,
    pub hidden_millis: u64,
    /// For the oldest of a FIFO group: how many others the group has.
    pub followers: u64,
    /// The position of the oldest of its FIFO group, while that is hidden.
    pub blocked_by: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Overview {
    pub queues: Vec<Summary>,
    /// The rest is about all queues that match, listed or not.
    pub matching: u64,
    pub dead_letter_queues_with_messages: u64,
    /// The totals leave those out.
    pub without_leader: u64,
    pub totals: Figures,
}

/// Only the name is told to a caller who may not get the queue's attributes.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Summary {
    pub name: String,
    pub denied: bool,
    pub partitions: u64,
    pub dead_letter_queue: Option<String>,
    /// How many queues have this one as their dead-letter queue.
    pub dead_letter_sources: u64,
    /// `None` while a partition has no leader in reach.
    pub figures: Option<Figures>,
    /// Oldest first, and without `figures`.
    pub history: Vec<Figures>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Figures {
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
    pub oldest_age_seconds: u64,
    pub added_per_minute: u64,
    pub received_per_minute: u64,
    pub deleted_per_minute: u64,
}

impl Summary {
    pub fn holds_dead_letters(&self) -> bool {
        self.dead_letter_sources > 0 && self.figures.is_some_and(|it| it.messages() > 0)
    }
}

impl Figures {
    pub fn messages(&self) -> u64 {
        self.visible + self.in_flight + self.delayed
    }
}
