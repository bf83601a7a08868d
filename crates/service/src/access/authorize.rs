//! Puts a caller, an action and what it acts on before the policies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ferryq_catalog::{IdentityKind, Queue};
use ferryq_policy::{Denial, Policies, Policy, Principal, Request};

use super::caller::Who;
use super::context::Facts;
use super::{Audit, Caller};
use crate::{Api, ErrorKind, Result, Service};

/// What no other account can be granted.
pub(crate) const OWNER_ONLY: [&str; 12] = [
    "AddPermission",
    "CancelMessageMoveTask",
    "CreateQueue",
    "DeleteQueue",
    "ListMessageMoveTasks",
    "ListQueues",
    "ListQueueTags",
    "RemovePermission",
    "SetQueueAttributes",
    "StartMessageMoveTask",
    "TagQueue",
    "UntagQueue",
];

/// What a queue's policy cannot deny its owner's root, who could otherwise never mend it.
const FOR_MENDING_A_POLICY: [&str; 4] =
    ["GetQueueAttributes", "GetQueueUrl", "RemovePermission", "SetQueueAttributes"];

#[derive(Debug, thiserror::Error)]
pub(super) enum WhyNot {
    #[error("{0}")]
    Rule(&'static str),
    #[error("{0}")]
    Policy(Denial),
}

type Tags = BTreeMap<String, String>;

/// What an action acts on.
pub(crate) struct Target<'a> {
    pub(crate) arn: String,
    pub(crate) account_id: &'a str,
    pub(crate) policy: Option<&'a Policy>,
    /// Its policy is a trust policy.
    pub(crate) is_role: bool,
    pub(crate) tags: Option<&'a Tags>,
    pub(crate) asked: Asked<'a>,
}

/// What a policy's conditions can learn from a request's parameters.
#[derive(Clone, Copy, Default)]
pub(crate) struct Asked<'a> {
    /// Those that the request sets or removes.
    pub(crate) tags: Option<&'a Tags>,
    /// Condition keys of the action's own, in lower case.
    pub(crate) facts: &'a [(&'a str, Option<&'a str>)],
}

impl<'a> Asked<'a> {
    pub(crate) fn tags(tags: &'a Tags) -> Self {
        Self { tags: Some(tags), facts: &[] }
    }
}

impl<'a> Target<'a> {
    pub(crate) fn new(arn: String, account_id: &'a str) -> Self {
        Self { arn, account_id, policy: None, is_role: false, tags: None, asked: Asked::default() }
    }
}

impl Service {
    /// `action` is one of the API that the caller is using.
    pub(crate) fn authorize(
        &self,
        caller: &Caller<'_>,
        action: &str,
        target: &Target<'_>,
    ) -> Result<()> {
        if let Err(why) = self.decide(caller, action, target) {
            let (api, arn) = (caller.api.signing_name(), &target.arn);
            self.audit.denied(caller, action, arn, &why.to_string());
            return Err(ErrorKind::AccessDenied.with(format!(
                "User: {} is not authorized to perform: {api}:{action} on resource: {arn} {why}",
                caller.arn()
            )));
        }
        caller.mark_authorized(|| target.arn.clone());
        Ok(())
    }

    pub(crate) fn authorize_on(
        &self,
        caller: &Caller<'_>,
        action: &str,
        queue: &Arc<Queue>,
    ) -> Result<()> {
        self.authorize_asking(caller, action, queue, Asked::default())
    }

    pub(crate) fn authorize_asking(
        &self,
        caller: &Caller<'_>,
        action: &str,
        queue: &Arc<Queue>,
        asked: Asked<'_>,
    ) -> Result<()> {
        // Spares the usual request the making of an ARN.
        if self.has_free_hand(caller, queue) {
            caller.mark_authorized(|| self.arn(queue));
            return Ok(());
        }
        let policy = self.policy_of(queue);
        self.authorize(caller, action, &Target { asked, ..self.target(queue, &policy) })
    }

