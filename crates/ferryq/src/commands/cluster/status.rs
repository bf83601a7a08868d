//! `ferryq cluster status`.

use anyhow::ensure;
use ferryq_service::operations::{NodeStatus, Status, Troubled, UpkeepSettings};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::commands::{Options, output};

const MOST_TROUBLED_SHOWN: usize = 20;

pub(super) fn show(options: &Options) -> anyhow::Result<()> {
    let session = options.connection.open()?;
    let json: Value = session.call("DescribeCluster", &json!({}))?;
    let status: Status = session.parse(&json)?;
    options.print(&json, describe(&status))?;
    ensure!(status.healthy, "redundancy is reduced");
    Ok(())
}

pub(super) fn describe_upkeep(upkeep: &UpkeepSettings) -> String {
    let UpkeepSettings { replicas, rebuild_after_seconds, transfer_mib_per_second } = upkeep;
    format!(
        "Replicas: {replicas}, rebuilt after {rebuild_after_seconds} s at up to \
         {transfer_mib_per_second} MiB/s."
    )
}

fn describe(status: &Status) -> String {
    let Status { rules, partitions, under_replicated, unavailable, moving, troubled, .. } = status;
    let headings =
        ["NODE", "ADDRESS", "ZONE", "VERSION", "STATE", "REPLICAS", "LEADERS", "DISK FREE"];
    let mut text = format!(
        "{}\n{} Rules: version {rules}.\nPartitions: {partitions}, of which {under_replicated} \
         under-replicated, {unavailable} without a leader, {moving} moving.\n",
        output::table(headings, status.nodes.iter().map(node_row)),
        describe_upkeep(&status.upkeep),
    );
    text.extend(warnings(status).map(|warning| warning + "\n"));
    if !troubled.is_empty() {
        let rows = troubled.iter().take(MOST_TROUBLED_SHOWN).map(partition_row);
        text += "\n";
        text += &output::table(["ACCOUNT", "QUEUE", "PARTITION", "IN SYNC", "STATE"], rows);
    }
    if troubled.len() > MOST_TROUBLED_SHOWN {
        text += "--json lists more.\n";
    }
    text
}

fn warnings(status: &Status) -> impl Iterator<Item = String> {
    let (voters, zone_bound) = (status.catalog_voters_down, status.zone_bound);
    let no_majority = "This node reaches no majority. Bring the others back or, if they are gone \
        for good, see what `ferryq cluster recover` says.";
    let warnings = [
        (status.nodes.len() == 1, "With one node, there is one copy of each message.".into()),
        (!status.has_majority, no_majority.into()),
        (voters > 0, format!("The catalog lacks {voters} of its voters.")),
        (
            status.nodes.len() > 1 && zone_bound > 0,
            format!("Losing one zone would stop {zone_bound} partitions."),
        ),
        (status.restoring, "A backup is being restored.".into()),
    ];
    warnings.into_iter().filter_map(|(applies, warning)| applies.then_some(warning))
}

fn node_row(node: &NodeStatus) -> [String; 8] {
    let state = match (&*node.state, node.reachable) {
        ("active", true) => "up",
        ("active", false) => "down",
        ("draining", false) => "draining,down",
        (state, _) => state,
    };
    let disk = node.disk_free_bytes.zip(node.disk_total_bytes).filter(|it| it.1 > 0);
    let disk = disk.map(|(free, total)| format!("{} ({}%)", HumanBytes(free), 100 * free / total));
    let [replicas, leaders] = [node.replicas, node.leaders].map(|it| it.to_string());
    let NodeStatus { node_id, address, zone, version, .. } = node;
    let disk = disk.as_deref().unwrap_or_default();
    [node_id, address, zone, version, state, &replicas, &leaders, disk].map(str::to_owned)
}

fn partition_row(it: &Troubled) -> [String; 5] {
    let state = match it.in_sync {
        0 => "no leader",
        _ if it.moving => "moving",
        _ => "under-replicated",
    };
    let in_sync = format!("{}/{}", it.in_sync, it.wanted);
    [it.account_id.clone(), it.queue.clone(), it.partition.to_string(), in_sync, state.into()]
}
