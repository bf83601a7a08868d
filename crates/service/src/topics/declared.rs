//! Topics that the configuration asks for. As with queues, nothing is ever taken away.

use std::collections::BTreeMap;

use ferryq_catalog::{Catalog, Queue, Subscriber};

use super::subscriptions::{add_subscription, new_subscription, set_all, to_same_queue};
use super::{check_tag, settings};
use crate::queues::address::queue_arn;
use crate::queues::tags;
use crate::{Declared, Error, Result, Service, Spot};

type Attributes = BTreeMap<String, String>;

/// Any would do, to check a declaration by itself.
const SOME_ACCOUNT: &str = "000000000000";

#[derive(Clone, Debug, Default)]
pub struct DeclaredTopic {
    pub name: String,
    pub attributes: Attributes,
    pub tags: Attributes,
    /// By the name of a declared queue.
    pub subscriptions: BTreeMap<String, Attributes>,
}

impl DeclaredTopic {
    /// `queues` are by name.
    pub fn check(&self, queues: &BTreeMap<String, Declared>) -> Result<(), (Spot, String)> {
        if let Some(name) = self.subscriptions.keys().find(|name| !queues.contains_key(*name)) {
            return Err((
                Spot::Subscription(name.clone()),
                format!("the queue {name:?} is not declared"),
            ));
        }
        let topic = settings::new_topic(SOME_ACCOUNT, &self.name).map_err(|it| (Spot::Queue, it));
        let applied = topic.and_then(|mut topic| self.apply_to(&mut topic, "region"));
        applied.map_err(|(spot, error)| (spot, error.message))
    }

    fn apply_to(&self, topic: &mut Queue, region: &str) -> Result<(), (Spot, Error)> {
        for (name, value) in &self.attributes {
            settings::set(topic, name, value).map_err(|it| (Spot::Attribute(name.clone()), it))?;
        }
        for (key, value) in &self.tags {
            check_tag(key, value).map_err(|it| (Spot::Tag(key.clone()), it))?;
        }
        tags::add(topic, &self.tags).map_err(|it| (Spot::Queue, it))?;
        for (queue, attributes) in &self.subscriptions {
            let endpoint = queue_arn(region, &topic.account_id, queue);
            subscribe(topic, &endpoint, attributes)
                .map_err(|it| (Spot::Subscription(queue.clone()), it))?;
        }
        Ok(())
    }
}

fn subscribe(topic: &mut Queue, endpoint: &str, attributes: &Attributes) -> Result<()> {
    let attributes = Vec::from_iter(attributes.iter().map(|(name, value)| (&**name, &**value)));
    let root = Subscriber { account_id: topic.account_id.clone(), ..Subscriber::default() };
    let new = new_subscription(topic, endpoint, root, &attributes)?;
    match to_same_queue(topic, endpoint) {
        Some(existing) => set_all(existing, &attributes),
        None => add_subscription(topic, new),
    }
}

impl Service {
    pub(crate) async fn declare_topic(&self, declared: &DeclaredTopic) -> Result<()> {
        let apply =
            |topic: &mut Queue| declared.apply_to(topic, &self.region).map_err(|(_, it)| it);
        // Whole, so that nothing is published to it before it has its subscriptions.
        let new = |account_id: &str| {
            let mut topic = settings::new_topic(account_id, &declared.name)?;
            apply(&mut topic).map(|()| topic)
        };
        self.declare_with(&declared.name, Catalog::topic, new, apply).await
    }
}
