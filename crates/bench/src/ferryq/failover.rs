//! What clients of the other nodes see when a queue's leader is killed.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::Cluster;
use crate::broker::{Broker, new_queue_name};
use crate::load::{Load, Outcome};
use crate::options::System;
use crate::workload::{Shape, best_consumers};

const PRODUCERS: usize = 8;
const SETTLING: Duration = Duration::from_secs(1);
const BEFORE_KILL: Duration = Duration::from_secs(1);
const AFTER_KILL: Duration = Duration::from_secs(6);

pub async fn kill_leader_under_load(mut cluster: Cluster, body_bytes: usize) -> Result<Outcome> {
    let name = new_queue_name();
    let queues = [cluster.client().create_queue(0, &name).await?];
    sleep(SETTLING).await;
    let leader = cluster.leader_of(&name)?;

    let others = cluster.client().without_node(leader);
    let consumers = best_consumers(System::Ferryq, PRODUCERS);
    let shape =
        Shape { batch: 1, body_bytes, queues: queues.len(), producers: PRODUCERS, consumers };
    let load = Load::start(&others, &queues, shape).await?;
    sleep(BEFORE_KILL).await;

    ensure!(
        cluster.leader_of(&name)? == leader,
        "the leader of {name} changed with no fault, before it could be killed"
    );
    cluster.kill(leader);
    sleep(AFTER_KILL).await;
    let outcome = load.finish().await?;
    ensure!(
        cluster.leader_of(&name)? != leader,
        "no node took over {name} after its leader was killed"
    );
    Ok(outcome)
}
