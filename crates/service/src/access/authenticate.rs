//! From a signature to a caller.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use ferryq_auth::{Refusal, Signature};
use ferryq_catalog::{Catalog, Identity};

use super::caller::Who;
use super::sessions::Session;
use super::{Caller, Origin};
use crate::{Error, ErrorKind, Result, Service};

impl Service {
    /// Whether callers must prove who they are.
    pub async fn requires_keys(&self) -> Result<bool> {
        if !self.started.load(Ordering::Acquire) {
            self.backend.started().await?;
            self.started.store(true, Ordering::Release);
        }
        Ok(self.backend.catalog().requires_keys())
    }

    /// By this node's copy of the catalog. It proves nothing, since a key's id is no secret.
    pub fn knows_key(&self, signature: &Signature<'_>) -> bool {
        let session = self.session_of(signature);
        owner(&self.backend.catalog(), signature.key_id(), session.as_deref()).is_some()
    }

    /// A key that the cluster knows is always verified. If it requires none, any other signature or
    /// none will do, provided that `admit_without_key` agrees.
    pub async fn authenticate<'a>(
        &self,
        signature: &'a Result<Option<Signature<'a>>, Refusal>,
        body: &[u8],
        origin: Origin,
        admit_without_key: impl FnOnce() -> Result<()>,
    ) -> Result<Caller<'a>> {
        let unsigned =
            |who| Caller::new(self.backend.catalog().cluster().account_id.clone(), who, origin);
        let requires_keys = self.requires_keys().await?;
        self.backend.check_master()?;
        if !requires_keys {
            admit_without_key()?;
            if !matches!(signature, Ok(Some(signature)) if self.knows_key(signature)) {
                return Ok(unsigned(Who::Unchecked));
            }
        }
        self.catch_up().await?;
        let verified = match signature {
            Ok(None) => return Ok(unsigned(Who::Anonymous)),
            Ok(Some(signature)) => self.verify(signature, body, origin).await,
            Err(refusal) => Err(refusal.clone().into()),
        };
        verified.inspect_err(|error| {
            // What was typed for an id that does not exist may be a secret.
            let known = signature.iter().flatten().find(|signature| self.knows_key(signature));
            self.audit.refused(known.map(Signature::key_id), origin, error);
        })
    }

    /// A copy of the catalog that is behind may hold a revoked key.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        if self.backend.catalog_is_behind() {
            self.backend.refresh_catalog().await?;
            self.backend.check_master()?;
        }
        Ok(())
    }

    /// A long poll can outlast its key or its permission.
    pub(crate) fn renew<'a>(&self, caller: &mut Caller<'a>) -> Result<()> {
        if let Who::Signed { key_id, principal, session, .. } = &mut caller.who {
            let identity = owner(&self.backend.catalog(), key_id, session.as_deref());
            *principal = self.principal(&identity.ok_or_else(unknown_key)?);
            if session.is_none() && !principal.secrets.contains_key(*key_id) {
                return Err(unknown_key());
            }
        }
        Ok(())
    }

    async fn verify<'a>(
        &self,
        signature: &'a Signature<'a>,
        body: &[u8],
        origin: Origin,
    ) -> Result<Caller<'a>> {
        let prove = |secret: &str| Ok(signature.verify(secret, body, SystemTime::now())?);
        let (key_id, token) = (signature.key_id(), signature.session_token());
        self.identify(key_id, token, Some(signature.service()), origin, prove).await
    }

    /// The owner of a key, if `prove` accepts its secret.
    pub(super) async fn identify<'a>(
        &self,
        key_id: &'a str,
        session_token: Option<&str>,
        service: Option<&'a str>,
        origin: Origin,
        prove: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Caller<'a>> {
        let session = session_token.and_then(|token| Session::open(self.master(), key_id, token));
        let identity = self.look_up(|catalog| owner(catalog, key_id, session.as_deref())).await?;
        let principal = self.principal(&identity.ok_or_else(unknown_key)?);
        let secret = session.as_ref().map(|it| &it.secret).or(principal.secrets.get(key_id));
        prove(secret.ok_or_else(unknown_key)?)?;
        session.as_deref().map_or(Ok(()), Session::check_not_expired)?;

        let account_id = principal.identity.account_id.clone();
        let who = Who::Signed { key_id, service, principal, session };
        Ok(Caller::new(account_id, who, origin))
    }

    fn session_of(&self, signature: &Signature<'_>) -> Option<Box<Session>> {
        Session::open(self.backend.master()?, signature.key_id(), signature.session_token()?)
    }
}

fn owner(catalog: &Catalog, key_id: &str, session: Option<&Session>) -> Option<Arc<Identity>> {
    match session {
        Some(session) => catalog.identity_by_id(session.role).cloned(),
        None => catalog.owner_of_key(key_id).cloned(),
    }
}

fn unknown_key() -> Error {
    ErrorKind::InvalidClientTokenId.with(
        "The security token included in the request is invalid. Check that the access key id is \
         an active one of this cluster, and that a session's token comes with it.",
    )
}
