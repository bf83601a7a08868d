//! Moves a backlog through `ferryq export` and `ferryq import`, and checks every message after that.

use anyhow::Result;

use super::bulk::Stock;
use super::command::Invocation;
use super::plain_rate;
use crate::broker::{Broker, new_queue_name};
use crate::ferryq::Cluster;
use crate::options::Options;
use crate::report::Figures;
use crate::report::Quantity::{Count, PerSecond};

const MESSAGES: usize = 1_000_000;

pub async fn run(options: &Options, figures: &mut Figures) -> Result<()> {
    let count = options.scaled(MESSAGES);
    figures.begin(format!("Export and import of {} messages", Count(count)));
    let mut cluster = Cluster::start("transfer", options).await?;
    let sqs = cluster.client();
    let plain = plain_rate(&cluster, options, figures).await?;

    let mut stock = Stock::new(sqs.clone(), options.body_bytes).await?;
    stock.fill(count).await?;
    let (copy, file) =
        (sqs.create_queue(0, &new_queue_name()).await?, cluster.scratch().join("export"));
    for (name, queue) in [("export", &stock.queue), ("import", &copy)] {
        let arguments = [queue.as_ref(), file.as_os_str()];
        let took = Invocation::new(&cluster, name, &arguments)
            .time(&mut cluster, options, figures)
            .await?;
        let rate = PerSecond(count as f64 / took.as_secs_f64());
        figures.at_least("Its rate", rate, PerSecond(plain / 2.0));
    }
    stock.audit().await?;
    stock.queue = copy;
    stock.drain(count).await?;
    figures.show("Came back intact", Count(count));
    Ok(())
}
