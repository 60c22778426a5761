//! The text of each type: the one place that SerDes and casts read and write it.
//!
//! Every `parse_` function ignores outer blanks and gives `None` for anything else that is not such a
//! value, empty text included. Every `write_` function appends to its buffer.

mod numbers;
mod times;
mod writer;

pub use numbers::{
    parse_boolean, parse_decimal, parse_double, parse_fixed_decimal, parse_float, parse_int, parse_long, write_boolean,
    write_decimal, write_double, write_fixed_decimal, write_float, write_int, write_long,
};
pub(crate) use times::{Cursor, parse_offset, write_offset, write_padded};
pub use times::{parse_date, parse_time, parse_timestamp, write_date, write_time, write_timestamp};
pub use writer::TextWriter;

/// What `write` appends to an empty buffer.
pub(crate) fn collect(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::with_capacity(48);
    write(&mut out);
    out
}
