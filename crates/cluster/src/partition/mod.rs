//! This node's replica of one partition.

mod driver;
mod machine;
mod mover;
mod payloads;
mod trend;
mod waiting;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ferryq_queue::{Command, DeadLetter, Fifo, Settings};
use ferryq_raft::{Group, GroupId, NodeId};
use ferryq_service::moved::route_to;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use driver::{Driver, Order};
use machine::PartitionMachine;
pub(crate) use payloads::READ_AHEAD_BUFFERS;
use waiting::Request;

use crate::calls::Asker;
use crate::node::Node;
use crate::proto::{PartitionRequest, RequestId, Submit};

pub(crate) struct HostedPartition {
    pub(crate) id: GroupId,
    pub(crate) group: Group<PartitionMachine>,
    /// Unbounded, because each node bounds the requests that it has outstanding.
    orders: mpsc::UnboundedSender<Order>,
    queue_version: AtomicU64,
    led_since: Mutex<Option<Instant>>,
    /// Messages sent and received, and kibibytes written, since it was last taken.
    pub(crate) traffic: AtomicU64,
}

impl HostedPartition {
    pub(crate) fn start(node: Arc<Node>, id: GroupId, group: Group<PartitionMachine>) -> Arc<Self> {
        let (orders, inbox) = mpsc::unbounded_channel();
        let (queue_version, led_since, traffic) = Default::default();
        let partition = Arc::new(Self { id, group, orders, queue_version, led_since, traffic });
        tokio::spawn(Driver::new(node, partition.clone()).run(inbox));
        partition
    }

    pub(crate) fn submit(&self, submit: Submit, asker: Asker) {
        let (wait, is_retry, request) = (submit.wait(), submit.is_retry, submit.request);
        // What this version cannot apply must not reach the log.
        if let Some(PartitionRequest {
            id: Some(id),
            command: Some(Command { kind: Some(command) }),
        }) = request
        {
            self.order(Order::Submit(Request { id, command, wait, is_retry, asker }.into()));
        }
    }

    pub(crate) fn withdraw(&self, id: RequestId) {
        self.order(Order::Withdraw(id));
    }

    pub(crate) fn queue_is_at(&self, version: u64) {
        if self.queue_version.swap(version, Ordering::Relaxed) != version {
            self.reconsider();
        }
    }

    /// Has its leader look again whether its chores may run.
    pub(crate) fn reconsider(&self) {
        self.order(Order::Reconsider);
    }

    pub(crate) fn has_led_for(&self, length: Duration) -> bool {
        self.led_since.lock().is_some_and(|since| since.elapsed() >= length)
    }

    /// Its time as the leader starts again, in case it stays one.
    pub(crate) async fn hand_over_to(&self, node: NodeId) {
        self.led_since.lock().iter_mut().for_each(|since| *since = Instant::now());
        self.group.hand_over_to(node).await;
    }

    /// How the log names it.
    pub(crate) fn label(&self, node: &Node) -> String {
        let catalog = node.catalog();
        let queue = catalog.queue_of_partition(self.id);
        let kind = if queue.is_some_and(|it| it.is_topic()) { "topic" } else { "queue" };
        format!("{kind}={} partition={}", queue.map_or("?", |it| &it.name), self.id)
    }

    /// The catalog's settings, if they are newer than those in the partition's own log.
    fn newer_settings(&self, node: &Node) -> Option<Settings> {
        let version = self.group.read().partition.settings().version;
        let catalog = node.catalog();
        let queue = catalog.queue_of_partition(self.id).filter(|queue| queue.version > version)?;
        let settings = queue.settings();
        let fifo = settings.fifo.map(|fifo| Fifo {
            delay_seconds: settings.delay_seconds,
            deduplicate_per_group: fifo.deduplicate_per_group,
        });
        let dead_letter = settings.redrive_policy.as_ref().zip(catalog.dead_letter_queue(queue));
        let dead_letter = dead_letter.map(|(policy, target)| DeadLetter {
            max_receive_count: policy.max_receive_count,
            route: Some(route_to(target)),
        });
        Some(Settings {
            version: queue.version,
            retention_seconds: settings.retention_seconds,
            fifo,
            dead_letter,
        })
    }

    fn order(&self, order: Order) {
        // If the replica was just removed, the dropped caller tries again and finds out.
        drop(self.orders.send(order));
    }
}
