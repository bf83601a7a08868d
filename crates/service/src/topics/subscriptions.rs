//! Subscribing queues to topics.

use std::sync::Arc;

use ferryq_catalog::{Catalog, Queue, Subscriber, Subscription};
use ferryq_filter::Filter;
use prost::Message;
use serde_json::{Value, json};
use uuid::Uuid;

use super::routes::{BY_BODY, FILTER, RAW, REDRIVE, SCOPE, dead_letter_arn};
use super::settings::keep;
use super::{invalid, no_such_topic, page, topic_mut, topic_of};
use crate::access::{Asked, Target};
use crate::input::{Sns, Text, required};
use crate::queues::address::{Arn, FIFO_SUFFIX};
use crate::queues::settings::boolean;
use crate::{Caller, Error, ErrorKind, Output, Result, Service, forbidden_character};

const MAX_SUBSCRIPTIONS: usize = 1000;
/// Every change writes the whole topic again.
const MAX_TOPIC_BYTES: usize = 1 << 20;
const BY_ATTRIBUTES: &str = "MessageAttributes";

impl Service {
    pub(crate) async fn subscribe(&self, caller: &Caller<'_>, input: Sns<'_>) -> Result<Output> {
        let facts = [
            ("sns:protocol", input.protocol.as_deref()),
            ("sns:endpoint", input.endpoint.as_deref()),
        ];
        let arn = required("TopicArn", input.topic_arn)?;
        let topic =
            self.topic_given(caller, &arn, Asked { facts: &facts, ..Asked::default() }).await?;
        if &*required("Protocol", input.protocol)? != "sqs" {
            return Err(invalid(
                "Protocol",
                "ferryq delivers only to queues, with the protocol sqs.",
            ));
        }
        let attributes = input.attributes.unwrap_or_default().0.items("Attributes")?;
        let attributes = Vec::from_iter(attributes.iter().map(|(name, value)| (&**name, &**value)));
        let endpoint = required("Endpoint", input.endpoint)?;
        let wanted = new_subscription(&topic, &endpoint, caller.as_subscriber(), &attributes)?;
        caller.note(&*endpoint);
        let add = |changed: &mut Queue| {
            let Some(existing) = to_same_queue(changed, &endpoint) else {
                return add_subscription(changed, wanted.clone());
            };
            let mut again = existing.clone();
            set_all(&mut again, &attributes)?;
            if again != *existing {
                return Err(invalid(
                    "Attributes",
                    "Subscription already exists with different attributes",
                ));
            }
            // This is how one is mended whose subscriber is gone.
            let queue = Arn::parse(&endpoint)
                .and_then(|it| self.backend.catalog().queue(it.account_id, it.name).cloned());
            let may_send = |it: &Option<Subscriber>| {
                it.as_ref()
                    .zip(queue.as_ref())
                    .is_some_and(|(it, queue)| self.subscriber_may_send(it, &topic, queue))
            };
            if !may_send(&existing.subscriber) && may_send(&wanted.subscriber) {
                existing.subscriber.clone_from(&wanted.subscriber);
                // This caller's permission must not serve a queue that another chose.
                existing
                    .attributes
                    .retain(|name, _| name != REDRIVE || wanted.attributes.contains_key(name));
            }
            Ok(())
        };
        self.update_queue(topic.clone(), add).await?;

        let topic =
            self.backend.catalog().queue_by_id(topic.id).cloned().ok_or_else(no_such_topic)?;
        let routes = self.routes_of(&topic);
        let route = routes.iter().find(|it| Arn::parse(&it.queue) == Arn::parse(&endpoint));
        let route = route.ok_or_else(no_such_subscription)?;
        if let Err(problem) = self.queue_for(&topic, route, &route.queue) {
            route.warn(&topic, problem);
        }
        Ok(Output::Record(json!({"SubscriptionArn": self.subscription_arn(&topic, &route.id)})))
    }

    pub(crate) async fn unsubscribe(&self, caller: &Caller<'_>, input: Sns<'_>) -> Result<Output> {
        let (topic, id) = match self.subscription_at(caller, input.subscription_arn).await {
            Err(error) if error == no_such_subscription() => return Ok(Output::Nothing),
            found => found?,
        };
        caller.note(&id);
        let remove = |topic: &mut Queue| {
            topic_mut(topic).subscriptions.retain(|it| it.id != id);
            Ok(())
        };
        self.update_queue(topic, remove).await
    }

    pub(crate) async fn list_subscriptions(
        &self,
        caller: &Caller<'_>,
        input: Sns<'_>,
    ) -> Result<Output> {
        let is_own = |topic: &Queue, it: &Subscription| {
            topic.account_id == caller.account_id || owner(it) == caller.account_id
        };
        Ok(self.listing(&self.topics_to_list(caller).await?, is_own, input.next_token))
    }

