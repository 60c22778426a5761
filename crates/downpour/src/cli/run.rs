//! `downpour run` and `downpour explain`.

use std::path::PathBuf;

use downpour_cql::{Compiled, Registry};

use super::execute::{self, Settings};
use super::failure::Failure;
use super::print;
use super::script::{self, Variables};

#[derive(clap::Args)]
pub struct Script {
    /// A CQL script
    job: PathBuf,

    #[command(flatten)]
    variables: Variables,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    script: Script,

    #[command(flatten)]
    settings: Settings,
}

impl Script {
    fn compile(&self, registry: &Registry) -> Result<Compiled, Failure> {
        script::compile(&self.job.to_string_lossy(), &script::read(&self.job)?, &self.variables.options(registry))
    }
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<(), Failure> {
    execute::obey(arguments.script.compile(registry)?, &arguments.settings)
}

pub fn explain(script: &Script, registry: &Registry) -> Result<(), Failure> {
    print::line(script.compile(registry)?.plan.trim_end())
}
