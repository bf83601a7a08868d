//! Workloads for ferryq alone, each on clusters of its own.

mod actions;
mod backlog;
mod backup;
mod bulk;
mod command;
mod commands;
mod console;
mod empty;
mod endurance;
mod growth;
mod idle;
mod polls;
mod refill;
mod spread;
mod topics;
mod transfer;
mod trigger;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::ferryq::Cluster;
use crate::load::{self, Shape};
use crate::options::Options;
use crate::report::{Figures, Quantity, Report};
use crate::sqs::MAX_BATCH;
use crate::workload::Workload;

pub async fn run(workload: Workload, options: &Options, report: &mut Report) -> Result<()> {
    let figures = &mut report.figures;
    match workload {
        Workload::Empty => empty::run(options, figures).await,
        Workload::Backlog => backlog::run(options, figures).await,
        Workload::Refill => refill::run(options, figures).await,
        Workload::Idle => idle::run(options, figures).await,
        Workload::Polls => polls::run(options, figures).await,
        Workload::Delayed => growth::delayed(options, figures).await,
        Workload::InFlight => growth::in_flight(options, figures).await,
        Workload::Groups => growth::groups(options, figures).await,
        Workload::Expiry => growth::expiry(options, figures).await,
        Workload::Overload => endurance::overload(options, figures).await,
        Workload::Backup => backup::run(options, figures).await,
        Workload::Console => console::run(options, figures).await,
        Workload::Transfer => transfer::run(options, figures).await,
        Workload::Commands => commands::run(options, figures).await,
        Workload::Topics => topics::run(options, figures).await,
        Workload::Trigger => trigger::run(options, figures).await,
        Workload::Actions => actions::run(options, &mut report.actions).await,
        Workload::Spread => spread::run(options, figures).await,
        Workload::Soak => endurance::soak(options, figures).await,
        _ => unreachable!("{workload:?} is part of the comparison"),
    }
}

/// Asks often at first and then ten times a second, and says whether the answer was yes within `limit`.
async fn within(limit: Duration, mut is_done: impl AsyncFnMut() -> Result<bool>) -> Result<bool> {
    let started = Instant::now();
    while !is_done().await? {
        if started.elapsed() > limit {
            return Ok(false);
        }
        sleep((started.elapsed() / 4).min(Duration::from_millis(100))).await;
    }
    Ok(true)
}

async fn wait_for(what: &str, is_done: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    const LIMIT: Duration = Duration::from_secs(600);
    ensure!(within(LIMIT, is_done).await?, "waited {LIMIT:?} in vain for {what}");
    Ok(())
}

/// Shows the plain case's rate on this cluster, for others to be held against.
async fn plain_rate(cluster: &Cluster, options: &Options, figures: &mut Figures) -> Result<f64> {
    let producers = options.producers.iter().max().map_or(1, |it| it.get());
    let shape = Shape::sqs(MAX_BATCH, options.body_bytes, producers);
    let rate = load::run(&cluster.client(), shape, &cluster.pids(), options).await?.timed.rate();
    figures.show("The plain case", Quantity::PerSecond(rate));
    Ok(rate)
}
