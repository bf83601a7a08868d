//! The cluster's settings, and taking nodes out of it.

use std::ops::RangeInclusive;

use ferryq_catalog::{Node, NodeState, Outcome, SetNodeState, Upkeep, change};
use serde_json::json;

use super::{ClusterView, hex};
use crate::error::validation;
use crate::input::{ConfigureCluster, Integer, OnNode, required};
use crate::{Caller, Error, ErrorKind, Output, Result, Service, contended};

const REBUILD_AFTER_SECONDS: RangeInclusive<u32> = 5..=365 * 24 * 60 * 60;
const TRANSFER_MIB_PER_SECOND: RangeInclusive<u32> = 1..=100_000;

impl Service {
    pub(crate) async fn configure_cluster(
        &self,
        caller: &Caller<'_>,
        input: ConfigureCluster,
    ) -> Result<Output> {
        self.administer(caller).await?;
        let within = |name: &str, given: Option<Integer>, range: RangeInclusive<u32>| {
            let refusal = format!("{name} must be from {} to {}.", range.start(), range.end());
            given.map_or(Ok(0), |it| it.if_within(range).ok_or_else(|| validation(refusal)))
        };
        let upkeep = Upkeep {
            replicas: match input.replicas {
                None => 0,
                Some(Integer(replicas @ (3 | 5))) => replicas as u32,
                Some(_) => return Err(validation("Replicas must be 3 or 5.")),
            },
            rebuild_after_seconds: within(
                "RebuildAfterSeconds",
                input.rebuild_after_seconds,
                REBUILD_AFTER_SECONDS,
            )?,
            transfer_mib_per_second: within(
                "TransferMibPerSecond",
                input.transfer_mib_per_second,
                TRANSFER_MIB_PER_SECOND,
            )?,
        };
        if self.backend.change_catalog(change::Kind::SetUpkeep(upkeep)).await? != Outcome::Done {
            return Err(conflict("Five replicas need five active nodes. Start more nodes first."));
        }
        let upkeep = self.backend.catalog().upkeep();
        caller.note(format!("now {upkeep:?}"));
        Ok(Output::Record(json!({
            "Replicas": upkeep.replicas,
            "RebuildAfterSeconds": upkeep.rebuild_after_seconds,
            "TransferMibPerSecond": upkeep.transfer_mib_per_second,
        })))
    }

    pub(crate) async fn drain_node(
        &self,
        caller: &Caller<'_>,
        input: OnNode<'_>,
    ) -> Result<Output> {
        let node = self.node_named(caller, input).await?;
        self.check_drain(&node, &self.backend.view().await?)?;
        self.set_state(&node, NodeState::Draining).await
    }

    pub(crate) async fn undrain_node(
        &self,
        caller: &Caller<'_>,
        input: OnNode<'_>,
    ) -> Result<Output> {
        let node = self.node_named(caller, input).await?;
        let state =
            if node.state() == NodeState::Draining { NodeState::Active } else { node.state() };
        self.set_state(&node, state).await
    }

    pub(crate) async fn remove_node(
        &self,
        caller: &Caller<'_>,
        input: OnNode<'_>,
    ) -> Result<Output> {
        let (node, view) = (self.node_named(caller, input).await?, self.backend.view().await?);
        if node.state() != NodeState::Draining {
            return Err(conflict("The node must be drained first."));
        } else if view.catalog_voters.contains(&node.id) {
            return Err(conflict("The node still votes on the catalog."));
        }
        match self.backend.change_catalog(change::Kind::RemoveNode(node.id)).await? {
            Outcome::Done => Ok(Output::Record(json!({"NodeId": hex(node.id)}))),
            Outcome::NodeHoldsReplicas => Err(conflict("The node still holds replicas.")),
            Outcome::TooFewNodes => Err(conflict("The catalog needs the node's vote.")),
            _ => Err(contended()),
        }
    }

    async fn node_named(&self, caller: &Caller<'_>, input: OnNode<'_>) -> Result<Node> {
        self.administer(caller).await?;
        let name = required("Node", input.node)?.to_lowercase();
        let is_named = |it: &&Node| hex(it.id) == name || (!name.is_empty() && it.address == name);
        let node = self.backend.catalog().cluster().nodes.iter().find(is_named).cloned();
        let node = node.ok_or_else(|| {
            ErrorKind::NoSuchEntity.with(format!(
                "No node has the id or peer address {name}. `ferryq cluster status` lists them."
            ))
        })?;
        caller.note(format!("{} at {}", hex(node.id), node.address));
        Ok(node)
    }

    /// A move needs its group's majority, and a node to go to.
    fn check_drain(&self, node: &Node, view: &ClusterView) -> Result<()> {
        let catalog = self.backend.catalog();
        let others = catalog.cluster().nodes.iter().filter(|it| it.id != node.id && it.is_active());
        let (up, wanted) = (
            others.filter(|it| view.nodes.contains_key(&it.id)).count(),
            catalog.upkeep().replicas,
        );
        if up < wanted as usize {
            return Err(conflict(format!(
                "That would leave {up} working nodes for {wanted} replicas of each partition. \
                 Start another node first."
            )));
        }
        let is_down = |id: &u64| !view.nodes.contains_key(id);
        let was_active = |id: &u64| catalog.node(*id).is_some_and(Node::is_active);
        if !is_down(&node.id) && view.catalog_voters.iter().any(|it| is_down(it) && was_active(it))
        {
            return Err(conflict(
                "Another node that votes on the catalog is down, so one more failure could then stop \
                 the cluster. Bring that one back or remove it first.",
            ));
        }
        // One that is only electing a leader has a majority that answers.
        let is_stuck = |it: &&ferryq_catalog::Partition| {
            let up = it.holders().filter(|it| view.nodes.contains_key(&it.node)).count();
            !view.leads.contains_key(&it.id) && 2 * up <= it.holders().count()
        };
        match catalog.held_by(node.id).filter(is_stuck).count() {
            0 => Ok(()),
            stuck => Err(conflict(format!(
                "{stuck} of the node's partitions have no majority, so they cannot move. Bring \
                 their nodes back or, if those are gone for good, use `ferryq cluster recover`."
            ))),
        }
    }

    async fn set_state(&self, node: &Node, to: NodeState) -> Result<Output> {
        let set = SetNodeState { node: node.id, from: node.state, to: to.into() };
        match self.backend.change_catalog(change::Kind::SetNodeState(set)).await? {
            Outcome::Done => Ok(Output::Record(json!({"NodeId": hex(node.id)}))),
            Outcome::TooFewNodes => {
                Err(conflict("Too few nodes would be left. Start another first."))
            }
            _ => Err(contended()),
        }
    }
}

pub(super) fn conflict(message: impl Into<String>) -> Error {
    ErrorKind::DeleteConflict.with(message)
}
