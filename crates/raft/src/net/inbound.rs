//! What happens to each frame that arrives on a link.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use openraft::raft::{AppendError, AppendResult};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::{Status, Streaming};

use super::link::{Addressee, Link};
use super::{Handler, Net, Responder};
use crate::codec::Types;
use crate::group::Replica;
use crate::proto::frame::Kind;
use crate::proto::{Append, Frame, Frames, Greeting, Lane, Nothing};
use crate::{Host, NodeId, Role};

/// A new group's first messages can overtake its creation here.
const WAIT_FOR_REPLICA: Duration = Duration::from_millis(500);

/// Reads the frame that opens a link, and refuses a node of any other cluster, or one that has
/// forgotten what it promised.
pub(super) async fn greeting(
    net: &Net,
    frames: &mut Streaming<Frames>,
) -> Result<Greeting, Status> {
    let first = frames.message().await?.and_then(|mut batch| batch.frames.pop()?.kind);
    match first {
        Some(Kind::Greeting(theirs)) if net.host.peers.has_gone_back(&theirs) => {
            Err(Status::permission_denied("the node's log has gone back"))
        }
        Some(Kind::Greeting(theirs)) if net.host.peers.is_expelled(theirs.node) => {
            Err(Status::permission_denied("the node was taken out of the cluster"))
        }
        Some(Kind::Greeting(theirs)) if !theirs.is_understood() => {
            Err(Status::failed_precondition("the node speaks another version of the protocol"))
        }
        Some(Kind::Greeting(theirs)) if Some(theirs.cluster) == net.host.peers.cluster() => {
            Ok(theirs)
        }
        _ => Err(Status::permission_denied("the node belongs to another cluster")),
    }
}

/// Offers the link to this node, and serves it until it breaks or is closed.
pub(super) async fn run(
    net: &Net,
    handler: &Arc<dyn Handler>,
    link: Arc<Link>,
    frames: Streaming<Frames>,
) {
    link.beat(handler.beat());
    net.host.peers.add(link.clone());
    let mut frames = pin!(frames.take_until(link.closed.cancelled()));
    let mut inbound =
        Inbound { host: &net.host, handler, link: &link, append_streams: BTreeMap::default() };
    while let Some(Ok(batch)) = frames.next().await
        && !net.host.peers.is_expelled(link.node)
        && net.host.peers.witness.see(link.node, link.boot, batch.syncs)
    {
        link.heard();
        batch.frames.into_iter().for_each(|frame| inbound.dispatch(frame));
    }
}

struct Inbound<'a> {
    host: &'a Arc<Host>,
    handler: &'a Arc<dyn Handler>,
    link: &'a Arc<Link>,
    /// Unbounded, because the sender's window bounds them.
    append_streams: BTreeMap<u64, mpsc::UnboundedSender<Append>>,
}

impl Inbound<'_> {
    fn dispatch(&mut self, Frame { id, group, replica, kind }: Frame) {
        let to = Addressee { group, replica };
        let from = self.link.node;
        let responder = || Responder::new(self.link.clone(), id);
        match kind {
            Some(Kind::Beat(beat)) => self.handler.heard(self.link.node, beat),
            Some(Kind::Stir(_)) => {
                self.host.open_replica(group).inspect(|it| wake_if_leading(self.host, it));
            }
            Some(Kind::Call(request)) => self.handler.clone().call(request, responder()),
            Some(Kind::Append(append)) => {
                let stream = self.append_streams.entry(id).or_insert_with(|| {
                    let (stream, appends) = mpsc::unbounded_channel();
                    tokio::spawn(follow(self.host.clone(), from, to, appends, responder()));
                    stream
                });
                drop(stream.send(append));
            }
            Some(Kind::EndAppends(_)) => drop(self.append_streams.remove(&id)),
            Some(
                request @ (Kind::Heartbeat(_)
                | Kind::Vote(_)
                | Kind::PreVote(_)
                | Kind::TransferLeader(_)),
            ) => {
                let (host, responder) = (self.host.clone(), responder());
                tokio::spawn(async move {
                    if let Some(answer) = answer(&host, from, to, request).await {
                        responder.finish(answer);
                    }
                });
            }
            Some(
                answer @ (Kind::AppendReply(_)
                | Kind::VoteReply(_)
                | Kind::TransferLeaderReply(_)
                | Kind::CallReply(_)
                | Kind::Failed(_)),
            ) => self.link.answered(id, answer),
            Some(Kind::Greeting(_)) | None => self.link.close(),
        }
    }
}

