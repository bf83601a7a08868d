//! A topic's name and attributes.

use std::collections::BTreeMap;

use ferryq_catalog::{Queue, Settings, Topic};
use serde_json::json;

use super::{invalid, topic_mut, topic_of};
use crate::access::root_arn;
use crate::input::{Sns, required};
use crate::queues::address::FIFO_SUFFIX;
use crate::queues::limits::MAX_MESSAGE_BYTES;
use crate::queues::policy::{OF_A_TOPIC, Policy};
use crate::queues::settings::{boolean, defaults};
use crate::{Caller, Output, Result, Service, forbidden_character};

const USUAL_MESSAGE_BYTES: u32 = 256 << 10;
const MAX_KEPT_BYTES: usize = 4096;
/// For false and for true.
const SCOPES: [&str; 2] = ["Topic", "MessageGroup"];
/// Kept and shown, but without effect, as are those of delivery feedback.
const KEPT: [&str; 5] =
    ["DeliveryPolicy", "DisplayName", "KmsMasterKeyId", "SignatureVersion", "TracingConfig"];
const FEEDBACK_FROM: [&str; 5] = ["Application", "Firehose", "HTTP", "Lambda", "SQS"];
const FEEDBACK: [&str; 3] =
    ["FailureFeedbackRoleArn", "SuccessFeedbackRoleArn", "SuccessFeedbackSampleRate"];

impl Service {
    pub(crate) async fn get_topic_attributes(
        &self,
        caller: &Caller<'_>,
        input: Sns<'_>,
    ) -> Result<Output> {
        let topic = self.topic_at(caller, &required("TopicArn", input.topic_arn)?).await?;
        let (arn, settings, routes) = (self.arn(&topic), topic.settings(), self.routes_of(&topic));
        let broken =
            routes.iter().filter(|route| self.queue_for(&topic, route, &route.queue).is_err());
        let mut all = vec![
            (
                "Policy",
                settings.policy.clone().unwrap_or_else(|| usual_policy(&arn, &topic.account_id)),
            ),
            ("Owner", topic.account_id.clone()),
            ("DisplayName", String::new()),
            ("SubscriptionsConfirmed", routes.len().to_string()),
            ("SubscriptionsPending", "0".into()),
            ("SubscriptionsDeleted", "0".into()),
            ("FerryqSubscriptionsBroken", broken.count().to_string()),
            ("MaximumMessageSize", settings.maximum_message_size.to_string()),
            ("TopicArn", arn),
        ];
        if let Some(fifo) = settings.fifo {
            all.extend([
                ("FifoTopic", true.to_string()),
                ("ContentBasedDeduplication", fifo.content_based_deduplication.to_string()),
                ("FifoThroughputScope", SCOPES[usize::from(fifo.deduplicate_per_group)].into()),
            ]);
        }
        let all = all.into_iter().map(|(name, value)| (name.to_owned(), value));
        Ok(Output::Entries(all.chain(topic_of(&topic).attributes.clone()).collect()))
    }

    pub(crate) async fn set_topic_attribute(
        &self,
        caller: &Caller<'_>,
        input: Sns<'_>,
    ) -> Result<Output> {
        let topic = self.topic_at(caller, &required("TopicArn", input.topic_arn)?).await?;
        let (name, value) = (
            required("AttributeName", input.attribute_name)?,
            input.attribute_value.unwrap_or_default(),
        );
        caller.note(&*name);
        self.update_queue(topic, |topic| set(topic, &name, &value)).await
    }
}

pub(super) fn is_topic_name(name: &str) -> bool {
    let stem = name.strip_suffix(FIFO_SUFFIX).unwrap_or(name);
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    !stem.is_empty() && name.len() <= 256 && stem.bytes().all(is_allowed)
}

pub(super) fn new_topic(account_id: &str, name: &str) -> Result<Queue> {
    if !is_topic_name(name) {
        let rule = "It has 1 to 256 letters, digits, hyphens or underscores, and may end in .fifo.";
        return Err(invalid("Topic Name", rule));
    }
    let settings = Settings {
        maximum_message_size: USUAL_MESSAGE_BYTES,
        ..defaults(name.ends_with(FIFO_SUFFIX))
    };
    let (account_id, name, topic) = (account_id.into(), name.into(), Some(Topic::default()));
    Ok(Queue { account_id, name, settings: Some(settings), topic, ..Queue::default() })
}

pub(super) fn set(topic: &mut Queue, name: &str, value: &str) -> Result<()> {
    let refuse = |reason: &str| invalid("Attributes", &format!("{name}: {reason}"));
    let flag = || boolean(value).ok_or_else(|| refuse("It must be true or false."));
    let settings = topic.settings.get_or_insert_default();
    match (name, &mut settings.fifo) {
        ("Policy", _) if value.is_empty() => settings.policy = None,
        ("Policy", _) => settings.policy = Some(Policy::parse(value)?.to_text(OF_A_TOPIC)?),
        ("MaximumMessageSize", _) => {
            let size = value.parse().ok().filter(|it| (1024..=MAX_MESSAGE_BYTES).contains(it));
            settings.maximum_message_size =
                size.ok_or_else(|| refuse("It must be from 1024 to 1048576."))?;
        }
        ("FifoTopic", fifo) if flag()? == fifo.is_some() => {}
        ("FifoTopic", _) => return Err(refuse("It is true exactly if the name ends in .fifo.")),
        ("ContentBasedDeduplication", Some(fifo)) => fifo.content_based_deduplication = flag()?,
        ("ContentBasedDeduplication", None) if !flag()? => {}
        ("FifoThroughputScope", Some(fifo)) if SCOPES.contains(&value) => {
            fifo.deduplicate_per_group = value == SCOPES[1]
        }
        ("FifoThroughputScope", Some(_)) => {
            return Err(refuse("It must be Topic or MessageGroup."));
        }
        ("ContentBasedDeduplication" | "FifoThroughputScope", None) => {
            return Err(refuse("It is for FIFO topics."));
        }
        ("ArchivePolicy" | "DataProtectionPolicy", _) if matches!(value, "" | "{}") => {}
        _ if !is_kept(name) => return Err(refuse("ferryq has no such attribute.")),
        _ => keep(&mut topic_mut(topic).attributes, name, value)?,
    }
    Ok(())
}

/// Stores an attribute as it is, or removes it if it is empty.
pub(super) fn keep(
    attributes: &mut BTreeMap<String, String>,
    name: &str,
    value: &str,
) -> Result<()> {
    if value.len() > MAX_KEPT_BYTES || forbidden_character(value.as_bytes()).is_some() {
        return Err(invalid(
            "Attributes",
            &format!("{name}: It is too long, or has a control character."),
        ));
    }
    _ = if value.is_empty() {
        attributes.remove(name)
    } else {
        attributes.insert(name.into(), value.into())
    };
    Ok(())
}

fn is_kept(name: &str) -> bool {
    let feedback = FEEDBACK_FROM.iter().find_map(|from| name.strip_prefix(from));
    KEPT.contains(&name) || feedback.is_some_and(|it| FEEDBACK.contains(&it))
}

/// Tools expect every topic to have one. This one changes nothing.
fn usual_policy(arn: &str, account_id: &str) -> String {
    let statement = json!({
        "Sid": "__default_statement_ID",
        "Effect": "Allow",
        "Principal": {"AWS": root_arn(account_id)},
        "Action": "SNS:*",
        "Resource": arn,
    });
    json!({"Version": "2008-10-17", "Id": "__default_policy_ID", "Statement": [statement]})
        .to_string()
}
