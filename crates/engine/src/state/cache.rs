//! Asking for memory before it is needed. In state that has outgrown the processor's cache, a row otherwise waits for
//! several loads in turn; asked for a block at a time, they overlap. None of this changes any result.

/// So many keys are asked for at a time.
pub const BLOCK: usize = 64;

/// Whether state with so many slots is too large to count on the cache.
#[inline]
pub fn is_cold(slots: usize) -> bool {
    slots > 8192
}

/// Starts to load an item. The index may be out of range.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    let start = items.as_ptr().wrapping_add(index).cast::<u8>();
    prefetch_line(start);
    if size_of::<T>() > 16 {
        prefetch_line(start.wrapping_add(size_of::<T>() - 1));
    }
}

/// Starts to load some bytes, or the first few hundred, after which the processor reads ahead by itself.
#[inline]
pub fn prefetch_bytes(bytes: &[u8]) {
    let length = bytes.len().min(512);
    (0..length).step_by(64).chain([length.saturating_sub(1)]).for_each(|at| prefetch(bytes, at));
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn prefetch_line(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch may be given any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}
