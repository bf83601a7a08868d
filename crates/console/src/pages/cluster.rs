//! The nodes, and the partitions that are short of replicas or on the move.

use ferryq_service::operations::{NodeStatus, Status};
use ferryq_service::{ErrorKind, Result};
use maud::{Markup, html};
use serde::Deserialize;

use crate::view::layout::{Page, Section, tiles};
use crate::view::words::{bytes, count, counted};
use crate::visit::{Answer, Request, ask};

const PARTITIONS_LISTED: usize = 50;

pub(crate) async fn show(request: &Request<'_>) -> Result<Answer> {
    let record = ask!(request, Record, "DescribeCluster", {})?;
    let cluster = Status::deserialize(record)
        .map_err(|it| ErrorKind::InternalFailure.with(it.to_string()))?;
    let up = cluster.nodes.iter().filter(|node| node.reachable).count();
    let content = html! {
        #cluster data-live {
            (verdict(&cluster))
            (tiles(&[
                ("Nodes up", format!("{up} of {}", cluster.nodes.len())),
                ("Partitions", count(cluster.partitions)),
                ("Under-replicated", count(cluster.under_replicated)),
                ("Without a leader", count(cluster.unavailable)),
                ("Moving", count(cluster.moving)),
            ]))
            (nodes(&cluster.nodes))
            @if !cluster.troubled.is_empty() { (partitions(&cluster)) }
        }
    };
    Ok(Answer::Page(Page::new("Cluster", content).within(Section::Cluster)))
}

fn verdict(cluster: &Status) -> Markup {
    html! {
        @if !cluster.has_majority {
            p.notice.bad { "This node cannot reach a majority. Start the nodes that are down. If they are lost for good, see " code { "ferryq cluster recover" } "." }
        } @else if cluster.restoring {
            p.notice.warn { "A backup is being restored." }
        } @else if cluster.healthy {
            p.notice.good { "Every partition has a leader and all its replicas." }
        } @else {
            p.notice.warn { "Redundancy is reduced. Replicas catch up or are rebuilt by themselves." }
        }
    }
}

fn nodes(nodes: &[NodeStatus]) -> Markup {
    html! {
        .card.table { table.stacked {
            thead { tr {
                @for heading in ["Node", "State", "Zone", "Version"] { th scope="col" { (heading) } }
                @for heading in ["Replicas", "Leaders", "Follower lag"] { th.number scope="col" { (heading) } }
                th scope="col" { "Disk" }
            } }
            tbody { @for node in nodes {
                tr.alarm[!node.reachable] {
                    th scope="row" { span.name { (name(node)) } small { (node.node_id) } }
                    td data-label="State" { @match (&*node.state, node.reachable) {
                        ("active", true) => span.badge.good { "Up" },
                        ("draining", true) => span.badge.busy { "Draining" },
                        ("lost", _) => span.badge.bad { "Lost" },
                        _ => span.badge.bad { "Down" },
                    } }
                    td.name data-label="Zone" { @if node.zone.is_empty() { "–" } @else { (node.zone) } }
                    td data-label="Version" { (node.version) }
                    td.number data-label="Replicas" { (count(node.replicas)) }
                    td.number data-label="Leaders" { (count(node.leaders)) }
                    td.number data-label="Follower lag" title="Log entries, of the follower that is furthest behind this leader" {
                        (count(node.follower_lag_entries))
                    }
                    td data-label="Disk" { @match node.disk_free_bytes.zip(node.disk_total_bytes) {
                        Some((free, total)) => {
                            progress max=(total) value=(total.saturating_sub(free)) aria-label="Disk used" {}
                            small { (bytes(free)) " free" }
                        }
                        None => "–",
                    } }
                }
            } }
        } }
    }
}

fn partitions(cluster: &Status) -> Markup {
    let names =
        |ids: &[String]| Vec::from_iter(ids.iter().map(|id| name_of(cluster, id))).join(", ");
    html! {
        h2 { "Partitions that are short or moving" }
        .card.table { table.stacked {
            thead { tr { @for heading in ["Queue", "In sync", "Nodes"] { th scope="col" { (heading) } } } }
            tbody { @for it in cluster.troubled.iter().take(PARTITIONS_LISTED) {
                tr {
                    th scope="row" { span.name { (it.queue) } small { "partition " (it.partition) } }
                    td data-label="In sync" {
                        (it.in_sync) " of " (it.wanted) " "
                        @if it.moving { span.badge.busy { "Moving" } }
                    }
                    td.span data-label="Nodes" {
                        (names(&it.nodes))
                        @if !it.leaving.is_empty() { small { "leaving " (names(&it.leaving)) } }
                    }
                }
            } }
        } }
        @if cluster.troubled.len() > PARTITIONS_LISTED {
            p.quiet { "These are the " (counted(PARTITIONS_LISTED as u64, "partition")) " with the fewest replicas in sync." }
        }
    }
}

fn name_of(cluster: &Status, id: &str) -> String {
    cluster.nodes.iter().find(|node| node.node_id == id).map_or(id, name).to_owned()
}

fn name(node: &NodeStatus) -> &str {
    if node.address.is_empty() { "No peer address" } else { &node.address }
}
