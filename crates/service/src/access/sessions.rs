//! Temporary credentials. A session is stored nowhere: its token holds all of it, wrapped, so any
//! node can check it, and it ends with its role.

use base64::prelude::{BASE64_STANDARD, Engine};
use ferryq_catalog::IdentityKind;
use ferryq_crypto::Master;
use ferryq_policy::{Kind, Policy};
use prost::Message;
use serde_json::json;

use super::proto::SessionToken;
use super::{Asked, Caller, Target};
use crate::clock::date;
use crate::error::validation;
use crate::iam::{check_name, check_policy, new_id, new_secret};
use crate::input::{AssumeRole, required};
use crate::{ErrorKind, Output, Result, Service, now_millis};

const SHORTEST_SECONDS: u32 = 900;
const USUAL_SECONDS: u32 = 3600;
/// The token has to fit into a header.
const MAX_POLICY_BYTES: usize = 2048;
const MAX_EXTERNAL_ID_BYTES: usize = 1224;
/// With the longest path and name.
const MAX_ARN_BYTES: usize = 640;

pub(super) struct Session {
    pub(super) role: u64,
    pub(super) secret: String,
    pub(super) arn: String,
    pub(super) id: String,
    pub(super) policy: Option<Policy>,
    pub(super) policy_text: Option<String>,
    pub(super) issued: u64,
    expires: u64,
}

impl Session {
    /// `None` unless this cluster issued the token, with that key.
    pub(super) fn open(master: &Master, key_id: &str, token: &str) -> Option<Box<Self>> {
        let token = master.unwrap(&context_of(key_id), &BASE64_STANDARD.decode(token).ok()?)?;
        Message::decode(&*token).ok().map(Self::of)
    }

    pub(super) fn of(token: SessionToken) -> Box<Self> {
        let SessionToken { role, secret, arn, id, policy: policy_text, issued, expires } = token;
        let policy = policy_text.as_deref().map(Policy::parse);
        Box::new(Self { role, secret, arn, id, policy, policy_text, issued, expires })
    }

    pub(super) fn check_not_expired(&self) -> Result<()> {
        if now_millis() >= self.expires {
            let message = "The security token included in the request is expired";
            return Err(ErrorKind::ExpiredToken.with(message));
        }
        Ok(())
    }
}

impl Service {
    pub(crate) async fn assume_role(
        &self,
        caller: &Caller<'_>,
        input: AssumeRole<'_>,
    ) -> Result<Output> {
        let arn = required("RoleArn", input.role_arn)?;
        let name = required("RoleSessionName", input.role_session_name)?;
        check_name("RoleSessionName", &name, 2..=64)?;
        if input.external_id.as_ref().is_some_and(|id| id.len() > MAX_EXTERNAL_ID_BYTES) {
            return Err(validation(format!(
                "ExternalId can have at most {MAX_EXTERNAL_ID_BYTES} characters."
            )));
        }
        let policy = input.policy.map(|it| it.0.into_owned());
        if let Some(policy) = &policy {
            check_policy(policy, Kind::Identity, MAX_POLICY_BYTES)?;
        }
        // Ignoring them would give more than was asked for.
        if input.policy_arns.is_some_and(|arns| !arns.is_empty()) {
            return Err(validation("There are no managed policies. Give the policy itself."));
        }
        if input.tags.is_some_and(|tags| !tags.is_empty()) {
            return Err(validation("There are no session tags. Tag the role, or give a Policy."));
        }

        let (account_id, role_name) =
            parse_role_arn(&arn).ok_or_else(|| validation("RoleArn is not the ARN of a role."))?;
        let find = |it: &ferryq_catalog::Catalog| {
            it.identity(account_id, IdentityKind::Role, role_name).cloned()
        };
        let role = self.look_up(find).await?.filter(|role| super::arn_of(role) == *arn);
        // A role that does not exist is refused as one that trusts nobody.
        let trust = role.as_ref().map(|role| Policy::parse(&role.trust_policy));
        let facts = [
            ("sts:rolesessionname", Some(&*name)),
            ("sts:externalid", input.external_id.as_deref()),
        ];
        let target = Target {
            policy: trust.as_ref(),
            is_role: true,
            tags: role.as_ref().map(|role| &role.tags),
            asked: Asked { facts: &facts, ..Asked::default() },
            ..Target::new(arn.to_string(), account_id)
        };
        self.authorize(caller, caller.action, &target)?;
        let role = role.ok_or_else(|| ErrorKind::AccessDenied.with("The role does not exist."))?;

        let longest = if caller.kind() == Some(IdentityKind::Role) {
            USUAL_SECONDS
        } else {
            role.max_session_seconds
        };
        let seconds = input
            .duration_seconds
            .map_or(Some(USUAL_SECONDS), |it| it.if_within(SHORTEST_SECONDS..=longest));
        let seconds = seconds.ok_or_else(|| {
            validation(format!("DurationSeconds must be from {SHORTEST_SECONDS} to {longest}."))
        })?;
        let session = SessionToken {
            role: role.id,
            secret: new_secret(),
            arn: format!("arn:aws:sts::{account_id}:assumed-role/{}/{}", role.name, &*name),
            id: format!("{}:{}", role.unique_id, &*name),
            policy,
            issued: now_millis(),
            expires: now_millis() + u64::from(seconds) * 1000,
        };
        let key_id = new_id("ASIA", 16);
        caller.note(format!("{} with {key_id}", session.arn));
        let token = self.master().wrap(&context_of(&key_id), &session.encode_to_vec());
        Ok(Output::Record(json!({
            "Credentials": {
                "AccessKeyId": key_id,
                "SecretAccessKey": session.secret,
                "SessionToken": BASE64_STANDARD.encode(token),
                "Expiration": date(session.expires),
            },
            "AssumedRoleUser": {"AssumedRoleId": session.id, "Arn": session.arn},
        })))
    }
}

/// The account and the name.
fn parse_role_arn(arn: &str) -> Option<(&str, &str)> {
    let (account_id, path) = arn.strip_prefix("arn:aws:iam::")?.split_once(":role/")?;
    Some((account_id, path.rsplit('/').next()?)).filter(|_| arn.len() <= MAX_ARN_BYTES)
}

fn context_of(key_id: &str) -> Vec<u8> {
    format!("session {key_id}").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_good_with_its_own_key_and_cluster_until_it_expires() {
        let master = Master::generate();
        let token = |expires| {
            let token = SessionToken { expires, ..SessionToken::default() }.encode_to_vec();
            BASE64_STANDARD.encode(master.wrap(&context_of("ASIA1"), &token))
        };
        let (good, stale) = (token(now_millis() + 60_000), token(now_millis()));
        assert_eq!(Session::open(&master, "ASIA1", &good).unwrap().check_not_expired(), Ok(()));
        assert!(Session::open(&master, "ASIA2", &good).is_none());
        assert!(Session::open(&Master::generate(), "ASIA1", &good).is_none());
        let refusal = Session::open(&master, "ASIA1", &stale).unwrap().check_not_expired();
        assert_eq!(refusal.unwrap_err().kind, ErrorKind::ExpiredToken);
    }
}
