//! Signs requests in the AWS JSON protocols, for ferryq's own clients.

use jiff::Timestamp;
use ring::{digest, hmac};

use crate::canonical::{sha256_hex, to_hex};
use crate::signature::{ALGORITHM, format_date};
use crate::signing_key::signing_key;

#[derive(Clone)]
pub struct Credentials {
    pub key_id: String,
    pub secret: String,
    /// Of temporary credentials. It must be sent as `X-Amz-Security-Token`.
    pub session_token: Option<String>,
}

/// What all the requests of one client have in common.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub host: &'a str,
    pub region: &'a str,
    pub service: &'a str,
    pub content_type: &'a str,
}

impl<'a> Destination<'a> {
    pub const fn sqs(host: &'a str) -> Self {
        let content_type = "application/x-amz-json-1.0";
        Self { host, region: "us-east-1", service: "sqs", content_type }
    }
}

/// Signs JSON posts to one host within one second. All that does not depend on the request is done once.
pub struct Signer {
    second: i64,
    date: String,
    signed_headers: &'static str,
    canonical_start: digest::Context,
    string_to_sign_start: hmac::Context,
    authorization_start: String,
}

impl Signer {
    pub fn new(credentials: &Credentials, to: Destination<'_>, now: Timestamp) -> Self {
        let Destination { host, region, service, content_type } = to;
        let date = format_date(now.as_second());
        let scope = format!("{}/{region}/{service}/aws4_request", &date[..8]);
        let key = signing_key(&credentials.secret, &scope);
        let (token, signed_headers) = match &credentials.session_token {
            None => (String::new(), "content-type;host;x-amz-date;x-amz-target"),
            Some(token) => (
                format!("x-amz-security-token:{token}\n"),
                "content-type;host;x-amz-date;x-amz-security-token;x-amz-target",
            ),
        };

        let mut canonical_start = digest::Context::new(&digest::SHA256);
        let headers = format!(
            "content-type:{content_type}\nhost:{host}\nx-amz-date:{date}\n{token}x-amz-target:"
        );
        canonical_start.update(format!("POST\n/\n\n{headers}").as_bytes());
        let mut string_to_sign_start = hmac::Context::with_key(&key);
        string_to_sign_start.update(format!("{ALGORITHM}\n{date}\n{scope}\n").as_bytes());
        let authorization_start = format!(
            "{ALGORITHM} Credential={}/{scope}, SignedHeaders={signed_headers}, Signature=",
            credentials.key_id
        );
        Self {
            second: now.as_second(),
            date,
            signed_headers,
            canonical_start,
            string_to_sign_start,
            authorization_start,
        }
    }

    pub fn is_current(&self, now: Timestamp) -> bool {
        self.second == now.as_second()
    }

    /// The value of `X-Amz-Date`.
    pub fn date(&self) -> &str {
        &self.date
    }

    pub fn authorization(&self, target: &str, body: &[u8]) -> String {
        let body_hash = sha256_hex(body);
        let mut canonical = self.canonical_start.clone();
        for part in [target.as_bytes(), b"\n\n", self.signed_headers.as_bytes(), b"\n", &body_hash]
        {
            canonical.update(part);
        }
        let mut string_to_sign = self.string_to_sign_start.clone();
        string_to_sign.update(&to_hex(canonical.finish()));
        let signature = to_hex(string_to_sign.sign());
        [&self.authorization_start, str::from_utf8(&signature).expect("hex is ASCII")].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_as_botocore_does() {
        let credentials =
            Credentials { key_id: "test".into(), secret: "secret".into(), session_token: None };
        let signer = Signer::new(
            &credentials,
            Destination::sqs("localhost:9324"),
            "2026-01-01T00:00:00Z".parse().unwrap(),
        );
        assert_eq!(signer.date(), "20260101T000000Z");
        assert_eq!(
            signer.authorization("AmazonSQS.ListQueues", b"{}"),
            "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/sqs/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date;x-amz-target, \
             Signature=a4381334cb748eb861f9e9b579eec49a7496a7bfe64de746831e5134b5e1a102"
        );
    }
}
