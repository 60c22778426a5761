//! CQL's statements about applications, which are a cluster's jobs.

use std::path::Path;

use downpour_cluster::model::seconds_since;
use downpour_cluster::{JobInfo, JobState};
use downpour_cql::ScriptErrors;
use downpour_cql_syntax::ast::{Statement, StatementKind};
use downpour_cql_syntax::{Diagnostic, parse};
use downpour_engine::Error;
use downpour_engine::query::Cell;
use downpour_gateway::requests::{Mode, Overview, Resize, Submit};
use ureq::http::StatusCode;

use super::change::{kill_job, resize, set_active};
use super::show::number;
use super::submit::{Dispatch, START_WAIT};
use crate::cli::bundle::script::{gather, with_values};
use crate::cli::bundle::{Bundle, file_name};
use crate::cli::client::{Client, Server, Wanted, job_route};
use crate::cli::execute::Settings;
use crate::cli::failure::Failure;
use crate::cli::job_file::{self, Variables};
use crate::cli::listing::print_table;
use crate::cli::running;

const IS_LOCAL: &str = "streaming.storm.submit.islocal";

/// Whether a statement acts on a cluster, rather than being a part of a job.
pub fn manages(statement: &StatementKind) -> bool {
    use StatementKind::{Activate, Deactivate, DropApplication, Rebalance, ShowApplications};
    matches!(statement, ShowApplications(_) | DropApplication { .. } | Activate(_) | Deactivate(_) | Rebalance { .. })
}

/// A script's text and statements.
pub struct Script<'a> {
    name: &'a str,
    text: &'a str,
    variables: &'a Variables,
    statements: Vec<Statement>,
}

impl<'a> Script<'a> {
    pub fn parse(name: &'a str, text: &'a str, variables: &'a Variables) -> Result<Self, Failure> {
        let statements = parse(text).map_err(|error| ScriptErrors(vec![error.render(name, text)]))?;
        Ok(Self { name, text, variables, statements })
    }

    fn wrong(&self, error: &Diagnostic) -> Failure {
        ScriptErrors(vec![error.render(self.name, self.text)]).into()
    }

    /// The cluster that a shell gives this script to, unless the script is for the shell's own process.
    pub fn cluster(&self, server: &Server) -> Result<Option<Client>, Failure> {
        let kinds = || self.statements.iter().map(|statement| &statement.kind);
        let may_miss = |kind: &&StatementKind| matches!(kind, StatementKind::DropApplication { if_exists: true, .. });
        let is_submitted = kinds().any(|kind| matches!(kind, StatementKind::Submit { .. }));
        if kinds().all(manages) && kinds().next().is_some() || kinds().filter(|kind| !may_miss(kind)).any(manages) {
            return server.find(Wanted::Cluster).map(Some);
        }
        if !is_submitted || self.is_local()? || server.given().is_none() && !running::has_server() {
            return Ok(None);
        }
        let client = server.find(Wanted::Cluster)?;
        Ok(is_cluster(&client)?.then_some(client))
    }

    fn is_local(&self) -> Result<bool, Failure> {
        let sets_it = |it: &&Statement| matches!(&it.kind, StatementKind::Set(set) if set.key.text.eq_ignore_ascii_case(IS_LOCAL));
        let set = self.statements.iter().rfind(sets_it).map(|statement| self.resolved(statement)).transpose()?;
        Ok(matches!(set, Some(StatementKind::Set(set)) if set.value.value.eq_ignore_ascii_case("true")))
    }

    fn resolved(&self, statement: &Statement) -> Result<StatementKind, Failure> {
        with_values(self.text, statement, self.variables).map(|it| it.kind).map_err(|error| self.wrong(&error))
    }

    /// Carries the script out from a shell, whose options are those of `run`.
    pub fn obey_with(&self, client: &Client, settings: &Settings) -> Result<(), Failure> {
        let request = settings.applied_to(Submit::default());
        self.obey(&Dispatch { client, request, files: &[], wait: START_WAIT, json: false })
    }

