//! Adding and removing a labelled statement of a queue's policy.

use ferryq_catalog::Queue;
use serde_json::{Value, json};

use super::address::is_account_id;
use super::policy::{OF_A_QUEUE, Policy, over_limit};
use crate::access::{OWNER_ONLY, root_arn};
use crate::input::{AddPermission, List, RemovePermission, Text, is_identifier, required};
use crate::{Api, Caller, Error, Output, Result, Service};

impl Service {
    pub(crate) async fn add_permission(
        &self,
        caller: &Caller<'_>,
        input: AddPermission<'_>,
    ) -> Result<Output> {
        let url = required("QueueUrl", input.queue_url)?;
        let label = required("Label", input.label)?;
        let accounts = required("AWSAccountIds", input.account_ids.filter(|it| !it.is_empty()))?;
        let actions = required("Actions", input.actions.filter(|it| !it.is_empty()))?;
        let queue = self.queue_at(caller, &url).await?;
        caller.note(&*label);
        let arn = self.arn(&queue);
        let statement = statement(&label, accounts, actions, &arn)?;
        self.update_queue(queue, |queue| add(queue, &arn, &label, statement.clone())).await
    }

    pub(crate) async fn remove_permission(
        &self,
        caller: &Caller<'_>,
        input: RemovePermission<'_>,
    ) -> Result<Output> {
        let url = required("QueueUrl", input.queue_url)?;
        let label = required("Label", input.label)?;
        let queue = self.queue_at(caller, &url).await?;
        caller.note(&*label);
        let arn = self.arn(&queue);
        self.update_queue(queue, |queue| remove(queue, &arn, &label)).await
    }
}

fn statement(
    label: &str,
    accounts: List<Text<'_>, { OF_A_QUEUE.principals }>,
    actions: List<Text<'_>, 7>,
    queue_arn: &str,
) -> Result<Value> {
    if !is_identifier(label) {
        let reason = "Must be 1 to 80 alphanumeric characters, hyphens or underscores.";
        return Err(Error::invalid_value("Label", label, reason));
    }
    let accounts =
        accounts.or_count().map_err(|_| over_limit(OF_A_QUEUE.principals, "principals"))?;
    let actions = actions.or_count().map_err(|_| over_limit(7, "actions in a statement"))?;
    if let Some(account) = accounts.iter().find(|account| !is_account_id(account)) {
        return Err(Error::invalid_value("AWSAccountId", &**account, "Must be 12 digits."));
    }
    for action in actions.iter().map(|action| &**action) {
        let reason = if OWNER_ONLY.contains(&action) {
            "Only the queue owner is allowed to invoke this action."
        } else if action != "*" && !Api::Sqs.action_names().contains(&action) {
            "Must be the name of an SQS action, or *."
        } else {
            continue;
        };
        return Err(Error::invalid_value("ActionName", format_args!("SQS:{action}"), reason));
    }
    Ok(json!({
        "Sid": label,
        "Effect": "Allow",
        "Principal": {"AWS": one_or_many(accounts.iter().map(|account| root_arn(account)))},
        "Action": one_or_many(actions.iter().map(|action| format!("SQS:{}", &**action))),
        "Resource": queue_arn,
    }))
}

fn one_or_many(texts: impl Iterator<Item = String>) -> Value {
    match <[String; 1]>::try_from(texts.collect::<Vec<_>>()) {
        Ok([one]) => one.into(),
        Err(many) => many.into(),
    }
}

fn add(queue: &mut Queue, arn: &str, label: &str, statement: Value) -> Result<()> {
    edit_statements(queue, arn, |statements| {
        if statements.iter().any(|statement| statement["Sid"] == label) {
            return Err(Error::invalid_value("Label", label, "Already exists."));
        }
        statements.push(statement);
        Ok(())
    })
}

fn remove(queue: &mut Queue, arn: &str, label: &str) -> Result<()> {
    edit_statements(queue, arn, |statements| {
        match statements.extract_if(.., |statement| statement["Sid"] == label).count() {
            0 => Err(Error::invalid_value("Label", label, "can't find label.")),
            _ => Ok(()),
        }
    })
}

/// A policy is made for the first statement, and goes with the last.
fn edit_statements(
    queue: &mut Queue,
    arn: &str,
    edit: impl FnOnce(&mut Vec<Value>) -> Result<()>,
) -> Result<()> {
    let text = &mut queue.settings.get_or_insert_default().policy;
    let mut policy = text.as_deref().map_or_else(|| Ok(Policy::empty(arn)), Policy::parse)?;
    let mut statements = policy.statements().to_vec();
    edit(&mut statements)?;
    policy.set_statements(statements);
    *text = if policy.statements().is_empty() { None } else { Some(policy.to_text(OF_A_QUEUE)?) };
    Ok(())
}
