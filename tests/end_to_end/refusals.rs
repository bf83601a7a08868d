//! Mistakes of an operator are refused with a message that says what to do, and harm nothing.

use std::time::Instant;

use ferryq_tests::{CLUSTER_SECRET, Cluster};

#[track_caller]
fn assert_mentions(message: &str, phrase: &str) {
    assert!(message.contains(phrase), "expected {phrase:?} in: {message}");
}

#[tokio::test]
async fn a_second_process_on_a_data_directory_is_refused() {
    let mut cluster = Cluster::plan(1).await;
    cluster.start().await;
    let queue = cluster[0].create_queue("jobs").await;
    queue.send("before").await;

    let data_dir = cluster[0].flags["data-dir"].clone();
    let message = cluster.add_stranger().set("data-dir", &data_dir).start_up_error().await;
    assert_mentions(&message, "already in use");
    assert_mentions(&message, &data_dir);

    queue.send("after").await;
    cluster[0].kill();
    cluster[0].start().await;
    assert_eq!(cluster[0].queue("jobs").drain().await, ["before", "after"]);
}

#[tokio::test]
async fn a_node_with_the_wrong_secret_stays_out_until_it_is_corrected() {
    let mut cluster = Cluster::of_three().await;
    let queue = cluster[0].create_queue("jobs").await;

    cluster[2].wipe();
    cluster[2].set("cluster-secret", "the-secret-of-some-other-cluster").spawn();
    cluster[2].wait_for_log(&["FERRYQ_CLUSTER_SECRET"]).await;
    queue.send("hello").await;
    assert_ne!(cluster[2].status_of("/readyz").await, Some(200));

    cluster[2].kill();
    cluster[2].set("cluster-secret", CLUSTER_SECRET).start().await;
    assert_eq!(cluster[2].queue("jobs").drain().await, ["hello"]);
}

#[tokio::test]
async fn a_peer_of_another_cluster_is_refused() {
    let mut cluster = Cluster::of_three().await;
    let queue = cluster[0].create_queue("ours").await;
    queue.send("before").await;

    // The third machine is reinstalled as a cluster of its own, then given the old peers again.
    let foreigner = &mut cluster[2];
    foreigner.wipe();
    let peers = foreigner.unset("peers");
    foreigner.start().await;
    foreigner.create_queue("theirs").await;
    foreigner.terminate().await;
    let since = Instant::now();
    foreigner.set("peers", peers).spawn();
    cluster.wait_for_log(&["belongs to another cluster"], since).await;

    queue.send("after").await;
    let listed = queue.client.list_queues().send().await.unwrap();
    assert_eq!(listed.queue_urls(), [queue.url.as_str()]);
    assert_eq!(queue.drain().await, ["before", "after"]);
}

#[tokio::test]
async fn a_short_secret_is_refused_wherever_it_is_in_the_list() {
    let mut cluster = Cluster::plan(3).await;
    let short = "fifteen-letters";
    for secrets in [short.to_owned(), format!("{CLUSTER_SECRET},{short}")] {
        let message = cluster[0].set("cluster-secret", secrets).start_up_error().await;
        assert_mentions(&message, "ferryq keygen");
        assert!(!message.contains(short), "the secret was printed: {message}");
    }
}

#[tokio::test]
async fn a_cluster_with_a_key_needs_a_secret() {
    let mut cluster = Cluster::plan(3).await;
    cluster[0].unset("cluster-secret");
    assert_mentions(&cluster[0].start_up_error().await, "FERRYQ_CLUSTER_SECRET");
}

#[tokio::test]
async fn listening_beyond_loopback_needs_a_key() {
    let mut cluster = Cluster::plan(1).await;
    let node = &mut cluster[0];
    let everywhere = format!("0.0.0.0:{}", node.api_address.port());
    let message = node.unset_key().set("listen", everywhere).start_up_error().await;
    assert_mentions(&message, "ferryq keygen");
}

#[tokio::test]
async fn listening_beyond_loopback_needs_a_key_that_cannot_be_guessed() {
    let mut cluster = Cluster::plan(1).await;
    let node = &mut cluster[0];
    let everywhere = format!("0.0.0.0:{}", node.api_address.port());
    node.set("secret-access-key", "fifteen-letters").set("trusted-proxies", "127.0.0.1");
    assert_mentions(&node.start_up_error().await, "at least 16 characters");
    node.unset("trusted-proxies");
    assert_mentions(&node.set("listen", everywhere).start_up_error().await, "at least 16");
}

#[tokio::test]
async fn half_a_key_is_refused() {
    let mut cluster = Cluster::plan(1).await;
    cluster[0].unset("secret-access-key");
    let message = cluster[0].start_up_error().await;
    assert_mentions(&message.to_lowercase().replace('_', "-"), "secret-access-key");
}

#[tokio::test]
async fn too_few_file_descriptors_are_refused() {
    let mut cluster = Cluster::plan(1).await;
    cluster[0].open_files = Some(64);
    let message = cluster[0].start_up_error().await;
    assert_mentions(&message, "only 64 files");
    assert_mentions(&message, "LimitNOFILE");
}

#[tokio::test]
async fn a_data_directory_that_cannot_be_made_is_refused() {
    let mut cluster = Cluster::plan(1).await;
    let within_a_file = cluster.write_file("file", "") + "/data";
    let message = cluster[0].set("data-dir", &within_a_file).start_up_error().await;
    assert_mentions(&message, &within_a_file);
    assert_mentions(&message, "--data-dir");
}
