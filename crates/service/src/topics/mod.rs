//! Topics, which fan messages out to queues: finding, creating, tagging and deleting them.

pub(crate) mod declared;
mod notice;
mod publish;
mod routes;
mod settings;
mod subscriptions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::{DeleteQueue, Outcome, Queue, Topic, change};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

pub(crate) use self::notice::with_sequence_number;
pub(crate) use self::routes::Route;
use crate::access::{Asked, Target};
use crate::input::{Sns, Tags, Text, required};
use crate::queues::address::is_account_id;
use crate::queues::tags;
use crate::{ATTEMPTS, Caller, Error, ErrorKind, Output, Result, Service, contended};

const PAGE_SIZE: usize = 100;
const WAIT_FOR_DELIVERIES: Duration = Duration::from_secs(8);
const LOOK_EVERY: Duration = Duration::from_millis(20);

impl Service {
    pub fn topic_arn(&self, account_id: &str, name: &str) -> String {
        format!("arn:aws:sns:{}:{account_id}:{name}", self.region)
    }

    pub(crate) async fn create_topic(&self, caller: &Caller<'_>, input: Sns<'_>) -> Result<Output> {
        let attributes = input.attributes.unwrap_or_default().0.items("Attributes")?;
        let attributes = Vec::from_iter(attributes.iter().map(|(name, value)| (&**name, &**value)));
        let mut wanted = settings::new_topic(&caller.account_id, &required("Name", input.name)?)?;
        if wanted.settings().fifo.is_some() && !attributes.iter().any(|it| it.0 == "FifoTopic") {
            return Err(invalid("Topic Name", "Only a FIFO topic's name can end in .fifo."));
        }
        let protection =
            input.data_protection_policy.as_deref().map(|it| ("DataProtectionPolicy", it));
        let set_all = |topic: &mut Queue| {
            attributes
                .iter()
                .chain(&protection)
                .try_for_each(|(name, it)| settings::set(topic, name, it))
        };
        set_all(&mut wanted)?;
        wanted.tags = check_tags(input.tags.unwrap_or_default())?;
        let arn = self.arn(&wanted);
        let absent = Target {
            asked: Asked::tags(&wanted.tags),
            ..Target::new(arn.clone(), &caller.account_id)
        };
        self.authorize(caller, caller.action, &absent)?;
        if !wanted.tags.is_empty() {
            self.authorize(caller, "TagResource", &absent)?;
        }

        for _ in 0..ATTEMPTS {
            self.backend.refresh_catalog().await?;
            let existing = self.backend.catalog().topic(&wanted.account_id, &wanted.name).cloned();
            match existing {
                Some(existing) => {
                    let mut again = Queue::clone(&existing);
                    set_all(&mut again)?;
                    again.tags.extend(wanted.tags.clone());
                    if again.tags != existing.tags {
                        return Err(invalid("Tags", "Topic already exists with different tags"));
                    } else if again != *existing {
                        let reason = "Topic already exists with different attributes";
                        return Err(invalid("Attributes", reason));
                    } else if topic_of(&existing).is_closed {
                        self.set_closed(existing, false).await?;
                    }
                }
                None if self.create(wanted.clone()).await? == Outcome::NameTaken => continue,
                None => {}
            }
            return Ok(Output::Record(json!({"TopicArn": arn})));
        }
        Err(contended())
    }

    pub(crate) async fn list_topics(&self, caller: &Caller<'_>, input: Sns<'_>) -> Result<Output> {
        let topics = self.topics_to_list(caller).await?;
        let own = topics.iter().filter(|topic| topic.account_id == caller.account_id);
        let items = own.map(|topic| (topic.name.clone(), topic));
        Ok(page("Topics", items, input.next_token, |topic| json!({"TopicArn": self.arn(topic)})))
    }

    /// What has been published reaches its queues first.
    pub(crate) async fn delete_topic(&self, caller: &Caller<'_>, input: Sns<'_>) -> Result<Output> {
        let topic = match self.topic_at(caller, &required("TopicArn", input.topic_arn)?).await {
            Err(error) if error == no_such_topic() => return Ok(Output::Nothing),
            found => found?,
        };
        if topic.settings().fifo.is_some() {
            self.set_closed(topic.clone(), true).await?;
            self.await_deliveries(&topic).await?;
        }
        self.backend
            .change_catalog(change::Kind::DeleteQueue(DeleteQueue { id: topic.id }))
            .await?;
        Ok(Output::Nothing)
    }

