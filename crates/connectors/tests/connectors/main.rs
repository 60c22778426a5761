//! Tests of `downpour-connectors`. Each runs real jobs on files and sockets of its own.

mod console;
mod file_input;
mod file_output;
mod follow;
mod harness;
mod properties;
mod random;
mod resume;
mod stored;
mod tcp;