impl Drop for Inbound<'_> {
    fn drop(&mut self) {
        self.host.peers.remove(self.link);
    }
}

pub(super) async fn find(host: &Host, to: Addressee) -> Option<Arc<Replica>> {
    timeout(WAIT_FOR_REPLICA, host.replica(to.group, to.replica)).await.ok()
}

fn wake_if_leading(host: &Host, replica: &Replica) {
    if replica.role() == Role::Leader {
        replica.wake(host);
    }
}

async fn answer(host: &Host, from: NodeId, to: Addressee, request: Kind) -> Option<Kind> {
    let replica = find(host, to).await?;
    let raft = &replica.raft;
    Some(match request {
        Kind::Heartbeat(append) => {
            replica.log.set_replicated_below(append.replicated_below);
            let is_asleep = append.is_asleep;
            let result = raft.append_entries(append.try_into().ok()?).await.ok()?;
            if is_from_leader(&result) {
                replica.hear(host, from, is_asleep);
            }
            Kind::AppendReply(result.into())
        }
        Kind::Vote(vote) => {
            // The candidate may have no link to the leader, which would then sleep through it all.
            if let Role::Follower(Some(leader)) = replica.role() {
                host.peers.link(leader, Lane::Control).inspect(|link| link.stir(to.group));
            }
            wake_if_leading(host, &replica);
            let reply = raft.vote(vote.try_into().ok()?).await.ok()?;
            if reply.vote_granted {
                replica.wake(host);
            }
            Kind::VoteReply(reply.into())
        }
        Kind::PreVote(vote) => {
            wake_if_leading(host, &replica);
            let reply = raft.pre_vote(vote.try_into().ok()?).await.ok()?;
            // The leader that this replica waits for leads no longer, and may be unable to win.
            if !reply.vote_granted && replica.role() == Role::Follower(Some(from)) {
                replica.wake(host);
            }
            Kind::VoteReply(reply.into())
        }
        Kind::TransferLeader(mut transfer) => {
            // openraft would wait to see this entry flushed, and after a restart it sees no flush
            // until it has heard from a leader.
            transfer.last.take_if(|last| replica.log.marks().last >= Some((*last).into()));
            raft.handle_transfer_leader(transfer.try_into().ok()?).await.ok()?.ok()?;
            replica.wake(host);
            Kind::TransferLeaderReply(Nothing {})
        }
        _ => return None,
    })
}

/// Feeds one stream of appends to a follower, no faster than its checkpoints keep up.
async fn follow(
    host: Arc<Host>,
    from: NodeId,
    to: Addressee,
    mut appends: mpsc::UnboundedReceiver<Append>,
    responder: Responder,
) {
    let Some(replica) = find(&host, to).await else { return };
    let is_asleep = Arc::new(AtomicBool::new(false));
    let (log, disk, last_said) = (replica.log.clone(), host.clone(), is_asleep.clone());
    let requests = async_stream::stream! {
        while let Some(append) = appends.recv().await {
            log.set_replicated_below(append.replicated_below);
            last_said.store(append.is_asleep, Ordering::Relaxed);
            if !disk.has_room() {
                disk.room().await;
            }
            let Ok(request) = append.try_into() else { break };
            yield request;
        }
    };
    let mut results = pin!(replica.raft.stream_append(requests));
    while let Some(Ok(result)) = results.next().await {
        if is_from_leader(&result) {
            replica.hear(&host, from, is_asleep.load(Ordering::Relaxed));
        }
        responder.send(Kind::AppendReply(result.into()));
    }
}

fn is_from_leader(result: &AppendResult<Types>) -> bool {
    !matches!(result, Err(AppendError::HigherVote(_)))
}
