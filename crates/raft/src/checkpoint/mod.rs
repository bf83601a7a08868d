//! The checkpoint store: each group's machine as of some applied entry, written behind the log.
//!
//! Invariant: a group's head, and the area that it names, change in one atomic batch.

mod pressure;
mod schedule;
mod snapshot;

use std::collections::BTreeSet;
use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use openraft::LogIdOptionExt;
use parking_lot::Mutex;
use prost::Message;

use pressure::Pressure;
pub(crate) use schedule::checkpoint_and_purge;
pub(crate) use snapshot::SnapshotData;

use crate::codec::{Applied, decode_applied};
use crate::disk::{Batch, Disk, Keys, key, number_in, tagged};
use crate::log::Writer;
use crate::machine::AnyMachine;
use crate::proto::CheckpointHead;
use crate::state::{Current, State};
use crate::{Changes, GroupId, OrFatal};

/// Followed by the group; holds a `CheckpointHead`.
const HEAD: u8 = b'h';
/// Followed by an area, then `BLOB` and a number, or `RECORD` and the machine's key.
const AREA: u8 = b'a';
const BLOB: u8 = b'b';
const RECORD: u8 = b'r';

const DAMAGED: &str = "a checkpoint holds a record that cannot be read";

/// The keys of one copy of one group's state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Area(u64);

impl Area {
    fn new() -> Self {
        Self(rand::random_range(..u64::MAX))
    }

    fn key(self, parts: &[&[u8]]) -> Vec<u8> {
        let mut key = key(AREA, &[self.0]);
        parts.iter().for_each(|part| key.extend_from_slice(part));
        key
    }

    fn blob_key(self, blob: u64) -> Vec<u8> {
        self.key(&[&[BLOB], &blob.to_be_bytes()])
    }

    fn keys(self) -> Keys {
        self.key(&[])..Self(self.0 + 1).key(&[])
    }
}

/// Every method blocks.
pub(crate) struct Checkpoints {
    disk: Arc<Disk>,
    log_writer: Arc<Writer>,
    /// Held by whatever changes a head.
    turn: Mutex<()>,
    pub(crate) pressure: Pressure,
}

impl Checkpoints {
    pub(crate) fn new(disk: Disk, log_writer: Arc<Writer>, bytes_between: u64) -> Self {
        let pressure = Pressure::new(bytes_between);
        Self { disk: Arc::new(disk), log_writer, turn: Mutex::new(()), pressure }
    }

    pub(crate) fn heads(&self) -> Vec<(GroupId, Area)> {
        let mut heads = Vec::new();
        self.disk.scan(tagged(HEAD), |key, value| {
            heads.push((number_in(key, 0), decode_head(value).0));
            ControlFlow::Continue(())
        });
        heads
    }

    /// Deletes what a crash left behind: half-received snapshots, and the state of removed groups.
    pub(crate) fn sweep(&self, groups: &BTreeSet<GroupId>) {
        let mut batch = Batch::default();
        let (kept, removed): (Vec<_>, _) =
            self.heads().into_iter().partition(|(group, _)| groups.contains(group));
        removed.iter().for_each(|&(group, _)| batch.delete(&key(HEAD, &[group])));
        let kept: BTreeSet<Area> = kept.into_iter().map(|(_, area)| area).collect();
        let mut unseen = tagged(AREA);
        while let Some(area) = self.first_area(unseen.clone()) {
            if !kept.contains(&area) {
                batch.delete_range(&area.keys());
            }
            unseen.start = area.keys().end;
        }
        self.disk.write(batch);
    }

    /// Fills an empty machine from the group's checkpoint, if it has one.
    pub(crate) fn load(&self, group: GroupId, machine: Box<dyn AnyMachine>) -> State {
        let head = self.disk.get(&key(HEAD, &[group])).map(|head| decode_head(&head));
        let (area, applied) = head.unwrap_or_else(|| (Area::new(), Applied::default()));
        State::new(group, self.restore(area, applied, machine))
    }

