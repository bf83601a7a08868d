//! The task that turns a partition's requests into log entries, while this node leads it.
//!
//! An entry is dear and a request within it is cheap. So only two entries are uncommitted at a
//! time, and whatever arrives meanwhile goes into the next.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ferryq_queue::Millis;
use ferryq_raft::Role;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::HostedPartition;
use super::machine::Effect;
use super::payloads::Payloads;
use super::waiting::{Flow, Request, Waiting};
use crate::clock::timestamp;
use crate::node::Node;
use crate::proto::{PartitionEntry, RequestId};
use crate::router::COMMIT_LIMIT;

const UNCOMMITTED_ENTRIES: usize = 2;
/// Expired messages are never delivered, so freeing their space can wait for more to join them.
const EXPIRY_GRACE_MILLIS: Millis = 1000;
/// How soon a leader looks again whether it has its majority.
const RECHECK: Duration = Duration::from_millis(500);

pub(super) enum Order {
    Submit(Request),
    Withdraw(RequestId),
    /// The queue's settings have changed.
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
    payloads: Payloads,
}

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
        }
    }

    pub(super) async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Order>) {
        let (node, hosted) = (self.node.clone(), self.hosted.clone());
        let mut elections = pin!(hosted.group.elections());
        let mut removed = pin!(hosted.group.removed());
        let (mut alarm, mut is_armed) = (pin!(sleep_until(Instant::now())), true);
        let mut orders = Vec::new();
        loop {
            let is_held_back = self.waiting.has_sends() && !node.host.has_room();
            let mut look_again = None;
            tokio::select! {
                biased;
                Some(effects) = self.commits.next() => self.finish_entry(effects),
                _ = inbox.recv_many(&mut orders, usize::MAX) => {}
                () = &mut alarm, if is_armed => is_armed = false,
                // The role can lag the vote.
                Some(()) = elections.next() => look_again = Some(Instant::now() + RECHECK / 10),
                () = node.host.room(), if is_held_back => {}
                () = &mut removed => return,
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
        if self.is_leading && !was_leading {
            tracing::info!("leading partition {}", self.hosted.label(&self.node));
        }
        let (is_current, now) = (self.hosted.group.is_current(), self.node.clock.now());
        orders.drain(..).for_each(|order| self.obey(order, is_current, now));
        if !self.is_leading {
            self.commits = FuturesOrdered::new();
            let proposed = self.proposed.drain(..).flat_map(|(requests, _)| requests);
            proposed.chain(self.waiting.drain()).for_each(|it| it.caller.redirect(role));
            return None;
        }

        self.waiting.forget_unwanted(now);
        while self.proposed.len() < UNCOMMITTED_ENTRIES && self.propose(is_current, now) {}
        let recheck = Instant::now() + RECHECK;
        if !self.proposed.is_empty() {
            return None;
        }
        if !is_current {
            self.waiting.drain_parked().for_each(|it| it.caller.redirect(role));
            return Some(recheck);
        }
        let partition = &self.hosted.group.read().partition;
        let expiry = partition.next_expiry().map(|at| at + EXPIRY_GRACE_MILLIS);
        let release = partition.next_release().filter(|_| self.waiting.has_parked());
        let timers = expiry.into_iter().chain(release).map(|at| self.node.clock.instant_of(at));
        let is_waited_on = self.waiting.has_parked() || self.waiting.has_sends();
        timers.chain(is_waited_on.then_some(recheck)).min()
    }

    fn obey(&mut self, order: Order, is_current: bool, now: Millis) {
        match order {
            Order::Submit(request) if !is_current || request.is_retry => self.waiting.push(request),
            Order::Submit(request) => {
                let outcome = self.hosted.group.read().partition.peek(&request.command, now);
                match outcome {
                    None => self.waiting.push(request),
                    Some(_) if request.wait => self.waiting.park(request),
                    Some(outcome) => request.answer(outcome),
                }
            }
            Order::Withdraw(id) => {
                self.waiting.withdraw(id);
                let proposed = self.proposed.iter_mut().flat_map(|(requests, _)| requests);
                proposed
                    .filter(|request| request.id == id)
                    .for_each(|request| request.wait = false);
            }
            Order::Reconsider => {}
        }
    }

    /// Whether there was anything to propose.
    fn propose(&mut self, is_current: bool, now: Millis) -> bool {
        let settings = self.hosted.newer_settings(&self.node);
        let is_idle = is_current && self.proposed.is_empty();
        let machine = self.hosted.group.read();
        let is_due = |at: Option<Millis>| is_idle && at.is_some_and(|at| at <= now);
        let has_expired =
            is_due(machine.partition.next_expiry().map(|at| at + EXPIRY_GRACE_MILLIS));
        let has_released = is_due(machine.partition.next_release()) && self.waiting.has_parked();
        let available = |sent| {
            let flows = || self.proposed.iter().map(|(_, flow)| flow);
            let sent = sent + u64::from(has_released) + flows().map(|it| it.sent).sum::<u64>();
            machine.partition.deliverable(sent).saturating_sub(flows().map(|it| it.taken).sum())
        };
        let available = |sent| if is_current { available(sent) } else { 0 };
        let (mut requests, flow) = self.waiting.pack(self.node.host.has_room(), now, available);
        drop(machine);
        let has_chores = has_expired || has_released || (is_idle && settings.is_some());
        if requests.is_empty() && !has_chores {
            return false;
        }

        let for_log = requests.iter_mut().map(Request::take_for_log).collect();
        let entry = PartitionEntry { now, timestamp: timestamp(), settings, requests: for_log };
        let (hosted, data) = (self.hosted.clone(), entry.encode_to_vec().into());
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
            return requests.into_iter().for_each(|request| request.caller.redirect(role));
        };
        let mut answers = Vec::with_capacity(requests.len());
        for (request, effect) in requests.into_iter().zip(effects) {
            match effect {
                Effect::FoundNothing(_) if request.wait => self.waiting.park(request),
                Effect::Final(outcome) | Effect::FoundNothing(outcome) => {
                    answers.push((request, outcome))
                }
                Effect::Abandoned => {}
            }
        }
        self.payloads.answer(answers);
    }
}
