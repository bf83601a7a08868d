//! Posts events to a URL.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use ferryq_client::{Http, Trust};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde_json::Value;

use super::event::MAX_EVENT_BYTES;
use super::function::error_in;

pub(super) struct Webhook {
    http: Http,
    path: PathAndQuery,
    headers: HeaderMap,
}

impl Webhook {
    pub(super) fn new(
        url: &Uri,
        headers: &[(String, String)],
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let origin = format!(
            "{}://{}",
            url.scheme_str().unwrap_or_default(),
            url.authority().map_or("", |it| it.as_str())
        );
        let endpoint = origin
            .parse()
            .map_err(|_| anyhow!("--url needs http:// or https:// and a host, and no user"))?;
        let header = |(name, value): &(String, String)| {
            name.parse::<HeaderName>().ok().zip(value.parse::<HeaderValue>().ok())
        };
        Ok(Self {
            http: Http::new(
                endpoint,
                &Trust::from_environment().with_system(),
                timeout,
                MAX_EVENT_BYTES,
            )?,
            path: url.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")),
            headers: headers
                .iter()
                .map(header)
                .collect::<Option<_>>()
                .context("a --header is not valid in HTTP")?,
        })
    }

    pub(super) async fn post(&self, event: Bytes) -> anyhow::Result<Bytes> {
        let (head, body) =
            self.http.post_json(self.path.clone(), self.headers.clone(), event).await?.into_parts();
        ensure!(head.status.is_success(), "status {}: {}", head.status, error_in(&body));
        // Lambda's Invoke, and its emulators, report a function's error with the status 200.
        let is_error = head.headers.contains_key("x-amz-function-error")
            || serde_json::from_slice::<Value>(&body)
                .is_ok_and(|it| it["errorMessage"].is_string() && it["errorType"].is_string());
        ensure!(!is_error, "{}", error_in(&body));
        Ok(body)
    }
}
