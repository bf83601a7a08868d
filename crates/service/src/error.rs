//! Why a request was refused. Applications match on the texts, so they are Amazon's exactly.

use std::fmt::Display;

use ferryq_auth::Refusal;

use crate::Fault;

/// Messages echo input, which may be megabytes long.
const LONGEST_MESSAGE: usize = 4096;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

/// Each has its own codes and status on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    AccessDenied,
    BatchEntryIdsNotDistinct,
    BatchRequestTooLong,
    DeleteConflict,
    EmptyBatchRequest,
    EntityAlreadyExists,
    ExpiredToken,
    IncompleteSignature,
    InternalFailure,
    InvalidAction,
    InvalidAddress,
    InvalidAttributeName,
    InvalidAttributeValue,
    InvalidBatchEntryId,
    InvalidClientTokenId,
    InvalidInput,
    InvalidMessageContents,
    InvalidParameterValue,
    KmsAccessDenied,
    KmsDisabled,
    KmsInvalidKeyUsage,
    KmsInvalidState,
    KmsNotFound,
    KmsOptInRequired,
    KmsThrottled,
    LimitExceeded,
    MalformedInput,
    MalformedPolicyDocument,
    MissingAuthenticationToken,
    MissingParameter,
    NoSuchEntity,
    OverLimit,
    PurgeQueueInProgress,
    QueueDeletedRecently,
    QueueDoesNotExist,
    QueueNameExists,
    ReceiptHandleIsInvalid,
    RequestTimeout,
    RequestTooLarge,
    ResourceNotFound,
    ServiceUnavailable,
    SignatureDoesNotMatch,
    /// With its code.
    Sns(&'static str),
    TooManyEntriesInBatchRequest,
    Validation,
}

impl ErrorKind {
    pub fn with(self, message: impl Into<String>) -> Error {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Error { kind: self, message }
    }
}

impl Error {
    pub fn missing(parameter: &str) -> Self {
        let message = format!("The request must contain the parameter {parameter}.");
        ErrorKind::MissingParameter.with(message)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        ErrorKind::InvalidParameterValue.with(message)
    }

    pub(crate) fn invalid_value(parameter: &str, value: impl Display, reason: &str) -> Self {
        let subject = format!("Value {value} for parameter {parameter}");
        Self::invalid(format!("{subject} is invalid. Reason: {reason}"))
    }

    /// For the few errors that do not echo the value.
    pub(crate) fn invalid_parameter(parameter: &str, reason: &str) -> Self {
        Self::invalid(format!("Value for parameter {parameter} is invalid. Reason: {reason}"))
    }

    pub fn unsigned() -> Self {
        ErrorKind::MissingAuthenticationToken.with("Request is missing Authentication Token")
    }

    pub(crate) fn no_such_queue() -> Self {
        ErrorKind::QueueDoesNotExist.with("The specified queue does not exist.")
    }

    /// For an answer that the backend should never give.
    pub(crate) fn unexpected(answer: impl std::fmt::Debug) -> Self {
        ErrorKind::InternalFailure.with(format!("The cluster answered unexpectedly: {answer:?}."))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unavailable(text) => ErrorKind::ServiceUnavailable.with(text),
            Fault::QueueDeleted => Self::no_such_queue(),
            Fault::TooManyInFlight => ErrorKind::OverLimit
                .with("The queue has reached its limit of messages in flight. Delete some first."),
            // One action meets each of these, and has what its error must name.
            Fault::PurgeInProgress | Fault::AttemptNotRepeatable => Self::unexpected(fault),
        }
    }
}

/// These two are how the APIs other than SQS and SNS say it.
pub(crate) fn validation(message: impl Into<String>) -> Error {
    ErrorKind::Validation.with(message)
}

pub(crate) fn over_quota(quota: &str, limit: usize) -> Error {
    ErrorKind::LimitExceeded.with(format!("Cannot exceed quota for {quota}: {limit}"))
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal {
            Refusal::Incomplete(_) => ErrorKind::IncompleteSignature,
            _ => ErrorKind::SignatureDoesNotMatch,
        };
        kind.with(refusal.to_string())
    }
}
