//! Carries a partition's outbox to its targets: offer in order, then settle.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ferryq_queue::outgoing::Cause;
use ferryq_queue::{Accept, Arrival, OutboxItem, Settle, command};
use ferryq_raft::GroupId;
use ferryq_raft::faults::crash_point;
use ferryq_service::moved;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::HostedPartition;
use crate::node::Node;

const OFFER_ITEMS: usize = 500;
const OFFER_BYTES: usize = 1 << 20;
/// Bounds the offers that are in memory.
const TARGETS_AT_ONCE: usize = 32;
const PAUSE_AFTER_FAULT: Duration = Duration::from_millis(100);

/// A backup is being cut, or a target may not have been restored yet.
pub(super) fn may_offer(node: &Node, source: &HostedPartition) -> bool {
    !node.catalog().is_restoring() && !source.group.read().partition.is_held()
}

/// Goes on while items remain. Each target has its own pace, so one that is down holds up no other.
pub(super) async fn offer_outbox(node: Arc<Node>, source: Arc<HostedPartition>) {
    let (node, source) = (&node, &*source);
    let (mut offers, mut busy, mut latest) = (FuturesUnordered::new(), BTreeSet::new(), 0);
    loop {
        let changed = source.group.changed();
        let mut due = Vec::from_iter(source.group.read().partition.outbox_targets());
        due.retain(|target| !busy.contains(target) && may_offer(node, source));
        // In turns, if there are more than can go at once.
        due.sort_by_key(|&target| target <= latest);
        for target in due.into_iter().take(TARGETS_AT_ONCE - busy.len()) {
            busy.insert(target);
            latest = target;
            offers.push(async move {
                if offer(node, source, target).await.is_none() {
                    tokio::time::sleep(PAUSE_AFTER_FAULT).await;
                }
                target
            });
        }
        tokio::select! {
            biased;
            ended = offers.next() => match ended {
                Some(target) => _ = busy.remove(&target),
                None => return,
            },
            () = changed => {}
        }
    }
}

async fn offer(node: &Arc<Node>, source: &HostedPartition, target: GroupId) -> Option<()> {
    let items: Vec<_> = source.group.read().partition.outbox(target).take(OFFER_ITEMS).collect();
    // Asked after the items were read, so that none which came after a hold is among them.
    may_offer(node, source).then_some(())?;
    let give_back = {
        let catalog = node.catalog();
        catalog.has_issued(target) && catalog.partition(target).is_none()
    };
    let mut through_serial = items.last()?.arrival.serial;
    if !give_back {
        let arrivals = load(node, source, target, items).await?;
        through_serial = arrivals.last()?.serial;
        crash_point("before-outbox-offer");
        node.execute(target, command::Kind::Accept(Accept { source: source.id, arrivals }))
            .await
            .ok()?;
    }
    crash_point("before-outbox-settle");
    let settle = command::Kind::Settle(Settle { target, through_serial, give_back });
    node.execute(source.id, settle).await.ok().map(drop)
}

/// The first of the items, with their payloads. `None` if one was settled meanwhile.
async fn load(
    node: &Node,
    source: &HostedPartition,
    target: GroupId,
    items: Vec<OutboxItem>,
) -> Option<Vec<Arrival>> {
    let queue = node.catalog().queue_of_partition(source.id)?.clone();
    let (origin, mut arrivals, mut bytes) = (queue.origin(), Vec::new(), 0);
    let delay_seconds = node.catalog().queue_of_partition(target)?.settings().delay_seconds;
    let (mut items, mut ahead) = (items.into_iter(), BTreeMap::new());
    while let Some(OutboxItem { sequence, cause, arrival }) = items.next() {
        let payload = source.group.read().partition.payload(sequence).cloned();
        if payload.is_none() && !ahead.contains_key(&sequence) {
            // A backlog leaves in stored order, so one read serves those that follow.
            let following = (sequence + 1..).zip(items.as_slice());
            let run = following.take_while(|(next, item)| item.sequence == *next).count() as u64;
            let run = std::iter::once(sequence..sequence + 1 + run).collect();
            ahead.extend(source.group.read_blobs(run, OFFER_BYTES - bytes).await);
        }
        let payload = payload.or_else(|| ahead.remove(&sequence))?;
        bytes += payload.len();
        arrivals.push(match cause {
            None => Arrival { payload: moved::dead_lettered(payload, &queue), origin, ..arrival },
            Some(Cause::MoveTask(_) | Cause::Chosen(_)) => {
                Arrival { payload: moved::redriven(payload), ..arrival }
            }
            Some(Cause::Published(number)) => {
                Arrival { payload: moved::published(payload, number), delay_seconds, ..arrival }
            }
        });
        if bytes >= OFFER_BYTES {
            break;
        }
    }
    Some(arrivals)
}
