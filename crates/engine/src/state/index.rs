//! The hash index under all keyed state.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use super::Rows;

/// A key's number in a [`KeyIndex`]. Slots are dense, so values can lie in plain columns.
pub type Slot = u32;

/// A key of up to 31 bytes, padded with zeros and ending in its length, so that one comparison settles a probe.
/// For a longer key: its place in `long`, and the tag `LONG`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(align(32))]
struct Cell([u8; 32]);

const INLINE_MAX: usize = 31;
const LONG: u8 = 0xFE;
const FREE: u8 = 0xFF;
const EMPTY: u64 = u64::MAX;
/// Keys are looked up this many at a time, so that their cache misses overlap.
const BLOCK: usize = 64;
/// Up to this many buckets an index is kept sparse: a mispredicted second probe costs more than the memory does.
const SPARSE_MAX: usize = 1 << 14;

/// For each length of key: the bytes to keep, and the tag to add.
static SHAPES: [[Cell; 2]; 32] = {
    let mut shapes = [[Cell([0; 32]); 2]; 32];
    let mut at = 0;
    while at < 32 * 32 {
        shapes[at / 32][0].0[at % 32] = if at % 32 < at / 32 { 0xFF } else { 0 };
        shapes[at / 32][1].0[INLINE_MAX] = (at / 32) as u8;
        at += 1;
    }
    shapes
};

impl Cell {
    fn tagged(tag: u8, place: usize) -> Self {
        let mut cell = [0; 32];
        cell[..8].copy_from_slice(&(place as u64).to_le_bytes());
        cell[INLINE_MAX] = tag;
        Self(cell)
    }

    /// The cell for the first `length` bytes of `bytes`. Reading on past the key saves a copy of variable size.
    #[inline(always)]
    fn new(bytes: &[u8], length: usize) -> Self {
        match (bytes.first_chunk::<32>(), SHAPES.get(length)) {
            (Some(window), Some([mask, tag])) => Self(std::array::from_fn(|at| window[at] & mask.0[at] | tag.0[at])),
            _ => Self::of(&bytes[..length]),
        }
    }

    #[inline]
    fn of(key: &[u8]) -> Self {
        if key.len() > INLINE_MAX {
            return Self::tagged(LONG, 0);
        }
        let mut cell = SHAPES[key.len()][1];
        cell.0[..key.len()].copy_from_slice(key);
        cell
    }

    #[inline(always)]
    fn tag(&self) -> u8 {
        self.0[INLINE_MAX]
    }

    fn place(&self) -> usize {
        u64::from_le_bytes(self.0[..8].try_into().expect("a word")) as usize
    }
}

/// Numbers keys. On its own it is not checkpointed, and serves what an operator rebuilds or sends on before a cut.
#[derive(Default)]
pub struct KeyIndex {
    /// Linear probing. Each bucket is 32 bits of hash above a slot.
    buckets: Vec<u64>,
    cells: Vec<Cell>,
    free: Vec<Slot>,
    long: Vec<Box<[u8]>>,
    free_long: Vec<usize>,
    long_bytes: usize,
    hasher: RandomState,
}

impl KeyIndex {
    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.cells.len() - self.free.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One more than the highest slot ever given out.
    pub fn slot_count(&self) -> usize {
        self.cells.len()
    }

