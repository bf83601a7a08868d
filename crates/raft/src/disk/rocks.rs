//! The only module that knows RocksDB.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, CStrLike, Cache, CompactOptions, DB,
    DBCompressionType, DBRawIterator, DBRecoveryMode, Error, ErrorKind, FlushOptions, LogLevel,
    Options, ReadOptions, Snapshot, WriteBatch, WriteOptions, properties,
};

use super::{Change, Keys, Purpose, Store, View, Visitor};
use crate::{OpenError, damaged, fatal};

const MIB: u64 = 1 << 20;
/// Buffers and files stop growing with the checkpoint size here.
const LARGEST_UNIT: u64 = 64 * MIB;
const OLDEST_SNAPSHOT_SEQUENCE: &str = "rocksdb.oldest-snapshot-sequence";
const LOOK_FOR_OLD_VIEWS: Duration = Duration::from_millis(100);
const READ_FAILED: &str = "a read from the data directory failed";
const WRITE_FAILED: &str = "a write to the data directory failed";

pub(super) struct Rocks {
    db: DB,
    purpose: Purpose,
    /// The ranges that wait for a compaction. The first is the one in progress.
    to_reclaim: Mutex<VecDeque<Keys>>,
    reclaimer: Mutex<Option<JoinHandle<()>>>,
    rewrites_blobs: Mutex<bool>,
}

impl Rocks {
    pub(super) fn create(
        path: &Path,
        purpose: Purpose,
        checkpoint_bytes: u64,
    ) -> Result<Self, OpenError> {
        let mut options = options_for(purpose, checkpoint_bytes);
        options.create_if_missing(true);
        Self::open_with(&options, path, purpose)
    }

    /// Never creates: RocksDB would take a store without `CURRENT` for new, and delete its files.
    pub(super) fn open(
        path: &Path,
        purpose: Purpose,
        checkpoint_bytes: u64,
    ) -> Result<Self, OpenError> {
        Self::open_with(&options_for(purpose, checkpoint_bytes), path, purpose)
    }

    fn open_with(options: &Options, path: &Path, purpose: Purpose) -> Result<Self, OpenError> {
        let db = DB::open(options, path).map_err(|error| match is_damage(&error) {
            true => OpenError::Damaged(error.into()),
            false => OpenError::Unreadable(path.into(), error.into()),
        })?;
        Ok(Self {
            db,
            purpose,
            to_reclaim: Mutex::default(),
            reclaimer: Mutex::default(),
            rewrites_blobs: Mutex::new(false),
        })
    }

    fn property(&self, name: impl CStrLike) -> u64 {
        self.db.property_int_value(name).or_stop(READ_FAILED).unwrap_or_default()
    }
}

impl View for Rocks {
    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.db.get(key).or_stop(READ_FAILED)
    }

    fn scan(&self, keys: Keys, visit: Visitor<'_>) {
        scan(self.db.raw_iterator_opt(bounded(keys)), visit);
    }
}

impl Store for Rocks {
    fn write(&self, changes: Vec<Change>, sync: bool) {
        let mut batch = WriteBatch::with_capacity_bytes(changes.iter().map(Change::size).sum());
        for change in changes {
            match change {
                Change::Put(key, value) => batch.put(key, value),
                Change::Delete(key) => batch.delete(key),
                Change::DeleteRange(keys) => batch.delete_range(keys.start, keys.end),
            }
        }
        let mut options = WriteOptions::new();
        options.set_sync(sync);
        options.disable_wal(self.purpose == Purpose::Checkpoints);
        self.db.write_opt(batch, &options).or_stop(WRITE_FAILED);
    }

    fn flush(&self) {
        self.db.flush().or_stop(WRITE_FAILED);
    }

    fn last_value(&self, keys: Keys) -> Option<Vec<u8>> {
        let mut cursor = self.db.raw_iterator_opt(bounded(keys));
        cursor.seek_to_last();
        cursor.status().or_stop(READ_FAILED);
        cursor.value().map(<[u8]>::to_vec)
    }

    fn approximate_size(&self, keys: &Keys) -> u64 {
        self.db.get_approximate_sizes(&[rocksdb::Range::new(&keys.start, &keys.end)])[0]
    }

    fn view(self: Arc<Self>) -> Box<dyn View> {
        Box::new(Frozen::new(self, |rocks| rocks.db.snapshot()))
    }

    /// On a quiet store nothing else would start the compaction.
    fn reclaim(self: Arc<Self>, keys: Keys) {
        let mut waiting = self.to_reclaim.lock();
        if let Some(later) = waiting.iter_mut().skip(1).find(|it| it.start == keys.start) {
            later.end = keys.end.max(later.end.clone());
            return;
        }
        waiting.push_back(keys.clone());
        if waiting.len() == 1 {
            let rocks = self.clone();
            *self.reclaimer.lock() = Some(thread::spawn(move || {
                let mut next = Some(keys);
                while let Some(keys) = next {
                    rocks.db.compact_range(Some(keys.start), Some(keys.end));
                    let mut waiting = rocks.to_reclaim.lock();
                    waiting.pop_front();
                    next = waiting.front().cloned();
                }
            }));
        }
    }

    fn erase_former_values(&self, keys: Keys) {
        // Also deletes the write-ahead log.
        self.flush();
        // A compaction keeps whatever a view can still see, such as that of a backup.
        let latest = self.db.latest_sequence_number();
        while self.property(properties::NUM_SNAPSHOTS) > 0
            && self.property(OLDEST_SNAPSHOT_SEQUENCE) < latest
        {
            thread::sleep(LOOK_FOR_OLD_VIEWS);
        }
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        self.db.compact_range_opt(Some(keys.start), Some(keys.end), &options);
        // The C API drops a compaction's status, but a store in error refuses this.
        self.flush();
    }

