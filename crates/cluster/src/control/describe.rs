//! Checks a job by running it with `--describe`, which starts nothing.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::Control;
use crate::artifact::{is_inside, workspace};
use crate::error::{ControlError, Result};
use crate::model::{Artifact, Command};
use crate::process::{self, Launch};
use crate::store::TRANSACTION_BYTES_MAX;
use crate::worker::{Description, read_json};

const TIME_MAX: Duration = Duration::from_secs(60);
const OUTPUT_BYTES_MAX: u64 = 16 << 20;
const SHOWN_BYTES_MAX: u64 = 16 << 10;
/// A job's record holds up to two, and must still fit the store.
const DESCRIPTION_BYTES_MAX: u64 = TRANSACTION_BYTES_MAX as u64 / 3;
const WARNINGS_MAX: usize = 10;
const WARNING_LENGTH_MAX: usize = 400;
const ARGUMENT_BYTES_MAX: usize = 64 << 10;

impl Control {
    pub(super) fn describe(&self, artifact: &Artifact, command: &Command) -> Result<Description> {
        let (files, file) = (self.cache.fetch(artifact)?, command.file());
        if !is_inside(Path::new(file)) || file.starts_with('-') || !files.join(file).is_file() {
            return Err(ControlError::invalid(format!("the artifact has no file {file:?} to run")));
        }
        if serde_json::to_vec(command).is_ok_and(|json| json.len() > ARGUMENT_BYTES_MAX) {
            return Err(ControlError::invalid(format!("a job's arguments may have {} KiB", ARGUMENT_BYTES_MAX >> 10)));
        }
        let scratch = self.cache.scratch()?;
        let [folder, answer, output] = ["work", "description.json", "output"].map(|name| scratch.path().join(name));
        let failed = |error: io::Error| ControlError::unavailable(format!("cannot check {file}: {error}"));
        workspace::furnish(&folder, &files).map_err(failed)?;
        let launch = Launch {
            executable: &self.setup.executable,
            command,
            workspace: &folder,
            option: ("--describe", &answer),
            input: Stdio::null(),
            output: File::create(&output).map_err(failed)?,
        };
        let child = launch.spawn().map_err(|error| match command {
            Command::Script { .. } => failed(error),
            Command::Program { .. } => ControlError::invalid(format!("cannot run the program {file}: {error}"))
                .hint("it must be executable, and built for the cluster's system"),
        })?;
        let status = finish(child, &output).map_err(failed)?;
        let mut said = Vec::new();
        File::open(&output).and_then(|file| file.take(SHOWN_BYTES_MAX).read_to_end(&mut said)).map_err(failed)?;
        let said = String::from_utf8_lossy(&said);
        if status.is_some_and(|status| status.success()) && answer.exists() {
            return Ok(Description { warnings: warnings(&said), ..read_description(file, &answer)? });
        }
        Err(refusal(file, status, said.trim()))
    }
}

/// `None` if it had to be killed.
fn finish(mut child: Child, output: &Path) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < TIME_MAX && output.metadata().is_ok_and(|file| file.len() < OUTPUT_BYTES_MAX) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    process::kill(child.id());
    child.wait().map(|_| None)
}

fn read_description(file: &str, answer: &Path) -> Result<Description> {
    if answer.metadata().is_ok_and(|answer| answer.len() > DESCRIPTION_BYTES_MAX) {
        let limit = DESCRIPTION_BYTES_MAX >> 10;
        let message = format!("the names and types of the state and views of {file} take more than {limit} KiB");
        return Err(ControlError::invalid(message).hint("split it into several jobs"));
    }
    read_json(answer).map_err(|error| ControlError::invalid(format!("cannot read what {file} says of itself: {error}")))
}

fn refusal(file: &str, status: Option<ExitStatus>, said: &str) -> ControlError {
    // The job's own message, which the client prints as its own.
    if let (Some(1 | 2), Some(said)) = (status.and_then(|status| status.code()), said.strip_prefix("error: ")) {
        return match said.rsplit_once("\nhint: ").filter(|(_, hint)| !hint.contains('\n')) {
            Some((message, hint)) => ControlError::invalid(message).hint(hint),
            None => ControlError::invalid(said),
        };
    }
    let ending = status.map_or("it did not end in time".into(), |status| format!("it ended with {status}"));
    ControlError::invalid(format!("{file} did not describe a job: {ending}\n{said}").trim_end())
        .hint("a program must hand its job and its command line to `downpour::launch`")
}

/// Each with its hint, and without the lines that it quotes, which may hold a password.
fn warnings(said: &str) -> Vec<String> {
    let said = format!("\n{said}");
    let warnings = said.split("\nwarning: ").skip(1).take(WARNINGS_MAX).map(|warning| {
        let lines = warning.lines().enumerate().filter(|(index, line)| *index == 0 || line.starts_with("hint: "));
        lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n").chars().take(WARNING_LENGTH_MAX).collect()
    });
    warnings.collect()
}
