//! From messages to Lambda's event, and from the function's answer to which of them are done.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, ensure};
use bytes::Bytes;
use ferryq_filter::{Filter, Terms};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::function::Function;
use super::source::Source;
use crate::commands::messages::{Attribute, Message};
use crate::commands::output::{counted, note};

/// Lambda's limit. A batch that is larger becomes several events, one after another.
pub(super) const MAX_EVENT_BYTES: usize = 6_000_000;

pub(super) struct Events<'a> {
    pub(super) source: &'a Source<'a>,
    pub(super) filters: Vec<Filter>,
    /// An answer must be one that could list failures.
    pub(super) is_strict: bool,
    pub(super) is_fifo: bool,
}

impl Events<'_> {
    /// Gives the messages that are done, and those that must come again.
    pub(super) async fn handle<'m>(
        &self,
        batch: &'m [Message],
        function: &mut Function<'_>,
    ) -> (Vec<&'m Message>, Vec<&'m Message>) {
        let mut records = batch.iter().filter_map(|it| Some((it, self.record(it)?))).peekable();
        let mut failed = HashSet::new();
        while records.peek().is_some() {
            let (mut event, mut ids) = (String::from(r#"{"Records":["#), HashSet::new());
            while let Some((message, record)) = records
                .next_if(|(_, it)| ids.is_empty() || event.len() + it.len() < MAX_EVENT_BYTES)
            {
                event.extend([if ids.is_empty() { "" } else { "," }, &record]);
                ids.insert(id_of(message));
            }
            if self.is_fifo && !failed.is_empty() {
                failed.extend(ids);
                continue;
            }
            let answer = function.invoke(Bytes::from(event + "]}")).await;
            match answer.and_then(|answer| failures(&answer, &ids, self.is_strict)) {
                Ok(listed) if listed.is_empty() => {}
                Ok(listed) => {
                    note(&format!(
                        "The function reports {} as failed.",
                        counted(listed.len() as u64, "message")
                    ));
                    failed.extend(listed);
                }
                Err(error) => {
                    note(&format!(
                        "The function failed on {}: {error:#}",
                        counted(ids.len() as u64, "message")
                    ));
                    failed.extend(ids);
                }
            }
        }
        // Whatever follows a failure in its FIFO group must come again after it.
        let mut is_stuck = HashMap::new();
        batch.iter().partition(|message| {
            let group = message.attribute("MessageGroupId").filter(|_| self.is_fifo);
            let has_failed = failed.contains(id_of(message));
            let stuck = group.map(|group| {
                *is_stuck.entry(group).and_modify(|it| *it |= has_failed).or_insert(has_failed)
            });
            !stuck.unwrap_or(has_failed)
        })
    }

    /// `None` if no filter wants it.
    fn record(&self, message: &Message) -> Option<String> {
        let attribute = |(name, it): (&String, &Attribute)| {
            let mut value =
                json!({"stringListValues": [], "binaryListValues": [], "dataType": it.data_type});
            let (member, text) = it
                .binary_value
                .as_ref()
                .map_or(("stringValue", it.string_value.as_ref()), |it| ("binaryValue", Some(it)));
            value[member] = json!(text);
            (name.clone(), value)
        };
        let mut record = json!({
            "messageId": message.message_id,
            "receiptHandle": message.receipt_handle,
            "body": message.body,
            "attributes": message.attributes,
            "messageAttributes": Map::from_iter(message.message_attributes.iter().map(attribute)),
            "md5OfBody": message.body_md5,
            "eventSource": "aws:sqs",
            "eventSourceARN": self.source.arn,
            "awsRegion": self.source.region(),
        });
        if let Some(digest) = &message.attributes_md5 {
            record["md5OfMessageAttributes"] = json!(digest);
        }
        let text = record.to_string();
        if self.filters.is_empty() {
            return Some(text);
        }
        match serde_json::from_str(&message.body) {
            Ok(body @ (Value::Object(_) | Value::Array(_))) => record["body"] = body,
            // It is JSON that no filter can judge, such as 1e999, and must not be deleted for that.
            Err(_) if serde_json::from_str::<IgnoredAny>(&message.body).is_ok() => {
                return Some(text);
            }
            _ => {}
        }
        self.filters.iter().any(|it| it.matches(&record, &Terms::of_lambda())).then_some(text)
    }
}

fn id_of(message: &Message) -> &str {
    message.message_id.as_deref().unwrap_or_default()
}

/// Those of `ids` that the answer lists as failed. An error fails them all.
fn failures<'m>(
    answer: &[u8],
    ids: &HashSet<&'m str>,
    is_strict: bool,
) -> anyhow::Result<Vec<&'m str>> {
    let answer = match serde_json::from_slice(answer) {
        Ok(answer @ (Value::Object(_) | Value::Null)) => answer,
        _ => {
            // Such as Python's NaN, or an answer that was encoded twice.
            let lists_failures = String::from_utf8_lossy(answer).contains("batchItemFailures");
            ensure!(
                !lists_failures && (!is_strict || answer.is_empty()),
                "its answer is neither a JSON object nor null"
            );
            Value::Null
        }
    };
    let listed = match &answer["batchItemFailures"] {
        Value::Null => return Ok(Vec::new()),
        listed => listed.as_array().context("its batchItemFailures is not a list")?,
    };
    let known = |item: &Value| ids.get(item["itemIdentifier"].as_str()?).copied();
    listed
        .iter()
        .map(known)
        .collect::<Option<_>>()
        .context("an itemIdentifier is not one of the batch")
}
