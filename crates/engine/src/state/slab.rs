//! A growing array whose items never move, so that growing copies nothing and touches no more memory than it uses.

use std::ops::{Index, IndexMut};

use super::cache::prefetch;

const CHUNK: usize = 1 << 13;

#[derive(Default)]
pub struct Slab<T> {
    chunks: Vec<Vec<T>>,
    len: usize,
}

impl<T> Slab<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns the item's index.
    pub fn push(&mut self, item: T) -> u32 {
        if self.len.is_multiple_of(CHUNK) {
            self.chunks.push(Vec::with_capacity(self.len.min(CHUNK)));
        }
        self.chunks[self.len / CHUNK].push(item);
        self.len += 1;
        self.len as u32 - 1
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.chunks.get_mut(index as usize / CHUNK)?.get_mut(index as usize % CHUNK)
    }

    /// The index may be out of range.
    #[inline]
    pub fn prefetch(&self, index: u32) {
        if let Some(chunk) = self.chunks.get(index as usize / CHUNK) {
            prefetch(chunk, index as usize % CHUNK);
        }
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        &self.chunks[index as usize / CHUNK][index as usize % CHUNK]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        &mut self.chunks[index as usize / CHUNK][index as usize % CHUNK]
    }
}
