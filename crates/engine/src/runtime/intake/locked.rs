//! The intake's lock, which wakes threads only once it is free: one that was woken sooner would find it taken.

use std::ops::{Deref, DerefMut};
use std::thread::Thread;

use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::{Inner, Intake};

/// Threads that are woken when this is dropped.
#[derive(Default)]
pub struct Wakes(SmallVec<[Thread; 4]>);

impl Wakes {
    pub fn add<'a>(&mut self, threads: impl IntoIterator<Item = &'a Thread>) {
        self.0.extend(threads.into_iter().cloned());
    }
}

impl Drop for Wakes {
    fn drop(&mut self) {
        self.0.iter().for_each(Thread::unpark);
    }
}

pub(super) struct Locked<'a> {
    pub guard: MutexGuard<'a, Inner>,
    /// Dropped after the guard.
    wakes: Wakes,
}

impl Intake {
    pub(super) fn lock(&self) -> Locked<'_> {
        Locked { guard: self.inner.lock(), wakes: Wakes::default() }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        std::mem::swap(&mut self.wakes, &mut self.guard.wakes);
    }
}

impl Deref for Locked<'_> {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.guard
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Inner {
        &mut self.guard
    }
}
