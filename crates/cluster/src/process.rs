//! Starts and ends the processes of jobs.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{self, Child, Stdio};
use std::time::Duration;

use crate::model::Command;
use crate::worker::VALUES_VARIABLE;

/// How to run a job.
pub struct Launch<'a> {
    /// The `downpour` that runs scripts.
    pub executable: &'a Path,
    pub command: &'a Command,
    pub workspace: &'a Path,
    /// `--worker` or `--describe`, with its value.
    pub option: (&'a str, &'a Path),
    /// Takes standard output and standard error.
    pub output: File,
    /// Its standard input.
    pub input: Stdio,
}

impl Launch<'_> {
    /// Starts it in a session of its own, which no signal to the daemon or its terminal reaches.
    pub fn spawn(self) -> io::Result<Child> {
        let mut process = match self.command {
            Command::Script { file, args } => {
                let (mut process, (values, others)) = (process::Command::new(self.executable), split_values(args));
                process.arg("run").arg(file).args(others).env(VALUES_VARIABLE, serde_json::to_string(&values)?);
                process
            }
            Command::Program { file, args } => {
                let mut process = process::Command::new(self.workspace.join(file));
                process.args(args);
                process
            }
        };
        process.arg(self.option.0).arg(self.option.1).current_dir(self.workspace);
        process.stdin(self.input).stdout(self.output.try_clone()?).stderr(self.output);
        if self.option.0 == "--describe" {
            // What it prints is shown to whoever submitted the job.
            process.env_remove(crate::logs::FORMAT_VARIABLE);
        }
        process.env_remove("DOWNPOUR_TOKEN").env_remove("DOWNPOUR_STORE");
        #[cfg(unix)]
        // SAFETY: both calls are safe between a fork and an exec.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut process, || {
                // The daemon does without them.
                downpour_engine::allow_huge_pages(true);
                if libc::setsid() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
            });
        }
        // A program is busy while a child of another thread, forked during its unpacking, has yet to exec.
        for _ in 0..100 {
            match process.spawn() {
                Err(error) if error.kind() == ErrorKind::ExecutableFileBusy => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                spawned => return spawned,
            }
        }
        process.spawn()
    }
}

/// The values of `--set`, and the other arguments.
fn split_values(args: &[String]) -> (Vec<&str>, Vec<&str>) {
    let (mut args, mut values, mut others) = (args.iter().map(String::as_str), Vec::new(), Vec::new());
    while let Some(argument) = args.next() {
        let value = if argument == "--set" { args.next() } else { argument.strip_prefix("--set=") };
        match value {
            Some(value) => values.push(value),
            None => others.push(argument),
        }
    }
    (values, others)
}

/// Kills a process that [`Launch::spawn`] started, and the others in its group.
#[cfg(unix)]
pub fn kill(pid: u32) {
    if let Ok(pid @ 2..) = libc::pid_t::try_from(pid) {
        // SAFETY: sending a signal touches no memory.
        unsafe {
            libc::kill(-pid, libc::SIGKILL);
            libc::kill(pid, libc::SIGKILL);
        }
    }
}

/// Kills a process that [`Launch::spawn`] started, and its children.
#[cfg(not(unix))]
pub fn kill(pid: u32) {
    let _ = process::Command::new("taskkill").args(["/F", "/T", "/PID", &pid.to_string()]).output();
}
