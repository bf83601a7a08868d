//! Who is calling.

use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use ferryq_catalog::{Identity, IdentityKind};
use serde_json::{Value, json};

use super::Principal;
use super::sessions::Session;
use crate::{Api, ErrorKind, Result};

/// Where a request came from, as far as the gateway believes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub ip: IpAddr,
    /// It came over TLS.
    pub is_secure: bool,
}

/// An authenticated caller, for the length of one request.
pub struct Caller<'a> {
    /// An anonymous caller's is the first account, in which a bare queue name is looked up.
    pub(crate) account_id: String,
    pub(super) who: Who<'a>,
    pub(super) origin: Origin,
    pub(crate) action: &'static str,
    pub(crate) api: Api,
    pub(crate) is_authorized: AtomicBool,
    /// For the audit log: what the action changes, and how.
    pub(super) subject: OnceLock<String>,
    pub(super) detail: OnceLock<String>,
    /// The X-Ray header that the request came with.
    pub trace_header: Option<&'a str>,
}

pub(super) enum Who<'a> {
    Anonymous,
    /// The cluster requires no key. Anyone is its root, and no policy binds them.
    Unchecked,
    Signed {
        key_id: &'a str,
        /// What the signature is for. A visitor of the console signs nothing.
        service: Option<&'a str>,
        principal: Arc<Principal>,
        session: Option<Box<Session>>,
    },
}

impl<'a> Caller<'a> {
    pub(super) fn new(account_id: String, who: Who<'a>, origin: Origin) -> Self {
        let (is_authorized, subject, detail) = Default::default();
        let (api, action, trace_header) = (Api::Sqs, "", None);
        Self { account_id, who, origin, action, api, is_authorized, subject, detail, trace_header }
    }

    pub fn is_anonymous(&self) -> bool {
        matches!(self.who, Who::Anonymous)
    }

    /// The root, user or role that signed the request.
    pub(crate) fn identity(&self) -> Option<&Identity> {
        let Who::Signed { principal, .. } = &self.who else { return None };
        Some(&principal.identity)
    }

    pub(super) fn session(&self) -> Option<&Session> {
        if let Who::Signed { session, .. } = &self.who { session.as_deref() } else { None }
    }

    pub(crate) fn kind(&self) -> Option<IdentityKind> {
        (!self.is_anonymous()).then(|| self.identity().map_or(IdentityKind::Root, |it| it.kind()))
    }

    /// As `SenderId` shows it.
    pub(crate) fn principal_id(&self) -> String {
        match &self.who {
            Who::Anonymous => self.origin.ip.to_canonical().to_string(),
            Who::Unchecked => self.account_id.clone(),
            Who::Signed { principal, session: None, .. } => principal.identity.unique_id.clone(),
            Who::Signed { session: Some(session), .. } => session.id.clone(),
        }
    }

    pub(crate) fn arn(&self) -> String {
        match &self.who {
            Who::Anonymous => "anonymous".to_owned(),
            Who::Unchecked => root_arn(&self.account_id),
            Who::Signed { principal, session: None, .. } => principal.arn.clone(),
            Who::Signed { session: Some(session), .. } => session.arn.clone(),
        }
    }

    pub(crate) fn describe(&self) -> Value {
        json!({"Arn": self.arn(), "UserId": self.principal_id(), "Account": self.account_id})
    }

    /// Adds to the audit log's record of this request. It must hold no secret.
    pub(crate) fn note(&self, detail: impl Into<String>) {
        self.detail.get_or_init(|| detail.into());
    }

    /// Has the audit log record an action that it usually leaves out.
    pub(crate) fn record(&self, subject: String, detail: &str) {
        self.subject.get_or_init(|| subject);
        self.note(detail);
    }

    pub(crate) fn check_signed_for_its_api(&self) -> Result<()> {
        let wanted = self.api.signing_name();
        if matches!(self.who, Who::Signed { service: Some(service), .. } if service != wanted) {
            let message = format!("Credential should be scoped to correct service: '{wanted}'.");
            return Err(ErrorKind::SignatureDoesNotMatch.with(message));
        }
        Ok(())
    }
}

pub(crate) fn root_arn(account_id: &str) -> String {
    format!("arn:aws:iam::{account_id}:root")
}

pub(crate) fn arn_of(identity: &Identity) -> String {
    let Identity { account_id, path, name, .. } = identity;
    match identity.kind() {
        IdentityKind::Root => root_arn(account_id),
        IdentityKind::User => format!("arn:aws:iam::{account_id}:user{path}{name}"),
        IdentityKind::Role => format!("arn:aws:iam::{account_id}:role{path}{name}"),
    }
}