    pub(crate) async fn list_topic_subscriptions(
        &self,
        caller: &Caller<'_>,
        input: Sns<'_>,
    ) -> Result<Output> {
        let topic = self.topic_at(caller, &required("TopicArn", input.topic_arn)?).await?;
        Ok(self.listing(&[topic], |_, _| true, input.next_token))
    }

    pub(crate) async fn get_subscription(
        &self,
        caller: &Caller<'_>,
        input: Sns<'_>,
    ) -> Result<Output> {
        let (topic, id) = self.subscription_at(caller, input.subscription_arn).await?;
        let routes = self.routes_of(&topic);
        let found = topic_of(&topic).subscriptions.iter().zip(&*routes).find(|(it, _)| it.id == id);
        let (subscription, route) = found.ok_or_else(no_such_subscription)?;
        let problem = self.queue_for(&topic, route, &route.queue).err();
        let principal = subscription.subscriber.as_ref().and_then(|it| self.subscriber_arn(it));
        let usual = [
            ("SubscriptionPrincipal", principal.as_deref()),
            ("PendingConfirmation", Some("false")),
            ("ConfirmationWasAuthenticated", Some("true")),
            (RAW, Some("false")),
            (SCOPE, subscription.attributes.contains_key(FILTER).then_some(BY_ATTRIBUTES)),
            ("FerryqProblem", problem),
        ];
        let usual = usual
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
        let listed =
            self.summary(&topic, subscription).map(|(name, value)| (name.to_owned(), value));
        Ok(Output::Entries(usual.chain(listed).chain(subscription.attributes.clone()).collect()))
    }

    pub(crate) async fn set_subscription(
        &self,
        caller: &Caller<'_>,
        input: Sns<'_>,
    ) -> Result<Output> {
        let (topic, id) = self.subscription_at(caller, input.subscription_arn).await?;
        let (name, value) = (
            required("AttributeName", input.attribute_name)?,
            input.attribute_value.unwrap_or_default(),
        );
        caller.note(format!("{id} {}", &*name));
        let edit = |topic: &mut Queue| {
            let is_fifo = topic.settings().fifo.is_some();
            let found = topic_mut(topic).subscriptions.iter_mut().find(|it| it.id == id);
            let subscription = found.ok_or_else(no_such_subscription)?;
            set_all(subscription, &[(&name, &value)])?;
            // Or the subscriber's permission would be lent to a queue of this caller's choosing.
            if &*name == REDRIVE && !value.is_empty() {
                subscription.subscriber = Some(caller.as_subscriber());
            }
            check_queues(subscription, is_fifo)?;
            check_size(topic)
        };
        self.update_queue(topic, edit).await
    }

    /// The topic and the id. The account that subscribed may also do what the topic's may.
    async fn subscription_at(
        &self,
        caller: &Caller<'_>,
        arn: Option<Text<'_>>,
    ) -> Result<(Arc<Queue>, String)> {
        let arn = required("SubscriptionArn", arn)?;
        let parts = arn
            .rsplit_once(':')
            .and_then(|(topic, id)| Some((topic, super::parse_arn(topic)?, id)));
        let (topic_arn, (account_id, name), id) =
            parts.ok_or_else(|| invalid("SubscriptionArn", "It is not a subscription's ARN."))?;
        let find = |catalog: &Catalog| {
            let topic = catalog.topic(account_id, name)?;
            let subscription = topic_of(topic).subscriptions.iter().find(|it| it.id == id)?;
            Some((topic.clone(), owner(subscription) == caller.account_id))
        };
        match self.look_up(find).await? {
            Some((topic, true)) if topic.account_id != caller.account_id => {
                let own = Target::new(self.arn(&topic), &caller.account_id);
                self.authorize(caller, caller.action, &own).map(|()| (topic, id.to_owned()))
            }
            Some((topic, _)) => {
                self.authorize_on(caller, caller.action, &topic).map(|()| (topic, id.to_owned()))
            }
            None => match self.topic_at(caller, topic_arn).await {
                Err(error) if error != no_such_topic() => Err(error),
                _ => Err(no_such_subscription()),
            },
        }
    }

    fn listing(
        &self,
        topics: &[Arc<Queue>],
        is_wanted: impl Fn(&Queue, &Subscription) -> bool,
        token: Option<Text<'_>>,
    ) -> Output {
        let all = topics
            .iter()
            .flat_map(|topic| topic_of(topic).subscriptions.iter().map(move |it| (topic, it)));
        let mut wanted = Vec::from_iter(
            all.filter(|(topic, it)| is_wanted(topic, it)).map(|it| (it.1.id.clone(), it)),
        );
        wanted.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        page("Subscriptions", wanted.into_iter(), token, |(topic, it)| {
            Value::from_iter(self.summary(topic, it))
        })
    }

