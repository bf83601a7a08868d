//! One group's machine, how far it has applied, and the face that it shows to openraft.

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder, StoredMembership};
use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::checkpoint::{Area, Checkpoints, SnapshotData};
use crate::codec::{Applied, Data, Entry, LogId, Types, entry_size};
use crate::machine::{AnyMachine, AnyReply};
use crate::{GroupId, faults};

/// Under a fault test, the state is logged at every index that is a multiple of this.
const DIGEST_EVERY: u64 = 4;

pub(crate) struct State {
    pub(crate) group: GroupId,
    pub(crate) current: RwLock<Current>,
    /// Notifies all waiters after every change of `current`.
    pub(crate) changed: Notify,
    durable_below: AtomicU64,
}

pub(crate) struct Current {
    pub(crate) machine: Box<dyn AnyMachine>,
    pub(crate) applied: Applied,
    /// Where the checkpoint that this state builds on is stored. `None` once the group is removed.
    pub(crate) area: Option<Area>,
    /// The size of the entries applied since that checkpoint.
    pub(crate) unsaved_bytes: u64,
}

impl State {
    /// `current` must have come from a durable checkpoint, or be empty.
    pub(crate) fn new(group: GroupId, current: Current) -> Self {
        let durable_below = AtomicU64::new(current.applied.last_log_id.next_index());
        Self { group, current: RwLock::new(current), changed: Notify::new(), durable_below }
    }

    pub(crate) fn last_applied(&self) -> Option<LogId> {
        self.current.read().applied.last_log_id
    }

    pub(crate) fn applied_below(&self) -> u64 {
        self.last_applied().next_index()
    }

    /// The entries below this index are in a checkpoint that would survive a power cut.
    pub(crate) fn durable_below(&self) -> u64 {
        self.durable_below.load(Ordering::Acquire)
    }

    pub(crate) fn raise_durable_below(&self, index: u64) {
        self.durable_below.fetch_max(index, Ordering::Release);
    }
}

#[derive(Clone)]
pub(crate) struct StateMachine {
    pub(crate) state: Arc<State>,
    pub(crate) checkpoints: Arc<Checkpoints>,
}

impl StateMachine {
    fn apply_entry(&self, entry: Entry) -> Option<AnyReply> {
        let size = entry_size(&entry) as u64;
        let mut current = self.state.current.write();
        // openraft goes on applying for a moment after a group is removed.
        if current.area.is_some() {
            current.unsaved_bytes += size;
            self.checkpoints.pressure.add(size);
        }
        self.checkpoints.log_writer.meters.applied_entries.inc();
        current.applied.last_log_id = Some(entry.log_id);
        let reply = match entry.payload {
            EntryPayload::Blank => None,
            EntryPayload::Normal(Data(data)) => Some(current.machine.apply(data)),
            EntryPayload::Membership(members) => {
                current.applied.last_membership =
                    StoredMembership::new(Some(entry.log_id), members);
                None
            }
        };
        if current.machine.wants_checkpoint() {
            self.checkpoints.pressure.hurry();
        }
        let index = entry.log_id.index;
        if faults::injected().is_some() && index.is_multiple_of(DIGEST_EVERY) {
            let mut digest = DefaultHasher::new();
            digest.write_u64(entry.log_id.leader_id.term);
            current.machine.digest(&mut digest);
            let (group, digest) = (self.state.group, digest.finish());
            tracing::info!("state group={group} index={index} digest={digest:016x}");
        }
        reply
    }
}

type Snapshot = SnapshotOf<Types, SnapshotData>;

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let applied = self.state.current.read().applied.clone();
        Ok((applied.last_log_id, applied.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let reply = self.apply_entry(entry);
            if let Some(responder) = responder {
                responder.send(reply);
            }
        }
        self.state.changed.notify_waiters();
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<SnapshotBuilder> {
        if force {
            return Some(self.get_snapshot_builder().await);
        }
        // Read now: later, it could be a snapshot that is being installed and is not yet durable.
        Some(SnapshotBuilder::Latest(self.get_current_snapshot().await.ok()?))
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder::New(self.clone())
    }

    async fn install_snapshot(&mut self, applied: &Applied, data: SnapshotData) -> io::Result<()> {
        self.checkpoints.install(&self.state, applied, data).await;
        self.state.changed.notify_waiters();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let stored = self.checkpoints.snapshot(self.state.group).await;
        Ok(stored.map(|(meta, snapshot)| Snapshot { meta, snapshot }))
    }
}

/// A snapshot is just the latest checkpoint, and those are taken for all groups together.
pub(crate) enum SnapshotBuilder {
    Latest(Option<Snapshot>),
    New(StateMachine),
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let snapshot = match self {
            Self::Latest(snapshot) => snapshot.take(),
            Self::New(machine) => {
                machine.checkpoints.save(vec![machine.state.clone()]).await;
                machine.get_current_snapshot().await?
            }
        };
        snapshot.ok_or_else(|| io::Error::other("the group has no checkpoint"))
    }
}
