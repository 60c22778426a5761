//! Rows in their three forms: Arrow columns between operators, single values, and bytes in state and exchanges.

mod batch;
mod calendar;
pub mod codec;
mod columns;
mod tally;
mod value;

pub use batch::{Batch, EventTimes, Lineage, Moment, Moments, Read, absent, extent, place_at, read_place_mark, take};
pub use calendar::{Calendar, Clock, TIME_MAX, TIME_MIN};
pub use columns::{Builder, INLINE_MAX, Reader, inline_view};
pub use tally::Tally;
pub use value::{Owned, Value, compare};
