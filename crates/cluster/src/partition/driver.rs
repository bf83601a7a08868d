//! The task that turns a partition's requests into log entries, while this node leads it.
//!
//! An entry is dear and a request within it is cheap. So at most two entries are uncommitted at
//! a time, and whatever arrives meanwhile goes into the next.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use ferryq_queue::{Millis, Settings, command, outcome};
use ferryq_raft::Role;
use ferryq_service::now_millis;
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::HostedPartition;
use super::machine::Effect;
use super::mover::{may_offer, offer_outbox};
use super::payloads::{Answer, Payloads};
use super::waiting::{Flow, Request, Waiting};
use crate::node::Node;
use crate::proto::{PartitionEntry, RequestId, Wait};
use crate::router::COMMIT_LIMIT;

/// How soon a leader looks again whether it has its majority.
const RECHECK: Duration = Duration::from_millis(500);
/// A client that looks into the next queue right after a publish, a redrive of chosen messages or
/// a receive that dead-letters expects the message there.
const HOLD_FOR_OUTBOX: Duration = Duration::from_secs(1);
/// A watcher that was told may claim elsewhere, and then the next must be told.
const TELL_AGAIN: Duration = Duration::from_millis(20);

pub(super) enum Order {
    /// Boxed, since every partition has room for 32 orders set aside.
    Submit(Box<Request>),
    Withdraw(RequestId),
    /// The catalog has changed in a way that concerns it.
    Reconsider,
}

pub(super) struct Driver {
    node: Arc<Node>,
    hosted: Arc<HostedPartition>,
    is_leading: bool,
    waiting: Waiting,
    /// The requests of each entry in `commits`, in the same order.
    proposed: VecDeque<(Vec<Request>, Flow)>,
    commits: FuturesOrdered<BoxFuture<'static, Option<Vec<Effect>>>>,
    /// Answers that wait for the outbox, with when to stop waiting.
    held: Vec<(Instant, Answer)>,
    payloads: Payloads,
    mover: Chore,
    move_task: Chore,
}

/// Work that only a leader does, and that ends with its leadership.
type Chore = Option<BoxFuture<'static, ()>>;

impl Driver {
    pub(super) fn new(node: Arc<Node>, hosted: Arc<HostedPartition>) -> Self {
        Self {
            payloads: Payloads::new(node.clone(), hosted.clone()),
            node,
            hosted,
            is_leading: false,
            waiting: Waiting::default(),
            proposed: VecDeque::new(),
            commits: FuturesOrdered::new(),
            held: Vec::new(),
            mover: None,
            move_task: None,
        }
    }

