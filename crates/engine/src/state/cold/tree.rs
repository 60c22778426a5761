//! The LSM tree under a [`super::ColdStore`], and the thread that merges its files.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use lsm_tree::compaction::filter::Context;
use lsm_tree::compaction::{CompactionFilter, Factory, ItemAccessor, Leveled, Verdict};
use lsm_tree::config::{BlockSizePolicy, PinningPolicy, RestartIntervalPolicy};
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, KvSeparationOptions, Result, SeqNo, SequenceNumberCounter,
};

use crate::memory::{Memory, TemporaryFolder};

/// Nothing reads a snapshot, so every read sees the newest version and no older one is kept.
pub const NEWEST: SeqNo = SeqNo::MAX;
/// A lookup reads, checks and searches one block.
const BLOCK_BYTES: u32 = 2 << 10;
/// A value of this size lies in a file of its own kind, which merges leave alone until most of it is garbage.
const BLOB_BYTES_MIN: u32 = 384;
/// Within a block, it decodes at most so many keys.
const RESTART_KEYS: u8 = 4;
/// The first level holds eight tables, and is rewritten for every eight spills. So a table's size follows the memory's.
const TABLE_BYTES: RangeInclusive<u64> = 8 << 20..=64 << 20;
const OPEN_FILES_MAX: usize = 128;
const UNSORTED_BYTES_MAX: u64 = 1 << 20;
/// Writing waits while a lookup would have to ask more runs than this.
const RUNS_MAX: usize = 24;

/// The numbers that the keys of living shelves start with.
#[derive(Clone, Default)]
struct Spaces {
    live: BTreeSet<u64>,
    next: u64,
}

/// Leaves out of a merge what nobody will read again.
struct Merge {
    spaces: Spaces,
    is_closing: Arc<AtomicBool>,
}

impl CompactionFilter for Merge {
    fn filter_item(&mut self, item: ItemAccessor<'_>, _: &Context) -> Result<Verdict> {
        if self.is_closing.load(Ordering::Relaxed) {
            return Err(std::io::Error::other("the store is closing").into());
        }
        let space = item.key().first_chunk().map_or(0, |space| u64::from_be_bytes(*space));
        Ok(if space < self.spaces.next && !self.spaces.live.contains(&space) {
            Verdict::Destroy
        } else {
            Verdict::Keep
        })
    }
}

#[derive(Default)]
struct Shared {
    spaces: Mutex<Spaces>,
    failure: Mutex<Option<lsm_tree::Error>>,
    is_closing: Arc<AtomicBool>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Factory for Shared {
    fn name(&self) -> &str {
        "dropped shelves"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(Merge { spaces: lock(&self.spaces).clone(), is_closing: Arc::clone(&self.is_closing) })
    }
}

pub struct Tree {
    pub lsm: AnyTree,
    numbers: SequenceNumberCounter,
    shared: Arc<Shared>,
    /// Each message asks for a merge, perhaps after the files of a space have been dropped.
    merger: Option<(Sender<Option<u64>>, JoinHandle<()>)>,
    _folder: TemporaryFolder,
}

impl Tree {
    pub fn open(memory: &Memory, cache_bytes: usize) -> Result<Self> {
        let (folder, numbers, shared) = (memory.temporary_folder()?, SequenceNumberCounter::default(), Arc::default());
        let blobs = KvSeparationOptions::default().separation_threshold(BLOB_BYTES_MIN).file_target_size(256 << 20);
        // Filters and indexes go through the cache in small parts, so that memory does not grow with the data.
        let lsm = Config::new(folder.path().join("tree"), numbers.clone(), SequenceNumberCounter::default())
            .use_cache(Arc::new(Cache::with_capacity_bytes(cache_bytes as u64)))
            .use_descriptor_table(Some(Arc::new(DescriptorTable::new(OPEN_FILES_MAX))))
            .with_kv_separation(Some(blobs.staleness_threshold(0.5).age_cutoff(1.0)))
            .data_block_size_policy(BlockSizePolicy::all(BLOCK_BYTES))
            .data_block_restart_interval_policy(RestartIntervalPolicy::all(RESTART_KEYS))
            .filter_block_partitioning_policy(PinningPolicy::all(true))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .filter_block_pinning_policy(PinningPolicy::disabled())
            .index_block_pinning_policy(PinningPolicy::disabled())
            .with_compaction_filter_factory(Some(Arc::<Shared>::clone(&shared)))
            .open()?;
        let ((sender, inbox), merged, told) = (channel(), lsm.clone(), Arc::clone(&shared));
        let table_bytes = (cache_bytes as u64).clamp(*TABLE_BYTES.start(), *TABLE_BYTES.end());
        let thread = std::thread::Builder::new().name("cold state".into()).spawn(move || {
            let failure = merge(&merged, table_bytes, &told, &inbox).err();
            *lock(&told.failure) = failure;
        })?;
        Ok(Self { lsm, numbers, shared, merger: Some((sender, thread)), _folder: folder })
    }

    pub fn bytes(&self) -> u64 {
        self.lsm.disk_space()
    }

    pub fn new_space(&self) -> u64 {
        let Spaces { live, next } = &mut *lock(&self.shared.spaces);
        live.insert(*next);
        std::mem::replace(next, *next + 1)
    }

    pub fn drop_space(&self, space: u64) {
        lock(&self.shared.spaces).live.remove(&space);
        self.merger.iter().filter(|_| self.bytes() > 0).for_each(|(sender, _)| _ = sender.send(Some(space)));
    }

    /// Sets or removes one key.
    pub fn write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let (_, unsorted_bytes) = match value {
            Some(value) => self.lsm.insert(key, value, self.numbers.next()),
            None => self.lsm.remove(key, self.numbers.next()),
        };
        if unsorted_bytes > UNSORTED_BYTES_MAX {
            self.lsm.flush_active_memtable(NEWEST)?;
            self.file_added()?;
        }
        Ok(())
    }

    pub fn file_added(&self) -> Result<()> {
        let Some((sender, thread)) = &self.merger else { return Ok(()) };
        let _ = sender.send(None);
        while self.lsm.l0_run_count() > RUNS_MAX && !thread.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
        }
        lock(&self.shared.failure).take().map_or(Ok(()), Err)
    }
}

fn merge(lsm: &AnyTree, table_bytes: u64, shared: &Shared, inbox: &Receiver<Option<u64>>) -> Result<()> {
    let strategy = Arc::new(Leveled::default().with_l0_threshold(8).with_table_target_size(table_bytes));
    for dropped in inbox.iter().take_while(|_| !shared.is_closing.load(Ordering::Relaxed)) {
        if let Some(space) = dropped {
            // A file may also hold the keys of neighbours that went earlier.
            let Spaces { live, next } = lock(&shared.spaces).clone();
            let first = live.range(..space).next_back().map_or(0, |before| before + 1);
            lsm.drop_range(first.to_be_bytes()..live.range(space..).next().unwrap_or(&next).to_be_bytes())?;
        }
        let mut version = None;
        while version.replace(lsm.current_version().id()) != version && !shared.is_closing.load(Ordering::Relaxed) {
            lsm.compact(Arc::clone(&strategy) as _, NEWEST)?;
        }
        // A file of values is rewritten only by a merge of all the tables that refer to it.
        if lsm.stale_blob_bytes() > (lsm.disk_space() / 3 * 2).max(4 * table_bytes) {
            lsm.major_compact(table_bytes, NEWEST)?;
        }
    }
    Ok(())
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.shared.is_closing.store(true, Ordering::Relaxed);
        if let Some((sender, thread)) = self.merger.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
