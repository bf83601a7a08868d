//! The inline policies of users and roles.

use ferryq_catalog::{Identity, IdentityKind};
use ferryq_policy::Kind;
use serde_json::{Value, json};

use super::entities::title;
use super::syntax::{encoded, policy_size};
use super::{check_name, check_policy, no_such, noun, page};
use crate::error::over_quota;
use crate::input::{Iam, required};
use crate::{Caller, Error, Output, Result, Service};

/// For all of one user's or role's together. IAM gives a user less, but has managed policies.
const MAX_SIZE: usize = 10_240;

impl Service {
    pub(crate) async fn put_policy(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let (name, entity) = (policy_name(caller, input)?, self.entity(caller, kind, input).await?);
        let document = required("PolicyDocument", input.policy_document.as_deref())?;
        check_policy(document, Kind::Identity, MAX_SIZE)?;
        let put = |entity: &mut Identity| {
            entity.policies.insert(name.to_owned(), document.to_owned());
            let size: usize = entity.policies.values().map(|text| policy_size(text)).sum();
            if size > MAX_SIZE { Err(over_quota("PolicySize", MAX_SIZE)) } else { Ok(()) }
        };
        self.edit_entity(entity, put).await
    }

    pub(crate) async fn get_policy(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let (name, entity) = (policy_name(caller, input)?, self.entity(caller, kind, input).await?);
        let document = entity.policies.get(name).ok_or_else(|| no_such_policy(kind, name))?;
        Ok(Output::Record(json!({
            format!("{}Name", title(kind)): entity.name,
            "PolicyName": name,
            "PolicyDocument": encoded(document),
        })))
    }

    pub(crate) async fn list_policies(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let entity = self.entity(caller, kind, input).await?;
        page(
            input,
            "PolicyNames",
            entity.policies.keys().map(|name| (name.clone(), &**name)),
            Value::from,
        )
    }

    pub(crate) async fn delete_policy(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let (name, entity) = (policy_name(caller, input)?, self.entity(caller, kind, input).await?);
        let delete = |it: &mut Identity| {
            it.policies.remove(name).map(drop).ok_or_else(|| no_such_policy(kind, name))
        };
        self.edit_entity(entity, delete).await
    }
}

fn policy_name<'a>(caller: &Caller<'_>, input: &'a Iam<'_>) -> Result<&'a str> {
    let name = required("PolicyName", input.policy_name.as_deref())?;
    check_name("PolicyName", name, 1..=128).inspect(|&name| caller.note(name))
}

fn no_such_policy(kind: IdentityKind, name: &str) -> Error {
    no_such(&format!("{} policy", noun(kind)), name)
}
