//! One HTTP/1 connection to one node. It dials again after a failure, but never repeats a request.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::uri::Authority;
use http::{HeaderName, HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::net::TcpStream;

use super::sign::{self, Credentials, Signer};
use crate::broker::ANSWER_TIMEOUT;

const DATE: HeaderName = HeaderName::from_static("x-amz-date");
const TARGET: HeaderName = HeaderName::from_static("x-amz-target");

pub struct Connection {
    endpoint: Authority,
    host: HeaderValue,
    credentials: Credentials,
    signer: Signer,
    idle: Option<SendRequest<Full<Bytes>>>,
}

impl Connection {
    pub async fn open(endpoint: &Authority, credentials: &Credentials) -> Result<Self> {
        Ok(Self {
            endpoint: endpoint.clone(),
            host: endpoint.as_str().try_into()?,
            credentials: credentials.clone(),
            signer: Signer::new(credentials, endpoint.as_str(), Timestamp::now())?,
            idle: Some(dial(endpoint).await?),
        })
    }

    /// Makes a signed JSON request, and returns the body of a successful reply.
    pub async fn call(&mut self, target: &'static str, body: impl Into<Bytes>) -> Result<Bytes> {
        let body = body.into();
        let now = Timestamp::now();
        if !self.signer.is_current(now) {
            self.signer = Signer::new(&self.credentials, self.endpoint.as_str(), now)?;
        }
        let request = Request::post("/")
            .header(HOST, self.host.clone())
            .header(CONTENT_TYPE, const { HeaderValue::from_static(sign::CONTENT_TYPE) })
            .header(DATE, self.signer.date())
            .header(TARGET, HeaderValue::from_static(target))
            .header(AUTHORIZATION, self.signer.authorization(target, &body)?)
            .body(Full::new(body))?;
        let reply = tokio::time::timeout(ANSWER_TIMEOUT, self.exchange(request)).await;
        reply
            .map_err(anyhow::Error::from)
            .flatten()
            .with_context(|| format!("{target} at {}", self.endpoint))
    }

    pub async fn get(&mut self, path: &str) -> Result<Bytes> {
        self.exchange(Request::get(path).header(HOST, self.host.clone()).body(Full::default())?)
            .await
    }

    async fn exchange(&mut self, request: Request<Full<Bytes>>) -> Result<Bytes> {
        let mut sender = match self.idle.take() {
            Some(sender) if !sender.is_closed() => sender,
            _ => dial(&self.endpoint).await?,
        };
        sender.ready().await?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        self.idle = Some(sender);
        ensure!(head.status.is_success(), "{}: {:?}", head.status, String::from_utf8_lossy(&body));
        Ok(body)
    }
}

async fn dial(endpoint: &Authority) -> Result<SendRequest<Full<Bytes>>> {
    let stream = TcpStream::connect(endpoint.as_str())
        .await
        .with_context(|| format!("cannot connect to {endpoint}"))?;
    stream.set_nodelay(true)?;
    let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(sender)
}