    pub(crate) async fn tag_topic(&self, caller: &Caller<'_>, input: Sns<'_>) -> Result<Output> {
        let tags = check_tags(required("Tags", input.tags)?)?;
        let topic = self.resource_at(caller, input.resource_arn, Asked::tags(&tags)).await?;
        self.update_queue(topic, |topic| tags::add(topic, &tags).map_err(|_| too_many_tags()))
            .await?;
        Ok(Output::Record(json!({})))
    }

    pub(crate) async fn untag_topic(&self, caller: &Caller<'_>, input: Sns<'_>) -> Result<Output> {
        let keys = tags::keys_to_remove(required("TagKeys", input.tag_keys)?)?;
        let topic = self.resource_at(caller, input.resource_arn, Asked::tags(&keys)).await?;
        let untag = |topic: &mut Queue| {
            topic.tags.retain(|key, _| !keys.contains_key(key));
            Ok(())
        };
        self.update_queue(topic, untag).await.map(|_| Output::Record(json!({})))
    }

    pub(crate) async fn list_topic_tags(
        &self,
        caller: &Caller<'_>,
        input: Sns<'_>,
    ) -> Result<Output> {
        let topic = self.resource_at(caller, input.resource_arn, Asked::default()).await?;
        let tags = topic.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value}));
        Ok(Output::Record(json!({"Tags": Value::from_iter(tags)})))
    }

    /// The topic that an ARN names, once the caller may do this to it.
    async fn topic_at(&self, caller: &Caller<'_>, arn: &str) -> Result<Arc<Queue>> {
        self.topic_given(caller, arn, Asked::default()).await
    }

    async fn resource_at(
        &self,
        caller: &Caller<'_>,
        arn: Option<Text<'_>>,
        asked: Asked<'_>,
    ) -> Result<Arc<Queue>> {
        let arn = required("ResourceArn", arn)?;
        let found = self.topic_given(caller, &arn, asked).await;
        let missing = || ErrorKind::Sns("ResourceNotFound").with("Resource does not exist");
        found.map_err(|error| if error == no_such_topic() { missing() } else { error })
    }

    /// Only a caller who would have been allowed learns that there is none.
    async fn topic_given(
        &self,
        caller: &Caller<'_>,
        arn: &str,
        asked: Asked<'_>,
    ) -> Result<Arc<Queue>> {
        let (account_id, name) =
            parse_arn(arn).ok_or_else(|| invalid("TopicArn", "It is not a topic's ARN."))?;
        let Some(topic) = self.look_up(|catalog| catalog.topic(account_id, name).cloned()).await?
        else {
            let absent =
                Target { asked, ..Target::new(self.topic_arn(account_id, name), account_id) };
            return self.authorize(caller, caller.action, &absent).and(Err(no_such_topic()));
        };
        self.authorize_asking(caller, caller.action, &topic, asked).map(|()| topic)
    }

    /// Of every account, since a subscription is listed for whoever made it.
    async fn topics_to_list(&self, caller: &Caller<'_>) -> Result<Vec<Arc<Queue>>> {
        let account_id = &caller.account_id;
        self.authorize(
            caller,
            caller.action,
            &Target::new(self.topic_arn(account_id, "*"), account_id),
        )?;
        self.backend.refresh_catalog().await?;
        Ok(self.backend.catalog().topics().cloned().collect())
    }

    async fn set_closed(&self, topic: Arc<Queue>, is_closed: bool) -> Result<()> {
        let set = |topic: &mut Queue| {
            topic_mut(topic).is_closed = is_closed;
            Ok(())
        };
        self.update_queue(topic, set).await.map(drop)
    }

    async fn await_deliveries(&self, topic: &Queue) -> Result<()> {
        let (partition, late) =
            (topic.partitions[0].id, "The topic is still delivering. Try again.");
        let wait = async {
            // Wakes it, if it has no leader.
            self.backend.count(topic).await?;
            while self
                .backend
                .readings(vec![partition], false)
                .await?
                .get(&partition)
                .is_none_or(|it| it.outgoing > 0)
            {
                sleep(LOOK_EVERY).await;
            }
            Ok(())
        };
        timeout(WAIT_FOR_DELIVERIES, wait)
            .await
            .unwrap_or_else(|_| Err(ErrorKind::ServiceUnavailable.with(late)))
    }
}