    pub(super) async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Order>) {
        let (node, hosted) = (self.node.clone(), self.hosted.clone());
        // A leader stamps entries with the time, so it must know it.
        node.clock.settled().await;
        let mut elections = pin!(hosted.group.elections());
        let mut removed = pin!(hosted.group.removed());
        let (mut alarm, mut is_armed) = (pin!(sleep_until(Instant::now())), true);
        let (mut orders, mut peers_changed) = (Vec::new(), pin!(node.host.peers().changed()));
        loop {
            let is_held_back = self.waiting.has_sends() && !node.host.has_room();
            let mut look_again = None;
            tokio::select! {
                biased;
                Some(effects) = self.commits.next() => self.finish_entry(effects),
                () = &mut alarm, if is_armed => is_armed = false,
                // The role can lag the vote.
                Some(()) = elections.next() => look_again = Some(Instant::now() + RECHECK / 10),
                // A group that sleeps learns only so that it has lost its majority.
                () = &mut peers_changed, if self.waiting.has_parked() => {
                    peers_changed.set(node.host.peers().changed());
                }
                () = node.host.room(), if is_held_back => {}
                Some(()) = OptionFuture::from(self.mover.as_mut()) => self.mover = None,
                Some(()) = OptionFuture::from(self.move_task.as_mut()) => self.move_task = None,
                () = &mut removed => return,
                // Last, or a busy queue would starve its own mover.
                _ = inbox.recv_many(&mut orders, usize::MAX) => {}
            }
            orders.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
            let next = self.work(&mut orders).into_iter().chain(look_again).min();
            if let Some(next) = next.filter(|&next| !is_armed || next < alarm.deadline()) {
                alarm.as_mut().reset(next);
                is_armed = true;
            }
        }
    }

    /// Does what can be done now, and says when to look again if nothing else happens.
    fn work(&mut self, orders: &mut Vec<Order>) -> Option<Instant> {
        let role = self.hosted.group.role();
        let was_leading = std::mem::replace(&mut self.is_leading, role == Role::Leader);
        if self.is_leading != was_leading {
            *self.hosted.led_since.lock() = self.is_leading.then(Instant::now);
        }
        if self.is_leading && !was_leading {
            self.node.elections_won.fetch_add(1, Ordering::Relaxed);
            self.node.steward.look_at(self.hosted.id);
            tracing::info!("leading partition {}", self.hosted.label(&self.node));
        }
        let (is_current, now) = (self.hosted.group.is_current(), self.node.clock.now());
        if self.is_leading && !is_current && self.hosted.group.is_asleep() {
            self.hosted.group.wake();
        }
        let settings = self.hosted.newer_settings(&self.node);
        let may_peek = is_current && settings.is_none();
        orders.drain(..).for_each(|order| self.obey(order, may_peek, now));
        // Without its first settings a partition does not know what kind of queue it is part of.
        let is_configured =
            settings.is_some() || self.hosted.group.read().partition.settings().version > 0;
        if !self.is_leading || !is_configured {
            (self.commits, self.mover, self.move_task) = (FuturesOrdered::new(), None, None);
            let proposed = self.proposed.drain(..).flat_map(|(requests, _)| requests);
            let held = self.held.drain(..).map(|(_, (request, _))| request);
            let is_known = matches!(role, Role::Follower(Some(it)) if self.node.can_reach(it));
            for request in proposed.chain(held).chain(self.waiting.drain()) {
                if request.is_retry || !is_known {
                    self.hosted.group.want_leader();
                }
                request.asker.redirect(role);
            }
            return None;
        }

        self.waiting.forget_unwanted(now);
        while self.may_propose() && self.propose(&settings, is_current, now) {}
        self.start_chores();
        let held_until = self.release_held();
        if !is_current && self.proposed.is_empty() {
            self.waiting.drain_parked().for_each(|it| it.asker.redirect(role));
        }

        let is_asleep = self.hosted.group.is_asleep();
        let partition = &self.hosted.group.read().partition;
        let taken = self.proposed.iter().map(|(_, flow)| flow.taken).sum();
        let has_told = self.waiting.tell_watchers(partition.deliverable(0).saturating_sub(taken));
        if !self.proposed.is_empty() {
            return held_until;
        }
        let expiry = partition.next_cleanup();
        let release = partition.next_release().filter(|_| self.waiting.has_parked());
        let timers = expiry.into_iter().chain(release).filter(|_| is_current);
        let may_lose_lease = has_told || !is_asleep;
        let is_waited_on =
            (self.waiting.has_parked() && may_lose_lease) || self.waiting.has_sends();
        let soon = if has_told { TELL_AGAIN } else { RECHECK };
        let recheck = (is_waited_on || !is_current).then(|| Instant::now() + soon);
        timers.map(|at| self.node.clock.instant_of(at)).chain(recheck).chain(held_until).min()
    }

    fn obey(&mut self, order: Order, may_peek: bool, now: Millis) {
        match order {
            Order::Submit(it) if !may_peek || it.is_retry || it.wait == Wait::ToTell => {
                self.waiting.push(*it)
            }
            Order::Submit(request) => {
                let outcome = self.hosted.group.read().partition.peek(&request.command, now);
                match outcome {
                    None => self.waiting.push(*request),
                    Some(_) if request.wait == Wait::ToClaim => self.waiting.park(*request),
                    Some(outcome) => request.answer(outcome),
                }
            }
            Order::Withdraw(id) => {
                self.waiting.withdraw(id);
                let proposed = self.proposed.iter_mut().flat_map(|(requests, _)| requests);
                proposed.filter(|it| it.id == id).for_each(|it| it.wait = Wait::Never);
            }
            Order::Reconsider => {}
        }
    }

    fn start_chores(&mut self) {
        let has_outbox = self.hosted.group.read().partition.outbox_targets().next().is_some();
        if has_outbox && self.mover.is_none() && may_offer(&self.node, &self.hosted) {
            self.mover = Some(offer_outbox(self.node.clone(), self.hosted.clone()).boxed());
        }
        if self.move_task.is_none() {
            self.move_task = self.node.move_task_driven_by(self.hosted.id).map(FutureExt::boxed);
        }
    }

    /// Gives the held answers that need wait no longer, and says when the next one's time is up.
    fn release_held(&mut self) -> Option<Instant> {
        let is_free = |(until, (_, outcome)): &mut (Instant, Answer)| {
            self.hosted.group.read().partition.has_settled(outbox_through(outcome))
                || *until <= Instant::now()
        };
        for (_, answer) in self.held.extract_if(.., is_free) {
            self.payloads.answer(vec![answer]);
        }
        self.held.iter().map(|&(until, _)| until).min()
    }

    /// A second entry goes out only once it would be as large as the first. Otherwise the two
    /// settle into one large and one tiny, and the tiny one costs as much.
    fn may_propose(&self) -> bool {
        match self.proposed.front() {
            None => true,
            Some((first, _)) => self.proposed.len() == 1 && self.waiting.len() >= first.len(),
        }
    }

    /// Whether there was anything to propose.
    fn propose(&mut self, settings: &Option<Settings>, is_current: bool, now: Millis) -> bool {
        let is_idle = is_current && self.proposed.is_empty();
        let machine = self.hosted.group.read();
        let is_due = |at: Option<Millis>| is_idle && at.is_some_and(|at| at <= now);
        let has_expired = is_due(machine.partition.next_cleanup());
        let has_released = is_due(machine.partition.next_release()) && self.waiting.has_parked();
        let available = |sent| {
            let flows = || self.proposed.iter().map(|(_, flow)| flow);
            let sent = sent + u64::from(has_released) + flows().map(|it| it.sent).sum::<u64>();
            machine.partition.deliverable(sent).saturating_sub(flows().map(|it| it.taken).sum())
        };
        let available = |sent| if is_current { available(sent) } else { 0 };
        let has_room = self.node.host.has_room();
        let is_needed = has_expired || has_released || (is_idle && settings.is_some());
        let has_work = is_needed || self.waiting.len() > 0;
        // Requests wait while the queue catches up, and other queues run between its steps.
        let retention = machine.partition.settings().retention_seconds;
        let cuts_retention = settings.as_ref().is_some_and(|it| it.retention_seconds < retention);
        let step = has_work.then(|| machine.partition.next_step(now)).flatten();
        let step = step.or(Some(now).filter(|_| has_work && cuts_retention));
        let (mut requests, flow) = match step {
            Some(_) if !self.proposed.is_empty() => return false,
            Some(_) => Default::default(),
            None => self.waiting.pack(has_room, now, available),
        };
        drop(machine);
        if requests.is_empty() && !is_needed && step.is_none() {
            return false;
        }

        let for_log = requests.iter_mut().map(Request::take_for_log).collect();
        let entry = PartitionEntry {
            now: step.unwrap_or(now),
            timestamp: now_millis(),
            settings: settings.clone(),
            requests: for_log,
            rules: self.node.rules.load(Ordering::Relaxed),
            skip_ahead: false,
        };
        let (hosted, data) = (self.hosted.clone(), Bytes::from(entry.encode_to_vec()));
        let traffic = flow.sent + flow.taken + (data.len() >> 10) as u64;
        hosted.traffic.fetch_add(traffic, Ordering::Relaxed);
        if has_room && self.waiting.has_sends() {
            self.node.full_entries.fetch_add(1, Ordering::Relaxed);
        }
        let commit = async move {
            let effects = timeout(COMMIT_LIMIT, hosted.group.propose(data)).await.ok()?.ok();
            if effects.is_none() {
                // A leader that is handing over refuses at once, and would be asked again at once.
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            effects
        };
        self.commits.push_back(commit.boxed());
        self.proposed.push_back((requests, flow));
        true
    }

    fn finish_entry(&mut self, effects: Option<Vec<Effect>>) {
        let (requests, _) = self.proposed.pop_front().expect("each commit has its requests");
        let Some(effects) = effects else {
            let role = self.hosted.group.role();
            return requests.into_iter().for_each(|request| request.asker.redirect(role));
        };
        let mut answers = Vec::with_capacity(requests.len());
        for (request, effect) in requests.into_iter().zip(effects) {
            match effect {
                Effect::FoundNothing(_) if request.wait == Wait::ToClaim => {
                    self.waiting.park(request)
                }
                Effect::Final(outcome) | Effect::FoundNothing(outcome) => {
                    match hold_for(&request.command, &outcome) {
                        None => answers.push((request, outcome)),
                        Some(hold) => self.held.push((Instant::now() + hold, (request, outcome))),
                    }
                }
                Effect::Abandoned => {}
            }
        }
        self.payloads.answer(answers);
    }
}

/// How long an answer may wait for what its request put into the outbox.
fn hold_for(command: &command::Kind, outcome: &outcome::Kind) -> Option<Duration> {
    let hold = match (command, outcome) {
        // Most of the timeout is for the consumer.
        (command::Kind::Receive(receive), outcome::Kind::Received(received))
            if receive.visibility_seconds > 0 && !received.deliveries.is_empty() =>
        {
            HOLD_FOR_OUTBOX.min(Duration::from_secs(receive.visibility_seconds.into()) / 4)
        }
        _ => HOLD_FOR_OUTBOX,
    };
    (outbox_through(outcome) > 0).then_some(hold)
}

fn outbox_through(outcome: &outcome::Kind) -> u64 {
    match outcome {
        outcome::Kind::Received(received) => received.dead_lettered_through,
        outcome::Kind::Sequenced(sequenced) => sequenced.outbox_through,
        outcome::Kind::Verdicts(verdicts) => verdicts.outbox_through,
        _ => 0,
    }
}
