//! The IAM API: users, their access keys, roles, and the inline policies of both.

mod access_keys;
mod entities;
mod policies;
mod syntax;

use std::sync::Arc;

use ferryq_catalog::{Identity, IdentityKind, Outcome, change};
use serde_json::{Value, json};

pub(crate) use self::syntax::{check_name, check_policy, new_id, new_secret};
use crate::access::{Asked, Target, arn_of};
use crate::error::validation;
use crate::input::{Iam, required};
use crate::{ATTEMPTS, Caller, Error, ErrorKind, Output, Result, Service, contended};

const USUAL_PAGE: u32 = 100;

impl Service {
    /// The user or role that the request names, once the caller may do this to it.
    async fn entity(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Arc<Identity>> {
        self.entity_for_tags(caller, kind, input, Asked::default()).await
    }

    async fn entity_for_tags(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
        asked: Asked<'_>,
    ) -> Result<Arc<Identity>> {
        let name = name_in(input, kind)?;
        // Tools read back what they have just written, through any node.
        self.backend.refresh_catalog().await?;
        let found = self.backend.catalog().identity(&caller.account_id, kind, name).cloned();
        let absent = new_entity(caller, kind, name, "/");
        self.authorize_on_entity(
            caller,
            caller.action,
            found.as_deref().unwrap_or(&absent),
            asked,
        )?;
        found.ok_or_else(|| no_such(noun(kind), name))
    }

    /// Without a name, it is the caller, who may be a root.
    async fn user_or_caller(&self, caller: &Caller<'_>, input: &Iam<'_>) -> Result<Arc<Identity>> {
        if input.user_name.is_some() {
            return self.entity(caller, IdentityKind::User, input).await;
        }
        let kind = caller.kind().filter(|&kind| kind != IdentityKind::Role);
        let kind = kind.ok_or_else(|| {
            validation("Must specify userName when calling with non-User credentials")
        })?;
        let name = caller.identity().map_or("", |it| &it.name);
        self.backend.refresh_catalog().await?;
        let found = self.backend.catalog().identity(&caller.account_id, kind, name).cloned();
        let found = found.ok_or_else(|| no_such("user", name))?;
        self.authorize_on_entity(caller, caller.action, &found, Asked::default()).map(|()| found)
    }

    fn authorize_on_entity(
        &self,
        caller: &Caller<'_>,
        action: &str,
        entity: &Identity,
        asked: Asked<'_>,
    ) -> Result<()> {
        let target = Target::new(arn_of(entity), &entity.account_id);
        self.authorize(caller, action, &Target { tags: Some(&entity.tags), asked, ..target })
    }

    /// Commits the change that `derive` makes from a copy of the identity. If that has changed
    /// meanwhile, `derive` is given the newer one.
    async fn change_entity(
        &self,
        mut entity: Arc<Identity>,
        derive: impl Fn(Identity) -> Result<change::Kind>,
    ) -> Result<Output> {
        for _ in 0..ATTEMPTS {
            match self.backend.change_catalog(derive(Identity::clone(&entity))?).await? {
                Outcome::Done => return Ok(Output::Nothing),
                Outcome::StaleVersion => {}
                outcome => return Err(Error::unexpected(outcome)),
            }
            let newer = self.backend.catalog().identity_by_id(entity.id).cloned();
            entity = newer.ok_or_else(|| no_such(noun(entity.kind()), &entity.name))?;
        }
        Err(contended())
    }

    async fn edit_entity(
        &self,
        entity: Arc<Identity>,
        edit: impl Fn(&mut Identity) -> Result<()>,
    ) -> Result<Output> {
        let derive = |mut copy| edit(&mut copy).map(|()| change::Kind::PutIdentity(copy));
        self.change_entity(entity, derive).await
    }
}

fn name_in<'a>(input: &'a Iam<'_>, kind: IdentityKind) -> Result<&'a str> {
    let (parameter, name) = match kind {
        IdentityKind::Role => ("RoleName", &input.role_name),
        _ => ("UserName", &input.user_name),
    };
    check_name(parameter, required(parameter, name.as_deref())?, 1..=64)
}

fn new_entity(caller: &Caller<'_>, kind: IdentityKind, name: &str, path: &str) -> Identity {
    let (account_id, name, path) = (caller.account_id.clone(), name.to_owned(), path.to_owned());
    Identity { account_id, kind: kind.into(), name, path, ..Identity::default() }
}

/// One page of `items`, which are in order of their markers. A marker is where the page before ended.
fn page<T>(
    input: &Iam<'_>,
    list: &str,
    items: impl IntoIterator<Item = (String, T)>,
    describe: impl Fn(T) -> Value,
) -> Result<Output> {
    let size = input.max_items.map_or(Some(USUAL_PAGE), |size| size.if_within(1..=1000));
    let size = size.ok_or_else(|| validation("MaxItems must be from 1 to 1000."))?;
    let after = input.marker.as_deref().unwrap_or_default();
    let mut left = items.into_iter().filter(|(marker, _)| **marker > *after);
    let (mut markers, listed): (Vec<_>, Vec<_>) =
        left.by_ref().take(size as usize).map(|(marker, it)| (marker, describe(it))).unzip();
    let marker = left.next().and(markers.pop());
    Ok(Output::Record(json!({list: listed, "IsTruncated": marker.is_some(), "Marker": marker})))
}

fn noun(kind: IdentityKind) -> &'static str {
    if kind == IdentityKind::Role { "role" } else { "user" }
}

fn no_such(noun: &str, name: &str) -> Error {
    ErrorKind::NoSuchEntity.with(format!("The {noun} with name {name} cannot be found."))
}
