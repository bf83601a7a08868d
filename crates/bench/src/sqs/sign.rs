//! Signature Version 4 for the one kind of request that the generator makes.

use jiff::Timestamp;
use ring::{digest, hmac};

pub const CONTENT_TYPE: &str = "application/x-amz-json-1.0";
const REGION: &str = "us-east-1";
const SIGNED_HEADERS: &str = "content-type;host;x-amz-date;x-amz-target";

#[derive(Clone)]
pub struct Credentials {
    pub key_id: String,
    pub secret: String,
}

/// Signs JSON posts to one host within one second. All that does not depend on the request is done once.
pub struct Signer {
    second: i64,
    date: String,
    canonical_start: digest::Context,
    string_to_sign_start: hmac::Context,
    authorization_start: String,
}

impl Signer {
    pub fn new(credentials: &Credentials, host: &str, now: Timestamp) -> Self {
        let date = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/{REGION}/sqs/aws4_request", &date[..8]);
        let new_key = |bytes: &[u8]| hmac::Key::new(hmac::HMAC_SHA256, bytes);
        let root_key = new_key(format!("AWS4{}", credentials.secret).as_bytes());
        let key = scope
            .split('/')
            .fold(root_key, |key, part| new_key(hmac::sign(&key, part.as_bytes()).as_ref()));

        let mut canonical_start = digest::Context::new(&digest::SHA256);
        let headers =
            format!("content-type:{CONTENT_TYPE}\nhost:{host}\nx-amz-date:{date}\nx-amz-target:");
        canonical_start.update(format!("POST\n/\n\n{headers}").as_bytes());
        let mut string_to_sign_start = hmac::Context::with_key(&key);
        string_to_sign_start.update(format!("AWS4-HMAC-SHA256\n{date}\n{scope}\n").as_bytes());
        let authorization_start = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={SIGNED_HEADERS}, Signature=",
            credentials.key_id
        );
        Self {
            second: now.as_second(),
            date,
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
        let body_hash = to_hex(digest::digest(&digest::SHA256, body));
        let mut canonical = self.canonical_start.clone();
        for part in [target.as_bytes(), b"\n\n", SIGNED_HEADERS.as_bytes(), b"\n", &body_hash] {
            canonical.update(part);
        }
        let mut string_to_sign = self.string_to_sign_start.clone();
        string_to_sign.update(&to_hex(canonical.finish()));
        let signature = to_hex(string_to_sign.sign());
        [&self.authorization_start, str::from_utf8(&signature).expect("hex is ASCII")].concat()
    }
}

fn to_hex(hash: impl AsRef<[u8]>) -> [u8; 64] {
    let mut digits = [0; 64];
    hex::encode_to_slice(hash, &mut digits).expect("SHA-256 has 32 bytes");
    digits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_as_botocore_does() {
        let credentials = Credentials { key_id: "test".into(), secret: "secret".into() };
        let signer =
            Signer::new(&credentials, "localhost:9324", "2026-01-01T00:00:00Z".parse().unwrap());
        assert_eq!(signer.date(), "20260101T000000Z");
        assert_eq!(
            signer.authorization("AmazonSQS.ListQueues", b"{}"),
            "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/sqs/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date;x-amz-target, \
             Signature=a4381334cb748eb861f9e9b579eec49a7496a7bfe64de746831e5134b5e1a102"
        );
    }
}
