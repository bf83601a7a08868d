//! Bringing back a group whose majority is gone for good. This breaks Raft's promise on purpose:
//! what only the others held is lost.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::raft::AppendEntriesRequest;
use openraft::{EntryPayload, LogIdOptionExt};

use crate::codec::{Data, Entry, Membership};
use crate::proto::{Holding, Voters};
use crate::{Group, Machine, Members, is_majority, proto};

/// Puts the new entries past any term that a survivor is about to reach.
const TERM_GAP: u64 = 1000;
const WAIT_TO_LEAD: Duration = Duration::from_secs(10);

impl Holding {
    /// Whether `survivors`, among which it is, would elect it.
    pub fn can_win_among<'a>(&self, survivors: impl Iterator<Item = &'a Self> + Clone) -> bool {
        let has_majority = |voters: &Voters| {
            let would_grant =
                |voter| survivors.clone().any(|it| it.replica == voter && it.last <= self.last);
            is_majority(voters.replicas.iter().copied(), would_grant)
        };
        self.voters.iter().any(|it| it.replicas.contains(&self.replica))
            && self.voters.iter().all(has_majority)
    }
}

impl<M: Machine> Group<M> {
    pub fn holding(&self) -> Holding {
        let membership =
            self.replica.raft.server_metrics().borrow_watched().membership_config.clone();
        let voters = membership.get_joint_config().iter();
        let voters = voters.map(|it| Voters { replicas: it.iter().copied().collect() });
        let marks = self.replica.log.marks();
        Holding {
            replica: self.replica.id,
            term: marks.vote.map_or(0, |vote| vote.leader_id.term),
            last: marks.last.map(Into::into),
            voters: voters.collect(),
        }
    }

    /// Makes this replica the only member, with `first_entry` ahead of all that it then commits.
    /// `term` is the highest of any survivor. [`Self::holding`] then shows whether it has worked.
    pub async fn take_over(&self, term: u64, first_entry: bytes::Bytes) {
        // As if from a leader that no replica is, so that openraft does its own bookkeeping.
        let (term, last) = (term + TERM_GAP, self.replica.log.marks().last);
        let alone = Membership::from(Members::from([(self.replica.id, self.host.node())]));
        let payloads = [EntryPayload::Normal(Data(first_entry)), EntryPayload::Membership(alone)];
        let entries = (last.next_index()..).zip(payloads).map(|(index, payload)| Entry {
            log_id: proto::LogId { term, leader: 0, index }.into(),
            payload,
        });
        let append = AppendEntriesRequest {
            vote: proto::Vote { term, replica: 0, committed: true }.into(),
            prev_log_id: last,
            entries: entries.collect(),
            leader_commit: None,
        };
        let raft = &self.replica.raft;
        if let Ok(Ok(_)) = raft.append_entries(append).await {
            self.campaign().await;
            drop(raft.wait(Some(WAIT_TO_LEAD)).current_leader(self.replica.id, "to lead").await);
        }
    }
}
