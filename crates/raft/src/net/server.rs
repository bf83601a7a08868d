//! The peer port.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use tokio::net::TcpListener;
use tonic::transport::Server;
use tonic::{Request, Response, Status, Streaming};

use super::link::{Link, Outbox};
use super::socket::Socket;
use super::{HTTP2_FRAME_BYTES, MAX_MESSAGE_BYTES, Net, WINDOW_BYTES, dial, inbound, snapshots};
use crate::OrFatal;
use crate::proto::frame::Kind;
use crate::proto::peer_server::{Peer, PeerServer};
use crate::proto::{Frames, Greeting, Lane, SnapshotChunk, Vote};

const TLS_HANDSHAKE: Duration = Duration::from_secs(10);

pub(super) async fn serve(net: Arc<Net>, listener: TcpListener) {
    let mut server = Server::builder()
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(HTTP2_FRAME_BYTES)
        .http2_keepalive_interval(Some(dial::PING));
    if let Some(tls) = &net.tls {
        let tls = tls.server.clone().timeout(TLS_HANDSHAKE);
        server = server.tls_config(tls).or_fatal("TLS could not be set up");
    }
    let service = PeerServer::new(Service(net)).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let incoming = Socket::accept_all(listener);
    server.serve_with_incoming(service, incoming).await.or_fatal("the peer port failed");
}

struct Service(Arc<Net>);

#[tonic::async_trait]
impl Peer for Service {
    type LinkStream = BoxStream<'static, Result<Frames, Status>>;

    async fn greet(&self, _: Request<Greeting>) -> Result<Response<Greeting>, Status> {
        Ok(Response::new(self.0.host.peers.greeting(Lane::Control)))
    }

    async fn link(
        &self,
        request: Request<Streaming<Frames>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        let net = self.0.clone();
        let handler = net.handler.get().ok_or_else(|| Status::unavailable("starting"))?.clone();
        let mut frames = request.into_inner();
        let theirs = inbound::greeting(&net, &mut frames).await?;
        let (outbox, batches) = Outbox::new(Kind::Greeting(net.host.peers.greeting(theirs.lane())));
        let link = Link::new(outbox, theirs.node, theirs.lane(), false);
        tokio::spawn(async move { inbound::run(&net, &handler, link, frames).await });
        Ok(Response::new(batches.map(Ok).boxed()))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<SnapshotChunk>>,
    ) -> Result<Response<Vote>, Status> {
        snapshots::receive(&self.0, request.into_inner()).await.map(Response::new)
    }
}
