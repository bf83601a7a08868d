//! The one thread that writes the log. Whatever was queued during a sync goes into the next.
//!
//! Invariant: writes reach the disk in the order they were queued, and those queued together do so
//! atomically.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};
use prost::Message;
use tokio::sync::oneshot;

use super::ENTRY;
use crate::codec::Entry;
use crate::disk::{Batch, Disk, Keys, key};
use crate::{GroupId, OrFatal, proto};

pub(crate) enum Write {
    Entry(GroupId, Entry),
    Put(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    DeleteRange(Keys),
}

/// Numbers the batch that a write is part of.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
pub(crate) struct Writer {
    queue: Mutex<Queue>,
    wanted: Condvar,
    batches_synced: AtomicU64,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

#[derive(Default)]
struct Queue {
    writes: Vec<Write>,
    on_synced: Vec<Box<dyn FnOnce() + Send>>,
    batches_taken: u64,
    stopped: bool,
}

impl Writer {
    pub(super) fn start(disk: Arc<Disk>) -> Arc<Self> {
        let writer = Arc::new(Self::default());
        let running = writer.clone();
        let thread =
            thread::Builder::new().name("log-writer".into()).spawn(move || running.run(&disk));
        *writer.thread.lock() = Some(thread.or_fatal("the log writer could not start"));
        writer
    }

    /// Returns once the thread has let go of the store.
    pub(super) fn stop(&self) {
        self.queue.lock().stopped = true;
        self.wanted.notify_one();
        self.thread.lock().take().map(thread::JoinHandle::join);
    }

    /// Queues a write that nobody waits for. It rides with the next one that is synced.
    pub(crate) fn write_later(&self, write: Write) {
        self.queue.lock().writes.push(write);
    }

    pub(crate) fn write_then(
        &self,
        writes: impl IntoIterator<Item = Write>,
        on_synced: impl FnOnce() + Send + 'static,
    ) -> Ticket {
        let mut queue = self.queue.lock();
        queue.writes.extend(writes);
        queue.on_synced.push(Box::new(on_synced));
        let ticket = Ticket(queue.batches_taken);
        drop(queue);
        self.wanted.notify_one();
        ticket
    }

    /// Resolves once these writes, and all before them, are on disk.
    pub(crate) fn write(&self, writes: impl IntoIterator<Item = Write>) -> Synced {
        let (done, synced) = oneshot::channel();
        self.write_then(writes, move || done.send(()).unwrap_or_default());
        Synced(synced)
    }

    pub(crate) fn is_synced(&self, ticket: Ticket) -> bool {
        ticket.0 < self.batches_synced.load(Ordering::Acquire)
    }

    fn run(&self, disk: &Disk) {
        let (mut writes, mut on_synced, mut buffer) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            let mut queue = self.queue.lock();
            self.wanted.wait_while(&mut queue, |it| it.on_synced.is_empty() && !it.stopped);
            if queue.on_synced.is_empty() {
                return;
            }
            mem::swap(&mut queue.writes, &mut writes);
            mem::swap(&mut queue.on_synced, &mut on_synced);
            queue.batches_taken += 1;
            drop(queue);

            if !writes.is_empty() {
                disk.write(encode(writes.drain(..), &mut buffer));
            }
            self.batches_synced.fetch_add(1, Ordering::Release);
            on_synced.drain(..).for_each(|notify| notify());
        }
    }
}

#[must_use]
pub(crate) struct Synced(oneshot::Receiver<()>);

impl Synced {
    pub(crate) async fn wait(self) {
        self.0.await.expect("the log writer answers everything that it is given");
    }

    pub(crate) fn block(self) {
        self.0.blocking_recv().expect("the log writer answers everything that it is given");
    }
}

fn encode(writes: impl Iterator<Item = Write>, buffer: &mut Vec<u8>) -> Batch {
    let mut batch = Batch::default();
    for write in writes {
        match write {
            Write::Entry(group, entry) => {
                buffer.clear();
                proto::Entry::from(&entry).encode(buffer).expect("a vector grows as needed");
                batch.put(&key(ENTRY, &[group, entry.log_id.index]), buffer);
            }
            Write::Put(key, value) => batch.put(&key, &value),
            Write::Delete(key) => batch.delete(&key),
            Write::DeleteRange(keys) => batch.delete_range(&keys),
        }
    }
    batch
}
