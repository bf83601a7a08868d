//! Asks every node how its disk and the partitions that it leads are doing.

use std::sync::Arc;
use std::time::Duration;

use ferryq_raft::DiskSpace;
use ferryq_service::operations::{ClusterView, Lead, NodeView};

use crate::node::Node;
use crate::proto::{Led, Nothing, Report, call, reply};

const WAIT_FOR_REPORT: Duration = Duration::from_secs(2);

impl Node {
    pub(crate) fn report(&self) -> Report {
        let DiskSpace { free_bytes, total_bytes } = self.host.disk_space();
        let led = self.hosted().into_iter().filter(|it| it.group.is_current()).filter_map(|it| {
            let progress = it.group.progress()?;
            let is_unused = it.group.read().partition.next_sequence() == 0;
            Some(Led { partition: it.id, in_sync: progress.in_sync, lag: progress.lag, is_unused })
        });
        Report { disk_free_bytes: free_bytes, disk_total_bytes: total_bytes, led: led.collect() }
    }

    /// How many replicas each partition should have, as far as there are or should be nodes.
    pub(crate) fn replicas_wanted(&self) -> usize {
        let catalog = self.catalog();
        (catalog.upkeep().replicas as usize).min(catalog.cluster().nodes.len().max(self.least_size))
    }

    /// Of those that vote on the catalog or should, how many are out of reach or missing.
    pub(crate) fn catalog_voters_down(&self) -> usize {
        let voters = self.catalog_group.voting_nodes();
        let up = voters.iter().filter(|&&it| self.can_reach(it));
        voters.len().max(self.replicas_wanted().min(3)) - up.count()
    }

    pub(crate) async fn view(self: &Arc<Self>) -> ClusterView {
        let mut view = ClusterView {
            replicas_wanted: self.replicas_wanted(),
            catalog_voters: self.catalog_group.voting_nodes(),
            catalog_voters_down: self.catalog_voters_down(),
            has_majority: self.has_majority(),
            ..ClusterView::default()
        };
        for (node, reply) in
            self.ask_everyone(call::Kind::Report(Nothing {}), WAIT_FOR_REPORT).await
        {
            let reply::Kind::Report(report) = reply else { continue };
            let Report { disk_free_bytes, disk_total_bytes, led } = report;
            view.nodes.insert(node, NodeView { disk_free_bytes, disk_total_bytes });
            for Led { partition, in_sync, lag, is_unused } in led {
                view.leads.insert(partition, Lead { node, in_sync, lag, is_unused });
            }
        }
        view
    }
}
