//! The queue attributes that can be set: their names, ranges and defaults, and their text.

use std::ops::RangeInclusive;

use ferryq_catalog::{Fifo, Settings};

use super::limits::{DELAY_SECONDS, MAX_MESSAGE_BYTES, VISIBILITY_SECONDS, WAIT_SECONDS};
use super::policy::{OF_A_QUEUE, Policy};
use super::redrive::{self, AllowPolicy};
use crate::input::Text;
use crate::{Error, ErrorKind, Result, forbidden_character};

const MAX_KEY_ID_BYTES: usize = 2048;

/// The texts of a two-valued attribute, for false and for true.
const SCOPES: [&str; 2] = ["queue", "messageGroup"];
const THROUGHPUT_LIMITS: [&str; 2] = ["perQueue", "perMessageGroupId"];

pub(super) type Attributes<'a> = [(Text<'a>, Text<'a>)];

pub(crate) fn defaults(is_fifo: bool) -> Settings {
    Settings {
        delay_seconds: 0,
        maximum_message_size: MAX_MESSAGE_BYTES,
        retention_seconds: 4 * 24 * 60 * 60,
        receive_wait_seconds: 0,
        visibility_seconds: 30,
        policy: None,
        sqs_managed_sse: true,
        kms_key_id: None,
        kms_key_reuse_seconds: 300,
        fifo: is_fifo.then(Fifo::default),
        redrive_policy: None,
        redrive_allow_policy: None,
    }
}

/// Every attribute that can be set on this type of queue, with its value if it has one.
pub(super) fn texts(settings: &Settings) -> Vec<(&'static str, Option<String>)> {
    let number = |number: u32| Some(number.to_string());
    let mut texts = vec![
        ("VisibilityTimeout", number(settings.visibility_seconds)),
        ("MaximumMessageSize", number(settings.maximum_message_size)),
        ("MessageRetentionPeriod", number(settings.retention_seconds)),
        ("DelaySeconds", number(settings.delay_seconds)),
        ("ReceiveMessageWaitTimeSeconds", number(settings.receive_wait_seconds)),
        ("Policy", settings.policy.clone()),
        (redrive::POLICY, settings.redrive_policy.as_ref().map(redrive::policy_text)),
        (redrive::ALLOW_POLICY, settings.redrive_allow_policy.clone()),
        ("SqsManagedSseEnabled", Some(settings.sqs_managed_sse.to_string())),
        ("KmsMasterKeyId", settings.kms_key_id.clone()),
        ("KmsDataKeyReusePeriodSeconds", number(settings.kms_key_reuse_seconds)),
    ];
    if let Some(fifo) = settings.fifo {
        let either = |texts: [&str; 2], flag| Some(texts[usize::from(flag)].to_owned());
        texts.extend([
            ("FifoQueue", Some(true.to_string())),
            ("ContentBasedDeduplication", Some(fifo.content_based_deduplication.to_string())),
            ("DeduplicationScope", either(SCOPES, fifo.deduplicate_per_group)),
            ("FifoThroughputLimit", either(THROUGHPUT_LIMITS, fifo.throughput_per_group)),
        ]);
    }
    texts
}

/// Whether an attribute is left out of answers although it has a value.
pub(super) fn is_hidden(name: &str, settings: &Settings) -> bool {
    name == "KmsDataKeyReusePeriodSeconds" && settings.kms_key_id.is_none()
}

pub(super) fn with_attributes(
    mut settings: Settings,
    attributes: &Attributes<'_>,
) -> Result<Settings> {
    for (name, value) in attributes {
        set(&mut settings, name, value)?;
    }
    if settings.kms_key_id.is_some() {
        if is_true(attributes, "SqsManagedSseEnabled") {
            return Err(ErrorKind::InvalidAttributeName.with(
                "You can use one type of server-side encryption (SSE) at one time. \
                 You can either enable KMS SSE or SQS SSE.",
            ));
        }
        settings.sqs_managed_sse = false;
    }
    Ok(settings)
}

/// Not part of `with_attributes`, as creating an existing queue may name the limit but no scope.
pub(super) fn check_throughput_limit(settings: &Settings) -> Result<()> {
    if settings.fifo.is_some_and(|fifo| fifo.throughput_per_group && !fifo.deduplicate_per_group) {
        let reason = "perMessageGroupId needs DeduplicationScope set to messageGroup.";
        return Err(invalid_because("FifoThroughputLimit", reason));
    }
    Ok(())
}

