//! Bytes to rows and back: column types, their text, and the SerDes.

mod calendar;
mod decimal;
mod pattern;
mod properties;
mod suggest;
pub mod text;
mod types;
mod zone;

pub use decimal::Decimal;
pub use pattern::TimePattern;
pub use properties::{Properties, PropertyError, parse_bytes, parse_duration};
pub use suggest::nearest;
pub use text::TextWriter;
pub use types::{Column, Type};
pub use zone::Zone;
