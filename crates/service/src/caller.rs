//! Who is calling.

use std::sync::atomic::Ordering;
use std::time::SystemTime;

use ferryq_auth::{Refusal, Signature, SigningKey};

use crate::output::Identity;
use crate::{Api, ErrorKind, Result, Service};

/// An authenticated caller, for the length of one request.
#[derive(Debug)]
pub struct Caller<'a> {
    pub(crate) account_id: String,
    /// The service named by the signature, if one was verified.
    signed_for: Option<&'a str>,
    /// The X-Ray header that the request came with.
    pub trace_header: Option<&'a str>,
}

impl Caller<'_> {
    /// The root of an account goes by the account's id.
    pub(crate) fn principal_id(&self) -> &str {
        &self.account_id
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity {
            account_id: self.account_id.clone(),
            arn: root_arn(&self.account_id),
            user_id: self.principal_id().to_owned(),
        }
    }

    pub(crate) fn check_signed_for(&self, api: Api) -> Result<()> {
        let service = api.signing_name();
        if self.signed_for.is_some_and(|signed_for| signed_for != service) {
            let message = format!("Credential should be scoped to correct service: '{service}'.");
            return Err(ErrorKind::SignatureDoesNotMatch.with(message));
        }
        Ok(())
    }
}

pub(crate) fn root_arn(account_id: &str) -> String {
    format!("arn:aws:iam::{account_id}:root")
}

impl Service {
    /// Verifies the signature if the cluster has a key. If it has none, any signature or none will
    /// do, and `admit_without_key` decides instead.
    pub async fn authenticate<'a>(
        &self,
        signature: &'a Result<Option<Signature<'a>>, Refusal>,
        body: &[u8],
        admit_without_key: impl FnOnce() -> Result<()>,
    ) -> Result<Caller<'a>> {
        if !self.started.load(Ordering::Acquire) {
            self.backend.started().await?;
            self.started.store(true, Ordering::Release);
        }
        let (account_id, key_is_required) = {
            let catalog = self.backend.catalog();
            (catalog.cluster().account_id.clone(), catalog.cluster().root_key.is_some())
        };
        let mut caller = Caller { account_id, signed_for: None, trace_header: None };
        if !key_is_required {
            return admit_without_key().map(|()| caller);
        }
        let Some(signature) = signature.as_ref().map_err(Refusal::clone)? else {
            return Err(ErrorKind::MissingAuthenticationToken
                .with("Request is missing Authentication Token"));
        };
        signature.verify(&self.signing_key(signature).await?, body, SystemTime::now())?;
        caller.signed_for = Some(signature.service());
        Ok(caller)
    }

    async fn signing_key(&self, signature: &Signature<'_>) -> Result<SigningKey> {
        let key = self.look_up(|catalog| {
            let key = catalog.cluster().root_key.as_ref()?;
            (key.id == signature.key_id()).then(|| signature.signing_key(&key.secret))
        });
        key.await?.ok_or_else(|| {
            ErrorKind::InvalidClientTokenId
                .with("The security token included in the request is invalid.")
        })
    }
}
