//! The settings as typed. Each is declared once, as a flag, a variable and a key of the file.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use ipnet::IpNet;

#[derive(clap::Args)]
#[command(
    after_help = "Every flag is also a key of the --config file, as in `data-dir = \"d1\"`. \
    A flag wins over a variable, and a variable over the file."
)]
pub(crate) struct Flags {
    /// A TOML file of settings
    #[arg(long, env = "FERRYQ_CONFIG", value_name = "FILE")]
    pub(super) config: Option<PathBuf>,

    /// Where this node keeps its data
    #[arg(long, env = "FERRYQ_DATA_DIR", value_name = "DIR", default_value = "./ferryq-data")]
    pub(super) data_dir: PathBuf,

    /// Where clients connect. Beyond loopback it needs an access key
    #[arg(long, env = "FERRYQ_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:9324")]
    pub(super) listen: SocketAddr,

    /// The base of queue URLs [default: the host that each request names]
    #[arg(long, env = "FERRYQ_PUBLIC_URL", value_name = "URL", value_parser = public_url)]
    pub(super) public_url: Option<String>,

    /// The region in queue ARNs
    #[arg(long, env = "FERRYQ_REGION", default_value = "us-east-1", value_parser = region)]
    pub(super) region: String,

    /// The root key's account, in queue URLs and ARNs. Fixed when the cluster is founded
    #[arg(long, env = "FERRYQ_ACCOUNT_ID", value_name = "DIGITS", default_value = "000000000000")]
    #[arg(value_parser = account_id)]
    pub(super) account_id: String,

    /// The root access key's id. With a key, every request must be signed
    #[arg(long, env = "FERRYQ_ACCESS_KEY_ID", value_name = "ID", help_heading = "Key")]
    pub(super) access_key_id: Option<String>,

    /// A file that holds the id
    #[arg(long, env = "FERRYQ_ACCESS_KEY_ID_FILE", value_name = "FILE", help_heading = "Key")]
    pub(super) access_key_id_file: Option<PathBuf>,

    /// The root access key's secret
    #[arg(long, env = "FERRYQ_SECRET_ACCESS_KEY", value_name = "SECRET", hide_env_values = true)]
    #[arg(help_heading = "Key")]
    pub(super) secret_access_key: Option<String>,

    /// A file that holds the secret
    #[arg(long, env = "FERRYQ_SECRET_ACCESS_KEY_FILE", value_name = "FILE", help_heading = "Key")]
    pub(super) secret_access_key_file: Option<PathBuf>,

    /// Serve HTTPS with this PEM certificate, followed by its chain. Reloaded when it changes
    #[arg(long, env = "FERRYQ_TLS_CERT_FILE", value_name = "FILE", help_heading = "HTTP")]
    pub(super) tls_cert_file: Option<PathBuf>,

    /// The certificate's PEM private key, without a passphrase
    #[arg(long, env = "FERRYQ_TLS_KEY_FILE", value_name = "FILE", help_heading = "HTTP")]
    pub(super) tls_key_file: Option<PathBuf>,

    /// The proxies whose X-Forwarded-For and X-Forwarded-Proto are believed
    #[arg(long, env = "FERRYQ_TRUSTED_PROXIES", value_name = "CIDR,...", value_delimiter = ',')]
    #[arg(value_parser = network, help_heading = "HTTP")]
    pub(super) trusted_proxies: Vec<IpNet>,

    /// The bearer token for /metrics, which is closed without one wherever a key is set
    #[arg(long, env = "FERRYQ_METRICS_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    #[arg(help_heading = "HTTP")]
    pub(super) metrics_token: Option<String>,

    /// A file that holds the token
    #[arg(long, env = "FERRYQ_METRICS_TOKEN_FILE", value_name = "FILE", help_heading = "HTTP")]
    pub(super) metrics_token_file: Option<PathBuf>,

    /// Every founder's peer address or, to join later, this node's and some running ones'. Without
    /// it this node is alone
    #[arg(long, env = "FERRYQ_PEERS", value_name = "HOST:PORT,...", value_delimiter = ',')]
    #[arg(value_parser = host_and_port, help_heading = "Cluster")]
    pub(super) peers: Vec<String>,

