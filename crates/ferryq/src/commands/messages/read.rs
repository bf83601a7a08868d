//! `ferryq receive` and `ferryq peek`.

use anyhow::{Context, ensure};
use ferryq_service::now_millis;
use serde_json::{Value, json};

use super::{Message, Page};
use crate::commands::Options;
use crate::commands::connection::block_on;
use crate::commands::output::{self, age};

const PREVIEW_CHARACTERS: usize = 80;

#[derive(clap::Args)]
pub(crate) struct Receive {
    queue: String,
    /// How many at most, up to 10
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 1)]
    max: u32,
    /// How long to wait for one, up to 20 [default: the queue's wait]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u32>,
    /// How long they stay hidden [default: the queue's timeout]
    #[arg(long, value_name = "SECONDS")]
    visibility_timeout: Option<u32>,
    /// Delete them once they are printed, which is then in JSON so that nothing is left out
    #[arg(long)]
    delete: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub(crate) struct Peek {
    queue: String,
    /// How many at most, oldest first
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000))]
    max: u32,
    /// Only those in this state. A `blocking` one holds up its FIFO group
    #[arg(long, value_parser = ["visible", "in-flight", "delayed", "blocking"])]
    state: Option<String>,
    /// Only those with this in their body, id, group or attributes, in any case
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Show whole bodies
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    options: Options,
}

impl Receive {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let session = self.options.connection.open_sqs()?;
        let input = json!({
            "QueueUrl": self.queue,
            "MaxNumberOfMessages": self.max,
            "WaitTimeSeconds": self.wait,
            "VisibilityTimeout": self.visibility_timeout,
            "MessageSystemAttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
        });
        let json =
            json!({"Messages": session.call::<Page<Value>>("ReceiveMessage", &input)?.messages});
        let messages: Vec<Message> = session.parse(&json["Messages"])?;
        let row = |it: &Message| {
            [it.message_id.clone().unwrap_or_default(), receives(it), it.body.clone()]
        };
        let text = match self.options.json || self.delete {
            true => output::json(&json),
            false => output::table(["ID", "RECEIVES", "BODY"], messages.iter().map(row)),
        };
        if !self.delete || messages.is_empty() {
            return output::print(&text);
        }
        output::print_all(&text).context("the messages cannot be written, so none was deleted")?;
        let kept = block_on(session.delete(&self.queue, &Vec::from_iter(&messages)))?;
        ensure!(kept == 0, "{kept} could not be deleted\n  Give a longer --visibility-timeout.");
        Ok(())
    }
}

impl Peek {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let session = self.options.connection.open_sqs()?;
        let (mut found, mut token) = (Vec::<Value>::new(), None);
        while found.len() < self.max as usize {
            let input = json!({
                "QueueUrl": self.queue,
                "State": self.state,
                "Contains": self.search,
                "MaxResults": self.max as usize - found.len(),
                "NextToken": token,
            });
            let page: Page<Value> = session.call("PeekMessages", &input)?;
            found.extend(page.messages);
            token = page.next_token;
            if token.is_none() {
                break;
            }
        }
        let json = json!({"Messages": found});
        let rows =
            session.parse::<Vec<Message>>(&json["Messages"])?.into_iter().map(|it| self.row(it));
        let text = output::table(["POSITION", "STATE", "AGE", "RECEIVES", "GROUP", "BODY"], rows);
        self.options.print(&json, text)
    }

    fn row(&self, message: Message) -> [String; 6] {
        let sent = message.attribute("SentTimestamp").and_then(|it| it.parse().ok());
        let age =
            sent.map(|sent| age(now_millis().saturating_sub(sent) / 1000)).unwrap_or_default();
        let (receives, group) =
            (receives(&message), message.attribute("MessageGroupId").map(Into::into));
        let body = match message.body.char_indices().nth(PREVIEW_CHARACTERS) {
            Some((end, _)) if !self.full => format!("{}...", &message.body[..end]),
            _ => message.body,
        };
        let state = if message.state == "visible" && message.others.contains_key("BlockedBy") {
            "blocked".into()
        } else {
            message.state
        };
        [message.position, state, age, receives, group.unwrap_or_default(), body]
    }
}

fn receives(message: &Message) -> String {
    message.attribute("ApproximateReceiveCount").unwrap_or_default().to_owned()
}
