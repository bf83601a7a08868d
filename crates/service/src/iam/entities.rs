//! Creating, describing, tagging and deleting users and roles.

use std::collections::{BTreeMap, BTreeSet};

use ferryq_catalog::{DeleteIdentity, Identity, IdentityKind, Outcome, change};
use ferryq_policy::Kind;
use serde_json::{Value, json};

use super::syntax::{check_path, encoded};
use super::{check_policy, name_in, new_entity, new_id, page};
use crate::access::Asked;
use crate::access::arn_of;
use crate::clock::date;
use crate::error::{over_quota, validation};
use crate::input::{Iam, Text, required};
use crate::queues::tags::{MAX_TAGS, check_tag, keys_to_remove};
use crate::{Caller, Error, ErrorKind, Output, Result, Service, forbidden_character, now_millis};

const MAX_OF_A_KIND: usize = 5000;
const MAX_TRUST_POLICY_SIZE: usize = 4096;
const SESSION_SECONDS: std::ops::RangeInclusive<u32> = 3600..=43_200;

impl Service {
    pub(crate) async fn create_entity(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let path = check_path(input.path.as_deref().unwrap_or("/"))?;
        let (mut entity, tags) =
            (new_entity(caller, kind, name_in(input, kind)?, path), tags_in(input)?);
        self.authorize_on_entity(caller, caller.action, &entity, Asked::tags(&tags))?;
        let is_role = kind == IdentityKind::Role;
        if !tags.is_empty() {
            let action = if is_role { "TagRole" } else { "TagUser" };
            self.authorize_on_entity(caller, action, &entity, Asked::tags(&tags))?;
        }
        // Ignoring it would give more than was asked for.
        if input.permissions_boundary.is_some() {
            return Err(validation(
                "There are no managed policies, and so no PermissionsBoundary.",
            ));
        }
        if is_role {
            let trust_policy = input.assume_role_policy_document.as_deref();
            set_trust_policy(&mut entity, required("AssumeRolePolicyDocument", trust_policy)?)?;
            entity.max_session_seconds = *SESSION_SECONDS.start();
            set_role_settings(&mut entity, input)?;
        }
        if self.backend.catalog().identities(&caller.account_id, kind).count() >= MAX_OF_A_KIND {
            return Err(over_quota(&format!("{}sPerAccount", title(kind)), MAX_OF_A_KIND));
        }
        entity.unique_id = new_id(if is_role { "AROA" } else { "AIDA" }, 17);
        (entity.tags, entity.created_timestamp) = (tags, now_millis());
        match self.backend.change_catalog(change::Kind::PutIdentity(entity.clone())).await? {
            Outcome::Done => Ok(Output::Record(json!({title(kind): describe(&entity)}))),
            Outcome::NameTaken => Err(ErrorKind::EntityAlreadyExists.with(format!(
                "{} with name {} already exists.",
                title(kind),
                entity.name
            ))),
            outcome => Err(Error::unexpected(outcome)),
        }
    }

    pub(crate) async fn get_entity(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let entity = match kind {
            IdentityKind::Role => self.entity(caller, kind, input).await?,
            _ => self.user_or_caller(caller, input).await?,
        };
        Ok(Output::Record(json!({title(kind): describe(&entity)})))
    }

    pub(crate) async fn list_entities(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let prefix = input.path_prefix.as_deref().unwrap_or("/");
        self.authorize_on_entity(
            caller,
            caller.action,
            &new_entity(caller, kind, "", "/"),
            Asked::default(),
        )?;
        self.backend.refresh_catalog().await?;
        let catalog = self.backend.catalog();
        let entities =
            catalog.identities(&caller.account_id, kind).filter(|it| it.path.starts_with(prefix));
        let entities = entities.map(|it| (it.name.to_ascii_lowercase(), &**it));
        // Reading tags takes a permission of its own.
        let without_tags = |entity: &Identity| {
            let mut described = describe(entity);
            described["Tags"].take();
            described
        };
        page(input, &format!("{}s", title(kind)), entities, without_tags)
    }

    pub(crate) async fn delete_entity(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let delete = |Identity { id, version, keys, policies, .. }| {
            let left = match (keys.is_empty(), policies.is_empty()) {
                (true, true) => {
                    return Ok(change::Kind::DeleteIdentity(DeleteIdentity { id, version }));
                }
                (false, _) => "access keys",
                (true, false) => "policies",
            };
            Err(ErrorKind::DeleteConflict
                .with(format!("Cannot delete entity, must delete {left} first.")))
        };
        self.change_entity(self.entity(caller, kind, input).await?, delete).await
    }

    pub(crate) async fn update_role(&self, caller: &Caller<'_>, input: &Iam<'_>) -> Result<Output> {
        let role = self.entity(caller, IdentityKind::Role, input).await?;
        self.edit_entity(role, |role| set_role_settings(role, input)).await?;
        Ok(Output::Record(json!({})))
    }

