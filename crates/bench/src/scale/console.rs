//! How soon the console's pages are answered, among many queues and on a deep one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::bulk::{Stock, create_queues};
use crate::ferryq::Cluster;
use crate::options::Options;
use crate::report::Figures;
use crate::report::Quantity::{Count, PerSecond, Time};
use crate::sqs::{Connection, queue_name};

const QUEUES: usize = 10_000;
const MESSAGES: usize = 1_000_000;
const LIMIT: Duration = Duration::from_millis(200);
const ROUNDS: usize = 4;

pub async fn run(options: &Options, figures: &mut Figures) -> Result<()> {
    let (queues, messages) = (options.scaled(QUEUES), options.scaled(MESSAGES));
    figures.begin(format!(
        "The console, with {} queues and {} messages",
        Count(queues),
        Count(messages)
    ));
    let cluster = Cluster::start("console", options).await?;
    let stock = Stock::new(cluster.client(), options.body_bytes).await?;
    stock.fill(messages).await?;
    create_queues(&stock.sqs, queues).await?;
    let mut connections = stock.sqs.connect_many(cluster.pids().len()).await?;
    let cookie = connections[0].sign_in_to_console().await?;
    let get = async |connection: &mut Connection, path: &str| {
        let page = connection.get_with(path, "cookie", &cookie).await.context(path.to_owned())?;
        anyhow::Ok(String::from_utf8(page.into())?)
    };

    let queue = format!("/console/queues/{}", queue_name(&stock.queue));
    let list = get(&mut connections[0], &format!("{queue}/messages")).await?;
    let search = format!("{queue}/messages?q=no+body+has+this");
    let pages = [
        ("The list of queues", "/console".to_owned()),
        ("Searched, sorted and paged", format!("/console?q=bench&sort=age&from={}", queues / 2)),
        ("A queue", queue.clone()),
        ("Its messages", format!("{queue}/messages")),
        ("One message", link(&list, "class=\"preview\"").context("no message is listed")?),
        ("A step of a search", search.clone()),
        ("Its settings", format!("{queue}/settings")),
        ("The cluster", "/console/cluster".to_owned()),
    ];
    for (what, path) in pages {
        let mut worst = Duration::ZERO;
        for node in (0..connections.len()).cycle().take(ROUNDS * connections.len()) {
            let started = Instant::now();
            get(&mut connections[node], &path).await?;
            worst = worst.max(started.elapsed());
        }
        figures.at_most(
            &format!("{what}, worst of {}", ROUNDS * connections.len()),
            Time(worst),
            Time(LIMIT),
        );
    }

    let (started, mut next) = (Instant::now(), Some(search));
    while let Some(path) = next {
        next = link(&get(&mut connections[0], &path).await?, "id=\"more\"");
    }
    let rate = messages as f64 / started.elapsed().as_secs_f64();
    figures.show("A search through every body", PerSecond(rate));
    stock.audit().await
}

/// Where the first link with this attribute leads.
fn link(page: &str, attribute: &str) -> Option<String> {
    let tag = page.split('<').find(|tag| tag.contains(attribute))?;
    Some(tag.split_once("href=\"")?.1.split_once('"')?.0.replace("&amp;", "&"))
}
