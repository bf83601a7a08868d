//! Reading a backup, part by part. A client stores the parts without looking into them.

use base64::prelude::{BASE64_STANDARD, Engine};
use ferryq_crypto::Master;
use prost::Message;
use ring::hmac;
use serde_json::{Value, json};

use super::proto::Part;
use super::{Content, Cursor, hex};
use crate::error::validation;
use crate::input::{OnBackup, required};
use crate::{Caller, ErrorKind, Output, Result, Service};

impl Service {
    pub(crate) async fn start_backup(&self, caller: &Caller<'_>) -> Result<Output> {
        self.administer(caller).await?;
        let backup = self.backend.start_backup().await?;
        let is_locked = Master::unlock(&self.backend.catalog().vault().master, None).is_none();
        Ok(Output::Record(json!({
            "Cursors": Value::from_iter(backup.cursors.iter().map(Cursor::text)),
            "Queues": backup.queues,
            "Messages": backup.messages,
            "NeedsSecret": is_locked,
        })))
    }

    pub(crate) async fn get_backup_part(
        &self,
        caller: &Caller<'_>,
        input: OnBackup<'_>,
    ) -> Result<Output> {
        self.authorize_on_cluster(caller)?;
        let at = Cursor::parse(&required("Cursor", input.cursor)?)?;
        let (content, next) = self.backend.read_backup(at).await?.ok_or_else(|| {
            ErrorKind::NoSuchEntity.with(
                "The backup was given up, since a node restarted, ran out of disk, or was not read \
                 from for five minutes. Start another.",
            )
        })?;
        let messages = if let Content::Saved(saved) = &content { saved.messages.len() } else { 0 };
        let rules = self.backend.catalog().cluster().rules;
        let part =
            Part { backup: at.backup, rules, partition: at.partition, content: Some(content) };
        let mut bytes = part.encode_to_vec();
        bytes.extend_from_slice(hmac::sign(&signing_key(self.master()), &bytes).as_ref());
        Ok(Output::Record(json!({
            "Part": BASE64_STANDARD.encode(bytes),
            "Messages": messages,
            "Next": next.map(|position| Cursor { position, ..at }.text()),
        })))
    }

    pub(crate) async fn end_backup(
        &self,
        caller: &Caller<'_>,
        input: OnBackup<'_>,
    ) -> Result<Output> {
        self.authorize_on_cluster(caller)?;
        self.backend.end_backup(Cursor::parse(&required("Cursor", input.cursor)?)?.backup).await;
        Ok(Output::Record(json!({})))
    }
}

/// A restore puts parts into the log as they are, so only a cluster's own may pass.
pub(super) fn signing_key(master: &Master) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, &master.derive::<32>("backup parts"))
}

impl Cursor {
    fn text(&self) -> String {
        [self.backup, self.node, self.partition, self.position].map(hex).join(".")
    }

    fn parse(text: &str) -> Result<Self> {
        let numbers = text.splitn(4, '.').map(|number| u64::from_str_radix(number, 16).ok());
        match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[backup, node, partition, position]) => {
                Ok(Self { backup, node, partition, position })
            }
            _ => Err(validation("Cursor is not one that a backup gave.")),
        }
    }
}
