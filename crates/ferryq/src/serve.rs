//! `ferryq serve`: gives a node its disk, its ports and its signals.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, bail};
use ferryq::{Ending, Node};
use ferryq_cluster::PeerConfig;
use ferryq_raft::{Directory, Host, HostConfig, OpenError, damaged};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;

use crate::config::Config;
use crate::restart::Restart;
use crate::signals::StopSignals;
use crate::{damage, descriptors};

const BACKLOG: u32 = 4096;

pub(crate) fn run(config: Config) -> anyhow::Result<()> {
    let max_connections = descriptors::claim_for_clients()?;
    let runtime =
        Builder::new_multi_thread().worker_threads(config.threads).enable_all().build()?;
    let restart = Restart::prepare();
    let ending = runtime.block_on(serve(config, max_connections));
    // Its tasks end with the process. Waiting for them could mean waiting for a hung disk.
    std::mem::forget(runtime);
    match ending? {
        Ending::Stopped | Ending::Removed => Ok(()),
        Ending::Restart => bail!("the restart failed: {}\n  Start this node again.", restart.now()),
    }
}

async fn serve(config: Config, max_connections: usize) -> anyhow::Result<Ending> {
    let mut stop = StopSignals::catch()?;
    let kms = config.kms.client(&config.region)?;
    // First, as a second process on the directory most likely wants the same ports too.
    let dir = Arc::new(Directory::lock(&config.data_dir)?);
    damage::prepare_for(dir.clone(), config.peers.is_some());
    let Config { checkpoint_bytes, log_retention_bytes, .. } = config;
    let host = match Host::open(HostConfig { dir, checkpoint_bytes, log_retention_bytes }).await {
        Err(OpenError::Damaged(cause)) => damaged(cause),
        opened => opened?,
    };
    let listener = listen(config.listen, "--listen")?;
    let peers = match config.peers {
        None => None,
        Some(peers) => Some(PeerConfig {
            transport: Box::new(listen(peers.listen, "--peer-listen")?),
            listen_address: peers.listen,
            addresses: peers.addresses,
            advertise: peers.advertise,
        }),
    };
    let scheme = if config.tls.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{}", listener.local_addr()?);
    if config.tls.is_none() && !config.listen.ip().to_canonical().is_loopback() {
        tracing::warn!(
            "serving plain HTTP beyond loopback, so the network can read messages and replay \
             requests; set --tls-cert-file and --tls-key-file, or put a TLS proxy in front"
        );
    }

    let (account_id, root_key) = (config.account_id, config.root_key);
    let node = Node {
        cluster: ferryq_cluster::Config {
            host,
            peers,
            account_id,
            zone: config.zone,
            root_key,
            secrets: config.secrets,
        },
        region: config.region,
        kms,
        gateway: ferryq_gateway::Config {
            public_url: config.public_url,
            max_connections,
            tls: config.tls,
            trusted_proxies: config.trusted_proxies,
            metrics_token: config.metrics_token,
        },
        queues: config.queues,
        topics: config.topics,
        listener,
    };
    Ok(node.run(stop.next()).await?)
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
