//! The only module that knows RocksDB: an ordered key-value store with atomic batches.
//!
//! Every call blocks, so none may run on an async worker. An error after opening is fatal.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DBRawIterator, DBRecoveryMode, FlushOptions,
    LogLevel, Options, ReadOptions, Snapshot, WriteBatch, WriteOptions, properties,
};

use crate::OrFatal;

const MIB: usize = 1 << 20;
const READ_FAILED: &str = "a read from the data directory failed";
const WRITE_FAILED: &str = "a write to the data directory failed";

pub(crate) type Keys = Range<Vec<u8>>;

/// A key of one tag byte and big-endian numbers, which sorts as they do.
pub(crate) fn key(tag: u8, numbers: &[u64]) -> Vec<u8> {
    let mut key = Vec::with_capacity(1 + 8 * numbers.len());
    key.push(tag);
    numbers.iter().for_each(|number| key.extend_from_slice(&number.to_be_bytes()));
    key
}

/// The number at `position` of a key that [`key`] made.
pub(crate) fn number_in(key: &[u8], position: usize) -> u64 {
    u64::from_be_bytes(*key[1 + 8 * position..].first_chunk().expect("a key holds its numbers"))
}

/// Every key that starts with `tag`.
pub(crate) fn tagged(tag: u8) -> Keys {
    vec![tag]..vec![tag + 1]
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task as well.
        Err(_) => std::future::pending().await,
    }
}

#[derive(Default)]
pub(crate) struct Batch(WriteBatch);

impl Batch {
    pub(crate) fn put(&mut self, key: &[u8], value: &[u8]) {
        self.0.put(key, value);
    }

    pub(crate) fn delete(&mut self, key: &[u8]) {
        self.0.delete(key);
    }

    pub(crate) fn delete_range(&mut self, keys: &Keys) {
        self.0.delete_range(&keys.start, &keys.end);
    }
}

pub(crate) struct Disk {
    db: DB,
    write_options: WriteOptions,
    /// The ranges that wait for a compaction. The first is the one in progress.
    to_reclaim: Mutex<VecDeque<Keys>>,
    reclaimer: Mutex<Option<JoinHandle<()>>>,
}

impl Disk {
    /// A store in which a write is durable when it returns.
    pub(crate) fn open_synced(path: &Path) -> Result<Self, rocksdb::Error> {
        let mut options = common_options();
        // The default would silently drop everything after a damaged record.
        options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
        // Above what is written between checkpoints, so that entries die before they are flushed.
        options.set_write_buffer_size(128 * MIB);
        options.set_track_and_verify_wals_in_manifest(true);
        let mut write_options = WriteOptions::new();
        write_options.set_sync(true);
        Self::open(path, &options, write_options)
    }

    /// A store in which writes become durable in order, and for certain only by [`Self::flush`].
    pub(crate) fn open_buffered(path: &Path) -> Result<Self, rocksdb::Error> {
        let mut options = common_options();
        options.set_write_buffer_size(32 * MIB);
        options.set_enable_blob_files(true);
        options.set_min_blob_size(4096);
        options.set_enable_blob_gc(true);
        options.set_blob_gc_force_threshold(0.5);
        options.add_compact_on_deletion_collector_factory(10_000, 5_000, 0.5);
        let mut write_options = WriteOptions::new();
        write_options.disable_wal(true);
        Self::open(path, &options, write_options)
    }

    fn open(
        path: &Path,
        options: &Options,
        write_options: WriteOptions,
    ) -> Result<Self, rocksdb::Error> {
        Ok(Self {
            db: DB::open(options, path)?,
            write_options,
            to_reclaim: Mutex::default(),
            reclaimer: Mutex::default(),
        })
    }

    pub(crate) fn write(&self, batch: Batch) {
        self.db.write_opt(batch.0, &self.write_options).or_fatal(WRITE_FAILED);
    }

    pub(crate) fn flush(&self) {
        self.db.flush().or_fatal(WRITE_FAILED);
    }