    /// Authorizes an action of the cluster's own API, and brings the catalog up to date for it.
    pub(crate) async fn administer(&self, caller: &Caller<'_>) -> Result<()> {
        self.authorize_on_cluster(caller)?;
        Ok(self.backend.refresh_catalog().await?)
    }

    pub(crate) fn authorize_on_cluster(&self, caller: &Caller<'_>) -> Result<()> {
        let first = self.backend.catalog().cluster().account_id.clone();
        let cluster = Target::new(format!("arn:aws:ferryq::{first}:cluster"), &first);
        self.authorize(caller, caller.action, &cluster)
    }

    /// Asks without refusing the request.
    pub(crate) fn allows(&self, caller: &Caller<'_>, action: &str, queue: &Arc<Queue>) -> bool {
        self.has_free_hand(caller, queue)
            || self.decide(caller, action, &self.target(queue, &self.policy_of(queue))).is_ok()
    }

    fn has_free_hand(&self, caller: &Caller<'_>, queue: &Queue) -> bool {
        caller.is_root_of(&queue.account_id) && queue.settings().policy.is_none()
    }

    pub(super) fn target<'a>(
        &self,
        queue: &'a Queue,
        policy: &'a Option<Arc<Policy>>,
    ) -> Target<'a> {
        let (policy, tags) = (policy.as_deref(), Some(&queue.tags));
        Target { policy, tags, ..Target::new(self.arn(queue), &queue.account_id) }
    }

    pub(super) fn decide(
        &self,
        caller: &Caller<'_>,
        action: &str,
        target: &Target<'_>,
    ) -> Result<(), WhyNot> {
        let account = &*caller.account_id;
        let is_outsider = caller.is_anonymous() || account != target.account_id;
        let (principal, identity, session) = match &caller.who {
            Who::Unchecked => return Ok(()),
            Who::Anonymous => (Principal::Anonymous, &[][..], None),
            Who::Signed { principal, session, .. } => {
                let who = match (principal.identity.kind(), session) {
                    (_, Some(it)) => {
                        Principal::Session { account, role_arn: &principal.arn, arn: &it.arn }
                    }
                    (IdentityKind::Root, None) => Principal::Root { account },
                    (_, None) => Principal::User { account, arn: &principal.arn },
                };
                (who, &principal.policies[..], session.as_ref().and_then(|it| it.policy.as_ref()))
            }
        };
        match caller.api {
            Api::Sqs if is_outsider && OWNER_ONLY.contains(&action) => {
                return Err(WhyNot::Rule("because only the queue's own account can"));
            }
            Api::Sqs
                if caller.is_root_of(target.account_id)
                    && FOR_MENDING_A_POLICY.contains(&action) =>
            {
                return Ok(());
            }
            Api::Sns
                if caller.is_root_of(target.account_id) && action.ends_with("TopicAttributes") =>
            {
                return Ok(());
            }
            Api::Admin if is_outsider => {
                return Err(WhyNot::Rule("because only the first account administers the cluster"));
            }
            Api::Sts if caller.is_anonymous() => {
                return Err(WhyNot::Rule("because it is not signed"));
            }
            _ => {}
        }
        let request = Request {
            principal,
            service: caller.api.signing_name(),
            action,
            resource: &target.arn,
            resource_account: target.account_id,
            context: &Facts { caller, target, region: &self.region },
        };
        let policies =
            Policies { identity, session, resource: target.policy, is_trust: target.is_role };
        ferryq_policy::authorize(&request, policies).map_err(WhyNot::Policy)
    }
}

impl Caller<'_> {
    pub(crate) fn is_root_of(&self, account_id: &str) -> bool {
        self.kind() == Some(IdentityKind::Root) && self.account_id == account_id
    }

    fn mark_authorized(&self, subject: impl FnOnce() -> String) {
        if !self.is_authorized.swap(true, Ordering::Relaxed) && Audit::records(self.action) {
            self.subject.get_or_init(subject);
        }
    }
}
