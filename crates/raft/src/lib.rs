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
mod group;
mod host;
mod log;
mod machine;
mod membership;
mod net;
mod state;
#[cfg(test)]
mod tests;

mod proto {
    tonic::include_proto!("ferryq.raft");
}

use std::fmt::Display;

use tokio::sync::Notify;

pub use group::{Group, GroupConfig, NotLeader, Role};
pub use host::{Host, HostConfig, OpenError};
pub use machine::{Changes, Machine};
pub use membership::{Convergence, Members};
pub use net::{Acquaintance, Handler, NetConfig, Peers, Responder, Unreachable};

/// Random, and taken anew whenever a node starts with an empty directory.
pub type NodeId = u64;
pub type GroupId = u64;
/// A member of one group. A node that holds a group for a second time does so under a new one.
pub type ReplicaId = u64;

/// Stops the process: after a failed sync or a broken invariant, nothing in memory can be trusted.
pub fn fatal(what: &str, error: impl Display) -> ! {
    tracing::error!(
        "stopping, because {what}: {error}\n  Acknowledged writes are safe on the other replicas. \
         Fix the cause and start this node again. If its files are damaged and the other nodes \
         are ready, move its data directory aside first, and it will be refilled."
    );
    exit(1)
}

/// Ends the process at once. The usual way runs C++ destructors under RocksDB's live threads.
pub fn exit(status: i32) -> ! {
    signal_hook::low_level::exit(status)
}

trait OrFatal<T> {
    fn or_fatal(self, what: &str) -> T;
}

impl<T, E: Display> OrFatal<T> for Result<T, E> {
    fn or_fatal(self, what: &str) -> T {
        self.unwrap_or_else(|error| fatal(what, error))
    }
}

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
