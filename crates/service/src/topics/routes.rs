//! A topic's subscriptions as publishing needs them, and whether each can deliver.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ferryq_catalog::{Queue, Subscriber, Subscription};
use ferryq_filter::{Filter, Terms};
use serde_json::Value;

use super::notice::Notice;
use super::topic_of;
use crate::access::Neighbour;
use crate::queues::address::Arn;
use crate::{Scrape, Service, now_millis};

pub(super) const RAW: &str = "RawMessageDelivery";
pub(super) const FILTER: &str = "FilterPolicy";
pub(super) const SCOPE: &str = "FilterPolicyScope";
pub(super) const REDRIVE: &str = "RedrivePolicy";
pub(super) const BY_BODY: &str = "MessageBody";

const WARN_EVERY_MILLIS: u64 = 60_000;
const MISSING: &str = "The queue does not exist.";
const DENIED: &str = "The queue's policy denies sns.amazonaws.com.";
const NOT_ALLOWED: &str =
    "Neither the subscriber nor, by the queue's policy, sns.amazonaws.com may send to the queue.";
/// Another account is not told which it is.
const FOREIGN: &str = "The queue does not exist, or does not allow this topic or the subscriber.";

pub(crate) struct Route {
    pub(super) id: String,
    /// These two are ARNs.
    pub(super) queue: String,
    dead_letter_queue: Option<String>,
    pub(super) is_raw: bool,
    filter: Option<Filter>,
    filters_body: bool,
    subscriber: Subscriber,
    warned_at: AtomicU64,
}

impl Route {
    fn of(subscription: &Subscription) -> Self {
        let attribute = |name| subscription.attributes.get(name).map(String::as_str);
        Self {
            id: subscription.id.clone(),
            queue: subscription.endpoint.clone(),
            dead_letter_queue: attribute(REDRIVE).and_then(dead_letter_arn),
            is_raw: attribute(RAW).is_some(),
            filter: attribute(FILTER).and_then(|text| Filter::parse(text).ok()),
            filters_body: attribute(SCOPE) == Some(BY_BODY),
            subscriber: subscription.subscriber.clone().unwrap_or_default(),
            warned_at: AtomicU64::new(0),
        }
    }

    pub(super) fn wants(&self, notice: &Notice<'_>, terms: &Terms) -> bool {
        let Some(filter) = &self.filter else { return true };
        let subject =
            if self.filters_body { notice.body_as_json() } else { notice.attributes_as_json() };
        // As at Amazon, no filter matches what has no members at all.
        subject.as_object().is_some_and(|it| !it.is_empty()) && filter.matches(subject, terms)
    }

    pub(super) fn warn(&self, topic: &Queue, problem: &str) {
        let now = now_millis();
        let is_due = |last: u64| (now.abs_diff(last) >= WARN_EVERY_MILLIS).then_some(now);
        if self.warned_at.fetch_update(Ordering::Relaxed, Ordering::Relaxed, is_due).is_ok() {
            tracing::warn!(
                topic = topic.name,
                queue = self.queue,
                problem,
                "a subscription cannot deliver"
            );
        }
    }
}

impl Service {
    pub(super) fn routes_of(&self, topic: &Arc<Queue>) -> Arc<Vec<Route>> {
        self.routes
            .get(topic.id, topic, || topic_of(topic).subscriptions.iter().map(Route::of).collect())
    }

    /// The subscribed queue or, failing that, the subscription's dead-letter queue.
    pub(super) fn destination(
        &self,
        topic: &Queue,
        route: &Route,
    ) -> Result<Arc<Queue>, &'static str> {
        self.queue_for(topic, route, &route.queue).or_else(|problem| {
            route.warn(topic, problem);
            self.queue_for(topic, route, route.dead_letter_queue.as_ref().ok_or(problem)?)
        })
    }

    /// The error says why the route cannot deliver to the queue at `arn`.
    pub(super) fn queue_for(
        &self,
        topic: &Queue,
        route: &Route,
        arn: &str,
    ) -> Result<Arc<Queue>, &'static str> {
        let Arn { account_id, name } = Arn::parse(arn).ok_or(MISSING)?;
        let is_own = account_id == topic.account_id && account_id == route.subscriber.account_id;
        let problem = |text| if is_own { text } else { FOREIGN };
        let queue =
            self.backend.catalog().queue(account_id, name).cloned().ok_or(problem(MISSING))?;
        let from = Neighbour {
            service: "sns.amazonaws.com",
            arn: &self.arn(topic),
            account_id: &topic.account_id,
        };
        match self.admits(&queue, from) {
            Some(false) => Err(problem(DENIED)),
            None if !self.subscriber_may_send(&route.subscriber, topic, &queue) => {
                Err(problem(NOT_ALLOWED))
            }
            _ => Ok(queue),
        }
    }

    /// For the topics that this node leads, so that each is counted once.
    pub(crate) fn measure_subscriptions(&self, scrape: &mut Scrape) {
        let topics = Vec::from_iter(self.backend.catalog().topics().cloned());
        for topic in topics.iter().filter(|it| self.backend.leads(it.partitions[0].id)) {
            let routes = self.routes_of(topic);
            let broken = routes.iter().filter(|it| self.queue_for(topic, it, &it.queue).is_err());
            let labels = [("account", &*topic.account_id), ("topic", &topic.name)];
            scrape.gauge(
                "topic_subscriptions",
                "Subscriptions of a topic.",
                &labels,
                routes.len() as u64,
            );
            scrape.gauge(
                "topic_subscriptions_broken",
                "Those that cannot deliver.",
                &labels,
                broken.count() as u64,
            );
        }
    }
}

pub(super) fn dead_letter_arn(policy: &str) -> Option<String> {
    serde_json::from_str::<Value>(policy).ok()?["deadLetterTargetArn"].as_str().map(Into::into)
}
