//! Short forms of the SQS calls that tests expect to succeed.

use aws_sdk_sqs::Client;
use aws_sdk_sqs::operation::receive_message::builders::ReceiveMessageFluentBuilder;
use aws_sdk_sqs::operation::send_message::builders::SendMessageFluentBuilder;
use aws_sdk_sqs::operation::send_message_batch::builders::SendMessageBatchFluentBuilder;
use aws_sdk_sqs::types::{
    Message, MessageSystemAttributeName, QueueAttributeName, SendMessageBatchRequestEntry,
};

/// Longer than any test, so that a second delivery is always a fault.
pub(crate) const HIDDEN_FOR_GOOD: i32 = 3600;

/// A queue, as reached through one node.
#[derive(Clone)]
pub struct Queue {
    pub client: Client,
    pub url: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub visible: usize,
    pub in_flight: usize,
    pub delayed: usize,
}

impl Queue {
    pub fn send_request(&self, body: &str) -> SendMessageFluentBuilder {
        self.client.send_message().queue_url(&self.url).message_body(body)
    }

    /// Each entry's id is its index.
    pub(crate) fn send_batch_request(&self, bodies: &[String]) -> SendMessageBatchFluentBuilder {
        let entries = bodies.iter().enumerate().map(|(index, body)| {
            let entry = SendMessageBatchRequestEntry::builder().id(index.to_string());
            entry.message_body(body).build().unwrap()
        });
        self.client.send_message_batch().queue_url(&self.url).set_entries(Some(entries.collect()))
    }

    pub fn receive_request(&self) -> ReceiveMessageFluentBuilder {
        let request = self.client.receive_message().queue_url(&self.url);
        request
            .max_number_of_messages(10)
            .visibility_timeout(HIDDEN_FOR_GOOD)
            .message_system_attribute_names(MessageSystemAttributeName::All)
    }

    pub async fn send(&self, body: &str) {
        self.send_request(body).send().await.unwrap();
    }

    pub async fn send_all(&self, bodies: &[String]) {
        for batch in bodies.chunks(10) {
            let reply = self.send_batch_request(batch).send().await.unwrap();
            assert_eq!(reply.successful.len(), batch.len(), "{:?}", reply.failed);
        }
    }

    /// Receives the `count` oldest visible messages, and leaves them in flight.
    pub async fn receive(&self, count: usize) -> Vec<Message> {
        let mut messages = Vec::new();
        while messages.len() < count {
            let room = (count - messages.len()).min(10) as i32;
            let request = self.receive_request().max_number_of_messages(room).wait_time_seconds(20);
            let batch = request.send().await.unwrap().messages;
            messages.extend(batch.unwrap_or_else(|| panic!("got {} of {count}", messages.len())));
        }
        messages
    }

    pub async fn delete(&self, messages: &[Message]) {
        for message in messages {
            let request = self.client.delete_message().queue_url(&self.url);
            request.set_receipt_handle(message.receipt_handle.clone()).send().await.unwrap();
        }
    }

    /// Makes a message that is in flight visible at once.
    pub async fn release(&self, message: &Message) {
        let request = self.client.change_message_visibility().queue_url(&self.url);
        let request = request.set_receipt_handle(message.receipt_handle.clone());
        request.visibility_timeout(0).send().await.unwrap();
    }

    /// Receives and deletes until nothing is visible, and returns the bodies in order.
    pub async fn drain(&self) -> Vec<String> {
        let mut drained = Vec::new();
        while let Some(messages) = self.receive_request().send().await.unwrap().messages {
            self.delete(&messages).await;
            drained.extend(messages.into_iter().map(|message| message.body.unwrap()));
        }
        drained
    }

    /// Checks that the queue holds these messages, whole and in order, and nothing else.
    pub async fn assert_drains_to(&self, expected: &[String]) {
        let drained = self.drain().await;
        let starts = |bodies: &[String]| -> Vec<String> {
            bodies.iter().map(|body| body.chars().take(24).collect()).collect()
        };
        assert_eq!(starts(&drained), starts(expected));
        assert!(drained == expected, "a body was damaged");
        assert_eq!(self.counts().await, Counts::default());
    }

    pub async fn counts(&self) -> Counts {
        let request = self.client.get_queue_attributes().queue_url(&self.url);
        let reply = request.attribute_names(QueueAttributeName::All).send().await.unwrap();
        let attributes = reply.attributes.unwrap();
        let count = |name| attributes[&name].parse().unwrap();
        Counts {
            visible: count(QueueAttributeName::ApproximateNumberOfMessages),
            in_flight: count(QueueAttributeName::ApproximateNumberOfMessagesNotVisible),
            delayed: count(QueueAttributeName::ApproximateNumberOfMessagesDelayed),
        }
    }
}

/// Bodies of at least `bytes` each, which differ from each other throughout.
pub fn numbered(label: &str, count: usize, bytes: usize) -> Vec<String> {
    let body = |word: String| word.repeat(bytes.div_ceil(word.len()));
    (0..count).map(|number| body(format!("{label}-{number};"))).collect()
}

pub fn bodies(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| message.body().unwrap()).collect()
}

pub fn receive_count(message: &Message) -> u32 {
    let name = MessageSystemAttributeName::ApproximateReceiveCount;
    message.attributes().unwrap()[&name].parse().unwrap()
}
