//! One Raft group, as the layer above uses it.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use openraft::async_runtime::WatchReceiver;
use openraft::{
    Config, EntryPayload, Instant, LogIdOptionExt, Raft, ReadPolicy, ServerState, SnapshotPolicy,
};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLockReadGuard};
use tokio::sync::futures::Notified;
use tokio_util::sync::CancellationToken;

use crate::checkpoint::purge;
use crate::codec::{Data, Entry, Membership, Types, Vote};
use crate::log::{GroupLog, LogStorage, Write};
use crate::net::Network;
use crate::sleep::Sleep;
use crate::state::{State, StateMachine};
use crate::{GroupId, Host, Machine, Members, NodeId, OrFatal, ReplicaId, damaged, fatal, proto};

/// Followers refuse to vote for this long after hearing from a leader, and campaign 0.6 to 1 s later.
pub(crate) const LEASE: Duration = Duration::from_secs(1);

const PURGE_AGAIN: Duration = Duration::from_millis(200);

static RAFT_CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| {
    let config = Config {
        heartbeat_interval: 200,
        heartbeat_min_interval: Some(200),
        election_timeout_min: 600,
        election_timeout_max: LEASE.as_millis() as u64,
        // Until the replica wakes.
        enable_elect: false,
        enable_pre_vote: Some(true),
        enable_leader_restore: Some(false),
        // Checkpoints and purges are driven for the whole node, by bytes and age.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX / 2,
        api_channel_size: Some(1024),
        backoff: Some("10ms 20ms ...500ms".into()),
        ..Config::default()
    };
    Arc::new(config.validate().expect("the Raft settings are consistent"))
});

#[derive(Clone, Debug)]
pub struct GroupConfig {
    pub group: GroupId,
    pub replica: ReplicaId,
    /// The group's first membership, if this replica is in it. Any other waits for a leader.
    pub founders: Option<Members>,
    /// Whether followers are read, and so must hear of each commit at once. Such a group never sleeps.
    pub followers_serve_reads: bool,
}

impl GroupConfig {
    /// Every founder starts with the same first entry, so any majority of them can elect a leader.
    pub(crate) fn creation(&self) -> Vec<Write> {
        let first = self.founders.clone().map(|founders| Entry {
            log_id: proto::LogId::default().into(),
            payload: EntryPayload::Membership(Membership::from(founders)),
        });
        Write::new_replica(self.group, self.replica, first)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    /// With the node that it takes for the leader's.
    Follower(Option<NodeId>),
}

/// This replica cannot commit. A write that it had already accepted may still be committed.
#[derive(Clone, Copy, Debug)]
pub struct NotLeader;

pub(crate) struct Replica {
    pub(crate) id: ReplicaId,
    pub(crate) raft: Raft<Types, StateMachine>,
    pub(crate) log: Arc<GroupLog>,
    pub(crate) state: Arc<State>,
    pub(crate) removed: CancellationToken,
    pub(crate) sleep: Arc<Sleep>,
    pub(crate) may_sleep: bool,
    /// The vote under which it last began to hand over. A successor need not wait for its lease.
    pub(crate) given_up: Mutex<Option<Vote>>,
}

impl Replica {
    pub(crate) fn role(&self) -> Role {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        if metrics.state == ServerState::Leader {
            return Role::Leader;
        }
        let leader = metrics.current_leader.filter(|&leader| leader != self.id);
        Role::Follower(
            leader.and_then(|leader| metrics.membership_config.get_node(&leader).copied()),
        )
    }

    pub(crate) fn voting_nodes(&self) -> Vec<NodeId> {
        let membership = self.raft.server_metrics().borrow_watched().membership_config.clone();
        membership.voter_ids().filter_map(|voter| membership.get_node(&voter).copied()).collect()
    }

