//! `PeekMessages`: reads and searches messages without receiving them.

use std::fmt;
use std::time::Duration;

use ferryq_catalog::Queue;
use ferryq_queue::{Browse, Delivery, Glimpse, Receipt, Sought};
use memchr::memmem::Finder;
use tokio::time::Instant;

use crate::input::{PeekMessages, required};
use crate::output::{Message, Peeked, PeekedMessage};
use crate::payload::Payload;
use crate::unpack::Selection;
use crate::{Caller, Error, ErrorKind, Output, Result, Service};

const LARGEST_PAGE: u32 = 1000;
const USUAL_PAGE: u32 = 10;
/// An answer ends with the step that passes either of these, and its token goes on from there.
const ENOUGH_BYTES: usize = 1 << 20;
const ENOUGH_TIME: Duration = Duration::from_millis(80);

const STATES: [(&str, Sought); 4] = [
    ("visible", Sought::Visible),
    ("in-flight", Sought::InFlight),
    ("delayed", Sought::Delayed),
    ("blocking", Sought::Blocking),
];

/// Where a message is. Neither number is ever used again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) partition: u64,
    pub(crate) sequence: u64,
}

impl Position {
    /// `None` unless it is in this queue, which is all that the caller was authorized for.
    pub(crate) fn parse(text: &str, queue: &Queue) -> Option<Self> {
        let (partition, sequence) = text.split_once('-')?;
        let it = Self { partition: partition.parse().ok()?, sequence: sequence.parse().ok()? };
        queue.partitions.iter().any(|own| own.id == it.partition).then_some(it)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}", self.partition, self.sequence)
    }
}

/// Where a walk through a queue goes on. It leaves each partition at what was its end on entering,
/// so that it ends however fast messages come.
#[derive(Clone, Copy)]
struct Cursor {
    at: Position,
    until: Option<u64>,
}

impl Cursor {
    fn start_of(partition: u64) -> Self {
        Self { at: Position { partition, sequence: 0 }, until: None }
    }

    fn parse(token: &str, queue: &Queue) -> Option<Self> {
        let (at, until) = token.split_once('.')?;
        let until = if until.is_empty() { None } else { Some(until.parse().ok()?) };
        Some(Self { at: Position::parse(at, queue)?, until })
    }

    fn token(self) -> String {
        format!("{}.{}", self.at, self.until.map(|it| it.to_string()).unwrap_or_default())
    }
}

impl Service {
    pub(crate) async fn peek_messages(
        &self,
        caller: &Caller<'_>,
        input: PeekMessages<'_>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, required("QueueUrl", input.queue_url.as_ref())?).await?;
        let wanted = input.max_results.map_or(Ok(USUAL_PAGE), |it| {
            it.within(1..=LARGEST_PAGE, "MaxResults", "Must be between 1 and 1000, if provided.")
        })?;
        let sought = input.state.as_deref().map_or(Ok(Sought::Any), sought)?;
        let search = input.contains.as_deref().filter(|text| !text.is_empty()).map(Search::new);
        let mut cursor = first_cursor(&queue, &input)?;
        self.check_key_of(&queue).await?;

        let (started, mut peeked, mut bytes) = (Instant::now(), Peeked::default(), 0);
        while let Some(Cursor { at: Position { partition, sequence: from }, until }) = cursor {
            let room = wanted - peeked.messages.len() as u32;
            if room == 0 || bytes >= ENOUGH_BYTES || started.elapsed() >= ENOUGH_TIME {
                break;
            }
            let max_messages = if search.is_some() { LARGEST_PAGE } else { room };
            let browse = Browse { from, until, sought: sought.into(), max_messages };
            let browsed = self.backend.browse(partition, browse).await?;
            let on_from = |sequence, until| Cursor { at: Position { partition, sequence }, until };
            cursor = match browsed.rest {
                Some(rest) => Some(on_from(rest.from, rest.until)),
                None if input.position.is_some() => None,
                None => {
                    let mut later = queue.partitions.iter().skip_while(|it| it.id != partition);
                    later.nth(1).map(|it| Cursor::start_of(it.id))
                }
            };
            for glimpse in browsed.glimpses {
                if peeked.messages.len() == wanted as usize {
                    let until = browsed.rest.map_or(until, |rest| rest.until);
                    cursor = Some(on_from(glimpse.sequence, until));
                    break;
                }
                let size = glimpse.payload.len();
                let found = self.open_glimpse(&queue, partition, glimpse).await?;
                peeked.examined += 1;
                if search.as_ref().is_none_or(|it| it.matches(&found.message)) {
                    peeked.messages.push(found);
                    bytes += size;
                }
            }
        }
        peeked.next_token = cursor.map(Cursor::token);
        Ok(Output::Peeked(peeked))
    }

