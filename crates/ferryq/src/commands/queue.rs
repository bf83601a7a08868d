//! `ferryq queue`.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use anyhow::ensure;
use ferryq_service::output::{Figures, Summary};
use serde_json::{Value, json};

use super::connection::Session;
use super::output::{self, age, printable};
use super::{Options, pair};

pub(super) type Attributes = BTreeMap<String, String>;

#[derive(clap::Args)]
pub(crate) struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the queues, with their counts and rates
    List {
        /// Only those with this in their name
        search: Option<String>,
        /// The highest comes first. `attention` starts with dead-letter queues that hold messages
        #[arg(long, default_value = "name")]
        #[arg(value_parser = ["name", "attention", "visible", "in-flight", "delayed", "age", "rate"])]
        sort: String,
    },
    /// Create a queue, and print its URL
    Create(Create),
    /// Show a queue's URL, counts, settings and tags
    Show { queue: String },
    /// Delete all messages of a queue
    Purge(Destroy),
    /// Delete a queue and its messages
    Delete(Destroy),
}

#[derive(clap::Args)]
struct Create {
    /// A name that ends in .fifo makes a FIFO queue
    queue: String,
    /// How long a received message stays hidden [default: 30]
    #[arg(long, value_name = "SECONDS")]
    visibility_timeout: Option<u32>,
    /// How long a message is kept [default: four days]
    #[arg(long, value_name = "SECONDS")]
    retention: Option<u32>,
    /// How long a new message stays hidden [default: 0]
    #[arg(long, value_name = "SECONDS")]
    delay: Option<u32>,
    /// Where messages go that keep failing. It must exist
    #[arg(long, value_name = "QUEUE")]
    dead_letter_queue: Option<String>,
    /// How often a message is received before it goes there
    #[arg(long, value_name = "COUNT", default_value_t = 10, requires = "dead_letter_queue")]
    max_receives: u32,
    /// Any other attribute of SQS, such as ContentBasedDeduplication=true
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = pair)]
    attributes: Vec<(String, String)>,
    /// A tag, such as team=billing
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = pair)]
    tags: Vec<(String, String)>,
}

#[derive(clap::Args)]
struct Destroy {
    queue: String,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn is_fifo(name: &str) -> bool {
    name.ends_with(".fifo")
}

impl Session {
    /// `queue` is a URL or, for ferryq, a name.
    pub(super) fn attributes(&self, queue: &str, names: &[&str]) -> anyhow::Result<Attributes> {
        let input = json!({"QueueUrl": queue, "AttributeNames": names});
        self.map_in(self.call("GetQueueAttributes", &input)?, "Attributes")
    }

    pub(super) fn tags(&self, queue: &str) -> anyhow::Result<Attributes> {
        self.map_in(self.call("ListQueueTags", &json!({"QueueUrl": queue}))?, "Tags")
    }

    pub(super) fn arn(&self, queue: &str) -> anyhow::Result<String> {
        Ok(self.attributes(queue, &["QueueArn"])?.remove("QueueArn").unwrap_or_default())
    }

    pub(super) fn url(&self, name: &str) -> anyhow::Result<String> {
        self.parse(&self.call::<Value>("GetQueueUrl", &json!({"QueueName": name}))?["QueueUrl"])
    }

    /// Visible, in flight and delayed.
    pub(super) fn counts(&self, queue: &str) -> anyhow::Result<[u64; 3]> {
        let names =
            ["", "NotVisible", "Delayed"].map(|it| format!("ApproximateNumberOfMessages{it}"));
        let counts = self.attributes(queue, &names.each_ref().map(String::as_str))?;
        Ok(names.map(|name| counts.get(&name).and_then(|it| it.parse().ok()).unwrap_or_default()))
    }

    fn map_in(&self, answer: Value, member: &str) -> anyhow::Result<Attributes> {
        self.parse::<Option<_>>(&answer[member]).map(Option::unwrap_or_default)
    }
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let session = self.options.connection.open_sqs()?;
        let (json, text) = match self.action {
            Action::List { search, sort } => list(&session, search, &sort)?,
            Action::Create(create) => create.run(&session)?,
            Action::Show { queue } => show(&session, &queue)?,
            Action::Purge(it) => it.run(&session, "PurgeQueue", "Purged", "all messages of")?,
            Action::Delete(it) => it.run(&session, "DeleteQueue", "Deleted", "the queue")?,
        };
        self.options.print(&json, text)
    }
}

