//! Losing a minority costs the other nodes' clients a pause. Losing a majority gives a 503.

use std::time::{Duration, Instant};

use ferryq_tests::{Cluster, Load, Refusal};

/// A cluster with a busy queue, whose clients use the followers. Also gives the leader.
async fn load_on_followers() -> (Cluster, Load, usize) {
    let cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    let (leader, followers) = cluster.leader_and_followers("jobs").await;
    let load = Load::flawless(&cluster.queue_through(&followers, "jobs"));
    load.make_progress().await;
    (cluster, load, leader)
}

#[tokio::test]
async fn a_killed_leader_causes_no_error_loss_or_duplicate() {
    let (mut cluster, load, leader) = load_on_followers().await;
    cluster[leader].kill();
    load.make_progress().await;
    assert_ne!(cluster.leader_and_followers("jobs").await.0, leader);

    cluster[leader].start().await;
    load.make_progress().await;
    load.finish().await;
}

#[tokio::test]
async fn a_paused_leader_causes_no_error_loss_or_duplicate() {
    let (cluster, load, leader) = load_on_followers().await;
    cluster[leader].pause();
    load.make_progress().await;
    assert_ne!(cluster.leader_and_followers("jobs").await.0, leader);

    // It wakes believing that it leads, with requests in its buffers that were since retried.
    cluster[leader].resume();
    load.make_progress().await;
    load.finish().await;
}

#[tokio::test]
async fn a_terminated_leader_exits_in_5_seconds_and_causes_no_error() {
    let (mut cluster, load, leader) = load_on_followers().await;
    let signalled = Instant::now();
    cluster[leader].terminate().await;
    assert!(signalled.elapsed() < Duration::from_secs(5), "took {:?}", signalled.elapsed());
    load.make_progress().await;
    load.finish().await;
}

#[tokio::test]
async fn clients_of_the_killed_leader_lose_nothing_that_was_acknowledged() {
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    let load = Load::interrupted(&cluster.queue_through(&[0, 1, 2], "jobs"));
    load.make_progress().await;
    for _ in 0..2 {
        let (leader, _) = cluster.leader_and_followers("jobs").await;
        cluster[leader].kill();
        load.make_progress().await;
        cluster[leader].start().await;
        load.make_progress().await;
    }
    load.finish().await;
}

#[tokio::test]
async fn an_idle_queue_fails_over_when_it_is_next_used() {
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await.send("before").await;
    let (leader, [one, other]) = cluster.leader_and_followers("jobs").await;
    tokio::time::sleep(Duration::from_secs(5)).await;

    cluster[leader].kill();
    cluster[one].queue("jobs").send("after").await;
    assert_eq!(cluster[other].queue("jobs").drain().await, ["before", "after"]);
}

#[tokio::test]
async fn queues_can_be_created_while_any_one_node_is_down() {
    let mut cluster = Cluster::of_three().await;
    for down in 0..3 {
        let name = format!("made-without-{down}");
        cluster[down].kill();
        cluster[(down + 1) % 3].create_queue(&name).await.send("hello").await;
        cluster[down].start().await;
        assert_eq!(cluster[down].queue(&name).drain().await, ["hello"]);
    }
}

#[tokio::test]
async fn a_leader_left_alone_answers_503_in_10_seconds() {
    survivor_acknowledges_nothing(|leader, _follower| leader).await;
}

#[tokio::test]
async fn a_follower_left_alone_answers_503_in_10_seconds() {
    survivor_acknowledges_nothing(|_leader, follower| follower).await;
}

async fn survivor_acknowledges_nothing(choose: fn(usize, usize) -> usize) {
    let mut cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await.send("before").await;
    let (leader, [follower, _]) = cluster.leader_and_followers("jobs").await;
    let survivor = choose(leader, follower);
    cluster[(survivor + 1) % 3].kill();
    cluster[(survivor + 2) % 3].kill();

    let queue = cluster[survivor].queue("jobs");
    let asked = Instant::now();
    let (send, receive, create) = tokio::join!(
        queue.send_request("refused").send(),
        queue.receive_request().visibility_timeout(0).send(),
        queue.client.create_queue().queue_name("other").send(),
    );
    assert!(asked.elapsed() < Duration::from_secs(10), "took {:?}", asked.elapsed());
    assert_eq!(Refusal::of(send), Refusal::unavailable());
    assert_eq!(Refusal::of(receive), Refusal::unavailable());
    assert_eq!(Refusal::of(create), Refusal::unavailable());

    cluster.start().await;
    queue.send("after").await;
    // A 503 leaves the outcome open: the entry may have waited in the survivor's log.
    let drained = queue.drain().await;
    assert!(
        drained == ["before", "after"] || drained == ["before", "refused", "after"],
        "{drained:?}"
    );
}