/// Compares the attributes that a request to create a queue names, and no others.
pub(super) fn check_same(
    attributes: &Attributes<'_>,
    wanted: &Settings,
    existing: &Settings,
) -> Result<()> {
    let policy = |settings: &Settings| settings.policy.as_deref().map(Policy::parse);
    for ((name, one), (_, other)) in texts(wanted).into_iter().zip(texts(existing)) {
        let differs = one != other && (name != "Policy" || policy(wanted) != policy(existing));
        if differs && attributes.iter().any(|(named, _)| **named == *name) {
            return Err(ErrorKind::QueueNameExists.with(format!(
                "A queue already exists with the same name and a different value for attribute \
                 {name}"
            )));
        }
    }
    Ok(())
}

pub(super) fn asks_for_fifo(attributes: &Attributes<'_>) -> bool {
    is_true(attributes, "FifoQueue")
}

pub(super) fn unknown_attribute(name: &str) -> Error {
    ErrorKind::InvalidAttributeName.with(format!("Unknown Attribute {name}."))
}

pub(super) fn invalid_attribute(name: &str) -> Error {
    ErrorKind::InvalidAttributeValue.with(format!("Invalid value for the parameter {name}."))
}

fn invalid_because(name: &str, reason: &str) -> Error {
    let Error { kind, message } = invalid_attribute(name);
    kind.with(format!("{message} Reason: {reason}"))
}

fn set(settings: &mut Settings, name: &str, value: &str) -> Result<()> {
    let invalid = || invalid_attribute(name);
    let number = |range: RangeInclusive<u32>| {
        value.parse().ok().filter(|number| range.contains(number)).ok_or_else(invalid)
    };
    match name {
        "VisibilityTimeout" => settings.visibility_seconds = number(VISIBILITY_SECONDS)?,
        "MaximumMessageSize" => settings.maximum_message_size = number(1024..=MAX_MESSAGE_BYTES)?,
        "MessageRetentionPeriod" => settings.retention_seconds = number(60..=1_209_600)?,
        "DelaySeconds" => settings.delay_seconds = number(DELAY_SECONDS)?,
        "ReceiveMessageWaitTimeSeconds" => settings.receive_wait_seconds = number(WAIT_SECONDS)?,
        "Policy" if value.is_empty() => settings.policy = None,
        "Policy" => settings.policy = Some(Policy::parse(value)?.to_text(OF_A_QUEUE)?),
        redrive::POLICY if value.is_empty() => settings.redrive_policy = None,
        redrive::POLICY => settings.redrive_policy = Some(redrive::parse_policy(value)?),
        redrive::ALLOW_POLICY if value.is_empty() => settings.redrive_allow_policy = None,
        redrive::ALLOW_POLICY => {
            settings.redrive_allow_policy = Some(AllowPolicy::parse(value)?.to_text());
        }
        "SqsManagedSseEnabled" => settings.sqs_managed_sse = boolean(value).ok_or_else(invalid)?,
        "KmsMasterKeyId" if value.is_empty() => settings.kms_key_id = None,
        "KmsMasterKeyId" => {
            if value.len() > MAX_KEY_ID_BYTES || forbidden_character(value.as_bytes()).is_some() {
                return Err(invalid());
            }
            settings.kms_key_id = Some(value.to_owned());
        }
        "KmsDataKeyReusePeriodSeconds" => settings.kms_key_reuse_seconds = number(60..=86_400)?,
        _ => set_fifo(settings.fifo.as_mut(), name, value)?,
    }
    Ok(())
}

