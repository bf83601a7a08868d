//! Hosts partitions and the catalog on one node, and takes each request to its leader.
//!
//! Invariant: a retry is not a second request. Every write carries an id that its group remembers
//! the outcome of, so it can be sent again whenever its fate is unknown.

mod backend;
mod backup;
mod calls;
mod catalog;
mod clock;
mod disks;
mod hosting;
mod inspection;
mod joining;
mod ledger;
mod metrics;
mod move_tasks;
mod node;
mod operations;
mod partition;
mod reach;
mod receive;
pub mod recovery;
mod router;
mod rules;
mod scaling;
mod secrets;
mod spread;
mod status;
mod steward;
mod vitals;
mod warden;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/ferryq.cluster.rs"));
}

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::Catalog;
use ferryq_raft::{Host, NetConfig, Transport};
use parking_lot::RwLock;
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use node::Node;
use secrets::Unlocked;

/// Lets the peers hear of a restore, and answer for it, before this node restarts.
const BEFORE_RESTART: Duration = Duration::from_millis(300);

pub struct Config {
    pub host: Arc<Host>,
    /// `None` for a lone node.
    pub peers: Option<PeerConfig>,
    /// Counts only when the cluster is founded.
    pub account_id: String,
    /// Empty for none.
    pub zone: String,
    pub root_key: Option<AccessKey>,
    /// The first is used and all are accepted, between peers and for the stored keys.
    pub secrets: Vec<String>,
}

pub struct AccessKey {
    pub id: String,
    pub secret: String,
}

pub struct PeerConfig {
    pub transport: Box<dyn Transport>,
    pub listen_address: SocketAddr,
    /// `host:port` of every node, sorted and without repeats.
    pub addresses: Vec<String>,
    pub advertise: Option<String>,
}

/// This node's way into the cluster, and the service's backend.
pub struct Cluster {
    /// Set once the node belongs to a cluster.
    node: SetOnce<Arc<Node>>,
    /// Set once the node may serve.
    started: SetOnce<(Arc<Node>, Unlocked)>,
    secrets: Vec<String>,
    no_catalog: RwLock<Catalog>,
    stopping: CancellationToken,
}

/// Why a node's run has ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stopped,
    Removed,
    /// It must start over, with the keys of a backup.
    Restart,
}

/// Why this node cannot take part in its cluster.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(
        "this data directory belongs to a cluster of {0} nodes, but no peers are configured\n  \
         Start the node with its --peers."
    )]
    PeersMissing(usize),
    #[error(
        "the stored keys are locked with a cluster secret that this node was not given\n  No \
         message was touched. Set FERRYQ_CLUSTER_SECRET to it. To change it, start once with NEW,OLD."
    )]
    WrongSecret,
    #[error(
        "this ferryq is older than the rules that its cluster has switched to\n  Run the release \
         that the other nodes run."
    )]
    TooOld,
}

impl Cluster {
    /// The future founds or joins a cluster and then keeps the node in it, for as long as that
    /// can go on.
    pub fn start(
        config: Config,
    ) -> (Arc<Self>, impl Future<Output = Result<Ending, JoinError>> + Send) {
        let Config { host, peers, account_id, zone, root_key, secrets } = config;
        let seeds = peers.map(|PeerConfig { transport, listen_address, addresses, advertise }| {
            host.listen(NetConfig {
                transport,
                peers: addresses.clone(),
                secrets: secrets.clone(),
            });
            joining::Seeds { addresses, advertise, listen_address }
        });
        let cluster = Arc::new(Self {
            node: SetOnce::new(),
            started: SetOnce::new(),
            secrets,
            no_catalog: RwLock::default(),
            stopping: CancellationToken::new(),
        });

        let this = cluster.clone();
        let run = async move {
            joining::found_or_find_cluster(&host, seeds.as_ref()).await;
            let node = Node::start(host, seeds.as_ref()).await;
            drop(this.node.set(node.clone()));
            let join = async {
                let newcomer = joining::Newcomer { account_id, zone, root_key };
                let unlocked =
                    joining::join(&node, seeds.as_ref(), newcomer, &this.secrets).await?;
                let generation = unlocked.generation;
                drop(this.started.set((node.clone(), unlocked)));
                secrets::superseded(&node, generation).await;
                tracing::info!(
                    "restarting, to take up the keys of the backup that is being restored"
                );
                sleep(BEFORE_RESTART).await;
                Ok(Ending::Restart)
            };
            let follower = node.clone();
            let mut following = Box::pin(async move { hosting::follow_catalog(&follower).await });
            let ending = tokio::select! {
                biased;
                () = node.host.peers().expelled() => {
                    tracing::warn!(
                        "this node was removed from its cluster, and stops. To add the machine \
                         again, start it with an empty --data-dir"
                    );
                    Ok(Ending::Removed)
                }
                ending = join => ending,
                never = &mut following => match never {},
            }?;
            // The start of a restore is answered only once the old partitions are gone.
            if ending == Ending::Restart {
                tokio::spawn(following);
            }
            Ok(ending)
        };
        (cluster, run)
    }

    /// Ends long polls, and hands every group that this node leads to another, within `limit`.
    /// Requests are still forwarded afterwards.
    pub async fn hand_over(&self, limit: Duration) {
        self.stopping.cancel();
        if let Some(node) = self.node.get() {
            node.vitals.change(node.id, |own| own.is_stopping = true);
            timeout(limit, node.step_down()).await.unwrap_or_default();
        }
    }

    /// Waits, within `limit`, until what abandoned receives had taken is given back.
    pub async fn finish(&self, limit: Duration) {
        if let Some(node) = self.node.get() {
            node.receives.close();
            let finish = async { tokio::join!(node.receives.wait(), node.save_clock()) };
            drop(timeout(limit, finish).await);
        }
    }
}
