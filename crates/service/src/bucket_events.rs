//! Takes the webhook notifications of an S3-compatible store, and passes them on as Amazon's events.

use std::sync::Arc;

use ferryq_catalog::{Catalog, Queue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::access::{Neighbour, Target};
use crate::input::{Publish, RawText, SendMessage, Text};
use crate::{Api, Caller, Error, ErrorKind, Result, Service, Visitor};

const MAX_BYTES: usize = 1 << 20;
const MAX_RECORDS: usize = 100;
const MAX_NAME_BYTES: usize = 256;
/// As in a form, but for the slash. A space then becomes a plus.
const ENCODED_IN_KEYS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b' ');

/// By name, in the account of the key.
#[derive(Clone, Copy)]
pub enum EventTarget<'a> {
    Queue(&'a str),
    Topic(&'a str),
}

impl Service {
    /// Returns once each record is stored as a message.
    pub async fn take_bucket_events(
        &self,
        visitor: &Visitor,
        target: EventTarget<'_>,
        body: &[u8],
    ) -> Result<()> {
        self.check_not_restoring()?;
        let mut caller = self.caller_for(visitor).await?;
        let to = self.event_target(&mut caller, target).await?;
        let records = records(body)?;
        let mut events = Vec::new();
        for record in &records {
            let (bucket_arn, event) = in_amazons_form(record, &self.region)?;
            self.authorize_bucket(&mut caller, &bucket_arn, &to)?;
            events.push(RawText(event.to_string().into_bytes().into()));
        }
        if to.settings().fifo.is_some() && !events.is_empty() {
            return Err(Error::invalid(
                "As at Amazon, bucket events cannot go to a FIFO queue or topic.",
            ));
        }
        if events.is_empty() {
            Ok(())
        } else if to.is_topic() {
            let subject = Some(Text("Amazon S3 Notification".into()));
            let publish =
                |it| Publish { message: Some(it), subject: subject.clone(), ..Publish::default() };
            let results =
                self.publish_to(&caller, to, events.into_iter().map(publish).collect()).await?;
            results.into_iter().try_for_each(|result| result.map(drop))
        } else {
            let packer = self.packer(&caller, &to, "The event is too long.").await?;
            let sized = |event: RawText<'static>| {
                let bytes = event.0.len();
                (SendMessage { message_body: Some(event), ..SendMessage::default() }, bytes)
            };
            self.pack_and_store(&packer, &to, events.into_iter().map(sized).collect()).await
        }
    }

    async fn event_target(
        &self,
        caller: &mut Caller<'_>,
        target: EventTarget<'_>,
    ) -> Result<Arc<Queue>> {
        type Find = for<'a> fn(&'a Catalog, &str, &str) -> Option<&'a Arc<Queue>>;
        let account_id = caller.account_id.clone();
        let (name, find, arn, permission): (_, Find, _, _) = match target {
            EventTarget::Queue(name) => {
                (name, Catalog::queue, self.arn_of(&account_id, name), (Api::Sqs, "SendMessage"))
            }
            EventTarget::Topic(name) => {
                (name, Catalog::topic, self.topic_arn(&account_id, name), (Api::Sns, "Publish"))
            }
        };
        (caller.api, caller.action) = permission;
        let missing = || ErrorKind::ResourceNotFound.with("That queue or topic does not exist.");
        if name.len() > MAX_NAME_BYTES {
            return Err(missing());
        }
        match self.look_up(|catalog| find(catalog, &account_id, name).cloned()).await? {
            Some(found) => Ok(found),
            None => self
                .authorize(caller, caller.action, &Target::new(arn, &account_id))
                .and(Err(missing())),
        }
    }

    /// The store only claims to be that bucket, so a policy's grant to S3 counts only for a key that
    /// may speak for it.
    fn authorize_bucket(&self, caller: &mut Caller<'_>, arn: &str, to: &Arc<Queue>) -> Result<()> {
        match self
            .admits(to, Neighbour { service: "s3.amazonaws.com", arn, account_id: &to.account_id })
        {
            Some(false) => Err(ErrorKind::AccessDenied
                .with(format!("The policy of {} denies s3.amazonaws.com for {arn}.", to.name))),
            Some(true) if self.may_speak_for_bucket(caller, arn) && !self.denies(caller, to) => {
                Ok(())
            }
            _ => self.authorize_on(caller, caller.action, to),
        }
    }
}

/// An empty body is how some stores check that the endpoint answers.
fn records(body: &[u8]) -> Result<Vec<Value>> {
    let refuse = || {
        Error::invalid(format!(
            "The body must be JSON of at most 1 MiB, with at most {MAX_RECORDS} Records."
        ))
    };
    if body.is_empty() {
        return Ok(Vec::new());
    }
    let parsed = (body.len() <= MAX_BYTES).then(|| serde_json::from_slice::<Value>(body).ok());
    match parsed.flatten().as_mut().and_then(|it| it.get_mut("Records")).map(Value::take) {
        Some(Value::Array(records)) if records.len() <= MAX_RECORDS => Ok(records),
        _ => Err(refuse()),
    }
}

/// With the ARN of its bucket.
fn in_amazons_form(record: &Value, region: &str) -> Result<(String, Value)> {
    let (s3, text) = (&record["s3"], |value: &'_ Value| {
        value.as_str().filter(|it| !it.is_empty()).map(str::to_owned)
    });
    let is_name = |it: &String| {
        it.len() <= MAX_NAME_BYTES
            && it.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
    };
    let (bucket, event) =
        text(&s3["bucket"]["name"]).filter(is_name).zip(text(&record["eventName"])).ok_or_else(
            || Error::invalid("Each record needs an eventName and a valid s3.bucket.name."),
        )?;
    let key = text(&s3["object"]["key"]).unwrap_or_default();
    let key = match record["eventSource"].as_str() {
        // Ceph sends the key as it is. MinIO encodes it as Amazon does, and its slashes too.
        Some("ceph:s3") => utf8_percent_encode(&key, ENCODED_IN_KEYS).to_string().replace(' ', "+"),
        _ => key.replace("%2F", "/"),
    };
    let mut object = json!({"key": key});
    for name in ["size", "eTag", "versionId", "sequencer"] {
        if let Some(value) = s3["object"].get(name).filter(|it| *it != "") {
            object[name] = value.clone();
        }
    }
    // MinIO leaves out the size of an empty object.
    if event.contains("ObjectCreated") && object.get("size").is_none() {
        object["size"] = 0.into();
    }
    let arn = format!("arn:aws:s3:::{bucket}");
    let response = |name: &str| text(&record["responseElements"][name]).unwrap_or_default();
    let record = json!({
        "eventVersion": "2.1",
        "eventSource": "aws:s3",
        "awsRegion": text(&record["awsRegion"]).unwrap_or(region.to_owned()),
        "eventTime": record["eventTime"],
        "eventName": event.trim_start_matches("s3:"),
        "userIdentity": {"principalId": record["userIdentity"]["principalId"]},
        "requestParameters": {"sourceIPAddress": record["requestParameters"]["sourceIPAddress"]},
        "responseElements": {"x-amz-request-id": response("x-amz-request-id"), "x-amz-id-2": response("x-amz-id-2")},
        "s3": {
            "s3SchemaVersion": "1.0",
            "configurationId": s3["configurationId"],
            "bucket": {"name": bucket, "ownerIdentity": s3["bucket"]["ownerIdentity"], "arn": arn},
            "object": object,
        },
    });
    Ok((arn, json!({"Records": [record]})))
}
