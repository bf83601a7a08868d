//! Takes a call to a group's leader, wherever it is, and again until one answers.

use std::sync::Arc;
use std::time::Duration;

use ferryq_queue::{Command, Refusal, command, outcome};
use ferryq_raft::{GroupId, NodeId, Role};
use ferryq_service::Fault;
use futures_util::future::join_all;
use prost::Message;
use rand::seq::IndexedRandom;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::calls::Asker;
use crate::catalog::CATALOG;
use crate::ledger::Slot;
use crate::node::Node;
use crate::proto::{Call, PartitionRequest, Relay, Reply, RequestId, Submit, call, reply};

/// How long a request is held for an election. Clients wait for much longer.
pub(crate) const PATIENCE: Duration = Duration::from_secs(8);
/// A leader that cannot commit within this has probably lost its majority.
pub(crate) const COMMIT_LIMIT: Duration = Duration::from_secs(3);
const LONGEST_PAUSE_MILLIS: u64 = 50;

pub(crate) const NO_MAJORITY: Fault =
    Fault::Unavailable("A majority of the replicas did not answer in time. Try again.");
pub(crate) const MISUNDERSTOOD: Fault =
    Fault::Unavailable("Another node gave an answer that this one does not understand.");

impl Node {
    pub(crate) fn take_slot(&self, patience: Duration) -> Slot<'_> {
        self.slots.take(self.clock.now() + patience.as_millis() as u64)
    }

    /// Has a partition apply a command exactly once, unless the answer is `Unavailable`.
    pub(crate) async fn execute(
        self: &Arc<Self>,
        partition: GroupId,
        command: command::Kind,
    ) -> Result<outcome::Kind, Fault> {
        let slot = self.take_slot(PATIENCE);
        self.submit(Submit::new(partition, slot.id, command), Instant::now() + PATIENCE).await
    }

    pub(crate) async fn submit(
        self: &Arc<Self>,
        submit: Submit,
        give_up: Instant,
    ) -> Result<outcome::Kind, Fault> {
        match self.ask_leader(submit.partition, give_up, call::Kind::Submit(submit)).await? {
            reply::Kind::Outcome(outcome) => match outcome.kind.ok_or(MISUNDERSTOOD)? {
                outcome::Kind::Refusal(refusal) => Err(fault(refusal)),
                outcome => Ok(outcome),
            },
            _ => Err(MISUNDERSTOOD),
        }
    }

    pub(crate) async fn ask_leader(
        self: &Arc<Self>,
        group: GroupId,
        give_up: Instant,
        mut call: call::Kind,
    ) -> Result<reply::Kind, Fault> {
        let attempts = async {
            let (mut redirected_to, mut pause_millis) = (None, 0);
            loop {
                // Sleeping replicas may all believe in a leader that is none, until one is asked.
                let doubts = pause_millis == LONGEST_PAUSE_MILLIS && rand::random_ratio(1, 3);
                let known =
                    self.known_leader(group).filter(|&node| !doubts && self.can_reach(node));
                let node = match redirected_to.take().or(known) {
                    Some(leader) => leader,
                    None => self.any_replica(group)?,
                };
                match self.call(node, &call).await {
                    Some(reply::Kind::Redirect(leader)) => {
                        redirected_to = Some(leader).filter(|&it| it != 0)
                    }
                    Some(reply) => {
                        if pause_millis > 0 || known.is_none() {
                            self.leader_hints.write().insert(group, node);
                        }
                        return Ok(reply);
                    }
                    None => {}
                }
                self.leader_hints.write().remove(&group);
                self.replicas_of(group)?;
                if let call::Kind::Submit(submit) = &mut call {
                    submit.is_retry = true;
                }
                sleep(Duration::from_millis(pause_millis)).await;
                pause_millis = (pause_millis * 3 / 2 + 1).min(LONGEST_PAUSE_MILLIS);
            }
        };
        timeout_at(give_up, attempts).await.unwrap_or(Err(NO_MAJORITY))
    }

    /// One attempt. `None` says nothing of whether the call was acted on.
    pub(crate) async fn call(
        self: &Arc<Self>,
        node: NodeId,
        call: &call::Kind,
    ) -> Option<reply::Kind> {
        if node == self.id {
            let (asker, reply) = oneshot::channel();
            self.serve(call.clone(), Asker::Local(asker));
            return reply.await.ok();
        }
        // The same bytes as a `Call` that holds it, without cloning it into one.
        let mut request = Vec::with_capacity(call.encoded_len());
        call.encode(&mut request);
        if self.can_reach(node) {
            return self.call_peer(node, request).await;
        }
        // Only the link between the two may be broken, with both still in the majority.
        let via = *self.host.peers().connected().choose(&mut rand::rng())?;
        let relay = Call { kind: Some(call::Kind::Relay(Relay { node, call: request })) };
        self.call_peer(via, relay.encode_to_vec()).await
    }

    pub(crate) async fn call_peer(&self, node: NodeId, call: Vec<u8>) -> Option<reply::Kind> {
        Reply::decode(self.host.peers().call(node, call.into()).await.ok()?).ok()?.kind
    }

    /// Every node that may hold the group.
    pub(crate) fn replicas_of(&self, group: GroupId) -> Result<Vec<NodeId>, Fault> {
        if group == CATALOG {
            return Ok([self.host.peers().connected(), vec![self.id]].concat());
        }
        let catalog = self.catalog();
        let partition = catalog.partition(group).ok_or(Fault::QueueDeleted)?;
        Ok(partition.holders().map(|replica| replica.node).collect())
    }

    pub(crate) fn known_leader(&self, group: GroupId) -> Option<NodeId> {
        let role = match group {
            CATALOG => Some(self.catalog_group.role()),
            _ => self.partitions.read().get(&group).map(|partition| partition.group.role()),
        };
        match role {
            Some(Role::Leader) => Some(self.id),
            Some(Role::Follower(Some(leader))) => Some(leader),
            _ => self.leader_hints.read().get(&group).copied(),
        }
    }

    fn any_replica(&self, group: GroupId) -> Result<NodeId, Fault> {
        let mut nodes = self.replicas_of(group)?;
        nodes.retain(|&node| self.can_reach(node));
        Ok(nodes.choose(&mut rand::rng()).copied().unwrap_or(self.id))
    }

    /// The replies of those nodes that give one within `limit`.
    pub(crate) async fn ask_everyone(
        self: &Arc<Self>,
        call: call::Kind,
        limit: Duration,
    ) -> Vec<(NodeId, reply::Kind)> {
        let nodes = self.catalog().node_ids();
        let call = &call;
        let ask =
            |node| async move { Some((node, timeout(limit, self.call(node, call)).await.ok()??)) };
        join_all(nodes.into_iter().map(ask)).await.into_iter().flatten().collect()
    }
}

impl Submit {
    pub(crate) fn new(partition: GroupId, id: RequestId, command: command::Kind) -> Self {
        let request =
            PartitionRequest { id: Some(id), command: Some(Command { kind: Some(command) }) };
        Self { partition, request: Some(request), ..Self::default() }
    }
}

fn fault(refusal: i32) -> Fault {
    match Refusal::try_from(refusal) {
        Ok(Refusal::PurgeInProgress) => Fault::PurgeInProgress,
        Ok(Refusal::TooManyInFlight) => Fault::TooManyInFlight,
        Ok(Refusal::AttemptNotRepeatable) => Fault::AttemptNotRepeatable,
        Ok(Refusal::Held) => Fault::Unavailable("A backup is being started. Try again."),
        Ok(Refusal::HoldRanOut) => Fault::Unavailable("The backup took too long to start."),
        Ok(Refusal::Unspecified) | Err(_) => MISUNDERSTOOD,
    }
}
