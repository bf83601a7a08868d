//! Verifies AWS Signature Version 4, in a header or a presigned URL. It also signs, for
//! ferryq's own clients. It does no IO and is told the time.
//!
//! Invariant: a request passes only if the signature covers all that decides what it does: the
//! method, path, query, body, `Host` and `X-Amz-Target`.

mod canonical;
mod form;
mod signature;
mod signer;
mod signing_key;

pub use form::form_pairs;
pub use signature::Signature;
pub use signer::{Credentials, Destination, Signer};

/// Why a signature was not accepted. The text is for the client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("The signature is incomplete: {0}.")]
    Incomplete(&'static str),
    #[error(
        "The request signature we calculated does not match the signature you provided. \
         Check the secret access key, and that no proxy changes the Host header."
    )]
    Mismatch,
    #[error("The date in the credential scope is not that of X-Amz-Date.")]
    WrongScopeDate,
    #[error(
        "Signature expired: {signed} is now earlier than {limit} ({now} - {allowance}.) \
         Check the clocks of the client and the server, and sign again."
    )]
    Expired { signed: String, limit: String, now: String, allowance: String },
    #[error(
        "Signature not yet current: {signed} is still later than {limit} ({now} + 15 min.) \
         Check the clocks of the client and the server."
    )]
    NotYetCurrent { signed: String, limit: String, now: String },
}
