//! Editing a queue's settings, tags and policy. Each form carries what it showed, and only what the
//! visitor changed is sent, so a colleague's change to something else is not undone.

use std::collections::BTreeMap;

use ferryq_service::Result;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::queue::{self, is_fifo};
use crate::form::{Form, invalid, link};
use crate::routes::queue_path;
use crate::view::body::indented;
use crate::view::fields::{Field, Kind, grid, rows, table};
use crate::view::layout::Page;
use crate::view::words::name_in;
use crate::visit::{Answer, Request, ask};

/// Each is named as its attribute is.
pub(super) const COMMON: [Field; 5] = [
    Kind::Number.field(
        "VisibilityTimeout",
        "Visibility timeout",
        "Seconds, 0 to 43,200. The default is 30.",
    ),
    Kind::Number.field(
        "MessageRetentionPeriod",
        "Retention",
        "Seconds, 60 to 1,209,600. The default is four days.",
    ),
    Kind::Number.field("DelaySeconds", "Delivery delay", "Seconds, 0 to 900."),
    Kind::Number.field("ReceiveMessageWaitTimeSeconds", "Receive wait", "Seconds, 0 to 20."),
    Kind::Number.field("MaximumMessageSize", "Largest message", "Bytes, 1,024 to 1,048,576."),
];
const ENCRYPTION: [Field; 2] = [
    Kind::Text.field(
        "KmsMasterKeyId",
        "Encryption key",
        "A key's id or alias, in place of the cluster's key.",
    ),
    Kind::Flag.field("SqsManagedSseEnabled", "Encrypt with the cluster's key", ""),
];
const FIFO: [Field; 3] = [
    Kind::Choice(&[("queue", "The whole queue"), ("messageGroup", "Each group")]).field(
        "DeduplicationScope",
        "Deduplicate within",
        "",
    ),
    Kind::Choice(&[("perQueue", "Per queue"), ("perMessageGroupId", "Per group")]).field(
        "FifoThroughputLimit",
        "Throughput limit",
        "",
    ),
    Kind::Flag.field("ContentBasedDeduplication", "Deduplicate by body", ""),
];
pub(super) const DEAD_LETTERS: [Field; 2] = [
    Kind::Text.field(
        "dead-letter-queue",
        "Dead-letter queue",
        "The name of a queue of the same type.",
    ),
    Kind::Number.field(
        "max-receives",
        "Receives before dead-lettering",
        "1 to 1,000. The default is 10.",
    ),
];
const POLICIES: [Field; 2] = [
    Kind::Lines.field("Policy", "Access policy", "JSON. Leave it empty for none."),
    Kind::Lines.field(
        "RedriveAllowPolicy",
        "Redrive allow policy",
        "JSON: which queues may use this one for dead letters. Empty allows all.",
    ),
];
const TAG_COLUMNS: [(&str, &str); 2] = [("key", "Key"), ("value", "Value")];
const RETENTION: &str = "MessageRetentionPeriod";
const SHORTEN: Field =
    Kind::Flag.field("shorten", "Delete the messages that are older than the new retention", "");

/// The hidden field with the JSON of what the form first showed.
const SHOWN: &str = "shown";

type Values = BTreeMap<String, String>;

pub(super) fn redrive_policy(request: &Request<'_>, form: &Form) -> Option<String> {
    let [target, receives] = DEAD_LETTERS.map(|field| form.given(field.name));
    let policy = json!({
        "deadLetterTargetArn": request.arn_of(target?),
        "maxReceiveCount": receives.unwrap_or("10"),
    });
    Some(policy.to_string())
}

pub(crate) async fn attributes(request: &Request<'_>, name: &str) -> Result<Answer> {
    let own = [&COMMON[..], if is_fifo(name) { &FIFO } else { &[] }, &ENCRYPTION].concat();
    let load = async {
        let names = Vec::from_iter(own.iter().map(|it| it.name).chain(["RedrivePolicy"]));
        let stored = queue::attributes(request, name, &names).await?;
        let policy: Value = serde_json::from_str(stored.get("RedrivePolicy")).unwrap_or_default();
        let target = policy["deadLetterTargetArn"].as_str().map(name_in);
        let receives = policy["maxReceiveCount"].as_u64().map(|it| it.to_string());
        let mut values = values(&own, &stored);
        values.insert(DEAD_LETTERS[0].name.into(), target.unwrap_or_default().into());
        values.insert(DEAD_LETTERS[1].name.into(), receives.unwrap_or_default());
        Ok(showing(&values, values.clone()))
    };
    let seconds = |text: &str| text.trim().parse::<u64>().ok();
    let shortens = |form: &Form| {
        let before = shown(form).get(RETENTION).and_then(|it| seconds(it));
        seconds(form.get(RETENTION)).zip(before).is_some_and(|(now, before)| now < before)
    };
    let save = async {
        let form = &request.form;
        if shortens(form) && form.given(SHORTEN.name).is_none() {
            return Err(invalid(
                "A shorter retention deletes older messages for good. Tick the box to confirm.",
            ));
        }
        let mut changes = changed(&own, form);
        if !changed(&DEAD_LETTERS, form).is_empty() {
            changes
                .insert("RedrivePolicy".into(), redrive_policy(request, form).unwrap_or_default());
        }
        set_attributes(request, name, changes).await
    };
    let fields = |form: &Form| {
        html! {
            (grid(&[&COMMON[..], &DEAD_LETTERS, &own[COMMON.len()..]].concat(), form))
            @if shortens(form) { (SHORTEN.show(form)) }
        }
    };
    edit(request, (name, "settings"), load, save, fields).await
}

