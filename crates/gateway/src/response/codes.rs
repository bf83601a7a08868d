//! What each error is called in each protocol, and its status. SDKs choose their exception class
//! by the one name, and whether to retry by the other.

use ferryq_service::ErrorKind;
use http::StatusCode;

const SQS: &str = "com.amazonaws.sqs";
const COMMON: &str = "com.amazon.coral.service";

pub(super) struct Codes {
    pub(super) status: StatusCode,
    /// With `shape`, the `__type` of a JSON error.
    pub(super) namespace: &'static str,
    pub(super) shape: &'static str,
    /// In XML, in `x-amzn-query-error` and in a batch's failed entries.
    pub(super) query: &'static str,
}

/// An error that SQS defines, whose Query code carries the service's old prefix.
macro_rules! prefixed {
    ($status:literal, $shape:literal) => {
        prefixed!($status, $shape, $shape)
    };
    ($status:literal, $shape:literal, $code:literal) => {
        ($status, SQS, $shape, concat!("AWS.SimpleQueueService.", $code))
    };
}

impl Codes {
    pub(super) fn of(kind: ErrorKind) -> Self {
        use ErrorKind::*;

        let sqs = |status, shape| (status, SQS, shape, shape);
        let iam = |status, shape| (status, COMMON, shape, shape);
        let common = |status, shape, query| (status, COMMON, shape, query);
        let (status, namespace, shape, query) = match kind {
            BatchEntryIdsNotDistinct => prefixed!(400, "BatchEntryIdsNotDistinct"),
            BatchRequestTooLong => prefixed!(400, "BatchRequestTooLong"),
            EmptyBatchRequest => prefixed!(400, "EmptyBatchRequest"),
            InvalidBatchEntryId => prefixed!(400, "InvalidBatchEntryId"),
            PurgeQueueInProgress => prefixed!(403, "PurgeQueueInProgress"),
            QueueDeletedRecently => prefixed!(400, "QueueDeletedRecently"),
            QueueDoesNotExist => prefixed!(400, "QueueDoesNotExist", "NonExistentQueue"),
            TooManyEntriesInBatchRequest => prefixed!(400, "TooManyEntriesInBatchRequest"),

            InvalidAddress => sqs(404, "InvalidAddress"),
            InvalidAttributeName => sqs(400, "InvalidAttributeName"),
            InvalidAttributeValue => sqs(400, "InvalidAttributeValue"),
            InvalidMessageContents => sqs(400, "InvalidMessageContents"),
            OverLimit => sqs(403, "OverLimit"),
            QueueNameExists => (400, SQS, "QueueNameExists", "QueueAlreadyExists"),
            ReceiptHandleIsInvalid => sqs(404, "ReceiptHandleIsInvalid"),
            ResourceNotFound => sqs(404, "ResourceNotFoundException"),

            KmsAccessDenied => (400, SQS, "KmsAccessDenied", "KMS.AccessDeniedException"),
            KmsDisabled => (400, SQS, "KmsDisabled", "KMS.DisabledException"),
            KmsInvalidKeyUsage => (400, SQS, "KmsInvalidKeyUsage", "KMS.InvalidKeyUsageException"),
            KmsInvalidState => (400, SQS, "KmsInvalidState", "KMS.InvalidStateException"),
            KmsNotFound => (400, SQS, "KmsNotFound", "KMS.NotFoundException"),
            KmsOptInRequired => (403, SQS, "KmsOptInRequired", "KMS.OptInRequired"),
            KmsThrottled => (400, SQS, "KmsThrottled", "KMS.ThrottlingException"),

            Sns(code @ ("NotFound" | "ResourceNotFound")) => iam(404, code),
            Sns(
                code @ ("AuthorizationError" | "KMSOptInRequired" | "SubscriptionLimitExceeded"),
            ) => iam(403, code),
            Sns(code) => iam(400, code),

            DeleteConflict => iam(409, "DeleteConflict"),
            EntityAlreadyExists => iam(409, "EntityAlreadyExists"),
            InvalidInput => iam(400, "InvalidInput"),
            LimitExceeded => iam(409, "LimitExceeded"),
            MalformedPolicyDocument => iam(400, "MalformedPolicyDocument"),
            NoSuchEntity => iam(404, "NoSuchEntity"),
            Validation => common(400, "ValidationException", "ValidationError"),

            ExpiredToken => common(403, "ExpiredTokenException", "ExpiredToken"),
            AccessDenied => common(403, "AccessDeniedException", "AccessDenied"),
            IncompleteSignature => {
                common(400, "IncompleteSignatureException", "IncompleteSignature")
            }
            InternalFailure => common(500, "InternalFailure", "InternalFailure"),
            InvalidAction => common(400, "UnknownOperationException", "InvalidAction"),
            InvalidClientTokenId => {
                common(403, "UnrecognizedClientException", "InvalidClientTokenId")
            }
            InvalidParameterValue => {
                common(400, "InvalidParameterValueException", "InvalidParameterValue")
            }
            MalformedInput => common(400, "SerializationException", "MalformedInput"),
            MissingAuthenticationToken => {
                common(403, "MissingAuthenticationTokenException", "MissingAuthenticationToken")
            }
            MissingParameter => {
                common(400, "MissingRequiredParameterException", "MissingParameter")
            }
            RequestTimeout => common(408, "RequestTimeoutException", "RequestTimeout"),
            RequestTooLarge => {
                common(413, "RequestEntityTooLargeException", "RequestEntityTooLarge")
            }
            ServiceUnavailable => common(503, "ServiceUnavailableException", "ServiceUnavailable"),
            SignatureDoesNotMatch => {
                common(403, "InvalidSignatureException", "SignatureDoesNotMatch")
            }
        };
        let status = StatusCode::from_u16(status).expect("the table holds valid statuses");
        Self { status, namespace, shape, query }
    }

    pub(super) fn is_sender_fault(&self) -> bool {
        self.status.is_client_error()
    }

    /// Who is to blame.
    pub(super) fn party(&self) -> &'static str {
        if self.is_sender_fault() { "Sender" } else { "Receiver" }
    }
}
