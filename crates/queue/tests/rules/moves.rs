//! Seeded random runs of a queue with groups and its dead-letter queue, under a mover that stalls,
//! repeats itself and forgets to settle.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use ferryq_queue::command::Kind;
use ferryq_queue::*;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::model::random_command;
use crate::replica::Replica;

const SOURCE: u64 = 1;
const DEAD: u64 = 2;

/// Two replicas of one partition, of which one is restarted at random. They must always agree.
#[derive(Default)]
struct Twins {
    steady: Replica,
    restarted: Replica,
    receipts: Vec<Receipt>,
}

struct Run {
    rng: StdRng,
    is_fifo: bool,
    now: Millis,
    queues: BTreeMap<u64, Twins>,
    /// Sent, and not deleted since.
    owed: BTreeSet<Bytes>,
    offers: Vec<(u64, Accept)>,
    sent: u64,
    task: u64,
}

impl Run {
    fn new(seed: u64, is_fifo: bool) -> Self {
        let mut queues = BTreeMap::from([SOURCE, DEAD].map(|id| (id, Twins::default())));
        for (&id, twins) in &mut queues {
            let route = Some(Route { partitions: vec![DEAD] });
            let settings = Settings {
                version: 1,
                retention_seconds: 1_209_600,
                fifo: is_fifo.then(Fifo::default),
                dead_letter: (id == SOURCE).then_some(DeadLetter { max_receive_count: 2, route }),
            };
            twins.steady.partition.advance(0, Some(settings.clone()));
            twins.restarted.partition.advance(0, Some(settings));
        }
        let (rng, owed) = (StdRng::seed_from_u64(seed), BTreeSet::new());
        Self { rng, is_fifo, now: 0, queues, owed, offers: Vec::new(), sent: 0, task: 1 }
    }

    fn run(&mut self, queue: u64, command: Kind) -> outcome::Kind {
        let twins = self.queues.get_mut(&queue).unwrap();
        let outcome = twins.steady.run(command.clone(), self.now);
        assert_eq!(twins.restarted.run(command, self.now), outcome);
        match self.rng.random_range(0..20) {
            0 => twins.restarted.restart(),
            1 | 2 => _ = twins.restarted.checkpoint(),
            _ => {}
        }
        outcome
    }

    fn client_step(&mut self, queue: u64) {
        match random_command(&mut self.rng, &self.queues[&queue].receipts) {
            Kind::Purge(_) => {}
            Kind::Send(send) => self.send(send),
            Kind::Delete(delete) => {
                delete.receipts.into_iter().for_each(|it| self.delete(queue, it))
            }
            Kind::Receive(receive) => {
                let attempt = Key { high: 0, low: self.rng.random_range(0..200) };
                let attempt = Some(attempt).filter(|it| self.is_fifo && it.low < 20);
                self.receive(queue, Receive { attempt, ..receive });
            }
            command => _ = self.run(queue, command),
        }
    }

    fn send(&mut self, mut send: Send) {
        for message in &mut send.messages {
            self.sent += 1;
            let key = Some(Key { high: self.sent, low: self.sent });
            message.group = self.rng.random_range(u64::from(self.is_fifo)..6);
            (message.deduplication, message.message_id) = (key, key);
            message.payload = format!("{} {:06}", message.group, self.sent).into();
            self.owed.insert(message.payload.clone());
        }
        self.run(SOURCE, Kind::Send(send.clone()));
        if self.is_fifo && self.rng.random_bool(0.2) {
            self.run(SOURCE, Kind::Send(send));
        }
    }

    fn receive(&mut self, queue: u64, receive: Receive) -> Vec<Delivery> {
        let outcome::Kind::Received(received) = self.run(queue, Kind::Receive(receive)) else {
            return Vec::new();
        };
        let receipts = received.deliveries.iter().filter_map(|delivery| delivery.receipt);
        self.queues.get_mut(&queue).unwrap().receipts.extend(receipts);
        assert!(received.deliveries.iter().all(|delivery| self.owed.contains(&delivery.payload)));
        received.deliveries
    }

