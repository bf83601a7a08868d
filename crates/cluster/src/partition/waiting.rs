//! The requests that wait at a leader, and how they are packed into an entry.

use std::collections::VecDeque;

use ferryq_queue::{Command, Millis, Outcome, Received, command, outcome};

use crate::calls::Asker;
use crate::proto::{PartitionRequest, RequestId, Wait, reply};

/// An entry is closed once its messages come to this.
const ENTRY_BYTES: usize = 1 << 20;
const ENTRY_REQUESTS: usize = 4096;

pub(super) struct Request {
    pub(super) id: RequestId,
    pub(super) command: command::Kind,
    pub(super) wait: Wait,
    pub(super) is_retry: bool,
    pub(super) asker: Asker,
}

impl Request {
    pub(super) fn answer(self, outcome: outcome::Kind) {
        self.asker.reply(reply::Kind::Outcome(Outcome { kind: Some(outcome) }));
    }

    fn answer_empty(self) {
        self.answer(outcome::Kind::Received(Received::default()));
    }

    fn max_messages(&self) -> u64 {
        if let command::Kind::Receive(receive) = self.command {
            receive.max_messages.into()
        } else {
            0
        }
    }

    fn is_wanted(&self, now: Millis) -> bool {
        self.id.deadline >= now && !self.asker.is_gone()
    }

    /// Gives the command up to the log, but for a receive, which may have to be tried again.
    pub(super) fn take_for_log(&mut self) -> PartitionRequest {
        let kind = match &mut self.command {
            command::Kind::Receive(receive) => command::Kind::Receive(*receive),
            other => std::mem::replace(other, command::Kind::Count(Default::default())),
        };
        PartitionRequest { id: Some(self.id), command: Some(Command { kind: Some(kind) }) }
    }
}

/// What an entry is expected to do to the number of visible messages.
#[derive(Clone, Copy, Default)]
pub(super) struct Flow {
    pub(super) sent: u64,
    pub(super) taken: u64,
}

/// Sends wait apart, because they alone are held back when memory is short.
#[derive(Default)]
pub(super) struct Waiting {
    sends: VecDeque<Request>,
    others: VecDeque<Request>,
    parked: VecDeque<Request>,
    /// Long polls of a queue with several partitions, which claim from one only when told to.
    watching: VecDeque<Request>,
}

impl Waiting {
    /// Not counting parked polls.
    pub(super) fn len(&self) -> usize {
        self.sends.len() + self.others.len()
    }

    pub(super) fn has_sends(&self) -> bool {
        !self.sends.is_empty()
    }

    pub(super) fn has_parked(&self) -> bool {
        !self.parked.is_empty() || !self.watching.is_empty()
    }

    pub(super) fn push(&mut self, request: Request) {
        match request.command {
            command::Kind::Send(_)
            | command::Kind::Publish(_)
            | command::Kind::Accept(_)
            | command::Kind::Restore(_) => self.sends.push_back(request),
            _ if request.wait == Wait::ToTell => self.watching.push_back(request),
            _ => self.others.push_back(request),
        }
    }

    pub(super) fn park(&mut self, request: Request) {
        self.parked.push_back(request);
    }

    /// Ends a long poll. The oldest end first, so the search is short.
    pub(super) fn withdraw(&mut self, id: RequestId) {
        for line in [&mut self.parked, &mut self.watching] {
            let place = line.iter().position(|request| request.id == id);
            if let Some(request) = place.and_then(|place| line.remove(place)) {
                return request.answer_empty();
            }
        }
        self.others.iter_mut().filter(|it| it.id == id).for_each(|it| it.wait = Wait::Never);
    }

    /// Tells as many watchers as it takes to claim `available` messages. Whether any was told.
    pub(super) fn tell_watchers(&mut self, mut available: u64) -> bool {
        let before = self.watching.len();
        while available > 0
            && let Some(request) = self.watching.pop_front()
        {
            available = available.saturating_sub(request.max_messages());
            request.answer_empty();
        }
        self.watching.len() < before
    }

    pub(super) fn drain_parked(&mut self) -> impl Iterator<Item = Request> {
        self.parked.drain(..).chain(self.watching.drain(..))
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Request> {
        let Self { sends, others, parked, watching } = std::mem::take(self);
        [sends, others, parked, watching].into_iter().flatten()
    }

    pub(super) fn forget_unwanted(&mut self, now: Millis) {
        for line in [&mut self.sends, &mut self.parked, &mut self.watching] {
            while line.pop_front_if(|request| !request.is_wanted(now)).is_some() {}
        }
    }

    /// Takes the requests of the next entry. Sends come first, so that the receives that they
    /// satisfy ride with them. `available` says how many messages receives could take, given the
    /// entry's sends.
    pub(super) fn pack(
        &mut self,
        with_sends: bool,
        now: Millis,
        available: impl FnOnce(u64) -> u64,
    ) -> (Vec<Request>, Flow) {
        let (mut requests, mut flow, mut bytes) = (Vec::new(), Flow::default(), 0);
        while with_sends
            && bytes < ENTRY_BYTES
            && let Some(request) = self.sends.pop_front()
        {
            bytes += request.command.encoded_len();
            if let command::Kind::Send(send) = &request.command {
                flow.sent += send.messages.iter().filter(|it| it.delay_seconds == 0).count() as u64;
            }
            requests.push(request);
        }

        let available = available(flow.sent);
        let mut add = |request: Request, flow: &mut Flow| {
            flow.taken = available.min(flow.taken + request.max_messages());
            requests.push(request);
        };
        for request in self.others.drain(..self.others.len().min(ENTRY_REQUESTS)) {
            add(request, &mut flow);
        }
        while flow.taken < available
            && let Some(request) = self.parked.pop_front()
        {
            if request.is_wanted(now) {
                add(request, &mut flow);
            }
        }
        (requests, flow)
    }
}
