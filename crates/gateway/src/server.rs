//! Accepts connections, and closes them.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ferryq_service::Service;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::budget::Budget;
use crate::handler::{Connection, Gateway};
use crate::metered::Metered;
use crate::metrics::RequestMeters;
use crate::places::Places;
use crate::strangers::{Standing, Strangers};
use crate::{Accepted, Config, Listener};

/// How long a connection may take to bring its next request's headers. SDKs keep idle connections
/// for up to 90 s, and one closed sooner could be closed just as it is used.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(125);
/// For a new connection's handshake and its first request's headers together.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// Room for a presigned URL of the greatest length that hyper takes, 64 KiB.
const MAX_HEAD_BYTES: usize = 80 << 10;
/// Bounds what a connection holds outside the budget for bodies.
const MAX_BUFFER_BYTES: usize = 128 << 10;
const ACCEPT_RETRY_PAUSE: Duration = Duration::from_millis(50);
/// Few, or a flood would fill the run queue, and every step of a good request would wait behind it.
const ACCEPTS_PER_TURN: u64 = 8;
/// TLS alone would ask the kernel for 4 KiB at a time.
const TLS_READ_BYTES: usize = 16 << 10;
/// The first byte of a TLS handshake, and of no HTTP method.
const TLS_HANDSHAKE: u8 = 22;

/// Serves until `stop` is cancelled. It then closes idle connections, and returns once the requests
/// in progress have finished.
pub async fn serve<L: Listener>(
    listener: L,
    service: Arc<Service>,
    config: Config,
    stop: CancellationToken,
) {
    let mut places = Places::new(config.max_connections);
    let meters = RequestMeters::new().expect("the meters have valid names");
    let gateway = Arc::new(Gateway { service, config, budget: Budget::default(), meters });
    if let Some(tls) = gateway.config.tls.clone() {
        tokio::spawn(
            stop.clone().run_until_cancelled_owned(async move { tls.follow_files().await }),
        );
    }
    let strangers = Arc::<Strangers>::default();
    let connections = GracefulShutdown::new();
    let mut next = async || (accept(&listener).await, places.take(&strangers).await);
    let mut accepts = 0;
    while let Some((accepted, place)) = stop.run_until_cancelled(next()).await {
        let standing = Arc::new(strangers.admit());
        let (shutdown, stop) = (connections.watcher(), stop.clone());
        let served = serve_connection(gateway.clone(), accepted, standing.clone(), shutdown, stop);
        let task = tokio::spawn(async move {
            if let Err(error) = served.await {
                tracing::debug!(%error, "a client connection failed");
            }
            drop(place);
        });
        standing.served_by(task.abort_handle());
        accepts += 1;
        if accepts % ACCEPTS_PER_TURN == 0 {
            tokio::task::yield_now().await;
        }
    }
    drop(listener);
    connections.shutdown().await;
}

/// Outlasts errors, since running out of file descriptors passes once connections close.
async fn accept<L: Listener>(listener: &L) -> Accepted<L::Socket> {
    let mut has_warned = false;
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%error, "cannot accept connections for now; check `ulimit -n`");
                }
                sleep(ACCEPT_RETRY_PAUSE).await;
            }
        }
    }
}

async fn serve_connection<S: AsyncRead + AsyncWrite + Send + Unpin + 'static>(
    gateway: Arc<Gateway>,
    Accepted { socket, local, peer }: Accepted<S>,
    standing: Arc<Standing>,
    shutdown: Watcher,
    stop: CancellationToken,
) -> io::Result<()> {
    let deadline = Instant::now() + OPENING_TIMEOUT;
    let peeked = timeout_at(deadline, Metered::peek(socket, standing.clone()));
    let Some(peeked) = stop.run_until_cancelled(peeked).await else { return Ok(()) };
    let (socket, first_byte) = peeked??;

    let tls = gateway.config.tls.as_ref().filter(|_| first_byte == TLS_HANDSHAKE);
    let acceptor = tls.map(|tls| tls.acceptor());
    let (is_tls, has_asked) = (acceptor.is_some(), false.into());
    let connection = Connection { gateway, local, peer, is_tls, standing, has_asked };
    // Boxed, so that a connection that says nothing costs next to nothing.
    let Some(acceptor) = acceptor else {
        return Box::pin(serve_http(connection, socket, deadline, shutdown)).await;
    };
    Box::pin(async move {
        let socket = BufReader::with_capacity(TLS_READ_BYTES, socket);
        let handshake = timeout_at(deadline, acceptor.accept(socket));
        let Some(socket) = stop.run_until_cancelled(handshake).await else { return Ok(()) };
        serve_http(connection, Box::new(socket??), deadline, shutdown).await
    })
    .await
}

/// The first request's headers must be in by `deadline`.
async fn serve_http(
    connection: Connection,
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    deadline: Instant,
    shutdown: Watcher,
) -> io::Result<()> {
    let connection = Arc::new(connection);
    let answering = connection.clone();
    let answer = move |request| {
        let connection = answering.clone();
        async move { Ok::<_, Infallible>(connection.answer(request).await) }
    };
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MAX_BUFFER_BYTES)
        // The end of a client's stream must drop its request: that withdraws a long poll.
        .half_close(false)
        .serve_connection(TokioIo::new(socket), service_fn(answer));
    let mut served = pin!(shutdown.watch(served));
    let ended = match timeout_at(deadline, &mut served).await {
        Err(_) if connection.has_asked.load(Relaxed) => served.await,
        ended => ended?,
    };
    ended.map_err(io::Error::other)
}
