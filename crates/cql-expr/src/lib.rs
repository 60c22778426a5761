//! Typed CQL expressions and their evaluation over Arrow columns.
//!
//! [`bind`] turns a syntax tree into an [`Expr`], checking types and folding constants. [`Expr::eval`]
//! computes it for a batch. No value can panic, wrap or fail its batch: a row that cannot be computed
//! is NULL in the result and is named in [`RowErrors`].
//!
//! Operators, casts and CQL's own functions have kernels here. Any other name is looked up among the
//! user's [`ScalarFunction`]s and then among DataFusion's functions, whose types go no further than this crate.

pub mod allowance;
mod arithmetic;
mod batch;
mod bind;
mod cast;
mod coerce;
mod compare;
mod constant;
mod control;
mod describe;
mod eval;
mod expr;
mod foreign;
mod functions;
mod isolate;
mod like;
mod text_column;
mod value;

pub use bind::{Environment, Scope, bind};
pub use coerce::common_type;
pub use compare::compare_strings;
pub use eval::RowErrors;
pub use expr::Expr;
pub use foreign::{ForeignAccumulator, ForeignAggregate};
pub use functions::{ScalarFunction, function_names};
