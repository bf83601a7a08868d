//! What a node in a cluster has running, and how it answers its peers.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use ferryq_raft::{Group, GroupId, Handler, Host, NodeId, Responder, Role, fatal};
use ferryq_service::now_millis;
use foldhash::HashMap;
use futures_util::future::join_all;
use parking_lot::RwLock;
use prost::Message;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::catalog::{self, CatalogMachine};
use crate::clock::Clock;
use crate::disk_space::{LowOnDisk, watch_free_space};
use crate::ledger::Slots;
use crate::partition::{HostedPartition, READ_AHEAD_BUFFERS};
use crate::proto::{Beat, Call, CatalogReply, ClockNote, Nothing, Reply, call, reply};
use crate::router::PATIENCE;
use crate::steward;

const SAVE_CLOCK_EVERY: Duration = Duration::from_secs(1);
const HUNG_DISK_SECONDS: u32 = 30;

pub(crate) struct Node {
    pub(crate) id: NodeId,
    /// How many nodes the cluster is meant to have at least, going by `--peers`.
    pub(crate) least_size: usize,
    pub(crate) host: Arc<Host>,
    pub(crate) clock: Clock,
    pub(crate) catalog_group: Group<CatalogMachine>,
    pub(crate) partitions: RwLock<HashMap<GroupId, Arc<HostedPartition>>>,
    /// `partitions` reflects the catalog's entries below this index.
    pub(crate) hosted_below: watch::Sender<u64>,
    /// Who answered last for the partitions that have no replica here.
    pub(crate) leader_hints: RwLock<HashMap<GroupId, NodeId>>,
    pub(crate) slots: Slots,
    pub(crate) low_on_disk: LowOnDisk,
    pub(crate) read_ahead_buffers: Semaphore,
    /// Receives outlive their callers, to give back what they took.
    pub(crate) receives: TaskTracker,
    was_refilled: AtomicBool,
}

/// Whoever waits for the reply to a call. Dropping it makes them try again.
pub(crate) enum Caller {
    Local(oneshot::Sender<reply::Kind>),
    Peer(Responder),
}

impl Caller {
    pub(crate) fn reply(self, reply: reply::Kind) {
        match self {
            Self::Local(caller) => drop(caller.send(reply)),
            Self::Peer(peer) => peer.reply(Reply { kind: Some(reply) }.encode_to_vec().into()),
        }
    }

    pub(crate) fn redirect(self, role: Role) {
        let leader = if let Role::Follower(leader) = role { leader } else { None };
        self.reply(reply::Kind::Redirect(leader.unwrap_or_default()));
    }

    pub(crate) async fn room(&self) {
        if let Self::Peer(peer) = self {
            peer.room().await;
        }
    }

    pub(crate) fn is_gone(&self) -> bool {
        match self {
            Self::Local(caller) => caller.is_closed(),
            Self::Peer(peer) => peer.is_closed(),
        }
    }
}

impl Node {
    pub(crate) async fn start(host: Arc<Host>, data_dir: PathBuf, least_size: usize) -> Arc<Self> {
        let id = host.node();
        let saved = host.note().await.map(|note| ClockNote::decode(&*note));
        let saved = saved.unwrap_or(Ok(ClockNote::default())).expect("the note is the clock's");
        let node = Arc::new(Self {
            id,
            least_size,
            clock: Clock::new(id, saved, now_millis()),
            catalog_group: host.open_group(catalog::group_config(id, false)).await,
            partitions: RwLock::default(),
            hosted_below: watch::Sender::new(0),
            leader_hints: RwLock::default(),
            slots: Slots::new(rand::random()),
            low_on_disk: LowOnDisk::default(),
            read_ahead_buffers: Semaphore::new(READ_AHEAD_BUFFERS),
            receives: TaskTracker::new(),
            was_refilled: AtomicBool::new(false),
            host,
        });
        node.host.peers().serve(node.clone());
        tokio::spawn(node.clone().keep_time());
        tokio::spawn(watch_free_space(node.clone(), data_dir));
        tokio::spawn(steward::keep_memberships(node.clone()));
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
        let voters = self.catalog_group.voting_nodes();
        voters.iter().filter(|&&voter| self.can_reach(voter)).count() > voters.len() / 2
            && self.catalog_group.role() != Role::Follower(None)
    }

