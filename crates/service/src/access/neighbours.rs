//! Deliveries that a topic or a bucket makes on someone's behalf.

use std::net::Ipv4Addr;
use std::sync::Arc;

use ferryq_catalog::{IdentityKind, Queue, Subscriber};
use ferryq_policy::{Context, Denial, Lookup, Policies, Principal, Request};

use super::authorize::WhyNot;
use super::caller::Who;
use super::context::Facts;
use super::proto::SessionToken;
use super::sessions::Session;
use super::{Caller, Origin, Target, arn_of, root_arn};
use crate::{Api, Service};

const FROM_WITHIN: Origin =
    Origin { ip: std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), is_secure: true };

/// As a policy of a queue or a topic knows it.
#[derive(Clone, Copy)]
pub(crate) struct Neighbour<'a> {
    /// As in `sns.amazonaws.com`.
    pub(crate) service: &'static str,
    pub(crate) arn: &'a str,
    pub(crate) account_id: &'a str,
}

struct NeighbourFacts<'a>(Neighbour<'a>, Facts<'a>);

impl Context for NeighbourFacts<'_> {
    fn get(&self, key: &str) -> Lookup<'_> {
        let Self(neighbour, others) = self;
        Lookup::One(match key {
            "aws:sourcearn" => neighbour.arn.into(),
            "aws:sourceaccount" | "aws:sourceowner" => neighbour.account_id.into(),
            "aws:principalservicename" => neighbour.service.into(),
            "aws:principalisawsservice" => "true".into(),
            "aws:sourceip" | "aws:principalaccount" | "aws:principaltype" | "aws:userid" => {
                return Lookup::Absent;
            }
            _ => return others.get(key),
        })
    }
}

impl Service {
    /// What the policy of `to` says of a delivery: `None` if it neither allows nor denies it.
    pub(crate) fn admits(&self, to: &Arc<Queue>, from: Neighbour<'_>) -> Option<bool> {
        let policy = Some(self.policy_of(to)?);
        let (target, (api, action)) = (self.target(to, &policy), adding_to(to));
        let nobody = Caller::new(String::new(), Who::Anonymous, FROM_WITHIN);
        let request = Request {
            principal: Principal::Service(from.service),
            service: api.signing_name(),
            action,
            resource: &target.arn,
            resource_account: target.account_id,
            context: &NeighbourFacts(
                from,
                Facts { caller: &nobody, target: &target, region: &self.region },
            ),
        };
        match ferryq_policy::authorize(
            &request,
            Policies { resource: target.policy, ..Policies::default() },
        ) {
            Ok(()) => Some(true),
            Err(Denial::Explicit(_)) => Some(false),
            Err(Denial::Implicit { .. }) => None,
        }
    }

    /// Whether `topic` may send to `queue` on the subscriber's permissions as they are now.
    pub(crate) fn subscriber_may_send(
        &self,
        subscriber: &Subscriber,
        topic: &Queue,
        queue: &Arc<Queue>,
    ) -> bool {
        // A session must not leave another account a way in that outlasts it.
        (subscriber.session_arn.is_empty() || queue.account_id == topic.account_id)
            && self.as_caller(subscriber).is_some_and(|it| self.allows(&it, "SendMessage", queue))
    }

    /// That of the root, the user or the role, unless it is gone.
    pub(crate) fn subscriber_arn(&self, subscriber: &Subscriber) -> Option<String> {
        let caller = self.as_caller(subscriber)?;
        Some(caller.identity().map_or_else(|| root_arn(&caller.account_id), arn_of))
    }

    /// At Amazon, this permission is what decides where a bucket's events go.
    pub(crate) fn may_speak_for_bucket(&self, caller: &mut Caller<'_>, bucket_arn: &str) -> bool {
        let (own, account_id) =
            (std::mem::replace(&mut caller.api, Api::S3), caller.account_id.clone());
        let bucket = Target::new(bucket_arn.to_owned(), &account_id);
        let decision = self.decide(caller, "PutBucketNotification", &bucket);
        caller.api = own;
        decision.is_ok()
    }

    /// Whether a policy denies the caller's action, rather than only not allowing it.
    pub(crate) fn denies(&self, caller: &Caller<'_>, queue: &Arc<Queue>) -> bool {
        let decision =
            self.decide(caller, caller.action, &self.target(queue, &self.policy_of(queue)));
        matches!(decision, Err(WhyNot::Policy(Denial::Explicit(_))))
    }

    fn as_caller(&self, subscriber: &Subscriber) -> Option<Caller<'static>> {
        let (catalog, account_id) = (self.backend.catalog(), subscriber.account_id.clone());
        let identity = match subscriber.identity {
            0 if !catalog.requires_keys() => {
                return Some(Caller::new(account_id, Who::Unchecked, FROM_WITHIN));
            }
            0 => catalog.identity(&account_id, IdentityKind::Root, "")?.clone(),
            id => catalog.identity_by_id(id)?.clone(),
        };
        drop(catalog);
        let session = (identity.kind() == IdentityKind::Role).then(|| {
            Session::of(SessionToken {
                arn: subscriber.session_arn.clone(),
                id: subscriber.session_id.clone(),
                policy: subscriber.session_policy.clone(),
                issued: subscriber.session_issued,
                ..SessionToken::default()
            })
        });
        let who = Who::Signed {
            key_id: "",
            service: None,
            principal: self.principal(&identity),
            session,
        };
        let origin = subscriber.ip.parse().map(|ip| Origin { ip, is_secure: subscriber.is_secure });
        Some(Caller::new(account_id, who, origin.unwrap_or(FROM_WITHIN)))
    }
}

impl Caller<'_> {
    pub(crate) fn as_subscriber(&self) -> Subscriber {
        let session = self.session();
        Subscriber {
            account_id: self.account_id.clone(),
            identity: self.identity().map_or(0, |identity| identity.id),
            ip: self.origin.ip.to_string(),
            is_secure: self.origin.is_secure,
            session_arn: session.map(|it| it.arn.clone()).unwrap_or_default(),
            session_id: session.map(|it| it.id.clone()).unwrap_or_default(),
            session_policy: session.and_then(|it| it.policy_text.clone()),
            session_issued: session.map_or(0, |it| it.issued),
        }
    }
}

fn adding_to(queue: &Queue) -> (Api, &'static str) {
    if queue.is_topic() { (Api::Sns, "Publish") } else { (Api::Sqs, "SendMessage") }
}
