//! Posts to one endpoint, over connections that are used again.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::request::Builder;
use http::uri::PathAndQuery;
use http::{HeaderMap, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::tls::Tls;
use crate::{Endpoint, Error, Trust, TrustError};

/// Servers close idle connections after a few seconds at the soonest, so none this fresh is stale.
const REUSE_WITHIN: Duration = Duration::from_secs(1);

type Connection = SendRequest<Full<Bytes>>;

/// Use it within one runtime, which its connections run on.
pub struct Http {
    pub(crate) endpoint: Endpoint,
    tls: Option<Tls>,
    timeout: Duration,
    longest_answer_bytes: usize,
    /// With when each was last used, the latest last.
    idle: Mutex<Vec<(Instant, Connection)>>,
}

impl Http {
    /// `timeout` is for a whole call, from resolving the host to the last byte.
    pub fn new(
        endpoint: Endpoint,
        trust: &Trust,
        timeout: Duration,
        longest_answer_bytes: usize,
    ) -> Result<Self, TrustError> {
        let tls = endpoint.is_https().then(|| Tls::new(trust)).transpose()?;
        Ok(Self { endpoint, tls, timeout, longest_answer_bytes, idle: Mutex::default() })
    }

    pub async fn post_json(
        &self,
        path: PathAndQuery,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, Error> {
        let request = self.post_to(path, "application/json").body(body.into());
        let mut request = request.expect("a host, a path and a media type make a request");
        request.headers_mut().extend(headers);
        self.send_in_time(request).await
    }

    pub(crate) fn post_to(&self, path: PathAndQuery, content_type: &str) -> Builder {
        Request::post(Uri::from(path))
            .header(header::HOST, self.endpoint.authority())
            .header(header::CONTENT_TYPE, content_type)
            .header(header::USER_AGENT, concat!("ferryq/", env!("CARGO_PKG_VERSION")))
    }

    pub(crate) async fn send_in_time(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Bytes>, Error> {
        let answer = tokio::time::timeout(self.timeout, self.send(request)).await;
        answer.map_err(|_| Error::TimedOut(self.timeout))?
    }

    /// Dropping the future closes its connection.
    async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Bytes>, Error> {
        let (mut connection, limit) = (self.connection().await?, self.longest_answer_bytes);
        let (head, body) = connection.send_request(request).await.map_err(broken)?.into_parts();
        let body = Limited::new(body, limit).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() {
                Error::TooLong(limit)
            } else {
                Error::Broken(error)
            }
        })?;
        self.idle.lock().push((Instant::now(), connection));
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    async fn connection(&self) -> Result<Connection, Error> {
        while let Some(mut connection) = self.take_idle() {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let (host, port) = (self.endpoint.host(), self.endpoint.port());
        let stream = TcpStream::connect((host, port)).await.map_err(Error::Connect)?;
        stream.set_nodelay(true).map_err(Error::Connect)?;
        let Some(tls) = &self.tls else { return handshake(stream).await };
        handshake(tls.secure(host, stream).await.map_err(Error::Tls)?).await
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(used, _)| used.elapsed() < REUSE_WITHIN);
        idle.pop().map(|(_, connection)| connection)
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Connection, Error> {
    let (connection, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
    tokio::spawn(driver);
    Ok(connection)
}

fn broken(error: hyper::Error) -> Error {
    Error::Broken(error.into())
}
