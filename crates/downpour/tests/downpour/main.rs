//! Whole jobs, through the real binary.
#![cfg(unix)]

mod cases;
mod commands;
mod faults;
#[cfg(feature = "kafka")]
mod kafka;
mod kills;
mod manual;
mod queries;
mod shell;
mod shop;
mod support;
mod terminal;
mod workers;
