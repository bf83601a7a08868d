//! `ferryq trigger`: what a Lambda event source does, as a client of the SQS API.
//!
//! Invariant: a message is deleted only once the function has succeeded for it, or no filter wants it.

mod environment;
mod event;
mod function;
mod pool;
mod runtime;
mod runtime_api;
mod source;
mod webhook;

use std::ffi::OsString;
use std::time::Duration;

use anyhow::ensure;
use clap::value_parser;
use ferryq_filter::Filter;
use http::Uri;

use self::event::Events;
use self::function::Blueprint;
use self::pool::Pool;
use self::runtime::Program;
use self::source::Source;
use self::webhook::Webhook;
use super::connection::{Connection, block_on};
use super::pair;
use super::queue::is_fifo;

#[derive(clap::Args)]
pub(crate) struct Command {
    /// A Lambda runtime, after `--`, such as: python -m awslambdaric app.handler
    #[arg(last = true, required_unless_present = "url", value_name = "COMMAND")]
    program: Vec<OsString>,
    /// The queue's name
    #[arg(long)]
    queue: String,
    /// Post each event here instead. Any 2xx status is a success
    #[arg(long, conflicts_with_all = ["program", "variables", "pass_connection", "any_local_user"])]
    url: Option<Uri>,
    /// A header for --url
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = pair)]
    #[arg(env = "FERRYQ_TRIGGER_HEADER", hide_env_values = true)]
    headers: Vec<(String, String)>,
    /// The most messages in an event. A FIFO queue allows 10
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = value_parser!(u16).range(1..=10_000))]
    batch_size: u16,
    /// How long to wait for a batch to fill, from its first message
    #[arg(long, value_name = "SECONDS", default_value_t = 0, value_parser = value_parser!(u64).range(0..=300))]
    batching_window: u64,
    /// How long the function may take for an event
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u64).range(1..=900))]
    timeout: u64,
    /// The most events in progress at a time
    #[arg(long, value_name = "COUNT", default_value_t = 10, value_parser = value_parser!(u16).range(1..=1000))]
    max_concurrency: u16,
    /// A pattern such as {"body":{"kind":["order"]}}. May be repeated. As at Amazon, a message that
    /// matches none is DELETED
    #[arg(long = "filter", value_name = "JSON", value_parser = Filter::parse)]
    filters: Vec<Filter>,
    /// Fail the batch if the answer is not JSON that could list batchItemFailures. A list is always obeyed
    #[arg(long)]
    report_batch_item_failures: bool,
    /// A variable for the runtime
    #[arg(long = "env", value_name = "NAME=VALUE", value_parser = pair)]
    variables: Vec<(String, String)>,
    /// Give the runtime this command's key, and its endpoint for SQS and SNS
    #[arg(long)]
    pass_connection: bool,
    /// Hand events to a runtime that runs as another user, and so to any program on this machine
    #[arg(long)]
    any_local_user: bool,
    #[command(flatten, next_help_heading = "Client")]
    connection: Connection,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let is_fifo = is_fifo(&self.queue);
        ensure!(
            !is_fifo || (self.batch_size <= 10 && self.batching_window == 0),
            "a FIFO queue takes a --batch-size of at most 10, and no --batching-window"
        );
        let session = self.connection.open_sqs()?;
        let source = Source::open(
            &session,
            &self.queue,
            self.batch_size.into(),
            Duration::from_secs(self.batching_window),
        )?;
        let timeout = Duration::from_secs(self.timeout);
        let blueprint = match &self.url {
            Some(url) => Blueprint::Webhook(Webhook::new(url, &self.headers, timeout)?),
            None => {
                let name = self.queue.replace('.', "-");
                let mut variables = environment::for_runtime(
                    &session,
                    &name,
                    source.region(),
                    self.pass_connection,
                )?;
                variables.extend(
                    self.variables.into_iter().map(|(name, value)| (name.into(), value.into())),
                );
                let arn = format!(
                    "arn:aws:lambda:{}:{}:function:{name}",
                    source.region(),
                    source.account()
                );
                Blueprint::Program(Program {
                    command: self.program,
                    variables,
                    arn,
                    timeout,
                    any_local_user: self.any_local_user,
                })
            }
        };
        let events = Events {
            source: &source,
            filters: self.filters,
            is_strict: self.report_batch_item_failures,
            is_fifo,
        };
        block_on(Pool::new(&source, events, blueprint, self.max_concurrency.into()).run())
    }
}
