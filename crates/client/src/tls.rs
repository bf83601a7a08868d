//! Which servers are believed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

/// The certificate authorities for an HTTPS endpoint.
pub enum Trust {
    System,
    /// A PEM file, in place of the system's, as in the AWS CLI.
    Bundle(PathBuf),
    SystemAnd(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("cannot read certificates from {path}, which AWS_CA_BUNDLE names: {cause}")]
    Bundle { path: PathBuf, cause: String },
    #[error(
        "this system has no root certificates\n  Install them, or name a PEM file in AWS_CA_BUNDLE."
    )]
    NoSystemRoots,
}

impl Trust {
    pub fn from_environment() -> Self {
        let path = std::env::var_os("AWS_CA_BUNDLE").filter(|it| !it.is_empty());
        path.map_or(Self::System, |path| Self::Bundle(path.into()))
    }

    /// For a second server, since the bundle may hold only the cluster's own authority.
    pub fn with_system(self) -> Self {
        if let Self::Bundle(path) = self { Self::SystemAnd(path) } else { self }
    }

    fn roots(&self) -> Result<RootCertStore, TrustError> {
        let mut roots = match self {
            Self::System => RootCertStore::empty(),
            Self::Bundle(path) | Self::SystemAnd(path) => read_bundle(path)?,
        };
        if matches!(self, Self::System | Self::SystemAnd(_)) {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if roots.is_empty() { Err(TrustError::NoSystemRoots) } else { Ok(roots) }
    }
}

fn read_bundle(path: &Path) -> Result<RootCertStore, TrustError> {
    let unreadable = |cause| TrustError::Bundle { path: path.into(), cause };
    let bytes = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).map_while(Result::ok));
    if roots.is_empty() { Err(unreadable("it holds none in PEM".into())) } else { Ok(roots) }
}

pub(crate) struct Tls(TlsConnector);

impl Tls {
    #[allow(deprecated, reason = "ring has no post-quantum exchange, but peers use it too")]
    pub(crate) fn new(trust: &Trust) -> Result<Self, TrustError> {
        let config =
            ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .expect("ring supports the default versions")
                .with_root_certificates(trust.roots()?)
                .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }

    pub(crate) async fn secure(
        &self,
        host: &str,
        stream: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        self.0.connect(name, stream).await
    }
}