    /// Carries the statements out in order. Each SUBMIT, and the script's end, sends those of a job that came before.
    fn obey(&self, dispatch: &Dispatch) -> Result<(), Failure> {
        let has_job = !self.statements.iter().all(|statement| manages(&statement.kind));
        // Before a DROP can stop a job that nothing could then replace.
        if has_job && !is_cluster(dispatch.client)? {
            let error =
                Error::new(format!("only a cluster can take new jobs, and {} is one job", dispatch.client.url()));
            return Err(error.hint("start `downpour server`, and submit the job to that").into());
        }
        let mut job = Vec::new();
        for statement in &self.statements {
            if manages(&statement.kind) {
                manage(dispatch.client, &self.resolved(statement)?)?;
                continue;
            }
            job.push(statement);
            if let StatementKind::Submit { force, .. } = statement.kind {
                let (bundle, own_name) = self.gather(&std::mem::take(&mut job))?;
                let name = dispatch.request.name.clone().unwrap_or(own_name);
                match force && exists(dispatch.client, &name)? {
                    true if dispatch.request.fresh || dispatch.request.from_savepoint.is_some() => {
                        kill_job(dispatch.client, &name, 0)?;
                        dispatch.submit(bundle)?;
                    }
                    true => dispatch.upgrade(&name, bundle)?,
                    false => dispatch.submit(bundle)?,
                }
            }
        }
        // Settings for a client, such as StreamCQL's address of nimbus, make no job.
        let is_job = self.statements.is_empty() || job.iter().any(|it| !matches!(it.kind, StatementKind::Set(_)));
        if is_job { dispatch.submit(self.gather(&job)?.0) } else { Ok(()) }
    }

    /// The job that these of its statements make, and its name. The others are blanked, so lines keep their numbers.
    fn gather(&self, job: &[&Statement]) -> Result<(Bundle, String), Failure> {
        let name = match job.last().map(|last| (&last.kind, last.span)) {
            Some((StatementKind::Submit { name, .. }, _)) => name.text.clone(),
            Some((StatementKind::Explain { .. }, span)) => {
                let error = Diagnostic::new(span, "a script that ends with EXPLAIN starts nothing");
                return Err(self.wrong(&error.hint("end it with SUBMIT APPLICATION, or give it to `downpour run`")));
            }
            _ => Path::new(self.name).file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        };
        let (mut text, mut copied) = (String::new(), 0);
        for other in
            self.statements.iter().filter(|it| job.binary_search_by_key(&it.span.start, |own| own.span.start).is_err())
        {
            text += &self.text[copied..other.span.start];
            text.extend(
                self.text[other.span.start..other.span.end].chars().map(|it| if it == '\n' { it } else { ' ' }),
            );
            copied = other.span.end;
        }
        Ok((gather(self.name, &(text + &self.text[copied..]), self.variables)?, name))
    }
}

pub(super) fn submit_file(path: &Path, variables: &Variables, dispatch: &Dispatch) -> Result<(), Failure> {
    Script::parse(&file_name(path)?, &job_file::read(path)?, variables)?.obey(dispatch)
}

/// The one job in a script, and its name. Statements that would act on the cluster are left out.
pub(super) fn gather_job(path: &Path, variables: &Variables) -> Result<(Bundle, String), Failure> {
    let (name, text) = (file_name(path)?, job_file::read(path)?);
    let script = Script::parse(&name, &text, variables)?;
    script.gather(&script.statements.iter().filter(|statement| !manages(&statement.kind)).collect::<Vec<_>>())
}

fn is_cluster(client: &Client) -> Result<bool, Failure> {
    Ok(client.get::<Overview>("/api/cluster")?.mode == Mode::Cluster)
}

fn exists(client: &Client, name: &str) -> Result<bool, Failure> {
    match client.get::<JobInfo>(&job_route(name, "")) {
        Err(missing) if missing.status == Some(StatusCode::NOT_FOUND) => Ok(false),
        found => Ok(found.map(|_| true)?),
    }
}

fn manage(client: &Client, statement: &StatementKind) -> Result<(), Failure> {
    match statement {
        StatementKind::ShowApplications(pattern) => {
            show(client, pattern.as_ref().map_or("*", |pattern| &pattern.value))
        }
        StatementKind::DropApplication { name, if_exists } if !if_exists || exists(client, &name.text)? => {
            Ok(kill_job(client, &name.text, 0)?)
        }
        StatementKind::Activate(name) => set_active(client, &name.text, true),
        StatementKind::Deactivate(name) => set_active(client, &name.text, false),
        StatementKind::Rebalance { name, workers } => {
            resize(client, &name.text, &Resize { workers: Some(workers.value as usize), ..Resize::default() })
        }
        _ => Ok(()),
    }
}

fn show(client: &Client, pattern: &str) -> Result<(), Failure> {
    let jobs: Vec<JobInfo> = client.get("/api/jobs")?;
    let rows = jobs.into_iter().filter(|job| fits(pattern, &job.name)).map(|job| {
        let status =
            if job.state == JobState::Running { "ACTIVE".into() } else { job.state.to_string().to_uppercase() };
        vec![
            Cell::Text(job.name),
            Cell::Text(status),
            number(job.workers.len()),
            number(seconds_since(job.submitted_at)),
        ]
    });
    print_table(&["applicationName", "Status", "Num_workers", "Uptime_secs"], rows)
}

/// Whether the whole name matches, with `*` for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between
        .and_then(|between| middle.split('*').try_fold(between, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}
