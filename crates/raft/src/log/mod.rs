//! The log store: every group's entries and votes, and the node's own few records.

mod group_log;
mod storage;
mod writer;

use std::ops::ControlFlow;
use std::sync::Arc;

use prost::Message;

pub(crate) use group_log::GroupLog;
pub(crate) use storage::LogStorage;
pub(crate) use writer::{Write, Writer};

use crate::codec::Entry;
use crate::disk::{Disk, Keys, key, number_in, tagged};
use crate::{GroupId, OrFatal, ReplicaId};

// What follows each tag in a key, and what the value is.
/// Nothing; an `Identity`.
const IDENTITY: u8 = b'i';
/// Nothing; bytes of the layer above.
const NOTE: u8 = b'n';
/// The group; this node's replica id in it, as a `UInt64Value`.
const REPLICA: u8 = b'r';
/// The group; a `Vote`.
const VOTE: u8 = b'v';
/// The group; a `LogId`.
const COMMITTED: u8 = b'c';
/// The group; a `LogId`.
const PURGED: u8 = b'p';
/// The group and the index; an `Entry`.
const ENTRY: u8 = b'e';

/// Purged entries may take this much disk before they are compacted away.
const DEAD_BYTES: u64 = 128 << 20;
const DAMAGED: &str = "the Raft log holds a record that cannot be read";

pub(crate) struct Log {
    disk: Arc<Disk>,
    pub(crate) writer: Arc<Writer>,
}

impl Log {
    pub(crate) fn new(disk: Disk) -> Self {
        let disk = Arc::new(disk);
        Self { writer: Writer::start(disk.clone()), disk }
    }

    pub(crate) fn identity(&self) -> Option<crate::proto::Identity> {
        self.read(&[IDENTITY])
    }

    pub(crate) fn note(&self) -> Option<Vec<u8>> {
        self.disk.get(&[NOTE])
    }

    pub(crate) fn replicas(&self) -> Vec<(GroupId, ReplicaId)> {
        let mut replicas = Vec::new();
        self.disk.scan(tagged(REPLICA), |key, value| {
            replicas.push((number_in(key, 0), u64::decode(value).or_fatal(DAMAGED)));
            ControlFlow::Continue(())
        });
        replicas
    }

    pub(crate) fn replica_in(&self, group: GroupId) -> Option<ReplicaId> {
        self.read(&key(REPLICA, &[group]))
    }

    /// Blocks. Best called right after a purge: what was purged is then never written again.
    pub(crate) fn tidy(&self, retained_bytes: u64) {
        self.writer.write([]).block();
        self.disk.release_memory();
        if self.disk.size() > 2 * retained_bytes + DEAD_BYTES {
            self.disk.reclaim(tagged(ENTRY));
        }
    }

    fn read<T: Message + Default>(&self, key: &[u8]) -> Option<T> {
        self.disk.get(key).map(|value| T::decode(&*value).or_fatal(DAMAGED))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.writer.stop();
        self.disk.finish();
    }
}

impl Write {
    pub(crate) fn identity(identity: &crate::proto::Identity) -> Self {
        Self::Put(vec![IDENTITY], identity.encode_to_vec())
    }

    pub(crate) fn note(note: Vec<u8>) -> Self {
        Self::Put(vec![NOTE], note)
    }

    pub(crate) fn new_replica(group: GroupId, id: ReplicaId, first: Option<Entry>) -> Vec<Self> {
        let replica = Self::Put(key(REPLICA, &[group]), id.encode_to_vec());
        [replica].into_iter().chain(first.map(|entry| Self::Entry(group, entry))).collect()
    }

    pub(crate) fn remove_replica(group: GroupId) -> Vec<Self> {
        let records =
            [REPLICA, VOTE, COMMITTED, PURGED].map(|tag| Self::Delete(key(tag, &[group])));
        records.into_iter().chain([Self::DeleteRange(entry_keys(group, 0, u64::MAX))]).collect()
    }
}

fn entry_keys(group: GroupId, start: u64, end: u64) -> Keys {
    key(ENTRY, &[group, start])..key(ENTRY, &[group, end])
}
