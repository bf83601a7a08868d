//! A partition with a stand-in for the checkpoint store, so that it can be restarted.

use std::collections::BTreeMap;

use bytes::Bytes;
use ferryq_queue::{Accept, Arrival, Header, Millis, Partition, Saved, command, outcome};
use prost::Message;

#[derive(Default)]
pub struct Replica {
    pub partition: Partition,
    pub records: BTreeMap<Vec<u8>, Bytes>,
    pub payloads: BTreeMap<u64, Bytes>,
}

impl Replica {
    /// Applies a command as a leader would, filling in payloads, and holds `peek` to its word.
    pub fn run(&mut self, command: command::Kind, now: Millis) -> outcome::Kind {
        let peeked = self.partition.peek(&command, now);
        self.partition.advance(now, None);
        let mut outcome = self.partition.apply(command, now);
        assert!(peeked.as_ref().is_none_or(|it| *it == outcome), "{peeked:?} is not {outcome:?}");
        if let outcome::Kind::Received(received) = &mut outcome {
            for delivery in &mut received.deliveries {
                delivery.payload = self.payload(delivery.receipt.unwrap().sequence);
            }
        }
        outcome
    }

    pub fn payload(&self, sequence: u64) -> Bytes {
        self.partition.payload(sequence).unwrap_or_else(|| &self.payloads[&sequence]).clone()
    }

    /// What a mover would offer to `target`.
    pub fn offer(&self, source: u64, target: u64) -> Accept {
        let arrivals = self.partition.outbox(target).map(|item| Arrival {
            payload: self.payload(item.sequence),
            origin: if item.cause.is_none() { source } else { 0 },
            ..item.arrival
        });
        Accept { source, arrivals: arrivals.collect() }
    }

    /// Returns how many keys it wrote or deleted.
    pub fn checkpoint(&mut self) -> usize {
        fn write<K: Ord>(store: &mut BTreeMap<K, Bytes>, changes: Vec<(K, Option<Bytes>)>) {
            for (key, value) in changes {
                match value {
                    Some(value) => store.insert(key, value),
                    None => store.remove(&key),
                };
            }
        }

        let checkpoint = self.partition.checkpoint();
        let size = checkpoint.records.len() + checkpoint.payloads.len();
        if checkpoint.cleared {
            self.records.clear();
            self.payloads.clear();
        }
        write(&mut self.records, checkpoint.records);
        write(&mut self.payloads, checkpoint.payloads);
        self.partition.checkpointed();
        size
    }

    /// As a backup reads it, with a few messages in each piece.
    pub fn saved(&mut self) -> Vec<Saved> {
        self.checkpoint();
        let records =
            |keys| self.records.range(keys).map(|(key, it)| (Vec::clone(key), it.clone()));
        let payloads = Vec::from_iter(self.payloads.clone());
        let messages = payloads.chunks(7).map(|payloads| {
            let keys = Saved::message_keys(payloads[0].0, payloads.last().unwrap().0);
            Saved::of_messages(payloads.to_vec(), records(keys).collect()).unwrap()
        });
        let (sent, _) = Saved::of_sent(records(Saved::sent_keys(0)).collect()).unwrap();
        let header = records(Saved::header_keys()).next().map(|it| Header::decode(it.1).unwrap());
        messages.chain([sent, Saved { header, ..Saved::default() }]).collect()
    }

    pub fn restart(&mut self) {
        self.checkpoint();
        self.partition = Partition::default();
        for (key, value) in &self.records {
            self.partition.restore(key, value).unwrap();
        }
    }
}
