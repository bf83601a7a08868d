//! One round of the SQS actions. `full` is a queue with the backlog, and all others dead-letter into it.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Size, Stopwatch};
use crate::scale::wait_for;
use crate::sqs::{ACCOUNT, Api, MAX_BATCH, queue_arn};

pub async fn manage(watch: &mut Stopwatch, size: &Size, round: usize, full: &str) -> Result<()> {
    let grant =
        json!({"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*"});
    let (attributes, tags) =
        (json!({"Policy": size.policy(&grant)}), Value::from_iter(size.tags()));
    let name = format!("round-{round}");
    let input = json!({"QueueName": name, "Attributes": attributes, "tags": tags});
    let created = watch.json(Api::SqsJson, "CreateQueue", &input).await?;
    watch.json(Api::SqsJson, "GetQueueUrl", &json!({"QueueName": name})).await?;
    watch.json(Api::SqsJson, "ListQueues", &json!({"MaxResults": 1000})).await?;

    let keys = Value::from_iter(size.tags().into_iter().map(|(key, _)| key));
    let permission = json!({"Label": name, "AWSAccountIds": [ACCOUNT], "Actions": ["SendMessage"]});
    for (action, input) in [
        ("SetQueueAttributes", json!({"Attributes": attributes})),
        ("GetQueueAttributes", json!({"AttributeNames": ["All"]})),
        ("AddPermission", permission),
        ("RemovePermission", json!({"Label": name})),
        ("TagQueue", json!({"Tags": tags})),
        ("ListQueueTags", json!({})),
        ("UntagQueue", json!({"TagKeys": keys})),
        ("ListDeadLetterSourceQueues", json!({"MaxResults": 1000})),
    ] {
        watch.sqs(action, full, input).await?;
    }
    watch.json(Api::SqsJson, "DeleteQueue", &created).await.map(drop)
}

pub async fn use_messages(watch: &mut Stopwatch, size: &Size, full: &str) -> Result<()> {
    let message = json!({"MessageBody": "b".repeat(size.body_bytes)});
    watch.sqs("SendMessage", full, message.clone()).await?;
    watch.sqs("SendMessageBatch", full, batch(vec![message; MAX_BATCH])).await?;

    let received =
        watch.sqs("ReceiveMessage", full, json!({"MaxNumberOfMessages": MAX_BATCH})).await?;
    let messages = received["Messages"].as_array().context("the backlog gave no messages")?;
    for (action, more) in [
        ("ChangeMessageVisibility", json!({"VisibilityTimeout": 60})),
        ("DeleteMessage", json!({})),
    ] {
        let mut entries = Vec::from_iter(messages.iter().map(|message| {
            let mut entry = more.clone();
            entry["ReceiptHandle"] = message["ReceiptHandle"].clone();
            entry
        }));
        watch.sqs(action, full, entries.remove(0)).await?;
        watch.sqs(&format!("{action}Batch"), full, batch(entries)).await?;
    }
    Ok(())
}

pub async fn move_messages(watch: &mut Stopwatch, full: &str, to: &str) -> Result<()> {
    let start = json!({"SourceArn": queue_arn(full), "DestinationArn": queue_arn(to), "MaxNumberOfMessagesPerSecond": 1});
    let task = watch.json(Api::SqsJson, "StartMessageMoveTask", &start).await?;
    watch.json(Api::SqsJson, "CancelMessageMoveTask", &task).await?;
    let list = json!({"SourceArn": queue_arn(full)});
    wait_for("a move task to be cancelled", async || {
        let tasks = watch.json(Api::SqsJson, "ListMessageMoveTasks", &list).await?;
        Ok(tasks["Results"][0]["Status"] == "CANCELLED")
    })
    .await
}

fn batch(mut entries: Vec<Value>) -> Value {
    for (index, entry) in entries.iter_mut().enumerate() {
        entry["Id"] = index.to_string().into();
    }
    json!({"Entries": entries})
}
