//! PostgreSQL, MySQL, MariaDB and SQLite: SqlOutput and RDBDataSource.
//!
//! | Layer | Modules |
//! |---|---|
//! | Client | [`address`], [`link`], [`fault`], [`dialect`] |
//! | Writing a table | [`catalog`], [`fit`], [`lines`], [`table`], [`sift`] |
//! | Exactly once | [`ledger`], [`output`] |
//! | Reading | [`marks`], [`lookup`] |
//! | State | [`store`] |

mod address;
mod catalog;
mod dialect;
mod fault;
mod fit;
mod ledger;
mod lines;
mod link;
mod lookup;
mod marks;
mod output;
mod sift;
mod store;
mod table;

pub(crate) use lookup::data_source;
pub(crate) use output::output;
pub(crate) use store::store;
