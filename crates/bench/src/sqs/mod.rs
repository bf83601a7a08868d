//! A client for the SQS API that costs little enough not to hide the server.

mod connection;
mod encoder;
mod messages;
mod reply;

use anyhow::{Context, Result};
pub use ferryq_auth::Credentials;
use futures_util::future::try_join_all;
use http::uri::Authority;
use serde_json::{Value, json};
use tokio_rustls::TlsConnector;

pub use self::connection::{Api, Connection, Request};
pub use self::encoder::form;
pub use self::messages::{LONG_POLL_SECONDS, QueueClient, Style};
pub use self::reply::{element, parse};
use crate::broker::{Broker, VISIBILITY_TIMEOUT};

pub const MAX_BATCH: usize = 10;
pub const ACCOUNT: &str = "000000000000";
pub const SNS: Api = Api::Query("sns");

pub fn queue_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or_default()
}

pub fn queue_arn(url: &str) -> String {
    format!("arn:aws:sqs:us-east-1:{ACCOUNT}:{}", queue_name(url))
}

#[derive(Clone)]
pub struct Sqs {
    endpoints: Vec<Authority>,
    pub credentials: Credentials,
    pub tls: Option<TlsConnector>,
    pub style: Style,
    /// Given to each new queue.
    pub queue_attribute: Option<(&'static str, String)>,
    pub queue_tag: Option<(&'static str, String)>,
}

impl Sqs {
    pub fn new(endpoints: &[Authority], credentials: Credentials) -> Self {
        Self {
            endpoints: endpoints.to_vec(),
            credentials,
            tls: None,
            style: Style::Plain,
            queue_attribute: None,
            queue_tag: None,
        }
    }

    pub fn without_node(mut self, node: usize) -> Self {
        self.endpoints.remove(node);
        self
    }

    pub fn with_style(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub async fn connect(&self, node: usize) -> Result<Connection> {
        Connection::open(&self.endpoints[node], &self.credentials, self.tls.clone()).await
    }

    /// Connections to the nodes in turn.
    pub async fn connect_many(&self, count: usize) -> Result<Vec<Connection>> {
        try_join_all((0..self.nodes()).cycle().take(count).map(|node| self.connect(node))).await
    }

    /// Makes one call, on a new connection.
    pub async fn call(&self, action: &str, input: Value) -> Result<Value> {
        self.connect(0).await?.call_json(Api::SqsJson, action, &input).await
    }

    pub async fn create_queue_on(&self, connection: &mut Connection, name: &str) -> Result<String> {
        let timeout = ("VisibilityTimeout", VISIBILITY_TIMEOUT.as_secs().to_string());
        let mut input = json!({
            "QueueName": name,
            "Attributes": Value::from_iter([timeout].into_iter().chain(self.queue_attribute.clone())),
            "tags": Value::from_iter(self.queue_tag.clone()),
        });
        if matches!(self.style, Style::Fifo { .. }) {
            input["QueueName"] = format!("{name}.fifo").into();
            input["Attributes"]["FifoQueue"] = "true".into();
        }
        let reply = connection.call_json(Api::SqsJson, "CreateQueue", &input).await?;
        Ok(reply["QueueUrl"].as_str().context("CreateQueue returned no QueueUrl")?.to_owned())
    }

    /// Adds up some of a queue's counts, each named by what follows `ApproximateNumberOfMessages`.
    pub async fn count(&self, queue: &str, kinds: &[&str]) -> Result<u64> {
        let names =
            Vec::from_iter(kinds.iter().map(|it| format!("ApproximateNumberOfMessages{it}")));
        let input = json!({"QueueUrl": queue, "AttributeNames": names});
        let reply = self.call("GetQueueAttributes", input).await?;
        let count = |name: &String| reply["Attributes"][name].as_str()?.parse::<u64>().ok();
        let sum: Option<u64> = names.iter().map(count).sum();
        sum.with_context(|| format!("no message counts in {reply}"))
    }
}

impl Broker for Sqs {
    type Producer = QueueClient;
    type Consumer = QueueClient;

    fn nodes(&self) -> usize {
        self.endpoints.len()
    }

    async fn create_queue(&self, node: usize, name: &str) -> Result<String> {
        self.create_queue_on(&mut self.connect(node).await?, name).await
    }

    async fn delete_queue(&self, queue: &str) -> Result<()> {
        self.call("DeleteQueue", json!({"QueueUrl": queue})).await.map(drop)
    }

    async fn depth(&self, queue: &str) -> Result<u64> {
        self.count(queue, &["", "NotVisible", "Delayed"]).await
    }

    async fn producer(&self, node: usize, queue: &str) -> Result<QueueClient> {
        self.consumer(node, queue, MAX_BATCH).await
    }

    async fn consumer(&self, node: usize, queue: &str, batch: usize) -> Result<QueueClient> {
        Ok(QueueClient::new(self.connect(node).await?, queue, self.style, batch))
    }
}
