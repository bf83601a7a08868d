//! Whatever happens to one file, a store says that it is damaged or shows an earlier state of
//! itself. The count of syncs finds the second, but could not find a hole.

use std::ops::ControlFlow;
use std::panic::{catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, iter, thread};

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::rocks::Rocks;
use super::{Change, Purpose, Store, View, key, tagged};
use crate::tests::crashed_copy;
use crate::{OpenError, Stop, on_stop};

const BATCHES: u64 = 14;
const FLUSH_EVERY: u64 = 4;
const HARMS_OF_EACH_KIND: usize = 12;

#[derive(Debug)]
enum Harm {
    Delete,
    Truncate { to: usize },
    Flip { bit: usize },
}

#[test]
fn a_damaged_log_never_shows_a_hole_or_a_wrong_value() {
    assert_damage_is_noticed(Purpose::Log);
}

#[test]
fn damaged_checkpoints_never_show_a_hole_or_a_wrong_value() {
    assert_damage_is_noticed(Purpose::Checkpoints);
}

#[test]
fn a_former_value_is_erased_once_no_view_shows_it() {
    let dir = TempDir::new().unwrap();
    let store = Arc::new(Rocks::create(dir.path(), Purpose::Checkpoints, 1 << 20).unwrap());
    let put = |text: &'static str| store.write(vec![Change::Put(key(0, &[]), text.into())], false);
    put("the former key");
    let view = store.clone().view();
    put("the present key");
    thread::scope(|scope| {
        scope.spawn(|| store.erase_former_values(tagged(0)));
        thread::sleep(Duration::from_millis(300));
        drop(view);
    });
    drop(store);
    let read = |(name, _)| fs::read(dir.path().join(name)).unwrap();
    let files = files_with_data(dir.path()).into_iter().flat_map(read).collect::<Vec<_>>();
    let files = String::from_utf8_lossy(&files);
    assert!(files.contains("the present key") && !files.contains("the former key"));
}

fn assert_damage_is_noticed(purpose: Purpose) {
    on_stop(|why| resume_unwind(Box::new(why)));
    let dir = TempDir::new().unwrap();
    let store = Rocks::create(dir.path(), purpose, 1 << 20).unwrap();
    for number in 0..BATCHES {
        store.write(vec![Change::Put(key(0, &[number]), value(number))], purpose == Purpose::Log);
        if number % FLUSH_EVERY == FLUSH_EVERY - 1 {
            store.flush();
        }
    }
    let whole = crashed_copy(dir.path());
    assert!(batches_in(crashed_copy(whole.path()).path(), purpose) >= Some(12));

    let (mut rng, mut noticed) = (StdRng::seed_from_u64(1), 0);
    for (name, size) in files_with_data(whole.path()) {
        let mut drawn = |_| {
            let (to, bit) = (rng.random_range(0..size), rng.random_range(0..8 * size));
            [Harm::Truncate { to }, Harm::Flip { bit }]
        };
        for harm in iter::once(Harm::Delete).chain((0..HARMS_OF_EACH_KIND).flat_map(&mut drawn)) {
            let copy = crashed_copy(whole.path());
            println!("{}: {harm:?}", name.display());
            harm.do_to(&copy.path().join(&name));
            if batches_in(copy.path(), purpose).is_none() {
                noticed += 1;
                assert_eq!(batches_in(copy.path(), purpose), None, "a restart hid the damage");
            }
        }
    }
    assert!(noticed > 4 * HARMS_OF_EACH_KIND, "only {noticed} harms were noticed");
}

/// `None` if the store says that it is damaged.
fn batches_in(dir: &Path, purpose: Purpose) -> Option<u64> {
    let read = catch_unwind(|| {
        let store = match open(dir, purpose) {
            Err(OpenError::Damaged(_)) => return None,
            opened => opened.unwrap(),
        };
        let mut count = 0;
        store.scan(tagged(0), &mut |found, stored| {
            assert!(found == key(0, &[count]) && stored == value(count), "batch {count} is wrong");
            count += 1;
            ControlFlow::Continue(())
        });
        Some(count)
    });
    read.unwrap_or_else(|why| match why.downcast_ref() {
        Some(Stop::Damaged) => None,
        _ => resume_unwind(why),
    })
}

fn open(dir: &Path, purpose: Purpose) -> Result<Rocks, OpenError> {
    Rocks::open(dir, purpose, 1 << 20)
}

/// Every other one is large enough for a blob file.
fn value(number: u64) -> Bytes {
    vec![number as u8; if number.is_multiple_of(2) { 50 } else { 5000 }].into()
}

fn files_with_data(dir: &Path) -> Vec<(PathBuf, usize)> {
    let files = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let files =
        files.map(|it| (PathBuf::from(it.file_name()), it.metadata().unwrap().len() as usize));
    let is_read =
        |name: &Path| !["LOG", "OPTIONS"].iter().any(|it| name.to_str().unwrap().starts_with(it));
    let mut files: Vec<_> = files.filter(|(name, size)| *size > 0 && is_read(name)).collect();
    files.sort();
    files
}

impl Harm {
    fn do_to(&self, file: &Path) {
        let mut bytes = fs::read(file).unwrap();
        match *self {
            Self::Delete => return fs::remove_file(file).unwrap(),
            Self::Truncate { to } => bytes.truncate(to),
            Self::Flip { bit } => bytes[bit / 8] ^= 1 << (bit % 8),
        }
        fs::write(file, bytes).unwrap();
    }
}
