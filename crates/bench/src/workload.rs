//! The named workloads, and the load that each puts on a system.

use std::num::NonZeroUsize;
use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::ferryq::Security;
use crate::load::Shape;
use crate::options::{Options, System};
use crate::process::NODES;
use crate::sqs::MAX_BATCH;

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Workload {
    /// One queue, in batches of 10: the plain case
    Batches,
    /// Many queues, in batches of 10
    Queues,
    /// One queue, one message at a time
    Single,
    /// A FIFO queue with 1,000 groups
    Fifo,
    /// The latency of a lone sender
    Lone,
    /// From a send to a receiver that is waiting
    Wake,
    /// Send latency at a fixed rate, open-loop
    Paced,
    /// Bodies of 100 bytes
    Small,
    /// Bodies of 256 KiB
    Large,
    /// The plain case over the Query protocol
    Query,
    /// The plain case over HTTPS
    Https,
    /// The plain case with ten attributes a message
    Attributes,
    /// The plain case as an IAM user with policies
    User,
    /// The plain case on 8 partitions
    Partitions,
    /// The plain case with 100 tenants
    Fair,
    /// The plain case with no key, no secret and encryption off
    Open,
    /// The plain case with HTTPS and a queue policy
    Secured,
    /// From CreateQueue to the first acknowledged send
    Create,
    /// The pause in sends when a queue's leader is killed
    Failover,
    /// An empty cluster's start and memory
    Empty,
    /// A backlog of 10 million messages
    Backlog,
    /// 5 GiB of large messages, and a wiped node
    Refill,
    /// 10,000 idle queues
    Idle,
    /// 10,000 parked long polls
    Polls,
    /// A million delayed messages
    Delayed,
    /// 120,000 messages in flight
    InFlight,
    /// A million FIFO groups
    Groups,
    /// A million messages that expire at once
    Expiry,
    /// Three times the load that the cluster can take
    Overload,
    /// Backup and restore of a million messages
    Backup,
    /// The console's pages, with a million messages and 10,000 queues
    Console,
    /// Export and import of a million messages
    Transfer,
    /// `ferryq send`, `peek`, `redrive` and `migrate` on 200,000 messages
    Commands,
    /// A topic that fans out to ten queues
    Topics,
    /// A Python handler that does nothing, run by `ferryq trigger`
    Trigger,
    /// Every action, on small and large inputs
    Actions,
    /// The busiest node's CPU on 3, 5 and 7 nodes
    Spread,
    /// Full load for a long time. It runs only when named
    Soak,
}

impl Workload {
    /// Whether it is one of the loads that [`Self::shapes`] describes.
    pub fn is_load(self) -> bool {
        self < Self::Create
    }

    pub fn is_variant(self) -> bool {
        (Self::Query..=Self::Secured).contains(&self)
    }

    pub fn runs_on(self, system: System) -> bool {
        match system {
            System::Ferryq => true,
            System::Rabbitmq => self <= Self::Large && self != Self::Fifo,
            System::Nats | System::NatsSynced => {
                matches!(self, Self::Batches | Self::Queues | Self::Single | Self::Lone)
            }
        }
    }

    pub fn security(self) -> Security {
        match self {
            Self::Https | Self::Secured => Security::Https,
            Self::Open => Security::Open,
            _ => Security::Standard,
        }
    }

    /// The others configure or kill nodes, or would leave more than queues behind.
    pub fn suits_any_cluster(self) -> bool {
        self <= Self::Create && self.security() == Security::Standard && self != Self::User
    }

    pub fn name(self) -> String {
        self.to_possible_value().expect("no workload is skipped").get_name().to_owned()
    }

    /// The loads to try. `paced_rate` is the rate of [`Self::Paced`].
    pub fn shapes(self, system: System, paced_rate: Option<f64>, options: &Options) -> Vec<Shape> {
        const PEER_CONSUMERS: usize = 6;
        const WAKES_PER_SECOND: f64 = 200.0;
        let shape = |producers: usize| {
            let plain = Shape::sqs(MAX_BATCH, options.body_bytes, producers);
            let single = |producers| Shape::sqs(1, options.body_bytes, producers);
            let mut shape = match self {
                Self::Queues => Shape { queues: options.queues.get(), ..plain },
                Self::Single => single(producers),
                Self::Lone => single(1),
                Self::Wake => Shape { consumers: NODES, rate: Some(WAKES_PER_SECOND), ..single(1) },
                Self::Paced => Shape { rate: paced_rate, ..plain },
                Self::Small => Shape { body_bytes: 100, ..plain },
                Self::Large => Shape::sqs(1, 256 << 10, producers.min(16)),
                _ => plain,
            };
            if system != System::Ferryq && self != Self::Wake {
                shape.consumers = PEER_CONSUMERS;
            }
            let consumers = options.consumers.map_or(shape.consumers, NonZeroUsize::get);
            Shape { consumers: consumers.max(shape.queues), ..shape }
        };
        let is_tried_once = matches!(self, Self::Lone | Self::Wake | Self::Paced | Self::Large);
        let tries = if is_tried_once { 1 } else { usize::MAX };
        options.producers.iter().take(tries).map(|producers| shape(producers.get())).collect()
    }
}

/// A value of `--workloads`.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Comparison,
    Scale,
    One(Workload),
}

impl Choice {
    pub fn workloads(self) -> impl Iterator<Item = Workload> {
        let range = match self {
            Self::Comparison => Workload::Batches..=Workload::Failover,
            Self::Scale => Workload::Empty..=Workload::Spread,
            Self::One(workload) => workload..=workload,
        };
        Workload::value_variants().iter().copied().filter(move |it| range.contains(it))
    }
}

impl ValueEnum for Choice {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Choice>> = LazyLock::new(|| {
            let each = Workload::value_variants().iter().copied().map(Choice::One);
            [Choice::Comparison, Choice::Scale].into_iter().chain(each).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Self::Comparison => {
                Some(PossibleValue::new("comparison").help("`batches` to `failover`"))
            }
            Self::Scale => Some(PossibleValue::new("scale").help("`empty` to `spread`")),
            Self::One(workload) => workload.to_possible_value(),
        }
    }
}
