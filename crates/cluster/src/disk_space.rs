//! Sends are refused while some disk is left, so that consumers can still make room.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::Partition;
use ferryq_raft::NodeId;
use parking_lot::RwLock;

use crate::node::Node;

/// Enough for the log and checkpoints in progress, and for a compaction.
const RESERVE_BYTES: u64 = 1 << 30;
const CHECK_EVERY: Duration = Duration::from_millis(500);

/// The nodes that are down to their reserve.
#[derive(Default)]
pub(crate) struct LowOnDisk(RwLock<BTreeSet<NodeId>>);

impl LowOnDisk {
    pub(crate) fn contains(&self, node: NodeId) -> bool {
        self.0.read().contains(&node)
    }

    /// Whether that changed anything.
    pub(crate) fn set(&self, node: NodeId, is_low: bool) -> bool {
        let mut nodes = self.0.write();
        if is_low { nodes.insert(node) } else { nodes.remove(&node) }
    }
}

impl Node {
    /// One full disk does not stop a queue while a majority can do without it.
    pub(crate) fn has_disk_for(&self, partition: &Partition) -> bool {
        let low = self.low_on_disk.0.read();
        let nodes = || partition.replicas.iter().map(|replica| replica.node);
        let has_room = |node: &NodeId| !low.contains(node) && self.can_reach(*node);
        !nodes().any(|node| low.contains(&node))
            || nodes().filter(has_room).count() > partition.replicas.len() / 2
    }
}

pub(crate) async fn watch_free_space(node: Arc<Node>, data_dir: PathBuf) {
    loop {
        let dir = data_dir.clone();
        if let Ok(Ok(disk)) = tokio::task::spawn_blocking(move || rustix::fs::statvfs(&dir)).await {
            let (free, size) = (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize);
            let reserve = RESERVE_BYTES.min(size / 10);
            let is_low = free < reserve;
            node.host.set_short_of_disk(free < 2 * reserve);
            if node.low_on_disk.set(node.id, is_low) && is_low {
                tracing::warn!(
                    "only {} MiB are free in {}; sends are refused unless a majority has room",
                    free >> 20,
                    data_dir.display()
                );
            }
        }
        tokio::time::sleep(CHECK_EVERY).await;
    }
}
