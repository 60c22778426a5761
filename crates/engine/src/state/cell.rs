//! A short key in a fixed number of words, so that one comparison settles a probe.

/// The key, padded with zeros and ending in its length. For a key that does not fit: a place elsewhere, and [`LONG`].
#[derive(Clone, Copy)]
#[repr(align(16))]
pub struct Cell<const WORDS: usize>([[u8; 8]; WORDS]);

pub const LONG: u8 = 0xFE;
pub const FREE: u8 = 0xFF;

/// A window into this keeps as many bytes as it has of the first half.
static MASKS: [u8; 64] = {
    let mut masks = [0; 64];
    let mut at = 0;
    while at < 32 {
        masks[at] = 0xFF;
        at += 1;
    }
    masks
};

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().expect("eight bytes"))
}

impl<const WORDS: usize> Cell<WORDS> {
    pub const KEY_BYTES_MAX: usize = WORDS * 8 - 1;

    #[inline(always)]
    fn from_words(tag: u8, word: impl Fn(usize) -> u64) -> Self {
        let tag = |at| if at + 1 == WORDS { u64::from(tag) << 56 } else { 0 };
        Self(std::array::from_fn(|at| (word(at * 8) | tag(at)).to_le_bytes()))
    }

    #[inline(always)]
    pub fn tagged(tag: u8, place: usize) -> Self {
        Self::from_words(tag, |at| if at == 0 { place as u64 } else { 0 })
    }

    /// The cell for the first `length` bytes of `bytes`. Reading on past the key saves all branches on its length.
    #[inline(always)]
    pub fn of_start(bytes: &[u8], length: usize) -> Self {
        if length > Self::KEY_BYTES_MAX || bytes.len() < WORDS * 8 {
            return Self::of(&bytes[..length]);
        }
        Self::from_words(length as u8, |at| word(bytes, at) & word(&MASKS, 32 - length + at))
    }

    #[inline(always)]
    pub fn of(key: &[u8]) -> Self {
        let length = key.len();
        if length > Self::KEY_BYTES_MAX {
            return Self::tagged(LONG, 0);
        }
        let half =
            |at: usize| u64::from(u32::from_le_bytes(key[at..at + 4].try_into().expect("four bytes"))) << (8 * at);
        let byte = |at: usize| u64::from(key[at]) << (8 * at);
        // Loads that overlap cover any length without a loop.
        Self::from_words(length as u8, |at| match length {
            _ if length <= at => 0,
            _ if length >= at + 8 => word(key, at),
            8.. => word(key, length - 8) >> (8 * (at + 8 - length)),
            4.. => half(0) | half(length - 4),
            _ => byte(0) | byte(length / 2) | byte(length - 1),
        })
    }

    #[inline(always)]
    pub fn word(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.0[at])
    }

    #[inline(always)]
    pub fn is(&self, other: &Self) -> bool {
        (0..WORDS).fold(0, |differences, at| differences | (self.word(at) ^ other.word(at))) == 0
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        self.0.as_flattened()
    }

    /// The key's length, or else [`LONG`] or [`FREE`].
    #[inline(always)]
    pub fn tag(&self) -> u8 {
        (self.word(WORDS - 1) >> 56) as u8
    }

    pub fn place(&self) -> usize {
        self.word(0) as usize
    }
}
