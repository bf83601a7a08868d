//! The links as openraft wants them: a client for each group, peer and purpose.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use openraft::base::{BoxFuture, BoxStream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError};
use openraft::metrics::{RaftDataMetrics, RaftServerMetrics};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, WatchReceiverOf};
use openraft::{LogIdOptionExt, Raft, RaftNetworkFactory};
use prost::Message;
use tokio::time::timeout;

use super::link::{Addressee, Link};
use super::{Peers, Unreachable, appends, snapshots};
use crate::checkpoint::SnapshotData;
use crate::codec::{Types, Vote};
use crate::log::GroupLog;
use crate::proto::frame::Kind;
use crate::proto::{Append, Lane};
use crate::sleep::Sleep;
use crate::state::StateMachine;
use crate::{GroupConfig, GroupId, NodeId, ReplicaId};

/// Replication waits for an absent peer instead of polling, and resumes the moment it is back.
const WAIT_FOR_LINK: Duration = Duration::from_secs(5);
const WAIT_FOR_ANSWER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Network(Arc<Shared>);

struct Shared {
    peers: Arc<Peers>,
    group: GroupId,
    followers_serve_reads: bool,
    log: Arc<GroupLog>,
    sleep: Arc<Sleep>,
    progress: OnceLock<WatchReceiverOf<Types, RaftDataMetrics<Types>>>,
    members: OnceLock<WatchReceiverOf<Types, RaftServerMetrics<Types>>>,
}

impl Network {
    pub(crate) fn new(
        peers: Arc<Peers>,
        config: &GroupConfig,
        log: Arc<GroupLog>,
        sleep: Arc<Sleep>,
    ) -> Self {
        let &GroupConfig { group, followers_serve_reads, .. } = config;
        Self(Arc::new(Shared {
            peers,
            group,
            followers_serve_reads,
            log,
            sleep,
            progress: OnceLock::new(),
            members: OnceLock::new(),
        }))
    }

    pub(crate) fn follow_progress_of(&self, raft: &Raft<Types, StateMachine>) {
        self.0.progress.get_or_init(|| raft.data_metrics());
        self.0.members.get_or_init(|| raft.server_metrics());
    }

    fn client(&self, replica: ReplicaId, node: NodeId, lane: Lane) -> Client {
        let to = Addressee { group: self.0.group, replica };
        Client { shared: self.0.clone(), to, node, lane }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, replica: ReplicaId, node: &NodeId) -> Client {
        self.client(replica, *node, Lane::Data)
    }

    async fn new_heartbeat_client(&mut self, replica: ReplicaId, node: &NodeId) -> Client {
        self.client(replica, *node, Lane::Control)
    }
}

pub(crate) struct Client {
    shared: Arc<Shared>,
    to: Addressee,
    node: NodeId,
    /// The lane of its appends: `Control` if they are heartbeats.
    lane: Lane,
}

impl Client {
    /// Adds how far the slowest member has come, which tells every replica what log to keep.
    fn encode(&self, request: &AppendEntriesRequest<Types>) -> Append {
        let slowest = self.shared.progress.get().and_then(|progress| {
            let progress = progress.borrow_watched();
            progress.replication.as_ref()?.values().map(|matched| matched.next_index()).min()
        });
        let replicated_below = slowest.unwrap_or_default();
        self.shared.log.set_replicated_below(replicated_below);
        let is_asleep = self.shared.sleep.leads_asleep_under(&request.vote);
        Append { is_asleep, ..Append::new(request, replicated_below) }
    }

    /// A new replica's share of the log is a transfer, as a snapshot is. What was written after it
    /// was added is not held back, or it might never catch up.
    async fn pace(&self, append: Append) -> Append {
        let is_history = |index: u64| {
            let members = self.shared.members.get()?.borrow_watched().membership_config.clone();
            let is_new = members.voter_ids().all(|voter| voter != self.to.replica);
            Some(
                is_new
                    && !self.shared.followers_serve_reads
                    && index < members.log_id().next_index(),
            )
        };
        let first = append.entries.first().and_then(|entry| entry.id);
        if first.and_then(|it| is_history(it.index)) == Some(true) {
            self.shared.peers.outgoing_pace.take(append.encoded_len()).await;
        }
        append
    }

