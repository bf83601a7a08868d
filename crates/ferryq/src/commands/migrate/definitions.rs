//! Creates the source's queues here. One that exists keeps its settings, and gets only the policies
//! that it lacks, so a run that was interrupted can be repeated.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::iter::successors;

use anyhow::Context;
use ferryq_client::Error;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::commands::connection::{Session, block_on};
use crate::commands::output::{self, printable};
use crate::commands::queue::{Attributes, is_fifo};

/// Encryption is left at this cluster's default, since the source's keys are not here.
const SETTINGS: [&str; 5] = [
    "DelaySeconds",
    "MaximumMessageSize",
    "MessageRetentionPeriod",
    "ReceiveMessageWaitTimeSeconds",
    "VisibilityTimeout",
];
const FIFO_SETTINGS: [&str; 4] =
    ["FifoQueue", "ContentBasedDeduplication", "DeduplicationScope", "FifoThroughputLimit"];
/// These name queues, so they come once all exist.
const POLICIES: [&str; 3] = ["Policy", "RedrivePolicy", "RedriveAllowPolicy"];

pub(super) struct Definition {
    pub(super) name: String,
    /// At the source.
    pub(super) url: String,
    /// If not, it is the dead-letter queue of one that was, and is created but not drained.
    pub(super) was_chosen: bool,
    attributes: Attributes,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    #[serde(default)]
    queue_urls: Vec<String>,
    next_token: Option<String>,
}

/// A dead-letter queue comes after its sources, since receiving from
/// those can move messages into it.
pub(super) fn copy(
    source: &Session,
    here: &Session,
    names: &[String],
) -> anyhow::Result<Vec<Definition>> {
    let urls = match names {
        [] => list(source)?,
        _ => names
            .iter()
            .map(|name| source.url(name).with_context(|| label(name)))
            .collect::<Result<_, _>>()?,
    };
    let mut queues =
        urls.into_iter().map(|url| Definition::read(source, url)).collect::<Result<Vec<_>, _>>()?;
    let mut next = 0;
    while let Some(queue) = queues.get(next) {
        let missing =
            queue.dead_letter_queue().filter(|name| queues.iter().all(|it| it.name != *name));
        match missing.map(|name| source.url(&name)) {
            Some(Ok(url)) => {
                queues.push(Definition { was_chosen: false, ..Definition::read(source, url)? })
            }
            Some(Err(_)) => {
                output::note(&format!(
                    "{}: its dead-letter queue cannot be found, so it gets none.",
                    label(&queue.name)
                ));
                queues[next].attributes.remove("RedrivePolicy");
            }
            None => {}
        }
        next += 1;
    }
    for queue in &queues {
        queue.create(source, here).with_context(|| label(&queue.name))?;
    }
    for queue in &queues {
        queue.set_policies(here).with_context(|| label(&queue.name))?;
    }

    let targets: Attributes =
        queues.iter().filter_map(|it| Some((it.name.clone(), it.dead_letter_queue()?))).collect();
    let hops = |name: &str| {
        successors(targets.get(name), |it| targets.get(*it)).take(targets.len()).count()
    };
    queues.sort_by_cached_key(|queue| Reverse(hops(&queue.name)));
    Ok(queues)
}

fn label(name: &str) -> String {
    format!("queue {}", printable(name))
}

/// Without what it allows to anyone at all, if there is such a thing. Most other servers ignore
/// policies, and here that would open the queue to whoever can reach it.
fn closed(policy: &str) -> Option<String> {
    let mut policy: Value = serde_json::from_str(policy).ok()?;
    let listed = |it: &Value| it.as_array().cloned().unwrap_or_else(|| vec![it.clone()]);
    let is_open = |it: &Value| {
        let to_all =
            it["Principal"] == "*" || listed(&it["Principal"]["AWS"]).contains(&"*".into());
        // An operator with no keys holds always.
        let mut operators = it["Condition"].as_object().into_iter().flat_map(Map::values);
        it["Effect"] == "Allow"
            && operators.all(|keys| keys.as_object().is_some_and(Map::is_empty))
            && (to_all || it["Principal"].is_null())
    };
    let (open, rest): (Vec<_>, _) = listed(policy.get("Statement")?).into_iter().partition(is_open);
    let is_empty = rest.is_empty();
    policy["Statement"] = rest.into();
    (!open.is_empty()).then(|| if is_empty { String::new() } else { policy.to_string() })
}

