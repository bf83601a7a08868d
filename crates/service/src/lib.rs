//! The actions of SQS, SNS, IAM, STS and the cluster itself, typed, and each validated,
//! authorized and sealed once for every wire protocol.
//!
//! Invariant: [`Service::call`] needs a [`Caller`], which only a check of a key or a ticket
//! makes, and a request that is refused has changed nothing.

mod access;
mod accounts;
mod backend;
mod batch;
mod bucket_events;
mod chosen;
mod clock;
mod dispatch;
mod error;
mod iam;
pub mod input;
mod keys;
mod message;
mod metrics;
mod move_tasks;
pub mod moved;
pub mod operations;
pub mod output;
mod pack;
mod peek;
mod queues;
mod receipt_handle;
mod receipts;
mod receive;
mod request_id;
mod send;
mod stored;
mod topics;
mod unpack;

mod payload {
    include!(concat!(env!("OUT_DIR"), "/ferryq.payload.rs"));
}

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use ferryq_catalog::{Catalog, Identity, Queue};
use ferryq_crypto::Master;
use ferryq_policy::Policy;

pub use access::{Caller, Origin, SIGN_IN_SECONDS, Visitor, stored_key};
pub use backend::{Backend, Deliveries, Fault};
pub use bucket_events::EventTarget;
pub use clock::now_millis;
pub use error::{Error, ErrorKind, Result};
pub use input::{Action, Api};
pub use keys::{GeneratedKey, Kms};
pub use message::characters::forbidden_character;
pub use metrics::Scrape;
pub use output::Output;
pub use queues::address::is_account_id;
pub use queues::declared::{Declared, Spot};
pub use queues::options::may_gain_partition;
pub use request_id::REQUEST_ID;
pub use topics::declared::DeclaredTopic;

use crate::access::{Audit, Prepared, Principal};
use crate::keys::Keys;
use crate::metrics::Tallies;

/// How often a change is derived again after another got in first.
const ATTEMPTS: usize = 100;

pub struct Service {
    backend: Arc<dyn Backend>,
    region: String,
    /// Whether [`Backend::started`] has returned.
    started: AtomicBool,
    keys: OnceLock<Keys>,
    kms: Option<Arc<dyn Kms>>,
    principals: Prepared<Identity, Principal>,
    queue_policies: Prepared<Queue, Policy>,
    routes: Prepared<Queue, Vec<topics::Route>>,
    audit: Audit,
    tallies: Tallies,
    has_declared: AtomicBool,
}

impl Service {
    /// `region` is the one that ARNs name.
    pub fn new(backend: Arc<dyn Backend>, region: String, kms: Option<Arc<dyn Kms>>) -> Self {
        let (started, keys, principals, queue_policies) = Default::default();
        let (routes, audit, tallies, has_declared) = Default::default();
        Self {
            backend,
            region,
            started,
            keys,
            kms,
            principals,
            queue_policies,
            routes,
            audit,
            tallies,
            has_declared,
        }
    }

    /// Whether requests can succeed right now.
    pub fn is_ready(&self) -> bool {
        self.has_declared.load(Ordering::Relaxed) && self.backend.is_ready()
    }

    pub fn cluster_id(&self) -> Option<u64> {
        self.backend.cluster_id()
    }

    /// Logs an answer that was the server's fault.
    pub fn note_failure(&self, action: &str, error: &Error) {
        self.audit.failed(action, error);
    }

    /// A restore closes all that could see or change what it is loading.
    fn check_not_restoring(&self) -> Result<()> {
        match self.backend.catalog().is_restoring() {
            true => Err(ErrorKind::ServiceUnavailable.with(
                "A backup is being restored. If that was interrupted, run `ferryq restore` again.",
            )),
            false => Ok(()),
        }
    }

    /// Reads this node's copy of the catalog, which is brought up to date before it may say no.
    async fn look_up<T>(&self, find: impl Fn(&Catalog) -> Option<T>) -> Result<Option<T>> {
        if let Some(found) = find(&self.backend.catalog()) {
            return Ok(Some(found));
        }
        self.backend.refresh_catalog().await?;
        self.backend.check_master()?;
        Ok(find(&self.backend.catalog()))
    }

    fn master(&self) -> &Master {
        self.backend.master().expect("a caller is authenticated only once the node has started")
    }

    fn keys(&self) -> &Keys {
        self.keys.get_or_init(|| Keys::new(self.master()))
    }
}

fn contended() -> Error {
    ErrorKind::ServiceUnavailable.with("Too many requests are changing the same thing at once.")
}