    fn delete(&mut self, queue: u64, receipt: Receipt) {
        let replica = &self.queues[&queue].steady;
        let body =
            replica.partition.holds(receipt.sequence).then(|| replica.payload(receipt.sequence));
        let applied = Verdicts { verdicts: vec![Verdict::Applied.into()], outbox_through: 0 };
        if self.run(queue, Kind::Delete(Delete { receipts: vec![receipt] }))
            == outcome::Kind::Verdicts(applied)
        {
            assert!(self.owed.remove(&body.unwrap()), "a message was in two places");
        }
    }

    fn mover_step(&mut self, source: u64, settles: bool) {
        let target = SOURCE + DEAD - source;
        let offer = self.queues[&source].steady.offer(source, target);
        if self.queues[&source].steady.partition.is_held() {
            return;
        }
        let Some(through_serial) = offer.arrivals.last().map(|it| it.serial) else { return };
        self.offers.push((target, offer.clone()));
        self.run(target, Kind::Accept(offer));
        if settles {
            self.run(source, Kind::Settle(Settle { target, through_serial, give_back: false }));
        }
    }

    fn step(&mut self) {
        self.now += [0, 0, 1, 500, 3000, 40_000].choose(&mut self.rng).unwrap();
        let queue = *[SOURCE, SOURCE, DEAD].choose(&mut self.rng).unwrap();
        match self.rng.random_range(0..20) {
            0 => self.mover_step(queue, false),
            1 | 2 => self.mover_step(queue, true),
            3 => {
                if let Some((target, stale)) = self.offers.choose(&mut self.rng).cloned() {
                    self.run(target, Kind::Accept(stale));
                }
            }
            4 => {
                self.task += u64::from(self.rng.random_bool(0.3));
                let origins = [(SOURCE, Route { partitions: vec![SOURCE] })].into();
                let step =
                    Redrive { task: self.task, max_messages: 3, origins, ..Default::default() };
                self.run(DEAD, Kind::Redrive(step.into()));
            }
            _ => self.client_step(queue),
        }
    }

    fn drain(&mut self) {
        self.now += 86_400_000;
        self.mover_step(DEAD, true);
        for queue in [SOURCE, DEAD] {
            let receive =
                Receive { max_messages: 10, visibility_seconds: 30, ..Default::default() };
            while let deliveries @ [_, ..] = &self.receive(queue, receive)[..] {
                deliveries.iter().for_each(|it| self.delete(queue, it.receipt.unwrap()));
            }
            self.mover_step(queue, true);
        }
    }
}

#[test]
fn no_message_is_lost_or_doubled_and_a_restored_partition_agrees() {
    for seed in 0..24 {
        println!("seed {seed}");
        let mut run = Run::new(seed, seed % 2 == 0);
        (0..500).for_each(|_| run.step());
        assert!(run.offers.iter().any(|(target, _)| *target == SOURCE), "nothing was redriven");
        for twins in run.queues.values_mut() {
            twins.steady.checkpoint();
            twins.restarted.checkpoint();
            assert!(twins.restarted.payloads == twins.steady.payloads);
            assert!(twins.restarted.records.keys().eq(twins.steady.records.keys()));
        }
        run.drain();
        assert_eq!(run.owed, BTreeSet::new());
    }
}

