//! The settings of `ferryq serve`, checked so that nothing is open by accident.

mod check;
mod file;
mod flags;
mod queues;
mod topics;

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use ferryq_cluster::AccessKey;
use ferryq_gateway::Tls;
use ferryq_service::{Declared, DeclaredTopic};
use ipnet::IpNet;

pub(crate) use check::Command;
use file::File;
pub(crate) use flags::{Flags, LogFormat, host_and_port, region};

const SHORTEST_SECRET: usize = 16;

pub(crate) struct Config {
    pub(crate) data_dir: PathBuf,
    pub(crate) checkpoint_bytes: u64,
    pub(crate) log_retention_bytes: u64,
    pub(crate) threads: usize,
    pub(crate) listen: SocketAddr,
    pub(crate) public_url: Option<String>,
    pub(crate) tls: Option<Arc<Tls>>,
    pub(crate) trusted_proxies: Vec<IpNet>,
    pub(crate) metrics_token: Option<String>,
    pub(crate) region: String,
    pub(crate) kms: crate::kms::KmsFlags,
    pub(crate) account_id: String,
    pub(crate) root_key: Option<AccessKey>,
    pub(crate) secrets: Vec<String>,
    pub(crate) zone: String,
    pub(crate) queues: Vec<Declared>,
    pub(crate) topics: Vec<DeclaredTopic>,
    pub(crate) log_format: LogFormat,
    /// `None` for a lone node, which opens no peer port.
    pub(crate) peers: Option<Peers>,
}

pub(crate) struct Peers {
    pub(crate) listen: SocketAddr,
    pub(crate) addresses: Vec<String>,
    pub(crate) advertise: Option<String>,
}

impl Config {
    /// `flags` were parsed from `arguments`.
    pub(crate) fn resolve(
        flags: Flags,
        arguments: impl Iterator<Item = std::ffi::OsString>,
    ) -> anyhow::Result<Self> {
        match flags.config.as_deref().map(File::read).transpose()? {
            Some(file) => Self::of(file.flags(arguments)?, Some(&file)),
            None => Self::of(flags, None),
        }
    }

    fn of(flags: Flags, file: Option<&File>) -> anyhow::Result<Self> {
        let about = |settings: &'static [&str]| {
            move |error: anyhow::Error| match file.and_then(|it| it.place_of_setting(settings)) {
                Some(place) => error.context(place),
                None => error,
            }
        };
        let root_key = root_key(&flags).map_err(about(&["secret-access-key", "access-key-id"]))?;
        if root_key.is_none() && !flags.listen.ip().is_loopback() {
            return Err(about(&["listen"])(anyhow!(
                "refusing to listen on {} without an access key, as anyone could read and delete \
                 messages\n  Make one with `ferryq keygen`, and set FERRYQ_ACCESS_KEY_ID and \
                 FERRYQ_SECRET_ACCESS_KEY.",
                flags.listen
            )));
        }
        let secrets = secrets(&flags.cluster_secret, &flags.cluster_secret_file)
            .map_err(about(&["cluster-secret"]))?;
        let queues = file.map(queues::declared_in).transpose()?.unwrap_or_default();
        Ok(Self {
            peers: peers(&flags, root_key.is_some(), !secrets.is_empty())
                .map_err(about(&["peers", "advertise"]))?,
            secrets,
            tls: tls(&flags).map_err(about(&["tls-cert", "tls-key"]))?,
            metrics_token: metrics_token(&flags).map_err(about(&["metrics-token"]))?,
            topics: file
                .map(|it| topics::declared_in(it, &queues))
                .transpose()?
                .unwrap_or_default(),
            queues: queues.into_values().collect(),
            zone: flags.zone.unwrap_or_default(),
            log_format: flags.log_format,
            trusted_proxies: flags.trusted_proxies,
            data_dir: flags.data_dir,
            checkpoint_bytes: u64::from(flags.checkpoint_mib) << 20,
            log_retention_bytes: u64::from(flags.log_retention_mib) << 20,
            threads: match flags.threads {
                Some(threads) => threads.get(),
                None => std::thread::available_parallelism()?.get().div_ceil(2),
            },
            listen: flags.listen,
            public_url: flags.public_url,
            region: flags.region,
            kms: flags.kms,
            account_id: flags.account_id,
            root_key,
        })
    }
}

fn tls(flags: &Flags) -> anyhow::Result<Option<Arc<Tls>>> {
    match (flags.tls_cert_file.clone(), flags.tls_key_file.clone()) {
        (None, None) => Ok(None),
        (Some(chain), Some(key)) => {
            Ok(Some(Tls::load(chain, key).context("cannot serve HTTPS")?.into()))
        }
        _ => bail!("set both --tls-cert-file and --tls-key-file, or neither"),
    }
}

