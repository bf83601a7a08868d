//! What a receipt can do. Any receipt acts on a standard message, however old it is. On a FIFO
//! message only the latest does, and only until its timeout ends.

use crate::{History, Partition, Receipt, Received, Verdict, VisibilityChange, millis};

const MAX_HIDDEN_SECONDS: u32 = 12 * 60 * 60;

impl Partition {
    /// Prepares a receive's outcome to be sent again, because it never arrived. Its messages get
    /// their timeout afresh, less those that someone else has acted on since.
    pub fn renew(&mut self, received: &mut Received, visibility_seconds: u32) {
        let before = received.deliveries.len();
        received
            .deliveries
            .retain(|it| it.receipt.is_some_and(|it| self.is_untouched(it.sequence, it.lease)));
        // What is left could overtake an older message of its group.
        if self.is_fifo() && received.deliveries.len() < before {
            received.deliveries.clear();
        }
        let hidden_until = self.after(visibility_seconds);
        for receipt in received.deliveries.iter().filter_map(|delivery| delivery.receipt) {
            self.reschedule(receipt.sequence, |it| {
                it.hidden_until = it.hidden_until.max(hidden_until)
            });
        }
    }

    /// Whether nothing has been done to the message since the receive with this lease.
    pub(crate) fn is_untouched(&self, sequence: u64, lease: u64) -> bool {
        self.received(sequence).is_some_and(|it| it.lease == lease && !it.visibility_changed)
    }

    pub(crate) fn delete(&mut self, receipt: Receipt) -> Verdict {
        match self.target_of(&receipt) {
            Ok(_) => {
                self.remove(receipt.sequence);
                Verdict::Applied
            }
            Err(Verdict::Gone) if self.is_fifo() && receipt.hidden_until <= self.now => {
                Verdict::Expired
            }
            Err(verdict) => verdict,
        }
    }

    pub(crate) fn change_visibility(&mut self, change: VisibilityChange) -> Verdict {
        let receipt = change.receipt.expect("a change names its receipt");
        let hidden_until = self.after(change.visibility_seconds);
        match self.target_of(&receipt) {
            Err(verdict) => verdict,
            Ok(it) if hidden_until > it.received_at + millis(MAX_HIDDEN_SECONDS) => {
                Verdict::BeyondVisibilityLimit
            }
            Ok(_) => {
                self.reschedule(receipt.sequence, |history| {
                    (history.hidden_until, history.visibility_changed) = (hidden_until, true);
                });
                Verdict::Applied
            }
        }
    }

    pub(crate) fn undo(&mut self, receipt: Receipt) -> Verdict {
        let is_latest = self.received(receipt.sequence).is_some_and(|it| it.lease == receipt.lease);
        if !is_latest || !self.withdraw_attempt(receipt.lease) {
            return Verdict::Gone;
        }
        self.reschedule(receipt.sequence, |history| {
            history.receive_count -= 1;
            history.lease = 0;
            // An earlier consumer may have changed the timeout since, and keeps what it was granted.
            if !history.visibility_changed {
                history.hidden_until = 0;
            }
        });
        Verdict::Applied
    }

    /// The history of a message that has been received and is still in this queue.
    fn received(&self, sequence: u64) -> Option<&History> {
        self.messages.history(sequence).filter(|it| it.receive_count > 0 && it.outgoing.is_none())
    }

    fn target_of(&self, receipt: &Receipt) -> Result<&History, Verdict> {
        let history = self.received(receipt.sequence).ok_or(Verdict::Gone)?;
        let is_current = history.lease == receipt.lease && history.hidden_until > self.now;
        if is_current || !self.is_fifo() { Ok(history) } else { Err(Verdict::Expired) }
    }
}
