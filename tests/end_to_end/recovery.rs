//! Nodes come back whole: from their own log, from a checkpoint, from a snapshot, from nothing.

use std::time::Instant;

use ferryq_tests::{Cluster, Counts, Load, bodies, numbered, receive_count};

/// A hundred bodies of this size fill several 1 MiB checkpoints.
pub const LARGE: usize = 64 * 1024;

pub async fn cluster_that_keeps_little_log() -> Cluster {
    let mut cluster = Cluster::plan(3).await;
    cluster.set("checkpoint-mib", "1").set("log-retention-mib", "0").start().await;
    cluster
}

#[tokio::test]
async fn killing_every_node_under_load_loses_and_doubles_nothing() {
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    let load = Load::interrupted(&cluster.queue_through(&[0, 1, 2], "jobs"));
    load.make_progress().await;
    for _ in 0..2 {
        cluster.kill_all();
        cluster.start().await;
        load.make_progress().await;
    }
    load.finish().await;
}

#[tokio::test]
async fn messages_keep_their_state_through_checkpoints_and_a_crash() {
    messages_keep_their_state(async |cluster| cluster.kill_all()).await;
}

#[tokio::test]
async fn messages_keep_their_state_through_checkpoints_and_a_clean_stop() {
    messages_keep_their_state(async |cluster| {
        for node in &mut cluster.nodes {
            node.terminate().await;
        }
    })
    .await;
}

async fn messages_keep_their_state(stop: impl AsyncFn(&mut Cluster)) {
    let mut cluster = cluster_that_keeps_little_log().await;
    let queue = cluster[0].create_queue("jobs").await;
    for body in ["deleted early", "deleted late", "in flight", "released late"] {
        queue.send(body).await;
    }
    let taken = queue.receive(4).await;
    queue.delete(&taken[..1]).await;
    queue.send_request("delayed").delay_seconds(900).send().await.unwrap();

    // What came before the backlog is now in a checkpoint, and what follows only in the log.
    let backlog = numbered("backlog", 100, LARGE);
    queue.send_all(&backlog).await;
    queue.delete(&taken[1..2]).await;
    queue.delete(&queue.receive(10).await).await;
    queue.release(&taken[3]).await;
    queue.send_request("briefly delayed").delay_seconds(1).send().await.unwrap();

    stop(&mut cluster).await;
    cluster.start().await;

    let queue = cluster[1].queue("jobs");
    let visible = queue.receive(92).await;
    assert_eq!((bodies(&visible)[0], receive_count(&visible[0])), ("released late", 2));
    assert!(bodies(&visible[1..91]) == backlog[10..], "the backlog changed");
    assert_eq!(bodies(&visible)[91], "briefly delayed");
    queue.delete(&visible).await;
    assert_eq!(queue.counts().await, Counts { visible: 0, in_flight: 1, delayed: 1 });

    // A handle from before the restart still works.
    queue.release(&taken[2]).await;
    let again = queue.receive(1).await;
    assert_eq!((bodies(&again), receive_count(&again[0])), (vec!["in flight"], 2));
    assert_eq!(again[0].message_id, taken[2].message_id);
}

#[tokio::test]
async fn a_restarted_follower_catches_up_from_the_log() {
    let mut cluster = Cluster::of_three().await;
    let (behind, messages) = leave_a_follower_behind(&mut cluster).await;
    assert_copy_is_whole(&mut cluster, behind, messages).await;
    assert!(!cluster[behind].has_logged(&["installed a snapshot"]));
}

#[tokio::test]
async fn a_follower_behind_the_log_catches_up_from_a_snapshot() {
    let mut cluster = cluster_that_keeps_little_log().await;
    let (behind, messages) = leave_a_follower_behind(&mut cluster).await;

    // A leader may hold on to entries that it was about to send. Its successor has purged them.
    let (leader, _) = cluster.leader_and_followers("jobs").await;
    cluster[leader].kill();
    cluster[behind].start().await;
    cluster[behind].queue("jobs").counts().await;
    cluster[behind].wait_for_log(&["installed a snapshot"]).await;

    assert_copy_is_whole(&mut cluster, behind, messages).await;
}

/// Kills a follower, deletes messages that it holds, and sends many more. Returns the follower and
/// what the queue now holds.
async fn leave_a_follower_behind(cluster: &mut Cluster) -> (usize, Vec<String>) {
    let mut messages = numbered("job", 130, LARGE);
    cluster[0].create_queue("jobs").await.send_all(&messages[..30]).await;
    let (leader, [behind, _]) = cluster.leader_and_followers("jobs").await;
    cluster[behind].kill();

    let queue = cluster[leader].queue("jobs");
    queue.delete(&queue.receive(20).await).await;
    queue.send_all(&messages[30..]).await;
    (behind, messages.split_off(20))
}

/// Makes `node` the only one that can be elected, so that the bodies are read from its copy. It
/// keeps the lead for five seconds at least, and may then hand it to the partition's home.
pub async fn assert_copy_is_whole(cluster: &mut Cluster, node: usize, mut messages: Vec<String>) {
    cluster.start().await;
    let (stale, current) = ((node + 1) % 3, (node + 2) % 3);
    cluster[stale].kill();
    cluster[node].queue("jobs").send("last").await;
    messages.push("last".to_owned());
    cluster[current].kill();
    cluster[stale].start().await;

    cluster[node].queue("jobs").assert_drains_to(&messages).await;
}

#[tokio::test]
async fn every_node_can_lose_its_disk_in_turn() {
    let mut cluster = cluster_that_keeps_little_log().await;
    let queue = cluster[0].create_queue("jobs").await;
    let mut messages = numbered("job", 60, LARGE);
    queue.send_all(&messages).await;
    queue.delete(&queue.receive(20).await).await;

    for wiped in 0..3 {
        // `/readyz` alone says when the next may go.
        cluster[wiped].wipe();
        cluster[wiped].start().await;

        let body = format!("sent through refilled node {wiped}");
        cluster[wiped].queue("jobs").send(&body).await;
        messages.push(body);
    }
    cluster[0].queue("jobs").assert_drains_to(&messages[20..]).await;
}

#[tokio::test]
async fn a_leader_that_loses_its_disk_under_load_is_refilled_unnoticed() {
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    let (wiped, [steady, killed]) = cluster.leader_and_followers("jobs").await;
    let load = Load::flawless(&cluster.queue_through(&[steady], "jobs"));
    load.make_progress().await;

    let since = Instant::now();
    cluster[wiped].wipe();
    cluster[wiped].start().await;
    cluster.wait_for_complete_replicas("jobs", since).await;

    // From here on, every majority includes the refilled node.
    cluster[killed].kill();
    load.make_progress().await;
    load.finish().await;
}
