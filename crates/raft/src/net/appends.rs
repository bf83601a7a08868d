//! A leader's stream of appends to one follower: pipelined, and bounded in bytes.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, interval_at, timeout};

use super::Unreachable;
use super::link::{Addressee, Link};
use crate::proto::Append;
use crate::proto::frame::Kind;

/// One group's share of a link, so that a follower catching up does not delay the others much.
const WINDOW_BYTES: usize = 4 << 20;
/// A follower that answers nothing for this long would otherwise pin the leader's log.
const STALL: Duration = Duration::from_secs(20);
const HOLD_COMMIT: Duration = Duration::from_millis(50);

/// Sends `requests` without waiting for answers, and yields the answers in order.
///
/// With `hold_commits`, a request that only announces a commit waits a moment, and is dropped if
/// another request comes to carry the news.
pub(super) fn pipeline(
    link: Arc<Link>,
    to: Addressee,
    mut requests: impl Stream<Item = Append> + Unpin,
    hold_commits: bool,
) -> impl Stream<Item = Result<Kind, Unreachable>> {
    async_stream::stream! {
        let (exchange, mut answers) = link.converse(to);
        let window = Semaphore::new(WINDOW_BYTES);
        let unanswered = Mutex::new(VecDeque::<[SemaphorePermit; 2]>::new());

        let mut send_all = pin!(async {
            // The first request of a stream probes the follower's log, and is never held.
            let mut may_hold = false;
            while let Some(mut append) = requests.next().await {
                let mut ended = false;
                while may_hold && append.entries.is_empty() {
                    match timeout(HOLD_COMMIT, requests.next()).await {
                        Ok(Some(next)) => append = next,
                        end_or_timeout => {
                            ended = end_or_timeout.is_ok();
                            break;
                        }
                    }
                }
                may_hold = hold_commits;
                let bytes = append.encoded_len().min(WINDOW_BYTES) as u32;
                let own = window.acquire_many(bytes).await.ok()?;
                let shared = exchange.link.append_budget.acquire_many(bytes).await.ok()?;
                unanswered.lock().push_back([own, shared]);
                exchange.send(Kind::Append(append));
                if ended {
                    break;
                }
            }
            Some(())
        });

        let mut stall_checks = interval_at(Instant::now() + STALL, STALL);
        let (mut sending, mut stalled) = (true, false);
        while sending || !unanswered.lock().is_empty() {
            let failed = tokio::select! {
                biased;
                answer = answers.recv() => match answer {
                    Some(answer) => {
                        unanswered.lock().pop_front();
                        stalled = false;
                        yield Ok(answer);
                        false
                    }
                    None => true,
                },
                sent = &mut send_all, if sending => {
                    sending = false;
                    sent.is_none()
                }
                _ = stall_checks.tick() => std::mem::replace(&mut stalled, !unanswered.lock().is_empty()),
            };
            if failed {
                yield Err(Unreachable);
                break;
            }
        }
    }
}
