//! The HTTP interface of a running job: its status, its views, one-off queries and DRPC. DRPC is also
//! served on Storm's Thrift wire.
//!
//! No request changes anything, so none needs a token. A [`Listener`] is bound before the job starts, so that a busy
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

pub mod auth;
mod drpc;
mod guard;
mod listener;
mod routes;
mod server;
mod wire;

pub use listener::Listener;
pub use routes::REQUEST_BYTES_MAX;
pub use server::Gateway;
pub use wire::{Answer, Problem};
