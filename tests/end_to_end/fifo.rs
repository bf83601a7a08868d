//! FIFO queues, dead letters and move tasks under the Rust SDK, and across a failover.

use std::collections::BTreeMap;

use aws_sdk_sqs::types::QueueAttributeName;
use ferryq_tests::{Cluster, Node, Queue, bodies, eventually, receive_count};

const ARN: &str = "arn:aws:sqs:us-east-1:000000000000";

async fn create_fifo(node: &Node, name: &str, redrive_policy: &str) -> Queue {
    let create = node.client().create_queue().queue_name(name);
    let create = create.attributes(QueueAttributeName::FifoQueue, "true");
    create.attributes(QueueAttributeName::RedrivePolicy, redrive_policy).send().await.unwrap();
    node.queue(name)
}

/// The body is also the deduplication id, and starts with its group. Returns id and number.
async fn send(queue: &Queue, body: &str) -> (String, u128) {
    let request = queue.send_request(body).message_group_id(&body[..1]);
    let sent = request.message_deduplication_id(body).send().await.unwrap();
    (sent.message_id.unwrap(), sent.sequence_number.unwrap().parse().unwrap())
}

#[tokio::test]
async fn order_deduplication_and_attempts_survive_the_loss_of_the_leader() {
    let mut cluster = Cluster::of_three().await;
    create_fifo(&cluster[0], "jobs.fifo", "").await;
    let (leader, [one, other]) = cluster.leader_and_followers("jobs.fifo").await;
    let (before, after) = (cluster[one].queue("jobs.fifo"), cluster[other].queue("jobs.fifo"));
    let mut sent = BTreeMap::new();
    for body in ["A1", "B1", "A2", "A3"] {
        sent.insert(body, send(&before, body).await);
    }
    let attempt = async |queue: &Queue| {
        let request = queue.receive_request().max_number_of_messages(2);
        request.receive_request_attempt_id("first").send().await.unwrap().messages.unwrap()
    };
    let taken = attempt(&before).await;
    assert_eq!(bodies(&taken), ["A1", "A2"]);

    cluster[leader].kill();
    for (body, original) in &sent {
        assert_eq!(send(&after, body).await, *original);
    }
    assert!(send(&after, "A4").await.1 > sent["A3"].1);
    assert_eq!(attempt(&after).await, taken);
    let unblocked = after.receive_request().max_number_of_messages(10).send().await.unwrap();
    assert_eq!(bodies(unblocked.messages()), ["B1"]);
    after.delete(&taken).await;
    assert_eq!(bodies(&after.receive(2).await), ["A3", "A4"]);
}

#[tokio::test]
async fn a_message_is_dead_lettered_and_redriven() {
    let cluster = Cluster::of_three().await;
    let dead = create_fifo(&cluster[0], "dead.fifo", "").await;
    let policy = format!(r#"{{"deadLetterTargetArn":"{ARN}:dead.fifo","maxReceiveCount":1}}"#);
    let jobs = create_fifo(&cluster[1], "jobs.fifo", &policy).await;
    let (id, _) = send(&jobs, "A1").await;
    send(&jobs, "A2").await;
    jobs.release(&jobs.receive(1).await[0]).await;

    let next = jobs.receive(1).await;
    assert_eq!(bodies(&next), ["A2"]);
    jobs.delete(&next).await;
    let letter = dead.receive(1).await.remove(0);
    assert_eq!((letter.message_id(), receive_count(&letter)), (Some(&*id), 2));
    dead.release(&letter).await;

    let (client, source) = (cluster[2].client(), format!("{ARN}:dead.fifo"));
    client.start_message_move_task().source_arn(&source).send().await.unwrap();
    eventually("the task completes", async || {
        let listed = client.list_message_move_tasks().source_arn(&source).send().await.unwrap();
        let task = &listed.results()[0];
        (task.status(), task.approximate_number_of_messages_moved()) == (Some("COMPLETED"), 1)
    })
    .await;
    let again = jobs.receive(1).await;
    assert_eq!((bodies(&again), receive_count(&again[0])), (vec!["A1"], 1));
    assert_ne!(again[0].message_id(), Some(&*id));
}
