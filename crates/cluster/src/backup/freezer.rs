//! What a node keeps for the backups that are being read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ferryq_catalog::{BeginRestore, Catalog, Records};
use ferryq_queue::{Header, Saved};
use ferryq_raft::{Frozen, GroupId, Space, fatal};
use ferryq_service::operations::{Content, Part};
use futures_util::future::join_all;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Instant, sleep, timeout};

use crate::catalog::CATALOG;
use crate::node::Node;
use crate::proto::{self, Freeze, Piece, ReadFrozen};
use crate::router::COMMIT_LIMIT;

const PIECE_BYTES: usize = 1 << 20;
/// A frozen partition keeps its disk from being freed, so one that nobody reads is let go.
const KEEP_UNREAD: Duration = Duration::from_secs(300);
/// A position below this is a message's sequence number. From it on, it counts deduplication pages.
const AFTER_MESSAGES: u64 = 1 << 63;

#[derive(Default)]
pub(crate) struct Freezer(Mutex<BTreeMap<u64, Kept>>);

struct Kept {
    wanted_at: Instant,
    catalog: Vec<Content>,
    partitions: BTreeMap<GroupId, Arc<Frozen>>,
}

impl Freezer {
    pub(crate) fn keep(&self, backup: u64) {
        self.0.lock().entry(backup).and_modify(|kept| kept.wanted_at = Instant::now());
    }

    pub(crate) fn thaw(&self, backup: u64) {
        self.0.lock().remove(&backup);
    }

    pub(crate) async fn read(&self, read: ReadFrozen) -> Option<Piece> {
        let ReadFrozen { backup, partition, position } = read;
        if partition == CATALOG {
            let backups = self.0.lock();
            let pieces = &backups.get(&backup)?.catalog;
            let content = pieces.get(position as usize)?.clone();
            let next = Some(position + 1).filter(|&next| next < pieces.len() as u64);
            return Some(piece(content, next));
        }
        let frozen = self.0.lock().get(&backup)?.partitions.get(&partition)?.clone();
        let Some((saved, next)) = piece_of(&frozen, position).await else {
            fatal("a checkpoint's messages and payloads do not fit together", partition);
        };
        Some(piece(Content::Saved(saved), next))
    }
}

/// With the position of the next.
async fn piece_of(frozen: &Frozen, position: u64) -> Option<(Saved, Option<u64>)> {
    if position < AFTER_MESSAGES {
        let payloads = frozen.blobs(position, PIECE_BYTES).await;
        if let (Some(&(first, _)), Some(&(last, _))) = (payloads.first(), payloads.last()) {
            let pages = frozen.records(Saved::message_keys(first, last), usize::MAX).await;
            return Some((Saved::of_messages(payloads, pages)?, Some(last + 1)));
        }
    }
    let first_page = position.saturating_sub(AFTER_MESSAGES);
    let pages = frozen.records(Saved::sent_keys(first_page), PIECE_BYTES).await;
    if !pages.is_empty() {
        let (saved, next_page) = Saved::of_sent(pages).ok()?;
        return Some((saved, Some(AFTER_MESSAGES + next_page)));
    }
    let (_, header) = frozen.records(Saved::header_keys(), 0).await.pop()?;
    Some((Saved { header: Some(Header::decode(header).ok()?), ..Saved::default() }, None))
}

impl Node {
    pub(crate) async fn freeze(self: &Arc<Self>, freeze: Freeze) -> proto::Frozen {
        let hosted = freeze.partitions.into_iter().filter_map(|id| self.partition(id));
        let confirm = hosted.filter(|it| it.has_led_for(Duration::ZERO)).map(|it| async {
            timeout(COMMIT_LIMIT, it.group.read_barrier()).await.ok()?.ok().map(|_| it)
        });
        let led: Vec<_> = join_all(confirm).await.into_iter().flatten().collect();
        let views = self.host.freeze(&Vec::from_iter(led.iter().map(|it| &it.group))).await;
        let mut frozen = proto::Frozen::default();
        for (hosted, view) in led.iter().zip(views) {
            // The replica may have been removed since, with its last entries unsaved.
            let Some(view) = view.filter(|_| !hosted.group.is_removed()) else { continue };
            frozen.messages.insert(hosted.id, hosted.group.read().partition.stored_messages());
            self.keep_for(freeze.backup, |kept| {
                drop(kept.partitions.insert(hosted.id, view.into()))
            });
        }
        frozen
    }

    pub(super) fn keep_catalog(self: &Arc<Self>, backup: u64, catalog: &Catalog) {
        let root = catalog.accounts().next().map(|root| (**root).clone());
        let start = BeginRestore {
            backup,
            master: catalog.vault().master.clone(),
            last_id: catalog.cluster().last_id,
            taken_at: self.clock.now(),
            requires_keys: catalog.requires_keys(),
            former_root_keys: catalog.cluster().former_root_keys.clone(),
            root,
        };
        // The first is the root, which the start has.
        let identities = in_pieces(catalog.all_identities().skip(1));
        let identities = identities.map(|identities| Records { identities, ..Records::default() });
        let keys = in_pieces(catalog.keys()).map(|keys| Records { keys, ..Records::default() });
        let queues = in_pieces(catalog.queues_and_topics())
            .map(|queues| Records { queues, ..Records::default() });
        let records = identities.chain(keys).chain(queues).map(Content::Records);
        let pieces = [Content::Start(start)].into_iter().chain(records).collect();
        self.keep_for(backup, |kept| kept.catalog = pieces);
    }

    fn keep_for(self: &Arc<Self>, backup: u64, add: impl FnOnce(&mut Kept)) {
        add(self.freezer.0.lock().entry(backup).or_insert_with(|| {
            tokio::spawn(self.clone().thaw_in_time(backup));
            Kept { wanted_at: Instant::now(), catalog: Vec::new(), partitions: BTreeMap::new() }
        }));
    }

    async fn thaw_in_time(self: Arc<Self>, backup: u64) {
        loop {
            sleep(Duration::from_secs(1)).await;
            let Some(wanted_at) = self.freezer.0.lock().get(&backup).map(|it| it.wanted_at) else {
                return;
            };
            let why = match self.host.space() {
                Space::Exhausted => "the disk is full",
                _ if wanted_at.elapsed() >= KEEP_UNREAD => "nobody reads it",
                _ => continue,
            };
            tracing::warn!("gave up a backup, because {why}");
            self.freezer.thaw(backup);
        }
    }
}

/// Few enough at a time that a restore opens their partitions within a request's patience.
fn in_pieces<'a, T: Message + Clone + 'a>(
    records: impl Iterator<Item = &'a Arc<T>>,
) -> impl Iterator<Item = Vec<T>> {
    const PIECE_RECORDS: usize = 100;

    let mut records = records.peekable();
    std::iter::from_fn(move || {
        let (mut piece, mut bytes) = (Vec::new(), 0);
        while let Some(record) =
            records.next_if(|_| bytes < PIECE_BYTES && piece.len() < PIECE_RECORDS)
        {
            bytes += record.encoded_len();
            piece.push(T::clone(record));
        }
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

fn piece(content: Content, next: Option<u64>) -> Piece {
    Piece { part: Some(Part { content: Some(content), ..Part::default() }), next }
}
