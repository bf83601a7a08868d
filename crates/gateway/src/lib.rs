//! The AWS APIs over HTTP: the JSON and Query protocols, as two codecs over one set of actions.
//!
//! A request is read within a memory budget, authenticated, decoded, passed to the service and
//! answered, all in its connection's task, so a client that disconnects takes its request along.

mod body;
mod budget;
mod forwarded;
mod handler;
mod keyless;
mod listener;
mod metered;
mod metrics;
mod places;
mod request;
mod response;
mod server;
mod strangers;
mod tls;
mod visitors;

use std::sync::Arc;

use ipnet::IpNet;

pub use listener::{Accepted, Listener};
pub use server::serve;
pub use tls::{Tls, TlsError};

#[derive(Clone, Default)]
pub struct Config {
    /// What queue URLs start with, as `scheme://host[:port]`. By default, each request's own host.
    pub public_url: Option<String>,
    /// A further client takes the place of one that has made no verified request, or else waits.
    pub max_connections: usize,
    /// With it, plain HTTP gets only the health checks.
    pub tls: Option<Arc<Tls>>,
    /// The peers whose `X-Forwarded-For` and `X-Forwarded-Proto` are believed.
    pub trusted_proxies: Vec<IpNet>,
    pub metrics_token: Option<String>,
}
