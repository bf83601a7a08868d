//! The service's operations on whole queues, as commands to their partitions.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ferryq_catalog::{Catalog, Outcome, Queue, change};
use ferryq_queue::{
    ChangeVisibility, Count, Counts, Delete, NewMessage, Purge, Receipt, Receive, Send, Verdict,
    VisibilityChange, command, outcome,
};
use ferryq_service::{Backend, Deliveries, Fault};
use parking_lot::{MappedRwLockReadGuard, RwLockReadGuard};
use tokio::time::timeout;

use crate::Cluster;
use crate::node::Node;
use crate::router::{MISUNDERSTOOD, PATIENCE};

const NOT_STARTED: Fault =
    Fault::Unavailable("This node is still waiting for a majority of its cluster. Try again.");
const LOW_ON_DISK: Fault =
    Fault::Unavailable("The server is low on disk space. Receives and deletes still work.");

impl Cluster {
    fn serving(&self) -> Result<&Arc<Node>, Fault> {
        self.started.get().ok_or(NOT_STARTED)
    }

    async fn judge(&self, partition: u64, command: command::Kind) -> Result<Vec<Verdict>, Fault> {
        let outcome::Kind::Verdicts(verdicts) = self.serving()?.execute(partition, command).await?
        else {
            return Err(MISUNDERSTOOD);
        };
        let known = |it| Verdict::try_from(it).ok().filter(|&it| it != Verdict::Unspecified);
        verdicts.verdicts.into_iter().map(|verdict| known(verdict).ok_or(MISUNDERSTOOD)).collect()
    }

    async fn perform(&self, partition: u64, command: command::Kind) -> Result<(), Fault> {
        match self.serving()?.execute(partition, command).await? {
            outcome::Kind::Done(_) => Ok(()),
            _ => Err(MISUNDERSTOOD),
        }
    }
}

#[async_trait]
impl Backend for Cluster {
    fn is_ready(&self) -> bool {
        !self.stopping.is_cancelled() && self.serving().is_ok_and(|node| node.has_majority())
    }

    async fn started(&self) -> Result<(), Fault> {
        if !self.started.initialized() {
            timeout(PATIENCE, self.started.wait()).await.map_err(|_| NOT_STARTED)?;
        }
        Ok(())
    }

    fn catalog(&self) -> MappedRwLockReadGuard<'_, Catalog> {
        match self.node.get() {
            Some(node) => node.catalog(),
            None => RwLockReadGuard::map(self.no_catalog.read(), |empty| empty),
        }
    }

    async fn refresh_catalog(&self) -> Result<(), Fault> {
        self.serving()?.refresh_catalog().await
    }

    async fn change_catalog(&self, mut change: change::Kind) -> Result<Outcome, Fault> {
        let node = self.serving()?;
        if let change::Kind::CreateQueue(create) = &mut change {
            create.unreachable_nodes =
                node.catalog().cluster().nodes.iter().map(|it| it.id).collect();
            create.unreachable_nodes.retain(|&id| !node.can_reach(id));
        }
        node.change_catalog(change).await
    }

    async fn send(&self, queue: &Queue, messages: Vec<NewMessage>) -> Result<(), Fault> {
        let partition = &queue.partitions[0];
        if !self.serving()?.has_disk_for(partition) {
            return Err(LOW_ON_DISK);
        }
        self.perform(partition.id, command::Kind::Send(Send { messages })).await
    }

    async fn receive(
        &self,
        queue: &Queue,
        receive: Receive,
        wait: Duration,
    ) -> Result<Deliveries, Fault> {
        let partition = queue.partitions[0].id;
        let deliveries = tokio::select! {
            biased;
            received = self.serving()?.receive(partition, receive, wait) => received?,
            () = self.stopping.cancelled(), if !wait.is_zero() => Vec::new(),
        };
        Ok(Deliveries { partition, deliveries })
    }

    async fn delete(&self, partition: u64, receipts: Vec<Receipt>) -> Result<Vec<Verdict>, Fault> {
        self.judge(partition, command::Kind::Delete(Delete { receipts })).await
    }

    async fn change_visibility(
        &self,
        partition: u64,
        changes: Vec<VisibilityChange>,
    ) -> Result<Vec<Verdict>, Fault> {
        self.judge(partition, command::Kind::ChangeVisibility(ChangeVisibility { changes })).await
    }

    async fn purge(&self, queue: &Queue) -> Result<(), Fault> {
        self.perform(queue.partitions[0].id, command::Kind::Purge(Purge {})).await
    }

    async fn count(&self, queue: &Queue) -> Result<Counts, Fault> {
        match self
            .serving()?
            .execute(queue.partitions[0].id, command::Kind::Count(Count {}))
            .await?
        {
            outcome::Kind::Counts(counts) => Ok(counts),
            _ => Err(MISUNDERSTOOD),
        }
    }
}
