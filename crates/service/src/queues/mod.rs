//! Finding, creating, changing, purging and deleting queues.

pub(crate) mod address;
mod attributes;
pub(crate) mod declared;
pub(crate) mod limits;
mod list;
pub(crate) mod options;
mod overview;
mod permissions;
pub(crate) mod policy;
mod redrive;
pub(crate) mod settings;
pub(crate) mod tags;

use std::sync::Arc;

use ferryq_catalog::{self as catalog, Outcome, Queue, UpdateQueue, change};

use crate::access::{Asked, Target};
use crate::input::{CreateQueue, GetQueueUrl, OnQueue, required};
use crate::output::QueuePath;
use crate::{ATTEMPTS, Caller, Error, ErrorKind, Fault, Output, Result, Service, contended};

impl Service {
    /// The queue that a `QueueUrl` names, once the caller may do this to it.
    pub(crate) async fn queue_at(&self, caller: &Caller<'_>, url: &str) -> Result<Arc<Queue>> {
        self.queue_for_tags(caller, url, Asked::default()).await
    }

    /// Every action on a queue finds it here. Only a caller who would have been allowed learns that
    /// there is none.
    pub(crate) async fn queue_named(
        &self,
        caller: &Caller<'_>,
        action: &str,
        (account_id, name): (&str, &str),
        asked: Asked<'_>,
    ) -> Result<Arc<Queue>> {
        // Also bounds the text that policies are matched against.
        if !address::is_account_id(account_id) || !address::is_queue_name(name) {
            return Err(Error::no_such_queue());
        }
        let find = |catalog: &catalog::Catalog| catalog.queue(account_id, name).cloned();
        // A stranger must not be able to keep the catalog's leader busy.
        let found = match caller.is_anonymous() {
            true => find(&self.backend.catalog()),
            false => self.look_up(find).await?,
        };
        let Some(queue) = found else {
            let absent = Target { asked, ..Target::new(self.arn_of(account_id, name), account_id) };
            // A mistyped account in a URL is much more common than another tenant's queue.
            let root = catalog::IdentityKind::Root;
            let has_owner = self.backend.catalog().identity(account_id, root, "").is_some();
            if has_owner {
                self.authorize(caller, action, &absent)?;
            }
            return Err(Error::no_such_queue());
        };
        self.authorize_asking(caller, action, &queue, asked).map(|()| queue)
    }

    pub(crate) async fn get_queue_url(
        &self,
        caller: &Caller<'_>,
        input: GetQueueUrl<'_>,
    ) -> Result<Output> {
        let name = required("QueueName", input.queue_name)?;
        let owner = input.owner_account_id.as_deref().filter(|owner| !owner.is_empty());
        let queue = self
            .queue_named(
                caller,
                caller.action,
                (owner.unwrap_or(&caller.account_id), &name),
                Asked::default(),
            )
            .await?;
        Ok(Output::Queue(QueuePath::new(&queue.account_id, &queue.name)))
    }

    pub(crate) async fn create_queue(
        &self,
        caller: &Caller<'_>,
        input: CreateQueue<'_>,
    ) -> Result<Output> {
        let name = required("QueueName", input.queue_name)?;
        let attributes = input.attributes.unwrap_or_default().0.items("Attributes")?;
        let is_fifo = settings::asks_for_fifo(&attributes);
        if !address::is_queue_name(&name) || is_fifo != name.ends_with(address::FIFO_SUFFIX) {
            return Err(Error::invalid(
                "Can only include alphanumeric characters, hyphens, or underscores. \
                 1 to 80 in length",
            ));
        }
        let wanted = Queue {
            account_id: caller.account_id.clone(),
            name: name.to_string(),
            settings: Some(settings::with_attributes(settings::defaults(is_fifo), &attributes)?),
            tags: tags::check(input.tags.unwrap_or_default())?,
            ..Queue::default()
        };
        let arn = self.arn(&wanted);
        let absent =
            Target { asked: Asked::tags(&wanted.tags), ..Target::new(arn, &wanted.account_id) };
        self.authorize(caller, caller.action, &absent)?;
        if !wanted.tags.is_empty() {
            self.authorize(caller, "TagQueue", &absent)?;
        }
        let created = Output::Queue(QueuePath::new(&wanted.account_id, &name));
        let find = || self.backend.catalog().queue(&wanted.account_id, &name).cloned();

        for _ in 0..ATTEMPTS {
            // Applications create their queues at every start, which should write nothing.
            if find().is_some() {
                self.backend.refresh_catalog().await?;
            }
            if let Some(queue) = find() {
                self.authorize_asking(caller, caller.action, &queue, Asked::tags(&wanted.tags))?;
                settings::check_same(&attributes, wanted.settings(), queue.settings())?;
                return Ok(created);
            }
            check_whole(&wanted)?;
            self.check_dead_letter_queue(caller, &Arc::new(wanted.clone()), &attributes).await?;
            self.authorize_waiting_sources(caller, &wanted)?;
            match self.create(wanted.clone()).await? {
                Outcome::Done => return Ok(created),
                Outcome::NameTaken => {}
                outcome => return Err(refusal(outcome)),
            }
        }
        Err(contended())
    }

