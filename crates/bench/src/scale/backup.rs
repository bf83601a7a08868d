//! Saves a cluster with `ferryq backup`, restores it into a new one, and checks every message there.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use serde::Deserialize;

use super::bulk::{SMALL_BODY_BYTES, Stock, share_out};
use super::command::Invocation;
use super::wait_for;
use crate::broker::Consumer;
use crate::ferryq::Cluster;
use crate::ledger::Ledger;
use crate::options::Options;
use crate::process::NODES;
use crate::report::Figures;
use crate::report::Quantity::{Bytes, Count};
use crate::sqs::{QueueClient, Style};

const MESSAGES: usize = 1_000_000;

pub async fn run(options: &Options, figures: &mut Figures) -> Result<()> {
    let half = options.scaled(MESSAGES / 2);
    figures.begin(format!("Backup of {} messages, half of them FIFO", Count(2 * half)));
    let mut cluster = Cluster::start("backup", options).await?;
    let mut stocks = Vec::new();
    for style in [Style::Plain, Style::Fifo { groups: 1000 }] {
        let stock = Stock::new(cluster.client().with_style(style), SMALL_BODY_BYTES).await?;
        stock.fill(half).await?;
        let receives = receive_some(&stock, half.div_ceil(1000)).await?;
        stocks.push((stock, receives));
    }

    let file = cluster.scratch().join("backup");
    Invocation::new(&cluster, "backup", &[&file]).time(&mut cluster, options, figures).await?;
    figures.show("The file", Bytes(file.metadata()?.len()));
    for node in 0..NODES {
        cluster.wipe(node).await?;
    }
    cluster.revive().await?;
    Invocation::new(&cluster, "restore", &[&file]).time(&mut cluster, options, figures).await?;
    cluster.revive().await?;

    let mut received_before = 0;
    for (stock, receives) in stocks {
        received_before += receives.len();
        let expected = Arc::new(Mutex::new(Expected { receives, last_of_group: HashMap::new() }));
        let clients = stock.clients().await?.into_iter();
        let checkers = clients.map(|client| Checker { client, expected: expected.clone() });
        stock.drain_with(checkers.collect(), half).await?;
    }
    figures.show("Came back intact, FIFO groups in order", Count(2 * half));
    figures.show("Of those, with earlier receives still counted", Count(received_before));
    Ok(())
}

/// Makes receives that time out after a second, and returns how often each message was in one.
async fn receive_some(stock: &Stock, receives: usize) -> Result<HashMap<usize, u32>> {
    let mut clients = stock.clients().await?;
    let mut counts = HashMap::new();
    for round in [receives, receives.div_ceil(2)] {
        let replies = share_out(&mut clients, round, async |client, _| {
            client.receive(|members| members.number("VisibilityTimeout", 1)).await
        });
        for reply in replies.await? {
            for message in serde_json::from_slice::<Received>(&reply)?.messages {
                let id =
                    stock.ledger.identify(message.body.as_bytes()).context("a damaged body")?;
                *counts.entry(id).or_default() += 1;
            }
        }
        let is_visible = async || Ok(stock.sqs.count(&stock.queue, &["NotVisible"]).await? == 0);
        wait_for("the receives to time out", is_visible).await?;
    }
    Ok(counts)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    #[serde(default)]
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Message {
    body: String,
    #[serde(default)]
    attributes: HashMap<String, String>,
}

struct Expected {
    /// By id, for the messages that were received before the backup.
    receives: HashMap<usize, u32>,
    last_of_group: HashMap<String, usize>,
}

impl Expected {
    fn check(&mut self, id: usize, attributes: &HashMap<String, String>) -> Result<()> {
        let count: u32 = attributes.get("ApproximateReceiveCount").context("no count")?.parse()?;
        let due = self.receives.get(&id).unwrap_or(&0) + 1;
        ensure!(count == due, "message {id} has a receive count of {count}, not {due}");
        if let Some(group) = attributes.get("MessageGroupId") {
            let last = self.last_of_group.insert(group.clone(), id);
            ensure!(last < Some(id), "message {id} came after a later one of its group");
        }
        Ok(())
    }
}

struct Checker {
    client: QueueClient,
    expected: Arc<Mutex<Expected>>,
}

impl Consumer for Checker {
    async fn consume(&mut self, ledger: &Ledger) -> Result<usize> {
        const NAMES: &str =
            r#","MessageSystemAttributeNames":["ApproximateReceiveCount","MessageGroupId"]"#;
        let reply = self.client.receive(|members| members.json(NAMES)).await?;
        let Received { messages } = serde_json::from_slice(&reply)?;
        for Message { body, attributes } in &messages {
            let id = ledger.deliver(body.as_bytes()).context("a damaged body")?;
            let is_fifo = matches!(self.client.style(), Style::Fifo { .. });
            ensure!(attributes.contains_key("MessageGroupId") == is_fifo, "a wrong group on {id}");
            self.expected.lock().check(id, attributes)?;
        }
        self.client.delete(reply, messages.len()).await?;
        Ok(messages.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forgotten_receive_or_a_swap_within_a_group_is_caught() {
        let mut expected = Expected { receives: [(7, 2)].into(), last_of_group: HashMap::new() };
        let mut is_ok = |id, count: &str, group: &str| {
            let attributes = [("ApproximateReceiveCount", count), ("MessageGroupId", group)];
            expected.check(id, &attributes.map(|(k, v)| (k.into(), v.into())).into()).is_ok()
        };
        assert!(!is_ok(7, "1", "a"));
        assert!(is_ok(7, "3", "a"));
        assert!(is_ok(5, "1", "b"));
        assert!(!is_ok(6, "1", "a"));
    }
}
