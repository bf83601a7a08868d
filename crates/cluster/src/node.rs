//! What a node in a cluster has running.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use ferryq_catalog::NodeState;
use ferryq_raft::{Group, GroupId, Host, NodeId, Role, is_majority};
use ferryq_service::now_millis;
use foldhash::HashMap;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use parking_lot::RwLock;
use prost::Message;
use tokio::sync::{Semaphore, SetOnce, watch};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::backup::Freezer;
use crate::catalog::{self, CatalogMachine};
use crate::clock::Clock;
use crate::disks::{Disks, watch_own_disk};
use crate::joining::{Seeds, least_size};
use crate::ledger::Slots;
use crate::partition::{HostedPartition, READ_AHEAD_BUFFERS};
use crate::proto::ClockNote;
use crate::reach::keep_catalog_in_reach;
use crate::steward::Steward;
use crate::vitals::{Vitals, watch_vitals};
use crate::{scaling, secrets, steward, warden};

const HAND_OVER_AT_ONCE: usize = 32;
const SAVE_CLOCK_EVERY: Duration = Duration::from_secs(1);
/// Any peer may be the only one that has seen the end of this node's log.
const WAIT_FOR_ALL_PEERS: Duration = Duration::from_millis(300);

pub(crate) struct Node {
    pub(crate) id: NodeId,
    /// How many nodes the cluster is meant to have at least, going by `--peers`.
    pub(crate) least_size: usize,
    pub(crate) host: Arc<Host>,
    pub(crate) clock: Clock,
    pub(crate) catalog_group: Group<CatalogMachine>,
    pub(crate) partitions: RwLock<BTreeMap<GroupId, Arc<HostedPartition>>>,
    /// `partitions` reflects the catalog's entries below this index.
    pub(crate) hosted_below: watch::Sender<u64>,
    /// As in the catalog.
    pub(crate) access_version: watch::Sender<u64>,
    /// The furthest that any peer has said its catalog is.
    pub(crate) peers_catalog_below: AtomicU64,
    /// Who answered last for the partitions that have no replica here.
    pub(crate) leader_hints: RwLock<HashMap<GroupId, NodeId>>,
    pub(crate) slots: Slots,
    pub(crate) disks: Disks,
    pub(crate) vitals: Vitals,
    pub(crate) steward: Steward,
    /// Set once the replicas in the data directory are open.
    pub(crate) has_opened: SetOnce<()>,
    pub(crate) freezer: Freezer,
    /// As in the catalog.
    pub(crate) rules: AtomicU32,
    pub(crate) elections_won: AtomicU64,
    /// Entries that left sends waiting, since this was last taken.
    pub(crate) full_entries: AtomicU64,
    pub(crate) read_ahead_buffers: Semaphore,
    /// Receives outlive their callers, to give back what they took.
    pub(crate) receives: TaskTracker,
    was_refilled: AtomicBool,
}

impl Node {
    pub(crate) async fn start(host: Arc<Host>, seeds: Option<&Seeds>) -> Arc<Self> {
        let id = host.node();
        let saved = host.note().await.map(|note| ClockNote::decode(&*note));
        let saved = saved.unwrap_or(Ok(ClockNote::default())).expect("the note is the clock's");
        let node = Arc::new(Self {
            id,
            least_size: least_size(seeds),
            clock: Clock::new(id, saved, now_millis()),
            catalog_group: host.open_group(catalog::group_config(id, false)).await,
            partitions: RwLock::default(),
            hosted_below: watch::Sender::new(0),
            access_version: watch::Sender::new(0),
            peers_catalog_below: AtomicU64::new(0),
            leader_hints: RwLock::default(),
            slots: Slots::new(rand::random()),
            disks: Disks::default(),
            vitals: Vitals::default(),
            steward: Steward::default(),
            has_opened: SetOnce::new(),
            freezer: Freezer::default(),
            rules: AtomicU32::new(0),
            elections_won: AtomicU64::new(0),
            full_entries: AtomicU64::new(0),
            read_ahead_buffers: Semaphore::new(READ_AHEAD_BUFFERS),
            receives: TaskTracker::new(),
            was_refilled: AtomicBool::new(false),
            host,
        });
        tokio::spawn(node.clone().meet_peers(seeds.map_or(1, |seeds| seeds.addresses.len())));
        tokio::spawn(node.clone().keep_time());
        tokio::spawn(watch_own_disk(node.clone()));
        tokio::spawn(keep_catalog_in_reach(node.clone()));
        tokio::spawn(secrets::erase_former_vaults(node.clone()));
        tokio::spawn(watch_vitals(node.clone()));
        tokio::spawn(steward::keep_memberships(node.clone()));
        tokio::spawn(warden::look_after_cluster(node.clone()));
        tokio::spawn(scaling::relieve_pressed_leaders(node.clone()));
        node
    }

