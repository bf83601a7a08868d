//! Snapshots: a checkpoint read out in chunks on one node, and written into a new area on another.

use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use openraft::LogIdOptionExt;

use super::{Area, Checkpoints, HEAD, decode_head, put_head};
use crate::GroupId;
use crate::codec::Applied;
use crate::disk::{Batch, Disk, Keys, View, key};
use crate::proto::Item;
use crate::state::State;

const CHUNK_BYTES: usize = 1 << 20;

pub(crate) enum SnapshotData {
    Outgoing(Outgoing),
    Incoming(Incoming),
}

/// A checkpoint that stays as it is for as long as it takes to read.
pub(crate) struct Outgoing {
    view: View,
    prefix: usize,
    unread: Keys,
}

impl Outgoing {
    /// Blocks. Empty at the end.
    pub(crate) fn next_chunk(&mut self) -> Vec<Item> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        self.view.scan(self.unread.clone(), |key, value| {
            if bytes >= CHUNK_BYTES {
                self.unread.start = key.to_vec();
                return ControlFlow::Break(());
            }
            bytes += key.len() + value.len();
            let key = Bytes::copy_from_slice(&key[self.prefix..]);
            items.push(Item { key, value: Bytes::copy_from_slice(value) });
            self.unread.start.clone_from(&self.unread.end);
            ControlFlow::Continue(())
        });
        items
    }
}

/// An area that is being filled. It is deleted again unless it gets installed.
pub(crate) struct Incoming {
    disk: Arc<Disk>,
    area: Area,
    installed: bool,
}

impl Incoming {
    /// Blocks.
    pub(crate) fn write(&self, items: &[Item]) {
        let mut batch = Batch::default();
        items.iter().for_each(|item| batch.put(&self.area.key(&[&item.key]), &item.value));
        self.disk.write(batch);
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        if !self.installed {
            let (disk, mut batch) = (self.disk.clone(), Batch::default());
            batch.delete_range(&self.area.keys());
            tokio::task::spawn_blocking(move || disk.write(batch));
        }
    }
}

impl Checkpoints {
    pub(crate) fn snapshot(&self, group: GroupId) -> Option<(Applied, SnapshotData)> {
        let view = self.disk.view();
        let (area, applied) = decode_head(&view.get(&key(HEAD, &[group]))?);
        let unread = area.keys();
        Some((
            applied,
            SnapshotData::Outgoing(Outgoing { view, prefix: unread.start.len(), unread }),
        ))
    }

    pub(crate) fn incoming(&self) -> Incoming {
        Incoming { disk: self.disk.clone(), area: Area::new(), installed: false }
    }

    /// Makes the snapshot the group's state, durably.
    pub(crate) fn install(&self, state: &State, applied: Applied, data: SnapshotData) {
        let mut incoming = match data {
            SnapshotData::Incoming(incoming) => incoming,
            SnapshotData::Outgoing(mut source) => {
                let copy = self.incoming();
                let chunks = std::iter::repeat_with(|| source.next_chunk());
                chunks.take_while(|items| !items.is_empty()).for_each(|items| copy.write(&items));
                copy
            }
        };
        let empty = state.current.read().machine.empty();
        let restored = self.restore(incoming.area, applied.clone(), empty);

        let _turn = self.turn.lock();
        let Some(former_area) = state.current.read().area else { return };
        // As for any checkpoint, the log must not be behind it.
        self.log_writer.write([]).block();
        // Readers switch first, so that none looks for a blob in an area that is gone.
        let former = mem::replace(&mut *state.current.write(), restored);
        let mut batch = Batch::default();
        put_head(&mut batch, state.group, incoming.area, &applied);
        batch.delete_range(&former_area.keys());
        self.disk.write(batch);
        incoming.installed = true;
        self.disk.flush();
        self.disk.reclaim(former_area.keys());
        state.raise_durable_below(applied.last_log_id.next_index());
        self.pressure.relieve(former.unsaved_bytes);
        tracing::info!(group = state.group, "installed a snapshot");
    }
}
