//! The access keys of users and roots. Each has two at most, so that one can be rotated.

use std::collections::BTreeMap;

use ferryq_catalog::{AccessKey, Identity, IdentityKind};
use serde_json::{Value, json};

use super::{new_entity, new_id, new_secret, page};
use crate::access::Asked;
use crate::clock::date;
use crate::error::{over_quota, validation};
use crate::input::{Iam, required};
use crate::{Caller, Error, ErrorKind, Output, Result, Service, stored_key};

const MAX_KEYS: usize = 2;

impl Service {
    /// With its secret, which is never shown again.
    pub(crate) fn new_access_key(&self) -> (AccessKey, String) {
        let secret = new_secret();
        (stored_key(self.master(), &new_id("AKIA", 16), &secret), secret)
    }

    pub(crate) async fn create_access_key(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let (owner, (key, secret)) =
            (self.user_or_caller(caller, input).await?, self.new_access_key());
        caller.note(&key.id);
        let mut described = describe(&owner, &key);
        described["SecretAccessKey"] = secret.into();
        let add = |owner: &mut Identity| {
            owner.keys.push(key.clone());
            if owner.keys.len() > MAX_KEYS {
                Err(over_quota("AccessKeysPerUser", MAX_KEYS))
            } else {
                Ok(())
            }
        };
        self.edit_entity(owner, add).await?;
        Ok(Output::Record(json!({"AccessKey": described})))
    }

    pub(crate) async fn list_access_keys(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let owner = self.user_or_caller(caller, input).await?;
        let keys: BTreeMap<_, _> = owner.keys.iter().map(|key| (key.id.clone(), key)).collect();
        page(input, "AccessKeyMetadata", keys, |key| describe(&owner, key))
    }

    /// Uses are not recorded, since each would be a write to the catalog.
    pub(crate) async fn get_access_key(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let id = required("AccessKeyId", input.access_key_id.as_deref())?;
        let owner = self.look_up(|catalog| catalog.owner_of_key(id).cloned()).await?;
        let owner = owner.filter(|owner| owner.account_id == caller.account_id);
        let nobody = new_entity(caller, IdentityKind::User, "", "/");
        self.authorize_on_entity(
            caller,
            caller.action,
            owner.as_deref().unwrap_or(&nobody),
            Asked::default(),
        )?;
        Ok(Output::Record(json!({
            "UserName": user_name(&*owner.ok_or_else(|| no_such_key(id))?),
            "AccessKeyLastUsed": {"ServiceName": "N/A", "Region": "N/A"},
        })))
    }

    pub(crate) async fn update_access_key(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
    ) -> Result<Output> {
        let is_active = match required("Status", input.status.as_deref())? {
            "Active" => true,
            "Inactive" => false,
            _ => return Err(validation("Status must be Active or Inactive.")),
        };
        let change = if is_active { "activated" } else { "deactivated" };
        self.edit_key(caller, input, change, |keys, at| keys[at].is_active = is_active).await
    }

    pub(crate) async fn delete_access_key(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
    ) -> Result<Output> {
        self.edit_key(caller, input, "deleted", |keys, at| drop(keys.remove(at))).await
    }

    async fn edit_key(
        &self,
        caller: &Caller<'_>,
        input: &Iam<'_>,
        change: &str,
        edit: impl Fn(&mut Vec<AccessKey>, usize),
    ) -> Result<Output> {
        let id = required("AccessKeyId", input.access_key_id.as_deref())?;
        caller.note(format!("{change} {id}"));
        let edit = |owner: &mut Identity| {
            let at =
                owner.keys.iter().position(|key| key.id == id).ok_or_else(|| no_such_key(id))?;
            edit(&mut owner.keys, at);
            if owner.kind() == IdentityKind::Root && !owner.keys.iter().any(|key| key.is_active) {
                return Err(ErrorKind::DeleteConflict
                    .with("This is the root's last active access key. Create another first."));
            }
            Ok(())
        };
        self.edit_entity(self.user_or_caller(caller, input).await?, edit).await
    }
}

fn describe(owner: &Identity, key: &AccessKey) -> Value {
    json!({
        "UserName": user_name(owner),
        "AccessKeyId": key.id,
        "Status": if key.is_active { "Active" } else { "Inactive" },
        "CreateDate": date(key.created_timestamp),
    })
}

fn user_name(owner: &Identity) -> Option<&str> {
    (owner.kind() == IdentityKind::User).then_some(&owner.name)
}

fn no_such_key(id: &str) -> Error {
    ErrorKind::NoSuchEntity.with(format!("The Access Key with id {id} cannot be found."))
}
