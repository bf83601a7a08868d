//! Puts the payloads into a receive's answer: from memory if they are recent, otherwise from the
//! checkpoint, which a backlog is read ahead in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ferryq_queue::{Delivery, outcome};
use ferryq_raft::fatal;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::HostedPartition;
use super::waiting::Request;
use crate::node::Node;

/// How many partitions of a node read ahead at a time.
pub(crate) const READ_AHEAD_BUFFERS: usize = 32;
const LEAST_READ_AHEAD_BYTES: usize = 4 << 10;
const MOST_READ_AHEAD_BYTES: usize = 1 << 20;
const READER_IDLE: Duration = Duration::from_secs(1);

pub(super) type Answer = (Request, outcome::Kind);

pub(super) struct Payloads {
    node: Arc<Node>,
    hosted: Arc<HostedPartition>,
    /// A task that lives while there is something to read.
    reader: Option<mpsc::UnboundedSender<Vec<Answer>>>,
}

impl Payloads {
    pub(super) fn new(node: Arc<Node>, hosted: Arc<HostedPartition>) -> Self {
        Self { node, hosted, reader: None }
    }

    pub(super) fn answer(&mut self, mut answers: Vec<Answer>) {
        let machine = self.hosted.group.read();
        for answer in &mut answers {
            fill(answer, |sequence| machine.partition.payload(sequence).cloned());
        }
        drop(machine);
        let is_whole = |answer: &mut Answer| lacking(answer).next().is_none();
        answers.extract_if(.., is_whole).for_each(|(request, outcome)| request.answer(outcome));
        if answers.is_empty() {
            return;
        }

        let unsent = match &self.reader {
            Some(reader) => reader.send(answers).err().map(|error| error.0),
            None => Some(answers),
        };
        if let Some(answers) = unsent {
            let (reader, inbox) = mpsc::unbounded_channel();
            drop(reader.send(answers));
            self.reader = Some(reader);
            tokio::spawn(read_from_checkpoint(self.node.clone(), self.hosted.clone(), inbox));
        }
    }
}

async fn read_from_checkpoint(
    node: Arc<Node>,
    hosted: Arc<HostedPartition>,
    mut inbox: mpsc::UnboundedReceiver<Vec<Answer>>,
) {
    let may_read_ahead = node.read_ahead_buffers.try_acquire();
    let (mut ahead, mut reach) = (BTreeMap::<_, Bytes>::new(), LEAST_READ_AHEAD_BYTES);
    loop {
        let answers = match timeout(READER_IDLE, inbox.recv()).await {
            Ok(Some(answers)) => answers,
            Ok(None) => return,
            Err(_) => {
                inbox.close();
                continue;
            }
        };
        // One at a time, since the payloads of a whole entry's receives can come to gigabytes.
        for mut answer in answers {
            answer.0.asker.room().await;
            fill(&mut answer, |sequence| ahead.remove(&sequence));
            // Only first deliveries come in order.
            let first =
                lacking(&mut answer).find(|it| it.receive_count == 1).map(|it| sequence(it));
            if let Some(first) = first.filter(|_| may_read_ahead.is_ok()) {
                // Groups are served out of stored order, and then reading far is wasted.
                let was_useful = ahead.values().map(Bytes::len).sum::<usize>() < reach / 2;
                reach = if was_useful { reach * 2 } else { reach / 2 };
                reach = reach.clamp(LEAST_READ_AHEAD_BYTES, MOST_READ_AHEAD_BYTES);
                let onwards = std::iter::once(first..u64::MAX).collect();
                ahead = hosted.group.read_blobs(onwards, reach).await.into_iter().collect();
                fill(&mut answer, |sequence| ahead.remove(&sequence));
            }
            let rest: Vec<_> =
                lacking(&mut answer).map(|it| sequence(it)..sequence(it) + 1).collect();
            if !rest.is_empty() {
                let mut read: BTreeMap<_, _> =
                    hosted.group.read_blobs(rest, 0).await.into_iter().collect();
                fill(&mut answer, |sequence| read.remove(&sequence));
            }
            answer_with_what_is_left(&hosted, answer);
        }
    }
}

/// A payload is gone from the checkpoint only if its message was deleted since the receive.
fn answer_with_what_is_left(hosted: &HostedPartition, (request, mut outcome): Answer) {
    if let outcome::Kind::Received(received) = &mut outcome {
        for lost in received.deliveries.extract_if(.., |it| it.payload.is_empty()) {
            if hosted.group.read().partition.holds(sequence(&lost)) && !hosted.group.is_removed() {
                fatal("a message is missing from its checkpoint", sequence(&lost));
            }
        }
    }
    request.answer(outcome);
}

fn fill(answer: &mut Answer, mut payload: impl FnMut(u64) -> Option<Bytes>) {
    for delivery in lacking(answer) {
        delivery.payload = payload(sequence(delivery)).unwrap_or_default();
    }
}

/// No real payload is empty.
fn lacking((_, outcome): &mut Answer) -> impl Iterator<Item = &mut Delivery> {
    let deliveries = match outcome {
        outcome::Kind::Received(received) => &mut received.deliveries[..],
        _ => &mut [],
    };
    deliveries.iter_mut().filter(|delivery| delivery.payload.is_empty())
}

fn sequence(delivery: &Delivery) -> u64 {
    delivery.receipt.expect("a delivery has a receipt").sequence
}
