//! `ferryq migrate`: takes over the queues of another SQS server.
//!
//! Invariant: a message is deleted there only once it is stored here, so it can be ended at any time.

mod definitions;
mod drain;

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use ferryq_client::{CredentialSource, Credentials, Endpoint};
use serde::Serialize;
use serde_json::json;

use self::definitions::Definition;
use self::drain::Drain;
use super::Options;
use super::connection::Session;
use super::output::{self, printable};

/// Before each of the usual `AWS_*` names.
const SOURCE_PREFIX: &str = "SOURCE_";

#[derive(clap::Args)]
pub(crate) struct Command {
    /// The queues to take [default: all]
    queues: Vec<String>,
    /// The other server, such as https://sqs.eu-west-1.amazonaws.com
    #[arg(long, value_name = "ENDPOINT")]
    from: Endpoint,
    /// The profile with its key [default: the key in SOURCE_AWS_ACCESS_KEY_ID and
    /// SOURCE_AWS_SECRET_ACCESS_KEY]
    #[arg(long, value_name = "NAME")]
    from_profile: Option<String>,
    /// Its region [default: the one in an Amazon endpoint, or else us-east-1]
    #[arg(long, value_name = "REGION")]
    from_region: Option<String>,
    /// Create the queues, and leave the messages where they are
    #[arg(long)]
    definitions_only: bool,
    /// How many batches are under way at a time
    #[arg(long, value_name = "COUNT", default_value_t = 32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=256))]
    concurrency: u32,
    /// How long a batch stays hidden there, and so how soon one that was interrupted comes back
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=43_200))]
    visibility_timeout: u32,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Report {
    name: String,
    moved: u64,
    left_visible: u64,
    left_in_flight: u64,
    left_delayed: u64,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let here = self.options.connection.open_sqs()?;
        let source = Session::with_source(self.from.clone(), &self.region(), self.credentials()?)?;
        let own = here.cluster_id()?;
        ensure!(
            own.is_none() || own != source.cluster_id()?,
            "{} is this same cluster\n  Name the other server with --from, and this one with --endpoint.",
            self.from
        );
        let queues = definitions::copy(&source, &here, &self.queues)?;
        let (mut moved, mut failures) = (Vec::new(), 0);
        for queue in &queues {
            let drain = Drain::new(&source, &here, queue, self.visibility_timeout);
            let wanted = queue.was_chosen && !self.definitions_only;
            for failure in if wanted { drain.run(self.concurrency) } else { BTreeSet::new() } {
                output::note(&format!("queue {}: {failure}", printable(&queue.name)));
                failures += 1;
            }
            moved.push(drain.moved.get());
        }
        let report = |(queue, moved): (Definition, u64)| {
            let [left_visible, left_in_flight, left_delayed] = source.counts(&queue.url)?;
            Ok(Report { name: queue.name, moved, left_visible, left_in_flight, left_delayed })
        };
        self.print(
            &queues.into_iter().zip(moved).map(report).collect::<anyhow::Result<Vec<_>>>()?,
        )?;
        ensure!(failures == 0, "some messages could not be moved, as said above");
        Ok(())
    }

    fn print(&self, reports: &[Report]) -> anyhow::Result<()> {
        let row = |it: &Report| {
            let counts = [it.moved, it.left_visible, it.left_in_flight, it.left_delayed];
            let [moved, visible, in_flight, delayed] = counts.map(|count| count.to_string());
            [it.name.clone(), moved, visible, in_flight, delayed]
        };
        let headings = ["QUEUE", "MOVED", "LEFT-VISIBLE", "LEFT-IN-FLIGHT", "LEFT-DELAYED"];
        self.options
            .print(&json!({"Queues": reports}), output::table(headings, reports.iter().map(row)))?;
        let left =
            reports.iter().map(|it| it.left_visible + it.left_in_flight + it.left_delayed).sum();
        ensure!(
            left == 0 || self.definitions_only,
            "the source still holds {}\n  Run this again once their delays and timeouts have ended, naming each queue that holds some.",
            output::counted(left, "message")
        );
        Ok(())
    }

    /// This cluster's key is never sent to the source.
    fn credentials(&self) -> anyhow::Result<Credentials> {
        let own = |(name, value): (std::ffi::OsString, _)| {
            Some((name.to_str()?.strip_prefix(SOURCE_PREFIX)?.into(), value))
        };
        let source = match &self.from_profile {
            Some(profile) => CredentialSource::new(Some(profile.clone()), std::env::vars_os()),
            None => CredentialSource::new(None, std::env::vars_os().filter_map(own)),
        };
        source.load().context("the source's key")?.context(
            "the source needs a key of its own\n  Give --from-profile, or set \
             SOURCE_AWS_ACCESS_KEY_ID and SOURCE_AWS_SECRET_ACCESS_KEY.",
        )
    }

    fn region(&self) -> String {
        let endpoint = self.from.to_string();
        let in_host = endpoint
            .split_once(".amazonaws.com")
            .and_then(|(start, _)| start.split('.').skip_while(|it| !it.contains("sqs")).nth(1));
        self.from_region.as_deref().or(in_host).unwrap_or("us-east-1").to_owned()
    }
}
