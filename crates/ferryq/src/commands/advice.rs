//! What to do about a call that failed.

use ferryq_client::{Error, Refusal};
use http::StatusCode;

const OUTCOME_UNKNOWN: &str =
    "A change may or may not have been made. Check the node's /readyz, and look before you retry.";

pub(super) fn advice(error: &Error, is_signed: bool) -> Option<&'static str> {
    Some(match error {
        Error::UnsendableCredentials => "Check the access key id and the session token.",
        Error::Connect(_) => {
            "Start a node with `ferryq serve`, or name one with --endpoint or AWS_ENDPOINT_URL."
        }
        // What `openssl req -x509` makes unless told otherwise. rustls has no variant for it.
        Error::Tls(cause) if cause.to_string().contains("CaUsedAsEndEntity") => {
            "The node's certificate is marked as an authority's. Make it again with \
             `-addext basicConstraints=critical,CA:FALSE`."
        }
        Error::Tls(_) => {
            "Check that the node serves HTTPS under this name. For a private certificate \
             authority, name its PEM file in AWS_CA_BUNDLE."
        }
        Error::Broken(_) => {
            "Check whether the endpoint needs https://. If it is right, a change may have been \
             made: look before you retry."
        }
        Error::TimedOut(_) => OUTCOME_UNKNOWN,
        Error::TooLong(_) | Error::Unexpected(_) => {
            "Check that the endpoint is the API port of a ferryq node, and whether it needs https://."
        }
        Error::Refused(refusal) => return advice_on_refusal(refusal, is_signed),
    })
}

fn advice_on_refusal(refusal: &Refusal, is_signed: bool) -> Option<&'static str> {
    Some(match (refusal.status, refusal.code.as_str()) {
        (StatusCode::FORBIDDEN, _) if !is_signed => {
            "No credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use \
             --profile."
        }
        (_, "AccessDeniedException") => {
            "Use the first account's root key, or that of a user to whom it has granted this."
        }
        (_, "ExpiredToken" | "ExpiredTokenException") => "Assume the role again.",
        (_, "UnknownOperationException") => "Check that the endpoint is a ferryq of this version.",
        (status, _) if status.is_server_error() => OUTCOME_UNKNOWN,
        _ => return None,
    })
}

pub(super) fn advice_on_queues(error: &Error, is_signed: bool) -> Option<&'static str> {
    let Error::Refused(Refusal { code, message, .. }) = error else {
        return advice(error, is_signed);
    };
    Some(match code.as_str() {
        "QueueDoesNotExist" | "InvalidAddress" => {
            "`ferryq queue list` shows the queues, and `ferryq queue create` makes one."
        }
        "AccessDeniedException" if is_signed => "Use a key whose policies allow that action.",
        "PurgeQueueInProgress" | "QueueDeletedRecently" => "Try again in a minute.",
        "QueueNameExists" => "`ferryq queue show` shows its settings.",
        _ if message.contains("MessageGroupId.") => "A FIFO queue needs --group.",
        _ if message.contains("ContentBasedDeduplication enabled") => "Give --deduplication-id.",
        _ if message.contains("already a task running") => {
            "Follow it with `ferryq redrive --watch`, or end it with --cancel."
        }
        _ if message.contains("must be configured as a Dead Letter Queue") => {
            "To move messages of another queue, name them with --position, and give --to."
        }
        _ => return advice(error, is_signed),
    })
}