#[test]
fn held_partitions_that_are_saved_at_different_moments_restore_each_message_once() {
    const YEAR: Millis = 365 * 86_400_000;

    for seed in 0..24 {
        let mut run = Run::new(seed, seed % 2 == 0);
        (0..300).for_each(|_| run.step());
        let order = if seed % 4 < 2 { [SOURCE, DEAD] } else { [DEAD, SOURCE] };
        _ = order.map(|queue| run.run(queue, Kind::Hold(Hold { backup: 1, seconds: 1_000_000 })));
        let saved = order.map(|queue| {
            // Messages go on leaving, and offers from before the hold go on arriving.
            for (target, stale) in run.offers.clone() {
                let through_serial = stale.arrivals.last().unwrap().serial;
                run.now += 60_000;
                run.receive(SOURCE, Receive { max_messages: 5, ..Default::default() });
                run.mover_step(SOURCE, true);
                run.run(target, Kind::Accept(stale));
                let settle = Kind::Settle(Settle { target, through_serial, give_back: false });
                assert_eq!(run.run(SOURCE + DEAD - target, settle), Refusal::Held.into());
            }
            (queue, run.queues.get_mut(&queue).unwrap().restarted.saved())
        });

        let mut restored =
            Run { owed: run.owed, now: run.now + YEAR, ..Run::new(seed, run.is_fifo) };
        for (queue, pieces) in saved {
            for saved in pieces.into_iter().flat_map(|piece| [Some(piece.clone()), Some(piece)]) {
                restored.run(
                    queue,
                    Kind::Restore(Restore { saved, time_shift: YEAR as i64, id_offset: 0 }.into()),
                );
            }
        }
        assert!(!restored.owed.is_empty());
        restored.drain();
        assert_eq!(restored.owed, BTreeSet::new(), "seed {seed}");
    }
}

