//! Where a message goes when it moves to another queue, and what changes in its payload. Its
//! content never does.

use bytes::Bytes;
use ferryq_catalog::Queue;
use ferryq_queue::Route;
use uuid::Uuid;

use crate::now_millis;
use crate::payload::Payload;

/// Amazon's words for why a move task failed.
pub const NO_DESTINATION: &str = "AWS.SimpleQueueService.NonExistentQueue";
pub const NO_ORIGIN: &str = "CouldNotDetermineMessageSource";
pub const NOT_ALLOWED: &str = "AccessDenied";

pub fn route_to(queue: &Queue) -> Route {
    Route { partitions: queue.partitions.iter().map(|partition| partition.id).collect() }
}

/// The message keeps its id, and remembers the queue that gave up on it.
pub fn dead_lettered(payload: Bytes, source: &Queue) -> Bytes {
    rewrite(payload, |payload| {
        payload.dead_letter_source = Some(source.name.clone());
        if source.settings().fifo.is_some() {
            payload.deduplication_id = Uuid::from_slice(&payload.id).ok().map(String::from);
        }
    })
}

/// A move task makes a new message of it.
pub fn redriven(payload: Bytes) -> Bytes {
    rewrite(payload, |payload| {
        payload.id = Bytes::copy_from_slice(Uuid::new_v4().as_bytes());
        payload.sent_timestamp = now_millis();
        payload.dead_letter_source = None;
    })
}

/// Each queue gets a FIFO topic's message under an id of its own.
pub fn published(payload: Bytes, sequence: u64) -> Bytes {
    rewrite(payload, |payload| {
        payload.id = Bytes::copy_from_slice(Uuid::new_v4().as_bytes());
        payload.topic_sequence = payload.topic_sequence.and(Some(sequence));
    })
}

/// A payload that cannot be read moves as it is, so that it is neither lost nor in the way.
pub(crate) fn rewrite(stored: Bytes, edit: impl FnOnce(&mut Payload)) -> Bytes {
    let Some(mut payload) = Payload::load(stored.clone()) else { return stored };
    edit(&mut payload);
    payload.store()
}

#[cfg(test)]
mod tests {
    use ferryq_catalog::{Fifo, Settings};

    use super::*;

    #[test]
    fn a_round_trip_changes_only_what_sqs_changes() {
        let id = Uuid::new_v4();
        let sent = Payload {
            id: Bytes::copy_from_slice(id.as_bytes()),
            sent_timestamp: 5,
            content: "sealed".into(),
            ..Payload::default()
        };
        let settings = Some(Settings { fifo: Some(Fifo::default()), ..Settings::default() });
        let source = Queue { name: "jobs.fifo".to_owned(), settings, ..Queue::default() };

        let dead = dead_lettered(sent.clone().store(), &source);
        let kept = Payload { deduplication_id: Some(id.to_string()), ..sent };
        let expected = Payload { dead_letter_source: Some(source.name), ..kept.clone() };
        assert_eq!(Payload::load(dead.clone()), Some(expected));

        let back = Payload::load(redriven(dead)).unwrap();
        assert!(back.id != kept.id && back.sent_timestamp > kept.sent_timestamp);
        assert_eq!(Payload { id: kept.id.clone(), sent_timestamp: 5, ..back }, kept);
    }

    #[test]
    fn an_unreadable_payload_is_kept() {
        assert_eq!(redriven(Bytes::from_static(b"\xFF")), b"\xFF"[..]);
    }
}
