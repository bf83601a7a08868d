//! One round of the SNS actions, on a topic whose subscriptions each have a filter of their own.

use anyhow::Result;
use serde_json::json;

use super::{Size, Stopwatch};
use crate::sqs::{Connection, MAX_BATCH, SNS, element, form, queue_arn};

/// Creates topics that only stand by, and gives the ARN of one more to which `queues` subscribe.
pub async fn populate(
    connection: &mut Connection,
    size: &Size,
    queues: &[String],
) -> Result<String> {
    let mut topic = String::new();
    for index in 0..size.topics {
        let create = form("CreateTopic", [("Name", &*format!("other-{index}"))]);
        topic = element(&connection.call(SNS, "CreateTopic", create).await?, "TopicArn")?;
    }
    for (index, queue) in queues.iter().enumerate() {
        let (endpoint, filter) = (queue_arn(queue), filter(index));
        let request = form("Subscribe", subscription(&topic, &endpoint, &filter));
        connection.call(SNS, "Subscribe", request).await?;
    }
    Ok(topic)
}

pub async fn manage(
    watch: &mut Stopwatch,
    size: &Size,
    round: usize,
    topic: &str,
    full: &str,
) -> Result<()> {
    let created = watch.sns("CreateTopic", &[&[("Name", &format!("round-{round}"))]]).await?;
    watch.sns("ListTopics", &[]).await?;
    watch.sns("DeleteTopic", &[&[("TopicArn", &element(&created, "TopicArn")?)]]).await?;

    let grant =
        json!({"Effect": "Allow", "Principal": "*", "Action": "sns:Publish", "Resource": "*"});
    let policy = size.policy(&grant);
    let (on_topic, on_resource) = (&[("TopicArn", topic)][..], &[("ResourceArn", topic)][..]);
    let (tags, keys) = size.tag_members();
    for (action, on, members) in [
        (
            "SetTopicAttributes",
            on_topic,
            vec![("AttributeName", "Policy"), ("AttributeValue", &policy)],
        ),
        ("GetTopicAttributes", on_topic, vec![]),
        ("TagResource", on_resource, super::borrowed(&tags)),
        ("ListTagsForResource", on_resource, vec![]),
        ("UntagResource", on_resource, super::borrowed(&keys)),
        ("ListSubscriptionsByTopic", on_topic, vec![]),
        ("ListSubscriptions", &[], vec![]),
    ] {
        watch.sns(action, &[on, &members]).await?;
    }

    let (endpoint, filter) = (queue_arn(full), filter(size.subscriptions));
    let subscribed = watch.sns("Subscribe", &[&subscription(topic, &endpoint, &filter)]).await?;
    let arn = element(&subscribed, "SubscriptionArn")?;
    let own = &[("SubscriptionArn", &*arn)][..];
    let raw = [("AttributeName", "RawMessageDelivery"), ("AttributeValue", "true")];
    watch.sns("SetSubscriptionAttributes", &[own, &raw]).await?;
    watch.sns("GetSubscriptionAttributes", &[own]).await?;
    publish(watch, size, on_topic).await?;
    watch.sns("Unsubscribe", &[own]).await.map(drop)
}

/// Only the round's own subscription wants these.
async fn publish(watch: &mut Stopwatch, size: &Size, on_topic: &[(&str, &str)]) -> Result<()> {
    // A batch may hold 256 KiB.
    let (body, kind) = ("b".repeat(size.body_bytes / MAX_BATCH), size.subscriptions.to_string());
    let message = [
        ("Message", &*body),
        ("MessageAttributes.entry.1.Name", "kind"),
        ("MessageAttributes.entry.1.Value.DataType", "String"),
        ("MessageAttributes.entry.1.Value.StringValue", &kind),
    ];
    watch.sns("Publish", &[on_topic, &message]).await?;
    let entries = super::entries("PublishBatchRequestEntries.member", [&message[..]; MAX_BATCH]);
    watch.sns("PublishBatch", &[on_topic, &super::borrowed(&entries)]).await.map(drop)
}

fn filter(kind: usize) -> String {
    json!({"kind": [kind.to_string()]}).to_string()
}

fn subscription<'a>(topic: &'a str, endpoint: &'a str, filter: &'a str) -> [(&'a str, &'a str); 5] {
    [
        ("TopicArn", topic),
        ("Protocol", "sqs"),
        ("Endpoint", endpoint),
        ("Attributes.entry.1.key", "FilterPolicy"),
        ("Attributes.entry.1.value", filter),
    ]
}