fn metrics_token(flags: &Flags) -> anyhow::Result<Option<String>> {
    let token =
        value_or_file("FERRYQ_METRICS_TOKEN", &flags.metrics_token, &flags.metrics_token_file)?;
    let is_fit =
        |it: &String| it.len() >= SHORTEST_SECRET && it.bytes().all(|byte| byte.is_ascii_graphic());
    ensure!(
        token.iter().all(is_fit),
        "FERRYQ_METRICS_TOKEN needs at least {SHORTEST_SECRET} characters, all of them ASCII and \
         none a space\n  Make one with `openssl rand -hex 16`."
    );
    Ok(token)
}

fn root_key(flags: &Flags) -> anyhow::Result<Option<AccessKey>> {
    let id =
        value_or_file("FERRYQ_ACCESS_KEY_ID", &flags.access_key_id, &flags.access_key_id_file)?;
    let (secret, secret_file) = (&flags.secret_access_key, &flags.secret_access_key_file);
    match (id, value_or_file("FERRYQ_SECRET_ACCESS_KEY", secret, secret_file)?) {
        (None, None) => Ok(None),
        (Some(id), Some(secret)) => {
            ensure!(
                id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)),
                "FERRYQ_ACCESS_KEY_ID may hold only letters, digits, '-', '_' and '.'"
            );
            let is_local = flags.listen.ip().is_loopback() && flags.trusted_proxies.is_empty();
            ensure!(
                is_local || secret.chars().count() >= SHORTEST_SECRET,
                "FERRYQ_SECRET_ACCESS_KEY needs at least {SHORTEST_SECRET} characters beyond \
                 loopback or behind a proxy, or it could be guessed\n  Take a new id and secret \
                 from `ferryq keygen`."
            );
            Ok(Some(AccessKey { id, secret }))
        }
        _ => bail!("set both FERRYQ_ACCESS_KEY_ID and FERRYQ_SECRET_ACCESS_KEY, or neither"),
    }
}

pub(crate) fn secrets(
    value: &Option<String>,
    file: &Option<PathBuf>,
) -> anyhow::Result<Vec<String>> {
    let secrets = value_or_file("FERRYQ_CLUSTER_SECRET", value, file)?;
    let secrets = secrets.iter().flat_map(|list| list.split([',', '\n']));
    let secrets: Vec<_> = secrets.map(|secret| secret.trim().to_owned()).collect();
    ensure!(
        secrets.iter().all(|secret| secret.chars().count() >= SHORTEST_SECRET),
        "FERRYQ_CLUSTER_SECRET is too short: each secret needs at least {SHORTEST_SECRET} \
         characters\n  Make one with `ferryq keygen`."
    );
    Ok(secrets)
}

fn peers(flags: &Flags, has_key: bool, has_secret: bool) -> anyhow::Result<Option<Peers>> {
    let mut addresses = flags.peers.clone();
    addresses.sort();
    addresses.dedup();
    if addresses.is_empty() {
        ensure!(flags.advertise.is_none(), "--advertise needs --peers, or the node would be alone");
        return Ok(None);
    }
    ensure!(
        flags.listen != flags.peer_listen || flags.listen.port() == 0,
        "--listen and --peer-listen need different ports"
    );
    ensure!(
        has_secret
            || (!has_key
                && flags.peer_listen.ip().is_loopback()
                && addresses.iter().all(|it| is_loopback(it))),
        "peers need a cluster secret, unless all are on loopback and no access key is set\n  Make \
         one with `ferryq keygen`, and set FERRYQ_CLUSTER_SECRET to it on every node."
    );
    Ok(Some(Peers { listen: flags.peer_listen, addresses, advertise: flags.advertise.clone() }))
}

fn is_loopback(address: &str) -> bool {
    address.to_socket_addrs().is_ok_and(|mut found| found.all(|it| it.ip().is_loopback()))
}

/// An empty value is an error, not "unset": it is usually a variable that failed to expand.
fn value_or_file(
    name: &str,
    value: &Option<String>,
    file: &Option<PathBuf>,
) -> anyhow::Result<Option<String>> {
    let value = match (value, file) {
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => bail!("set {name} or {name}_FILE, not both"),
        (Some(value), None) => value.clone(),
        (None, Some(path)) => read_text(path)?,
    };
    ensure!(!value.trim().is_empty(), "{name} is set, but empty");
    Ok(Some(value.trim().to_owned()))
}

/// Without the byte order mark that Windows editors write.
fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidData => {
            anyhow!("{} is not UTF-8; save it as such", path.display())
        }
        _ => anyhow!("cannot read {}: {error}", path.display()),
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