    /// Whether no other replica can be elected for `margin` yet.
    pub(crate) fn has_lease(&self, margin: Duration) -> bool {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        metrics.last_quorum_acked.is_some_and(|at| at.elapsed() + margin < LEASE)
            || metrics.membership_config.voter_ids().eq([self.id])
    }
}

pub struct Group<M> {
    pub(crate) replica: Arc<Replica>,
    pub(crate) host: Arc<Host>,
    machine: PhantomData<M>,
}

impl Host {
    /// Opens this node's replica of a group, and creates it first if it has none.
    pub async fn open_group<M: Machine>(self: &Arc<Self>, config: GroupConfig) -> Group<M> {
        let (log, group) = (self.log.clone(), config.group);
        let stored = self.log.disk.run(move |_| log.replica_in(group)).await;
        match stored {
            None => self.log.writer.write(config.creation()).await,
            Some(stored) if stored == config.replica => {}
            Some(stored) => fatal("a group is stored under another replica id", stored),
        }
        let host = self.clone();
        let load = self.log.disk.run(move |_| {
            let state = host.checkpoints.load(group, Box::new(M::default()));
            (Arc::new(GroupLog::load(host.log.clone(), group)), Arc::new(state))
        });
        let (log, state) = load.await;
        if log.marks().purged.next_index() > state.applied_below() {
            damaged(format_args!("the checkpoint of group {group} ends before its log begins"));
        }

        let sleep = Arc::new(Sleep::orphaned());
        let network = Network::new(self.peers.clone(), &config, log.clone(), sleep.clone());
        let storage = LogStorage { log: log.clone(), state: state.clone() };
        let machine = StateMachine { state: state.clone(), checkpoints: self.checkpoints.clone() };
        let raft =
            Raft::build(config.replica, RAFT_CONFIG.clone(), network.clone(), storage, machine);
        let raft = raft.await.or_fatal("a group's log and checkpoint do not fit together");
        network.follow_progress_of(&raft);
        raft.run();
        let (id, removed) = (config.replica, CancellationToken::new());
        let (may_sleep, given_up) = (!config.followers_serve_reads, Mutex::default());
        let replica =
            Arc::new(Replica { id, raft, log, state, removed, sleep, may_sleep, given_up });
        self.register(replica.clone());
        if stored.is_none() || !may_sleep {
            replica.wake(self);
        }
        Group { replica, host: self.clone(), machine: PhantomData }
    }
}

impl<M: Machine> Group<M> {
    pub fn replica_id(&self) -> ReplicaId {
        self.replica.id
    }

    /// The machine as of the last applied entry. Nothing is applied while the guard lives.
    pub fn read(&self) -> MappedRwLockReadGuard<'_, M> {
        RwLockReadGuard::map(self.replica.state.current.read(), |current| {
            let machine: &dyn Any = &*current.machine;
            machine.downcast_ref().expect("a group keeps the type of machine it was opened with")
        })
    }

    pub fn role(&self) -> Role {
        self.replica.role()
    }

    /// Whether [`Self::read`] shows every acknowledged write: this replica leads, has applied an
    /// entry of its own, and no other can have been elected since a majority last answered. Asleep,
    /// it may go on thinking so for as long as a link takes to be found broken.
    pub fn is_current(&self) -> bool {
        let (replica, metrics) = (&self.replica, self.replica.raft.server_metrics());
        let applied_leader = replica.state.last_applied().map(|id| id.leader_id);
        let (state, vote) = {
            let metrics = metrics.borrow_watched();
            (metrics.state, metrics.vote)
        };
        state == ServerState::Leader
            && applied_leader == Some(vote.leader_id)
            && *replica.given_up.lock() != Some(vote)
            && (replica.has_lease(Duration::ZERO)
                || replica.sleeps_in_charge(&self.host, &vote, &replica.voting_nodes()))
    }

    /// Resolves whenever this replica's vote changes, as it does with every change of leader.
    pub fn elections(&self) -> impl futures_util::Stream<Item = ()> + Send + use<M> {
        futures_util::stream::unfold(self.replica.raft.watch_vote_progress(), |mut votes| async {
            votes.changed().await.ok().map(|()| ((), votes))
        })
    }

