//! Seeded random commands, against a model that is too simple to be wrong.

use bytes::Bytes;
use ferryq_queue::command::Kind;
use ferryq_queue::*;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::replica::Replica;

#[derive(Default)]
struct Message {
    sequence: u64,
    body: Bytes,
    sent_at: Millis,
    hidden_until: Millis,
    receives: u32,
    first_received_at: Millis,
    received_at: Millis,
    lease: u64,
    changed: bool,
}

/// One list in order of sending, searched from the start every time.
#[derive(Default)]
struct Model {
    messages: Vec<Message>,
    retention: Millis,
    sent: u64,
    leases: u64,
    purged_at: Option<Millis>,
}

impl Model {
    fn run(&mut self, command: Kind, now: Millis) -> outcome::Kind {
        self.messages.retain(|message| now < message.sent_at + self.retention);
        let after = |seconds| now + u64::from(seconds) * 1000;
        match command {
            Kind::Send(send) => {
                for new in send.messages {
                    let (sequence, body, hidden_until) =
                        (self.sent, new.payload, after(new.delay_seconds));
                    self.messages.push(Message {
                        sequence,
                        body,
                        sent_at: now,
                        hidden_until,
                        ..Message::default()
                    });
                    self.sent += 1;
                }
                outcome::Kind::Done(Done {})
            }
            Kind::Receive(receive) => {
                let (lease, hidden_until) = (self.leases + 1, after(receive.visibility_seconds));
                let visible = self.messages.iter_mut().filter(|it| it.hidden_until <= now);
                let deliveries = visible.take(receive.max_messages as usize).map(|message| {
                    if message.receives == 0 {
                        message.first_received_at = now;
                    }
                    (message.receives, message.changed) = (message.receives + 1, false);
                    (message.received_at, message.lease, message.hidden_until) =
                        (now, lease, hidden_until);
                    self.leases = lease;
                    Delivery {
                        receipt: Some(Receipt { sequence: message.sequence, lease, hidden_until }),
                        receive_count: message.receives,
                        first_received_timestamp: message.first_received_at,
                        payload: message.body.clone(),
                    }
                });
                outcome::Kind::Received(Received {
                    deliveries: deliveries.collect(),
                    ..Default::default()
                })
            }
            Kind::Delete(delete) => self.judge(delete.receipts, |messages, at, _| {
                messages.remove(at);
                Verdict::Applied
            }),
            Kind::ChangeVisibility(change) => {
                let [VisibilityChange { receipt, visibility_seconds }] = change.changes[..] else {
                    panic!()
                };
                self.judge(Vec::from_iter(receipt), |messages, at, _| match &mut messages[at] {
                    it if after(visibility_seconds) > it.received_at + 43_200_000 => {
                        Verdict::BeyondVisibilityLimit
                    }
                    it => {
                        (it.hidden_until, it.changed) = (after(visibility_seconds), true);
                        Verdict::Applied
                    }
                })
            }
            Kind::UndoReceive(undo) => self.judge(undo.receipts, |messages, at, receipt| {
                let message = &mut messages[at];
                if message.lease != receipt.lease {
                    return Verdict::Gone;
                }
                (message.receives, message.lease) = (message.receives - 1, 0);
                if !message.changed {
                    message.hidden_until = 0;
                }
                Verdict::Applied
            }),
            Kind::Purge(_) if self.purged_at.is_some_and(|at| now < at + 60_000) => {
                Refusal::PurgeInProgress.into()
            }
            Kind::Purge(_) => {
                (self.messages, self.purged_at) = (Vec::new(), Some(now));
                outcome::Kind::Done(Done {})
            }
            Kind::Count(_) => {
                let mut counts = Counts::default();
                for message in &self.messages {
                    match (message.hidden_until > now, message.receives) {
                        (false, _) => counts.visible += 1,
                        (true, 0) => counts.delayed += 1,
                        (true, _) => counts.in_flight += 1,
                    }
                }
                outcome::Kind::Counts(counts)
            }
            other => unreachable!("{other:?} is not modelled"),
        }
    }

    fn judge(
        &mut self,
        receipts: Vec<Receipt>,
        act: impl Fn(&mut Vec<Message>, usize, Receipt) -> Verdict,
    ) -> outcome::Kind {
        let verdicts = receipts.into_iter().map(|receipt| {
            let at = self
                .messages
                .iter()
                .position(|it| it.sequence == receipt.sequence && it.receives > 0);
            at.map_or(Verdict::Gone, |at| act(&mut self.messages, at, receipt)).into()
        });
        outcome::Kind::Verdicts(Verdicts { verdicts: verdicts.collect(), outbox_through: 0 })
    }
}

