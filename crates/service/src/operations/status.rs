//! `DescribeCluster`.

use ferryq_catalog::{Catalog, Node, NodeState};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{ClusterView, hex};
use crate::{Caller, Output, Result, Service};

const MOST_TROUBLED_LISTED: usize = 1000;

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Status {
    pub healthy: bool,
    pub has_majority: bool,
    pub catalog_voters_down: u64,
    #[serde(flatten)]
    pub upkeep: UpkeepSettings,
    pub rules: u32,
    pub restoring: bool,
    /// This and the next four count partitions.
    pub partitions: u64,
    pub moving: u64,
    pub under_replicated: u64,
    pub unavailable: u64,
    pub zone_bound: u64,
    pub nodes: Vec<NodeStatus>,
    /// Those with the fewest replicas in sync come first.
    pub troubled: Vec<Troubled>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct UpkeepSettings {
    pub replicas: u32,
    pub rebuild_after_seconds: u32,
    pub transfer_mib_per_second: u32,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct NodeStatus {
    pub node_id: String,
    pub address: String,
    pub zone: String,
    pub version: String,
    pub rules: u32,
    pub state: String,
    pub reachable: bool,
    pub catalog_voter: bool,
    pub replicas: u64,
    pub leaders: u64,
    pub follower_lag_entries: u64,
    pub disk_free_bytes: Option<u64>,
    pub disk_total_bytes: Option<u64>,
}

/// A partition that is short of replicas, or moving.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Troubled {
    pub account_id: String,
    pub queue: String,
    pub partition: usize,
    pub in_sync: usize,
    pub wanted: usize,
    pub moving: bool,
    pub nodes: Vec<String>,
    pub leaving: Vec<String>,
}

impl Service {
    pub(crate) async fn describe_cluster(&self, caller: &Caller<'_>) -> Result<Output> {
        // Not brought up to date, since it is needed most when that cannot be done.
        self.authorize_on_cluster(caller)?;
        let view = self.backend.view().await?;
        let status = describe(&self.backend.catalog(), &view);
        Ok(Output::Record(json!(status)))
    }
}

fn describe(catalog: &Catalog, view: &ClusterView) -> Status {
    let (cluster, upkeep) = (catalog.cluster(), catalog.upkeep());
    let mut status = Status {
        has_majority: view.has_majority,
        catalog_voters_down: view.catalog_voters_down as u64,
        upkeep: UpkeepSettings {
            replicas: upkeep.replicas,
            rebuild_after_seconds: upkeep.rebuild_after_seconds,
            transfer_mib_per_second: upkeep.transfer_mib_per_second,
        },
        rules: cluster.rules,
        restoring: catalog.is_restoring(),
        nodes: cluster.nodes.iter().map(|it| describe_node(it, catalog, view)).collect(),
        ..Status::default()
    };
    let mut troubled = Vec::new();
    for queue in catalog.queues_and_topics() {
        for (place, partition) in queue.partitions.iter().enumerate() {
            let lead = view.leads.get(&partition.id);
            let in_sync = lead.map_or(0, |lead| lead.in_sync.len());
            status.partitions += 1;
            status.moving += u64::from(partition.is_moving);
            status.unavailable += u64::from(lead.is_none());
            status.under_replicated += u64::from(lead.is_some() && in_sync < view.replicas_wanted);
            let nodes: Vec<_> = partition.nodes().collect();
            status.zone_bound += u64::from(catalog.is_zone_bound(&nodes));
            if partition.is_moving || in_sync < view.replicas_wanted {
                troubled.push((in_sync, queue, place, partition));
            }
        }
    }
    troubled.sort_by_key(|it| it.0);
    for (in_sync, queue, place, partition) in troubled.into_iter().take(MOST_TROUBLED_LISTED) {
        status.troubled.push(Troubled {
            account_id: queue.account_id.clone(),
            queue: queue.name.clone(),
            partition: place,
            in_sync,
            wanted: view.replicas_wanted,
            moving: partition.is_moving,
            nodes: partition.nodes().map(hex).collect(),
            leaving: partition.leaving.iter().map(|it| hex(it.node)).collect(),
        });
    }
    let troubles = status.under_replicated + status.unavailable + status.catalog_voters_down;
    Status { healthy: status.has_majority && troubles == 0, ..status }
}

fn describe_node(node: &Node, catalog: &Catalog, view: &ClusterView) -> NodeStatus {
    let leads = || view.leads.values().filter(|lead| lead.node == node.id);
    let seen = view.nodes.get(&node.id);
    let state = match node.state() {
        NodeState::Active => "active",
        NodeState::Draining => "draining",
        NodeState::Lost => "lost",
    };
    NodeStatus {
        node_id: hex(node.id),
        address: node.address.clone(),
        zone: node.zone.clone(),
        version: node.version.clone(),
        rules: node.rules,
        state: state.into(),
        reachable: seen.is_some(),
        catalog_voter: view.catalog_voters.contains(&node.id),
        replicas: catalog.held_by(node.id).count() as u64,
        leaders: leads().count() as u64,
        follower_lag_entries: leads().map(|lead| lead.lag).max().unwrap_or_default(),
        disk_free_bytes: seen.map(|it| it.disk_free_bytes),
        disk_total_bytes: seen.map(|it| it.disk_total_bytes),
    }
}
