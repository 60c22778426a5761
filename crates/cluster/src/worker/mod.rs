//! What a supervisor and its workers tell each other, through files in the slot's folder.
//!
//! Files rather than a pipe, so that workers outlive their supervisor and the next one can adopt them.
//!
//! | File | Written by | Holds |
//! |---|---|---|
//! | [`ORDERS_FILE`] | the supervisor, readable by its user alone | [`Orders`] |
//! | [`REPORT_FILE`] | the worker, every [`REPORT_EVERY`] and at each change of phase | [`Report`] |
//! | [`LOCK_FILE`] | the worker, which holds its lock for as long as it lives | nothing |

mod duty;
mod meeting;
mod orders;
mod wire;

pub use duty::Duty;
pub use meeting::Meeting;
pub use orders::*;
