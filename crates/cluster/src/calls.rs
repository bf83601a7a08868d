//! How a node answers calls, its own and its peers'.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use ferryq_raft::{Handler, NodeId, Responder, Role};
use ferryq_service::now_millis;
use futures_util::future::BoxFuture;
use prost::Message;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::node::Node;
use crate::proto::{Beat, Call, CatalogReply, Nothing, Reply, call, reply};
use crate::router::PATIENCE;

/// Whoever waits for the reply to a call. Dropping it makes them try again.
pub(crate) enum Asker {
    Local(oneshot::Sender<reply::Kind>),
    Peer(Responder),
}

impl Asker {
    pub(crate) fn reply(self, reply: reply::Kind) {
        match self {
            Self::Local(asker) => drop(asker.send(reply)),
            Self::Peer(peer) => peer.reply(Reply { kind: Some(reply) }.encode_to_vec().into()),
        }
    }

    pub(crate) fn redirect(self, role: Role) {
        let leader = if let Role::Follower(leader) = role { leader } else { None };
        self.reply(reply::Kind::Redirect(leader.unwrap_or_default()));
    }

    pub(crate) async fn room(&self) {
        if let Self::Peer(peer) = self {
            peer.room().await;
        }
    }

    pub(crate) fn is_gone(&self) -> bool {
        match self {
            Self::Local(asker) => asker.is_closed(),
            Self::Peer(peer) => peer.is_closed(),
        }
    }
}

impl Node {
    /// Answers a call from this node or from a peer.
    pub(crate) fn serve(self: &Arc<Self>, call: call::Kind, asker: Asker) {
        match call {
            call::Kind::Submit(submit) => match self.partition(submit.partition) {
                Some(partition) => partition.submit(submit, asker),
                None => asker.redirect(Role::Follower(None)),
            },
            call::Kind::Withdraw(withdraw) => {
                if let Some((partition, id)) = self.partition(withdraw.partition).zip(withdraw.id) {
                    partition.withdraw(id);
                }
                asker.reply(reply::Kind::Done(Nothing {}));
            }
            call::Kind::ChangeCatalog(request) => self.spawn(|node| async move {
                node.answer_for_catalog(asker, node.propose_change(*request).await);
            }),
            call::Kind::CatalogBarrier(_) => self.spawn(|node| async move {
                node.answer_for_catalog(asker, node.catalog_barrier().await);
            }),
            call::Kind::Relay(relay) => self.spawn(|node| async move {
                if let Some(reply) = node.call_peer(relay.node, relay.call).await {
                    asker.reply(reply);
                }
            }),
            call::Kind::AwaitCatalog(index) => self.spawn(|node| async move {
                if timeout(PATIENCE, node.caught_up(index)).await.is_ok() {
                    asker.reply(reply::Kind::Done(Nothing {}));
                }
            }),
            call::Kind::Report(_) => asker.reply(reply::Kind::Report(self.report())),
            call::Kind::Browse(call) => {
                self.spawn(|node| async move { node.answer_browse(call, asker).await })
            }
            // In a task, since it may be about every partition, and the link must go on.
            call::Kind::TakeReadings(call) => self.spawn(|node| async move {
                asker.reply(reply::Kind::Readings(node.take_readings(call)));
            }),
            call::Kind::Freeze(freeze) => self.spawn(|node| async move {
                asker.reply(reply::Kind::Frozen(node.freeze(freeze).await));
            }),
            call::Kind::ReadFrozen(read) => self.spawn(|node| async move {
                asker.reply(reply::Kind::Piece(
                    node.freezer.read(read).await.unwrap_or_default().into(),
                ));
            }),
            call::Kind::KeepFrozen(backup) => {
                self.freezer.keep(backup);
                asker.reply(reply::Kind::Done(Nothing {}));
            }
            call::Kind::Thaw(backup) => {
                self.freezer.thaw(backup);
                asker.reply(reply::Kind::Done(Nothing {}));
            }
        }
    }

    fn spawn<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        tokio::spawn(work(self.clone()));
    }

    fn answer_for_catalog(&self, asker: Asker, reply: Option<CatalogReply>) {
        match reply {
            Some(reply) => asker.reply(reply::Kind::Catalog(reply)),
            None => asker.redirect(self.catalog_group.role()),
        }
    }
}

impl Handler for Node {
    fn beat(&self) -> Bytes {
        let (disk, links) = (Some(self.disks.of(self.id)), self.host.peers().connected());
        let (load_percent, is_stopping) =
            self.vitals.read(self.id, |own| (own.load_percent, own.is_stopping));
        let beat = Beat {
            clock: Some(self.clock.tell()),
            disk,
            links,
            catalog_below: self.catalog_group.applied_below(),
            load_percent,
            is_stopping,
            timestamp: now_millis(),
        };
        beat.encode_to_vec().into()
    }

    fn heard(&self, node: NodeId, beat: Bytes) {
        if let Ok(beat @ Beat { clock: Some(clock), .. }) = Beat::decode(beat) {
            self.clock.hear(node, clock);
            self.disks.set(node, beat.disk.unwrap_or_default());
            self.peers_catalog_below.fetch_max(beat.catalog_below, Ordering::Relaxed);
            self.vitals.hear(node, beat);
        }
    }

    fn has_majority(&self) -> bool {
        Node::has_majority(self)
    }

    fn call(self: Arc<Self>, request: Bytes, responder: Responder) {
        if let Ok(Call { kind: Some(call) }) = Call::decode(request) {
            self.serve(call, Asker::Peer(responder));
        }
    }

    fn answer(self: Arc<Self>, request: Bytes) -> BoxFuture<'static, Bytes> {
        Box::pin(async move { self.answer_for_recovery(request).await.into() })
    }
}