    /// Where peers connect
    #[arg(
        long,
        env = "FERRYQ_PEER_LISTEN",
        value_name = "IP:PORT",
        default_value = "127.0.0.1:9424"
    )]
    #[arg(help_heading = "Cluster")]
    pub(super) peer_listen: SocketAddr,

    /// Where peers reach this node [default: the one of --peers that leads here]
    #[arg(long, env = "FERRYQ_ADVERTISE", value_name = "HOST:PORT", value_parser = host_and_port)]
    #[arg(help_heading = "Cluster")]
    pub(super) advertise: Option<String>,

    /// The rack, room or data centre that fails as one. A partition's replicas go to different zones
    #[arg(long, env = "FERRYQ_ZONE", value_name = "NAME", value_parser = zone)]
    #[arg(help_heading = "Cluster")]
    pub(super) zone: Option<String>,

    /// What peers authenticate with, and stored keys are locked with. Of several, the first is used and all are accepted
    #[arg(long, env = "FERRYQ_CLUSTER_SECRET", value_name = "SECRET,...", hide_env_values = true)]
    #[arg(help_heading = "Cluster")]
    pub(super) cluster_secret: Option<String>,

    /// A file that holds the secret, or several on lines of their own
    #[arg(long, env = "FERRYQ_CLUSTER_SECRET_FILE", value_name = "FILE", help_heading = "Cluster")]
    pub(super) cluster_secret_file: Option<PathBuf>,

    /// How the log on standard error is written
    #[arg(long, env = "FERRYQ_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,

    /// Threads that serve requests [default: half the cores, as the disk's threads need the rest]
    #[arg(long, env = "FERRYQ_THREADS", value_name = "COUNT")]
    pub(super) threads: Option<NonZeroUsize>,

    /// How much log is written between checkpoints. Up to twice this is held in memory
    #[arg(long, env = "FERRYQ_CHECKPOINT_MIB", value_name = "MIB", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..), help_heading = "Storage")]
    pub(super) checkpoint_mib: u32,

    /// How much log is kept for a node that is behind, before it needs a snapshot instead
    #[arg(long, env = "FERRYQ_LOG_RETENTION_MIB", value_name = "MIB", default_value_t = 1024)]
    #[arg(help_heading = "Storage")]
    pub(super) log_retention_mib: u32,

    #[command(flatten)]
    pub(super) kms: crate::kms::KmsFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

type Parsed = Result<String, &'static str>;

fn account_id(text: &str) -> Parsed {
    ferryq_service::is_account_id(text).then(|| text.into()).ok_or("an account id has 12 digits")
}

pub(crate) fn region(text: &str) -> Parsed {
    let is_valid = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_valid && !text.is_empty()).then(|| text.into()).ok_or("expected a name such as eu-west-1")
}

/// Empty for none, which is what Kubernetes gives for a label that is not set.
fn zone(text: &str) -> Parsed {
    let is_valid = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let zone = (is_valid && text.len() <= 63).then(|| text.to_lowercase());
    zone.ok_or("expected up to 63 letters, digits, '-', '_' and '.'")
}

pub(crate) fn host_and_port(text: &str) -> Parsed {
    let address = text.trim().parse::<http::uri::Authority>().ok();
    let address =
        address.filter(|it| it.port().is_some() && !it.host().is_empty() && !text.contains('@'));
    address.map(|it| it.as_str().to_lowercase()).ok_or("expected HOST:PORT, such as 10.0.0.1:9424")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let one_address = |_| text.trim().parse().map(|it: IpAddr| it.to_canonical().into());
    let network = text.trim().parse().or_else(one_address);
    network.map_err(|_| "expected an address or a network, such as 10.0.0.0/8")
}

fn public_url(text: &str) -> Parsed {
    let url =
        text.parse::<http::Uri>().map_err(|_| "expected a URL such as https://sqs.example.com")?;
    match (url.scheme_str(), url.authority(), url.path_and_query().map(|it| it.as_str())) {
        (Some(scheme @ ("http" | "https")), Some(host), None | Some("/" | "")) => {
            Ok(format!("{scheme}://{host}"))
        }
        _ => Err(
            "expected http:// or https:// and a host, without a path, which clients cannot handle",
        ),
    }
}
