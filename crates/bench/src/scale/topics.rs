//! Publishes to a topic with ten queues, while each of those is consumed.

use anyhow::Result;
use futures_util::future::try_join_all;

use super::bulk::{Stock, share_out};
use super::plain_rate;
use crate::broker::new_queue_name;
use crate::ferryq::Cluster;
use crate::options::Options;
use crate::report::Figures;
use crate::report::Quantity::{Count, PerSecond, Share};
use crate::sqs::{Connection, MAX_BATCH, Request, SNS, element, form, queue_arn};

const QUEUES: usize = 10;
const BATCHES: usize = 5000;
/// Each has a batch on its way to every queue, which has a hundred consumers.
const PUBLISHERS: usize = 32;

pub async fn run(options: &Options, figures: &mut Figures) -> Result<()> {
    let batches = options.scaled(BATCHES);
    let count = batches * MAX_BATCH;
    figures.begin(format!("{} messages to {QUEUES} queues", Count(count)));
    let cluster = Cluster::start("topics", options).await?;
    let plain = plain_rate(&cluster, options, figures).await?;
    let mut publishers = cluster.client().connect_many(PUBLISHERS).await?;
    let create = form("CreateTopic", [("Name", &*new_queue_name())]);
    let topic = element(&publishers[0].call(SNS, "CreateTopic", create).await?, "TopicArn")?;
    let mut stocks = Vec::new();
    for _ in 0..QUEUES {
        let stock = Stock::new(cluster.client(), options.body_bytes).await?;
        subscribe(&mut publishers[0], &topic, &stock.queue).await?;
        // The same id makes the same body in every ledger.
        stock.ledger.acknowledge(stock.ledger.issue(count));
        stocks.push(stock);
    }

    let publish = async |connection: &mut Connection, batch: usize| {
        let mut form = format!("Action=PublishBatch&TopicArn={topic}").into_bytes();
        for entry in 1..=MAX_BATCH {
            let member = format!("&PublishBatchRequestEntries.member.{entry}");
            form.extend(format!("{member}.Id={entry}{member}.Message=").as_bytes());
            stocks[0].ledger.write_body(batch * MAX_BATCH + entry - 1, &mut form);
        }
        connection
            .call(SNS, "PublishBatch", Request::write(form.len(), |out| out.extend(form)))
            .await
            .map(drop)
    };
    let consumers = try_join_all(stocks.iter().map(Stock::clients)).await?;
    let drains =
        stocks.iter().zip(consumers).map(|(stock, clients)| stock.drain_with(clients, count));
    let (_, times) =
        tokio::try_join!(share_out(&mut publishers, batches, publish), try_join_all(drains))?;
    let rate = (count * QUEUES) as f64 / times.into_iter().max().unwrap_or_default().as_secs_f64();
    figures.show("Deliveries, received and deleted", PerSecond(rate));
    figures.at_least("Of the plain case", Share(rate / plain), Share(0.7));
    Ok(())
}

async fn subscribe(connection: &mut Connection, topic: &str, queue_url: &str) -> Result<()> {
    let members = [
        ("TopicArn", topic),
        ("Protocol", "sqs"),
        ("Endpoint", &queue_arn(queue_url)),
        ("Attributes.entry.1.key", "RawMessageDelivery"),
        ("Attributes.entry.1.value", "true"),
    ];
    connection.call(SNS, "Subscribe", form("Subscribe", members)).await.map(drop)
}
