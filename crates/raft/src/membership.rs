//! Changing who is in a group, and who leads it.

use std::collections::{BTreeMap, BTreeSet};

use openraft::async_runtime::WatchReceiver;
use openraft::{ChangeMembers, LogIdOptionExt};

use crate::faults::crash_point;
use crate::{Group, Machine, NodeId, NotLeader, ReplicaId, Role};

/// A learner this many entries behind would hold up commits only briefly as a voter.
const CAUGHT_UP_ENTRIES: u64 = 200;

/// Replicas, each with its node.
pub type Members = BTreeMap<ReplicaId, NodeId>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convergence {
    Reached,
    /// New replicas are still being filled.
    Waiting,
}

/// Of nodes or of replicas.
pub fn is_majority(voters: impl IntoIterator<Item = u64>, counts: impl Fn(u64) -> bool) -> bool {
    voters.into_iter().map(|voter| if counts(voter) { 1 } else { -1 }).sum::<i32>() > 0
}

/// How a leader sees its group.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The nodes whose replica votes, is reachable and keeps up, the leader's among them.
    pub in_sync: Vec<NodeId>,
    /// Of the voter that is furthest behind, in entries.
    pub lag: u64,
}

impl<M: Machine> Group<M> {
    /// `None` unless this replica leads.
    pub fn progress(&self) -> Option<Progress> {
        let metrics = self.replica.raft.metrics();
        let metrics = metrics.borrow_watched();
        let (matched, mut progress) = (metrics.replication.as_ref()?, Progress::default());
        for voter in metrics.membership_config.voter_ids() {
            let node = *metrics.membership_config.get_node(&voter)?;
            let matched = matched.get(&voter).copied().flatten();
            let lag = metrics.local_committed.next_index().saturating_sub(matched.next_index());
            let keeps_up = matched.is_some() && lag <= CAUGHT_UP_ENTRIES;
            if voter == self.replica.id || (keeps_up && self.host.peers.is_connected(node)) {
                progress.in_sync.push(node);
            }
            progress.lag = progress.lag.max(lag);
        }
        Some(progress)
    }

    /// The nodes that vote, as far as this replica knows.
    pub fn voting_nodes(&self) -> Vec<NodeId> {
        self.replica.voting_nodes()
    }

    /// Whether this replica votes, and no change of voters is under way.
    pub fn is_voter(&self) -> bool {
        let metrics = self.replica.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        matches!(&metrics.membership_config.get_joint_config()[..], [it] if it.contains(&self.replica.id))
    }

    /// Whether the committed membership is exactly `members`, of which `voters` vote.
    pub fn has_members(&self, members: &Members, voters: &BTreeSet<ReplicaId>) -> bool {
        let metrics = self.replica.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        let membership = metrics.committed_membership_config.membership();
        metrics.membership_config == metrics.committed_membership_config
            && membership.nodes().eq(members)
            && membership.get_joint_config().iter().eq([voters])
    }

