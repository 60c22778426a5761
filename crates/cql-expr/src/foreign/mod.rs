//! DataFusion's functions. Their tables are built on first use, so other scripts pay nothing for them.

mod accumulator;
mod aggregate;
mod bridge;
mod scalar;
mod shortcuts;
mod size;

pub use accumulator::ForeignAccumulator;
pub use aggregate::ForeignAggregate;
pub(crate) use scalar::{bind_scalar, is_scalar};

/// The names of the scalar functions and the aggregates.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    scalar::FUNCTIONS.keys().chain(aggregate::AGGREGATES.keys()).map(String::as_str)
}
