//! Sixteen bytes that end in a number, handled at once: in a vector register where every CPU of the
//! architecture has the instructions, and otherwise in a `u128`.

#[cfg(not(target_arch = "x86_64"))]
pub use portable::{digit_bits, equal_bits, value};
#[cfg(target_arch = "x86_64")]
pub use sse2::{digit_bits, equal_bits, value};

/// `LAST_BYTES[n]` keeps the last `n` bytes of a little-endian window.
const LAST_BYTES: [u128; 17] = {
    let mut masks = [0; 17];
    let mut n = 1;
    while n <= 16 {
        masks[n] = u128::MAX << (128 - 8 * n);
        n += 1;
    }
    masks
};

#[cfg(any(test, not(target_arch = "x86_64")))]
#[cfg_attr(test, allow(dead_code, reason = "the integration tests include this file and use it"))]
pub mod portable {
    use super::LAST_BYTES;

    const LANES: u128 = u128::MAX / 0xFF;

    /// Bit `n` is set if byte `n`, exclusive-ored with `base`, is below `limit`.
    #[inline(always)]
    fn below(window: &[u8; 16], base: u8, limit: u8) -> u32 {
        let bytes = u128::from_le_bytes(*window) ^ (LANES * u128::from(base));
        let flags = !(((bytes & (LANES * 0x7F)) + LANES * u128::from(0x80 - limit)) | bytes) >> 7 & LANES;
        let gather = |flags: u64| (flags.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32;
        gather(flags as u64) | gather((flags >> 64) as u64) << 8
    }

    /// A bit for each byte that is a digit.
    #[inline(always)]
    pub fn digit_bits(window: &[u8; 16]) -> u32 {
        below(window, b'0', 10)
    }

    /// A bit for each byte that is `byte`.
    #[inline(always)]
    pub fn equal_bits(window: &[u8; 16], byte: u8) -> u32 {
        below(window, byte, 1)
    }

    /// The digits among the last `length` bytes as one number. They may start with a minus, which is
    /// ignored, and have a point before the last `scale`.
    #[inline(always)]
    pub fn value(window: &[u8; 16], length: usize, scale: Option<usize>) -> u64 {
        let bytes = u128::from_le_bytes(*window) & LAST_BYTES[length];
        // Digits have bit 4 set, and a minus or a point does not.
        let mut digits = bytes & ((bytes >> 4 & LANES) * 0x0F);
        if let Some(scale) = scale {
            digits = digits & LAST_BYTES[scale] | digits << 8 & !LAST_BYTES[scale];
        }
        let eight = |digits: u64| {
            let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
            let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
            fours.wrapping_mul(10_000 << 32 | 1) >> 32
        };
        eight(digits as u64) * 100_000_000 + eight((digits >> 64) as u64)
    }
}

/// The functions of `portable`, which says what they do.
#[cfg(target_arch = "x86_64")]
mod sse2 {
    use std::arch::x86_64::*;

    use super::LAST_BYTES;

    #[inline(always)]
    fn vector(bytes: [u8; 16]) -> __m128i {
        // SAFETY: both are sixteen bytes in which any bits are valid.
        unsafe { std::mem::transmute(bytes) }
    }

    #[inline(always)]
    pub fn digit_bits(window: &[u8; 16]) -> u32 {
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe {
            // Moves the digits to the bottom of the signed range.
            let moved = _mm_add_epi8(vector(*window), _mm_set1_epi8((0x80 - b'0') as i8));
            _mm_movemask_epi8(_mm_cmplt_epi8(moved, _mm_set1_epi8(i8::MIN + 10))) as u32
        }
    }

    #[inline(always)]
    pub fn equal_bits(window: &[u8; 16], byte: u8) -> u32 {
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(vector(*window), _mm_set1_epi8(byte as i8))) as u32 }
    }

    #[inline(always)]
    pub fn value(window: &[u8; 16], length: usize, scale: Option<usize>) -> u64 {
        let last = |bytes: usize| vector(LAST_BYTES[bytes].to_le_bytes());
        // SAFETY: every x86-64 CPU has SSE2.
        let eights = unsafe {
            let mut digits = _mm_and_si128(_mm_subs_epu8(vector(*window), _mm_set1_epi8(b'0' as i8)), last(length));
            if let Some(scale) = scale {
                let whole = _mm_andnot_si128(last(scale), _mm_slli_si128::<1>(digits));
                digits = _mm_or_si128(whole, _mm_and_si128(digits, last(scale)));
            }
            let pairs = _mm_srli_epi16::<8>(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)));
            let fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
            _mm_cvtsi128_si64(_mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10_000))) as u64
        };
        (eights & 0xFFFF_FFFF) * 100_000_000 + (eights >> 32)
    }
}
