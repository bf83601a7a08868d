//! One ferryq node: the cluster, the service and the gateway, wired together.

use std::sync::Arc;
use std::time::Duration;

pub use ferryq_cluster::Ending;
use ferryq_cluster::{Cluster, JoinError};
use ferryq_gateway::Listener;
use ferryq_service::{Declared, DeclaredTopic, Kms, Service};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

// Together under the 5 s within which a node exits.
const HAND_OVER: Duration = Duration::from_secs(2);
const FINISH_REQUESTS: Duration = Duration::from_millis(1500);
const GIVE_BACK: Duration = Duration::from_secs(1);

/// The request that began a restore may wait 8 s for a slow disk, and to repeat it would restart
/// the nodes again.
const FINISH_REQUESTS_BEFORE_RESTART: Duration = Duration::from_secs(12);

pub struct Node<L> {
    pub cluster: ferryq_cluster::Config,
    pub region: String,
    pub kms: Option<Arc<dyn Kms>>,
    pub gateway: ferryq_gateway::Config,
    pub queues: Vec<Declared>,
    pub topics: Vec<DeclaredTopic>,
    pub listener: L,
}

impl<L: Listener> Node<L> {
    /// Serves until `stop` resolves, and then hands its work over.
    pub async fn run(self, stop: impl Future) -> Result<Ending, JoinError> {
        let (cluster, membership) = Cluster::start(self.cluster);
        let service = Arc::new(Service::new(cluster.clone(), self.region, self.kms));
        let declaring = service.clone();
        tokio::spawn(async move { declaring.declare(self.queues, self.topics).await });
        let closing = CancellationToken::new();
        let gateway = ferryq_gateway::serve(self.listener, service, self.gateway, closing.clone());
        let gateway = tokio::spawn(gateway);

        let ending = tokio::select! {
            Ok(ending) = tokio::spawn(membership) => ending?,
            _ = stop => Ending::Stopped,
        };
        tracing::info!("stopping");
        closing.cancel();
        // In a restart all nodes go at once, and a removed node has nothing to hand over.
        cluster.hand_over(if ending == Ending::Stopped { HAND_OVER } else { Duration::ZERO }).await;
        let patience = match ending {
            Ending::Restart => FINISH_REQUESTS_BEFORE_RESTART,
            Ending::Stopped | Ending::Removed => FINISH_REQUESTS,
        };
        if timeout(patience, gateway).await.is_err() {
            tracing::warn!("stopping with requests unanswered");
        }
        cluster.finish(GIVE_BACK).await;
        Ok(ending)
    }
}
