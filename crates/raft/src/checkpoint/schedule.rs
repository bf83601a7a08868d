//! When checkpoints are taken, and how much of the log is then given up.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::async_runtime::WatchReceiver;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::disk::blocking;
use crate::group::Replica;
use crate::{Host, fatal};

const MAX_AGE: Duration = Duration::from_secs(10);
const PURGE_LIMIT: Duration = Duration::from_secs(1);
/// A member that is back is given longer, or a large snapshot would be outrun and sent for ever.
const CATCH_UP_FACTOR: u64 = 16;

pub(crate) async fn checkpoint_and_purge(host: Arc<Host>, log_retention_bytes: u64) {
    loop {
        timeout(MAX_AGE, host.checkpoints.pressure.checkpoint_due()).await.unwrap_or_default();
        let mut replicas = host.replicas();
        let states: Vec<_> = replicas.iter().map(|replica| replica.state.clone()).collect();
        let checkpoints = host.checkpoints.clone();
        blocking(move || checkpoints.save(&states)).await;

        // Entries that a member still lacks are kept within the budget. The largest logs go first.
        replicas.sort_by_cached_key(|replica| Reverse(replica.log.marks().bytes));
        let mut retained = log_bytes(&replicas);
        let mut purges = JoinSet::new();
        for replica in &replicas {
            let marks = replica.log.marks();
            let mut purge_below = replica.state.durable_below();
            replica.log.evict_below(purge_below);
            if retained > budget(&host, replica, log_retention_bytes) {
                retained = retained.saturating_sub(marks.bytes);
            } else {
                purge_below = purge_below.min(replica.log.replicated_below());
            }
            if purge_below > marks.purged.next_index() {
                purges.spawn(purge(replica.clone(), purge_below - 1));
            }
            stop_if_failed(replica);
        }
        drop(timeout(PURGE_LIMIT, purges.join_all()).await);
        let (log, retained) = (host.log.clone(), log_bytes(&replicas));
        blocking(move || log.tidy(retained)).await;
        // Or a checkpoint that stays due, for a group that is still opening, would spin.
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn log_bytes(replicas: &[Arc<Replica>]) -> u64 {
    replicas.iter().map(|replica| replica.log.marks().bytes).sum()
}

/// How much log the node may hold before this group's is given up.
fn budget(host: &Host, replica: &Replica, log_retention_bytes: u64) -> u64 {
    let membership = replica.raft.server_metrics().borrow_watched().membership_config.clone();
    let others: Vec<_> = membership.nodes().filter(|&(&id, _)| id != replica.id).collect();
    if others.is_empty() || host.is_short_of_disk.load(Ordering::Relaxed) {
        0
    } else if others.iter().all(|&(_, &node)| host.peers.is_connected(node)) {
        log_retention_bytes.saturating_mul(CATCH_UP_FACTOR)
    } else {
        log_retention_bytes
    }
}

/// openraft purges only what it knows a snapshot to cover. Whatever fails is tried again next time.
async fn purge(replica: Arc<Replica>, upto: u64) -> Option<()> {
    let mut snapshot = replica.raft.watch_snapshot_progress();
    if snapshot.get().next_index() <= upto {
        replica.raft.trigger().snapshot().await.ok()?;
        snapshot.wait_until(|id| id.next_index() > upto).await.ok()?;
    }
    replica.raft.trigger().purge_log(upto).await.ok()?;
    // One more turn of the core, which purges now unless a follower is being sent these entries.
    replica.raft.with_raft_state(|_| ()).await.ok()
}

fn stop_if_failed(replica: &Replica) {
    let running = replica.raft.metrics().borrow_watched().running_state.clone();
    if let Err(error) = running
        && !replica.removed.is_cancelled()
    {
        fatal("a Raft group failed", error);
    }
}
