//! The hash table behind a [`super::KeyIndex`], which documents its methods.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use super::cache::{self, prefetch};
use super::cell::{Cell, FREE, LONG};
use super::{Rows, Slot};

const EMPTY: u64 = u64::MAX;
/// Keys are looked up this many at a time, so that their cache misses overlap.
const BLOCK: usize = 512;
/// Up to this many buckets an index is kept sparse: a mispredicted second probe costs more than the memory does.
const SPARSE_MAX: usize = 1 << 14;

#[derive(Default)]
pub struct Index<const WORDS: usize> {
    /// Linear probing. Each bucket is 32 bits of hash above a slot.
    buckets: Vec<u64>,
    cells: Vec<Cell<WORDS>>,
    free: Vec<Slot>,
    long: Vec<Box<[u8]>>,
    free_long: Vec<usize>,
    long_bytes: usize,
    hasher: RandomState,
    /// The cell, hash and row of each key that is being looked up. It is kept for its memory.
    block: Vec<(Cell<WORDS>, u32, usize)>,
}

impl<const WORDS: usize> Index<WORDS> {
    #[inline]
    pub fn len(&self) -> usize {
        self.cells.len() - self.free.len()
    }

    #[inline]
    pub fn slot_count(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn is_live(&self, slot: Slot) -> bool {
        self.cells[slot as usize].tag() != FREE
    }

    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        let cell = &self.cells[slot as usize];
        if cell.tag() == LONG { &self.long[cell.place()] } else { &cell.bytes()[..usize::from(cell.tag())] }
    }

