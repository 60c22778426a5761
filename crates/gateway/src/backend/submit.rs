//! New jobs and new versions, from an upload or from a script's text.

use std::fs;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::http::StatusCode;
use downpour_cluster::model::{Command, check_name};
use downpour_cluster::{Control, JobInfo, Submission, artifact};
use downpour_engine::Error;
use downpour_engine::checkpoint::Changes;

use super::Backend;
use crate::requests::{Explain, Explained, Submit};
use crate::wire::Refusal;
use crate::{Caller, Role};

/// What a gateway needs to know of CQL.
pub trait Scripts: Send + Sync {
    /// Checks a script, and starts nothing.
    fn explain(&self, script: &Explain) -> Result<Explained, Error>;

    /// The names and texts of files to put beside a script that is submitted as text.
    fn companions(&self) -> Vec<(String, String)>;
}

impl Backend {
    pub(crate) fn explain(&self, script: &Explain) -> Result<Explained, Refusal> {
        let scripts = self.scripts.as_ref().ok_or(Refusal::new(StatusCode::CONFLICT, "this program has no CQL"))?;
        scripts.explain(script).map_err(|error| Refusal::of(StatusCode::BAD_REQUEST, error))
    }

    pub(crate) fn submit(&self, caller: &Caller, mut submit: Submit) -> Result<JobInfo, Refusal> {
        caller.require(Role::Operate)?;
        let control = self.control("take new jobs")?;
        if submit.dry_run {
            return Err(Refusal::invalid("dry_run is for upgrades").hint("POST /api/explain checks a script"));
        }
        if let Some(text) = take_text(&mut submit)? {
            submit.name.as_deref().map(check_name).transpose()?;
            let file = format!("{}.cql", submit.name.as_deref().unwrap_or("script"));
            let mut texts = self.scripts.as_ref().map(|scripts| scripts.companions()).unwrap_or_default();
            texts.push((file.clone(), text));
            submit.artifact = Some(put_files(control, Vec::new(), &texts)?);
            submit.command = Some(Command::Script { file, args: Vec::new() });
        }
        Ok(control.submit(submission(caller, submit)?)?)
    }

    pub(crate) fn upgrade(&self, caller: &Caller, name: &str, mut submit: Submit) -> Result<Changes, Refusal> {
        let control = self.control_for(caller, name, "upgrade a job")?;
        if submit.name.as_ref().is_some_and(|given| given != name)
            || submit.fresh
            || submit.from_savepoint.is_some()
            || submit.inactive
        {
            let refusal = Refusal::invalid("an upgrade takes no name, fresh, from_savepoint or inactive");
            return Err(refusal.hint("kill the job and submit it again"));
        }
        if let Some(text) = take_text(&mut submit)? {
            let (folder, command) = script_of(control, name)?;
            let kept = files_but(&folder, Path::new(""), Path::new(command.file())).map_err(unwritable)?;
            submit.artifact = Some(put_files(control, kept, &[(command.file().into(), text)])?);
            submit.command = Some(command);
        }
        let dry_run = submit.dry_run;
        Ok(control.upgrade(name, submission(caller, submit)?, dry_run)?)
    }

    /// The name and text of a job's script or Flux file.
    pub(crate) fn script(&self, caller: &Caller, name: &str) -> Result<(String, String), Refusal> {
        let (folder, command) = script_of(self.control_for(caller, name, "show a job's script")?, name)?;
        let text = fs::read(folder.join(command.file())).map_err(unwritable)?;
        Ok((command.file().into(), String::from_utf8_lossy(&text).into_owned()))
    }
}

fn take_text(submit: &mut Submit) -> Result<Option<String>, Refusal> {
    if submit.text.is_some() && (submit.artifact.is_some() || submit.command.is_some()) {
        return Err(Refusal::invalid("give either text, or artifact and command"));
    }
    Ok(submit.text.take())
}

fn submission(caller: &Caller, submit: Submit) -> Result<Submission, Refusal> {
    let given = submit.artifact.zip(submit.command);
    let (artifact, mut command) = given.ok_or(Refusal::invalid("give either text, or artifact and command"))?;
    match &mut command {
        Command::Script { args, .. } => {
            args.extend(submit.set.iter().map(|(name, value)| format!("--set={name}={value}")))
        }
        Command::Program { .. } if submit.set.is_empty() => {}
        Command::Program { .. } => return Err(Refusal::invalid("set is for scripts; a program takes args")),
    }
    Ok(Submission {
        artifact,
        command,
        workers: submit.workers,
        threads: submit.threads,
        checkpoint_interval: submit.checkpoint_interval_ms.map(Duration::from_millis),
        memory_bytes: submit.memory_bytes,
        discard: submit.discard,
        name: submit.name,
        fresh: submit.fresh,
        from_savepoint: submit.from_savepoint,
        inactive: submit.inactive,
        owner: caller.name.clone(),
        may_take_over: caller.role == Role::Admin,
    })
}

fn script_of(control: &Control, name: &str) -> Result<(PathBuf, Command), Refusal> {
    match control.files(name)? {
        (_, Command::Program { .. }) => {
            Err(Refusal::new(StatusCode::CONFLICT, format!("the job {name} is a program, and has no script")))
        }
        script => Ok(script),
    }
}

/// All that lies under `root/within` but for one file, each with its path from `root`.
fn files_but(root: &Path, within: &Path, left_out: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(root.join(within))? {
        let name = within.join(entry?.file_name());
        if !left_out.starts_with(&name) {
            files.push((name.clone(), root.join(name)));
        } else if name != left_out {
            files.extend(files_but(root, &name, left_out)?);
        }
    }
    files.sort();
    Ok(files)
}

/// Stores an artifact of files or folders on this host, and of texts. Each comes after its name in the artifact.
pub fn put_files(
    control: &Control,
    mut files: Vec<(PathBuf, PathBuf)>,
    texts: &[(String, String)],
) -> Result<String, Refusal> {
    let scratch = control.scratch()?;
    for (index, (name, text)) in texts.iter().enumerate() {
        let path = scratch.path().join(index.to_string());
        fs::write(&path, text).map_err(unwritable)?;
        files.push((name.into(), path));
    }
    let packed = tempfile::tempfile_in(&scratch).map_err(unwritable)?;
    let mut packed = artifact::pack(files, packed).map_err(|error| Refusal::of(StatusCode::BAD_REQUEST, error))?;
    packed.rewind().map_err(unwritable)?;
    Ok(control.put_artifact(packed)?)
}

pub fn unwritable(error: io::Error) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("nimbus cannot use its data folder: {error}"))
}
