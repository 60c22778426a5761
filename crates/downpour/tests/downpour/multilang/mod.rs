//! Jobs with components in Python, written for the real pystorm and streamparse.

mod flux;
#[cfg(feature = "kafka")]
mod kafka;
mod operators;
mod projects;
#[cfg(feature = "redis")]
mod redis;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::cases::repository;
use crate::support::{Ended, Process, Sandbox};

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    let printed = Command::new(repository("scripts/servers")).args(["home", "python"]).output().unwrap();
    assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    PathBuf::from(String::from_utf8(printed.stdout).unwrap().trim_end()).join("bin")
});

/// Lets a command find a Python with pystorm and streamparse.
pub fn with_python(command: &mut Command) -> &mut Command {
    let path = format!("{}:{}", PYTHON.display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).env("PYTHONDONTWRITEBYTECODE", "1")
}

fn start(sandbox: &Sandbox, line: &str) -> Process {
    sandbox.spawn(with_python(&mut sandbox.command(line)))
}

#[track_caller]
fn run(sandbox: &Sandbox, line: &str) -> Ended {
    start(sandbox, line).wait()
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}
