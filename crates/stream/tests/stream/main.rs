//! The stream API, through whole jobs.

mod conformance;
mod connectors;
mod faults;
mod formats;
mod operations;
mod queries;
mod recovery;
mod stores;
mod support;