pub(crate) async fn policy(request: &Request<'_>, name: &str) -> Result<Answer> {
    let load = async {
        let stored = queue::attributes(request, name, &POLICIES.map(|it| it.name)).await?;
        let mut values = values(&POLICIES, &stored);
        values.values_mut().for_each(|text| *text = indented(text).unwrap_or(text.clone()));
        Ok(showing(&values, values.clone()))
    };
    let save = set_attributes(request, name, changed(&POLICIES, &request.form));
    edit(request, (name, "policy"), load, save, |form| grid(&POLICIES, form)).await
}

pub(crate) async fn tags(request: &Request<'_>, name: &str) -> Result<Answer> {
    let load = async {
        let tags = ask!(request, Tags, "ListQueueTags", {"QueueUrl": name})?;
        let pairs = tags.iter().flat_map(|(key, value)| [("key", key), ("value", value)]);
        Ok(showing(&tags, pairs.map(|(name, text)| (name.into(), text.clone()))))
    };
    let save = async {
        let before = shown(&request.form);
        let rows = rows(&request.form, TAG_COLUMNS.map(|(name, _)| name));
        let mut tags =
            Values::from_iter(rows.into_iter().map(|[key, value]| (key.into(), value.into())));
        let removed = Vec::from_iter(before.keys().filter(|key| !tags.contains_key(*key)));
        tags.retain(|key, value| before.get(key) != Some(value));
        // Setting comes first, so that a refusal of it has removed nothing.
        if !tags.is_empty() {
            request.call("TagQueue", json!({"QueueUrl": name, "Tags": tags})).await?;
        }
        if !removed.is_empty() {
            request.call("UntagQueue", json!({"QueueUrl": name, "TagKeys": removed})).await?;
        }
        Ok(())
    };
    let fields = |form: &Form| {
        html! {
            p.quiet { "Clear a key to remove its tag." }
            (table(form, TAG_COLUMNS, 1))
        }
    };
    edit(request, (name, "tags"), load, save, fields).await
}

async fn edit(
    request: &Request<'_>,
    (name, tab): (&str, &str),
    load: impl Future<Output = Result<Form>>,
    save: impl Future<Output = Result<()>>,
    fields: impl Fn(&Form) -> Markup,
) -> Result<Answer> {
    let stored = if request.is_post { None } else { Some(load.await?) };
    let form = stored.as_ref().unwrap_or(&request.form);
    let page = || {
        let content = html! {
            form.card method="post" action=(queue_path(name, tab)) {
                input type="hidden" name=(SHOWN) value=(form.get(SHOWN));
                (fields(form))
                button.primary { "Save" }
            }
        };
        Page::of_queue(name, tab, content).noting(&request.query)
    };
    let saved = async { save.await.map(|()| link(&queue_path(name, tab), &[("done", "saved")])) };
    request.form_page(saved, page).await
}

async fn set_attributes(request: &Request<'_>, name: &str, changes: Values) -> Result<()> {
    if !changes.is_empty() {
        request
            .call("SetQueueAttributes", json!({"QueueUrl": name, "Attributes": changes}))
            .await?;
    }
    Ok(())
}

fn showing(values: &Values, fields: impl IntoIterator<Item = (String, String)>) -> Form {
    fields.into_iter().chain([(SHOWN.into(), json!(values).to_string())]).collect()
}

fn shown(form: &Form) -> Values {
    serde_json::from_str(form.get(SHOWN)).unwrap_or_default()
}

fn values(fields: &[Field], form: &Form) -> Values {
    let value = |field: &Field| match field.kind {
        Kind::Flag => (form.get(field.name) == "true").to_string(),
        _ => form.get(field.name).trim().to_owned(),
    };
    fields.iter().map(|field| (field.name.to_owned(), value(field))).collect()
}

fn changed(fields: &[Field], form: &Form) -> Values {
    let (before, mut now) = (shown(form), values(fields, form));
    now.retain(|name, value| before.get(name) != Some(value));
    now
}
