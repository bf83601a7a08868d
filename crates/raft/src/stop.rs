//! How a node stops when it can no longer trust itself.

use std::fmt::Display;
use std::sync::OnceLock;

pub const RAISE_FILE_LIMIT: &str = "Raise the hard limit on open files, to 65536 or more, with \
    `ulimit -n`, systemd's LimitNOFILE or Docker's --ulimit nofile, and start this node again.";

pub(crate) const TAKE_OWNERSHIP: &str = "Give the whole data directory to the user that runs \
    ferryq, as with `chown -R`, or choose another --data-dir. Then start this node again.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Memory cannot be trusted, but the files can.
    Failed,
    /// The files cannot be trusted, and must never serve or vote again.
    Damaged,
}

type Handler = Box<dyn Fn(Stop) + Send + Sync>;

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// Says what a stop does, for the whole process. If `handler` returns, the process exits.
pub fn on_stop(handler: impl Fn(Stop) + Send + Sync + 'static) {
    HANDLER.get_or_init(|| Box::new(handler));
}

/// For a failed sync or a broken invariant.
pub fn fatal(what: &str, error: impl Display) -> ! {
    let error = error.to_string();
    tracing::error!(
        "stopping, because {what}: {error}\n  Nothing that was acknowledged is lost. {}",
        next_step(&error)
    );
    stop(Stop::Failed)
}

/// RocksDB gives the system's error only as text.
pub(crate) fn next_step(error: &str) -> &'static str {
    if error.contains("Too many open files") {
        RAISE_FILE_LIMIT
    } else if error.contains("Permission denied") {
        TAKE_OWNERSHIP
    } else if error.contains("No space left on device") {
        "Make room on that disk, and start this node again."
    } else {
        "Fix the cause and start this node again."
    }
}

pub fn damaged(cause: impl Display) -> ! {
    tracing::error!("this node's files are damaged or out of date: {cause}");
    stop(Stop::Damaged)
}

/// Ends the process at once. The usual way runs C++ destructors under RocksDB's live threads.
pub fn exit(status: i32) -> ! {
    signal_hook::low_level::exit(status)
}

pub(crate) fn stop(why: Stop) -> ! {
    HANDLER.get().inspect(|handler| handler(why));
    exit(1)
}

pub(crate) trait OrFatal<T> {
    fn or_fatal(self, what: &str) -> T;
}

impl<T, E: Display> OrFatal<T> for Result<T, E> {
    fn or_fatal(self, what: &str) -> T {
        self.unwrap_or_else(|error| fatal(what, error))
    }
}
