//! Publishing. A standard topic stores each copy in its queue before it answers. A FIFO topic stores
//! them all in its own outbox, in one step.
//!
//! Invariant: a message is checked against every queue that wants it before any copy is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferryq_catalog::Queue;
use ferryq_filter::Terms;
use ferryq_queue::{Copies, Key, Publication, Publish, SequencedMessage};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use uuid::Uuid;

use super::notice::{self, Notice};
use super::{in_terms_of_sns, invalid, no_such_topic, topic_of};
use crate::input::{self, PublishBatch, required};
use crate::message::ids;
use crate::metrics::Tally;
use crate::moved::{rewrite, route_to};
use crate::pack::Packer;
use crate::{Caller, Error, ErrorKind, Output, Result, Service, batch};

/// Bounds the copies that are in memory at a time.
const QUEUES_AT_ONCE: usize = 32;
/// Of a FIFO topic's entry, in which queues that are alike share one payload.
const MAX_ENTRY_BYTES: usize = 8 << 20;

/// For one request. It comes to about a tenth of a second.
const FILTER_STEPS: u64 = 20_000_000;

/// A queue, and which of the request's messages it gets.
struct Share {
    queue: Arc<Queue>,
    is_raw: bool,
    wanted: Vec<usize>,
}

impl Service {
    pub(crate) async fn publish(
        &self,
        caller: &Caller<'_>,
        mut input: input::Publish<'_>,
    ) -> Result<Output> {
        if input.phone_number.is_some() {
            return Err(invalid("PhoneNumber", "ferryq publishes only to topics."));
        }
        let arn = required("TopicArn", input.topic_arn.take().or(input.target_arn.take()))?;
        let topic = self.current_topic(caller, &arn).await?;
        let mut results = self.publish_to(caller, topic, vec![input]).await?;
        results.swap_remove(0).map(Output::Record)
    }

    pub(crate) async fn publish_batch(
        &self,
        caller: &Caller<'_>,
        input: PublishBatch<'_>,
    ) -> Result<Output> {
        let topic = self.current_topic(caller, &required("TopicArn", input.topic_arn)?).await?;
        let (ids, entries) =
            batch::split_ids("PublishBatch", input.publish_batch_request_entries, |it| {
                it.id.take()
            })?;
        let limit = topic.settings().maximum_message_size as usize;
        if entries.iter().map(notice::size).sum::<usize>() > limit {
            let text =
                format!("The length of all the messages put together is more than {limit} bytes.");
            return Err(ErrorKind::BatchRequestTooLong.with(text));
        }
        let (mut successful, mut failed) = (Vec::new(), Vec::new());
        for (id, result) in ids.into_iter().zip(self.publish_to(caller, topic, entries).await?) {
            match result.map_err(in_terms_of_sns) {
                Ok(mut published) => {
                    published["Id"] = id.into();
                    successful.push(published);
                }
                Err(Error { kind, message }) => {
                    let code =
                        if let ErrorKind::Sns(code) = kind { code } else { "InvalidParameter" };
                    failed.push(
                        json!({"Id": id, "Code": code, "Message": message, "SenderFault": true}),
                    );
                }
            }
        }
        Ok(Output::Record(json!({"Successful": successful, "Failed": failed})))
    }

    /// Answers for each message, in order.
    pub(crate) async fn publish_to(
        &self,
        caller: &Caller<'_>,
        mut topic: Arc<Queue>,
        inputs: Vec<input::Publish<'_>>,
    ) -> Result<Vec<Result<Value>>> {
        let arn = self.arn(&topic);
        let notices = inputs.into_iter().map(|it| Notice::of(it, &topic, &arn, &self.keys().ids));
        // As at Amazon, one that is malformed is not an entry's failure but the request's.
        let mut notices = notices.map(|notice| notice.map(Ok)).collect::<Result<Vec<_>>>()?;
        let (mut shares, mut dropped) = self.share_out(&topic, &mut notices)?;
        // Before a message is acknowledged and goes nowhere, this node must know that it is not behind.
        if shares.is_empty() || dropped > 0 {
            self.backend.refresh_catalog().await?;
            topic = self
                .backend
                .catalog()
                .queue_by_id(topic.id)
                .cloned()
                .ok_or_else(Error::no_such_queue)?;
            (shares, dropped) = self.share_out(&topic, &mut notices)?;
        }
        let mut packers = Vec::with_capacity(shares.len());
        for share in &shares {
            let named = |it: Error| {
                it.kind.with(format!("The subscribed queue {}: {it}", share.queue.name))
            };
            packers.push(
                self.packer(caller, &share.queue, "The message is too long.")
                    .await
                    .map_err(named)?,
            );
        }
        let shares = Vec::from_iter(shares.iter().zip(packers));
        let results = match topic.settings().fifo {
            Some(_) => self.publish_in_order(&topic, &notices, &shares).await?,
            None => self.publish_at_once(&topic, &notices, &shares).await?,
        };
        self.tally(&topic, &[(Tally::Undelivered, dropped)]);
        let mut results = results.into_iter();
        Ok(notices.into_iter().map(|it| it.map(|_| results.next().unwrap_or_default())).collect())
    }

    async fn current_topic(&self, caller: &Caller<'_>, arn: &str) -> Result<Arc<Queue>> {
        // A node that is cut off misses subscriptions, and may be back in time to store the copies.
        if !self.backend.is_ready() {
            self.backend.refresh_catalog().await?;
        }
        self.catch_up().await?;
        self.topic_at(caller, arn).await
    }

