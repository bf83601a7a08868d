//! SDK clients that hide nothing: they never retry, and read no ambient AWS configuration.

use std::fmt::Debug;

use aws_sdk_sqs::config::retry::RetryConfig;
use aws_sdk_sqs::config::timeout::TimeoutConfig;
use aws_sdk_sqs::config::{Credentials, Region, StalledStreamProtectionConfig};
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::{Client, Config};

use crate::wait::PATIENCE;

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub id: &'a str,
    pub secret: &'a str,
}

/// The key that nodes are started with.
pub const ROOT_KEY: Key = Key { id: "TESTROOTKEY000000001", secret: "secret-of-the-test-root-key" };

impl Key<'_> {
    pub(crate) fn client(self, endpoint: &str) -> Client {
        let config = Config::builder()
            .endpoint_url(endpoint)
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new(self.id, self.secret, None, None, "test"))
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().operation_timeout(PATIENCE).build())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        Client::from_conf(config.build())
    }
}

/// The status and code of an error reply.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    status: u16,
    code: String,
}

impl Refusal {
    pub fn new(status: u16, code: &str) -> Self {
        Self { status, code: code.to_owned() }
    }

    pub fn unavailable() -> Self {
        Self::new(503, "ServiceUnavailable")
    }

    pub fn unknown_key() -> Self {
        Self::new(403, "InvalidClientTokenId")
    }

    /// Fails the test if the call succeeded or got no reply.
    #[track_caller]
    pub fn of<T: Debug, E: Debug + ProvideErrorMetadata>(result: Result<T, SdkError<E>>) -> Self {
        match result {
            Err(SdkError::ServiceError(reply)) => {
                Self::new(reply.raw().status().as_u16(), reply.err().code().unwrap_or_default())
            }
            other => panic!("expected an error reply, got {other:?}"),
        }
    }
}
