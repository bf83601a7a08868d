//! The hot requests. They are pasted together from prepared parts, and replies are read in place.
//!
//! A batch of one uses the single-message actions, as an application would.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::connection::Connection;
use crate::broker::{Consumer, Producer};
use crate::ledger::Ledger;

const LONG_POLL_SECONDS: u32 = 20;

pub struct SqsProducer {
    connection: Connection,
    template: Template,
}

impl SqsProducer {
    pub fn new(connection: Connection, queue_url: &str) -> Self {
        Self { connection, template: Template::new(queue_url) }
    }
}

impl Producer for SqsProducer {
    async fn send(&mut self, ids: Range<usize>, ledger: &Ledger) -> Result<()> {
        let count = ids.len();
        let write_body = |id, out: &mut Vec<u8>| {
            out.extend_from_slice(br#""MessageBody":""#);
            ledger.write_body(id, out);
            out.push(b'"');
            Ok(())
        };
        if count == 1 {
            self.connection
                .call("AmazonSQS.SendMessage", self.template.single(ids.start, write_body)?)
                .await?;
            return Ok(());
        }
        let reply = self
            .connection
            .call("AmazonSQS.SendMessageBatch", self.template.batch(ids, write_body)?)
            .await?;
        check_batch(&reply, count)
    }
}

pub struct SqsConsumer {
    connection: Connection,
    template: Template,
    receive: Bytes,
    batch: usize,
}

impl SqsConsumer {
    pub fn new(connection: Connection, queue_url: &str, batch: usize) -> Self {
        let receive = json!({"QueueUrl": queue_url, "MaxNumberOfMessages": batch, "WaitTimeSeconds": LONG_POLL_SECONDS});
        Self {
            connection,
            template: Template::new(queue_url),
            receive: receive.to_string().into(),
            batch,
        }
    }
}

impl Consumer for SqsConsumer {
    async fn consume(&mut self, ledger: &Ledger) -> Result<usize> {
        let reply = self.connection.call("AmazonSQS.ReceiveMessage", self.receive.clone()).await?;
        let Received { messages } = serde_json::from_slice(&reply)?;
        for message in &messages {
            ledger.deliver(message.body.as_bytes());
        }
        let write_handle = |message: &Message, out: &mut Vec<u8>| {
            out.extend_from_slice(br#""ReceiptHandle":"#);
            Ok(serde_json::to_writer(out, &message.receipt_handle)?)
        };
        match messages.as_slice() {
            [] => {}
            [message] if self.batch == 1 => {
                self.connection
                    .call("AmazonSQS.DeleteMessage", self.template.single(message, write_handle)?)
                    .await?;
            }
            _ => {
                let request = self.template.batch(&messages, write_handle)?;
                check_batch(
                    &self.connection.call("AmazonSQS.DeleteMessageBatch", request).await?,
                    messages.len(),
                )?;
            }
        }
        Ok(messages.len())
    }
}

/// Builds requests to one queue. The caller writes the members that belong to each item.
struct Template {
    start: String,
    /// The longest request so far, so that each later one takes a single allocation.
    capacity: usize,
}

impl Template {
    fn new(queue_url: &str) -> Self {
        Self { start: format!(r#"{{"QueueUrl":{},"#, json!(queue_url)), capacity: 0 }
    }

    fn single<T>(
        &mut self,
        item: T,
        members: impl Fn(T, &mut Vec<u8>) -> Result<()>,
    ) -> Result<Vec<u8>> {
        self.request(|out| members(item, out))
    }

    fn batch<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        members: impl Fn(T, &mut Vec<u8>) -> Result<()>,
    ) -> Result<Vec<u8>> {
        self.request(|out| {
            out.extend_from_slice(br#""Entries":["#);
            for (index, item) in items.into_iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write!(out, r#"{{"Id":"{index}","#)?;
                members(item, out)?;
                out.push(b'}');
            }
            out.push(b']');
            Ok(())
        })
    }

    fn request(&mut self, members: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(self.capacity);
        out.extend_from_slice(self.start.as_bytes());
        members(&mut out)?;
        out.push(b'}');
        self.capacity = self.capacity.max(out.len());
        Ok(out)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received<'a> {
    #[serde(borrow, default)]
    messages: Vec<Message<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Message<'a> {
    #[serde(borrow)]
    receipt_handle: Cow<'a, str>,
    #[serde(borrow)]
    body: Cow<'a, str>,
}

/// A batch is answered with 200 even when its entries fail.
fn check_batch(reply: &[u8], entries: usize) -> Result<()> {
    #[derive(Deserialize)]
    struct BatchReply {
        #[serde(default, rename = "Successful")]
        successful: Vec<IgnoredAny>,
    }
    let BatchReply { successful } = serde_json::from_slice(reply)?;
    ensure!(
        successful.len() == entries,
        "part of a batch failed: {:?}",
        String::from_utf8_lossy(reply)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_make_the_requests_that_sqs_expects() {
        let mut template = Template::new("http://node/0/q");
        let members = |number: u32, out: &mut Vec<u8>| Ok(write!(out, r#""N":{number}"#)?);
        let parse = |request: Result<Vec<u8>>| {
            serde_json::from_slice::<serde_json::Value>(&request.unwrap()).unwrap()
        };
        assert_eq!(
            parse(template.single(7, members)),
            json!({"QueueUrl": "http://node/0/q", "N": 7})
        );
        assert_eq!(
            parse(template.batch([7, 8], members)),
            json!({"QueueUrl": "http://node/0/q", "Entries": [{"Id": "0", "N": 7}, {"Id": "1", "N": 8}]})
        );
    }

    #[test]
    fn a_batch_with_a_failed_entry_is_an_error() {
        assert!(check_batch(br#"{"Successful":[{"Id":"0"},{"Id":"1"}]}"#, 2).is_ok());
        assert!(check_batch(br#"{"Successful":[{"Id":"0"}],"Failed":[{"Id":"1"}]}"#, 2).is_err());
        assert!(check_batch(br#"{"Failed":[{"Id":"0"},{"Id":"1"}]}"#, 2).is_err());
    }
}
