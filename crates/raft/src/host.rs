//! One node's data directory, and the groups that are open in it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::checkpoint::{Checkpoints, checkpoint_and_purge};
use crate::disk::Disk;
use crate::group::Replica;
use crate::log::{Log, Write};
use crate::proto::Identity;
use crate::sleep::{Wakeful, keep_watch};
use crate::{
    DataDir, DiskSpace, GroupConfig, GroupId, NodeId, Peers, Purpose, ReplicaId, Space, Ticket,
    scrub, space,
};

pub(crate) const FORMAT: u32 = 2;

#[derive(Clone)]
pub struct HostConfig {
    pub dir: Arc<dyn DataDir>,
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
    #[error("cannot use the data directory {0}: {1}\n  {next}", next = crate::stop::TAKE_OWNERSHIP)]
    Unusable(PathBuf, io::Error),
    #[error("cannot open the data in {0}: {1}\n  {next}", next = crate::stop::next_step(.1))]
    Unreadable(PathBuf, String),
    #[error("{0}")]
    Damaged(String),
    #[error(
        "the data directory has format {0}, and this ferryq reads only format {FORMAT}\n  \
         Nothing was changed. Start the version that wrote it, or a newer one."
    )]
    OtherFormat(u32),
}

pub struct Host {
    pub(crate) config: HostConfig,
    pub(crate) log: Arc<Log>,
    pub(crate) checkpoints: Arc<Checkpoints>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) space: Mutex<(Space, DiskSpace)>,
    pub(crate) wakeful: Wakeful,
    replicas: RwLock<BTreeMap<GroupId, Arc<Replica>>>,
    replica_opened: Notify,
}

impl Host {
    /// Blocks its thread while the stores open, so call it before anything else runs.
    pub async fn open(config: HostConfig) -> Result<Arc<Self>, OpenError> {
        let open = |purpose| config.dir.open(purpose, config.checkpoint_bytes).map(Disk);
        let log = Arc::new(Log::new(open(Purpose::Log)?, config.dir.is_trusted()));
        let identity = log.identity();
        if let Some(Identity { format, .. }) = identity.filter(|it| it.format != FORMAT) {
            return Err(OpenError::OtherFormat(format));
        }
        let (store, witness) = (open(Purpose::Checkpoints)?, log.writer.witness.clone());
        let checkpoints = Checkpoints::new(store, log.writer.clone(), config.checkpoint_bytes);

        let identity = match identity {
            None if !checkpoints.heads().is_empty() => {
                return Err(OpenError::Damaged(
                    "it has checkpoints, but its log is missing".into(),
                ));
            }
            _ if witness.syncs() < checkpoints.log_syncs() => {
                return Err(OpenError::Damaged("its log is older than its checkpoints".into()));
            }
            Some(identity) => identity,
            None => {
                let node = rand::random_range(1..=u64::MAX);
                let identity = Identity { format: FORMAT, node, cluster: 0 };
                log.writer.write([Write::identity(&identity)]).await;
                identity
            }
        };
        checkpoints.sweep(&log.replicas().into_iter().map(|it| it.0).collect());
        let host = Arc::new(Self {
            peers: Arc::new(Peers::new(identity, witness, config.dir.has_set_aside())),
            config,
            log,
            checkpoints: Arc::new(checkpoints),
            space: Mutex::new((Space::Ample, DiskSpace::default())),
            wakeful: Wakeful::default(),
            replicas: RwLock::default(),
            replica_opened: Notify::new(),
        });
        host.peers.expel(host.log.expelled());
        host.config.dir.mark_format();
        tokio::spawn(checkpoint_and_purge(host.clone()));
        tokio::spawn(keep_watch(host.clone()));
        tokio::spawn(space::watch(host.clone()));
        if !host.config.dir.is_trusted() {
            tokio::spawn(scrub::keep_scrubbing([
                host.log.disk.clone(),
                host.checkpoints.disk.clone(),
            ]));
        }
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
        self.log.writer.write(writes).await;
        self.peers.set_cluster(cluster);
    }

    /// The replicas in the data directory, open or not.
    pub async fn stored_replicas(&self) -> Vec<(GroupId, ReplicaId)> {
        let log = self.log.clone();
        self.log.disk.run(move |_| log.replicas()).await
    }

    /// The last value given to [`Self::save_note`].
    pub async fn note(&self) -> Option<Vec<u8>> {
        let log = self.log.clone();
        self.log.disk.run(move |_| log.note()).await
    }

    /// Stores one small value for this node alone, and syncs everything written before it.
    pub async fn save_note(&self, note: Vec<u8>) {
        self.log.writer.write([Write::note(note)]).await;
    }

    /// False while checkpoints are behind. Writes that add data should wait for [`Self::room`].
    pub fn has_room(&self) -> bool {
        self.checkpoints.pressure.has_room()
    }

    pub async fn room(&self) {
        self.checkpoints.pressure.room().await;
    }

    pub fn space(&self) -> Space {
        self.space.lock().0
    }

    pub fn disk_space(&self) -> DiskSpace {
        self.space.lock().1
    }

    /// Of the entries that all groups keep.
    pub fn log_bytes(&self) -> u64 {
        self.replicas.read().values().map(|replica| replica.log.marks().bytes).sum()
    }

    pub fn meters(&self) -> impl IntoIterator<Item = Box<dyn prometheus::core::Collector>> {
        self.log.writer.meters.collectors()
    }

    /// Refuses these nodes for good. With this node among them, it makes no link again.
    pub async fn expel(&self, nodes: &[NodeId]) {
        let new = Vec::from_iter(nodes.iter().copied().filter(|&it| !self.peers.is_expelled(it)));
        if !new.is_empty() {
            self.log.writer.write(new.iter().copied().map(Write::expelled)).await;
            self.peers.expel(new);
        }
    }

    /// The batch that the disk is working on, if any.
    pub fn sync_in_progress(&self) -> Option<Ticket> {
        self.log.writer.sync_in_progress()
    }

    pub(crate) fn replicas(&self) -> Vec<Arc<Replica>> {
        self.replicas.read().values().cloned().collect()
    }

    pub(crate) fn open_replica(&self, group: GroupId) -> Option<Arc<Replica>> {
        self.replicas.read().get(&group).cloned()
    }

    /// Waits until this replica is open.
    pub(crate) async fn replica(&self, group: GroupId, id: ReplicaId) -> Arc<Replica> {
        let find = || self.open_replica(group).filter(|replica| replica.id == id);
        crate::wait_until(&self.replica_opened, find).await
    }

    pub(crate) fn register(&self, replica: Arc<Replica>) {
        self.replicas.write().insert(replica.state.group, replica);
        self.replica_opened.notify_waiters();
    }

    pub(crate) fn unregister(&self, group: GroupId) {
        self.replicas.write().remove(&group);
    }
}
