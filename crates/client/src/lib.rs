//! Calls services that speak an AWS JSON protocol: SQS, ferryq's administration, and KMS.
//!
//! Invariant: it contacts only the endpoint that it is given. It follows no redirect, uses no
//! proxy, and looks for credentials only in variables and files. It never retries.

mod client;
mod credentials;
mod endpoint;
mod error;
mod pool;
mod tls;

pub use client::{Api, Client};
pub use credentials::{CredentialSource, CredentialsError};
pub use endpoint::Endpoint;
pub use error::{Error, Refusal};
pub use ferryq_auth::Credentials;
pub use pool::Http;
pub use tls::{Trust, TrustError};
