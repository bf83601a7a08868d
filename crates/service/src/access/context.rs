//! The condition keys that a policy can ask about.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ferryq_catalog::IdentityKind;
use ferryq_policy::{Context, Lookup};

use super::{Caller, Target, arn_of};
use crate::clock::date;
use crate::now_millis;

/// Absent unless an action gives them. Any other key that is not answered below is unknown.
const USUALLY_ABSENT: [&str; 11] = [
    "aws:calledvia",
    "aws:multifactorauthage",
    "aws:multifactorauthpresent",
    "aws:principalservicename",
    "aws:sourceaccount",
    "aws:sourcearn",
    "aws:sourceowner",
    "aws:sourcevpc",
    "aws:sourcevpce",
    "sns:endpoint",
    "sns:protocol",
];

pub(super) struct Facts<'a> {
    pub(super) caller: &'a Caller<'a>,
    pub(super) target: &'a Target<'a>,
    pub(super) region: &'a str,
}

impl Context for Facts<'_> {
    fn get(&self, key: &str) -> Lookup<'_> {
        let Self { caller, target, region } = *self;
        let (identity, is_signed) = (caller.identity(), !caller.is_anonymous());
        let value: Option<Cow<'_, str>> = match key.split_once('/') {
            Some(("aws:resourcetag" | "iam:resourcetag", name)) => return tag(target.tags, name),
            Some(("aws:requesttag", name)) => return tag(target.asked.tags, name),
            Some(("aws:principaltag", name)) => return tag(identity.map(|it| &it.tags), name),
            _ => match key {
                "aws:tagkeys" => {
                    let tags = target.asked.tags.filter(|tags| !tags.is_empty());
                    let keys = tags.map(|tags| tags.keys().map(Cow::from).collect());
                    return keys.map_or(Lookup::Absent, Lookup::Many);
                }
                "aws:sourceip" => Some(caller.origin.ip.to_canonical().to_string().into()),
                "aws:securetransport" => {
                    Some(if caller.origin.is_secure { "true" } else { "false" }.into())
                }
                "aws:currenttime" => Some(date(now_millis()).into()),
                "aws:tokenissuetime" => caller.session().map(|it| date(it.issued).into()),
                "aws:epochtime" => Some((now_millis() / 1000).to_string().into()),
                "aws:requestedregion" => Some(region.into()),
                "aws:resourceaccount" => Some(target.account_id.into()),
                "aws:principalarn" => identity.map(|it| arn_of(it).into()),
                "aws:principalaccount" => {
                    Some(if is_signed { &caller.account_id } else { "anonymous" }.into())
                }
                "aws:principaltype" => Some(principal_type(caller.kind()).into()),
                "aws:principalisawsservice" | "aws:viaawsservice" => {
                    is_signed.then(|| "false".into())
                }
                "aws:userid" => {
                    Some(if is_signed { caller.principal_id().into() } else { "anonymous".into() })
                }
                "aws:username" => identity
                    .filter(|it| it.kind() == IdentityKind::User)
                    .map(|it| (&it.name).into()),
                _ => match target.asked.facts.iter().find(|(name, _)| *name == key) {
                    Some((_, value)) => value.map(Cow::from),
                    None if USUALLY_ABSENT.contains(&key) => None,
                    None => return Lookup::Unknown,
                },
            },
        };
        value.map_or(Lookup::Absent, Lookup::One)
    }
}

/// A condition names a tag in any case, so two tags can answer to it.
fn tag<'a>(tags: Option<&'a BTreeMap<String, String>>, name: &str) -> Lookup<'a> {
    let mut found = tags.into_iter().flatten().filter(|(key, _)| key.eq_ignore_ascii_case(name));
    match (found.next(), found.next()) {
        (None, _) => Lookup::Absent,
        (Some((_, value)), None) => Lookup::One(value.into()),
        (Some(_), Some(_)) => Lookup::Unknown,
    }
}

fn principal_type(kind: Option<IdentityKind>) -> &'static str {
    match kind {
        None => "Anonymous",
        Some(IdentityKind::Root) => "Account",
        Some(IdentityKind::User) => "User",
        Some(IdentityKind::Role) => "AssumedRole",
    }
}
