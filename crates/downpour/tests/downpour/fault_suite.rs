//! A short run of `tests/faults`: a cluster of three hosts, each in a network namespace, fails while numbers flow.

use std::path::Path;
use std::process::Command;

use crate::cases::repository;
use crate::support::{BINARY, seed};

const FAULTS: &str = "kill-worker kill-supervisor kill-all-nimbuses kill-store-minority pause-host fill-shared-disk";

#[test]
fn a_cluster_loses_and_repeats_nothing_under_faults() {
    let mut suite = Command::new(repository("tests/faults/run"));
    suite.arg("--binaries").arg(Path::new(BINARY).parent().unwrap());
    suite
        .args(["--seed", &seed().to_string(), "--rate", "200", "--store-timeout", "60", "--only"])
        .args(FAULTS.split(' '));
    let ended = suite.output().unwrap();
    let said = String::from_utf8_lossy(&ended.stdout) + String::from_utf8_lossy(&ended.stderr);
    assert!(ended.status.success() && said.contains("passed: 6 faults"), "{said}");
}
