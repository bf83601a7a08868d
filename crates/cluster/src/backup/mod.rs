//! Cuts a backup: holds every partition's outbox, has each leader freeze its partition, and lets go.
//! The frozen states are then read at leisure, through any node.

mod freezer;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ferryq_queue::{Hold, command};
use ferryq_raft::{GroupId, NodeId};
use ferryq_service::Fault;
use ferryq_service::operations::{Backup, Content, Cursor};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

pub(crate) use freezer::Freezer;

use crate::catalog::CATALOG;
use crate::node::Node;
use crate::proto::{Freeze, Piece, ReadFrozen, call, reply};
use crate::router::{NO_MAJORITY, PATIENCE};

/// The longest that dead letters wait, if the node that started a backup dies before letting go.
const HOLD: Duration = Duration::from_secs(120);
const AT_ONCE: usize = 64;
const WAIT_FOR_FREEZE: Duration = Duration::from_secs(30);
const WAIT_FOR_NOTICE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);

const TOO_SLOW: Fault = Fault::Unavailable("The backup took too long to start. Try again.");

impl Node {
    pub(crate) async fn start_backup(self: &Arc<Self>) -> Result<Backup, Fault> {
        let node = self.clone();
        // Spawned, so that it lets go even if the client leaves.
        let cut = tokio::spawn(async move {
            let (backup, mut held) = (rand::random(), BTreeSet::new());
            let cut = async {
                let frozen = node.hold_and_freeze(backup, &mut held).await?;
                node.freeze_catalog(backup, &frozen).await
            };
            let cut = timeout(HOLD, cut).await.unwrap_or(Err(TOO_SLOW));
            let has_let_go = node.hold(&held, Hold { backup, seconds: 0 }).await;
            let cut = cut.and_then(|cut| has_let_go.map(|()| cut));
            if cut.is_err() {
                node.end_backup(backup).await;
            }
            cut
        });
        cut.await.unwrap_or(Err(NO_MAJORITY))
    }

    pub(crate) async fn read_backup(
        self: &Arc<Self>,
        at: Cursor,
    ) -> Result<Option<(Content, Option<u64>)>, Fault> {
        let Cursor { backup, node, partition, position } = at;
        let this = self.clone();
        // The other nodes' turn may be hours away.
        tokio::spawn(async move {
            this.ask_everyone(call::Kind::KeepFrozen(backup), WAIT_FOR_NOTICE).await
        });
        let read = call::Kind::ReadFrozen(ReadFrozen { backup, partition, position });
        let Ok(Some(reply::Kind::Piece(piece))) = timeout(PATIENCE, self.call(node, &read)).await
        else {
            return Err(Fault::Unavailable(
                "A node that holds part of the backup does not answer.",
            ));
        };
        let Piece { part, next } = *piece;
        Ok(part.and_then(|it| it.content).map(|content| (content, next)))
    }

    pub(crate) async fn end_backup(self: &Arc<Self>, backup: u64) {
        self.ask_everyone(call::Kind::Thaw(backup), WAIT_FOR_NOTICE).await;
    }

    /// Gives the node that has frozen each partition, and how many messages that holds.
    async fn hold_and_freeze(
        self: &Arc<Self>,
        backup: u64,
        held: &mut BTreeSet<GroupId>,
    ) -> Result<BTreeMap<GroupId, (NodeId, u64)>, Fault> {
        // Until a partition is held, its messages can move into one that is newer than the list.
        loop {
            self.refresh_catalog().await?;
            let listed: BTreeSet<_> = self.catalog().partitions().map(|it| it.id).collect();
            let new = &listed - held;
            if new.is_empty() {
                break;
            }
            held.extend(&new);
            self.hold(&new, Hold { backup, seconds: HOLD.as_secs() as u32 }).await?;
        }

        let (mut frozen, mut give_up) = (BTreeMap::new(), Instant::now() + PATIENCE);
        loop {
            let is_due = |id: &&u64| !frozen.contains_key(*id) && self.replicas_of(**id).is_ok();
            let partitions: Vec<_> = held.iter().filter(is_due).copied().collect();
            if partitions.is_empty() {
                return Ok(frozen);
            } else if Instant::now() > give_up {
                return Err(NO_MAJORITY);
            }
            let (freeze, before) =
                (call::Kind::Freeze(Freeze { backup, partitions }), frozen.len());
            for (node, reply) in self.ask_everyone(freeze, WAIT_FOR_FREEZE).await {
                if let reply::Kind::Frozen(its) = reply {
                    frozen.extend(its.messages.into_iter().map(|(id, count)| (id, (node, count))));
                }
            }
            match frozen.len() > before {
                true => give_up = Instant::now() + PATIENCE,
                false => sleep(PAUSE).await,
            }
        }
    }

    /// Asks every partition even if one fails, so that none stays held for nothing.
    async fn hold(
        self: &Arc<Self>,
        partitions: &BTreeSet<GroupId>,
        hold: Hold,
    ) -> Result<(), Fault> {
        let holds = stream::iter(partitions.clone()).map(|partition| async move {
            match self.execute(partition, command::Kind::Hold(hold)).await {
                Ok(_) | Err(Fault::QueueDeleted) => Ok(()),
                Err(fault) => Err(fault),
            }
        });
        let holds = holds.buffer_unordered(AT_ONCE);
        match hold.seconds {
            0 => holds.fold(Ok(()), async |all: Result<_, _>, one| all.and(one)).await,
            _ => holds.try_collect().await,
        }
    }

    /// Comes after the partitions, so that it has every key that their messages are sealed with,
    /// and before they are let go, so that no queue is gone that a message has since moved out of.
    async fn freeze_catalog(
        self: &Arc<Self>,
        backup: u64,
        frozen: &BTreeMap<GroupId, (NodeId, u64)>,
    ) -> Result<Backup, Fault> {
        self.refresh_catalog().await?;
        let catalog = self.catalog();
        self.keep_catalog(backup, &catalog);
        let start = |partition, node| Cursor { backup, node, partition, position: 0 };
        let listed = || catalog.partitions().filter_map(|it| Some((it.id, frozen.get(&it.id)?)));
        let partitions = listed().map(|(partition, &(node, _))| start(partition, node));
        Ok(Backup {
            cursors: [start(CATALOG, self.id)].into_iter().chain(partitions).collect(),
            queues: catalog.queues().count() as u64,
            messages: listed().map(|(_, (_, messages))| messages).sum(),
        })
    }
}
