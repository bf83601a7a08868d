//! Reads request bodies, within limits on their size, their speed and their sum over the node.
//!
//! Invariant: a request collects more than [`SMALL_BYTES`] only with a share of the budget for its
//! whole length. So no two wait on each other half read, and small requests never wait at all.

use std::time::Duration;

use bytes::Bytes;
use ferryq_service::{Error, ErrorKind, Result};
use http::HeaderMap;
use http::header::EXPECT;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

/// JSON escapes can make a legal message of 1 MiB six times as long.
const MAX_BYTES: usize = 8 << 20;
/// Covers any receive, and any batch of deletes or changes of visibility.
const SMALL_BYTES: usize = 16 << 10;
const BUDGET_BYTES: usize = 128 << 20;
const BUDGET_TIMEOUT: Duration = Duration::from_secs(5);
/// A body has this long, and one more second for each `SLOWEST_BYTES_PER_SECOND` that arrived.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
const SLOWEST_BYTES_PER_SECOND: usize = 32 << 10;
const MAX_DISCARDED_BYTES: usize = 8 * MAX_BYTES;

/// The bytes of large requests that a node holds at once.
pub(crate) struct Budget {
    free_bytes: Semaphore,
    /// How long a request waits for its share.
    patience: Duration,
}

/// A body in memory. Its share of the budget is returned when it is dropped.
#[derive(Debug)]
pub(crate) struct HeldBody<'a> {
    pub(crate) bytes: Bytes,
    _share: Option<SemaphorePermit<'a>>,
}

pub(crate) struct Reader<B> {
    body: B,
    /// The client sends nothing until the first read makes hyper answer `100 Continue`.
    awaits_continue: bool,
    received: usize,
    started: Instant,
}

impl Default for Budget {
    fn default() -> Self {
        Self { free_bytes: Semaphore::new(BUDGET_BYTES), patience: BUDGET_TIMEOUT }
    }
}

impl Budget {
    async fn take(&self, bytes: usize) -> Result<SemaphorePermit<'_>> {
        match timeout(self.patience, self.free_bytes.acquire_many(bytes as u32)).await {
            Ok(Ok(share)) => Ok(share),
            _ => Err(ErrorKind::ServiceUnavailable
                .with("This node is holding too many large requests. Try again.")),
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin + Send + 'static> Reader<B> {
    pub(crate) fn new(headers: &HeaderMap, body: B) -> Self {
        let awaits_continue = headers.contains_key(EXPECT);
        Self { body, awaits_continue, received: 0, started: Instant::now() }
    }

    pub(crate) async fn read(mut self, budget: &Budget) -> Result<HeldBody<'_>> {
        let held = self.collect(budget).await;
        if held.is_err() {
            self.discard();
        }
        held
    }

    /// Reads on while the refusal is sent. Closing a connection with data unread resets it, and a
    /// client that writes its whole body first would never see its error.
    pub(crate) fn discard(mut self) {
        tokio::spawn(async move {
            while !self.awaits_continue && self.received <= MAX_DISCARDED_BYTES {
                let Ok(Some(_)) = self.next().await else { return };
            }
        });
    }

