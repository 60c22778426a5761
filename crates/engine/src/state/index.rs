//! The hash index under all keyed state.

use super::Rows;
use super::cache::is_cold;
use super::probing::Index;

/// A key's number in a [`KeyIndex`]. Slots are dense, so values can lie in plain columns.
pub type Slot = u32;

/// Keys of up to 15 bytes lie in the table itself, and once many are longer, so do those of up to 31.
enum Width {
    Narrow(Index<2>),
    Wide(Index<4>),
}

macro_rules! either {
    ($width:expr, $index:ident => $body:expr) => {
        match $width {
            Width::Narrow($index) => $body,
            Width::Wide($index) => $body,
        }
    };
}

/// Numbers keys. On its own it is not checkpointed, and serves what an operator rebuilds or sends on before a cut.
pub struct KeyIndex(Width);

impl Default for KeyIndex {
    fn default() -> Self {
        Self(Width::Narrow(Index::default()))
    }
}

impl KeyIndex {
    /// How many keys there are.
    #[inline]
    pub fn len(&self) -> usize {
        either!(&self.0, index => index.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One more than the highest slot ever given out.
    #[inline]
    pub fn slot_count(&self) -> usize {
        either!(&self.0, index => index.slot_count())
    }

    /// The slots in use, in rising order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        (0..self.slot_count() as Slot).filter(|&slot| self.is_live(slot))
    }

    /// Whether a slot is in use.
    #[inline]
    pub fn is_live(&self, slot: Slot) -> bool {
        either!(&self.0, index => index.is_live(slot))
    }

    /// The key in a slot.
    #[inline]
    pub fn key(&self, slot: Slot) -> &[u8] {
        either!(&self.0, index => index.key(slot))
    }

    /// Appends the key in a slot to a batch.
    #[inline(always)]
    pub fn copy_key(&self, slot: Slot, keys: &mut Rows) {
        either!(&self.0, index => index.copy_key(slot, keys))
    }

    /// The slot of a key, if it has one.
    pub fn find(&self, key: &[u8]) -> Option<Slot> {
        either!(&self.0, index => index.find(key))
    }

    /// The slot of a key, which is added if it is new.
    pub fn intern(&mut self, key: &[u8]) -> Slot {
        self.widen();
        either!(&mut self.0, index => index.intern(key))
    }

    /// [`KeyIndex::intern`] for the chosen rows of a batch. Replaces the contents of `slots`.
    pub fn intern_all(&mut self, keys: &Rows, rows: impl ExactSizeIterator<Item = usize>, slots: &mut Vec<Slot>) {
        either!(&mut self.0, index => index.look_up::<true>(keys, rows, slots));
        self.widen();
    }

    /// [`KeyIndex::find`] for a batch, with [`Slot::MAX`] for a key that is not there. Replaces the contents of `slots`.
    pub fn find_all(&mut self, keys: &Rows, slots: &mut Vec<Slot>) {
        either!(&mut self.0, index => index.look_up::<false>(keys, 0..keys.len(), slots));
    }

    /// Prepares for looking up a [block](super::cache) of keys one by one, and names the slots that they probably have.
    /// It does nothing in an index that is small.
    #[inline]
    pub fn warm<'a>(&self, keys: impl Iterator<Item = &'a [u8]>, likely: impl FnMut(Slot)) {
        if is_cold(self.slot_count()) {
            either!(&self.0, index => index.warm(keys, likely));
        }
    }

    /// Prepares for reading the key in a slot, which need not exist.
    #[inline]
    pub fn warm_key(&self, slot: Slot) {
        either!(&self.0, index => index.warm_key(slot));
    }

    /// Prepares for reading the keys in a [block](super::cache) of slots, however long they are.
    #[inline]
    pub fn warm_keys(&self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.warm_key(slot));
        either!(&self.0, index => index.warm_long_keys(slots));
    }

    /// Prepares for removing a slot. This reads its key.
    #[inline]
    pub fn warm_bucket(&self, slot: Slot) {
        either!(&self.0, index => index.warm_bucket(slot));
    }

    /// Frees a slot, for a later key to reuse.
    pub fn remove(&mut self, slot: Slot) {
        either!(&mut self.0, index => index.remove(slot));
    }

    /// Removes every key, and keeps about as much memory as they needed.
    pub fn clear(&mut self) {
        either!(&mut self.0, index => index.clear());
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        either!(&self.0, index => index.bytes())
    }

    #[inline]
    fn widen(&mut self) {
        if let Width::Narrow(index) = &self.0
            && index.is_cramped()
        {
            self.0 = Width::Wide(index.resized());
        }
    }
}
