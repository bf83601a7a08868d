//! Looking at messages and at figures, which leaders answer without a log entry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ferryq_queue::{Browse, Browsed, Count, Glimpse, Reading, command};
use ferryq_raft::{GroupId, Role};
use ferryq_service::Fault;
use tokio::time::Instant;

use crate::calls::Asker;
use crate::node::Node;
use crate::partition::HostedPartition;
use crate::proto::{BrowsePartition, Readings, TakeReadings, call, reply};
use crate::router::{MISUNDERSTOOD, PATIENCE};

const BYTES_PER_STEP: usize = 1 << 20;
/// Messages this close together are read in one sweep, with whatever lies between them.
const NEAR: u64 = 8;
const WAIT_FOR_READINGS: Duration = Duration::from_secs(1);

impl Node {
    pub(crate) async fn browse(
        self: &Arc<Self>,
        partition: GroupId,
        browse: Browse,
    ) -> Result<Browsed, Fault> {
        // This wakes a group that has no leader, and removes what has expired.
        self.execute(partition, command::Kind::Count(Count {})).await?;
        let call = call::Kind::Browse(BrowsePartition { partition, browse: Some(browse) });
        match self.ask_leader(partition, Instant::now() + PATIENCE, call).await? {
            reply::Kind::Browsed(browsed) => Ok(browsed),
            _ => Err(MISUNDERSTOOD),
        }
    }

    pub(crate) async fn answer_browse(&self, call: BrowsePartition, asker: Asker) {
        let Some(hosted) = self.partition(call.partition) else {
            return asker.redirect(Role::Follower(None));
        };
        if !hosted.group.is_current() {
            hosted.group.want_leader();
            return asker.redirect(hosted.group.role());
        }
        asker.room().await;
        let browse = call.browse.unwrap_or_default();
        let (mut browsed, end) = {
            let partition = &hosted.group.read().partition;
            (partition.browse(browse, self.clock.now()), partition.next_sequence())
        };
        if let Some(from) = fill_payloads(&hosted, &mut browsed.glimpses).await {
            browsed.rest = Some(Browse { from, until: browse.until.or(Some(end)), ..browse });
        }
        asker.reply(reply::Kind::Browsed(browsed));
    }

    /// A partition whose leader does not answer is left out.
    pub(crate) async fn gather_readings(
        self: &Arc<Self>,
        partitions: Vec<GroupId>,
        with_history: bool,
    ) -> BTreeMap<GroupId, Reading> {
        let call = call::Kind::TakeReadings(TakeReadings { partitions, with_history });
        let replies = self.ask_everyone(call, WAIT_FOR_READINGS).await.into_iter();
        let readings = replies.filter_map(|(_, reply)| match reply {
            reply::Kind::Readings(readings) => Some(readings.by_partition),
            _ => None,
        });
        readings.flatten().collect()
    }

    pub(crate) fn take_readings(&self, call: TakeReadings) -> Readings {
        let read = |id| {
            let hosted = self.partition(id).filter(|it| it.group.is_current())?;
            let machine = hosted.group.read();
            Some((id, machine.trend.read(&machine.partition, self.clock.now(), call.with_history)))
        };
        Readings { by_partition: call.partitions.iter().copied().filter_map(read).collect() }
    }
}

/// Keeps as many as fit into a step, and gives the first that does not.
async fn fill_payloads(hosted: &HostedPartition, glimpses: &mut Vec<Glimpse>) -> Option<u64> {
    let (mut stored, mut bytes, mut left_out) = (BTreeMap::new(), 0, None);
    for index in 0..glimpses.len() {
        let sequence = glimpses[index].sequence;
        if bytes >= BYTES_PER_STEP {
            glimpses.truncate(index);
            left_out = Some(sequence);
            break;
        }
        if glimpses[index].payload.is_empty() {
            if !stored.contains_key(&sequence) {
                let mut runs = glimpses[index..].chunk_by(|a, b| b.sequence - a.sequence <= NEAR);
                let last = runs.next().and_then(<[_]>::last).map_or(sequence, |it| it.sequence);
                let sweep = std::iter::once(sequence..last + 1).collect();
                stored = hosted
                    .group
                    .read_blobs(sweep, BYTES_PER_STEP - bytes)
                    .await
                    .into_iter()
                    .collect();
            }
            glimpses[index].payload = stored.remove(&sequence).unwrap_or_default();
        }
        bytes += glimpses[index].payload.len();
    }
    // Those were deleted meanwhile.
    glimpses.retain(|it| !it.payload.is_empty());
    left_out
}
