//! Whole jobs, through the real binary.
#![cfg(unix)]

mod cases;
mod commands;
mod faults;
mod folders;
#[cfg(feature = "kafka")]
mod kafka;
mod kills;
mod manual;
mod multilang;
mod queries;
mod server;
mod shell;
mod shop;
#[cfg(feature = "sql")]
mod sql;
mod suites;
mod support;
mod tcp;
mod terminal;
mod workers;