    /// Checkpoints those of the groups that have changed, with one flush for all.
    pub(crate) fn save(&self, states: &[Arc<State>]) {
        let _turn = self.turn.lock();
        let cuts: Vec<_> = states.iter().filter_map(|state| Cut::take(state)).collect();
        if cuts.is_empty() {
            return;
        }
        // A checkpoint ahead of a truncation that a crash undid would not match the log.
        self.log_writer.write([]).block();
        let mut saved = Vec::new();
        for Cut { state, area, applied, changes, bytes } in cuts {
            let cleared = changes.cleared.then_some(area);
            let mut batch = encode(area, changes);
            put_head(&mut batch, state.group, area, &applied);
            self.disk.write(batch);
            state.current.write().machine.checkpointed();
            saved.push((state, applied.last_log_id.next_index(), bytes, cleared));
        }
        self.disk.flush();
        for (state, below, bytes, cleared) in saved {
            cleared.inspect(|area| self.disk.reclaim(area.keys()));
            state.raise_durable_below(below);
            self.pressure.relieve(bytes);
        }
    }

    pub(crate) fn remove(&self, state: &State) {
        let _turn = self.turn.lock();
        let mut current = state.current.write();
        self.pressure.relieve(mem::take(&mut current.unsaved_bytes));
        let Some(area) = current.area.take() else { return };
        drop(current);
        let mut batch = Batch::default();
        batch.delete(&key(HEAD, &[state.group]));
        batch.delete_range(&area.keys());
        self.disk.write(batch);
        if state.durable_below() > 0 {
            self.disk.reclaim(area.keys());
        }
    }

    /// Visits those of `blobs` that exist, in order.
    pub(crate) fn scan_blobs(
        &self,
        area: Area,
        blobs: std::ops::Range<u64>,
        mut visit: impl FnMut(u64, Bytes) -> ControlFlow<()>,
    ) {
        self.disk.scan(area.blob_key(blobs.start)..area.blob_key(blobs.end), |key, value| {
            let number = key.last_chunk().expect("a blob's key ends in its number");
            visit(u64::from_be_bytes(*number), Bytes::copy_from_slice(value))
        });
    }

    fn restore(&self, area: Area, applied: Applied, mut machine: Box<dyn AnyMachine>) -> Current {
        let records = area.key(&[&[RECORD]])..area.key(&[&[RECORD + 1]]);
        let prefix = records.start.len();
        self.disk.scan(records, |key, value| {
            machine.restore(&key[prefix..], value).or_fatal(DAMAGED);
            ControlFlow::Continue(())
        });
        Current { machine, applied, area: Some(area), unsaved_bytes: 0 }
    }

    fn first_area(&self, keys: Keys) -> Option<Area> {
        let mut area = None;
        self.disk.scan(keys, |key, _| {
            area = Some(Area(number_in(key, 0)));
            ControlFlow::Break(())
        });
        area
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.disk.finish();
    }
}

/// One group's changes, taken between two entries.
struct Cut<'a> {
    state: &'a State,
    area: Area,
    applied: Applied,
    changes: Changes,
    bytes: u64,
}

impl<'a> Cut<'a> {
    fn take(state: &'a State) -> Option<Self> {
        let mut current = state.current.write();
        let area = current.area.filter(|_| current.unsaved_bytes > 0)?;
        let bytes = mem::take(&mut current.unsaved_bytes);
        let changes = current.machine.checkpoint();
        Some(Self { state, area, applied: current.applied.clone(), changes, bytes })
    }
}

fn encode(area: Area, changes: Changes) -> Batch {
    let mut batch = Batch::default();
    if changes.cleared {
        batch.delete_range(&area.keys());
    }
    let blobs = changes.blobs.into_iter().map(|(blob, value)| (area.blob_key(blob), value));
    let records = changes.records.into_iter().map(|(key, it)| (area.key(&[&[RECORD], &key]), it));
    for (key, value) in blobs.chain(records) {
        match value {
            Some(value) => batch.put(&key, &value),
            None => batch.delete(&key),
        }
    }
    batch
}

fn put_head(batch: &mut Batch, group: GroupId, area: Area, applied: &Applied) {
    let head = CheckpointHead { area: area.0, applied: Some(applied.into()) };
    batch.put(&key(HEAD, &[group]), &head.encode_to_vec());
}

fn decode_head(value: &[u8]) -> (Area, Applied) {
    let head = CheckpointHead::decode(value).or_fatal(DAMAGED);
    (Area(head.area), decode_applied(head.applied).or_fatal(DAMAGED))
}
