//! A partition as key-value records. A checkpoint costs what changed, not what is stored.

use bytes::Bytes;
use prost::{DecodeError, Message};

use crate::sequence_set::sequences;
use crate::{Header, Page, Partition};

// The header sorts first, because restoring a page needs the time.
const HEADER: u8 = b'h';
const PAGE: u8 = b'p';

/// What to write over the previous checkpoint. `None` deletes.
#[derive(Debug)]
pub struct Checkpoint {
    /// Everything stored so far is to be deleted first.
    pub cleared: bool,
    pub records: Vec<(Vec<u8>, Option<Bytes>)>,
    /// By sequence number. They are not restored, but read when a message is received.
    pub payloads: Vec<(u64, Option<Bytes>)>,
}

impl Partition {
    pub fn checkpoint(&mut self) -> Checkpoint {
        let header = Header {
            settings: Some(self.settings),
            now: self.now,
            next_sequence: self.next_sequence,
            last_lease: self.last_lease,
            purged_at: self.purged_at,
        };
        let changes = self.messages.take_changes(self.next_sequence);
        let mut records = vec![(vec![HEADER], Some(header.encode_to_vec().into()))];
        records.extend(changes.pages.into_iter().map(|(number, page)| {
            let key = [&[PAGE][..], &number.to_be_bytes()].concat();
            (key, page.map(|page| page.encode_to_vec().into()))
        }));
        Checkpoint { cleared: changes.cleared, records, payloads: changes.payloads }
    }

    /// The last checkpoint can be read now, so its payloads can leave memory.
    pub fn checkpointed(&mut self) {
        self.messages.drop_saved_payloads();
    }

    /// Takes back one record of a checkpoint. They must come in key order.
    ///
    /// # Panics
    /// On a key that [`Self::checkpoint`] did not write.
    pub fn restore(&mut self, key: &[u8], value: &[u8]) -> Result<(), DecodeError> {
        match key {
            [HEADER] => {
                let Header { settings, now, next_sequence, last_lease, purged_at } =
                    Header::decode(value)?;
                self.settings = settings.unwrap_or_default();
                (self.now, self.purged_at) = (now, purged_at);
                (self.next_sequence, self.last_lease) = (next_sequence, last_lease);
                self.messages.restore_saved_below(next_sequence);
            }
            [PAGE, number @ ..] => {
                let number = u64::from_be_bytes(number.try_into().expect("8 bytes"));
                let page = Page::decode(value)?;
                let live = sequences(number, page.live);
                self.messages.restore_page(number, page);
                live.for_each(|sequence| self.enlist(sequence));
            }
            _ => panic!("unknown partition record {key:?}"),
        }
        Ok(())
    }
}