    #[inline(always)]
    pub fn copy_key(&self, slot: Slot, keys: &mut Rows) {
        let cell = &self.cells[slot as usize];
        if cell.tag() == LONG {
            return keys.push(self.key(slot));
        }
        let end = keys.bytes.len() + usize::from(cell.tag());
        keys.bytes.extend_from_slice(cell.bytes());
        keys.bytes.truncate(end);
        keys.ends.push(end);
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<Slot> {
        if self.buckets.is_empty() {
            return None;
        }
        let cell = Cell::of(key);
        self.probe(self.hash(&cell, || key), &cell, || key).ok()
    }

    #[inline]
    pub fn intern(&mut self, key: &[u8]) -> Slot {
        self.reserve(1);
        let cell = Cell::of(key);
        let hash = self.hash(&cell, || key);
        self.probe(hash, &cell, || key).unwrap_or_else(|bucket| self.insert(bucket, hash, cell, key))
    }

    /// Each pass over a block starts the loads that the next one needs.
    pub fn look_up<const ADDS: bool>(
        &mut self,
        keys: &Rows,
        mut rows: impl ExactSizeIterator<Item = usize>,
        slots: &mut Vec<Slot>,
    ) {
        slots.clear();
        slots.resize(rows.len(), 0);
        let mut block = std::mem::take(&mut self.block);
        for slots in slots.chunks_mut(BLOCK) {
            self.reserve(slots.len());
            let (buckets, mask) = (&self.buckets[..], self.buckets.len() - 1);
            block.resize(slots.len(), (Cell::tagged(0, 0), 0, 0));
            for (wanted, row) in block.iter_mut().zip(&mut rows) {
                let start = keys.start(row);
                let cell = Cell::of_start(&keys.bytes[start..], keys.ends[row] - start);
                let hash = self.hash(&cell, || keys.get(row));
                *wanted = (cell, hash, row);
                prefetch(buckets, hash as usize & mask);
            }
            for (slot, &(_, hash, _)) in slots.iter_mut().zip(&block) {
                // The key is nearly always in its own bucket or the next, and choosing between those needs no branch.
                // The next is left out where it starts another cache line.
                let home = hash as usize & mask;
                let [own, next] = [home, (home + 1).min(home | 7)].map(|at| buckets[at]);
                *slot = std::hint::select_unpredictable((own >> 32) as u32 == hash, own, next) as Slot;
                prefetch(&self.cells, *slot as usize);
            }
            self.warm_long_keys(slots);
            for (slot, (cell, hash, row)) in slots.iter_mut().zip(&block) {
                if !self.cells.get(*slot as usize).is_some_and(|found| found.is(cell)) || cell.tag() == LONG {
                    *slot = self.settle::<ADDS>(*hash, cell, keys.get(*row));
                }
            }
        }
        self.block = block;
    }

    #[inline]
    pub fn warm<'a>(&self, keys: impl Iterator<Item = &'a [u8]>, mut likely: impl FnMut(Slot)) {
        let (mask, mut hashes, mut count) = (self.buckets.len() - 1, [0; cache::BLOCK], 0);
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = self.hash(&Cell::of(key), || key);
            prefetch(&self.buckets, *hash as usize & mask);
            // A run of buckets, and a removal, often goes on into the next line.
            prefetch(&self.buckets, (*hash as usize + 3) & mask);
            count += 1;
        }
        for &hash in &hashes[..count] {
            let run = (0..).map(|step| self.buckets[(hash as usize + step) & mask]);
            if let Some(bucket) = run.take_while(|&bucket| bucket != EMPTY).find(|bucket| (bucket >> 32) as u32 == hash)
            {
                self.warm_key(bucket as Slot);
                likely(bucket as Slot);
            }
        }
    }

    #[inline]
    pub fn warm_key(&self, slot: Slot) {
        prefetch(&self.cells, slot as usize);
    }

    #[inline]
    pub fn warm_long_keys(&self, slots: &[Slot]) {
        if cache::is_cold(self.long.len()) {
            let cells = || slots.iter().filter_map(|&slot| self.cells.get(slot as usize));
            let places = || cells().filter(|cell| cell.tag() == LONG).map(Cell::place);
            places().for_each(|place| prefetch(&self.long, place));
            places().for_each(|place| cache::prefetch_bytes(&self.long[place]));
        }
    }

    #[inline]
    pub fn warm_bucket(&self, slot: Slot) {
        let home = self.hash(&self.cells[slot as usize], || self.key(slot)) as usize;
        [home, home + 3].into_iter().for_each(|at| prefetch(&self.buckets, at & (self.buckets.len() - 1)));
    }

    #[inline(never)]
    fn settle<const ADDS: bool>(&mut self, hash: u32, cell: &Cell<WORDS>, key: &[u8]) -> Slot {
        let found = self.probe(hash, cell, || key);
        found.unwrap_or_else(|bucket| if ADDS { self.insert(bucket, hash, *cell, key) } else { Slot::MAX })
    }

    pub fn remove(&mut self, slot: Slot) {
        let cell = self.cells[slot as usize];
        let mask = self.buckets.len() - 1;
        let mut hole = self.hash(&cell, || self.key(slot)) as usize & mask;
        while self.buckets[hole] as Slot != slot {
            hole = (hole + 1) & mask;
        }
        // Moves back each later bucket of the run that would otherwise become unreachable.
        let mut next = (hole + 1) & mask;
        while self.buckets[next] != EMPTY {
            let home = (self.buckets[next] >> 32) as usize & mask;
            if next.wrapping_sub(home) & mask >= next.wrapping_sub(hole) & mask {
                self.buckets[hole] = self.buckets[next];
                hole = next;
            }
            next = (next + 1) & mask;
        }
        self.buckets[hole] = EMPTY;
        if cell.tag() == LONG {
            self.long_bytes -= std::mem::take(&mut self.long[cell.place()]).len();
            self.free_long.push(cell.place());
        }
        self.cells[slot as usize] = Cell::tagged(FREE, 0);
        self.free.push(slot);
    }

    pub fn clear(&mut self) {
        self.buckets.truncate(4 * Self::buckets_for(self.cells.len() + 1));
        self.buckets.fill(EMPTY);
        self.cells.clear();
        self.free.clear();
        self.long.clear();
        self.free_long.clear();
        self.long_bytes = 0;
    }

    /// Whether enough keys have not fitted their cells to make wider ones worth while.
    #[inline]
    pub fn is_cramped(&self) -> bool {
        (self.long.len() - self.free_long.len()) * 8 > self.len()
    }

    /// The same keys in the same slots, in cells of another size.
    #[cold]
    pub fn resized<const OTHER: usize>(&self) -> Index<OTHER> {
        let mut other = Index::default();
        for slot in 0..self.cells.len() as Slot {
            if self.is_live(slot) {
                other.intern(self.key(slot));
            } else {
                other.cells.push(Cell::tagged(FREE, 0));
            }
        }
        other.free = self.free.clone();
        other
    }

    pub fn bytes(&self) -> usize {
        self.buckets.capacity() * 8 + self.cells.capacity() * WORDS * 8 + self.long.capacity() * 16 + self.long_bytes
    }

    #[inline(always)]
    fn hash<'a>(&self, cell: &Cell<WORDS>, key: impl FnOnce() -> &'a [u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        if cell.tag() == LONG {
            hasher.write(key());
        } else {
            (0..WORDS / 2).for_each(|at| {
                hasher.write_u128(u128::from(cell.word(2 * at)) << 64 | u128::from(cell.word(2 * at + 1)))
            });
        }
        let hash = hasher.finish();
        (hash ^ hash >> 32) as u32
    }

    /// The key's slot, or else the empty bucket where it belongs.
    #[inline(always)]
    fn probe<'a>(&self, hash: u32, cell: &Cell<WORDS>, key: impl Fn() -> &'a [u8]) -> Result<Slot, usize> {
        let mask = self.buckets.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            let bucket = self.buckets[at];
            if bucket == EMPTY {
                return Err(at);
            }
            let slot = bucket as Slot;
            if (bucket >> 32) as u32 == hash
                && if cell.tag() == LONG { self.key(slot) == key() } else { self.cells[slot as usize].is(cell) }
            {
                return Ok(slot);
            }
            at = (at + 1) & mask;
        }
    }

    #[inline(always)]
    fn insert(&mut self, bucket: usize, hash: u32, mut cell: Cell<WORDS>, key: &[u8]) -> Slot {
        if cell.tag() == LONG {
            let place = self.free_long.pop().unwrap_or_else(|| {
                self.long.push(Box::default());
                self.long.len() - 1
            });
            self.long[place] = key.into();
            self.long_bytes += key.len();
            cell = Cell::tagged(LONG, place);
        }
        let slot = self.free.pop().unwrap_or(self.cells.len() as Slot);
        match self.cells.get_mut(slot as usize) {
            Some(reused) => *reused = cell,
            None => self.cells.push(cell),
        }
        self.buckets[bucket] = u64::from(hash) << 32 | u64::from(slot);
        slot
    }

    fn buckets_for(keys: usize) -> usize {
        (keys * 8).min(SPARSE_MAX).max(keys * 2).next_power_of_two()
    }

    #[inline]
    fn reserve(&mut self, more: usize) {
        let keys = self.len() + more;
        if (keys * 8).min(SPARSE_MAX).max(keys * 2) > self.buckets.len() {
            self.grow(Self::buckets_for(keys));
        }
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let old = std::mem::replace(&mut self.buckets, vec![EMPTY; size]);
        for bucket in old.into_iter().filter(|&bucket| bucket != EMPTY) {
            let mut at = (bucket >> 32) as usize & (size - 1);
            while self.buckets[at] != EMPTY {
                at = (at + 1) & (size - 1);
            }
            self.buckets[at] = bucket;
        }
    }
}