    async fn collect<'a>(&mut self, budget: &'a Budget) -> Result<HeldBody<'a>> {
        let declared = match self.body.size_hint().exact().map(usize::try_from) {
            Some(Ok(length @ ..=MAX_BYTES)) => Some(length),
            Some(_) => return Err(too_large()),
            None => None,
        };
        let mut share = None;
        let mut bytes = Vec::new();
        while let Some(chunk) = self.next().await? {
            if self.received > MAX_BYTES {
                return Err(too_large());
            }
            // Not taken sooner, or headers alone could use the budget up.
            if self.received > SMALL_BYTES && share.is_none() {
                share = Some(budget.take(declared.unwrap_or(MAX_BYTES)).await?);
            }
            if Some(chunk.len()) == declared {
                return Ok(HeldBody { bytes: chunk, _share: share });
            }
            let allowed = if share.is_some() { MAX_BYTES } else { SMALL_BYTES };
            bytes.reserve(declared.unwrap_or(0).min(allowed).saturating_sub(bytes.len()));
            bytes.extend_from_slice(&chunk);
        }
        if let Some(share) = &mut share {
            drop(share.split(share.num_permits().saturating_sub(bytes.capacity())));
        }
        Ok(HeldBody { bytes: bytes.into(), _share: share })
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.body.is_end_stream() {
            return Ok(None);
        }
        self.awaits_continue = false;
        let earned = Duration::from_secs((self.received / SLOWEST_BYTES_PER_SECOND) as u64);
        match timeout_at(self.started + READ_TIMEOUT + earned, self.body.frame()).await {
            Ok(None) => Ok(None),
            Ok(Some(Ok(frame))) => {
                // Trailers count as an empty chunk.
                let chunk = frame.into_data().unwrap_or_default();
                self.received += chunk.len();
                Ok(Some(chunk))
            }
            Ok(Some(Err(_))) => Err(ErrorKind::MalformedInput.with("The request body broke off.")),
            Err(_) => Err(ErrorKind::RequestTimeout.with("The request body arrived too slowly.")),
        }
    }
}

fn too_large() -> Error {
    ErrorKind::RequestTooLarge.with(format!("A request can be at most {MAX_BYTES} bytes long."))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::pin::pin;

    use futures_util::{FutureExt, Stream, StreamExt, stream};
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    const LARGE: usize = SMALL_BYTES + 1;

    type Chunk = Result<Frame<Bytes>, Infallible>;

    fn sized(length: usize) -> Reader<Full<Bytes>> {
        Reader::new(&HeaderMap::new(), Full::from(vec![0; length]))
    }

    fn chunks<const N: usize>(lengths: [usize; N]) -> impl Stream<Item = Chunk> {
        stream::iter(lengths).map(|length| Ok(Frame::data(vec![0; length].into())))
    }

    fn chunked<S: Stream<Item = Chunk> + Send + Unpin + 'static>(
        chunks: S,
    ) -> Reader<StreamBody<S>> {
        Reader::new(&HeaderMap::new(), StreamBody::new(chunks))
    }

    fn length(body: Result<HeldBody<'_>>) -> Result<usize, ErrorKind> {
        body.map(|body| body.bytes.len()).map_err(|error| error.kind)
    }

    #[tokio::test]
    async fn a_body_may_be_eight_mib_whether_or_not_it_says_its_length() {
        let budget = Budget::default();
        for (extra, expected) in [(0, Ok(MAX_BYTES)), (1, Err(ErrorKind::RequestTooLarge))] {
            assert_eq!(length(sized(MAX_BYTES + extra).read(&budget).await), expected);
            let halves = chunks([MAX_BYTES / 2, MAX_BYTES / 2 + extra]);
            assert_eq!(length(chunked(halves).read(&budget).await), expected);
        }
        assert_eq!(budget.free_bytes.available_permits(), BUDGET_BYTES);
    }

    #[tokio::test]
    async fn a_large_request_waits_for_room_while_small_ones_go_on() {
        let budget = Budget { free_bytes: Semaphore::new(LARGE), patience: Duration::MAX };
        let first = sized(LARGE).read(&budget).await.unwrap();
        let mut second = pin!(sized(LARGE).read(&budget));
        assert!(second.as_mut().now_or_never().is_none());
        assert_eq!(length(sized(SMALL_BYTES).read(&budget).await), Ok(SMALL_BYTES));
        drop(first);
        assert_eq!(length(second.await), Ok(LARGE));
    }

    #[tokio::test]
    async fn a_request_that_finds_no_room_is_told_to_retry() {
        let budget = Budget { free_bytes: Semaphore::new(0), patience: Duration::ZERO };
        assert_eq!(length(sized(LARGE).read(&budget).await), Err(ErrorKind::ServiceUnavailable));
    }

    #[tokio::test]
    async fn a_body_that_stalls_times_out() {
        let mut reader = chunked(chunks([1]).chain(stream::pending()));
        reader.started -= READ_TIMEOUT;
        assert_eq!(length(reader.read(&Budget::default()).await), Err(ErrorKind::RequestTimeout));
    }
}