    /// Whether, at some time since it started, this node has pulled its weight in all its groups.
    /// Until then another node's loss could cost one of them its majority.
    pub(crate) fn is_refilled(&self) -> bool {
        if !self.was_refilled.load(Ordering::Relaxed) {
            let should_vote = self.catalog().voters().iter().any(|voter| voter.id == self.id);
            let votes = (self.catalog_group.is_voter() || !should_vote)
                && self.hosted().iter().all(|partition| partition.group.is_voter());
            self.was_refilled.fetch_or(votes, Ordering::Relaxed);
        }
        self.was_refilled.load(Ordering::Relaxed)
    }

    pub(crate) async fn step_down(&self) {
        let hosted = self.hosted();
        let partitions = join_all(hosted.iter().map(|partition| partition.group.step_down()));
        tokio::join!(self.catalog_group.step_down(), partitions);
    }

    pub(crate) async fn save_clock(&self) {
        if self.clock.is_settled() {
            let note = ClockNote { now: self.clock.now(), timestamp: now_millis() };
            self.host.save_note(note.encode_to_vec()).await;
        }
    }

    /// Answers a call from this node or from a peer.
    pub(crate) fn serve(self: &Arc<Self>, call: call::Kind, caller: Caller) {
        match call {
            call::Kind::Submit(submit) => match self.partition(submit.partition) {
                Some(partition) => partition.submit(submit, caller),
                None => caller.redirect(Role::Follower(None)),
            },
            call::Kind::Withdraw(withdraw) => {
                if let Some((partition, id)) = self.partition(withdraw.partition).zip(withdraw.id) {
                    partition.withdraw(id);
                }
                caller.reply(reply::Kind::Done(Nothing {}));
            }
            call::Kind::ChangeCatalog(request) => self.spawn(|node| async move {
                node.answer_for_catalog(caller, node.propose_change(request).await);
            }),
            call::Kind::CatalogBarrier(_) => self.spawn(|node| async move {
                node.answer_for_catalog(caller, node.catalog_barrier().await);
            }),
            call::Kind::Relay(relay) => self.spawn(|node| async move {
                if let Some(reply) = node.call_peer(relay.node, relay.call).await {
                    caller.reply(reply);
                }
            }),
            call::Kind::AwaitCatalog(index) => self.spawn(|node| async move {
                if timeout(PATIENCE, node.caught_up(index)).await.is_ok() {
                    caller.reply(reply::Kind::Done(Nothing {}));
                }
            }),
        }
    }

    fn spawn<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        tokio::spawn(work(self.clone()));
    }

    fn answer_for_catalog(&self, caller: Caller, reply: Option<CatalogReply>) {
        match reply {
            Some(reply) => caller.reply(reply::Kind::Catalog(reply)),
            None => caller.redirect(self.catalog_group.role()),
        }
    }

    async fn keep_time(self: Arc<Self>) {
        while !self.clock.is_settled() {
            self.clock.settle_by_vote(&self.catalog_group.voting_nodes());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        loop {
            tokio::select! {
                () = self.save_clock() => {}
                () = stop_for_hung_disk(), if self.least_size > 1 => {}
            }
            tokio::time::sleep(SAVE_CLOCK_EVERY).await;
        }
    }
}

/// A leader with a hung disk would go on answering heartbeats, and keep its queues to itself.
async fn stop_for_hung_disk() {
    // Counted out, so that a pause of the whole process is not taken for the disk's.
    for _ in 0..HUNG_DISK_SECONDS {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    fatal("the disk has hung", format_args!("a sync has not ended in {HUNG_DISK_SECONDS} s"));
}

impl Handler for Node {
    fn beat(&self) -> Bytes {
        let low_on_disk = self.low_on_disk.contains(self.id);
        Beat { clock: Some(self.clock.tell()), low_on_disk }.encode_to_vec().into()
    }

    fn heard(&self, node: NodeId, beat: Bytes) {
        if let Ok(Beat { clock: Some(clock), low_on_disk }) = Beat::decode(beat) {
            self.clock.hear(node, clock);
            self.low_on_disk.set(node, low_on_disk);
        }
    }

    fn call(self: Arc<Self>, request: Bytes, responder: Responder) {
        if let Ok(Call { kind: Some(call) }) = Call::decode(request) {
            self.serve(call, Caller::Peer(responder));
        }
    }
}
