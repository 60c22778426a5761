//! Keys that fall due, for an operator whose own queue of them has grown too long for memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{ColdStore, Shelf};
use crate::checkpoint::segment::{put_bytes, take_bytes};

const CHUNK_KEYS: usize = 512;

/// Times and keys on disk, which come back in the order of time. They are in no checkpoint.
#[derive(Default)]
pub struct Agenda {
    shelf: Option<Shelf>,
    /// Each chunk's first time and its number.
    chunks: BinaryHeap<Reverse<(i64, u64)>>,
    next_chunk: u64,
    /// What is left of the chunks that have been read.
    read: BinaryHeap<Reverse<(i64, Box<[u8]>)>>,
}

impl Agenda {
    /// Adds keys, each with its time.
    pub fn extend<'k>(&mut self, store: &ColdStore, entries: impl Iterator<Item = (i64, &'k [u8])>) {
        let mut entries: Vec<_> = entries.collect();
        if entries.is_empty() {
            return;
        }
        entries.sort_by_key(|&(time, _)| time);
        let chunks = (self.next_chunk..).zip(entries.chunks(CHUNK_KEYS));
        self.chunks.extend(chunks.clone().map(|(number, chunk)| Reverse((chunk[0].0, number))));
        let chunks: Vec<_> = chunks.map(|(number, chunk)| (number.to_be_bytes(), chunk)).collect();
        self.next_chunk += chunks.len() as u64;
        let write = |(_, chunk): &(_, &[(i64, &[u8])]), out: &mut Vec<u8>| {
            for (time, key) in *chunk {
                out.extend_from_slice(&time.to_le_bytes());
                put_bytes(out, key);
            }
        };
        self.shelf.get_or_insert_with(|| Shelf::new(store)).put_all(chunks.iter(), |(name, _)| name, write);
    }

    /// The earliest time.
    #[inline]
    pub fn next(&self) -> Option<i64> {
        self.shelf.as_ref()?;
        self.chunks.peek().map(|chunk| chunk.0.0).into_iter().chain(self.read.peek().map(|entry| entry.0.0)).min()
    }

    /// Removes and returns an entry of the earliest time, if that is no later than `due`.
    #[inline]
    pub fn pop(&mut self, due: i64) -> Option<(i64, Box<[u8]>)> {
        let time = self.next().filter(|&time| time <= due)?;
        if self.read.peek().is_none_or(|entry| entry.0.0 > time) {
            self.read_chunk()?;
        }
        self.read.pop().map(|entry| entry.0)
    }

    fn read_chunk(&mut self) -> Option<()> {
        let (shelf, name) = (self.shelf.as_mut()?, self.chunks.pop()?.0.1.to_be_bytes());
        let mut chunk = &*shelf.get(&name)?;
        while let Some((time, mut rest)) = chunk.split_first_chunk() {
            let key = take_bytes(&mut rest).expect("a key follows its time");
            self.read.push(Reverse((i64::from_le_bytes(*time), key.into())));
            chunk = rest;
        }
        shelf.remove(&name);
        Some(())
    }
}
