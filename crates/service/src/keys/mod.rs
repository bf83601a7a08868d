//! Which data key seals a queue's messages, and which opens a stored one.
//!
//! Invariant: a payload names its own key, so a message opens in whatever queue it has moved to.

mod external;
mod keyring;
mod recent;

use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::{Catalog, Key, Queue};
use ferryq_crypto::{DataKey, Master};

pub use self::external::{GeneratedKey, Kms};
use self::recent::Recent;
use crate::message::ids::IdHasher;
use crate::payload::KeyVersion;
use crate::receipt_handle::HandleKey;
use crate::{Error, ErrorKind, Result, Service};

/// Names the key that every queue uses unless it names another.
const MANAGED_ALIAS: &str = "alias/aws/sqs";
const MANAGED: KeyVersion = KeyVersion { key: 0, version: 0 };

pub(crate) type Sealer = (KeyVersion, Arc<DataKey>);

pub(crate) struct Keys {
    pub(crate) handles: HandleKey,
    pub(crate) ids: IdHasher,
    managed: Arc<DataKey>,
    /// By key and version.
    unwrapped: Recent<(u64, u32), Arc<DataKey>>,
    /// By what a queue calls an outside key.
    external: Recent<String, Sealer>,
}

impl Keys {
    pub(crate) fn new(master: &Master) -> Self {
        Self {
            handles: HandleKey::new(&master.derive("receipt handles")),
            ids: IdHasher::new(&master.derive("message ids")),
            managed: Arc::new(DataKey::new(&master.derive("managed data key"))),
            unwrapped: Recent::default(),
            external: Recent::default(),
        }
    }
}

impl Service {
    /// `None` if the queue has encryption turned off.
    pub(crate) async fn sealer_for(&self, queue: &Queue) -> Result<Option<Sealer>> {
        let managed = || (MANAGED, self.keys().managed.clone());
        let Some(name) = &queue.settings().kms_key_id else {
            return Ok(queue.settings().sqs_managed_sse.then(managed));
        };
        if short_name(name) == MANAGED_ALIAS {
            return Ok(Some(managed()));
        }
        // Boxed, so that the usual request does not carry this future's size.
        Box::pin(self.named_sealer(name, reuse_period(queue))).await.map(Some)
    }

    /// Undoing a receive can come too late to save its count, so the likely key is tried first.
    pub(crate) async fn check_key_of(&self, queue: &Queue) -> Result<()> {
        if queue.settings().kms_key_id.is_none() {
            return Ok(());
        }
        match self.sealer_for(queue).await {
            // The keyring forgets no key, so nothing was ever sealed under one that it lacks.
            Err(error) if error.kind == ErrorKind::KmsNotFound && self.kms.is_none() => Ok(()),
            checked => checked.map(drop),
        }
    }

    /// `queue` is where the message is now.
    pub(crate) async fn opener_for(
        &self,
        queue: &Queue,
        sealed_with: KeyVersion,
    ) -> Result<Arc<DataKey>> {
        if sealed_with == MANAGED {
            return Ok(self.keys().managed.clone());
        }
        Box::pin(async {
            let has_version = |key: &&Arc<Key>| key.data_keys.len() > sealed_with.version as usize;
            let find = |it: &Catalog| it.key_by_id(sealed_with.key).filter(has_version).cloned();
            let key = self.look_up(find).await?.ok_or_else(|| Error::unexpected(sealed_with))?;
            self.data_key(&key, sealed_with.version, reuse_period(queue)).await
        })
        .await
    }

    async fn named_sealer(&self, name: &str, reuse: Duration) -> Result<Sealer> {
        let own = find_own(&self.backend.catalog(), name);
        let key = match (own, &self.kms) {
            (Some(key), _) => key,
            (None, Some(kms)) => {
                let fetch = self.external_sealer(&**kms, name, reuse);
                return self.keys().external.get(name.to_owned(), reuse, fetch).await;
            }
            (None, None) => self.own_key(name).await?,
        };
        self.latest_of(&key, reuse).await
    }

    async fn own_key(&self, name: &str) -> Result<Arc<Key>> {
        self.look_up(|catalog| find_own(catalog, name)).await?.ok_or_else(|| {
            ErrorKind::KmsNotFound.with(format!(
                "The key {name} does not exist. Name it by its id or as alias/NAME, or make it \
                 with `ferryq key create`."
            ))
        })
    }

    async fn latest_of(&self, key: &Key, reuse: Duration) -> Result<Sealer> {
        let version = key.data_keys.len() as u32 - 1;
        Ok((KeyVersion { key: key.id, version }, self.data_key(key, version, reuse).await?))
    }

    /// An outside key is asked for again after `reuse`, which is when its disabling shows.
    async fn data_key(&self, key: &Key, version: u32, reuse: Duration) -> Result<Arc<DataKey>> {
        if !key.is_enabled {
            return Err(ErrorKind::KmsDisabled.with(format!("The key {} is disabled.", key.name)));
        }
        let unwrap = async {
            let broken =
                || ErrorKind::InternalFailure.with("A stored data key cannot be unwrapped.");
            let wrapped = &key.data_keys[version as usize].wrapped;
            let bytes = self.master().unwrap(&context_of(key), wrapped).ok_or_else(broken)?;
            let bytes = match key.is_external {
                true => self.kms()?.decrypt(&key.name, &bytes).await?,
                false => bytes.try_into().map_err(|_| broken())?,
            };
            Ok(Arc::new(DataKey::new(&bytes)))
        };
        let lifetime = if key.is_external { reuse } else { Duration::MAX };
        self.keys().unwrapped.get((key.id, version), lifetime, unwrap).await
    }

    fn add_data_key(&self, key: &mut Key, bytes: &[u8]) {
        let wrapped = self.master().wrap(&context_of(key), bytes);
        key.data_keys
            .push(ferryq_catalog::DataKey { wrapped, created_timestamp: crate::now_millis() });
    }
}

fn find_own(catalog: &Catalog, name: &str) -> Option<Arc<Key>> {
    catalog.key(short_name(name)).filter(|key| !key.is_external).cloned()
}

/// A key's id or `alias/NAME`, from either or from an ARN. The keyring has no regions or accounts.
fn short_name(name: &str) -> &str {
    let resource = name.strip_prefix("arn:").and_then(|arn| arn.splitn(5, ':').nth(4));
    resource.map_or(name, |resource| resource.strip_prefix("key/").unwrap_or(resource))
}

fn reuse_period(queue: &Queue) -> Duration {
    Duration::from_secs(queue.settings().kms_key_reuse_seconds.into())
}

fn context_of(key: &Key) -> Vec<u8> {
    format!("data key {}", key.name).into_bytes()
}
