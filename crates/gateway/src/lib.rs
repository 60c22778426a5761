//! The HTTP interface of a running job or of a cluster: jobs and their status, views, one-off queries and DRPC. It also
//! speaks Storm's REST API, and its Thrift services for DRPC and Nimbus.
//!
//! [`auth::Access`] says who may ask. A [`Listener`] is bound before the job starts, so that a busy
//! port costs nothing; [`Gateway::start`] then serves the job from one thread of its own.
//!
//! ```
//! use downpour_engine::{Graph, Job, Options};
//! use downpour_gateway::{Gateway, Listener};
//!
//! let listener = Listener::bind("127.0.0.1:0")?;
//! let job = Job::start(Graph::new("idle"), Options { stay: true, ..Options::default() })?;
//! let gateway = Gateway::start(listener, job.handle())?;
//! assert!(gateway.url().starts_with("http://127.0.0.1:"));
//! # Ok::<(), downpour_engine::Error>(())
//! ```

mod api;
pub mod auth;
mod backend;
mod extract;
mod guard;
pub mod insight;
mod listener;
mod priority;
pub mod requests;
mod served;
mod server;
mod storm;
mod table;
mod ui;
mod wire;

pub use auth::{Caller, Role};
pub use backend::{About, Backend, Scripts, is_unconnected};
pub use extract::REQUEST_BYTES_MAX;
pub use listener::Listener;
pub use server::Gateway;
pub use table::{Route, routes};
pub use wire::{Answer, Problem, to_cell};
