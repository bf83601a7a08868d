//! The actions that operate the cluster, and what they need from whatever stores the queues.

mod backup;
mod nodes;
mod restore;
mod status;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/ferryq.backup.rs"));
}

use std::collections::BTreeMap;

use async_trait::async_trait;
use ferryq_crypto::Master;
use ferryq_queue::Restore;

pub use proto::Part;
pub use proto::part::Content;
pub use status::{NodeStatus, Status, Troubled, UpkeepSettings};

use crate::{Fault, Scrape};

#[async_trait]
pub trait Operations {
    /// As far as this node can see, with or without a majority.
    async fn view(&self) -> Result<ClusterView, Fault>;

    /// Random, and fixed at its founding. `None` until this node belongs to one.
    fn cluster_id(&self) -> Option<u64>;

    /// Whether this node does.
    fn leads(&self, partition: u64) -> bool;

    /// May take long, and writes nothing.
    fn measure(&self, scrape: &mut Scrape);

    async fn start_backup(&self) -> Result<Backup, Fault>;

    /// With the position of what follows. `None` if the backup has been given up.
    async fn read_backup(&self, at: Cursor) -> Result<Option<(Content, Option<u64>)>, Fault>;

    async fn end_backup(&self, backup: u64);

    /// Unlocks another cluster's master key with this node's secrets, and locks it as its own is.
    fn adopt_master(&self, locked: &[u8]) -> Option<(Master, Vec<u8>)>;

    async fn restore(&self, partition: u64, restore: Restore) -> Result<(), Fault>;
}

#[derive(Debug, Default)]
pub struct ClusterView {
    pub has_majority: bool,
    pub replicas_wanted: usize,
    pub catalog_voters: Vec<u64>,
    pub catalog_voters_down: usize,
    /// Those that answered.
    pub nodes: BTreeMap<u64, NodeView>,
    /// By partition, for those that have a leader.
    pub leads: BTreeMap<u64, Lead>,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeView {
    pub disk_free_bytes: u64,
    pub disk_total_bytes: u64,
}

#[derive(Debug)]
pub struct Lead {
    pub node: u64,
    /// The nodes whose replica votes and keeps up.
    pub in_sync: Vec<u64>,
    /// Of the voter that is furthest behind, in entries.
    pub lag: u64,
    /// It has never held a message.
    pub is_unused: bool,
}

/// The cluster as it was at one moment.
#[derive(Debug)]
pub struct Backup {
    /// Each is to be read to its end, in this order.
    pub cursors: Vec<Cursor>,
    pub queues: u64,
    pub messages: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub backup: u64,
    pub node: u64,
    pub partition: u64,
    pub position: u64,
}

fn hex(id: u64) -> String {
    format!("{id:016x}")
}
