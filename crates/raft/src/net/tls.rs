//! Mutual TLS from the cluster secret. Every node derives the same authority and certificate from
//! it, so there is nothing to issue, and they never expire.

use std::num::NonZeroU32;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ring::pbkdf2;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

const PEER_NAME: &str = "peer.ferryq.invalid";
/// Anyone who connects sees the public key, so each guess at the secret must cost something.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
/// What stands before the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410).
const ED25519_PKCS8: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(super) struct Tls {
    pub(super) server: ServerTlsConfig,
    pub(super) client: ClientTlsConfig,
}

impl Tls {
    pub(super) fn derive(secrets: &[String]) -> Option<Self> {
        let derived =
            secrets.iter().map(|it| certificates(it).expect("any seed makes a valid key"));
        let (authorities, identities): (String, Vec<_>) = derived.unzip();
        let identity = identities.into_iter().next()?;
        let trusted = Certificate::from_pem(authorities);
        let server = ServerTlsConfig::new().identity(identity.clone());
        let client = ClientTlsConfig::new().identity(identity).domain_name(PEER_NAME);
        Some(Self {
            server: server.client_ca_root(trusted.clone()),
            client: client.ca_certificate(trusted),
        })
    }
}

/// The authority in PEM, and the identity that it vouches for.
fn certificates(secret: &str) -> Result<(String, Identity), rcgen::Error> {
    let mut seeds = [0; 64];
    let salt = b"ferryq peer certificates 1";
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, salt, secret.as_bytes(), &mut seeds);
    let key = |seed: &[u8]| KeyPair::try_from([ED25519_PKCS8, seed].concat());
    let (authority_key, peer_key) = (key(&seeds[..32])?, key(&seeds[32..])?);

    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "ferryq cluster");
    let authority = CertifiedIssuer::self_signed(authority, authority_key)?;
    let peer = CertificateParams::new([PEER_NAME.to_owned()])?.signed_by(&peer_key, &authority)?;
    Ok((authority.pem(), Identity::from_pem(peer.pem(), peer_key.serialize_pem())))
}