    pub(crate) async fn purge_queue(
        &self,
        caller: &Caller<'_>,
        input: OnQueue<'_>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, &required("QueueUrl", input.queue_url)?).await?;
        match self.backend.purge(&queue).await {
            Ok(()) => Ok(Output::Nothing),
            Err(Fault::PurgeInProgress) => Err(ErrorKind::PurgeQueueInProgress.with(format!(
                "Only one PurgeQueue operation on {} is allowed every 60 seconds.",
                queue.name
            ))),
            Err(fault) => Err(fault.into()),
        }
    }

    pub(crate) async fn delete_queue(
        &self,
        caller: &Caller<'_>,
        input: OnQueue<'_>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, &required("QueueUrl", input.queue_url)?).await?;
        let delete = change::Kind::DeleteQueue(catalog::DeleteQueue { id: queue.id });
        match self.backend.change_catalog(delete).await? {
            Outcome::Done => Ok(Output::Nothing),
            outcome => Err(refusal(outcome)),
        }
    }

    pub(crate) async fn create(&self, wanted: Queue) -> Result<Outcome> {
        let partitions = check_whole(&wanted)?;
        let Queue { account_id, name, settings, tags, topic, .. } = wanted;
        let create = catalog::CreateQueue {
            account_id,
            name,
            settings,
            tags,
            partitions,
            topic,
            ..Default::default()
        };
        Ok(self.backend.change_catalog(change::Kind::CreateQueue(create)).await?)
    }

    async fn queue_for_tags(
        &self,
        caller: &Caller<'_>,
        url: &str,
        asked: Asked<'_>,
    ) -> Result<Arc<Queue>> {
        let (account_id, name) = address::parse(url)?;
        let account_id = account_id.unwrap_or(&caller.account_id);
        self.queue_named(caller, caller.action, (account_id, name), asked).await
    }

    /// Stores the settings, tags and topic that `edit` leaves in a copy of the queue. If the queue has
    /// changed meanwhile, `edit` is given the newer one.
    pub(crate) async fn update_queue(
        &self,
        mut queue: Arc<Queue>,
        edit: impl Fn(&mut Queue) -> Result<()>,
    ) -> Result<Output> {
        for _ in 0..ATTEMPTS {
            let mut edited = Arc::unwrap_or_clone(queue);
            edit(&mut edited)?;
            let partitions = check_whole(&edited)?;
            let Queue { id, version, settings, tags, topic, .. } = edited;
            let update = UpdateQueue {
                id,
                version,
                settings,
                tags,
                partitions,
                topic,
                ..Default::default()
            };
            match self.backend.change_catalog(change::Kind::UpdateQueue(update)).await? {
                Outcome::Done => return Ok(Output::Nothing),
                Outcome::StaleVersion => self.backend.refresh_catalog().await?,
                outcome => return Err(refusal(outcome)),
            }
            let newer = self.backend.catalog().queue_by_id(id).cloned();
            queue = newer.ok_or_else(Error::no_such_queue)?;
        }
        Err(contended())
    }

    pub(crate) fn arn(&self, queue: &Queue) -> String {
        match queue.is_topic() {
            true => self.topic_arn(&queue.account_id, &queue.name),
            false => self.arn_of(&queue.account_id, &queue.name),
        }
    }

    pub fn arn_of(&self, account_id: &str, name: &str) -> String {
        address::queue_arn(&self.region, account_id, name)
    }
}

/// The rules that span a queue's settings and tags, which hold from its creation on. Gives the
/// number of partitions that it should have.
fn check_whole(queue: &Queue) -> Result<u32> {
    settings::check_throughput_limit(queue.settings())?;
    options::check(queue)
}

fn refusal(outcome: Outcome) -> Error {
    match outcome {
        Outcome::NoSuchQueue => Error::no_such_queue(),
        Outcome::DeletedRecently => ErrorKind::QueueDeletedRecently.with(
            "You must wait 60 seconds after deleting a queue before you can create another with \
             the same name.",
        ),
        _ => Error::unexpected(outcome),
    }
}
