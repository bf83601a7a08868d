//! The limit on client connections.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use crate::strangers::Strangers;

const LOOK_AGAIN: Duration = Duration::from_millis(50);
/// Longer than it takes for a stranger to lose its place.
const WARN_AFTER: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct Places {
    free: Arc<Semaphore>,
    count: usize,
    warned_at: Option<Instant>,
}

impl Places {
    pub(crate) fn new(count: usize) -> Self {
        let count = count.min(Semaphore::MAX_PERMITS);
        Self { free: Arc::new(Semaphore::new(count)), count, warned_at: None }
    }

    /// Takes a stranger's place if there is no other. Meanwhile further clients wait in the backlog.
    pub(crate) async fn take(&mut self, strangers: &Strangers) -> OwnedSemaphorePermit {
        while !strangers.make_room() {
            sleep(LOOK_AGAIN).await;
        }
        let since = Instant::now();
        loop {
            if self.free.available_permits() == 0 {
                strangers.close_one();
            }
            if let Ok(Ok(place)) = timeout(LOOK_AGAIN, self.free.clone().acquire_owned()).await {
                return place;
            }
            if since.elapsed() > WARN_AFTER
                && self.warned_at.is_none_or(|it| it.elapsed() > WARN_EVERY)
            {
                self.warned_at = Some(Instant::now());
                tracing::warn!(
                    "new clients are waiting, because all {} connections that the limit on open \
                     files allows are in use; raise its hard limit and start this node again",
                    self.count
                );
            }
        }
    }
}
