//! A FIFO queue stores a deduplication id's message once in five minutes.
//!
//! The first use of an id is filed under the id, and a use by another group under both. So either
//! scope can be answered from the same records, and a change of scope forgets nothing.

use crate::window::Entry;
use crate::{Fifo, FormerScope, Key, Millis, Partition, SentRecord, SequencedMessage};

/// Amazon's documented time for a setting to spread, which clients have been seen to meet.
const SCOPE_CHANGE_SECONDS: u32 = 60;

impl Entry for SentRecord {
    fn key(&self) -> Key {
        Key { high: self.key_high, low: self.key_low }
    }

    fn time(&self) -> Millis {
        self.sent_at
    }
}

fn within_group(key: Key, group: u64) -> Key {
    Key { high: key.high, low: key.low ^ group }
}

impl Partition {
    pub(crate) fn original_of(&self, key: Key, group: u64) -> Option<SequencedMessage> {
        let per_group = self.settings.fifo.is_some_and(|fifo| self.scope_is_per_group(fifo));
        let first = self.sent.get(key).filter(|first| !per_group || first.group == group);
        let original = first.or_else(|| self.sent.get(within_group(key, group)))?;
        let message_id = Some(Key { high: original.id_high, low: original.id_low });
        Some(SequencedMessage { sequence: original.sequence, message_id })
    }

    pub(crate) fn remember_sent(&mut self, key: Key, group: u64, message: SequencedMessage) {
        let key = if self.sent.get(key).is_some() { within_group(key, group) } else { key };
        let id = message.message_id.expect("a FIFO message has an id");
        self.sent.push(SentRecord {
            key_high: key.high,
            key_low: key.low,
            sent_at: self.now,
            group,
            sequence: message.sequence,
            id_high: id.high,
            id_low: id.low,
        });
    }

    pub(crate) fn keep_former_scope(&mut self, former: Fifo, fifo: Fifo) {
        if former.deduplicate_per_group != fifo.deduplicate_per_group {
            let per_group = self.scope_is_per_group(former);
            self.former_scope =
                FormerScope { per_group, holds_until: self.after(SCOPE_CHANGE_SECONDS) };
        }
    }

    fn scope_is_per_group(&self, fifo: Fifo) -> bool {
        let former = self.former_scope;
        if self.now < former.holds_until { former.per_group } else { fifo.deduplicate_per_group }
    }
}