    /// On the leader, takes whichever steps towards that membership are possible now. Each step
    /// is derived from the current one, so any leader can resume after any crash.
    pub async fn converge(
        &self,
        members: &Members,
        voters: &BTreeSet<ReplicaId>,
    ) -> Result<Convergence, NotLeader> {
        self.replica.rouse(&self.host).await;
        loop {
            let metrics = self.replica.raft.metrics().borrow_watched().clone();
            let current = metrics.membership_config.membership();
            let mut absent = members.clone();
            absent.retain(|replica, _| current.get_node(replica).is_none());
            let listed = current.nodes().map(|(&replica, _)| replica);
            let surplus: BTreeSet<_> = listed.filter(|it| !members.contains_key(it)).collect();

            // A leader that voted itself out would leave its group without one for a while.
            if !voters.contains(&self.replica.id) {
                let in_sync = self.progress().ok_or(NotLeader)?.in_sync;
                let staying = voters.iter().filter(|it| current.get_node(it).is_some());
                match staying.map(|it| members[it]).find(|node| in_sync.contains(node)) {
                    Some(node) => {
                        self.hand_over_to(node).await;
                        return Ok(Convergence::Waiting);
                    }
                    None if current.get_joint_config().iter().eq([voters]) => {
                        return Ok(Convergence::Waiting);
                    }
                    None => {}
                }
            }

            let step = if !absent.is_empty() {
                ChangeMembers::AddNodes(absent)
            } else if !current.get_joint_config().iter().eq([voters]) {
                let progress = metrics.replication.as_ref().ok_or(NotLeader)?;
                let needed =
                    (metrics.local_committed.next_index().saturating_sub(CAUGHT_UP_ENTRIES))
                        .max(metrics.membership_config.log_id().next_index());
                let can_vote = |replica| {
                    current.voter_ids().any(|voter| voter == replica)
                        || progress.get(&replica).is_some_and(|it| it.next_index() >= needed)
                };
                let is_up =
                    |it| it == self.replica.id || self.host.peers.is_connected(members[&it]);
                if !voters.iter().copied().all(can_vote)
                    || !is_majority(voters.iter().copied(), is_up)
                {
                    return Ok(Convergence::Waiting);
                }
                ChangeMembers::ReplaceAllVoters(voters.clone())
            } else if !surplus.is_empty() {
                ChangeMembers::RemoveNodes(surplus)
            } else {
                return Ok(Convergence::Reached);
            };
            let done = match step {
                ChangeMembers::AddNodes(_) => "after-add-learner",
                ChangeMembers::ReplaceAllVoters(_) => "after-change-voters",
                _ => "after-remove-learner",
            };
            self.replica.raft.change_membership(step, true).await.map_err(|_| NotLeader)?;
            crash_point(done);
        }
    }

    /// Asks the replica on `node` to take the lead, without waiting for it.
    pub async fn hand_over_to(&self, node: NodeId) {
        let membership =
            self.replica.raft.server_metrics().borrow_watched().membership_config.clone();
        let successor = membership.voter_ids().find(|it| membership.get_node(it) == Some(&node));
        if let Some(successor) = successor {
            self.transfer_to(successor).await;
        }
    }

    /// Undoes [`Self::step_down`].
    pub fn stand_again(&self) {
        self.replica.set_may_stand(true);
    }

    /// Stops standing for election and, if leading, hands over to the best-placed voter. Resolves
    /// once this replica no longer leads, or at once if there is nobody to hand over to.
    pub async fn step_down(&self) {
        let raft = &self.replica.raft;
        self.replica.set_may_stand(false);
        if self.role() != Role::Leader {
            return;
        }
        let metrics = raft.metrics().borrow_watched().clone();
        let membership = metrics.membership_config.membership();
        let is_reachable = |replica: ReplicaId| {
            membership.voter_ids().any(|voter| voter == replica)
                && membership.get_node(&replica).is_some_and(|&it| self.host.peers.is_connected(it))
        };
        let candidates = metrics.replication.iter().flatten().filter(|(it, _)| is_reachable(**it));
        // Ties are broken by chance, so that one node does not inherit every group.
        let best = candidates.max_by_key(|&(_, matched)| (*matched, rand::random::<u8>()));
        if let Some((&successor, _)) = best
            && self.transfer_to(successor).await
        {
            let has_successor = |it: &openraft::RaftMetrics<_>| {
                it.current_leader.is_some_and(|leader| leader != self.replica.id)
            };
            drop(raft.wait(None).metrics(has_successor, "a successor").await);
        }
    }

    /// Whether the transfer has begun.
    async fn transfer_to(&self, successor: ReplicaId) -> bool {
        let replica = &self.replica;
        // No heartbeat is sent during a transfer. A voter that woke without one would stand at once.
        replica.rouse(&self.host).await;
        *replica.given_up.lock() = Some(replica.raft.server_metrics().borrow_watched().vote);
        replica.raft.trigger().transfer_leader(successor).await.is_ok()
    }
}