fn set_fifo(fifo: Option<&mut Fifo>, name: &str, value: &str) -> Result<()> {
    let invalid = || invalid_attribute(name);
    let either =
        |texts: [&str; 2]| texts.contains(&value).then(|| value == texts[1]).ok_or_else(invalid);
    match (name, fifo) {
        ("FifoQueue", Some(_)) => {
            if !boolean(value).ok_or_else(invalid)? {
                return Err(invalid_because(name, "Modifying queue type is not supported."));
            }
        }
        ("ContentBasedDeduplication", Some(fifo)) => {
            fifo.content_based_deduplication = boolean(value).ok_or_else(invalid)?;
        }
        ("DeduplicationScope", Some(fifo)) => fifo.deduplicate_per_group = either(SCOPES)?,
        ("FifoThroughputLimit", Some(fifo)) => {
            fifo.throughput_per_group = either(THROUGHPUT_LIMITS)?
        }
        ("DeduplicationScope" | "FifoThroughputLimit", None) => {
            let message = format!("You can specify the {name} only when FifoQueue is set to true.");
            return Err(ErrorKind::InvalidAttributeName.with(message));
        }
        _ => return Err(unknown_attribute(name)),
    }
    Ok(())
}

fn is_true(attributes: &Attributes<'_>, name: &str) -> bool {
    attributes.iter().any(|(named, value)| **named == *name && boolean(value) == Some(true))
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attributes<'a>(pairs: &[(&'a str, &'a str)]) -> Vec<(Text<'a>, Text<'a>)> {
        pairs.iter().map(|&(name, value)| (Text(name.into()), Text(value.into()))).collect()
    }

    fn created_with(pairs: &[(&str, &str)]) -> Settings {
        with_attributes(defaults(true), &attributes(pairs)).unwrap()
    }

    #[test]
    fn every_attribute_that_is_shown_can_be_set_to_what_was_shown() {
        let policy = r#"{"Statement": {"Sid": "a b", "Effect": "Deny"}, "Id": "1"}"#;
        let redrive =
            r#"{"maxReceiveCount": "2", "deadLetterTargetArn": "arn:aws:sqs:r:000000000000:q"}"#;
        let settings = created_with(&[
            ("VisibilityTimeout", "1"),
            ("MaximumMessageSize", "2000"),
            ("MessageRetentionPeriod", "3000"),
            ("DelaySeconds", "4"),
            ("ReceiveMessageWaitTimeSeconds", "5"),
            ("KmsMasterKeyId", "alias/key"),
            ("KmsDataKeyReusePeriodSeconds", "600"),
            ("Policy", policy),
            ("ContentBasedDeduplication", "true"),
            ("DeduplicationScope", "messageGroup"),
            ("RedrivePolicy", redrive),
            ("RedriveAllowPolicy", r#"{"redrivePermission": "denyAll"}"#),
        ]);
        let compact = r#"{"Statement":{"Sid":"a b","Effect":"Deny"},"Id":"1"}"#;
        assert_eq!(settings.policy.as_deref(), Some(compact));
        let shown = texts(&settings);
        let shown = shown.iter().map(|(name, value)| (*name, value.as_deref().unwrap_or("")));
        assert_eq!(created_with(&shown.collect::<Vec<_>>()), settings);
    }

    #[test]
    fn a_kms_key_excludes_managed_encryption_until_it_is_cleared() {
        let keyed = created_with(&[("KmsMasterKeyId", "alias/key")]);
        let change = |pairs| with_attributes(keyed.clone(), &attributes(pairs));
        let error = change(&[("SqsManagedSseEnabled", "true")]).unwrap_err();
        assert_eq!(error.kind, ErrorKind::InvalidAttributeName);
        assert!(!change(&[("KmsMasterKeyId", "")]).unwrap().sqs_managed_sse);
        assert_eq!(
            change(&[("SqsManagedSseEnabled", "True"), ("KmsMasterKeyId", "")]),
            Ok(defaults(true))
        );
    }

    #[test]
    fn creating_again_compares_the_meaning_of_the_named_attributes() {
        let policy = ("Policy", r#"{"Id":"1","Statement":[]}"#);
        let existing = created_with(&[("DelaySeconds", "5"), ("VisibilityTimeout", "9"), policy]);
        let again = |pairs| check_same(&attributes(pairs), &created_with(pairs), &existing);
        assert_eq!(again(&[("DelaySeconds", "05")]), Ok(()));
        assert_eq!(again(&[("Policy", r#"{"Statement": [], "Id": "1"}"#)]), Ok(()));
        assert!(again(&[("DelaySeconds", "0")]).unwrap_err().message.ends_with(" DelaySeconds"));
        assert!(again(&[("Policy", "")]).unwrap_err().message.ends_with(" Policy"));
    }
}
