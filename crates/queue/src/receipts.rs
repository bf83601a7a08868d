//! What a receipt can do. Any receipt acts on a standard message, however old it is. On a FIFO
//! message only the latest does, and only until its timeout ends.

use crate::{History, Partition, Receipt, Verdict, VisibilityChange, millis};

const MAX_HIDDEN_SECONDS: u32 = 12 * 60 * 60;

impl Partition {
    /// Whether the message is still hidden for the receive that `receipt` came from.
    pub fn is_leased(&self, receipt: &Receipt) -> bool {
        self.received(receipt.sequence)
            .is_some_and(|it| it.lease == receipt.lease && it.hidden_until >= self.now)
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
    pub(crate) fn received(&self, sequence: u64) -> Option<&History> {
        self.messages.history(sequence).filter(|it| it.receive_count > 0 && it.outgoing.is_none())
    }

    fn target_of(&self, receipt: &Receipt) -> Result<&History, Verdict> {
        let history = self.received(receipt.sequence).ok_or(Verdict::Gone)?;
        let is_current = history.lease == receipt.lease && history.hidden_until > self.now;
        if is_current || !self.is_fifo() { Ok(history) } else { Err(Verdict::Expired) }
    }
}
