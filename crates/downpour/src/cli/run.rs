//! `downpour run` and `downpour explain`.

use std::path::PathBuf;

use super::execute::Settings;
use super::failure::Failure;
use super::job_file::Variables;
use super::{UserCode, flux};

#[derive(clap::Args)]
pub struct Script {
    /// A CQL script, or a Flux file (.yaml or .yml)
    job: PathBuf,

    #[command(flatten)]
    variables: Variables,

    #[command(flatten)]
    flux: flux::Arguments,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    script: Script,

    #[command(flatten)]
    settings: Settings,
}

pub fn run(Arguments { mut script, mut settings }: Arguments, user_code: &UserCode) -> Result<(), Failure> {
    if settings.is_for_cluster() {
        script.variables.add_from_cluster()?;
    }
    settings.scripts = user_code.scripts();
    script.obey(user_code, Some(&settings))
}

pub fn explain(script: &Script, user_code: &UserCode) -> Result<(), Failure> {
    script.obey(user_code, None)
}

impl Script {
    /// Runs the job with `settings`, or explains it if there are none.
    fn obey(&self, user_code: &UserCode, settings: Option<&Settings>) -> Result<(), Failure> {
        if flux::is_flux(&self.job) {
            return self.flux.obey(&self.job, &self.variables, &user_code.flux, settings);
        }
        self.flux.refuse()?;
        self.cql(user_code, settings)
    }

    #[cfg(feature = "cql")]
    fn cql(&self, user_code: &UserCode, settings: Option<&Settings>) -> Result<(), Failure> {
        use super::{print, script};

        let options = self.variables.options(&user_code.cql);
        let compiled = script::compile(&self.job.to_string_lossy(), &script::read(&self.job)?, &options)?;
        match settings {
            Some(settings) => script::obey(compiled, settings),
            None => print::line(compiled.plan.trim_end()),
        }
    }

    #[cfg(not(feature = "cql"))]
    fn cql(&self, _: &UserCode, _: Option<&Settings>) -> Result<(), Failure> {
        Err(lacks_cql(&self.job))
    }
}

#[cfg(not(feature = "cql"))]
pub fn lacks_cql(script: &std::path::Path) -> Failure {
    let error = downpour_engine::Error::new(format!("this build has no CQL, which {} needs", script.display()));
    Failure::Usage(error.hint("build with the feature \"cql\""))
}
