//! Typed micro-batches with keyed state: what Trident and Spark Streaming do, as one API.
//!
//! A [`Pipeline`] cuts its input into numbered [`Batch`]es. Its [`Stream`]s carry your own serde types through your
//! closures. Whatever a checkpoint remembers has a name, given as the first argument, so a program that is started
//! again goes on where it was, even after its code has changed.
//!
//! ```
//! use std::time::Duration;
//!
//! use downpour_engine::{Job, Options};
//! use downpour_stream::{Aggregator, Pipeline};
//!
//! let pipeline = Pipeline::new("words", Duration::from_millis(10));
//! let (sender, totals) = std::sync::mpsc::channel();
//! pipeline
//!     .batches([vec!["to be or".to_owned()], vec!["not to be".to_owned()]])
//!     .each(|line, out| out.extend(line.split(' ').map(|word| (word.to_owned(), 1))))
//!     .persistent_aggregate("counts", Aggregator::sum())
//!     .new_values()
//!     .filter(|(word, _)| word == "be")
//!     .for_each_batch("report", move |_, counts: Vec<(String, i64)>| Ok(sender.send(counts[0].1)?));
//! Job::start(pipeline.build()?, Options::default())?.wait()?;
//! assert_eq!(totals.iter().collect::<Vec<_>>(), [1, 2]);
//! # Ok::<(), downpour_stream::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Read | [`Pipeline`], [`Connector`] |
//! | Transform, aggregate, join and write | [`Stream`], [`Aggregator`], [`Windowed`] |
//! | Remember | [`State`], and [`store`] for state in an outside database |
//! | Answer DRPC requests | [`Pipeline::query`], [`Reader`] |
//!
//! Closures that take one record, key or value run on the job's threads and must not block. Those that take a whole
//! batch or partition run beside them, and may. A panic costs what its closure was given, as a dead letter.

mod aggregator;
mod batches;
mod connector;
mod inputs;
mod keyed;
mod outputs;
mod packed;
mod pipeline;
mod query;
mod record;
mod runtime;
mod state;
pub mod store;
mod stream;
mod window;

pub use aggregator::Aggregator;
pub use batches::Broadcast;
pub use connector::Connector;
pub use downpour_engine::Error;
pub use downpour_engine::time::Batch;
pub use pipeline::Pipeline;
pub use query::{Reader, Request};
pub use record::{Decimal, Record};
pub use runtime::chain::Emitter;
pub use state::State;
pub use stream::Stream;
pub use window::Windowed;

/// What a closure that can fail returns, so that `?` works on any error.
pub type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
