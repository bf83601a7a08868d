//! One signed request and its answer.

use std::time::Duration;

use bytes::Bytes;
use ferryq_auth::{Credentials, Destination, Signer};
use http::uri::PathAndQuery;
use http::{Request, Response, header};
use http_body_util::Full;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Endpoint, Error, Http, Refusal, Trust, TrustError};

/// How a service is spoken to, and what its answers may cost.
#[derive(Clone, Copy)]
pub struct Api {
    pub signing_name: &'static str,
    /// What comes before the action in `X-Amz-Target`.
    pub target_prefix: &'static str,
    pub content_type: &'static str,
    /// For a whole call, from resolving the host to the last byte.
    pub timeout: Duration,
    pub longest_answer_bytes: usize,
}

/// Use it within one runtime, which its connections run on.
pub struct Client {
    api: Api,
    http: Http,
    region: String,
}

impl Client {
    pub fn new(
        api: Api,
        endpoint: Endpoint,
        region: &str,
        trust: &Trust,
    ) -> Result<Self, TrustError> {
        let http = Http::new(endpoint, trust, api.timeout, api.longest_answer_bytes)?;
        Ok(Self { api, http, region: region.into() })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.http.endpoint
    }

    /// Without credentials the request is unsigned.
    pub async fn call<Output: DeserializeOwned>(
        &self,
        action: &str,
        input: &impl Serialize,
        credentials: Option<&Credentials>,
    ) -> Result<Output, Error> {
        let answer = self.call_raw(action, input, credentials).await?;
        let unexpected = Error::Unexpected(answer.status());
        if !answer.status().is_success() {
            return Err(Refusal::read(&answer).map_or(unexpected, Error::Refused));
        }
        let body = if answer.body().is_empty() { &b"{}"[..] } else { answer.body() };
        // Not the parser's own report, which quotes values, and so perhaps a key.
        serde_json::from_slice(body).map_err(|_| unexpected)
    }

    /// Gives the answer whatever its status.
    pub async fn call_raw(
        &self,
        action: &str,
        input: &impl Serialize,
        credentials: Option<&Credentials>,
    ) -> Result<Response<Bytes>, Error> {
        self.http.send_in_time(self.request(action, input, credentials)?).await
    }

    fn request(
        &self,
        action: &str,
        input: &impl Serialize,
        credentials: Option<&Credentials>,
    ) -> Result<Request<Full<Bytes>>, Error> {
        let Api { signing_name: service, target_prefix, content_type, .. } = self.api;
        let host = self.endpoint().authority();
        let target = format!("{target_prefix}.{action}");
        let body = serde_json::to_vec(input).expect("an input is JSON");
        let mut request = self
            .http
            .post_to(PathAndQuery::from_static("/"), content_type)
            .header("x-amz-target", &target);
        if let Some(credentials) = credentials {
            let destination = Destination { host, region: &self.region, service, content_type };
            let signer = Signer::new(credentials, destination, jiff::Timestamp::now());
            request = request
                .header("x-amz-date", signer.date())
                .header(header::AUTHORIZATION, signer.authorization(&target, &body));
            if let Some(token) = &credentials.session_token {
                request = request.header("x-amz-security-token", token);
            }
        }
        request.body(body.into()).map_err(|_| Error::UnsendableCredentials)
    }
}
