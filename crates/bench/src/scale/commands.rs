//! Takes one backlog through `ferryq send`, `peek`, `redrive` and `migrate`, and then checks every
//! message.

use std::fs::{self, File};

use anyhow::Result;
use serde_json::json;

use super::bulk::Stock;
use super::command::Invocation;
use crate::broker::{Broker, new_queue_name};
use crate::ferryq::Cluster;
use crate::options::Options;
use crate::report::Figures;
use crate::report::Quantity::Count;
use crate::sqs::{queue_arn, queue_name};

const MESSAGES: usize = 200_000;

pub async fn run(options: &Options, figures: &mut Figures) -> Result<()> {
    let count = options.scaled(MESSAGES);
    figures.begin(format!("Commands on {} messages", Count(count)));
    let mut old = Cluster::start("commands-old", options).await?;
    let mut stock = Stock::new(old.client(), options.body_bytes).await?;
    let dead_letters = stock.queue.clone();
    let mut sqs = old.client();
    let policy = json!({"deadLetterTargetArn": queue_arn(&dead_letters), "maxReceiveCount": 5});
    sqs.queue_attribute = Some(("RedrivePolicy", policy.to_string()));
    let source = sqs.create_queue(0, &new_queue_name()).await?;

    let (ids, mut lines) = (stock.ledger.issue(count), Vec::new());
    for id in ids.clone() {
        stock.ledger.write_body(id, &mut lines);
        lines.push(b'\n');
    }
    let file = old.scratch().join("lines");
    fs::write(&file, lines)?;
    let mut send = Invocation::new(&old, "send", &[&*dead_letters, "--lines"]);
    send.input = File::open(file)?.into();
    send.time(&mut old, options, figures).await?;
    stock.ledger.acknowledge(ids);

    // No body has a space, so all are searched.
    let peek = Invocation::new(&old, "peek", &[&*dead_letters, "--search", "in none"]);
    peek.time(&mut old, options, figures).await?;
    let redrive = Invocation::new(&old, "redrive", &[&*dead_letters, "--to", &source]);
    redrive.time(&mut old, options, figures).await?;

    let mut new = Cluster::start("commands-new", options).await?;
    let mut migrate = Invocation::new(&new, "migrate", &["--from", &old.endpoint()]);
    migrate.command.env("SOURCE_AWS_ACCESS_KEY_ID", &sqs.credentials.key_id);
    migrate.command.env("SOURCE_AWS_SECRET_ACCESS_KEY", &sqs.credentials.secret);
    migrate.time(&mut new, options, figures).await?;

    (stock.sqs, stock.queue) = (new.client(), queue_name(&source).to_owned());
    stock.drain(count).await?;
    figures.show("Came back intact", Count(count));
    Ok(())
}