    fn summary(&self, topic: &Queue, subscription: &Subscription) -> [(&'static str, String); 5] {
        [
            ("SubscriptionArn", self.subscription_arn(topic, &subscription.id)),
            ("Owner", owner(subscription).to_owned()),
            ("Protocol", "sqs".to_owned()),
            ("Endpoint", subscription.endpoint.clone()),
            ("TopicArn", self.arn(topic)),
        ]
    }

    fn subscription_arn(&self, topic: &Queue, id: &str) -> String {
        format!("{}:{id}", self.arn(topic))
    }
}

pub(super) fn new_subscription(
    topic: &Queue,
    endpoint: &str,
    subscriber: Subscriber,
    attributes: &[(&str, &str)],
) -> Result<Subscription> {
    let (id, subscriber) = (Uuid::new_v4().to_string(), Some(subscriber));
    let mut subscription =
        Subscription { id, endpoint: endpoint.into(), subscriber, ..Subscription::default() };
    set_all(&mut subscription, attributes)?;
    check_queues(&subscription, topic.settings().fifo.is_some()).map(|()| subscription)
}

pub(super) fn to_same_queue<'a>(
    topic: &'a mut Queue,
    endpoint: &str,
) -> Option<&'a mut Subscription> {
    let queue = Arn::parse(endpoint);
    topic_mut(topic).subscriptions.iter_mut().find(|it| Arn::parse(&it.endpoint) == queue)
}

pub(super) fn add_subscription(topic: &mut Queue, subscription: Subscription) -> Result<()> {
    topic_mut(topic).subscriptions.push(subscription);
    check_size(topic)
}

pub(super) fn set_all(subscription: &mut Subscription, attributes: &[(&str, &str)]) -> Result<()> {
    let own = &mut subscription.attributes;
    for &(name, value) in attributes {
        let refuse = |reason: &str| invalid("Attributes", &format!("{name}: {reason}"));
        match name {
            RAW => {
                let is_raw = boolean(value).ok_or_else(|| refuse("It must be true or false."))?;
                keep(own, name, if is_raw { "true" } else { "" })?;
            }
            FILTER
                if value.is_empty()
                    || Filter::parse(value).map_err(|it| refuse(&it))?.is_empty() =>
            {
                _ = own.remove(name)
            }
            FILTER if forbidden_character(value.as_bytes()).is_some() => {
                return Err(refuse("It has a character that XML cannot hold."));
            }
            FILTER => _ = own.insert(name.into(), value.into()),
            SCOPE if matches!(value, "" | BY_ATTRIBUTES) => _ = own.remove(name),
            SCOPE if value != BY_BODY => {
                return Err(refuse("It must be MessageAttributes or MessageBody."));
            }
            REDRIVE if !value.is_empty() && dead_letter_arn(value).is_none() => {
                return Err(refuse("It needs a deadLetterTargetArn."));
            }
            SCOPE | REDRIVE | "DeliveryPolicy" => keep(own, name, value)?,
            _ => return Err(refuse("ferryq has no such attribute.")),
        }
    }
    let is_nested =
        own.get(FILTER).is_some_and(|it| Filter::parse(it).is_ok_and(|it| it.is_nested()));
    if is_nested && !own.contains_key(SCOPE) {
        return Err(invalid(
            "Attributes",
            "A nested FilterPolicy needs the FilterPolicyScope MessageBody.",
        ));
    }
    Ok(())
}

fn check_queues(subscription: &Subscription, is_fifo: bool) -> Result<()> {
    let dead_letters = subscription.attributes.get(REDRIVE).and_then(|it| dead_letter_arn(it));
    for arn in [&subscription.endpoint].into_iter().chain(&dead_letters) {
        let queue = Arn::parse(arn)
            .ok_or_else(|| invalid("SQS endpoint ARN", "It must be a queue's ARN, not its URL."))?;
        if queue.name.ends_with(FIFO_SUFFIX) && !is_fifo {
            return Err(invalid(
                "Endpoint",
                "FIFO SQS Queues can not be subscribed to standard SNS topics",
            ));
        }
    }
    Ok(())
}

fn check_size(topic: &Queue) -> Result<()> {
    if topic_of(topic).subscriptions.len() > MAX_SUBSCRIPTIONS
        || topic.encoded_len() > MAX_TOPIC_BYTES
    {
        let limit = format!("A topic can have {MAX_SUBSCRIPTIONS} subscriptions, of 1 MiB in all.");
        return Err(ErrorKind::Sns("SubscriptionLimitExceeded").with(limit));
    }
    Ok(())
}

fn owner(subscription: &Subscription) -> &str {
    subscription.subscriber.as_ref().map_or("", |it| &it.account_id)
}

fn no_such_subscription() -> Error {
    ErrorKind::Sns("NotFound").with("Subscription does not exist")
}