    /// The slots in use, in rising order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        (0..self.cells.len() as Slot).filter(|&slot| self.is_live(slot))
    }

    /// Whether a slot is in use.
    #[inline]
    pub fn is_live(&self, slot: Slot) -> bool {
        self.cells[slot as usize].tag() != FREE
    }

    /// The key in a slot.
    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        let cell = &self.cells[slot as usize];
        if cell.tag() == LONG { &self.long[cell.place()] } else { &cell.0[..usize::from(cell.tag())] }
    }

    /// Appends the key in a slot to a batch.
    #[inline(always)]
    pub fn copy_key(&self, slot: Slot, keys: &mut Rows) {
        let cell = &self.cells[slot as usize];
        if cell.tag() == LONG {
            return keys.push(self.key(slot));
        }
        let end = keys.bytes.len() + usize::from(cell.tag());
        keys.bytes.extend_from_slice(&cell.0);
        keys.bytes.truncate(end);
        keys.ends.push(end);
    }

    /// The slot of a key, if it has one.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<Slot> {
        if self.buckets.is_empty() {
            return None;
        }
        let cell = Cell::of(key);
        self.probe(self.hash(&cell, || key), &cell, || key).ok()
    }

    /// The slot of a key, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, key: &[u8]) -> Slot {
        self.reserve(1);
        let cell = Cell::of(key);
        let hash = self.hash(&cell, || key);
        self.probe(hash, &cell, || key).unwrap_or_else(|bucket| self.insert(bucket, hash, cell, key))
    }

    /// [`KeyIndex::intern`] for the chosen rows of a batch. Replaces the contents of `slots`.
    pub fn intern_all(&mut self, keys: &Rows, rows: impl ExactSizeIterator<Item = usize>, slots: &mut Vec<Slot>) {
        self.look_up::<true>(keys, rows, slots);
    }

    /// [`KeyIndex::find`] for a batch, with [`Slot::MAX`] for a key that is not there. Replaces the contents of `slots`.
    pub fn find_all(&mut self, keys: &Rows, slots: &mut Vec<Slot>) {
        self.look_up::<false>(keys, 0..keys.len(), slots);
    }

    /// Each pass over a block starts the loads that the next one needs.
    #[inline(always)]
    fn look_up<const ADDS: bool>(
        &mut self,
        keys: &Rows,
        mut rows: impl ExactSizeIterator<Item = usize>,
        slots: &mut Vec<Slot>,
    ) {
        slots.clear();
        slots.resize(rows.len(), 0);
        let (mut cells, mut hashes, mut chosen) = ([Cell([0; 32]); BLOCK], [0; BLOCK], [0; BLOCK]);
        for slots in slots.chunks_mut(BLOCK) {
            self.reserve(BLOCK);
            let (count, mask) = (slots.len().min(BLOCK), self.buckets.len() - 1);
            for (at, row) in (0..count).zip(&mut rows) {
                let start = keys.start(row);
                (cells[at], chosen[at]) = (Cell::new(&keys.bytes[start..], keys.ends[row] - start), row);
            }
            for at in 0..count {
                hashes[at] = self.hash(&cells[at], || keys.get(chosen[at]));
                prefetch(&self.buckets, hashes[at] as usize & mask);
            }
            for at in 0..count {
                // The key is nearly always in its own bucket or the next, and choosing between those needs no branch.
                let [own, next] = [0, 1].map(|step| self.buckets[(hashes[at] as usize + step) & mask]);
                slots[at] = std::hint::select_unpredictable((own >> 32) as u32 == hashes[at], own, next) as Slot;
                prefetch(&self.cells, slots[at] as usize);
            }
            for at in 0..count {
                if self.cells.get(slots[at] as usize) != Some(&cells[at]) || cells[at].tag() == LONG {
                    slots[at] = self.settle::<ADDS>(hashes[at], &cells[at], keys.get(chosen[at]));
                }
            }
        }
    }

    #[inline(never)]
    fn settle<const ADDS: bool>(&mut self, hash: u32, cell: &Cell, key: &[u8]) -> Slot {
        let found = self.probe(hash, cell, || key);
        found.unwrap_or_else(|bucket| if ADDS { self.insert(bucket, hash, *cell, key) } else { Slot::MAX })
    }

    /// Frees a slot, for a later key to reuse.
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

    /// Removes every key, and keeps about as much memory as they needed.
    pub fn clear(&mut self) {
        self.buckets.truncate(4 * Self::buckets_for(self.cells.len() + BLOCK));
        self.buckets.fill(EMPTY);
        self.cells.clear();
        self.free.clear();
        self.long.clear();
        self.free_long.clear();
        self.long_bytes = 0;
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.buckets.capacity() * 8 + self.cells.capacity() * 32 + self.long.capacity() * 16 + self.long_bytes
    }

    #[inline(always)]
    fn hash<'a>(&self, cell: &Cell, key: impl FnOnce() -> &'a [u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        if cell.tag() == LONG {
            hasher.write(key());
        } else {
            cell.0.as_chunks::<16>().0.iter().for_each(|half| hasher.write_u128(u128::from_le_bytes(*half)));
        }
        let hash = hasher.finish();
        (hash ^ hash >> 32) as u32
    }

    /// The key's slot, or else the empty bucket where it belongs.
    #[inline(always)]
    fn probe<'a>(&self, hash: u32, cell: &Cell, key: impl Fn() -> &'a [u8]) -> Result<Slot, usize> {
        let mask = self.buckets.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            let bucket = self.buckets[at];
            if bucket == EMPTY {
                return Err(at);
            }
            let slot = bucket as Slot;
            if (bucket >> 32) as u32 == hash
                && if cell.tag() == LONG { self.key(slot) == key() } else { self.cells[slot as usize] == *cell }
            {
                return Ok(slot);
            }
            at = (at + 1) & mask;
        }
    }

    #[inline(always)]
    fn insert(&mut self, bucket: usize, hash: u32, mut cell: Cell, key: &[u8]) -> Slot {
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

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch<T>(items: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch may be given any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().wrapping_add(index).cast());
    }
}
