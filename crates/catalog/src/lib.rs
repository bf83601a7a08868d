//! The rules of cluster metadata: which queues, nodes, identities and keys exist, and where partitions live.
//!
//! Invariant: only [`Catalog::apply`] changes anything, and it is told the time, so every node's
//! copy is the same at the same log index. Ids are never reused.

mod checkpoint;
mod identities;
mod keyring;
mod move_tasks;
mod nodes;
mod placement;
mod planner;
mod queues;
mod restore;
mod tickets;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/ferryq.catalog.rs"));
}

use std::collections::BTreeSet;

pub use planner::Sight;
pub use proto::*;

/// One node's copy of the metadata.
#[derive(Debug, Default)]
pub struct Catalog {
    cluster: Cluster,
    queues: queues::Queues,
    identities: identities::Identities,
    keyring: keyring::Keyring,
    /// Ids of what was created, changed or deleted since the last checkpoint.
    unsaved: BTreeSet<u64>,
}

impl Catalog {
    /// `now` is cluster time, and `timestamp` the wall clock that clients see, in milliseconds.
    pub fn apply(&mut self, change: change::Kind, now: u64, timestamp: u64) -> Outcome {
        use change::Kind;

        self.forget_old_deletions(now);
        self.cluster.access_version += u64::from(matches!(
            change,
            Kind::ConfigureKey(_)
                | Kind::PutIdentity(_)
                | Kind::DeleteIdentity(_)
                | Kind::PutKey(_)
                | Kind::UpdateQueue(_)
                | Kind::BeginRestore(_)
        ));
        match change {
            Kind::Found(found) => self.found(found, timestamp),
            Kind::Join(node) => self.join(node),
            Kind::Form(Form {}) => self.form(),
            Kind::PutVault(vault) => self.put_vault(vault),
            Kind::PutKey(key) => self.put_key(key),
            Kind::ConfigureKey(key) => self.configure_key(key),
            Kind::PutIdentity(identity) => self.put_identity(identity),
            Kind::DeleteIdentity(DeleteIdentity { id, version }) => {
                self.delete_identity(id, version)
            }
            Kind::CreateQueue(create) => self.create_queue(create, timestamp),
            Kind::UpdateQueue(update) => self.update_queue(update, timestamp),
            Kind::DeleteQueue(DeleteQueue { id }) => self.delete_queue(id, now),
            Kind::StartMoveTask(start) => self.start_move_task(start, timestamp),
            Kind::CancelMoveTask(cancel) => self.cancel_move_task(cancel),
            Kind::EndMoveTask(end) => self.end_move_task(end),
            Kind::Place(Placements { placements }) => self.place(placements),
            Kind::Settle(Placements { placements }) => self.settle(placements),
            Kind::AddPartition(add) => self.add_partition(add),
            Kind::SetNodeState(set) => self.set_node_state(set),
            Kind::RemoveNode(node) => self.remove_node(node),
            Kind::Forget(forget) => self.forget(forget),
            Kind::SetUpkeep(upkeep) => self.set_upkeep(upkeep),
            Kind::SwitchRules(rules) => self.switch_rules(rules),
            Kind::BeginRestore(begin) => self.begin_restore(begin, now),
            Kind::RestoreRecords(records) => self.restore_records(records),
            Kind::EndRestore(id_offset) => self.end_restore(id_offset),
            Kind::EndTicket(expires) => self.end_ticket(expires),
        }
    }

    /// For a copy that may have lost its last entries, so that no id of theirs is issued again.
    pub fn skip_ahead(&mut self) {
        self.cluster.last_id += 1 << 32;
    }

    /// The first account, the nodes, and whatever else is not about one queue.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Whether the queue, partition or replica with this id was ever created. If it was and is no
    /// longer listed, its removal is committed. If not, this copy may only be behind.
    pub fn has_issued(&self, id: u64) -> bool {
        id <= self.cluster.last_id
    }

    fn issue_id(&mut self) -> u64 {
        self.cluster.last_id += 1;
        self.cluster.last_id
    }
}
