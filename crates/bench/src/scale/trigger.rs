//! Drains a backlog through `ferryq trigger` and the real Python runtime.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::bulk::Stock;
use super::wait_for;
use crate::broker::Broker;
use crate::ferryq::Cluster;
use crate::options::Options;
use crate::process::{Process, new_log};
use crate::report::Figures;
use crate::report::Quantity::{Count, PerSecond};
use crate::sqs::queue_name;

const MESSAGES: usize = 300_000;

pub async fn run(options: &Options, figures: &mut Figures) -> Result<()> {
    let count = options.scaled(MESSAGES);
    figures.begin(format!("A trigger on {} messages", Count(count)));
    let cluster = Cluster::start("trigger", options).await?;
    let stock = Stock::new(cluster.client(), options.body_bytes).await?;
    stock.fill(count).await?;
    std::fs::write(
        cluster.scratch().join("nothing.py"),
        "def handler(event, context):\n    pass\n",
    )?;

    let mut command = cluster.command("trigger");
    command.args(["--queue", queue_name(&stock.queue), "--batch-size", "100"]);
    command.arg("--env").arg(format!("PYTHONPATH={}", cluster.scratch().display()));
    command.arg("--").arg(&options.lambda_python).args(["-m", "awslambdaric", "nothing.handler"]);
    let (log, started) = (new_log(&options.log_dir, "trigger-command")?, Instant::now());
    let mut process = Process::spawn(&mut command, &log)?;
    wait_for("the queue to be empty", async || {
        ensure!(process.exit_status()?.is_none(), "`ferryq trigger` failed: see {}", log.display());
        Ok(stock.sqs.depth(&stock.queue).await? == 0)
    })
    .await?;
    let rate = count as f64 / started.elapsed().as_secs_f64();
    figures.at_least("Handled, in batches of 100", PerSecond(rate), PerSecond(10_000.0));
    Ok(())
}
