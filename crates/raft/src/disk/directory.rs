//! A data directory on a real disk.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::rocks::Rocks;
use super::{DataDir, DiskSpace, Purpose, Store};
use crate::OpenError;
use crate::host::FORMAT;

const LOG: &str = "log";
const CHECKPOINTS: &str = "checkpoints";
const LOCK: &str = "lock";
/// An empty file, with the number in its name, where no flipped bit can change it.
const FORMAT_MARK: &str = "format-";
const TRUST: &str = "trust-files";
const SET_ASIDE: &str = "set-aside";
/// A disk that damages whatever it is given would otherwise be refilled for ever.
const MOST_SET_ASIDE: u32 = 10;

/// Keeps other processes out while it lives.
pub struct Directory {
    path: PathBuf,
    lock: File,
    is_trusted: bool,
}

impl Directory {
    /// Makes the directory if it is missing.
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let unusable = |error| OpenError::Unusable(path.into(), error);
        create_private(path).map_err(unusable)?;
        // RocksDB writes as it opens, and may take a newer version's files for damage.
        let names = fs::read_dir(path).map_err(unusable)?.flatten().map(|it| it.file_name());
        let formats = names.filter_map(|it| it.to_str()?.strip_prefix(FORMAT_MARK)?.parse().ok());
        if let Some(format) = formats.max().filter(|&format: &u32| format != FORMAT) {
            return Err(OpenError::OtherFormat(format));
        }
        let lock = File::create(path.join(LOCK)).map_err(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(OpenError::InUse(path.into())),
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
        }
        let is_trusted = fs::remove_file(path.join(TRUST)).is_ok();
        Ok(Self { path: path.into(), lock, is_trusted })
    }

    /// Moves both stores out of the way, and says where to. Nothing may use them afterwards.
    pub fn set_aside(&self) -> io::Result<PathBuf> {
        let identity = |it: fs::Metadata| (it.dev(), it.ino());
        if fs::metadata(self.path.join(LOCK)).map(identity).ok()
            != Some(identity(self.lock.metadata()?))
        {
            return Err(io::Error::other("the data directory was moved or unmounted"));
        }
        let parent = self.path.join(SET_ASIDE);
        let mut places = (1..=MOST_SET_ASIDE).map(|number| parent.join(number.to_string()));
        let place = places.find(|place| !place.exists()).ok_or_else(|| {
            io::Error::other(format!("{} holds {MOST_SET_ASIDE} sets already", parent.display()))
        })?;
        create_private(&place)?;
        sync_with_ancestors(&place)?;
        // The log holds the node's identity, so it goes first. Checkpoints alone are damage again.
        for store in [LOG, CHECKPOINTS].into_iter().filter(|it| self.path.join(it).exists()) {
            fs::rename(self.path.join(store), place.join(store))?;
        }
        sync_with_ancestors(&place)?;
        Ok(place)
    }
}

impl DataDir for Directory {
    fn open(&self, purpose: Purpose, checkpoint_bytes: u64) -> Result<Arc<dyn Store>, OpenError> {
        let path = self.path.join(if purpose == Purpose::Log { LOG } else { CHECKPOINTS });
        let unusable = |error| OpenError::Unusable(self.path.clone(), error);
        // A store that a crash left half made would look damaged.
        if !path.try_exists().map_err(unusable)? {
            let new = path.with_extension("new");
            fs::remove_dir_all(&new).unwrap_or_default();
            create_private(&new).map_err(unusable)?;
            drop(Rocks::create(&new, purpose, checkpoint_bytes)?);
            fs::rename(new, &path).and_then(|()| sync_with_ancestors(&path)).map_err(unusable)?;
        }
        Ok(Arc::new(Rocks::open(&path, purpose, checkpoint_bytes)?))
    }

    fn space(&self) -> Option<DiskSpace> {
        let disk = rustix::fs::statvfs(&self.path).ok().filter(|disk| disk.f_blocks > 0)?;
        let bytes = |blocks| blocks * disk.f_frsize;
        Some(DiskSpace { free_bytes: bytes(disk.f_bavail), total_bytes: bytes(disk.f_blocks) })
    }

    fn has_set_aside(&self) -> bool {
        self.path.join(SET_ASIDE).exists()
    }

    fn mark_format(&self) {
        // The log says it too, so a full disk need not stop the node here.
        let mark = File::create(self.path.join(format!("{FORMAT_MARK}{FORMAT}")));
        mark.and_then(|_| File::open(&self.path)?.sync_all()).unwrap_or_default();
    }

    fn is_trusted(&self) -> bool {
        self.is_trusted
    }
}

/// Messages and keys are for the user that runs the server alone, whoever made the parent.
fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// RocksDB syncs its own directories, but not the entries that lead to them.
fn sync_with_ancestors(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()?;
    // A parent that this user cannot read is not one that the server made.
    let dir = dir.canonicalize()?;
    dir.ancestors().skip(1).map_while(|it| File::open(it).ok()).for_each(|it| drop(it.sync_all()));
    Ok(())
}
