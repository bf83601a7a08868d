//! Loading a backup's parts, in order, into a cluster that has not been used. Each may come twice.

use bytes::Bytes;
use ferryq_catalog::{BeginRestore, Outcome, RestoreRecords, Restoring, change};
use ferryq_crypto::Master;
use ferryq_queue::Restore;
use prost::Message;
use ring::hmac;
use serde_json::json;

use super::backup::signing_key;
use super::nodes::conflict;
use super::proto::Part;
use super::{Content, hex};
use crate::error::validation;
use crate::input::{Blob, OnRestore, Text, required};
use crate::{Caller, Error, Output, Result, Service};

const SIGNATURE_BYTES: usize = 32;

/// A part whose signature has yet to be checked.
struct Signed {
    bytes: Bytes,
    signature: Bytes,
}

impl Service {
    pub(crate) async fn start_restore(
        &self,
        caller: &Caller<'_>,
        input: OnRestore<'_>,
    ) -> Result<Output> {
        self.administer(caller).await?;
        let signed = Signed::new(input.part)?;
        let Ok(Part { rules, content: Some(Content::Start(start)), .. }) =
            Part::decode(signed.bytes.clone())
        else {
            return Err(validation("Part is not the first of a backup."));
        };
        let (master, locked) = self.backend.adopt_master(&start.master).ok_or_else(|| {
            validation(
                "The backup is locked with a cluster secret that this cluster was not given. Nothing \
                 was changed. Start the nodes with the old cluster's secret, or with \
                 FERRYQ_CLUSTER_SECRET=NEW,OLD.",
            )
        })?;
        signed.open(&master)?;
        if rules > self.backend.catalog().common_rules() {
            return Err(validation(
                "The backup is of a newer ferryq. Nothing was changed. Upgrade first.",
            ));
        } else if !start.is_sound() {
            return Err(validation("The backup is damaged."));
        } else if self.configured_keys_under(&master).iter().any(|key| start.has_revoked(key)) {
            return Err(validation(
                "The old cluster had replaced, deleted or disabled the access key that these nodes \
                 are configured with. Nothing was changed. Start them with a new one.",
            ));
        }
        self.check_unused().await?;
        let begin = BeginRestore { master: locked, ..start };
        self.backend.change_catalog(change::Kind::BeginRestore(begin)).await?;
        let restoring = self.backend.catalog().cluster().restoring.ok_or_else(overtaken)?;
        Ok(Output::Record(json!({"RestoreId": hex(restoring.id_offset)})))
    }

    pub(crate) async fn send_restore_part(
        &self,
        caller: &Caller<'_>,
        input: OnRestore<'_>,
    ) -> Result<Output> {
        self.administer(caller).await?;
        let Restoring { backup, id_offset, time_shift, .. } = self.restoring(input.restore_id)?;
        let part = Signed::new(input.part)?.open(self.master())?;
        let mut messages = 0;
        match part.content.filter(|_| part.backup == backup) {
            Some(Content::Records(records)) if records.is_sound(id_offset) => {
                let restore = RestoreRecords { id_offset, records: Some(records) };
                let outcome = self.backend.change_catalog(change::Kind::RestoreRecords(restore));
                (outcome.await? == Outcome::Done).then_some(()).ok_or_else(overtaken)?;
            }
            Some(Content::Saved(saved)) => {
                messages = saved.messages.len();
                let restore = Restore { saved: Some(saved), time_shift, id_offset };
                self.backend.restore(part.partition.saturating_add(id_offset), restore).await?;
            }
            _ => return Err(validation("Part does not belong here.")),
        }
        Ok(Output::Record(json!({"Messages": messages})))
    }

    pub(crate) async fn end_restore(
        &self,
        caller: &Caller<'_>,
        input: OnRestore<'_>,
    ) -> Result<Output> {
        self.administer(caller).await?;
        // Otherwise an earlier call has ended it, and its answer was lost.
        if self.backend.catalog().is_restoring() {
            let end = change::Kind::EndRestore(self.restoring(input.restore_id)?.id_offset);
            (self.backend.change_catalog(end).await? == Outcome::Done)
                .then_some(())
                .ok_or_else(overtaken)?;
        }
        Ok(Output::Record(json!({"Queues": self.backend.catalog().queues().count()})))
    }

    fn restoring(&self, id: Option<Text<'_>>) -> Result<Restoring> {
        let id_offset = u64::from_str_radix(&required("RestoreId", id)?, 16).ok();
        id_offset.and_then(|it| self.backend.catalog().restoring(it)).ok_or_else(overtaken)
    }

    /// Queues that were only declared may go. An unfinished restore may too.
    async fn check_unused(&self) -> Result<()> {
        let view = self.backend.view().await?;
        let catalog = self.backend.catalog();
        let is_unused = |id| view.leads.get(&id).is_some_and(|lead| lead.is_unused);
        let used =
            catalog.queues_and_topics().find(|it| !it.partitions.iter().all(|it| is_unused(it.id)));
        let what = match used {
            _ if catalog.is_restoring() => return Ok(()),
            Some(queue) => {
                format!("the queue {}, which has held messages or has no leader", queue.name)
            }
            None if catalog.all_identities().count() > 1 => {
                "users, roles or further accounts".into()
            }
            None if catalog.keys().next().is_some() => "encryption keys".into(),
            None => return Ok(()),
        };
        Err(conflict(format!(
            "A restore replaces everything, so it needs a new cluster, and this one has {what}. \
             Nothing was changed."
        )))
    }
}

impl Signed {
    fn new(part: Option<Blob>) -> Result<Self> {
        let mut bytes = Bytes::from(required("Part", part)?.0);
        let signature = bytes.split_off(bytes.len().saturating_sub(SIGNATURE_BYTES));
        Ok(Self { bytes, signature })
    }

    fn open(self, master: &Master) -> Result<Part> {
        let is_genuine = hmac::verify(&signing_key(master), &self.bytes, &self.signature).is_ok();
        let part = is_genuine.then(|| Part::decode(self.bytes).ok()).flatten();
        part.ok_or_else(|| validation("Part was altered, or is of another cluster's backup."))
    }
}

fn overtaken() -> Error {
    conflict("This restore is no longer under way. Another may have taken its place.")
}
