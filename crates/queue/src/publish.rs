//! A FIFO topic's partition. It only numbers and deduplicates, and its outbox does the rest: each
//! queue gets each message once, and all get them in the same order.

use crate::outgoing::Cause;
use crate::{
    Copies, History, Partition, Publication, Publish, Sequenced, SequencedMessage, outcome,
};

impl Partition {
    pub(crate) fn publish(&mut self, Publish { publications }: Publish) -> outcome::Kind {
        let messages = publications.into_iter().map(|it| self.publish_one(it)).collect();
        outcome::Kind::Sequenced(Sequenced { messages, outbox_through: self.last_outbox_serial })
    }

    fn publish_one(&mut self, publication: Publication) -> SequencedMessage {
        let Publication { group, deduplication, message_id, copies } = publication;
        let key = deduplication.expect("a publication has a deduplication id");
        if let Some(original) = self.original_of(key, group) {
            return original;
        }
        self.next_sequence += 1;
        let published = SequencedMessage { sequence: self.next_sequence, message_id };
        self.remember_sent(key, group, published);
        for Copies { payload, targets } in copies {
            for target in targets {
                let copy = self.add(payload.clone(), group, History::default());
                self.move_to_outbox(copy, target, Some(Cause::Published(published.sequence)));
            }
        }
        published
    }
}
