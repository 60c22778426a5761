//! Keeps the tests for other systems passing on this one.

use crate::cases::repository;
use crate::support::{BINARY, Sandbox};

#[test]
fn the_tests_that_need_only_python_pass() {
    let sandbox = Sandbox::new();
    let mut python = sandbox.program("python3");
    python.arg("-B").arg(repository("tests/portable/test_run.py")).env("DOWNPOUR", BINARY);
    sandbox.spawn(&mut python).wait().ok().said("OK");
}
