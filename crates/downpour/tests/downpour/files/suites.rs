//! The suites for sinks and sources, on S3 and on HDFS.

use super::hdfs::HDFS;
use super::s3::S3;
use super::store::{Files, Store};
use crate::suites::{sinks, sources};

#[test]
fn the_output_to_s3_passes_the_suite() {
    sinks::check_without_outage(&Files::new(&*S3.read()));
}

#[test]
fn the_output_to_hdfs_passes_the_suite() {
    sinks::check_without_outage(&Files::new(&*HDFS.read()));
}

#[test]
fn the_input_from_s3_passes_the_suite() {
    sources::check_without_outage(&Files::new(&*S3.read()));
}

#[test]
fn the_input_from_hdfs_passes_the_suite() {
    sources::check_without_outage(&Files::new(&*HDFS.read()));
}

/// One restart serves all the jobs.
fn an_outage_is_waited_out(store: &dyn Store) {
    let files = Files::new(store);
    sinks::an_outage_is_waited_out(&files, &mut |output| {
        sources::an_outage_is_waited_out(&files, &mut |input| {
            super::checkpoints::an_outage_is_waited_out(store, &mut |checkpoints| {
                store.server().unwrap().restart_around(&mut || {
                    output();
                    input();
                    checkpoints();
                });
            });
        });
    });
}

#[test]
fn an_outage_of_s3_is_waited_out() {
    an_outage_is_waited_out(&*S3.write());
}

#[test]
fn an_outage_of_hdfs_is_waited_out() {
    an_outage_is_waited_out(&*HDFS.write());
}
