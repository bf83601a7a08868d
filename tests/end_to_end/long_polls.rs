//! Long polls, when their node, their leader or their client goes away.

use std::time::{Duration, Instant};

use aws_sdk_sqs::types::Message;
use ferryq_tests::{Cluster, Queue, bodies, receive_count};
use tokio::task::JoinHandle;
use tokio::time::sleep;

/// Nothing shows a client that its poll has been parked or dropped, so tests allow this for it.
const SETTLE: Duration = Duration::from_millis(500);

async fn park_poll(queue: Queue) -> JoinHandle<Vec<Message>> {
    let request = queue.receive_request().wait_time_seconds(20);
    let poll = tokio::spawn(async { request.send().await.unwrap().messages.unwrap_or_default() });
    sleep(SETTLE).await;
    assert!(!poll.is_finished(), "the poll did not wait");
    poll
}

#[tokio::test]
async fn a_poll_on_any_node_is_woken_by_a_send_through_another() {
    let cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    for index in 0..3 {
        let poll = park_poll(cluster[index].queue("jobs")).await;
        cluster[(index + 1) % 3].queue("jobs").send("wake up").await;
        assert_eq!(bodies(&poll.await.unwrap()), ["wake up"]);
    }
}

#[tokio::test]
async fn an_abandoned_poll_swallows_nothing_and_uses_no_receive() {
    let cluster = Cluster::of_three().await;
    let queue = cluster[0].create_queue("jobs").await;
    for node in &cluster.nodes {
        park_poll(node.queue("jobs")).await.abort();
        sleep(SETTLE).await;

        queue.send("for the living").await;
        let messages = queue.receive(1).await;
        assert_eq!((bodies(&messages), receive_count(&messages[0])), (vec!["for the living"], 1));
    }
}

#[tokio::test]
async fn a_poll_outlives_its_leader() {
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    let (leader, [polled, other]) = cluster.leader_and_followers("jobs").await;
    let poll = park_poll(cluster[polled].queue("jobs")).await;

    cluster[leader].kill();
    cluster[other].queue("jobs").send("after the election").await;
    assert_eq!(bodies(&poll.await.unwrap()), ["after the election"]);
}

#[tokio::test]
async fn sigterm_of_the_leader_ends_its_own_polls_empty() {
    sigterm_ends_only_its_own_polls(|leader, _follower| leader).await;
}

#[tokio::test]
async fn sigterm_of_a_follower_ends_its_own_polls_empty() {
    sigterm_ends_only_its_own_polls(|_leader, follower| follower).await;
}

async fn sigterm_ends_only_its_own_polls(choose: fn(usize, usize) -> usize) {
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    let (leader, [follower, staying]) = cluster.leader_and_followers("jobs").await;
    let leaving = choose(leader, follower);
    let ended = park_poll(cluster[leaving].queue("jobs")).await;
    let kept = park_poll(cluster[staying].queue("jobs")).await;

    let signalled = Instant::now();
    cluster[leaving].terminate().await;
    assert!(signalled.elapsed() < Duration::from_secs(5), "took {:?}", signalled.elapsed());
    assert_eq!(ended.await.unwrap(), []);

    cluster[staying].queue("jobs").send("still served").await;
    assert_eq!(bodies(&kept.await.unwrap()), ["still served"]);
}
