//! Times each action twice: with small inputs on a small cluster, and with large ones on a full one.

mod commands;
mod identities;
mod query;
mod queues;
mod topics;

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde_json::{Value, json};

use super::bulk::{SMALL_BODY_BYTES, Stock, create_queues, share_out};
use crate::ferryq::{Cluster, policy};
use crate::options::Options;
use crate::report::{Actions, Calls};
use crate::sqs::{Api, Connection, Request, SNS, form, parse, queue_arn, queue_name};

const ROUNDS: usize = 7;

struct Size {
    queues: usize,
    /// Of users, and of roles.
    identities: usize,
    topics: usize,
    /// Of one topic.
    subscriptions: usize,
    backlog: usize,
    tags: usize,
    statements: usize,
    body_bytes: usize,
}

/// Makes calls one at a time, and notes what each took.
struct Stopwatch {
    connection: Connection,
    calls: Calls,
}

pub async fn run(options: &Options, actions: &mut Actions) -> Result<()> {
    eprintln!("Every action");
    let small = Size {
        queues: 10,
        identities: 10,
        topics: 10,
        subscriptions: 10,
        backlog: 200,
        tags: 1,
        statements: 1,
        body_bytes: 100,
    };
    let large = Size {
        queues: options.scaled(2000).max(small.queues),
        identities: options.scaled(1000).max(small.identities),
        topics: options.scaled(200).max(small.topics),
        subscriptions: options.scaled(500).max(small.subscriptions),
        backlog: options.scaled(1_000_000).max(small.backlog),
        tags: 50,
        statements: 18,
        body_bytes: 100_000,
    };
    actions.small = tour("actions-small", &small, options).await?;
    actions.large = tour("actions-large", &large, options).await?;
    Ok(())
}

async fn tour(name: &str, size: &Size, options: &Options) -> Result<Calls> {
    let cluster = Cluster::start(name, options).await?;
    let mut sqs = cluster.client();
    let stock = Stock::new(sqs.clone(), SMALL_BODY_BYTES).await?;
    stock.fill(size.backlog).await?;
    let redrive = json!({"deadLetterTargetArn": queue_arn(&stock.queue), "maxReceiveCount": 5});
    sqs.queue_attribute = Some(("RedrivePolicy", redrive.to_string()));
    let sources = create_queues(&sqs, size.queues).await?;
    share_out(&mut sqs.connect_many(8).await?, size.identities, identities::populate).await?;

    let mut watch = Stopwatch { connection: sqs.connect(0).await?, calls: Calls::default() };
    let topic =
        topics::populate(&mut watch.connection, size, &sources[..size.subscriptions]).await?;
    for round in 0..ROUNDS {
        queues::manage(&mut watch, size, round, &stock.queue).await?;
        queues::use_messages(&mut watch, size, &stock.queue).await?;
        queues::move_messages(&mut watch, &stock.queue, &sources[0]).await?;
        query::repeat(&mut watch, size, &stock.queue).await?;
        topics::manage(&mut watch, size, round, &topic, &stock.queue).await?;
        commands::run(&cluster, &mut watch.calls, size, round, queue_name(&stock.queue))?;
        identities::manage(&mut watch, size, round).await?;
        administer(&mut watch, round).await?;
    }
    watch.sqs("PurgeQueue", &stock.queue, json!({})).await?;
    Ok(watch.calls)
}

async fn administer(watch: &mut Stopwatch, round: usize) -> Result<()> {
    let mut admin = async |action, input| watch.json(Api::Admin, action, &input).await;
    admin("CreateAccount", json!({"Name": format!("account-{round}")})).await?;
    let key = json!({"KeyId": admin("CreateKey", json!({})).await?["KeyId"]});
    for action in ["RotateKey", "DisableKey", "EnableKey"] {
        admin(action, key.clone()).await?;
    }
    admin("ConfigureCluster", json!({"RebuildAfterSeconds": 601 + round})).await?;
    for action in ["ListAccounts", "ListKeys", "DescribeCluster"] {
        admin(action, json!({})).await?;
    }
    Ok(())
}

type Members = Vec<(String, String)>;

fn borrowed(members: &Members) -> Vec<(&str, &str)> {
    members.iter().map(|(name, value)| (&**name, &**value)).collect()
}

/// The members of a batch in the Query protocol.
fn entries<'a>(list: &str, entries: impl IntoIterator<Item = &'a [(&'a str, &'a str)]>) -> Members {
    let mut members = Members::new();
    for (number, entry) in (1..).zip(entries) {
        members.push((format!("{list}.{number}.Id"), number.to_string()));
        members
            .extend(entry.iter().map(|&(name, it)| (format!("{list}.{number}.{name}"), it.into())));
    }
    members
}

impl Size {
    fn tags(&self) -> Vec<(String, String)> {
        (0..self.tags).map(|index| (format!("tag-{index}"), "v".repeat(100))).collect()
    }

    /// In the Query protocol: those that set the tags, and those that remove them.
    fn tag_members(&self) -> (Members, Members) {
        let (mut tags, mut keys) = (Members::new(), Members::new());
        for (number, (key, value)) in (1..).zip(self.tags()) {
            keys.push((format!("TagKeys.member.{number}"), key.clone()));
            tags.push((format!("Tags.member.{number}.Key"), key));
            tags.push((format!("Tags.member.{number}.Value"), value));
        }
        (tags, keys)
    }

    /// Each statement is `statement`, with a condition of its own.
    fn policy(&self, statement: &Value) -> String {
        policy((0..self.statements).map(|index| {
            let mut statement = statement.clone();
            statement["Condition"] =
                json!({"IpAddress": {"aws:SourceIp": format!("10.{index}.0.0/16")}});
            statement
        }))
    }
}

impl Stopwatch {
    async fn call(&mut self, api: Api, action: &str, request: Request) -> Result<Bytes> {
        self.call_as(action, api, action, request).await
    }

    async fn call_as(
        &mut self,
        label: &str,
        api: Api,
        action: &str,
        request: Request,
    ) -> Result<Bytes> {
        let (sent, started) = (request.body().len(), Instant::now());
        let reply = self.connection.call(api, action, request).await?;
        self.calls.add(label, started.elapsed(), sent + reply.len());
        Ok(reply)
    }

    async fn json(&mut self, api: Api, action: &str, input: &Value) -> Result<Value> {
        parse(&self.call(api, action, Request::of(&input.to_string())).await?)
    }

    async fn sqs(&mut self, action: &str, queue: &str, mut input: Value) -> Result<Value> {
        input["QueueUrl"] = queue.into();
        let reply = self.json(Api::SqsJson, action, &input).await?;
        let has_failed = reply["Failed"].as_array().is_some_and(|entries| !entries.is_empty());
        ensure!(!has_failed, "part of {action} failed: {reply}");
        Ok(reply)
    }

    async fn sns(&mut self, action: &str, members: &[&[(&str, &str)]]) -> Result<Bytes> {
        self.call(SNS, action, form(action, members.concat())).await
    }

    async fn iam(&mut self, action: &str, members: &[&[(&str, &str)]]) -> Result<Bytes> {
        self.call(Api::Query("iam"), action, form(action, members.concat())).await
    }
}
