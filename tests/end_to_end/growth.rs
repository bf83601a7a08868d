//! One command runs a lone node, founds a cluster, and grows one.

use std::time::Instant;

use ferryq_tests::{Cluster, Refusal, numbered};
use tokio::net::TcpStream;

#[tokio::test]
async fn a_lone_node_keeps_its_messages_and_opens_no_peer_port() {
    let mut cluster = Cluster::plan(1).await;
    let node = &mut cluster[0];
    node.start().await;
    assert!(TcpStream::connect(node.peer_address).await.is_err());

    let messages = numbered("job", 30, 100);
    let queue = node.create_queue("jobs").await;
    queue.send_all(&messages).await;
    queue.delete(&queue.receive(10).await).await;

    node.kill();
    node.start().await;
    node.queue("jobs").assert_drains_to(&messages[10..]).await;
    node.terminate().await;
}

#[tokio::test]
async fn a_lone_node_grows_to_three_by_one_restart() {
    let mut cluster = Cluster::plan(3).await;
    // The first peer would found a cluster if it found none, so the data is on another.
    let lone = &mut cluster[1];
    let (peers, secret) = (lone.unset("peers"), lone.unset("cluster-secret"));
    lone.start().await;
    let messages = numbered("job", 30, 100);
    lone.create_queue("jobs").await.send_all(&messages).await;
    lone.terminate().await;
    lone.set("peers", peers).set("cluster-secret", secret);

    let since = Instant::now();
    cluster.start().await;
    cluster.wait_for_complete_replicas("jobs", since).await;

    cluster[1].wipe();
    cluster[0].queue("jobs").assert_drains_to(&messages).await;
    cluster[2].create_queue("more").await;
}

#[tokio::test]
async fn a_new_cluster_serves_nothing_until_three_have_joined() {
    let mut cluster = Cluster::plan(3).await;
    for node in &mut cluster.nodes[..2] {
        node.spawn();
        node.wait_for("/healthz").await;
    }
    let create = |index: usize| cluster[index].client().create_queue().queue_name("early").send();
    let (first, second) = tokio::join!(create(0), create(1));
    assert_eq!(Refusal::of(first), Refusal::unavailable());
    assert_eq!(Refusal::of(second), Refusal::unavailable());
    for node in &cluster.nodes[..2] {
        assert_eq!(node.status_of("/readyz").await, Some(503));
    }

    cluster.start().await;
    let queue = cluster[2].create_queue("jobs").await;
    let listed = queue.client.list_queues().send().await.unwrap();
    assert_eq!(listed.queue_urls(), [queue.url]);
}

#[tokio::test]
async fn a_loopback_cluster_without_a_key_needs_no_secret() {
    let mut cluster = Cluster::plan(3).await;
    for node in &mut cluster.nodes {
        node.unset_key().unset("cluster-secret");
    }
    cluster.start().await;
    cluster[0].create_queue("jobs").await.send("hello").await;
    assert_eq!(cluster[2].queue("jobs").drain().await, ["hello"]);
}
