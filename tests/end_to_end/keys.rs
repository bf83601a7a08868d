//! Changing the root key and the cluster secret while the cluster runs.

use ferryq_tests::{CLUSTER_SECRET, Cluster, Key, Node, ROOT_KEY, Refusal, eventually};

const NEW_KEY: Key = Key { id: "TESTROOTKEY000000002", secret: "secret-of-the-second-root-key" };

async fn accepts(node: &Node, key: Key<'_>) -> bool {
    node.client_with(key).list_queues().send().await.is_ok()
}

async fn assert_only_key(cluster: &Cluster, accepted: Key<'_>, refused: Key<'_>) {
    for node in &cluster.nodes {
        node.client_with(accepted).list_queues().send().await.unwrap();
        let result = node.client_with(refused).list_queues().send().await;
        assert_eq!(Refusal::of(result), Refusal::unknown_key());
    }
}

#[tokio::test]
async fn a_replaced_root_key_never_comes_back() {
    let mut cluster = Cluster::of_three().await;
    assert_only_key(&cluster, ROOT_KEY, NEW_KEY).await;

    cluster[0].terminate().await;
    cluster[0].set_key(NEW_KEY).start().await;
    for node in &cluster.nodes {
        eventually("the new key is accepted", async || accepts(node, NEW_KEY).await).await;
    }
    assert_only_key(&cluster, NEW_KEY, ROOT_KEY).await;

    // The other nodes are still configured with the old key.
    cluster[1].wipe();
    cluster[1].start().await;
    assert_only_key(&cluster, NEW_KEY, ROOT_KEY).await;

    cluster.kill_all();
    cluster[0].set_key(ROOT_KEY);
    cluster.start().await;
    assert_only_key(&cluster, NEW_KEY, ROOT_KEY).await;
}

#[tokio::test]
async fn a_node_started_without_a_key_opens_nothing() {
    let mut cluster = Cluster::of_three().await;
    cluster[2].unset_key();
    for stop in [Node::kill, Node::wipe] {
        let node = &mut cluster[2];
        stop(node);
        node.spawn();
        eventually("the node is ready", async || {
            assert!(!accepts(node, NEW_KEY).await, "a starting node accepted an unknown key");
            node.status_of("/readyz").await == Some(200)
        })
        .await;
        assert_only_key(&cluster, ROOT_KEY, NEW_KEY).await;
    }
}

#[tokio::test]
async fn the_cluster_secret_can_be_changed_by_rolling_restarts() {
    let (old, new) = (CLUSTER_SECRET, "the-next-secret-of-the-test-cluster");
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;

    let mut sent = Vec::new();
    for secrets in [format!("{old},{new}"), format!("{new},{old}"), new.to_owned()] {
        for node in &mut cluster.nodes {
            node.terminate().await;
            node.set("cluster-secret", &secrets).start().await;
            let body = format!("restart {}", sent.len());
            node.queue("jobs").send(&body).await;
            sent.push(body);
        }
    }
    cluster[0].queue("jobs").assert_drains_to(&sent).await;

    cluster[2].wipe();
    cluster[2].set("cluster-secret", old).spawn();
    cluster[2].wait_for_log(&["FERRYQ_CLUSTER_SECRET"]).await;
}
