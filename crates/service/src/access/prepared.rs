//! Catalog records as requests need them: policies parsed and secrets unwrapped, once per change.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use ferryq_catalog::{AccessKey, Identity, Queue};
use ferryq_crypto::Master;
use ferryq_policy::Policy;
use parking_lot::RwLock;

use super::arn_of;
use crate::{Service, now_millis};

/// What was made from the latest copy of each record, by its id.
pub(crate) struct Prepared<Record, T>(RwLock<BTreeMap<u64, Made<Record, T>>>);

type Made<Record, T> = (Weak<Record>, Arc<T>);

pub(crate) struct Principal {
    pub(super) identity: Identity,
    pub(super) arn: String,
    pub(super) policies: Vec<Policy>,
    /// Of its active keys, by id.
    pub(super) secrets: BTreeMap<String, String>,
}

impl<Record, T> Default for Prepared<Record, T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<Record, T> Prepared<Record, T> {
    pub(crate) fn get(&self, id: u64, record: &Arc<Record>, prepare: impl FnOnce() -> T) -> Arc<T> {
        if let Some((_, known)) =
            self.0.read().get(&id).filter(|it| it.0.as_ptr() == Arc::as_ptr(record))
        {
            return known.clone();
        }
        let (prepared, mut all) = (Arc::new(prepare()), self.0.write());
        all.insert(id, (Arc::downgrade(record), prepared.clone()));
        // Now and then, lets go of records that the catalog no longer holds.
        if all.len().is_power_of_two() {
            all.retain(|_, (record, _)| record.strong_count() > 0);
        }
        prepared
    }
}

impl Service {
    pub(super) fn principal(&self, identity: &Arc<Identity>) -> Arc<Principal> {
        let secret = |key: &AccessKey| {
            let secret = self.master().unwrap(&context_of(&key.id), &key.secret)?;
            Some((key.id.clone(), String::from_utf8(secret).ok()?))
        };
        self.principals.get(identity.id, identity, || Principal {
            identity: Identity::clone(identity),
            arn: arn_of(identity),
            policies: identity.policies.values().map(|text| Policy::parse(text)).collect(),
            secrets: identity.keys.iter().filter(|key| key.is_active).filter_map(secret).collect(),
        })
    }

    /// The key that the nodes are configured with, as a cluster with another master would hold it.
    pub(crate) fn configured_keys_under(&self, master: &Master) -> Vec<AccessKey> {
        let Some(root) = self.backend.catalog().accounts().next().cloned() else {
            return Vec::new();
        };
        let secrets = &self.principal(&root).secrets;
        let configured = root.keys.iter().filter(|key| key.is_configured);
        configured
            .filter_map(|key| Some(stored_key(master, &key.id, secrets.get(&key.id)?)))
            .collect()
    }

    pub(super) fn policy_of(&self, queue: &Arc<Queue>) -> Option<Arc<Policy>> {
        let text = queue.settings().policy.as_deref()?;
        Some(self.queue_policies.get(queue.id, queue, || Policy::parse(text)))
    }
}

/// An active key, as the catalog holds it.
pub fn stored_key(master: &Master, id: &str, secret: &str) -> AccessKey {
    AccessKey {
        id: id.to_owned(),
        secret: master.wrap(&context_of(id), secret.as_bytes()),
        fingerprint: master.derive::<32>(&format!("fingerprint {id} {secret}")).to_vec(),
        is_active: true,
        is_configured: false,
        created_timestamp: now_millis(),
    }
}

fn context_of(key_id: &str) -> Vec<u8> {
    format!("access key {key_id}").into_bytes()
}
