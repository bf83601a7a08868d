//! What an operator can do to single messages, which needs no receipt.

use crate::outgoing::Cause;
use crate::{Done, Partition, SendBack, Verdict, Verdicts, outcome};

impl Partition {
    pub(crate) fn discard(&mut self, sequence: u64) -> Verdict {
        if !self.is_queued(sequence) {
            return Verdict::Gone;
        }
        self.remove(sequence);
        Verdict::Applied
    }

    pub(crate) fn send_back(&mut self, chosen: &SendBack) -> outcome::Kind {
        let verdicts = chosen.sequences.iter().map(|&it| self.send_one_back(it, chosen).into());
        let verdicts = verdicts.collect();
        outcome::Kind::Verdicts(Verdicts { verdicts, outbox_through: self.last_outbox_serial })
    }

    fn send_one_back(&mut self, sequence: u64, routes: &SendBack) -> Verdict {
        if !self.is_queued(sequence) {
            return Verdict::Gone;
        }
        // It would overtake an older message of its FIFO group, which cannot move yet.
        let oldest = self.groups.head(self.messages.group(sequence)).map_or(sequence, |it| it.0);
        if !self.is_visible(sequence) || !self.is_visible(oldest) {
            return Verdict::Hidden;
        }
        let origin = self.origin_of(sequence);
        let Some(route) = routes.destination.as_ref().or(routes.origins.get(&origin)) else {
            return Verdict::NoRoute;
        };
        let target = route.partition_for(self.messages.group(sequence), sequence);
        self.move_to_outbox(sequence, target, Some(Cause::Chosen(Done {})));
        Verdict::Applied
    }

    /// Stored, and not on its way to another queue.
    pub(crate) fn is_queued(&self, sequence: u64) -> bool {
        self.holds(sequence)
            && self.messages.history(sequence).is_none_or(|it| it.outgoing.is_none())
    }
}
