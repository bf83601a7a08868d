//! Many Raft groups on one node, sharing one synced log, one checkpoint store and two connections
//! to each peer.
//!
//! Invariant: for every group, what is purged from the log is durably checkpointed. A disk error
//! stops the process, so it never becomes the outcome of a write.
//!
//! No openraft, RocksDB or tonic type leaves this crate.

mod checkpoint;
mod codec;
mod disk;
pub mod faults;
mod group;
mod host;
mod log;
mod machine;
mod membership;
mod meters;
mod net;
mod recovery;
mod scrub;
mod sleep;
mod space;
mod state;
mod stop;
#[cfg(test)]
mod tests;

mod proto {
    tonic::include_proto!("ferryq.raft");
}

use tokio::sync::Notify;

pub use checkpoint::Frozen;
pub use disk::{Change, DataDir, Directory, DiskSpace, Keys, Purpose, Store, View, Visitor};
pub use group::{Group, GroupConfig, NotLeader, Role};
pub use host::{Host, HostConfig, OpenError};
pub use log::Ticket;
pub use machine::{Changes, Machine};
pub use membership::{Convergence, Members, Progress, is_majority};
pub use net::{
    Acquaintance, Handler, NetConfig, Peers, Responder, Socket, Transport, Unreachable, ask_node,
};
pub use proto::Holding;
pub use space::Space;
use stop::OrFatal;
pub use stop::{RAISE_FILE_LIMIT, Stop, damaged, exit, fatal, on_stop};

/// Random, and taken anew whenever a node starts with an empty directory.
pub type NodeId = u64;
pub type GroupId = u64;
/// A member of one group. A node that holds a group for a second time does so under a new one.
pub type ReplicaId = u64;

/// Waits for `check` to give a value, trying again whenever `changed` notifies its waiters.
async fn wait_until<T>(changed: &Notify, mut check: impl FnMut() -> Option<T>) -> T {
    loop {
        // Made before the check, so that a change just after it is not missed.
        let notified = changed.notified();
        match check() {
            Some(value) => return value,
            None => notified.await,
        }
    }
}
