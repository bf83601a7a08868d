//! Producers and consumers that keep a queue busy while a test breaks things.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, Message};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::history::{Delivery, History};
use crate::queue::HIDDEN_FOR_GOOD;
use crate::{Counts, Queue, eventually};

/// Dropping the load stops it.
pub struct Load {
    shared: Arc<Shared>,
    queue: Queue,
    producers: JoinSet<()>,
    consumers: JoinSet<()>,
    errors_allowed: bool,
}

#[derive(Default)]
struct Shared {
    history: Mutex<History>,
    visibility_seconds: i32,
    stop_producing: AtomicBool,
    stop_consuming: AtomicBool,
}

impl Load {
    /// Clients of nodes that stay up: they must see no error, and each message exactly once.
    pub fn flawless(routes: &[Queue]) -> Self {
        Self::start(routes, HIDDEN_FOR_GOOD, false)
    }

    /// Clients of nodes that go down. The timeout is short, so that a message whose delivery died
    /// with its node comes back.
    pub fn interrupted(routes: &[Queue]) -> Self {
        Self::start(routes, 3, true)
    }

    fn start(routes: &[Queue], visibility_seconds: i32, errors_allowed: bool) -> Self {
        let shared = Arc::new(Shared { visibility_seconds, ..Shared::default() });
        let (mut producers, mut consumers) = (JoinSet::new(), JoinSet::new());
        for queue in routes {
            for (sent_at_once, received_at_once) in [(1, 1), (5, 10)] {
                producers.spawn(shared.clone().produce(queue.clone(), sent_at_once));
                consumers.spawn(shared.clone().consume(queue.clone(), received_at_once));
            }
        }
        Self { shared, queue: routes[0].clone(), producers, consumers, errors_allowed }
    }

    /// Waits until a few hundred more messages have been both sent and deleted.
    pub async fn make_progress(&self) {
        let done = || {
            let history = self.shared.history();
            assert!(self.errors_allowed || history.errors.is_empty(), "{:#?}", history.errors);
            [history.sends, history.deletes]
        };
        let [sends, deletes] = done().map(|count| count + 200);
        eventually("the load makes progress", async || done()[0] >= sends && done()[1] >= deletes)
            .await;
    }

    /// Stops sending, empties the queue, and checks everything that the clients saw.
    pub async fn finish(self) {
        self.shared.stop_producing.store(true, Ordering::Relaxed);
        self.producers.join_all().await;
        eventually("the queue is empty", async || self.queue.counts().await == Counts::default())
            .await;
        self.shared.stop_consuming.store(true, Ordering::Relaxed);
        self.consumers.join_all().await;

        let history = self.shared.history();
        let faults = history.faults(Duration::from_secs(self.shared.visibility_seconds as u64));
        assert!(faults.is_empty(), "{faults:#?}");
        assert_eq!(!history.errors.is_empty(), self.errors_allowed, "{:#?}", history.errors);
    }
}

impl Shared {
    async fn produce(self: Arc<Self>, queue: Queue, batch_size: usize) {
        while !self.stop_producing.load(Ordering::Relaxed) {
            let bodies: Vec<_> = (0..batch_size).map(|_| self.history().offer()).collect();
            if let [body] = &bodies[..] {
                if let Some(reply) = self.note(queue.send_request(body).send().await).await {
                    self.history().sent(body, reply.message_id.unwrap());
                }
            } else if let Some(reply) =
                self.note(queue.send_batch_request(&bodies).send().await).await
            {
                assert_eq!(reply.failed, []);
                for entry in reply.successful {
                    let index: usize = entry.id.parse().unwrap();
                    self.history().sent(&bodies[index], entry.message_id);
                }
            }
        }
    }

    async fn consume(self: Arc<Self>, queue: Queue, batch_size: i32) {
        let request = queue.receive_request().max_number_of_messages(batch_size);
        let request = request.visibility_timeout(self.visibility_seconds).wait_time_seconds(1);
        while !self.stop_consuming.load(Ordering::Relaxed) {
            let asked = Instant::now();
            let reply = self.note(request.clone().send().await).await;
            let Some(messages) = reply.and_then(|reply| reply.messages) else { continue };
            for message in &messages {
                let id = message.message_id.clone().unwrap();
                let delivery = Delivery { id, asked, answered: Instant::now() };
                self.history().delivered(message.body().unwrap(), delivery);
            }
            self.delete(&queue, &messages).await;
        }
    }

    async fn delete(&self, queue: &Queue, messages: &[Message]) {
        let entries = messages.iter().enumerate().map(|(index, message)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
            entry.set_receipt_handle(message.receipt_handle.clone()).build().unwrap()
        });
        let request = queue.client.delete_message_batch().queue_url(&queue.url);
        let result = request.set_entries(Some(entries.collect())).send().await;
        if let Some(reply) = self.note(result).await {
            assert_eq!(reply.failed, []);
            for message in messages {
                self.history().deleted(message.body().unwrap(), Instant::now());
            }
        }
    }

    /// Records an error, then pauses so as not to spin on a node that is down.
    async fn note<T>(&self, result: Result<T, impl Debug>) -> Option<T> {
        if let Err(error) = &result {
            self.history().errors.push(format!("{error:?}"));
            sleep(Duration::from_millis(50)).await;
        }
        result.ok()
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }
}
