//! `ferryq cluster drain` and `remove`.

use std::fmt;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use ferryq_service::operations::Status;
use serde::Deserialize;
use serde_json::json;

use crate::commands::connection::Session;
use crate::commands::progress::Progress;
use crate::commands::{Options, output};

const LOOK_EVERY: Duration = Duration::from_millis(300);
const SAY_STALLED_AFTER: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Named {
    node_id: String,
}

impl fmt::Display for Named {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&output::printable(&self.node_id))
    }
}

pub(super) fn drain(options: &Options, node: &str) -> anyhow::Result<()> {
    let node = empty(&options.connection.open()?, node)?;
    options.print(&json!({"NodeId": node.node_id}), format!("Node {node} holds no replicas.\n"))
}

pub(super) fn remove(options: &Options, node: &str) -> anyhow::Result<()> {
    let session = options.connection.open()?;
    let node = empty(&session, node)?;
    let _: Named = session.call("RemoveNode", &json!({"Node": node.node_id}))?;
    let text = format!("Node {node} is removed. If it is running, it stops by itself.\n");
    options.print(&json!({"NodeId": node.node_id}), text)
}

/// Returns once the node holds nothing, and has no vote.
fn empty(session: &Session, name: &str) -> anyhow::Result<Named> {
    let named: Named = session.call("DrainNode", &json!({"Node": name}))?;
    let (mut progress, mut last_change) = (None, (Instant::now(), u64::MAX));
    loop {
        let status: Status = session.insist("DescribeCluster", &json!({}))?;
        let node = status.nodes.iter().find(|node| node.node_id == named.node_id);
        let node = node.context("the node was removed or replaced meanwhile")?;
        ensure!(node.state == "draining", "the drain was cancelled");
        let (total, progress) = progress
            .get_or_insert_with(|| (node.replicas, Progress::new(node.replicas, "replicas moved")));
        progress.set(total.saturating_sub(node.replicas));
        if node.replicas == 0 && !node.catalog_voter {
            return Ok(named);
        }
        if node.replicas != last_change.1 {
            last_change = (Instant::now(), node.replicas);
        } else if last_change.0.elapsed() >= SAY_STALLED_AFTER {
            let down = status.nodes.iter().filter(|node| !node.reachable).count();
            let note = "No move has ended for a minute. A large backlog takes a while, and a node \
                that is down or low on disk takes none.";
            writeln!(std::io::stderr(), "{note} Nodes down: {down}.").unwrap_or_default();
            last_change.0 = Instant::now();
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
