//! The two redrive policies: which dead-letter queue a source names, and which sources that queue
//! allows. Both are returned compact with sorted keys, which is how Terraform writes them.

use std::sync::Arc;

use ferryq_catalog::{Queue, RedrivePolicy};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::address::Arn;
use super::settings::Attributes;
use crate::{Caller, Error, Result, Service};

pub(super) const POLICY: &str = "RedrivePolicy";
pub(super) const ALLOW_POLICY: &str = "RedriveAllowPolicy";

/// Far above any valid policy, and checked first because a parsed document is many times larger.
const MAX_BYTES: usize = 16 * 1024;
const MAX_ALLOWED_SOURCES: usize = 10;

impl Service {
    /// Checks the dead-letter queue that `attributes` give `source`, if they give it one. Naming a new
    /// one is as good as taking from the one queue and sending to the other.
    pub(super) async fn check_dead_letter_queue(
        &self,
        caller: &Caller<'_>,
        source: &Arc<Queue>,
        attributes: &Attributes<'_>,
    ) -> Result<()> {
        let given = attributes.iter().rfind(|(name, _)| **name == *POLICY);
        let Some(text) = given.map(|(_, text)| &**text).filter(|text| !text.is_empty()) else {
            return Ok(());
        };
        let invalid = |reason| Error::invalid_value(POLICY, text, reason);
        let policy = parse_policy(text)?;
        let arn = Arn::parse(&policy.target_arn).filter(|it| it.account_id == source.account_id);
        let target = self.look_up(|catalog| catalog.queue(arn?.account_id, arn?.name).cloned());
        let target = target.await?.ok_or_else(|| invalid("Dead letter target does not exist."))?;
        let current = source.settings().redrive_policy.as_ref().filter(|_| source.version > 0);
        if current.is_none_or(|current| current.target_name != policy.target_name) {
            self.authorize_taking_from(caller, source)?;
            self.authorize_on(caller, "SendMessage", &target)?;
        }
        if target.settings().fifo.is_some() != source.settings().fifo.is_some() {
            return Err(invalid("Dead-letter queue must be same type of queue as the source.."));
        }
        let allowed = target.settings().redrive_allow_policy.as_deref().map(AllowPolicy::parse);
        if allowed.transpose()?.is_some_and(|policy| !policy.allows(source)) {
            let (count, arn) = (policy.max_receive_count, &policy.target_arn);
            return Err(Error::invalid_value(
                POLICY,
                format_args!("{POLICY}(maxReceiveCount={count}, deadLetterTargetArn={arn})"),
                "The value for the dead-letter queue's RedriveAllowPolicy attribute prevents you \
                 from completing this request.",
            ));
        }
        Ok(())
    }

    /// A queue that takes the name of a deleted dead-letter queue gets its sources' messages.
    pub(super) fn authorize_waiting_sources(&self, caller: &Caller<'_>, new: &Queue) -> Result<()> {
        let sources = Vec::from_iter(self.backend.catalog().dead_letter_sources(new).cloned());
        sources.iter().try_for_each(|it| self.authorize_taking_from(caller, it))
    }

    pub(crate) fn authorize_taking_from(
        &self,
        caller: &Caller<'_>,
        queue: &Arc<Queue>,
    ) -> Result<()> {
        self.authorize_on(caller, "ReceiveMessage", queue)?;
        self.authorize_on(caller, "DeleteMessage", queue)
    }
}

pub(super) fn parse_policy(text: &str) -> Result<RedrivePolicy> {
    let invalid = |reason: &str| Error::invalid_value(POLICY, text, reason);
    let mut members = parse_object(POLICY, text)?;
    let [arn, count] = ["deadLetterTargetArn", "maxReceiveCount"].map(|key| {
        let missing = || format!("Redrive policy does not contain mandatory attribute: {key}.");
        members.remove(key).ok_or_else(|| invalid(&missing()))
    });
    let (arn, count) = (arn?, count?);
    if !members.is_empty() {
        let reason = "Only deadLetterTargetArn and maxReceiveCount are supported.";
        return Err(invalid(reason));
    }
    let count = count.as_str().map_or_else(|| count.to_string(), str::to_owned);
    let max_receive_count = count.parse().ok().filter(|count| (1..=1000).contains(count));
    let max_receive_count = max_receive_count.ok_or_else(|| {
        invalid(&format!(
            "Invalid value for maxReceiveCount: {count}, valid values are from 1 to 1000 both \
             inclusive."
        ))
    })?;
    let arn = arn.as_str().unwrap_or_default();
    let target =
        Arn::parse(arn).ok_or_else(|| invalid("Invalid value for deadLetterTargetArn."))?;
    let (target_arn, target_name) = (arn.to_owned(), target.name.to_owned());
    Ok(RedrivePolicy { target_arn, target_name, max_receive_count })
}

/// Whether an allow policy refuses the queue of this name, whatever its account.
pub(super) fn shuts_out(allow_policy: &str, name: &str) -> bool {
    AllowPolicy::parse(allow_policy).is_ok_and(|policy| {
        policy.redrive_permission != Permission::AllowAll
            && policy.sources().flatten().all(|source| source.name != name)
    })
}

pub(super) fn policy_text(policy: &RedrivePolicy) -> String {
    let RedrivePolicy { target_arn, max_receive_count, .. } = policy;
    json!({"deadLetterTargetArn": target_arn, "maxReceiveCount": max_receive_count}).to_string()
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct AllowPolicy {
    redrive_permission: Permission,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_queue_arns: Option<Vec<String>>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Permission {
    AllowAll,
    DenyAll,
    ByQueue,
}

impl AllowPolicy {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let invalid = |reason| Error::invalid_value(ALLOW_POLICY, text, reason);
        let policy = Self::deserialize(parse_object(ALLOW_POLICY, text)?).map_err(|_| {
            invalid(
                "It takes redrivePermission, which is allowAll, denyAll or byQueue, and the list \
                 sourceQueueArns.",
            )
        })?;
        let is_by_queue = policy.redrive_permission == Permission::ByQueue;
        if !is_by_queue && policy.source_queue_arns.is_some() {
            return Err(invalid("sourceQueueArns goes only with the permission byQueue."));
        }
        if is_by_queue && !(1..=MAX_ALLOWED_SOURCES).contains(&policy.sources().count()) {
            return Err(invalid("The permission byQueue needs 1 to 10 sourceQueueArns."));
        }
        if policy.sources().any(|arn| arn.is_none()) {
            return Err(invalid("Invalid value for sourceQueueArns."));
        }
        Ok(policy)
    }

    pub(super) fn to_text(&self) -> String {
        serde_json::to_string(self).expect("a policy holds only strings")
    }

    fn allows(&self, source: &Queue) -> bool {
        let arn = Some(Arn { account_id: &source.account_id, name: &source.name });
        self.redrive_permission == Permission::AllowAll || self.sources().any(|it| it == arn)
    }

    fn sources(&self) -> impl Iterator<Item = Option<Arn<'_>>> {
        self.source_queue_arns.iter().flatten().map(|arn| Arn::parse(arn))
    }
}

fn parse_object(attribute: &str, text: &str) -> Result<Map<String, Value>> {
    if text.len() > MAX_BYTES {
        let reason = format!("It can have at most {MAX_BYTES} bytes.");
        return Err(Error::invalid_parameter(attribute, &reason));
    }
    serde_json::from_str(text)
        .map_err(|_| Error::invalid_value(attribute, text, "It is not a valid JSON map."))
}
