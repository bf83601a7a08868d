//! Takes one request from its headers to its answer.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;

use ferryq_auth::Signature;
use ferryq_service::Service;
use http::header::HOST;
use http::request::Parts;
use http::{HeaderName, Method, Request, StatusCode};
use hyper::body::Incoming;

use crate::body::{Budget, Reader};
use crate::request::{Encoded, header_text};
use crate::response::{Failure, Reply, Response};
use crate::{Config, keyless};

const TRACE_ID: HeaderName = HeaderName::from_static("x-amzn-trace-id");

/// What all connections share.
pub(crate) struct Gateway {
    pub(crate) service: Arc<Service>,
    pub(crate) config: Config,
    pub(crate) budget: Budget,
}

pub(crate) struct Connection {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) local: SocketAddr,
    pub(crate) peer: SocketAddr,
}

impl Connection {
    pub(crate) async fn answer(&self, request: Request<Incoming>) -> Response {
        let (head, body) = request.into_parts();
        let reply = Reply::to(&head);
        match (&head.method, head.uri.path()) {
            (&Method::GET | &Method::HEAD, "/readyz") if !self.gateway.service.is_ready() => {
                reply.plain(StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
            }
            (&Method::GET | &Method::HEAD, "/healthz" | "/readyz") => {
                reply.plain(StatusCode::OK, "ok\n")
            }
            _ => self.call(&head, body, reply).await.unwrap_or_else(|why| reply.failure(why)),
        }
    }

    async fn call(&self, head: &Parts, body: Incoming, reply: Reply) -> Result<Response, Failure> {
        let Gateway { service, config, budget } = &*self.gateway;
        let body = Reader::new(&head.headers, body);
        let signature = Signature::parse(head);
        if matches!(&signature, Ok(Some(signature)) if signature.service() == "s3") {
            body.discard();
            return Err(Failure::MeantForS3);
        }
        let body = body.read(budget).await?;

        let admit = || keyless::admit(&head.headers, self.peer.ip(), config.public_url.as_deref());
        let mut caller = service.authenticate(&signature, &body.bytes, admit).await?;
        caller.trace_header = header_text(&head.headers, TRACE_ID);

        let encoded = Encoded::of(head, &body.bytes)?;
        let action = encoded.decode()?;
        let (api, name) = (action.api(), action.name());
        let output = service.call(&caller, action).await?;
        Ok(reply.success(api, name, &output, &|| self.origin(head)))
    }

    /// What queue URLs start with. SDKs may send to it, so the client must be able to reach it.
    fn origin(&self, head: &Parts) -> Cow<'_, str> {
        match (&self.gateway.config.public_url, header_text(&head.headers, HOST)) {
            (Some(url), _) => url.into(),
            // A listing repeats it a thousand times, so it must be no longer than a real one.
            (None, Some(host)) if (1..=260).contains(&host.len()) => {
                format!("http://{host}").into()
            }
            (None, _) => format!("http://{}", self.local).into(),
        }
    }
}
