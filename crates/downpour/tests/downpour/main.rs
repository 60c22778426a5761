//! Whole jobs, through the real binary.
#![cfg(unix)]

#[cfg(feature = "amqp")]
mod amqp;
mod cases;
mod client;
mod cluster;
mod cluster_store;
mod commands;
#[cfg(feature = "completions")]
mod completions;
#[cfg(all(feature = "hbase", feature = "hdfs", feature = "kafka", feature = "parquet"))]
#[cfg(all(feature = "redis", feature = "s3", feature = "sql"))]
mod destinations;
mod edits;
mod example_topologies;
#[cfg(all(feature = "kafka", target_os = "linux"))]
mod fault_suite;
mod faults;
#[cfg(all(feature = "hdfs", feature = "parquet", feature = "s3"))]
mod files;
mod folders;
#[cfg(feature = "hbase")]
mod hbase;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http")]
mod insight;
#[cfg(feature = "kafka")]
mod kafka;
mod kills;
#[cfg(all(feature = "amqp", feature = "avro", feature = "hbase"))]
#[cfg(all(feature = "hdfs", feature = "parquet", feature = "redis"))]
mod limits;
mod manual;
mod memory;
mod multilang;
#[cfg(all(feature = "hbase", feature = "kafka", feature = "redis", feature = "sql"))]
mod outside_state;
#[cfg(feature = "sql")]
mod portable;
mod queries;
mod records;
#[cfg(feature = "redis")]
mod redis;
mod security;
mod server;
mod shell;
mod shop;
#[cfg(feature = "sql")]
mod sql;
#[cfg(any(feature = "hbase", feature = "redis"))]
mod stores;
mod stream_examples;
mod suites;
mod support;
mod tcp;
mod terminal;
mod web_ui;
mod workers;