fn list(source: &Session) -> anyhow::Result<Vec<String>> {
    let (mut urls, mut input) = (Vec::new(), json!({"MaxResults": 1000}));
    loop {
        let Listing { queue_urls, next_token } = source.call("ListQueues", &input)?;
        urls.extend(queue_urls);
        let Some(token) = next_token else { return Ok(urls) };
        input["NextToken"] = token.into();
    }
}

impl Definition {
    fn read(source: &Session, url: String) -> anyhow::Result<Self> {
        let name = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
        let mut attributes = source.attributes(&url, &["All"]).with_context(|| label(&name))?;
        if let Some(policy) = attributes.get_mut("Policy")
            && let Some(closed) = closed(policy)
        {
            *policy = closed;
            output::note(&format!(
                "{}: what its policy grants to everybody is left out.",
                label(&name)
            ));
        }
        Ok(Self { name, url, was_chosen: true, attributes })
    }

    fn dead_letter_queue(&self) -> Option<String> {
        let policy: Value = serde_json::from_str(self.attributes.get("RedrivePolicy")?).ok()?;
        policy["deadLetterTargetArn"].as_str()?.rsplit(':').next().map(Into::into)
    }

    fn only<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = (&'a String, &'a String)> {
        self.attributes
            .iter()
            .filter(|(name, value)| names.contains(&name.as_str()) && !value.is_empty())
    }

    fn create(&self, source: &Session, here: &Session) -> anyhow::Result<()> {
        match block_on(here.attempt::<Value>("GetQueueUrl", &json!({"QueueName": self.name}))) {
            Err(Error::Refused(refusal)) if refusal.code == "QueueDoesNotExist" => {}
            found => return found.map(drop).map_err(|error| here.explain(error)),
        }
        let names =
            [&SETTINGS[..], if is_fifo(&self.name) { &FIFO_SETTINGS } else { &[] }].concat();
        let attributes = BTreeMap::from_iter(self.only(&names));
        let mut tags = source.tags(&self.url)?;
        // Amazon keeps these for itself.
        tags.retain(|key, _| !key.starts_with("aws:"));
        here.call::<Value>(
            "CreateQueue",
            &json!({"QueueName": self.name, "Attributes": attributes, "tags": tags}),
        )?;
        if self.only(&["KmsMasterKeyId"]).next().is_some() {
            output::note(&format!(
                "{}: it is encrypted with this cluster's key, not its KMS key.",
                label(&self.name)
            ));
        }
        Ok(())
    }

    /// The source's account and region in a queue's ARN become this cluster's.
    fn set_policies(&self, here: &Session) -> anyhow::Result<()> {
        let own = here.attributes(&self.name, &[&POLICIES[..], &["QueueArn"]].concat())?;
        let start =
            |of: &Attributes| Some(of.get("QueueArn")?.strip_suffix(&self.name)?.to_owned());
        let starts = start(&self.attributes).zip(start(&own));
        let moved = |policy: &String| {
            starts.as_ref().map_or(policy.clone(), |(old, new)| policy.replace(old, new))
        };
        let lacking = self.only(&POLICIES).filter(|(name, _)| !own.contains_key(*name));
        let lacking =
            Attributes::from_iter(lacking.map(|(name, policy)| (name.clone(), moved(policy))));
        if !lacking.is_empty() {
            here.call::<Value>(
                "SetQueueAttributes",
                &json!({"QueueUrl": self.name, "Attributes": lacking}),
            )?;
        }
        Ok(())
    }
}
