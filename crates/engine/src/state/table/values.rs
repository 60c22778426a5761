//! What a table keeps for each key.

use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::state::Slot;

/// The values of a [`super::Table`], by slot, laid out as the operator likes: usually one column for each field.
pub trait Values {
    /// Values of the same kind, with no slots.
    fn blank(&self) -> Self;

    /// Makes room for `slots` values, or drops those past it. A new one is in its initial state.
    fn resize(&mut self, slots: usize);

    /// Puts a value back in its initial state.
    fn reset(&mut self, slot: Slot);

    /// Prepares for work on a [block](crate::state::cache) of values.
    fn warm(&self, slots: &[Slot]) {
        let _ = slots;
    }

    /// Appends a value's bytes. They outlive the release that wrote them.
    fn save(&mut self, slot: Slot, out: &mut Vec<u8>);

    /// Does what [`Values::save`] does, and returns where in `out` the longest field lies, or any empty range.
    /// A long one is not written again while it stays the same.
    fn save_fields(&mut self, slot: Slot, out: &mut Vec<u8>) -> Range<usize> {
        self.save(slot, out);
        0..0
    }

    /// Sets a value that is in its initial state to what [`Values::save`] wrote.
    fn load(&mut self, slot: Slot, saved: &[u8]);

    /// For a value with a part that only grows, such as a set: appends what that part has gained since the last call,
    /// or since loading. [`Values::save`] can then leave it out, and a checkpoint writes each member once.
    fn save_growth(&mut self, slot: Slot, out: &mut Vec<u8>) {
        let _ = (slot, out);
    }

    /// Adds what one call of [`Values::save_growth`] wrote, before or after [`Values::load`].
    fn load_growth(&mut self, slot: Slot, saved: &[u8]) {
        let _ = (slot, saved);
    }

    /// Appends all of a value, for the disk. Only this process reads it. Returns what [`Values::save_fields`] does.
    fn put_away(&mut self, slot: Slot, out: &mut Vec<u8>) -> Range<usize> {
        self.save_fields(slot, out)
    }

    /// Sets a value that is in its initial state to what [`Values::put_away`] wrote.
    fn bring_back(&mut self, slot: Slot, bytes: &[u8]) {
        self.load(slot, bytes);
    }

    /// The memory held.
    fn bytes(&self) -> usize;
}

impl<T: Copy + Default + Serialize + DeserializeOwned> Values for Vec<T> {
    fn blank(&self) -> Self {
        Vec::new()
    }

    fn resize(&mut self, slots: usize) {
        Vec::resize(self, slots, T::default());
    }

    fn reset(&mut self, slot: Slot) {
        self[slot as usize] = T::default();
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) {
        postcard::to_io(&self[slot as usize], out).expect("plain data serializes");
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) {
        self[slot as usize] = postcard::from_bytes(saved).expect("the state's signature was checked");
    }

    fn bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}
