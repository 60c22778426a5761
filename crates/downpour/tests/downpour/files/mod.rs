//! Files on S3 and HDFS, and what FileInput and FileOutput do alike there and on the local disk.

mod access;
mod checkpoints;
pub mod hdfs;
mod manual;
mod parquet;
mod reading;
mod relay;
pub mod s3;
pub mod store;
mod stored;
mod suites;
mod writing;

use std::ops::Range;

use store::{Disk, Store};

use crate::support::Sandbox;

/// A line of `id LONG, kind STRING` for each.
fn lines(ids: Range<usize>) -> String {
    ids.map(|id| format!("{id},k{}\n", id % 2)).collect()
}

fn in_remote_stores(test: impl Fn(&dyn Store)) {
    println!("on S3");
    test(&*s3::S3.read());
    println!("on HDFS");
    test(&*hdfs::HDFS.read());
}

fn in_each_store(test: impl Fn(&dyn Store)) {
    test(&Disk(Sandbox::new()));
    in_remote_stores(test);
}
