//! The root key. Once set it can only be replaced, and a replaced key never comes back.

use std::fmt;

use prost::Message;
use ring::digest::{SHA256, digest};

use crate::{AccessKey, Catalog, Outcome};

impl Catalog {
    pub(crate) fn set_root_key(&mut self, key: AccessKey) -> Outcome {
        let cluster = &mut self.cluster;
        if cluster.former_root_keys.contains(&key.fingerprint()) {
            return Outcome::KeyWasReplaced;
        }
        let former = cluster.root_key.take().filter(|former| *former != key);
        cluster.former_root_keys.extend(former.map(|former| former.fingerprint()));
        cluster.root_key = Some(key);
        Outcome::Done
    }
}

impl AccessKey {
    fn fingerprint(&self) -> Vec<u8> {
        digest(&SHA256, &self.encode_to_vec()).as_ref().to_vec()
    }
}

impl fmt::Debug for AccessKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AccessKey").field("id", &self.id).finish_non_exhaustive()
    }
}
