//! The actions that send: one message, a batch, or an import.

use ferryq_catalog::Queue;
use ferryq_queue::{Key, NewMessage};
use uuid::Uuid;

use crate::input::{Batch, ImportMessages, SendMessage, required};
use crate::message::ids;
use crate::metrics::Tally;
use crate::output::{Entry, Sent};
use crate::pack::{Packer, require_fifo_ids, required_body, size};
use crate::queues::limits::MAX_MESSAGE_BYTES;
use crate::{Caller, Error, ErrorKind, Output, Result, Service, batch};

impl Service {
    pub(crate) async fn send_message(
        &self,
        caller: &Caller<'_>,
        mut input: SendMessage<'_>,
    ) -> Result<Output> {
        let url = required("QueueUrl", input.queue_url.take())?;
        required_body(input.message_body.as_ref())?;
        let queue = self.queue_at(caller, &url).await?;
        require_fifo_ids(&queue, &input)?;
        let packer = self.packer(caller, &queue, "One or more parameters are invalid.").await?;
        let bytes = size(&input);
        let (message, mut sent) = packer.pack(input)?;
        self.store(&queue, vec![message], [(&mut sent, bytes)]).await?;
        Ok(Output::Sent(sent))
    }

    pub(crate) async fn send_message_batch(
        &self,
        caller: &Caller<'_>,
        input: Batch<'_, SendMessage<'_>>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, &required("QueueUrl", input.queue_url)?).await?;
        let (ids, entries) =
            batch::split_ids("SendMessageBatch", input.entries, |it| it.id.take())?;
        check_total_size(&entries)?;
        // These fail the whole batch, and all with one code.
        let have_ids = entries.iter().try_for_each(|entry| require_fifo_ids(&queue, entry));
        have_ids.map_err(|error| Error::invalid(error.message))?;
        let packer =
            self.packer(caller, &queue, "One or more parameters cannot be validated.").await?;
        let (mut messages, mut sizes) = (Vec::with_capacity(entries.len()), Vec::new());
        let results = entries.into_iter().map(|entry| {
            let bytes = size(&entry);
            let (message, sent) = packer.pack(entry)?;
            sizes.push(bytes);
            messages.push(message);
            Ok(sent)
        });
        let mut results = batch::join_ids(ids, results);
        if !messages.is_empty() {
            let answers = results.iter_mut().flat_map(|entry| &mut entry.result);
            self.store(&queue, messages, answers.zip(sizes)).await?;
        }
        Ok(Output::SentBatch(results))
    }

    /// Stores all of many messages, in order, or none. The answer lists those that stand in the way.
    pub(crate) async fn import_messages(
        &self,
        caller: &Caller<'_>,
        input: ImportMessages<'_>,
    ) -> Result<Output> {
        let queue = self.queue_at(caller, &required("QueueUrl", input.queue_url)?).await?;
        let entries = required("Entries", input.entries.filter(|it| !it.is_empty()))?;
        let entries = entries.items("Entries")?;
        if entries.len() > 1 {
            check_total_size(&entries)?;
        }
        let packer = self.packer(caller, &queue, "The message is too long.").await?;
        let (mut messages, mut answers, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for (index, entry) in entries.into_iter().enumerate() {
            let bytes = size(&entry);
            match require_fifo_ids(&queue, &entry).and_then(|()| packer.pack(entry)) {
                Ok((message, sent)) => {
                    messages.push(message);
                    answers.push((sent, bytes));
                }
                Err(error) => failed.push(Entry { id: index.to_string(), result: Err(error) }),
            }
        }
        let mut stored = 0;
        if failed.is_empty() && input.dry_run != Some(true) {
            let answers = answers.iter_mut().map(|(sent, bytes)| (sent, *bytes));
            stored = self.store(&queue, messages, answers).await? as u64;
        }
        Ok(Output::Imported { stored, failed })
    }

    /// For messages that no client waits to hear about one by one. Each comes with its size.
    pub(crate) async fn pack_and_store(
        &self,
        packer: &Packer<'_>,
        queue: &Queue,
        entries: Vec<(SendMessage<'_>, usize)>,
    ) -> Result<()> {
        let (entries, sizes): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let packed = entries.into_iter().map(|entry| packer.pack(entry));
        let (messages, mut sent): (Vec<_>, Vec<_>) = packed.collect::<Result<_>>()?;
        self.store(queue, messages, sent.iter_mut().zip(sizes)).await.map(drop)
    }

    /// A FIFO queue completes each message's answer: a duplicate gets the original's id and number.
    /// Each answer comes with its message's size. Gives how many were no duplicates.
    async fn store(
        &self,
        queue: &Queue,
        messages: Vec<NewMessage>,
        answers: impl IntoIterator<Item = (&mut Sent, usize)>,
    ) -> Result<usize> {
        let mut sequenced = self.backend.send(queue, messages).await?.into_iter();
        let (mut added, mut bytes, mut duplicates) = (0, 0, 0);
        for (sent, size) in answers {
            let own_id = sent.id;
            if let Some((partition_index, stored)) = sequenced.next() {
                let Key { high, low } =
                    stored.message_id.ok_or_else(|| Error::unexpected(stored))?;
                sent.id = Uuid::from_u64_pair(high, low);
                sent.sequence_number = Some(ids::sequence_number(partition_index, stored.sequence));
            }
            match sent.id == own_id {
                true => (added, bytes) = (added + 1, bytes + size),
                false => duplicates += 1,
            }
        }
        self.tally(
            queue,
            &[(Tally::Sent, added), (Tally::SentBytes, bytes), (Tally::Deduplicated, duplicates)],
        );
        Ok(added)
    }
}

fn check_total_size(entries: &[SendMessage<'_>]) -> Result<()> {
    let total: usize = entries.iter().map(size).sum();
    if total > MAX_MESSAGE_BYTES as usize {
        return Err(ErrorKind::BatchRequestTooLong.with(format!(
            "Batch requests cannot be longer than {MAX_MESSAGE_BYTES} bytes. \
             You have sent {total} bytes."
        )));
    }
    Ok(())
}
