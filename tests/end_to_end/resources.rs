//! Disk space comes back, and clients cannot use up what the node itself needs.

use std::fs;
use std::path::Path;

use ferryq_tests::{Cluster, eventually, numbered};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

const MIB: u64 = 1 << 20;
const LARGE: usize = 64 * 1024;

/// Of the files that hold flushed data. Write-ahead logs have a bounded size of their own.
fn stored_bytes(dir: &Path) -> u64 {
    let files = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let stored =
        files.filter(|it| it.path().extension().is_some_and(|it| it == "sst" || it == "blob"));
    // A compaction may remove a file at any moment.
    stored.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

#[tokio::test]
async fn purging_or_deleting_a_queue_gives_its_disk_space_back() {
    let mut cluster = Cluster::plan(1).await;
    cluster.set("checkpoint-mib", "1").start().await;
    let (purged, deleted) =
        (cluster[0].create_queue("purged").await, cluster[0].create_queue("deleted").await);
    for queue in [&purged, &deleted] {
        queue.send_all(&numbered("job", 160, LARGE)).await;
    }
    let stored = || stored_bytes(&cluster[0].data_dir.join("checkpoints"));
    eventually("the backlog is checkpointed", async || stored() > 18 * MIB).await;

    purged.client.purge_queue().queue_url(&purged.url).send().await.unwrap();
    deleted.client.delete_queue().queue_url(&deleted.url).send().await.unwrap();
    eventually("the space is given back", async || stored() < MIB).await;
    // Twenty went through the log, and a lone node keeps none of it for anyone.
    assert!(stored_bytes(&cluster[0].data_dir.join("log")) < 8 * MIB);
}

#[tokio::test]
async fn a_flood_of_connections_leaves_the_node_its_files() {
    let mut cluster = Cluster::plan(1).await;
    cluster[0].open_files = Some(256);
    cluster.set("checkpoint-mib", "1").start().await;
    let queue = cluster[0].create_queue("jobs").await;
    queue.counts().await;

    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(TcpStream::connect(cluster[0].api_address).await.unwrap());
    }
    // Over the connection from before, and enough for several checkpoints.
    let messages = numbered("job", 60, LARGE);
    for body in &messages {
        queue.send(body).await;
    }
    drop(idle);
    cluster[0].queue("jobs").assert_drains_to(&messages).await;
}

#[tokio::test]
async fn a_node_says_when_clients_wait_for_a_connection() {
    let mut cluster = Cluster::plan(1).await;
    cluster[0].open_files = Some(256);
    cluster[0].unset_key().start().await;
    let address = cluster[0].api_address;
    let request = format!("GET /?Action=ListQueues HTTP/1.1\r\nHost: {address}\r\n\r\n");
    let mut clients = Vec::new();
    for _ in 0..200 {
        let client = clients.push_mut(TcpStream::connect(address).await.unwrap());
        client.write_all(request.as_bytes()).await.unwrap();
    }
    cluster[0].wait_for_log(&["all 192 connections", "raise its hard limit"]).await;
}
