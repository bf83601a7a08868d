//! Runs each file in `tests/stories`. A line is a step, and the `>` lines after it are what the
//! client must see. A step without any must show nothing. `restart` is implied after every step
//! in a second run, so every story also tests checkpoints.

use std::collections::BTreeMap;
use std::fs;

use ferryq_queue::command::Kind;
use ferryq_queue::*;

use crate::replica::Replica;

#[derive(Default)]
struct World {
    replica: Replica,
    now: Millis,
    settings: Settings,
    /// Every receipt of each body, oldest first.
    receipts: BTreeMap<String, Vec<Receipt>>,
}

/// The words of a step after its verb: `name=value` options, and the rest.
struct Words<'a> {
    plain: Vec<&'a str>,
    options: BTreeMap<&'a str, &'a str>,
}

impl<'a> Words<'a> {
    fn seconds(&mut self, name: &str) -> Option<u32> {
        self.options.remove(name).map(|value| (duration(value) / 1000) as u32)
    }

    fn number(&mut self, name: &str) -> Option<u32> {
        self.options.remove(name).map(|value| value.parse().unwrap())
    }
}

fn duration(text: &str) -> Millis {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap());
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    number.parse::<u64>().unwrap() * BTreeMap::from(units)[unit]
}

impl World {
    fn step(&mut self, line: &str) -> Vec<String> {
        let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (options, plain): (Vec<_>, _) =
            rest.split_whitespace().partition(|it| it.contains('='));
        let options = options.iter().filter_map(|option| option.split_once('=')).collect();
        let mut words = Words { plain, options };
        let command = self.command(verb, &mut words);
        assert!(words.options.is_empty(), "unknown option in {line:?}");
        let outcome = command.map(|command| self.replica.run(command, self.now));
        outcome.map(|outcome| self.show(outcome)).unwrap_or_default()
    }

    fn command(&mut self, verb: &str, words: &mut Words) -> Option<Kind> {
        Some(match verb {
            "create" | "set" => {
                self.settings.version += 1;
                self.settings.retention_seconds = words.seconds("retention").unwrap_or(345_600);
                self.replica.partition.configure(self.settings);
                return None;
            }
            "wait" => {
                self.now += duration(words.plain[0]);
                return None;
            }
            "rewind" => {
                self.now -= duration(words.plain[0]);
                return None;
            }
            "send" => {
                let delay_seconds = words.seconds("delay").unwrap_or(0);
                let message =
                    |body: &&str| NewMessage { payload: body.to_string().into(), delay_seconds };
                Kind::Send(Send { messages: words.plain.iter().map(message).collect() })
            }
            "receive" => Kind::Receive(Receive {
                max_messages: words.number("max").unwrap_or(1),
                visibility_seconds: words.seconds("visibility").unwrap_or(30),
            }),
            "delete" => Kind::Delete(Delete { receipts: self.receipts(words) }),
            "undo" => Kind::UndoReceive(UndoReceive { receipts: self.receipts(words) }),
            "change" => {
                let visibility_seconds = words.seconds("visibility").unwrap();
                let change =
                    |receipt| VisibilityChange { receipt: Some(receipt), visibility_seconds };
                Kind::ChangeVisibility(ChangeVisibility {
                    changes: self.receipts(words).into_iter().map(change).collect(),
                })
            }
            "purge" => Kind::Purge(Purge {}),
            "count" => Kind::Count(Count {}),
            _ => panic!("unknown step {verb:?}"),
        })
    }

    /// The latest receipt of each named body, or with `handle=N` its Nth.
    fn receipts(&self, words: &mut Words) -> Vec<Receipt> {
        let nth = words.number("handle").map(|nth| nth as usize);
        let all = words.plain.iter().map(|&body| &self.receipts[body]);
        all.map(|receipts| receipts[nth.unwrap_or(receipts.len()) - 1]).collect()
    }

    fn show(&mut self, outcome: outcome::Kind) -> Vec<String> {
        match outcome {
            outcome::Kind::Done(_) => vec![],
            outcome::Kind::Received(it) if it.deliveries.is_empty() => vec!["nothing".into()],
            outcome::Kind::Received(it) => {
                it.deliveries.into_iter().map(|it| self.deliver(it)).collect()
            }
            outcome::Kind::Verdicts(it) => it
                .verdicts()
                .filter(|&it| it != Verdict::Applied)
                .map(|it| format!("{it:?}"))
                .collect(),
            outcome::Kind::Counts(Counts { visible, in_flight, delayed }) => {
                vec![format!("visible={visible} in_flight={in_flight} delayed={delayed}")]
            }
            outcome::Kind::Refusal(it) => vec![format!("{:?}", Refusal::try_from(it).unwrap())],
        }
    }

    fn deliver(&mut self, delivery: Delivery) -> String {
        let body = String::from_utf8(delivery.payload.into()).unwrap();
        self.receipts.entry(body.clone()).or_default().extend(delivery.receipt);
        match delivery.receive_count {
            1 => body,
            count => format!(
                "{body} receive_count={count} first_received={}ms",
                delivery.first_received_timestamp
            ),
        }
    }
}

fn tell(name: &str, story: &str, restart: bool) {
    let mut world = World::default();
    let lines = (1..).zip(story.lines()).filter(|(_, it)| !it.is_empty() && !it.starts_with('#'));
    let mut lines = lines.peekable();
    while let Some((number, step)) = lines.next() {
        let expected = std::iter::from_fn(|| lines.next_if(|(_, it)| it.starts_with("> ")));
        let expected: Vec<_> = expected.map(|(_, it)| &it[2..]).collect();
        assert_eq!(world.step(step), expected, "{name}:{number}: {step} (restarting: {restart})");
        if restart {
            world.replica.restart();
        }
    }
}

#[test]
fn every_story_comes_true() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stories")).unwrap();
    let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    assert!(!paths.is_empty());
    for path in paths {
        for restart in [false, true] {
            tell(&path.display().to_string(), &fs::read_to_string(&path).unwrap(), restart);
        }
    }
}
