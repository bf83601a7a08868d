//! Administering the cluster's own keys.

use ferryq_catalog::{Key, Outcome, change};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{MANAGED_ALIAS, short_name};
use crate::clock::date;
use crate::error::{over_quota, validation};
use crate::input::{CreateKey, OnKey, required};
use crate::{ATTEMPTS, Caller, Error, ErrorKind, Output, Result, Service, contended};

const MAX_KEYS: usize = 10_000;
const MAX_VERSIONS: usize = 1000;

impl Service {
    pub(crate) async fn create_key(
        &self,
        caller: &Caller<'_>,
        input: CreateKey<'_>,
    ) -> Result<Output> {
        self.administer(caller).await?;
        let name = input
            .key_id
            .map_or_else(|| Uuid::new_v4().to_string(), |id| short_name(&id).to_owned());
        if !is_key_name(&name) || name.contains('/') {
            return Err(validation("KeyId must have 1 to 250 letters, digits, - or _."));
        }
        let alias = input.alias.map(|alias| check_alias(&alias)).transpose()?;
        if self.backend.catalog().keys().count() >= MAX_KEYS {
            return Err(over_quota("Keys", MAX_KEYS));
        }
        caller.note(&name);
        let mut key = Key { name, alias, is_enabled: true, ..Key::default() };
        self.add_data_key(&mut key, &rand::random::<[u8; 32]>());
        match self.backend.change_catalog(change::Kind::PutKey(key.clone())).await? {
            Outcome::Done => Ok(Output::Record(describe(&key))),
            Outcome::NameTaken => {
                Err(ErrorKind::EntityAlreadyExists
                    .with("A key with that id or alias already exists."))
            }
            outcome => Err(Error::unexpected(outcome)),
        }
    }

    pub(crate) async fn list_keys(&self, caller: &Caller<'_>) -> Result<Output> {
        self.administer(caller).await?;
        let catalog = self.backend.catalog();
        let founded = catalog.accounts().next().map(|root| date(root.created_timestamp));
        let managed = json!({"KeyId": "managed", "Alias": MANAGED_ALIAS, "Enabled": true, "Versions": 1, "CreateDate": founded});
        let own = catalog.keys().filter(|key| !key.is_external).map(|key| describe(key));
        Ok(Output::Record(json!({"Keys": Value::from_iter([managed].into_iter().chain(own))})))
    }

    pub(crate) async fn set_key_enabled(
        &self,
        caller: &Caller<'_>,
        input: OnKey<'_>,
        is_enabled: bool,
    ) -> Result<Output> {
        self.edit_named_key(caller, input, |key| key.is_enabled = is_enabled).await
    }

    /// Messages that are already stored keep the version that sealed them.
    pub(crate) async fn rotate_key(&self, caller: &Caller<'_>, input: OnKey<'_>) -> Result<Output> {
        self.edit_named_key(caller, input, |key| {
            self.add_data_key(key, &rand::random::<[u8; 32]>())
        })
        .await
    }

    async fn edit_named_key(
        &self,
        caller: &Caller<'_>,
        input: OnKey<'_>,
        edit: impl Fn(&mut Key),
    ) -> Result<Output> {
        self.administer(caller).await?;
        let name = required("KeyId", input.key_id)?;
        if [MANAGED_ALIAS, "managed"].contains(&short_name(&name)) {
            return Err(validation(format!("{MANAGED_ALIAS} cannot be changed.")));
        }
        for _ in 0..ATTEMPTS {
            let mut key = Key::clone(&*self.own_key(&name).await?);
            caller.note(&key.name);
            edit(&mut key);
            if key.data_keys.len() > MAX_VERSIONS {
                return Err(over_quota("VersionsPerKey", MAX_VERSIONS));
            }
            if self.backend.change_catalog(change::Kind::PutKey(key.clone())).await?
                == Outcome::Done
            {
                return Ok(Output::Record(describe(&key)));
            }
        }
        Err(contended())
    }
}

fn check_alias(given: &str) -> Result<String> {
    let name = given.strip_prefix("alias/").unwrap_or(given);
    if !is_key_name(name) || name.starts_with("aws/") {
        return Err(validation(
            "An alias has 1 to 250 letters, digits, /, - or _, and cannot start with aws/.",
        ));
    }
    Ok(format!("alias/{name}"))
}

fn is_key_name(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"/-_".contains(&byte);
    (1..=250).contains(&text.len()) && text.bytes().all(is_allowed)
}

fn describe(key: &Key) -> Value {
    json!({
        "KeyId": key.name,
        "Alias": key.alias,
        "Enabled": key.is_enabled,
        "Versions": key.data_keys.len(),
        "CreateDate": key.data_keys.first().map(|first| date(first.created_timestamp)),
    })
}