    pub(crate) async fn update_role_description(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let description = Some(required("Description", input.description.clone())?);
        let only = Iam { role_name: input.role_name.clone(), description, ..Iam::default() };
        self.update_role(caller, &only).await?;
        self.get_entity(caller, IdentityKind::Role, &only).await
    }

    pub(crate) async fn update_trust_policy(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let document = required("PolicyDocument", input.policy_document.as_deref())?;
        let role = self.entity(caller, IdentityKind::Role, input).await?;
        self.edit_entity(role, |role| set_trust_policy(role, document)).await
    }

    pub(crate) async fn tag_entity(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let tags = tags_in(input)?;
        let entity = self.entity_for_tags(caller, kind, input, Asked::tags(&tags)).await?;
        let tag = |entity: &mut Identity| {
            entity.tags.retain(|key, _| !tags.keys().any(|new| new.eq_ignore_ascii_case(key)));
            entity.tags.extend(tags.clone());
            if entity.tags.len() > MAX_TAGS { Err(over_quota("Tags", MAX_TAGS)) } else { Ok(()) }
        };
        self.edit_entity(entity, tag).await
    }

    pub(crate) async fn untag_entity(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let keys = keys_to_remove(required("TagKeys", input.tag_keys.clone())?)?;
        let entity = self.entity_for_tags(caller, kind, input, Asked::tags(&keys)).await?;
        let untag = |entity: &mut Identity| {
            entity
                .tags
                .retain(|key, _| !keys.keys().any(|removed| removed.eq_ignore_ascii_case(key)));
            Ok(())
        };
        self.edit_entity(entity, untag).await
    }

    pub(crate) async fn list_entity_tags(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let entity = self.entity(caller, kind, input).await?;
        page(input, "Tags", entity.tags.iter().map(|tag| (tag.0.clone(), tag)), describe_tag)
    }

    /// For what nothing here can have, but Terraform asks about before it reads or deletes.
    pub(crate) async fn list_none(
        &self,
        caller: &Caller<'_>,
        kind: IdentityKind,
        input: &Iam<'_>,
        list: &str,
    ) -> Result<Output> {
        self.entity(caller, kind, input).await?;
        page(input, list, [], |()| Value::Null)
    }
}

fn set_trust_policy(role: &mut Identity, document: &str) -> Result<()> {
    check_policy(document, Kind::Trust, MAX_TRUST_POLICY_SIZE)?;
    document.clone_into(&mut role.trust_policy);
    Ok(())
}

fn set_role_settings(role: &mut Identity, input: &Iam<'_>) -> Result<()> {
    if let Some(text) = input.description.as_deref() {
        if text.chars().count() > 1000 || forbidden_character(text.as_bytes()).is_some() {
            return Err(validation("Description must have at most 1000 printable characters."));
        }
        text.clone_into(&mut role.description);
    }
    if let Some(seconds) = input.max_session_duration {
        let invalid = || validation("MaxSessionDuration must be from 3600 to 43200.");
        role.max_session_seconds = seconds.if_within(SESSION_SECONDS).ok_or_else(invalid)?;
    }
    Ok(())
}

fn tags_in(input: &Iam<'_>) -> Result<BTreeMap<String, String>> {
    let tags = input
        .tags
        .clone()
        .unwrap_or_default()
        .0
        .or_count()
        .map_err(|_| over_quota("Tags", MAX_TAGS))?;
    let keys: BTreeSet<_> = tags.iter().map(|(key, _)| key.to_ascii_lowercase()).collect();
    if keys.len() < tags.len() {
        return Err(
            ErrorKind::InvalidInput.with("Two tags have the same key. Case does not count.")
        );
    }
    let check = |(key, value): (Text<'_>, Text<'_>)| {
        check_tag(&key, &value).map_err(|error| validation(error.message))?;
        Ok((key.to_string(), value.to_string()))
    };
    tags.into_iter().map(check).collect()
}

fn describe(entity: &Identity) -> Value {
    let (title, is_role) = (title(entity.kind()), entity.kind() == IdentityKind::Role);
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    json!({
        "Path": given(&entity.path),
        format!("{title}Name"): given(&entity.name),
        format!("{title}Id"): entity.unique_id,
        "Arn": arn_of(entity),
        "CreateDate": date(entity.created_timestamp),
        "AssumeRolePolicyDocument": is_role.then(|| encoded(&entity.trust_policy)),
        "Description": given(&entity.description),
        "MaxSessionDuration": is_role.then_some(entity.max_session_seconds),
        "Tags": (!entity.tags.is_empty()).then(|| Value::from_iter(entity.tags.iter().map(describe_tag))),
    })
}

fn describe_tag((key, value): (&String, &String)) -> Value {
    json!({"Key": key, "Value": value})
}

pub(super) fn title(kind: IdentityKind) -> &'static str {
    if kind == IdentityKind::Role { "Role" } else { "User" }
}
