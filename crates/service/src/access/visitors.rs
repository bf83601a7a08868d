//! People at the console, who give their key once and then show a ticket. A ticket is stored
//! nowhere and holds the key, wrapped, so any node can check it, and it ends with the key.
//! The catalog lists those that were ended by signing out.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ferryq_catalog::change;
use prost::Message;
use subtle::ConstantTimeEq;

use super::caller::Who;
use super::proto::Ticket;
use super::{Caller, Origin};
use crate::{Error, ErrorKind, Result, Service, now_millis};

pub const SIGN_IN_SECONDS: u64 = 12 * 60 * 60;
const CONTEXT: &[u8] = b"console ticket";

/// Who is behind a request that is not signed.
pub struct Visitor {
    /// `None` on a cluster that requires no key.
    ticket: Option<Ticket>,
    origin: Origin,
    pub arn: String,
    pub account_id: String,
}

impl Visitor {
    pub fn has_signed_in(&self) -> bool {
        self.ticket.is_some()
    }
}

impl Service {
    /// Gives a ticket, which needs no escaping in a cookie.
    pub async fn sign_in(
        &self,
        key_id: &str,
        secret: &str,
        session_token: Option<&str>,
        origin: Origin,
    ) -> Result<String> {
        self.requires_keys().await?;
        let ticket = self.checked_ticket(key_id, secret, session_token, origin).await?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(self.master().wrap(CONTEXT, &ticket.encode_to_vec())))
    }

    /// Ends the ticket on every node, and so any copy of it too.
    pub async fn sign_out(&self, visitor: &Visitor) -> Result<()> {
        if let Some(ticket) = &visitor.ticket {
            self.backend.change_catalog(change::Kind::EndTicket(ticket.expires)).await?;
        }
        Ok(())
    }

    /// `None` for someone who has to sign in. If the cluster requires no key, nobody has to,
    /// provided that `admit_without_key` agrees.
    pub async fn visitor(
        &self,
        ticket: Option<&str>,
        origin: Origin,
        admit_without_key: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Visitor>> {
        let ticket = match self.requires_keys().await? {
            false => admit_without_key().map(|()| None)?,
            true => match ticket.and_then(|text| self.open_ticket(text)) {
                None => return Ok(None),
                opened => opened,
            },
        };
        match self.name_visitor(ticket, origin).await {
            Err(error) if error.kind == ErrorKind::ServiceUnavailable => Err(error),
            named => Ok(named.ok()),
        }
    }

    /// For a program that can send its key, but not sign with it.
    pub async fn visitor_with_key(
        &self,
        key: Option<(&str, &str)>,
        origin: Origin,
        admit_without_key: impl FnOnce() -> Result<()>,
    ) -> Result<Visitor> {
        let ticket = match (self.requires_keys().await?, key) {
            (false, _) => admit_without_key().map(|()| None)?,
            (true, None) => return Err(Error::unsigned()),
            (true, Some((id, secret))) => {
                Some(self.checked_ticket(id, secret, None, origin).await?)
            }
        };
        self.name_visitor(ticket, origin).await
    }

    /// For one action.
    pub async fn caller_for<'a>(&self, visitor: &'a Visitor) -> Result<Caller<'a>> {
        let Some(ticket) = &visitor.ticket else {
            self.backend.check_master()?;
            let account_id = self.backend.catalog().cluster().account_id.clone();
            return Ok(Caller::new(account_id, Who::Unchecked, visitor.origin));
        };
        self.holder_of(ticket, visitor.origin).await
    }

    async fn name_visitor(&self, ticket: Option<Ticket>, origin: Origin) -> Result<Visitor> {
        let nameless = Visitor { ticket, origin, arn: String::new(), account_id: String::new() };
        let caller = self.caller_for(&nameless).await?;
        let (arn, account_id) = (caller.arn(), caller.account_id);
        Ok(Visitor { arn, account_id, ..nameless })
    }

    async fn checked_ticket(
        &self,
        key_id: &str,
        secret: &str,
        session_token: Option<&str>,
        origin: Origin,
    ) -> Result<Ticket> {
        let ticket = Ticket {
            key_id: key_id.into(),
            secret: secret.into(),
            session_token: session_token.map(Into::into),
            expires: now_millis() + SIGN_IN_SECONDS * 1000,
        };
        if let Err(error) = self.holder_of(&ticket, origin).await {
            // What was typed for an id that does not exist may be a secret.
            let is_known = self.backend.catalog().owner_of_key(key_id).is_some();
            self.audit.refused(is_known.then_some(key_id), origin, &error);
            return Err(error);
        }
        Ok(ticket)
    }

    fn open_ticket(&self, text: &str) -> Option<Ticket> {
        let ticket = self.master().unwrap(CONTEXT, &BASE64_URL_SAFE_NO_PAD.decode(text).ok()?)?;
        Ticket::decode(&*ticket).ok().filter(|ticket| now_millis() < ticket.expires)
    }

    async fn holder_of<'a>(&self, ticket: &'a Ticket, origin: Origin) -> Result<Caller<'a>> {
        self.backend.check_master()?;
        self.catch_up().await?;
        if self.backend.catalog().has_ended_ticket(ticket.expires) {
            return Err(ErrorKind::AccessDenied.with("You have signed out."));
        }
        let prove = |secret: &str| match secret.as_bytes().ct_eq(ticket.secret.as_bytes()).into() {
            true => Ok(()),
            false => Err(ErrorKind::SignatureDoesNotMatch.with("The secret is not that key's.")),
        };
        self.identify(&ticket.key_id, ticket.session_token.as_deref(), None, origin, prove).await
    }
}