/// The code that queues share with topics fails in the terms of SQS.
pub(crate) fn in_terms_of_sns(error: Error) -> Error {
    use ErrorKind::*;

    let code = match error.kind {
        QueueDoesNotExist => return no_such_topic(),
        AccessDenied => "AuthorizationError",
        InvalidAttributeValue
        | InvalidMessageContents
        | InvalidParameterValue
        | MissingParameter
        | OverLimit => "InvalidParameter",
        BatchEntryIdsNotDistinct => "BatchEntryIdsNotDistinct",
        BatchRequestTooLong => "BatchRequestTooLong",
        EmptyBatchRequest => "EmptyBatchRequest",
        InvalidBatchEntryId => "InvalidBatchEntryId",
        TooManyEntriesInBatchRequest => "TooManyEntriesInBatchRequest",
        KmsAccessDenied => "KMSAccessDenied",
        KmsDisabled => "KMSDisabled",
        KmsInvalidState => "KMSInvalidState",
        KmsNotFound => "KMSNotFound",
        KmsOptInRequired => "KMSOptInRequired",
        KmsThrottled => "KMSThrottling",
        _ => return error,
    };
    Sns(code).with(error.message)
}

fn invalid(parameter: &str, reason: &str) -> Error {
    Error::invalid(format!("Invalid parameter: {parameter} Reason: {reason}"))
}

fn no_such_topic() -> Error {
    ErrorKind::Sns("NotFound").with("Topic does not exist")
}

fn too_many_tags() -> Error {
    let text = format!("A topic can have at most {} tags.", tags::MAX_TAGS);
    ErrorKind::Sns("TagLimitExceeded").with(text)
}

/// The account and the name.
fn parse_arn(arn: &str) -> Option<(&str, &str)> {
    let ["arn", _, "sns", _, account_id, name] = Vec::from_iter(arn.splitn(6, ':'))[..] else {
        return None;
    };
    (is_account_id(account_id) && settings::is_topic_name(name)).then_some((account_id, name))
}

fn topic_of(record: &Queue) -> &Topic {
    record.topic.as_ref().expect("it was found among the topics")
}

fn topic_mut(record: &mut Queue) -> &mut Topic {
    record.topic.get_or_insert_default()
}

fn check_tags(tags: Tags<'_>) -> Result<BTreeMap<String, String>> {
    let tags = tags.0.or_count().map_err(|_| too_many_tags())?;
    let mut checked = BTreeMap::new();
    for (key, value) in tags {
        check_tag(&key, &value)?;
        if checked.insert(key.to_string(), value.to_string()).is_some() {
            return Err(invalid("Tags", "Two of them have the same key."));
        }
    }
    Ok(checked)
}

fn check_tag(key: &str, value: &str) -> Result<()> {
    match key.starts_with("ferryq:") {
        true => Err(invalid("Tags", "Those that start with ferryq: are for queues.")),
        false => tags::check_tag(key, value),
    }
}

/// `items` come with keys that rise, and a token is the last key listed.
fn page<T>(
    name: &str,
    items: impl Iterator<Item = (String, T)>,
    token: Option<Text<'_>>,
    describe: impl Fn(&T) -> Value,
) -> Output {
    let mut rest = items.filter(|(key, _)| token.as_deref().is_none_or(|last| key.as_str() > last));
    let listed = Vec::from_iter(rest.by_ref().take(PAGE_SIZE));
    let next_token = rest.next().and(listed.last()).map(|(key, _)| key);
    let items = Value::from_iter(listed.iter().map(|(_, item)| describe(item)));
    Output::Record(json!({name: items, "NextToken": next_token}))
}
