//! A lock for what one thread takes all the time and others seldom. Letting go of it is a plain store, where a mutex
//! that can park its waiters needs a second atomic exchange.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::lock_api::{GuardSend, Mutex, RawMutex};

pub type Latch<T> = Mutex<RawLatch, T>;

pub struct RawLatch(AtomicBool);

// SAFETY: only the thread whose swap turned the flag from false to true holds the lock, until it stores false.
unsafe impl RawMutex for RawLatch {
    const INIT: Self = Self(AtomicBool::new(false));

    type GuardMarker = GuardSend;

    #[inline]
    fn lock(&self) {
        while !self.try_lock() {
            std::thread::yield_now();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.0.swap(true, Acquire)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.0.store(false, Release);
    }
}
