//! Runs or explains a topology in a Flux file.

use std::path::{Path, PathBuf};

use downpour_engine::Error;
use downpour_topology::flux::{self, Classes};

use super::execute::{Settings, execute};
use super::failure::Failure;
use super::job_file::Variables;
use super::print;

#[derive(clap::Args)]
#[group(id = "flux")]
pub struct Arguments {
    /// Take values for ${NAME} from this Java properties file; --set wins
    #[arg(long, short, value_name = "FILE", help_heading = "Options for Flux files")]
    filter: Option<PathBuf>,

    /// Take ${ENV-NAME} from the environment
    #[arg(long, short, help_heading = "Options for Flux files")]
    env_filter: bool,

    /// Run shell components in this folder [default: resources beside the file, or else the file's folder]
    #[arg(long, value_name = "FOLDER", help_heading = "Options for Flux files")]
    resources: Option<PathBuf>,

    /// Give a component this parallelism, whatever the file says; may be repeated
    #[arg(long, value_name = "COMPONENT=N", value_parser = hint, help_heading = "Options for Flux files")]
    parallelism: Vec<(String, usize)>,
}

pub fn hint(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(id, count)| Some((id.to_owned(), count.parse().ok()?)));
    parsed.ok_or("write it as COMPONENT=N, such as split=8")
}

pub fn is_flux(job: &Path) -> bool {
    job.extension().is_some_and(|extension| ["yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

impl Arguments {
    /// For a job of another kind.
    pub fn refuse(&self) -> Result<(), Failure> {
        if self.filter.is_some() || self.env_filter || self.resources.is_some() || !self.parallelism.is_empty() {
            let error = Error::new("--filter, --env-filter, --resources and --parallelism are for Flux files");
            return Err(Failure::Usage(error.hint("a script takes --set, and reads the environment with ${env:NAME}")));
        }
        Ok(())
    }

    /// The values from `--set`, `--filter` and `--env-filter`.
    pub fn variables(&self, given: &Variables) -> Result<flux::Variables, Error> {
        let mut variables = flux::Variables { reads_environment: self.env_filter, ..Default::default() };
        if let Some(path) = &self.filter {
            let bytes = std::fs::File::open(path)
                .and_then(downpour_formats::read_definition)
                .map_err(|it| Error::new(format!("cannot read {}: {it}", path.display())))?;
            // Java has long written these files in Latin-1.
            let latin = |error: std::string::FromUtf8Error| error.into_bytes().into_iter().map(char::from).collect();
            variables.add_properties(&String::from_utf8(bytes).unwrap_or_else(latin));
        }
        variables.values.extend(given.values.iter().cloned());
        Ok(variables)
    }

    /// The folder given to `--resources`.
    pub fn resources(&self) -> Result<Option<PathBuf>, Error> {
        match &self.resources {
            Some(folder) if !folder.is_dir() => Err(Error::new(format!("there is no folder {}", folder.display()))),
            given => Ok(given.clone()),
        }
    }

    /// Those that mean the same wherever the file runs.
    pub fn portable(&self) -> Vec<String> {
        self.parallelism.iter().map(|(component, count)| format!("--parallelism={component}={count}")).collect()
    }

    fn options(&self, given: &Variables, classes: &Classes) -> Result<flux::Options, Error> {
        let (variables, classes, resources) = (self.variables(given)?, classes.clone(), self.resources()?);
        let parallelism = self.parallelism.iter().cloned().collect();
        Ok(flux::Options { variables, classes, resources, parallelism, console: print::console() })
    }

    /// Runs the topology with `settings`, or explains it if there are none.
    pub fn obey(
        &self,
        job: &Path,
        given: &Variables,
        classes: &Classes,
        settings: Option<&Settings>,
    ) -> Result<(), Failure> {
        let mut warn = |warning: &str| print::note(format!("warning: {warning}"));
        let loaded = self.options(given, classes).and_then(|options| flux::load(job, &options, &mut warn));
        let flux::Loaded { topology, plan } = loaded.map_err(Failure::Usage)?;
        match settings {
            Some(settings) => execute(topology.into_graph()?, settings),
            None => print::line(plan.trim_end()),
        }
    }
}