fn new_message(body: String, delay_seconds: u32) -> NewMessage {
    NewMessage { payload: body.into(), delay_seconds, ..Default::default() }
}

pub fn random_command(rng: &mut StdRng, receipts: &[Receipt]) -> Kind {
    let seconds = *[0, 0, 1, 2, 30, 43_200].choose(rng).unwrap();
    let recent = &receipts[receipts.len().saturating_sub(40)..];
    let some: Vec<Receipt> = (0..3).filter_map(|_| recent.choose(rng).copied()).collect();
    match (rng.random_range(0..200), some.first().copied()) {
        (0..50, _) => {
            let count = rng.random_range(1..=10);
            let message = |_| {
                new_message(
                    rng.random::<u32>().to_string(),
                    rng.random_range(0..8u32).saturating_sub(5),
                )
            };
            Kind::Send(Send { messages: (0..count).map(message).collect() })
        }
        (50..100, _) => Kind::Receive(Receive {
            max_messages: rng.random_range(1..=10),
            visibility_seconds: seconds,
            ..Default::default()
        }),
        (100..150, _) => Kind::Delete(Delete { receipts: some }),
        (150..170, receipt @ Some(_)) => Kind::ChangeVisibility(ChangeVisibility {
            changes: vec![VisibilityChange { receipt, visibility_seconds: seconds }],
        }),
        (170..180, _) => Kind::UndoReceive(UndoReceive { receipts: some }),
        (180, _) => Kind::Purge(Purge::default()),
        _ => Kind::Count(Count {}),
    }
}

#[test]
fn a_partition_matches_the_model_however_often_it_is_checkpointed_and_restored() {
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut model, mut steady, mut restarted) =
            (Model::default(), Replica::default(), Replica::default());
        let (mut now, mut receipts) = (1_000_000, Vec::new());
        // From after every step down to hardly ever.
        let restart_odds = [1, 5, 50, 400][seed as usize % 4];
        for step in 0..600 {
            if step % 200 == 0 {
                let settings = Settings {
                    version: step + 1,
                    retention_seconds: rng.random_range(60..200),
                    ..Default::default()
                };
                model.retention = u64::from(settings.retention_seconds) * 1000;
                steady.partition.advance(now, Some(settings.clone()));
                restarted.partition.advance(now, Some(settings));
            }
            now += [0, 0, 1, 499, 500, 1000, 3000].choose(rng).unwrap();
            let command = random_command(rng, &receipts);
            let expected = model.run(command.clone(), now);
            assert_eq!(steady.run(command.clone(), now), expected, "seed {seed}, step {step}");
            assert_eq!(restarted.run(command, now), expected, "seed {seed}, step {step}, restored");
            if let outcome::Kind::Received(received) = expected {
                receipts.extend(received.deliveries.iter().filter_map(|it| it.receipt));
            }
            match rng.random_range(0..restart_odds) {
                0 => restarted.restart(),
                1 | 2 => _ = restarted.checkpoint(),
                _ => {}
            }
        }

        // Many small checkpoints leave exactly what a single one would, with nothing dead in it.
        steady.checkpoint();
        restarted.checkpoint();
        assert_eq!(restarted.records, steady.records, "seed {seed}");
        let live = model.messages.iter().map(|message| (&message.sequence, &message.body));
        assert!(restarted.payloads.iter().eq(live), "seed {seed}");
    }
}

fn backlog(messages: usize) -> Replica {
    let mut replica = Replica::default();
    let messages = vec![new_message("job".into(), 0); messages];
    replica.run(Kind::Send(Send { messages }), 0);
    replica
}

fn receive(replica: &mut Replica, max_messages: u32) -> outcome::Kind {
    replica.run(
        Kind::Receive(Receive { max_messages, visibility_seconds: 30, ..Default::default() }),
        0,
    )
}

#[test]
fn a_checkpoint_costs_what_changed_and_a_prompt_message_is_never_in_one() {
    let mut replica = backlog(10_000);
    let outcome::Kind::Received(received) = receive(&mut replica, 9_000) else { panic!() };
    let receipts = received.deliveries.iter().filter_map(|it| it.receipt).collect();
    replica.run(Kind::Delete(Delete { receipts }), 0);
    replica.checkpoint();
    assert_eq!(replica.payloads.len(), 1_000);

    receive(&mut replica, 1);
    assert_eq!(replica.checkpoint(), 2, "the header and one page");
}

#[test]
fn no_more_than_120_000_messages_are_in_flight() {
    let mut replica = backlog(120_010);
    receive(&mut replica, 119_995);
    let outcome::Kind::Received(last) = receive(&mut replica, 10) else { panic!() };
    assert_eq!(last.deliveries.len(), 5);
    assert_eq!(receive(&mut replica, 1), Refusal::TooManyInFlight.into());
}
