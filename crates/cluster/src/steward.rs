//! Each leader moves its group's Raft membership towards what the catalog wants.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::{Catalog, Form, change};
use ferryq_raft::{Convergence, Group, Machine, Members, ReplicaId, Role};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use crate::hosting::members;
use crate::node::Node;
use crate::router::COMMIT_LIMIT;

const WHILE_MOVING: Duration = Duration::from_millis(50);
const AT_REST: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 16;

/// All members, and those of them that vote.
type Wanted = (Members, BTreeSet<ReplicaId>);

pub(crate) async fn keep_memberships(node: Arc<Node>) {
    loop {
        let changed = node.catalog_group.changed();
        let mut moving =
            tend(&node, &node.catalog_group, || "catalog".into(), catalog_members).await;
        if is_complete_but_unformed(&node) {
            node.commit_change(change::Kind::Form(Form {})).await.unwrap_or_default();
        }

        let mut partitions = node.hosted();
        partitions.retain(|partition| partition.group.role() == Role::Leader);
        let node = &node;
        let steps = partitions.into_iter().map(|partition| async move {
            let wanted = |catalog: &Catalog| {
                let members = members(&catalog.partition(partition.id)?.replicas);
                let voters = members.keys().copied().collect();
                Some((members, voters))
            };
            tend(node, &partition.group, || partition.label(node), wanted).await
        });
        let steps: Vec<_> = steps.collect();
        let mut steps = stream::iter(steps).buffer_unordered(AT_ONCE);
        while let Some(is_moving) = steps.next().await {
            moving |= is_moving;
        }
        timeout(if moving { WHILE_MOVING } else { AT_REST }, changed).await.unwrap_or_default();
    }
}

fn catalog_members(catalog: &Catalog) -> Option<Wanted> {
    let members: Members = catalog.cluster().nodes.iter().map(|it| (it.id, it.id)).collect();
    let voters = catalog.voters().iter().map(|it| it.id).collect();
    // Until the founder has listed itself, it would vote itself out.
    catalog.is_founded().then_some((members, voters))
}

fn is_complete_but_unformed(node: &Node) -> bool {
    let catalog = node.catalog();
    let is_complete = |(members, voters): Wanted| {
        voters.len() >= catalog.cluster().founding_size as usize
            && node.catalog_group.has_members(&members, &voters)
    };
    !catalog.cluster().formed
        && node.catalog_group.role() == Role::Leader
        && catalog_members(&catalog).is_some_and(is_complete)
}

/// Whether the group is led here and still has a way to go.
async fn tend<M: Machine>(
    node: &Arc<Node>,
    group: &Group<M>,
    label: impl Fn() -> String,
    wanted: impl Fn(&Catalog) -> Option<Wanted>,
) -> bool {
    // Two voters would stop for good if either lost its disk, so one grows straight to three.
    let has_all_nodes = || node.catalog().cluster().nodes.len() >= node.least_size;
    let unmet = || {
        let (members, mut voters) =
            wanted(&node.catalog()).filter(|_| group.role() == Role::Leader)?;
        if !has_all_nodes() {
            let voting = group.voting_nodes();
            voters.retain(|replica| voting.contains(&members[replica]));
        }
        (!group.has_members(&members, &voters)).then_some((members, voters))
    };
    if unmet().is_none() {
        return false;
    }
    let step = async {
        // A copy of the catalog that is behind would undo a newer membership.
        node.refresh_catalog().await.ok()?;
        let is_final = has_all_nodes();
        let (members, voters) = unmet()?;
        let reached = group.converge(&members, &voters).await.ok()? == Convergence::Reached;
        (reached && is_final).then_some(())
    };
    let reached = timeout(COMMIT_LIMIT, step).await == Ok(Some(()));
    if reached {
        tracing::info!("replicas are complete {}", label());
    }
    !reached
}
