//! What the nodes that still answer have of each group.

use std::collections::BTreeMap;
use std::time::Duration;

use ferryq_catalog::{Catalog, Cluster};
use ferryq_raft::{GroupId, Holding, NodeId};
use futures_util::future::join_all;
use prost::Message;
use tokio::time::timeout;

use super::proto::{Inventory, Nodes, question};
use super::{Absentee, Loss, Recovery, Remnant, encode};
use crate::catalog::CATALOG;
use crate::node::Node;

const WAIT_FOR_INVENTORY: Duration = Duration::from_secs(30);

/// By node, each with its address unless it is this one.
pub(super) struct Survey(BTreeMap<NodeId, (Option<String>, Inventory)>);

impl Node {
    pub(super) fn inventory(&self) -> Inventory {
        let timestamp = self.catalog_group.read().ledger.timestamp;
        let catalog = (CATALOG, remnant(self.catalog_group.holding(), timestamp, 0));
        let partitions = self.hosted().into_iter().map(|hosted| {
            let (holding, machine) = (hosted.group.holding(), hosted.group.read());
            (
                hosted.id,
                remnant(holding, machine.ledger.timestamp, machine.partition.stored_messages()),
            )
        });
        Inventory { node: self.id, groups: partitions.chain([catalog]).collect() }
    }

    pub(super) async fn survey(&self) -> Survey {
        let peers = self.host.peers();
        let known =
            peers.acquaintances().into_iter().filter(|(_, it)| it.cluster == peers.cluster());
        let mut nodes: BTreeMap<_, _> =
            known.map(|(address, it)| (it.node, Some(address))).collect();
        nodes.insert(self.id, None);
        self.ask_each(nodes, |_| question::Kind::Expel(Nodes::default())).await
    }

    /// The survey after every survivor has carried out its order. `None` if one did not answer.
    pub(super) async fn order(
        &self,
        Survey(survivors): Survey,
        order: impl Fn(NodeId) -> question::Kind,
    ) -> Option<Survey> {
        let count = survivors.len();
        let nodes = survivors.into_iter().map(|(node, (address, _))| (node, address)).collect();
        Some(self.ask_each(nodes, order).await).filter(|after| after.0.len() == count)
    }

    async fn ask_each(
        &self,
        nodes: BTreeMap<NodeId, Option<String>>,
        order: impl Fn(NodeId) -> question::Kind,
    ) -> Survey {
        let asks = nodes.into_iter().map(|(node, address)| {
            let order = order(node);
            async move {
                let inventory = match &address {
                    None => self.obey(Some(order)).await,
                    Some(address) => {
                        let answer = self.host.peers().ask(address, encode(order));
                        Inventory::decode(timeout(WAIT_FOR_INVENTORY, answer).await.ok()?.ok()?)
                            .ok()?
                    }
                };
                (inventory.node == node).then_some((node, (address, inventory)))
            }
        });
        Survey(join_all(asks).await.into_iter().flatten().collect())
    }
}

impl Survey {
    pub(super) fn address_of(&self, node: NodeId) -> Option<&str> {
        self.0.get(&node)?.0.as_deref()
    }

    /// The longest log holds whatever any survivor knows to be committed.
    pub(super) fn best(&self, group: GroupId) -> Option<(NodeId, &Remnant)> {
        let last = |(_, it): &(_, &Remnant)| it.holding.as_ref()?.last;
        self.remnants(group).filter(|it| last(it).is_some()).max_by_key(last)
    }

    pub(super) fn highest_term(&self, group: GroupId) -> u64 {
        self.holdings(group).map(|it| it.term).max().unwrap_or_default()
    }

    pub(super) fn can_elect(&self, group: GroupId) -> bool {
        let holdings: Vec<_> = self.holdings(group).collect();
        holdings.iter().any(|it| it.can_win_among(holdings.iter().copied()))
    }

    pub(super) fn report(&self, catalog: &Catalog) -> Recovery {
        let absent = catalog.cluster().nodes.iter().filter(|it| !self.0.contains_key(&it.id));
        let absent = absent.map(|it| Absentee { node: it.id, address: it.address.clone() });
        let groups = [CATALOG].into_iter().chain(catalog.partitions().map(|it| it.id));
        let losses = groups.filter(|&group| !self.can_elect(group)).map(|partition| {
            let queue = catalog.queue_of_partition(partition);
            let names = queue.map(|it| (it.account_id.clone(), it.name.clone()));
            let (account_id, queue) = names.unwrap_or_default();
            Loss {
                partition,
                account_id,
                queue,
                remnant: self.best(partition).map(|it| it.1.clone()),
            }
        });
        let losses: Vec<_> = losses.collect();
        // A node that came back with an empty disk answers, but as another.
        let Cluster { replaced_nodes, removed_nodes, .. } = catalog.cluster();
        let replaced =
            replaced_nodes.iter().filter(|it| !losses.is_empty() && !removed_nodes.contains(it));
        let replaced = replaced.map(|&node| Absentee { node, address: String::new() });
        Recovery { absent: absent.chain(replaced).collect(), losses, ..Recovery::default() }
    }

    fn holdings(&self, group: GroupId) -> impl Iterator<Item = &Holding> {
        self.remnants(group).filter_map(|(_, it)| it.holding.as_ref())
    }

    fn remnants(&self, group: GroupId) -> impl Iterator<Item = (NodeId, &Remnant)> {
        self.0.iter().filter_map(move |(&node, (_, it))| Some((node, it.groups.get(&group)?)))
    }
}

fn remnant(holding: Holding, timestamp: u64, messages: u64) -> Remnant {
    Remnant { holding: Some(holding), timestamp, messages }
}
