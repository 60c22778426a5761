//! Apache HBase, through its REST gateway.

mod client;
mod columns;
mod lookup;
mod output;
mod rows;
mod store;

pub(crate) use lookup::data_source;
pub(crate) use output::output;
pub(crate) use store::store;
