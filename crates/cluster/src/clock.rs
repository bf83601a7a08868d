//! Cluster time: milliseconds that never run backwards, and that one wrong clock cannot move.
//!
//! While any node runs, it follows monotonic clocks alone, and nodes keep up with the furthest.
//! Wall clocks count only the time for which all were down, and only as far as a majority agrees.
//! Since a lone node is its own majority, and nodes can share a clock, that has a limit too.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ferryq_queue::Millis;
use ferryq_raft::NodeId;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::Instant;

use crate::proto::{ClockGuess, ClockNote, beat};

/// Ends every visibility timeout, and is short of the usual retention.
const MOST_DOWNTIME: Millis = 12 * HOUR;
const HOUR: Millis = 60 * 60 * 1000;

pub(crate) struct Clock {
    started: Instant,
    /// Cluster time at `started`, which only rises.
    origin: AtomicU64,
    settled: SetOnce<()>,
    /// Each node's guess, this one's included, moved back to `started`.
    guesses: Mutex<BTreeMap<NodeId, ClockGuess>>,
    node: NodeId,
    /// How long this node was down, by its wall clock.
    downtime: Millis,
}

impl Clock {
    pub(crate) fn new(node: NodeId, saved: ClockNote, timestamp: u64) -> Self {
        let is_new = saved == ClockNote::default();
        let downtime = if is_new { 0 } else { timestamp.saturating_sub(saved.timestamp) };
        let estimate = if is_new { timestamp } else { saved.now + downtime.min(MOST_DOWNTIME) };
        Self {
            started: Instant::now(),
            origin: AtomicU64::new(saved.now),
            settled: SetOnce::new(),
            guesses: Mutex::new([(node, ClockGuess { at_least: saved.now, estimate })].into()),
            node,
            downtime,
        }
    }

    /// May be far behind until the clock has settled.
    pub(crate) fn now(&self) -> Millis {
        self.origin.load(Ordering::Relaxed) + self.uptime()
    }

    pub(crate) fn instant_of(&self, time: Millis) -> Instant {
        let origin = self.origin.load(Ordering::Relaxed);
        self.started + Duration::from_millis(time.saturating_sub(origin))
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.settled.initialized()
    }

    pub(crate) async fn settled(&self) {
        self.settled.wait().await;
    }

    pub(crate) fn tell(&self) -> beat::Clock {
        if self.is_settled() {
            return beat::Clock::Now(self.now());
        }
        let own = self.guesses.lock()[&self.node];
        beat::Clock::Guess(ClockGuess { estimate: own.estimate + self.uptime(), ..own })
    }

    pub(crate) fn hear(&self, node: NodeId, clock: beat::Clock) {
        match clock {
            // Uptime is rounded up here, or two nodes would push each other on with every beat.
            beat::Clock::Now(now) => self.settle_at(now.saturating_sub(self.uptime() + 1)),
            beat::Clock::Guess(guess) => {
                let estimate = guess.estimate.saturating_sub(self.uptime());
                self.guesses.lock().insert(node, ClockGuess { estimate, ..guess });
            }
        }
    }

    /// Once a majority of `voters` has guessed, takes the highest time that so many have reached.
    pub(crate) fn settle_by_vote(&self, voters: &[NodeId]) {
        let known = self.guesses.lock();
        let mut guesses: Vec<_> = voters.iter().filter_map(|voter| known.get(voter)).collect();
        guesses.sort_by_key(|guess| std::cmp::Reverse(guess.estimate));
        if let Some(agreed) = guesses.get(voters.len() / 2).filter(|_| !self.is_settled()) {
            self.settle_at(guesses.iter().map(|it| it.at_least).fold(agreed.estimate, u64::max));
            if self.downtime > MOST_DOWNTIME {
                tracing::warn!(
                    "this node's clock says that it was down for {} hours; check the clock if it \
                     was not. Messages and their delays have aged by at most {}",
                    self.downtime / HOUR,
                    MOST_DOWNTIME / HOUR
                );
            }
        }
    }

    fn settle_at(&self, origin: Millis) {
        self.origin.fetch_max(origin, Ordering::Relaxed);
        self.settled.set(()).unwrap_or_default();
    }

    fn uptime(&self) -> Millis {
        self.started.elapsed().as_millis() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAVED: ClockNote = ClockNote { now: 5_000, timestamp: 1_000_000 };
    const YEAR: u64 = 365 * 86_400_000;

    /// The time that node 1 of three settles on, given the wall clocks of the nodes that are up.
    fn restart(wall_clocks: &[u64]) -> Option<Millis> {
        let clock = Clock::new(1, SAVED, wall_clocks[0]);
        for (node, &wall) in (1..).zip(wall_clocks).skip(1) {
            clock.hear(node, Clock::new(node, SAVED, wall).tell());
        }
        clock.settle_by_vote(&[1, 2, 3]);
        clock.is_settled().then(|| clock.now())
    }

    #[tokio::test(start_paused = true)]
    async fn downtime_counts_only_as_far_as_a_majority_agrees() {
        assert_eq!(restart(&[1_060_000]), None);
        assert_eq!(restart(&[1_060_000, 1_060_000]), Some(65_000));
        assert_eq!(restart(&[YEAR, 1_060_000]), Some(65_000));
        assert_eq!(restart(&[1_060_000, 0]), Some(5_000));
        assert_eq!(restart(&[0, YEAR, 1_060_000]), Some(65_000));
    }

    #[tokio::test(start_paused = true)]
    async fn clocks_that_are_all_wrong_count_for_twelve_hours_at_most() {
        assert_eq!(restart(&[YEAR, YEAR, YEAR]), Some(5_000 + 43_200_000));
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_joins_running_ones_ignores_its_wall_clock() {
        let clock = Clock::new(1, SAVED, YEAR);
        clock.hear(2, beat::Clock::Now(7_000));
        clock.hear(3, Clock::new(3, SAVED, YEAR).tell());
        clock.settle_by_vote(&[1, 2, 3]);
        tokio::time::advance(Duration::from_secs(1)).await;
        clock.hear(2, beat::Clock::Now(7_500));
        assert_eq!(clock.now(), 7_999);
    }

    #[tokio::test(start_paused = true)]
    async fn nodes_that_keep_up_with_each_other_do_not_run_ahead() {
        let first = Clock::new(1, SAVED, 0);
        tokio::time::advance(Duration::from_micros(400)).await;
        let second = Clock::new(2, SAVED, 0);
        first.settle_by_vote(&[1]);
        for _ in 0..10_000 {
            tokio::time::advance(Duration::from_micros(100_300)).await;
            second.hear(1, first.tell());
            first.hear(2, second.tell());
        }
        assert_eq!(first.now(), SAVED.now + 1_003_000);
    }
}
