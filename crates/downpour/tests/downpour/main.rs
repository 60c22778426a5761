//! Whole jobs, through the real binary.
#![cfg(unix)]

#[cfg(feature = "amqp")]
mod amqp;
mod cases;
mod commands;
mod faults;
mod folders;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod kills;
mod manual;
mod multilang;
mod queries;
mod records;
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
