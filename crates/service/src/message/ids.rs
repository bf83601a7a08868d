//! The ids of groups, duplicates and receive attempts, and the numbers of FIFO messages.
//!
//! A partition sees only a keyed hash of an id. So its memory does not grow with an id's length,
//! and no client can choose ids that collide.

use ferryq_queue::Key;
use ring::digest::{SHA256, digest};
use siphasher::sip128::SipHasher24;

use crate::queues::limits::MAX_PARTITIONS;
use crate::{Error, Result};

/// Gives every sequence number 20 digits, so that text and numeric order agree.
const FIRST_SEQUENCE_NUMBER: u128 = 10u128.pow(19);

/// Checks an id's syntax, and hashes it under a key that serves its kind alone.
pub(crate) struct IdHasher {
    group: SipHasher24,
    deduplication: SipHasher24,
    attempt: SipHasher24,
}

impl IdHasher {
    pub(crate) fn new(key: &[u8; 16]) -> Self {
        // No purpose has the length of a receipt handle's fields, whose hash clients see.
        let derive = |purpose: &str| {
            let derived = SipHasher24::new_with_key(key).hash(purpose.as_bytes());
            SipHasher24::new_with_key(&derived.as_bytes())
        };
        Self {
            group: derive("group"),
            deduplication: derive("deduplication"),
            attempt: derive("attempt"),
        }
    }

    /// Never 0, which stands for no group.
    pub(crate) fn group(&self, id: &str) -> Result<u64> {
        hash(&self.group, "MessageGroupId", id).map(|key| key.low.max(1))
    }

    pub(crate) fn deduplication(&self, id: &str) -> Result<Key> {
        hash(&self.deduplication, "MessageDeduplicationId", id)
    }

    pub(crate) fn attempt(&self, id: &str) -> Result<Key> {
        hash(&self.attempt, "ReceiveRequestAttemptId", id)
    }
}

pub(crate) fn deduplication_id_of(body: &[u8]) -> String {
    hex::encode(digest(&SHA256, body))
}

/// Unique in its queue, and rising within a partition and so within a group.
pub(crate) fn sequence_number(partition_index: usize, sequence: u64) -> u128 {
    let place = u128::from(sequence) * u128::from(MAX_PARTITIONS) + partition_index as u128;
    FIRST_SEQUENCE_NUMBER + place
}

fn hash(hasher: &SipHasher24, parameter: &str, id: &str) -> Result<Key> {
    if !(1..=128).contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_graphic()) {
        let reason = format!(
            "{parameter} can only include alphanumeric and punctuation characters. \
             1 to 128 in length."
        );
        return Err(Error::invalid_value(parameter, id, &reason));
    }
    let (high, low) = hasher.hash(id.as_bytes()).as_u64();
    Ok(Key { high, low })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_hash_depends_on_the_id_its_kind_and_the_key() {
        let mut hashes = BTreeSet::new();
        for hasher in [[1; 16], [2; 16], [1; 16]].iter().map(IdHasher::new) {
            for id in ["a", "b"] {
                let keys = [hasher.deduplication(id), hasher.attempt(id)];
                hashes.extend(keys.map(|key| key.unwrap().low));
                hashes.insert(hasher.group(id).unwrap());
            }
        }
        assert_eq!(hashes.len(), 2 * 2 * 3);
    }

    #[test]
    fn partitions_share_no_sequence_number() {
        assert_eq!(sequence_number(0, 0).to_string(), "10000000000000000000");
        assert_eq!(sequence_number(MAX_PARTITIONS as usize - 1, 7) + 1, sequence_number(0, 8));
    }
}
