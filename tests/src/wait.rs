//! Waiting for a condition, with one deadline for all tests.

use std::time::{Duration, Instant};

/// Long enough that only a fault reaches it, even on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Asks `probe` until it holds, and fails the test if it never does.
pub async fn eventually(what: &str, mut probe: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !probe().await {
        assert!(Instant::now() < deadline, "gave up after {PATIENCE:?} waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}
