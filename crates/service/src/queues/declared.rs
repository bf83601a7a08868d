//! Queues that the configuration asks for. What it names is set, the rest is left as it is, and
//! nothing is ever deleted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ferryq_catalog::{Catalog, Outcome, Queue, RedrivePolicy};
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::{address, check_whole, options, redrive, refusal, settings, tags};
use crate::input::Text;
use crate::{DeclaredTopic, Error, ErrorKind, Result, Service};

const AT_ONCE: usize = 16;
const TRY_AGAIN: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub name: String,
    pub attributes: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    /// The name of another declared queue, and after how many receives a message goes there.
    pub dead_letter: Option<(String, u32)>,
}

/// The part of a declaration that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spot {
    Queue,
    Attribute(String),
    Tag(String),
    DeadLetter,
    /// Of a topic, by its queue.
    Subscription(String),
}

impl Declared {
    /// Finds all that does not depend on the queues that exist. `all` is by name.
    pub fn check(&self, all: &BTreeMap<String, Self>) -> Result<(), (Spot, String)> {
        let at = |spot: Spot| |error: Error| (spot, error.message);
        if !address::is_queue_name(&self.name) {
            let rule = "a queue's name has 1 to 80 letters, digits, hyphens or underscores";
            return Err((Spot::Queue, format!("{rule}, and may end in .fifo")));
        }
        for (name, value) in &self.attributes {
            let alone = [(Text(name.into()), Text(value.into()))];
            let checked = match &**name {
                redrive::POLICY => {
                    Err(Error::invalid("Use dead-letter-queue and max-receive-count."))
                }
                "FifoQueue" if !self.is_fifo() => {
                    Err(Error::invalid("A FIFO queue's name ends in .fifo."))
                }
                _ => settings::with_attributes(settings::defaults(self.is_fifo()), &alone),
            };
            checked.map_err(at(Spot::Attribute(name.clone())))?;
        }
        for (key, value) in &self.tags {
            let checked = tags::check_tag(key, value).and_then(|()| options::check_tag(key, value));
            checked.map_err(at(Spot::Tag(key.clone())))?;
        }
        let queue = self.as_new("", "").map_err(at(Spot::Queue))?;
        check_whole(&queue).map_err(at(Spot::Queue))?;

        let Some((target, _)) = &self.dead_letter else { return Ok(()) };
        let problem = match all.get(target) {
            None => format!("the dead-letter queue {target:?} is not declared"),
            Some(_) if *target == self.name => "a queue cannot be its own dead-letter queue".into(),
            Some(it) if it.is_fifo() != self.is_fifo() => {
                "a queue and its dead-letter queue must both be FIFO, or neither".into()
            }
            Some(it)
                if it
                    .attributes
                    .get(redrive::ALLOW_POLICY)
                    .is_some_and(|it| redrive::shuts_out(it, &self.name)) =>
            {
                format!("the RedriveAllowPolicy of {target} does not allow this queue")
            }
            Some(_) => return Ok(()),
        };
        Err((Spot::DeadLetter, problem))
    }

    fn is_fifo(&self) -> bool {
        self.name.ends_with(address::FIFO_SUFFIX)
    }

    fn as_new(&self, region: &str, account_id: &str) -> Result<Queue> {
        let (account_id, name) = (account_id.into(), self.name.clone());
        let settings = Some(settings::defaults(self.is_fifo()));
        let mut queue = Queue { account_id, name, settings, ..Queue::default() };
        self.apply_to(&mut queue, region).map(|()| queue)
    }

    fn apply_to(&self, queue: &mut Queue, region: &str) -> Result<()> {
        let attributes =
            self.attributes.iter().map(|(name, it)| (Text(name.into()), Text(it.into())));
        let attributes: Vec<_> = attributes.collect();
        let mut settings = settings::with_attributes(queue.settings().clone(), &attributes)?;
        if let Some((target_name, max_receive_count)) = self.dead_letter.clone() {
            let target_arn = super::address::queue_arn(region, &queue.account_id, &target_name);
            settings.redrive_policy =
                Some(RedrivePolicy { target_arn, target_name, max_receive_count });
        }
        queue.settings = Some(settings);
        tags::add(queue, &self.tags)
    }
}

impl Service {
    /// Returns once the queues and topics are as declared. The node is not ready before.
    pub async fn declare(&self, queues: Vec<Declared>, topics: Vec<DeclaredTopic>) {
        while self.requires_keys().await.is_err() {}
        // A restore must get through a load balancer, and brings most of the queues itself.
        while self.backend.catalog().is_restoring() {
            self.has_declared.store(true, Ordering::Relaxed);
            sleep(TRY_AGAIN).await;
        }
        let declare =
            |it: Declared| async move { insist(&it.name, || self.declare_one(&it)).await };
        stream::iter(queues).for_each_concurrent(AT_ONCE, declare).await;
        let declare =
            |it: DeclaredTopic| async move { insist(&it.name, || self.declare_topic(&it)).await };
        stream::iter(topics).for_each_concurrent(AT_ONCE, declare).await;
        self.has_declared.store(true, Ordering::Relaxed);
    }

    async fn declare_one(&self, declared: &Declared) -> Result<()> {
        let new = |account_id: &str| declared.as_new(&self.region, account_id);
        let apply = |queue: &mut Queue| declared.apply_to(queue, &self.region);
        self.declare_with(&declared.name, Catalog::queue, new, apply).await
    }

    /// Changes the first account's queue or topic with `apply` or, if `by_name` finds none,
    /// creates what `new` gives.
    pub(crate) async fn declare_with(
        &self,
        name: &str,
        by_name: for<'a> fn(&'a Catalog, &str, &str) -> Option<&'a Arc<Queue>>,
        new: impl FnOnce(&str) -> Result<Queue>,
        apply: impl Fn(&mut Queue) -> Result<()>,
    ) -> Result<()> {
        self.check_not_restoring()?;
        let account_id = self.backend.catalog().cluster().account_id.clone();
        let find = || by_name(&self.backend.catalog(), &account_id, name).cloned();
        let audit = |did: &str, is_topic| match is_topic {
            true => tracing::info!(target: "audit", topic = name, "audit: {did} a declared topic"),
            false => tracing::info!(target: "audit", queue = name, "audit: {did} a declared queue"),
        };
        if find().is_none() {
            let new = new(&account_id)?;
            let is_topic = new.is_topic();
            match self.create(new).await? {
                Outcome::Done => audit("made", is_topic),
                Outcome::NameTaken => {}
                outcome => return Err(refusal(outcome)),
            }
        }
        let existing = find().ok_or_else(Error::no_such_queue)?;
        let mut wanted = Queue::clone(&existing);
        apply(&mut wanted)?;
        if wanted != *existing {
            self.update_queue(existing, apply).await?;
            audit("changed", wanted.is_topic());
        }
        Ok(())
    }
}

async fn insist<Attempt: Future<Output = Result<()>>>(name: &str, attempt: impl Fn() -> Attempt) {
    let mut has_warned = false;
    while let Err(Error { kind, message: cause }) = attempt().await {
        match kind {
            ErrorKind::ServiceUnavailable | ErrorKind::QueueDoesNotExist => {}
            ErrorKind::QueueDeletedRecently if std::mem::replace(&mut has_warned, true) => {}
            ErrorKind::QueueDeletedRecently => {
                tracing::warn!(name, "not ready: a declared queue was deleted a moment ago");
            }
            _ => {
                return tracing::error!(
                    name,
                    cause,
                    "a queue or topic cannot be made as declared, and stays as it is"
                );
            }
        }
        sleep(TRY_AGAIN).await;
    }
}
