//! Console tickets that have ended early. The millisecond at which a ticket expires names it.

use crate::{Catalog, Outcome};

/// Once there are so many, any ticket that is older than all of them has ended too.
const MOST_REMEMBERED: usize = 1000;

impl Catalog {
    pub fn has_ended_ticket(&self, expires: u64) -> bool {
        let ended = &self.cluster.ended_tickets;
        match ended.binary_search(&expires) {
            Ok(_) => true,
            Err(place) => place == 0 && ended.len() == MOST_REMEMBERED,
        }
    }

    pub(crate) fn end_ticket(&mut self, expires: u64) -> Outcome {
        let ended = &mut self.cluster.ended_tickets;
        if let Err(place) = ended.binary_search(&expires) {
            ended.insert(place, expires);
            ended.drain(..ended.len().saturating_sub(MOST_REMEMBERED));
        }
        Outcome::Done
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_stays_ended_however_many_follow() {
        let mut catalog = Catalog::default();
        catalog.end_ticket(10);
        assert_eq!([9, 10, 11].map(|it| catalog.has_ended_ticket(it)), [false, true, false]);
        for expires in (20..5000).step_by(2) {
            catalog.end_ticket(expires);
        }
        assert_eq!([10, 4997, 4998].map(|it| catalog.has_ended_ticket(it)), [true, false, true]);
        assert_eq!(catalog.cluster().ended_tickets.len(), MOST_REMEMBERED);
    }
}