    /// Whether it would go on leading, or following, without any timer.
    pub fn is_asleep(&self) -> bool {
        !self.replica.sleep.is_awake()
    }

    pub fn wake(&self) {
        self.replica.wake(&self.host);
    }

    /// A request has found no leader, so the group must not wait for its turn to elect one.
    pub fn want_leader(&self) {
        self.replica.stand(&self.host);
    }

    /// Stands for election now, without waiting for a timeout.
    pub async fn campaign(&self) {
        self.wake();
        self.replica.raft.trigger().elect(false).await.unwrap_or_default();
    }

    /// Resolves once `data` is synced on a majority and applied here. Without a majority it may
    /// never resolve.
    pub async fn propose(&self, data: Bytes) -> Result<M::Reply, NotLeader> {
        self.replica.rouse(&self.host).await;
        let written = self.replica.raft.client_write(Data(data)).await.map_err(|_| NotLeader)?;
        let reply = written.data.and_then(|reply| reply.downcast().ok());
        Ok(*reply.expect("a machine answers every entry with its own type of reply"))
    }

    /// Confirms with a majority that this replica leads. Any replica that has applied the entries
    /// below the returned index shows every write acknowledged before the call.
    pub async fn read_barrier(&self) -> Result<u64, NotLeader> {
        let read = self.replica.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        read.map(|id| id.index() + 1).map_err(|_| NotLeader)
    }

    pub fn applied_below(&self) -> u64 {
        self.replica.state.applied_below()
    }

    /// Resolves after the first change to the machine from now on.
    pub fn changed(&self) -> Notified<'_> {
        self.replica.state.changed.notified()
    }

    /// Reads checkpointed blobs: for each range in turn, those that exist, up to the one that
    /// brings the range to `max_bytes`.
    pub async fn read_blobs(&self, ranges: Vec<Range<u64>>, max_bytes: usize) -> Vec<(u64, Bytes)> {
        let (state, checkpoints) = (self.replica.state.clone(), self.host.checkpoints.clone());
        let read = self.host.checkpoints.disk.run(move |_| {
            let area = || state.current.read().area;
            while let Some(read_from) = area() {
                let mut blobs = Vec::new();
                for range in &ranges {
                    let mut bytes = 0;
                    checkpoints.scan_blobs(read_from, range.clone(), |number, blob| {
                        bytes += blob.len();
                        blobs.push((number, blob));
                        if bytes < max_bytes {
                            ControlFlow::Continue(())
                        } else {
                            ControlFlow::Break(())
                        }
                    });
                }
                // Otherwise a snapshot took the area's place while it was being read.
                if area() == Some(read_from) {
                    return blobs;
                }
            }
            Vec::new()
        });
        read.await
    }

    /// Returns once this node's files hold no entry that has been applied so far, and no state
    /// from before. A member that is further behind will need a snapshot.
    pub async fn erase_history(&self) {
        let Replica { log, state, .. } = &*self.replica;
        self.host.checkpoints.save(vec![state.clone()]).await;
        let below = state.durable_below();
        while log.marks().purged.next_index() < below {
            drop(tokio::time::timeout(LEASE, purge(self.replica.clone(), below - 1)).await);
            tokio::time::sleep(PURGE_AGAIN).await;
        }
        self.host.log.erase_purged(state.group).await;
        self.host.checkpoints.erase_former_records(state).await;
    }

    pub fn is_removed(&self) -> bool {
        self.replica.removed.is_cancelled()
    }

    pub async fn removed(&self) {
        self.replica.removed.cancelled().await;
    }

    /// Stops this replica and deletes its data.
    pub async fn remove(&self) {
        let (host, state) = (&self.host, &self.replica.state);
        self.replica.removed.cancel();
        host.unregister(state.group);
        self.replica.raft.try_shutdown().await.or_fatal("a Raft group failed");
        host.log.writer.write(Write::remove_replica(state.group)).await;
        host.checkpoints.remove(state).await;
    }
}