    async fn open_glimpse(
        &self,
        queue: &Queue,
        partition: u64,
        glimpse: Glimpse,
    ) -> Result<PeekedMessage> {
        let Glimpse { sequence, hidden_millis, receive_count, first_received_timestamp, .. } =
            glimpse;
        let position = Position { partition, sequence };
        let damaged =
            || ErrorKind::InternalFailure.with(format!("The message at {position} is damaged."));
        let payload = Payload::load(glimpse.payload).ok_or_else(damaged)?;
        let key = match payload.key {
            Some(key) => Some(self.opener_for(queue, key).await?),
            None => None,
        };
        let receipt = Some(Receipt { sequence, ..Receipt::default() });
        let delivery =
            Delivery { receipt, receive_count, first_received_timestamp, ..Delivery::default() };
        let message =
            self.unpack(queue, partition, delivery, payload, key.as_deref(), &Selection::ALL);
        Ok(PeekedMessage {
            message: message.ok_or_else(damaged)?,
            position: position.to_string(),
            state: match (hidden_millis, receive_count) {
                (0, _) => "visible",
                (_, 0) => "delayed",
                _ => "in-flight",
            },
            hidden_millis,
            followers: glimpse.followers,
            blocked_by: glimpse
                .blocked_by
                .map(|sequence| Position { partition, sequence }.to_string()),
        })
    }
}

fn sought(state: &str) -> Result<Sought> {
    let known = STATES.iter().find(|(name, _)| *name == state);
    known.map(|&(_, sought)| sought).ok_or_else(|| {
        let reason = format!("Must be one of {}.", STATES.map(|(name, _)| name).join(", "));
        Error::invalid_value("State", state, &reason)
    })
}

/// `None` for a position that cannot be in the queue, as after it was deleted and made again.
fn first_cursor(queue: &Queue, input: &PeekMessages<'_>) -> Result<Option<Cursor>> {
    let only = |at: Position| Cursor { at, until: Some(at.sequence.saturating_add(1)) };
    match (&input.position, &input.next_token) {
        (Some(position), _) => Ok(Position::parse(position, queue).map(only)),
        (None, Some(token)) => Cursor::parse(token, queue)
            .map(Some)
            .ok_or_else(|| Error::invalid("Invalid NextToken value.")),
        (None, None) => Ok(Some(Cursor::start_of(queue.partitions[0].id))),
    }
}

/// Text in a message's body, id, group or attributes, whatever the case of its ASCII letters.
struct Search(Finder<'static>);

impl Search {
    fn new(text: &str) -> Self {
        Self(Finder::new(&text.to_ascii_lowercase()).into_owned())
    }

    fn matches(&self, message: &Message) -> bool {
        let is_in = |text: &[u8]| self.0.find(&text.to_ascii_lowercase()).is_some();
        let mut group = message.system_attributes.iter().filter(|it| it.0 == "MessageGroupId");
        is_in(&message.body)
            || is_in(message.id.hyphenated().encode_lower(&mut [0; 36]).as_bytes())
            || group.any(|(_, id)| is_in(id.as_bytes()))
            || message.attributes.iter().any(|it| is_in(it.name.as_bytes()) || is_in(&it.value))
    }
}
