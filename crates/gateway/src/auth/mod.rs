//! Who asks, and what they may do.

mod admit;
mod caller;

pub(crate) use admit::admit;
pub use caller::{Caller, Role};