    async fn wait_for_link(&self) -> Result<Arc<Link>, Unreachable> {
        let link = self.shared.peers.wait_for_link(self.node, self.lane);
        timeout(WAIT_FOR_LINK, link).await.map_err(|_| Unreachable)
    }

    /// A wait holds back purges. Where there is nothing to purge it goes on, which spares thousands
    /// of sleeping groups their retries.
    async fn wait_to_append(&self) -> Result<Arc<Link>, Unreachable> {
        loop {
            match self.wait_for_link().await {
                Err(_) if self.may_wait_on() => {}
                waited => return waited,
            }
        }
    }

    /// openraft polls a closed stream to its end, so the wait must end when the stream is unwanted.
    fn may_wait_on(&self) -> bool {
        let is_wanted = self.shared.members.get().is_some_and(|metrics| {
            let metrics = metrics.borrow_watched();
            metrics.state == ServerState::Leader
                && metrics.membership_config.get_node(&self.to.replica).is_some()
        });
        is_wanted && !self.shared.sleep.is_awake() && self.shared.log.is_small()
    }

    async fn ask(&self, request: Kind) -> Result<Kind, Unreachable> {
        let link = self.shared.peers.link(self.node, Lane::Control).ok_or(Unreachable)?;
        timeout(WAIT_FOR_ANSWER, link.ask(self.to, request)).await.map_err(|_| Unreachable)?
    }

    async fn ask_for_vote(&self, request: Kind) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.ask(request).await? {
            Kind::VoteReply(reply) => Ok(reply.try_into().map_err(|_| Unreachable)?),
            _ => Err(Unreachable.into()),
        }
    }
}

type AppendResults<'a> = BoxStream<'a, Result<AppendResult<Types>, RPCError<Types>>>;

impl NetStreamAppend<Types> for Client {
    fn stream_append<'a, S>(
        &'a mut self,
        requests: S,
        _: RPCOption,
    ) -> BoxFuture<'a, Result<AppendResults<'a>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let this = &*self;
        let requests = requests.map(|request| this.encode(&request));
        Box::pin(async move {
            let answers = match this.lane {
                Lane::Control => requests.then(|it| this.ask(Kind::Heartbeat(it))).boxed(),
                Lane::Data => {
                    let hold_commits = !this.shared.followers_serve_reads;
                    let link = this.wait_to_append().await?;
                    let requests = Box::pin(requests.then(|it| this.pace(it)));
                    appends::pipeline(link, this.to, requests, hold_commits).boxed()
                }
            };
            let results = answers.map(|answer| match answer? {
                Kind::AppendReply(reply) => Ok(reply.into_result().map_err(|_| Unreachable)?),
                _ => Err(Unreachable.into()),
            });
            Ok(results.boxed())
        })
    }
}

impl NetVote<Types> for Client {
    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Kind::Vote(request.into())).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Kind::PreVote(request.into())).await
    }
}

impl NetTransferLeader<Types> for Client {
    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.ask(Kind::TransferLeader(request.into())).await?;
        Ok(Ok(()))
    }
}

impl NetSnapshot<Types> for Client {
    type SnapshotData = SnapshotData;

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            self.wait_for_link().await?;
            // A node serves nothing, and opens no other replica, until it has the group that it reads.
            let is_urgent = self.shared.followers_serve_reads;
            snapshots::send(&self.shared.peers, self.node, self.to, vote, snapshot, is_urgent).await
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = send => match sent {
                Ok(vote) => Ok(SnapshotResponse::new(vote)),
                Err(error) => Err(openraft::errors::Unreachable::new(&error).into()),
            },
        }
    }
}

impl NetBackoff<Types> for Client {
    fn backoff(&self) -> Option<Backoff> {
        None
    }
}

impl From<Unreachable> for RPCError<Types> {
    fn from(error: Unreachable) -> Self {
        openraft::errors::Unreachable::new(&error).into()
    }
}
