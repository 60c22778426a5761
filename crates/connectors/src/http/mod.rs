//! HTTP: an input that takes POSTed lines, and an output that POSTs to a webhook.

mod input;
mod output;
mod server;
mod token;
mod webhook;

pub(crate) use input::HttpInput;
pub(crate) use output::HttpOutput;
