//! Recycles read buffers, since fresh ones cost more in page faults than decoding them does.

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

/// The most memory that idle buffers hold in one process.
const IDLE_BYTES_MAX: usize = 16 << 20;
const IDLE_BUFFERS_MAX: usize = 64;

static IDLE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

fn idle() -> MutexGuard<'static, Vec<Vec<u8>>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Bytes of unspecified content that go back to the pool when dropped.
#[derive(Default)]
pub struct Buffer(pub Vec<u8>);

impl Buffer {
    /// One of that length or more.
    pub fn with_at_least(length: usize) -> Buffer {
        let recycled = {
            let mut idle = idle();
            // The newest is the likeliest to be in a cache.
            let found = idle.iter().rposition(|buffer| (length..=length * 2).contains(&buffer.len()));
            found.map(|index| idle.remove(index))
        };
        // The slack lets it serve the next read too, whose carried tail may be longer.
        Buffer(recycled.unwrap_or_else(|| vec![0; length + length / 16]))
    }

    /// It goes back once the last slice of these is dropped.
    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if (1..=IDLE_BYTES_MAX / 2).contains(&self.0.len()) {
            let mut idle = idle();
            idle.push(std::mem::take(&mut self.0));
            while idle.len() > IDLE_BUFFERS_MAX || idle.iter().map(Vec::len).sum::<usize>() > IDLE_BYTES_MAX {
                idle.remove(0);
            }
        }
    }
}
