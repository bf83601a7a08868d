//! One round of the IAM and STS actions.

use anyhow::Result;
use serde_json::json;

use super::{Size, Stopwatch, borrowed};
use crate::ferryq::policy;
use crate::sqs::{ACCOUNT, Api, Connection, element, form};

/// Adds a user and a role that only stand by.
pub async fn populate(connection: &mut Connection, index: usize) -> Result<()> {
    let (name, trust) = (format!("other-{index}"), trust_policy());
    let role = [("RoleName", &*name), ("AssumeRolePolicyDocument", &trust)];
    for (action, members) in [("CreateUser", &[("UserName", &*name)][..]), ("CreateRole", &role)] {
        connection.call(Api::Query("iam"), action, form(action, members.iter().copied())).await?;
    }
    Ok(())
}

pub async fn manage(watch: &mut Stopwatch, size: &Size, round: usize) -> Result<()> {
    let (name, trust) = (format!("round-{round}"), trust_policy());
    let (user, role) = (&[("UserName", &*name)][..], &[("RoleName", &*name)][..]);
    watch.iam("CreateUser", &[user]).await?;
    watch.iam("CreateRole", &[role, &[("AssumeRolePolicyDocument", &trust)]]).await?;
    for (kind, who) in [("User", user), ("Role", role)] {
        manage_one(watch, size, kind, who).await?;
    }

    let key_id = element(&watch.iam("CreateAccessKey", &[user]).await?, "AccessKeyId")?;
    let key = &[("AccessKeyId", &*key_id)][..];
    watch.iam("GetAccessKeyLastUsed", &[key]).await?;
    watch.iam("ListAccessKeys", &[user]).await?;
    watch.iam("UpdateAccessKey", &[user, key, &[("Status", "Inactive")]]).await?;
    watch.iam("DeleteAccessKey", &[user, key]).await?;
    watch.iam("ListGroupsForUser", &[user]).await?;

    watch.iam("UpdateRole", &[role, &[("MaxSessionDuration", "7200")]]).await?;
    watch.iam("UpdateRoleDescription", &[role, &[("Description", "Timed")]]).await?;
    watch.iam("UpdateAssumeRolePolicy", &[role, &[("PolicyDocument", &trust)]]).await?;
    watch.iam("ListInstanceProfilesForRole", &[role]).await?;
    let arn = format!("arn:aws:iam::{ACCOUNT}:role/{name}");
    let session = [("RoleArn", &*arn), ("RoleSessionName", &name)];
    for (action, members) in [("AssumeRole", &session[..]), ("GetCallerIdentity", &[])] {
        watch.call(Api::Query("sts"), action, form(action, members.iter().copied())).await?;
    }

    watch.iam("DeleteUser", &[user]).await?;
    watch.iam("DeleteRole", &[role]).await.map(drop)
}

/// The actions that users and roles have in common.
async fn manage_one(
    watch: &mut Stopwatch,
    size: &Size,
    kind: &str,
    who: &[(&str, &str)],
) -> Result<()> {
    let (tags, keys) = size.tag_members();
    let (tags, keys) = (borrowed(&tags), borrowed(&keys));
    let document = size.policy(&json!({"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}));
    let name = ("PolicyName", "work");

    watch.iam(&format!("List{kind}s"), &[&[("MaxItems", "1000")]]).await?;
    for (action, members) in [
        ("Tag*", &tags[..]),
        ("Put*Policy", &[name, ("PolicyDocument", &document)]),
        ("Get*", &[]),
        ("List*Tags", &[]),
        ("Get*Policy", &[name]),
        ("List*Policies", &[]),
        ("ListAttached*Policies", &[]),
        ("Delete*Policy", &[name]),
        ("Untag*", &keys),
    ] {
        watch.iam(&action.replace('*', kind), &[who, members]).await?;
    }
    Ok(())
}

fn trust_policy() -> String {
    policy([json!({"Effect": "Allow", "Principal": {"AWS": ACCOUNT}, "Action": "sts:AssumeRole"})])
}
