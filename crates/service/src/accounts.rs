//! Accounts, which the first one administers along with the rest of the cluster.

use ferryq_catalog::{Identity, Outcome, change};
use serde_json::{Value, json};

use crate::clock::date;
use crate::error::{over_quota, validation};
use crate::iam::check_name;
use crate::input::CreateAccount;
use crate::queues::address::is_account_id;
use crate::{Caller, Error, ErrorKind, Output, Result, Service, now_millis};

const MAX_ACCOUNTS: usize = 10_000;

impl Service {
    pub(crate) async fn create_account(
        &self,
        caller: &Caller<'_>,
        input: CreateAccount<'_>,
    ) -> Result<Output> {
        self.administer(caller).await?;
        let name = check_name("Name", input.name.as_deref().unwrap_or_default(), 0..=64)?;
        let drawn = || rand::random_range(10u64.pow(11)..10u64.pow(12)).to_string();
        let id = input.account_id.map_or_else(drawn, |id| id.to_string());
        if !is_account_id(&id) {
            return Err(validation("AccountId must have 12 digits."));
        }
        if self.backend.catalog().accounts().count() >= MAX_ACCOUNTS {
            return Err(over_quota("Accounts", MAX_ACCOUNTS));
        }
        let (key, secret) = self.new_access_key();
        caller.note(format!("{id} with {}", key.id));
        let created = json!({"AccountId": id, "Name": name, "AccessKeyId": key.id, "SecretAccessKey": secret});
        let root = Identity {
            name: name.to_owned(),
            keys: vec![key],
            ..Identity::root(&id, now_millis())
        };
        match self.backend.change_catalog(change::Kind::PutIdentity(root)).await? {
            Outcome::Done => Ok(Output::Record(created)),
            Outcome::NameTaken => {
                Err(ErrorKind::EntityAlreadyExists
                    .with(format!("The account {id} already exists.")))
            }
            outcome => Err(Error::unexpected(outcome)),
        }
    }

    pub(crate) async fn list_accounts(&self, caller: &Caller<'_>) -> Result<Output> {
        self.administer(caller).await?;
        let catalog = self.backend.catalog();
        let accounts = catalog.accounts().map(|root| {
            json!({"AccountId": root.account_id, "Name": root.name, "CreateDate": date(root.created_timestamp)})
        });
        Ok(Output::Record(json!({"Accounts": Value::from_iter(accounts)})))
    }
}
