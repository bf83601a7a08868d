//! What clients saw happen to each message, and the promises that it must keep.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(crate) struct History {
    /// By body, which is unique.
    stories: BTreeMap<String, Story>,
    pub(crate) sends: usize,
    pub(crate) deletes: usize,
    pub(crate) errors: Vec<String>,
}

#[derive(Debug, Default)]
struct Story {
    offered: bool,
    acknowledged_id: Option<String>,
    deliveries: Vec<Delivery>,
    deleted: Option<Instant>,
}

/// The server handed the message out at some moment between `asked` and `answered`.
#[derive(Debug)]
pub(crate) struct Delivery {
    pub(crate) id: String,
    pub(crate) asked: Instant,
    pub(crate) answered: Instant,
}

impl History {
    /// Makes the body of a message that is about to be sent.
    pub(crate) fn offer(&mut self) -> String {
        let body = format!("message-{}", self.stories.len());
        self.story(&body).offered = true;
        body
    }

    pub(crate) fn sent(&mut self, body: &str, id: String) {
        self.sends += 1;
        self.story(body).acknowledged_id = Some(id);
    }

    pub(crate) fn delivered(&mut self, body: &str, delivery: Delivery) {
        self.story(body).deliveries.push(delivery);
    }

    pub(crate) fn deleted(&mut self, body: &str, at: Instant) {
        self.deletes += 1;
        self.story(body).deleted.get_or_insert(at);
    }

    /// The promises that were broken, judged once the queue is empty.
    pub(crate) fn faults(&self, visibility: Duration) -> Vec<String> {
        let faults = self.stories.iter().filter_map(|(body, story)| {
            story.fault(visibility).map(|fault| format!("{body} {fault}: {story:?}"))
        });
        faults.collect()
    }

    fn story(&mut self, body: &str) -> &mut Story {
        self.stories.entry(body.to_owned()).or_default()
    }
}

impl Story {
    fn fault(&self, visibility: Duration) -> Option<&'static str> {
        let Some(first) = self.deliveries.first() else {
            return self.acknowledged_id.is_some().then_some("was lost");
        };
        let id = self.acknowledged_id.as_ref().unwrap_or(&first.id);
        let after_delete = |delivery: &Delivery| self.deleted.is_some_and(|at| delivery.asked > at);
        let too_soon =
            |pair: &[Delivery]| pair[1].answered - pair[0].asked.min(pair[1].asked) < visibility;
        if !self.offered {
            Some("was never sent")
        } else if self.deliveries.iter().any(|delivery| delivery.id != *id) {
            Some("was stored twice")
        } else if self.deliveries.iter().any(after_delete) {
            Some("returned after its delete")
        } else if self.deliveries.windows(2).any(too_soon) {
            Some("was handed out again inside its visibility timeout")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges a message that was acknowledged as "a", with times in seconds.
    fn judge(deliveries: &[(&str, u64)], deleted: Option<u64>) -> Option<&'static str> {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let deliveries = deliveries.iter().map(|&(id, seconds)| Delivery {
            id: id.to_owned(),
            asked: at(seconds),
            answered: at(seconds + 1),
        });
        let story = Story {
            offered: true,
            acknowledged_id: Some("a".to_owned()),
            deliveries: deliveries.collect(),
            deleted: deleted.map(at),
        };
        story.fault(Duration::from_secs(30))
    }

    #[test]
    fn a_redelivery_after_the_timeout_is_no_fault() {
        assert_eq!(judge(&[("a", 0), ("a", 30)], Some(32)), None);
    }

    #[test]
    fn each_broken_promise_is_caught() {
        assert_eq!(judge(&[], None), Some("was lost"));
        assert_eq!(judge(&[("a", 0), ("b", 40)], None), Some("was stored twice"));
        assert_eq!(judge(&[("a", 0), ("a", 40)], Some(2)), Some("returned after its delete"));
        let early = Some("was handed out again inside its visibility timeout");
        assert_eq!(judge(&[("a", 0), ("a", 10)], None), early);
    }
}
