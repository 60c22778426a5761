//! Redis, and servers that speak its protocol and run its Lua scripts.

mod client;
mod commands;
mod layout;
mod lookup;
mod output;
mod store;

pub(crate) use lookup::data_source;
pub(crate) use output::output;
pub(crate) use store::store;
