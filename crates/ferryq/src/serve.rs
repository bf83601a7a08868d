//! `ferryq serve`: wires the cluster, the service and the gateway together, and stops them.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ferryq_cluster::{Cluster, PeerConfig};
use ferryq_service::Service;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::config::Config;

// Together under the 5 s within which a node exits.
const HAND_OVER: Duration = Duration::from_secs(2);
const FINISH_REQUESTS: Duration = Duration::from_millis(1500);
const GIVE_BACK: Duration = Duration::from_secs(1);

const BACKLOG: u32 = 4096;

pub(crate) fn run(config: Config) -> anyhow::Result<()> {
    // Every long poll is a connection, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap_or_default();

    let runtime =
        Builder::new_multi_thread().worker_threads(config.threads).enable_all().build()?;
    let result = runtime.block_on(serve(config));
    // Its tasks end with the process. Waiting for them could mean waiting for a hung disk.
    std::mem::forget(runtime);
    result
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // First, as a second process on the directory most likely wants the same ports too.
    let storage = Cluster::open_storage(config.storage).await?;
    let listener = listen(config.listen, "--listen")?;
    let peers = match config.peers {
        None => None,
        Some(peers) => Some(PeerConfig {
            listener: listen(peers.listen, "--peer-listen")?,
            listen_address: peers.listen,
            addresses: peers.addresses,
            advertise: peers.advertise,
            secrets: peers.secrets,
        }),
    };
    tracing::info!("listening on http://{}", listener.local_addr()?);

    let (account_id, root_key) = (config.account_id, config.root_key);
    let (cluster, membership) =
        Cluster::start(ferryq_cluster::Config { storage, peers, account_id, root_key });
    // Clients must not use up the descriptors: a store that cannot open a file stops the node.
    let max_connections =
        getrlimit(Resource::Nofile).current.map_or(usize::MAX, |it| it as usize / 4 * 3);
    let service = Arc::new(Service::new(cluster.clone(), config.region));
    let (gateway, stop) = (
        ferryq_gateway::Config { public_url: config.public_url, max_connections },
        CancellationToken::new(),
    );
    let gateway = tokio::spawn(ferryq_gateway::serve(listener, service, gateway, stop.clone()));

    tokio::select! {
        error = tokio::spawn(membership) => return Err(error?.into()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    stop.cancel();
    cluster.hand_over(HAND_OVER).await;
    drop(timeout(FINISH_REQUESTS, gateway).await);
    cluster.finish(GIVE_BACK).await;
    Ok(())
}

fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind()
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}