    /// Turns a message that some queue could not take into an error. Also gives how many copies
    /// have no queue to go to.
    fn share_out(
        &self,
        topic: &Arc<Queue>,
        notices: &mut [Result<Notice<'_>>],
    ) -> Result<(Vec<Share>, usize)> {
        if topic_of(topic).is_closed {
            return Err(no_such_topic());
        }
        let terms = Terms::of_sns(FILTER_STEPS);
        let (mut shares, mut dropped, mut checked) =
            (Vec::new(), Vec::new(), vec![[false; 2]; notices.len()]);
        for route in self.routes_of(topic).iter() {
            let is_wanted =
                |&index: &usize| notices[index].as_ref().is_ok_and(|it| route.wants(it, &terms));
            let wanted = Vec::from_iter((0..notices.len()).filter(is_wanted));
            if wanted.is_empty() {
                continue;
            }
            let Ok(queue) = self.destination(topic, route) else {
                dropped.extend(wanted);
                continue;
            };
            for &index in &wanted {
                let was_checked =
                    std::mem::replace(&mut checked[index][usize::from(route.is_raw)], true);
                let fits = notices[index].as_ref().map_or(Ok(()), |notice| {
                    notice.check_fits(&queue, route.is_raw)?;
                    if was_checked { Ok(()) } else { notice.check_characters(route.is_raw) }
                });
                if let Err(error) = fits {
                    notices[index] = Err(error);
                }
            }
            shares.push(Share { queue, is_raw: route.is_raw, wanted });
        }
        if terms.is_spent() {
            return Err(invalid(
                "Message",
                "It has too many values for the topic's filters to compare.",
            ));
        }
        shares.iter_mut().for_each(|share| share.wanted.retain(|&index| notices[index].is_ok()));
        shares.retain(|share| !share.wanted.is_empty());
        Ok((shares, dropped.into_iter().filter(|&index| notices[index].is_ok()).count()))
    }

    /// If one queue fails, the others keep their copies, and get them again if the client retries.
    async fn publish_at_once(
        &self,
        topic: &Queue,
        notices: &[Result<Notice<'_>>],
        shares: &[(&Share, Packer<'_>)],
    ) -> Result<Vec<Value>> {
        let deliver = |index: usize| async move {
            let (Share { queue, is_raw, wanted }, packer) = &shares[index];
            let wanted = wanted.iter().flat_map(|&index| &notices[index]);
            let copies = wanted.map(|it| (it.as_send(queue, *is_raw), it.bytes())).collect();
            match self.pack_and_store(packer, queue, copies).await {
                // It was deleted meanwhile, which is no failure of the topic's.
                Err(error) if error.kind == ErrorKind::QueueDoesNotExist => Ok(()),
                stored => stored,
            }
        };
        let ends: Vec<_> = stream::iter(0..shares.len())
            .map(deliver)
            .buffer_unordered(QUEUES_AT_ONCE)
            .collect()
            .await;
        ends.into_iter().collect::<Result<()>>()?;
        let published = Vec::from_iter(
            notices.iter().flatten().map(|it| json!({"MessageId": it.id.to_string()})),
        );
        self.tally(topic, &[(Tally::Sent, published.len())]);
        Ok(published)
    }

    async fn publish_in_order(
        &self,
        topic: &Queue,
        notices: &[Result<Notice<'_>>],
        shares: &[(&Share, Packer<'_>)],
    ) -> Result<Vec<Value>> {
        let (mut publications, mut bytes) = (Vec::new(), 0);
        for (index, notice) in notices.iter().enumerate() {
            let Ok(notice) = notice else { continue };
            let copies = copies_of(
                notice,
                shares.iter().filter(|(it, _)| it.wanted.contains(&index)),
                &mut bytes,
            )?;
            let ((high, low), &Notice { group, deduplication, .. }) =
                (notice.id.as_u64_pair(), notice);
            publications.push(Publication {
                group,
                deduplication,
                message_id: Some(Key { high, low }),
                copies,
            });
        }
        let sequenced = match publications.is_empty() {
            true => Vec::new(),
            false => self.backend.publish(topic, Publish { publications }).await?,
        };
        let answer = |(notice, it): (&Notice<'_>, SequencedMessage)| {
            let Key { high, low } = it.message_id.unwrap_or_default();
            let id = Uuid::from_u64_pair(high, low);
            self.tally(
                topic,
                &[(if id == notice.id { Tally::Sent } else { Tally::Deduplicated }, 1)],
            );
            let number = ids::sequence_number(0, it.sequence).to_string();
            json!({"MessageId": id.to_string(), "SequenceNumber": number})
        };
        Ok(notices.iter().flatten().zip(sequenced).map(answer).collect())
    }
}

/// Adds their size to `bytes`.
fn copies_of<'a>(
    notice: &Notice<'_>,
    shares: impl Iterator<Item = &'a (&'a Share, Packer<'a>)>,
    bytes: &mut usize,
) -> Result<Vec<Copies>> {
    let mut by_form = BTreeMap::<_, Copies>::new();
    for (Share { queue, is_raw, .. }, packer) in shares {
        let settings = queue.settings();
        let form =
            (is_raw, settings.fifo.is_some(), settings.sqs_managed_sse, &settings.kms_key_id);
        let copies = by_form.entry(form).or_default();
        if copies.targets.is_empty() {
            let payload = packer.pack(notice.as_send(queue, *is_raw))?.0.payload;
            copies.payload =
                if *is_raw { payload } else { rewrite(payload, |it| it.topic_sequence = Some(0)) };
            *bytes += copies.payload.len();
        }
        if *bytes > MAX_ENTRY_BYTES {
            return Err(invalid(
                "Message",
                "Sealed under each subscribed queue's key, it comes to over 8 MiB.",
            ));
        }
        copies.targets.push(route_to(queue).partition_for(notice.group, 0));
    }
    Ok(by_form.into_values().collect())
}