fn list(session: &Session, search: Option<String>, sort: &str) -> anyhow::Result<(Value, String)> {
    let mut queues = Vec::<Value>::new();
    loop {
        let input = json!({"Contains": search, "SortBy": sort, "Offset": queues.len()});
        let page: Value = session.call("DescribeQueues", &input)?;
        let listed: Vec<_> = session.parse(&page["Queues"])?;
        let is_last = listed.is_empty() || page["Matching"] == queues.len() + listed.len();
        queues.extend(listed);
        if is_last {
            break;
        }
    }
    let json = json!({"Queues": queues});
    let row = |queue: Summary| {
        let figure =
            |pick: fn(&Figures) -> String| queue.figures.as_ref().map(pick).unwrap_or_default();
        let note = match (&queue.figures, queue.dead_letter_sources) {
            (None, _) if queue.denied => "denied",
            (None, _) => "no-leader",
            (Some(_), 1..) => "dead-letters",
            (Some(_), 0) => "",
        };
        [
            queue.name.clone(),
            figure(|it| it.visible.to_string()),
            figure(|it| it.in_flight.to_string()),
            figure(|it| it.delayed.to_string()),
            figure(|it| match it.visible + it.in_flight + it.delayed {
                0 => String::new(),
                _ => age(it.oldest_age_seconds),
            }),
            figure(|it| it.added_per_minute.to_string()),
            figure(|it| it.deleted_per_minute.to_string()),
            note.into(),
        ]
    };
    let headings =
        ["QUEUE", "VISIBLE", "IN-FLIGHT", "DELAYED", "OLDEST", "IN/MIN", "OUT/MIN", "NOTE"];
    let text =
        output::table(headings, session.parse::<Vec<_>>(&json["Queues"])?.into_iter().map(row));
    Ok((json, text))
}

fn show(session: &Session, queue: &str) -> anyhow::Result<(Value, String)> {
    let (url, attributes) = (session.url(queue)?, session.attributes(queue, &["All"])?);
    let tags = session.tags(queue)?;
    let json = json!({"QueueUrl": url, "Attributes": attributes, "Tags": tags});
    let rows = [("QueueUrl".to_owned(), url)].into_iter().chain(attributes);
    let mut text = output::table(["ATTRIBUTE", "VALUE"], rows.map(Into::into));
    if !tags.is_empty() {
        text = text + "\n" + &output::table(["TAG", "VALUE"], tags.into_iter().map(Into::into));
    }
    Ok((json, text))
}

impl Create {
    fn run(self, session: &Session) -> anyhow::Result<(Value, String)> {
        let target = self.dead_letter_queue.map(|name| session.arn(&name)).transpose()?;
        let policy =
            |arn| json!({"deadLetterTargetArn": arn, "maxReceiveCount": self.max_receives});
        let own = [
            ("FifoQueue", is_fifo(&self.queue).then(|| true.to_string())),
            ("VisibilityTimeout", self.visibility_timeout.map(|it| it.to_string())),
            ("MessageRetentionPeriod", self.retention.map(|it| it.to_string())),
            ("DelaySeconds", self.delay.map(|it| it.to_string())),
            ("RedrivePolicy", target.map(|arn| policy(arn).to_string())),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let input = json!({
            "QueueName": self.queue,
            "Attributes": Attributes::from_iter(own.chain(self.attributes)),
            "tags": Attributes::from_iter(self.tags),
        });
        let created: Value = session.call("CreateQueue", &input)?;
        let url: String = session.parse(&created["QueueUrl"])?;
        Ok((created, printable(&url) + "\n"))
    }
}

impl Destroy {
    fn run(
        self,
        session: &Session,
        action: &str,
        did: &str,
        what: &str,
    ) -> anyhow::Result<(Value, String)> {
        let (name, input) = (printable(&self.queue), std::io::stdin());
        if !self.yes {
            ensure!(
                input.is_terminal(),
                "this deletes {what} {name} for good\n  Confirm it with --yes."
            );
            let held = output::counted(session.counts(&self.queue)?.iter().sum(), "message");
            output::note(&format!(
                "This deletes {what} {name}, which holds {held}. Type its name to go on:"
            ));
            let typed = input.lines().next().transpose()?.unwrap_or_default();
            ensure!(typed.trim() == self.queue, "that is not its name, so nothing was done");
        }
        session.call::<Value>(action, &json!({"QueueUrl": self.queue}))?;
        Ok((json!({did: self.queue}), format!("{did} {name}.\n")))
    }
}