#[test]
fn measuring_ahead_agrees_with_advancing() {
    for seed in 0..8 {
        let mut run = Run::new(seed, seed % 2 == 0);
        for _ in 0..200 {
            run.step();
            run.now += 700;
            let ahead = run.queues[&SOURCE].steady.partition.measure(run.now);
            assert_eq!(
                run.run(SOURCE, Kind::Count(Count {})),
                outcome::Kind::Counts(ahead.all.counts)
            );
            assert_eq!(
                run.queues[&SOURCE].restarted.partition.measure(run.now),
                ahead,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_fifo_group_is_delivered_in_order_and_to_one_consumer_at_a_time() {
    for seed in 0..12 {
        let mut run = Run::new(seed, true);
        // For each group, until when its oldest message is someone's.
        let mut locks = BTreeMap::new();
        for _ in 0..400 {
            run.now += run.rng.random_range(0..1500);
            match random_command(&mut run.rng, &[]) {
                Kind::Send(send) => run.send(send),
                _ => {
                    let receive =
                        Receive { max_messages: 4, visibility_seconds: 3, ..Default::default() };
                    let deliveries = run.receive(SOURCE, receive);
                    // Dead letters have left the order.
                    let dead = run.queues[&SOURCE].steady.offer(SOURCE, DEAD).arrivals;
                    dead.iter().for_each(|it| _ = run.owed.remove(&it.payload));
                    for batch in deliveries.chunk_by(|a, b| a.payload[0] == b.payload[0]) {
                        let group = batch[0].payload[0];
                        let owed =
                            run.owed.iter().filter(|body| body[0] == group).take(batch.len());
                        assert!(owed.eq(batch.iter().map(|it| &it.payload)), "seed {seed}");
                        assert!(
                            locks
                                .insert(group, run.now + 3000)
                                .is_none_or(|until| until <= run.now)
                        );
                        if run.rng.random_bool(0.6) {
                            batch.iter().for_each(|it| run.delete(SOURCE, it.receipt.unwrap()));
                            locks.remove(&group);
                        }
                    }
                }
            }
        }
    }
}

#[test]
fn a_deep_backlog_hides_no_other_group() {
    for is_fifo in [false, true] {
        let mut run = Run::new(0, is_fifo);
        let replica = &mut run.queues.get_mut(&SOURCE).unwrap().steady;
        let message = |group, low| {
            let key = Some(Key { high: 0, low: u64::wrapping_mul(low, 0x9e37_79b9_7f4a_7c15) });
            let payload = Bytes::from_static(if group == 1 { b"noisy" } else { b"quiet" });
            NewMessage { payload, group, deduplication: key, message_id: key, delay_seconds: 0 }
        };
        let messages = (1..=200_000).map(|n| message(1, n)).chain([message(2, 0)]).collect();
        replica.run(Kind::Send(Send { messages }), 0);
        let receive = Kind::Receive(Receive {
            max_messages: 1,
            visibility_seconds: 30,
            ..Default::default()
        });
        replica.run(receive.clone(), 0);
        let outcome::Kind::Received(second) = replica.run(receive, 0) else { panic!() };
        assert_eq!(second.deliveries[0].payload, "quiet");
    }
}

#[test]
fn a_tenant_with_thirty_in_flight_waits_for_all_quiet_ones() {
    let mut run = Run::new(0, false);
    let replica = &mut run.queues.get_mut(&SOURCE).unwrap().steady;
    let mut send_and_receive = |group: u64, sent, max_messages| {
        let message = NewMessage { payload: group.to_string().into(), group, ..Default::default() };
        replica.run(Kind::Send(Send { messages: vec![message; sent] }), 0);
        let receive = Receive { max_messages, visibility_seconds: 30, ..Default::default() };
        let outcome::Kind::Received(received) = replica.run(Kind::Receive(receive), 0) else {
            panic!()
        };
        received.deliveries.iter().map(|it| char::from(it.payload[0])).collect::<String>()
    };
    assert_eq!(send_and_receive(1, 100, 29), "1".repeat(29));
    assert_eq!(send_and_receive(2, 4, 7), "1222211");
}

#[test]
fn a_fifo_queue_at_its_quota_is_empty_and_an_idle_one_forgets_its_ids() {
    let mut run = Run::new(0, true);
    let replica = &mut run.queues.get_mut(&DEAD).unwrap().steady;
    let message = |n: u64| {
        let key = Some(Key { high: n, low: n.wrapping_mul(0x9e37_79b9_7f4a_7c15) });
        NewMessage {
            payload: "job".into(),
            group: n,
            deduplication: key,
            message_id: key,
            delay_seconds: 0,
        }
    };
    replica.run(Kind::Send(Send { messages: (1..=120_001).map(message).collect() }), 0);
    let receive = |max_messages| {
        Kind::Receive(Receive { max_messages, visibility_seconds: 900, ..Default::default() })
    };
    let outcome::Kind::Received(all) = replica.run(receive(200_000), 0) else { panic!() };
    assert_eq!(all.deliveries.len(), 120_000);
    assert_eq!(replica.run(receive(1), 0), outcome::Kind::Received(Received::default()));
    assert_eq!(replica.partition.deliverable(5), 0);

    replica.run(Kind::Delete(Delete { receipts: Vec::from_iter(all.deliveries[0].receipt) }), 0);
    assert_eq!(replica.partition.deliverable(0), 1, "a parked poll is woken");
    assert_eq!(replica.partition.next_cleanup(), Some(302_000));
}

#[test]
fn what_falls_due_at_once_is_worked_off_in_steps() {
    let mut run = Run::new(0, false);
    let replica = &mut run.queues.get_mut(&DEAD).unwrap().steady;
    for now in 0..50 {
        let message = NewMessage { payload: "job".into(), delay_seconds: 1, ..Default::default() };
        replica.run(Kind::Send(Send { messages: vec![message; 1000] }), now);
    }
    let mut step_to = |now| {
        let mut left = Vec::new();
        while let Some(step) = replica.partition.next_step(now) {
            replica.partition.advance(step, None);
            let counts = replica.partition.measure(step).all.counts;
            left.push([counts.delayed, counts.visible].map(|count| count / 1000));
        }
        replica.partition.advance(now, None);
        (left, replica.partition.stored_messages())
    };
    assert_eq!(step_to(5000), (vec![[39, 11], [28, 22], [17, 33], [6, 44]], 50_000));
    assert_eq!(step_to(2_000_000_000), (vec![[0, 30], [0, 10]], 0));
}
