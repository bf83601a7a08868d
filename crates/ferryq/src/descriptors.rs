//! Shares the process's file descriptors between clients and the node's own files.

use anyhow::ensure;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A quarter of it is just enough for empty stores and a few peers.
const LOWEST_LIMIT: u64 = 256;

/// Raises the limit as far as it goes, and says how many connections clients may have.
pub(crate) fn claim_for_clients() -> anyhow::Result<usize> {
    // Every long poll is a connection, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap_or_default();

    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    ensure!(
        limit >= LOWEST_LIMIT,
        "this process may open only {limit} files, and a node needs at least {LOWEST_LIMIT}\n  {}",
        ferryq_raft::RAISE_FILE_LIMIT
    );
    // Clients must not use them up: a store that cannot open a file stops the node.
    Ok((limit / 4 * 3) as usize)
}
