//! Any node answers any request.

use aws_sdk_sqs::primitives::Blob;
use aws_sdk_sqs::types::{MessageAttributeValue, QueueAttributeName};
use ferryq_tests::{Cluster, Counts, Load, Refusal, bodies, numbered, receive_count};

#[tokio::test]
async fn a_message_lives_its_life_through_different_nodes() {
    let cluster = Cluster::of_three().await;
    let first = cluster[0].create_queue("jobs").await;
    let [second, third] = [1, 2].map(|index| cluster[index].queue("jobs"));

    let blob = MessageAttributeValue::builder().data_type("Binary");
    let blob = blob.binary_value(Blob::new([0, 1, 2, 255])).build().unwrap();
    let sent = second.send_request("hello").message_attributes("blob", blob.clone());
    let sent = sent.send().await.unwrap();
    assert_eq!(sent.md5_of_message_body(), Some("5d41402abc4b2a76b9719d911017c592"));
    assert_eq!(sent.md5_of_message_attributes(), Some("3b1b4028306ffa157a32d5916f8f714b"));
    assert_eq!(first.counts().await, Counts { visible: 1, ..Counts::default() });

    let received = third.receive_request().message_attribute_names("All").send().await.unwrap();
    let [message] = received.messages() else { panic!("expected one message: {received:?}") };
    assert_eq!((message.body(), message.message_id()), (Some("hello"), sent.message_id()));
    assert_eq!(message.message_attributes().unwrap()["blob"], blob);
    assert_eq!(first.receive_request().send().await.unwrap().messages, None);
    assert_eq!(second.counts().await, Counts { in_flight: 1, ..Counts::default() });

    first.release(message).await;
    let again = second.receive(1).await;
    assert_eq!((bodies(&again), receive_count(&again[0])), (vec!["hello"], 2));

    third.delete(&again).await;
    assert_eq!(first.counts().await, Counts::default());
}

#[tokio::test]
async fn a_queue_lives_its_life_through_different_nodes() {
    let cluster = Cluster::of_three().await;
    let first = cluster[0].create_queue("jobs").await;
    let [second, third] = [1, 2].map(|index| cluster[index].queue("jobs"));

    let listed = second.client.list_queues().send().await.unwrap();
    assert_eq!(listed.queue_urls(), [second.url.as_str()]);
    let found = third.client.get_queue_url().queue_name("jobs").send().await.unwrap();
    assert_eq!(found.queue_url, Some(third.url.clone()));

    let set = second.client.set_queue_attributes().queue_url(&second.url);
    set.attributes(QueueAttributeName::DelaySeconds, "900").send().await.unwrap();
    third.send_all(&numbered("late", 3, 1)).await;
    assert_eq!(first.counts().await, Counts { delayed: 3, ..Counts::default() });

    first.client.purge_queue().queue_url(&first.url).send().await.unwrap();
    assert_eq!(second.counts().await, Counts::default());

    third.client.delete_queue().queue_url(&third.url).send().await.unwrap();
    for queue in [first, second, third] {
        let refusal = Refusal::of(queue.send_request("too late").send().await);
        assert_eq!(refusal, Refusal::new(400, "AWS.SimpleQueueService.NonExistentQueue"));
    }
}

#[tokio::test]
async fn competing_clients_of_all_nodes_get_each_message_once() {
    let cluster = Cluster::of_three().await;
    cluster[0].create_queue("jobs").await;
    let load = Load::flawless(&cluster.queue_through(&[0, 1, 2], "jobs"));
    load.make_progress().await;
    load.finish().await;
}
