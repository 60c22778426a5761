//! Builds a STRING column by writing straight into its buffer.

use std::mem;
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, StringViewArray};
use arrow_buffer::{Buffer, NullBuffer};

/// Arrow keeps a value of up to this length in its view.
pub(crate) const INLINE_BYTES: usize = 12;

/// A view addresses its buffer with 32 bits.
const BUFFER_BYTES_MAX: usize = 1 << 30;

pub(crate) struct TextColumn {
    views: Vec<u128>,
    full: Vec<Buffer>,
    open: Vec<u8>,
}

impl TextColumn {
    pub fn new(rows: usize) -> TextColumn {
        TextColumn { views: Vec::with_capacity(rows), full: Vec::new(), open: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, text: &str) {
        if text.len() <= INLINE_BYTES {
            self.views.push(make_view(text.as_bytes(), 0, 0));
        } else {
            self.write(|out| out.extend_from_slice(text.as_bytes()));
        }
    }

    /// Adds the value that `write` appends, which must be UTF-8.
    #[inline]
    pub fn write(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.open.len() > BUFFER_BYTES_MAX {
            self.close_buffer();
        }
        let start = self.open.len();
        write(&mut self.open);
        let text = &self.open[start..];
        debug_assert!(str::from_utf8(text).is_ok());
        self.views.push(make_view(text, self.full.len() as u32, start as u32));
        if text.len() <= INLINE_BYTES {
            self.open.truncate(start);
        }
    }

    /// Adds the value of an earlier row again, sharing its bytes.
    #[inline]
    pub fn repeat(&mut self, row: usize) {
        self.views.push(self.views[row]);
    }

    fn close_buffer(&mut self) {
        self.full.push(Buffer::from_vec(mem::take(&mut self.open)));
    }

    pub fn finish(mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        if !self.open.is_empty() {
            self.close_buffer();
        }
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()));
        // SAFETY: each view was made from the bytes that it points at, and those are UTF-8: whole `str`s,
        // or the output of the formats crate's writers.
        Arc::new(unsafe { StringViewArray::new_unchecked(self.views.into(), self.full.into(), nulls) })
    }
}