    fn release_memory(&self, above_bytes: u64) {
        if self.property(properties::CUR_SIZE_ACTIVE_MEM_TABLE) > above_bytes {
            let mut options = FlushOptions::new();
            options.set_wait(false);
            self.db.flush_opt(&options).or_stop(WRITE_FAILED);
        }
    }

    fn size(&self) -> u64 {
        self.property(properties::LIVE_SST_FILES_SIZE)
    }

    /// One compaction may copy the oldest quarter of the blob files, which can hold nearly all the
    /// bytes. Without that, a blob file still goes once all its blobs have.
    fn keep_within(&self, free_bytes: u64) {
        let blobs = self.property("rocksdb.total-blob-file-size");
        let has_room = blobs <= free_bytes;
        let mut rewrites = self.rewrites_blobs.lock();
        let option = [("enable_blob_garbage_collection", if has_room { "true" } else { "false" })];
        if *rewrites != has_room && self.db.set_options(&option).is_ok() {
            *rewrites = has_room;
        }
    }

    /// The store must close on the thread that drops it: RocksDB aborts the process if it is still
    /// closing when that ends.
    fn finish(&self) {
        let reclaimer = self.reclaimer.lock().take();
        reclaimer.map(JoinHandle::join);
    }
}

self_cell::self_cell!(
    struct Frozen {
        owner: Arc<Rocks>,
        #[covariant]
        dependent: Snapshot,
    }
);

impl View for Frozen {
    fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.borrow_dependent().get(key).or_stop(READ_FAILED)
    }

    fn scan(&self, keys: Keys, visit: Visitor<'_>) {
        scan(self.borrow_dependent().raw_iterator_opt(bounded(keys)), visit);
    }
}

fn scan(mut cursor: DBRawIterator<'_>, visit: Visitor<'_>) {
    cursor.seek_to_first();
    while cursor.item().is_some_and(|(key, value)| visit(key, value).is_continue()) {
        cursor.next();
    }
    cursor.status().or_stop(READ_FAILED);
}

fn bounded(keys: Keys) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_iterate_lower_bound(keys.start);
    options.set_iterate_upper_bound(keys.end);
    options
}

/// A full or failing disk is not damage: its files are good once it works again.
fn is_damage(error: &Error) -> bool {
    let is_missing = ["No such file or directory", "does not exist (create_if_missing is false)"];
    error.kind() == ErrorKind::Corruption || is_missing.iter().any(|it| error.as_ref().contains(it))
}

trait OrStop<T> {
    fn or_stop(self, what: &str) -> T;
}

impl<T> OrStop<T> for Result<T, Error> {
    fn or_stop(self, what: &str) -> T {
        self.unwrap_or_else(|it| if is_damage(&it) { damaged(it) } else { fatal(what, it) })
    }
}

fn options_for(purpose: Purpose, checkpoint_bytes: u64) -> Options {
    let unit = checkpoint_bytes.min(LARGEST_UNIT);
    match purpose {
        Purpose::Log => log_options(unit),
        Purpose::Checkpoints => checkpoint_options(unit),
    }
}

fn log_options(unit: u64) -> Options {
    // Finds a write-ahead log that is gone, which a shortened manifest would hide.
    let options = common_options(unit).get_options_from_string("track_and_verify_wals=true");
    let mut options = options.expect("RocksDB knows the option");
    options.set_track_and_verify_wals_in_manifest(true);
    // The default would silently drop everything after a damaged record.
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    // Above what is written between checkpoints, so that entries die before they are flushed.
    options.set_write_buffer_size(2 * unit as usize);
    // With one column family, this only bounds the disk that is allocated ahead.
    options.set_max_total_wal_size(unit / 8);
    options
}

fn checkpoint_options(unit: u64) -> Options {
    let mut options = common_options(unit);
    options.set_write_buffer_size(unit as usize / 2);
    options.set_enable_blob_files(true);
    options.set_min_blob_size(4096);
    options.set_blob_file_size(unit);
    // Blobs are not rewritten until `keep_within` has found room.
    options.set_blob_gc_force_threshold(0.5);
    // A checkpoint of a draining backlog touches both its ends, so each compaction of one rewrites
    // all that lies between.
    options.set_level_zero_file_num_compaction_trigger(16);
    options
}

fn common_options(unit: u64) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_size(32 << 10);
    table.set_block_cache(&Cache::new_lru_cache(8 * MIB as usize));

    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    // Not every build of RocksDB has the same codecs, and any build must open any directory.
    options.set_compression_type(DBCompressionType::None);
    options.set_max_write_buffer_number(3);
    options.set_max_background_jobs(3);
    // A compaction has to fit into the disk's reserve.
    options.set_target_file_size_base(unit);
    options.set_max_bytes_for_level_base(4 * unit);
    options.set_max_compaction_bytes(4 * unit);
    // A stall would freeze every group. Writers are held back by checkpoints and free space instead.
    options.set_level_zero_slowdown_writes_trigger(1000);
    options.set_level_zero_stop_writes_trigger(2000);
    // The default is as large as the disk's reserve.
    options.set_max_manifest_file_size(4 * MIB as usize);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(3);
    options.set_stats_dump_period_sec(0);
    options
}
