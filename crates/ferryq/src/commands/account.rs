//! `ferryq account`.

use serde::Deserialize;
use serde_json::json;

use super::{Options, output};

#[derive(clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make an account with its own queue names, and print its root key, this once
    Create {
        /// A name to know it by
        name: Option<String>,
        /// Its 12 digits in queue URLs and ARNs [default: random]
        #[arg(long, value_name = "DIGITS")]
        account_id: Option<String>,
    },
    /// List the accounts
    List,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Created {
    account_id: String,
    access_key_id: String,
    secret_access_key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    accounts: Vec<Account>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Account {
    account_id: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    create_date: String,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.action {
            Action::Create { name, account_id } => {
                output::make_private()?;
                let input = json!({ "Name": name, "AccountId": account_id });
                self.options.run("CreateAccount", input, |created: Created| {
                    output::variables(&[
                        ("AWS_ACCOUNT_ID", &created.account_id),
                        ("AWS_ACCESS_KEY_ID", &created.access_key_id),
                        ("AWS_SECRET_ACCESS_KEY", &created.secret_access_key),
                    ])
                })
            }
            Action::List => self.options.run("ListAccounts", json!({}), |listing: Listing| {
                let row = |it: Account| [it.account_id, it.name, it.create_date];
                output::table(["ACCOUNT", "NAME", "CREATED"], listing.accounts.into_iter().map(row))
            }),
        }
    }
}