    pub(crate) fn partition(&self, id: GroupId) -> Option<Arc<HostedPartition>> {
        self.partitions.read().get(&id).cloned()
    }

    pub(crate) fn hosted(&self) -> Vec<Arc<HostedPartition>> {
        self.partitions.read().values().cloned().collect()
    }

    pub(crate) fn can_reach(&self, node: NodeId) -> bool {
        node == self.id || self.host.peers().is_connected(node)
    }

    pub(crate) fn has_majority(&self) -> bool {
        is_majority(self.catalog_group.voting_nodes(), |voter| self.can_reach(voter))
            && self.catalog_group.role() != Role::Follower(None)
    }

    /// Whether, at some time since it started, this node has pulled its weight in all its groups.
    /// Until then another node's loss could cost one of them its majority.
    pub(crate) fn is_refilled(&self) -> bool {
        if !self.was_refilled.load(Ordering::Relaxed) {
            let should_vote = self.catalog().voters().contains(&self.id);
            // In a move, the replica that leaves stays until the new one has taken over.
            let is_needed =
                |id| self.catalog().partition(id).is_some_and(|it| it.leaving.is_empty());
            let votes = (self.catalog_group.is_voter() || !should_vote)
                && self.hosted().iter().all(|it| it.group.is_voter() || !is_needed(it.id));
            self.was_refilled.fetch_or(votes, Ordering::Relaxed);
        }
        self.was_refilled.load(Ordering::Relaxed)
    }

    /// It is about to be removed, so clients should move away.
    pub(crate) fn is_drained(&self) -> bool {
        self.partitions.read().is_empty()
            && self.catalog().node(self.id).is_some_and(|it| it.state() == NodeState::Draining)
    }

    pub(crate) async fn step_down(&self) {
        // There may be time for only a part of the sleepers. The rest elect when they are next used.
        let (asleep, awake): (Vec<_>, Vec<_>) = self
            .hosted()
            .into_iter()
            .partition(|it| it.group.is_asleep() && it.has_led_for(Duration::ZERO));
        let awake = join_all(awake.iter().map(|partition| partition.group.step_down()));
        let asleep = stream::iter(asleep)
            .for_each_concurrent(HAND_OVER_AT_ONCE, async |it| it.group.step_down().await);
        tokio::join!(self.catalog_group.step_down(), awake, asleep);
    }

    pub(crate) fn stand_again(&self) {
        self.catalog_group.stand_again();
        self.hosted().iter().for_each(|partition| partition.group.stand_again());
    }

    pub(crate) async fn save_clock(&self) {
        if self.clock.is_settled() {
            let note = ClockNote { now: self.clock.now(), timestamp: now_millis() };
            self.host.save_note(note.encode_to_vec()).await;
        }
    }

    /// Makes no link, and so casts no vote, until a majority has checked this node's log.
    async fn meet_peers(self: Arc<Self>, listed: usize) {
        let peers = self.host.peers();
        peers.serve(self.clone());
        timeout(WAIT_FOR_ALL_PEERS, peers.checked_by(|| listed)).await.unwrap_or_default();
        let voters = self.catalog_group.voting_nodes();
        peers
            .checked_by(|| voters.iter().filter(|&&it| !peers.is_expelled(it)).count() / 2 + 1)
            .await;
        // Sleeping leaders tell a node that has come back only once.
        self.has_opened.wait().await;
        peers.allow_links();
    }

    async fn keep_time(self: Arc<Self>) {
        while !self.clock.is_settled() {
            self.clock.settle_by_vote(&self.catalog_group.voting_nodes());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        loop {
            self.save_clock().await;
            tokio::time::sleep(SAVE_CLOCK_EVERY).await;
        }
    }
}
