//! One node's data directory, and the groups that are open in it.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::checkpoint::{Checkpoints, checkpoint_and_purge};
use crate::disk::{Disk, blocking};
use crate::group::Replica;
use crate::log::{Log, Write};
use crate::proto::Identity;
use crate::{GroupConfig, GroupId, NodeId, Peers, ReplicaId};

const FORMAT: u32 = 1;

#[derive(Clone, Debug)]
pub struct HostConfig {
    pub data_dir: PathBuf,
    /// A checkpoint is taken after this much log. Twice this bounds the payloads held in memory.
    pub checkpoint_bytes: u64,
    /// How much log is kept for members that are behind, before they need a snapshot instead.
    pub log_retention_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "the data directory {0} is already in use by another ferryq process\n  Nothing was changed. \
         Stop that process, or give this one its own --data-dir."
    )]
    InUse(PathBuf),
    #[error(
        "cannot use the data directory {0}: {1}\n  Choose a --data-dir that this user may write to."
    )]
    Unusable(PathBuf, io::Error),
    #[error(
        "cannot open the data in {0}: {1}\n  If the cause is damage, and the other nodes are ready, \
         move the directory aside and start again: this node will be refilled."
    )]
    Unreadable(PathBuf, String),
    #[error("the data in {0} has format {1}, which needs a newer ferryq\n  Nothing was changed.")]
    TooNew(PathBuf, u32),
}

pub struct Host {
    pub(crate) log: Arc<Log>,
    pub(crate) checkpoints: Arc<Checkpoints>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) is_short_of_disk: AtomicBool,
    replicas: RwLock<HashMap<GroupId, Arc<Replica>>>,
    replica_opened: Notify,
    _lock: File,
}

impl Host {
    pub async fn open(config: HostConfig) -> Result<Arc<Self>, OpenError> {
        let log_retention_bytes = config.log_retention_bytes;
        let host = Arc::new(blocking(move || Self::open_blocking(&config)).await?);
        tokio::spawn(checkpoint_and_purge(host.clone(), log_retention_bytes));
        Ok(host)
    }

    pub fn node(&self) -> NodeId {
        self.peers.node()
    }

    pub fn peers(&self) -> &Arc<Peers> {
        &self.peers
    }

    /// Makes this node a member of `cluster` and of its first group, in one synced write.
    pub async fn enter_cluster(&self, cluster: u64, first_group: &GroupConfig) {
        let identity = Identity { format: FORMAT, node: self.node(), cluster };
        let writes = first_group.creation().into_iter().chain([Write::identity(&identity)]);
        self.log.writer.write(writes).wait().await;
        self.peers.set_cluster(cluster);
    }

    /// The replicas in the data directory, open or not.
    pub async fn stored_replicas(&self) -> Vec<(GroupId, ReplicaId)> {
        let log = self.log.clone();
        blocking(move || log.replicas()).await
    }

    /// The last value given to [`Self::save_note`].
    pub async fn note(&self) -> Option<Vec<u8>> {
        let log = self.log.clone();
        blocking(move || log.note()).await
    }

    /// Stores one small value for this node alone, and syncs everything written before it.
    pub async fn save_note(&self, note: Vec<u8>) {
        self.log.writer.write([Write::note(note)]).wait().await;
    }

    /// False while checkpoints are behind. Writes that add data should wait for [`Self::room`].
    pub fn has_room(&self) -> bool {
        self.checkpoints.pressure.has_room()
    }

    pub async fn room(&self) {
        self.checkpoints.pressure.room().await;
    }

    /// While set, no log is kept for members that are behind.
    pub fn set_short_of_disk(&self, is_short: bool) {
        self.is_short_of_disk.store(is_short, Ordering::Relaxed);
    }

    pub(crate) fn replicas(&self) -> Vec<Arc<Replica>> {
        self.replicas.read().values().cloned().collect()
    }

    /// Waits until this replica is open.
    pub(crate) async fn replica(&self, group: GroupId, id: ReplicaId) -> Arc<Replica> {
        let find = || self.replicas.read().get(&group).filter(|replica| replica.id == id).cloned();
        crate::wait_until(&self.replica_opened, find).await
    }

    pub(crate) fn register(&self, replica: Arc<Replica>) {
        self.replicas.write().insert(replica.state.group, replica);
        self.replica_opened.notify_waiters();
    }

    pub(crate) fn unregister(&self, group: GroupId) {
        self.replicas.write().remove(&group);
    }

    fn open_blocking(config: &HostConfig) -> Result<Self, OpenError> {
        let dir = &config.data_dir;
        let lock = lock(dir)?;
        let unreadable = |cause: String| OpenError::Unreadable(dir.clone(), cause);
        let log = Disk::open_synced(&dir.join("log")).map_err(|it| unreadable(it.into()))?;
        let log = Arc::new(Log::new(log));
        let identity = log.identity();
        if let Some(Identity { format, .. }) = identity.filter(|it| it.format > FORMAT) {
            return Err(OpenError::TooNew(dir.clone(), format));
        }
        let store = Disk::open_buffered(&dir.join("checkpoints"));
        let store = store.map_err(|it| unreadable(it.into()))?;
        let checkpoints = Checkpoints::new(store, log.writer.clone(), config.checkpoint_bytes);

        let identity = match identity {
            Some(identity) => identity,
            None if !checkpoints.heads().is_empty() => {
                return Err(unreadable("it has checkpoints, but its log is missing".into()));
            }
            None => {
                sync_new_directory(dir).map_err(|error| OpenError::Unusable(dir.clone(), error))?;
                let identity =
                    Identity { format: FORMAT, node: rand::random_range(1..=u64::MAX), cluster: 0 };
                log.writer.write([Write::identity(&identity)]).block();
                identity
            }
        };
        checkpoints.sweep(&log.replicas().into_iter().map(|it| it.0).collect::<BTreeSet<_>>());
        Ok(Self {
            log,
            checkpoints: Arc::new(checkpoints),
            peers: Arc::new(Peers::new(identity.node, identity.cluster)),
            is_short_of_disk: AtomicBool::new(false),
            replicas: RwLock::default(),
            replica_opened: Notify::new(),
            _lock: lock,
        })
    }
}

fn lock(dir: &Path) -> Result<File, OpenError> {
    let unusable = |error| OpenError::Unusable(dir.into(), error);
    // Messages and keys are for the user that runs the server alone, whoever made `dir`.
    for store in ["log", "checkpoints"] {
        DirBuilder::new().recursive(true).mode(0o700).create(dir.join(store)).map_err(unusable)?;
    }
    let lock = File::create(dir.join("lock")).map_err(unusable)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(dir.into())),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}

/// RocksDB syncs its own directories, but not the entries that lead to them.
fn sync_new_directory(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()?;
    // A parent that this user cannot read is not one that the server made.
    let dir = dir.canonicalize()?;
    dir.ancestors().skip(1).map_while(|it| File::open(it).ok()).for_each(|it| drop(it.sync_all()));
    Ok(())
}