    /// Gives the space of a deleted range back, in the background. On a quiet store nothing else
    /// would start the compaction.
    pub(crate) fn reclaim(self: &Arc<Self>, keys: Keys) {
        let mut waiting = self.to_reclaim.lock();
        if waiting.iter().skip(1).any(|other| *other == keys) {
            return;
        }
        waiting.push_back(keys.clone());
        if waiting.len() == 1 {
            let disk = self.clone();
            *self.reclaimer.lock() = Some(thread::spawn(move || {
                let mut next = Some(keys);
                while let Some(keys) = next {
                    disk.db.compact_range(Some(keys.start), Some(keys.end));
                    let mut waiting = disk.to_reclaim.lock();
                    waiting.pop_front();
                    next = waiting.front().cloned();
                }
            }));
        }
    }

    /// Waits for background work, so that the store closes on the thread that drops it. RocksDB
    /// aborts the process if it is still closing when that ends.
    pub(crate) fn finish(&self) {
        let reclaimer = self.reclaimer.lock().take();
        reclaimer.map(JoinHandle::join);
    }

    /// Of the files that hold flushed keys.
    pub(crate) fn size(&self) -> u64 {
        let size = self.db.property_int_value(properties::LIVE_SST_FILES_SIZE);
        size.or_fatal(READ_FAILED).unwrap_or_default()
    }

    /// Starts a flush if much is held in memory, without waiting for it.
    pub(crate) fn release_memory(&self) {
        let held = self.db.property_int_value(properties::CUR_SIZE_ACTIVE_MEM_TABLE);
        if held.or_fatal(READ_FAILED) > Some(16 * MIB as u64) {
            let mut options = FlushOptions::new();
            options.set_wait(false);
            self.db.flush_opt(&options).or_fatal(WRITE_FAILED);
        }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.db.get(key).or_fatal(READ_FAILED)
    }

    pub(crate) fn scan(&self, keys: Keys, visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>) {
        scan(self.db.raw_iterator_opt(bounded(keys)), visit);
    }

    pub(crate) fn last_value(&self, keys: Keys) -> Option<Vec<u8>> {
        let mut cursor = self.db.raw_iterator_opt(bounded(keys));
        cursor.seek_to_last();
        cursor.status().or_fatal(READ_FAILED);
        cursor.value().map(<[u8]>::to_vec)
    }

    pub(crate) fn approximate_size(&self, keys: &Keys) -> u64 {
        self.db.get_approximate_sizes(&[rocksdb::Range::new(&keys.start, &keys.end)])[0]
    }

    pub(crate) fn view(self: &Arc<Self>) -> View {
        View::new(self.clone(), |disk| disk.db.snapshot())
    }
}

self_cell::self_cell!(
    /// The store as it was at one moment.
    pub(crate) struct View {
        owner: Arc<Disk>,
        #[covariant]
        dependent: Snapshot,
    }
);

impl View {
    pub(crate) fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.borrow_dependent().get(key).or_fatal(READ_FAILED)
    }

    pub(crate) fn scan(&self, keys: Keys, visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>) {
        scan(self.borrow_dependent().raw_iterator_opt(bounded(keys)), visit);
    }
}

fn scan(mut cursor: DBRawIterator<'_>, mut visit: impl FnMut(&[u8], &[u8]) -> ControlFlow<()>) {
    cursor.seek_to_first();
    while cursor.item().is_some_and(|(key, value)| visit(key, value).is_continue()) {
        cursor.next();
    }
    cursor.status().or_fatal(READ_FAILED);
}

fn bounded(keys: Keys) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_lower_bound(keys.start);
    options.set_iterate_upper_bound(keys.end);
    options
}

fn common_options() -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_size(32 << 10);
    table.set_block_cache(&Cache::new_lru_cache(8 * MIB));

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    // Not every build of RocksDB has the same codecs, and any build must open any directory.
    options.set_compression_type(DBCompressionType::None);
    options.set_max_write_buffer_number(3);
    options.set_max_background_jobs(3);
    // A stall would freeze every group. Writers are held back by checkpoints and free space instead.
    options.set_level_zero_slowdown_writes_trigger(1000);
    options.set_level_zero_stop_writes_trigger(2000);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(3);
    options.set_stats_dump_period_sec(0);
    options
}
