//! Compiles a script with the user's variables, and does what it asks for.

use downpour_cql::{Action, Compiled, Options, Registry};
use downpour_engine::Error;
use downpour_gateway::Scripts;
use downpour_gateway::requests::{Explain, Explained};

use super::execute::{Settings, execute};
use super::failure::Failure;
pub use super::job_file::{Variables, read, read_from};
use super::print;

impl Variables {
    /// The options for a script whose console is standard output.
    pub fn options(&self, registry: &Registry) -> Options {
        Options { variables: self.values.clone(), console: print::console(), registry: registry.clone() }
    }
}

/// Compiles a script, and prints its warnings and the answers to its GET and SHOW statements.
pub fn compile(name: &str, text: &str, options: &Options) -> Result<Compiled, Failure> {
    let compiled = downpour_cql::compile(name, text, options)?;
    compiled.checked.warnings.iter().for_each(|warning| print::note(format!("warning: {warning}")));
    compiled.checked.printed.iter().for_each(print::note);
    Ok(compiled)
}

/// Does what a script's last statement asks for.
pub fn obey(compiled: Compiled, settings: &Settings) -> Result<(), Failure> {
    match compiled.action {
        Action::Run => execute(compiled.graph, settings),
        Action::Explain => print::line(compiled.plan.trim_end()),
        Action::Save { path, contents } => {
            std::fs::write(&path, contents).map_err(|error| Error::new(format!("cannot write {path}: {error}")))?;
            print::note(format!("saved the plan in {path}"));
            Ok(())
        }
    }
}

/// Lets a gateway explain scripts, and take them as text.
pub struct ForGateway(pub Registry);

impl Scripts for ForGateway {
    fn explain(&self, Explain { text, set }: &Explain) -> Result<Explained, Error> {
        let options = Variables { values: set.clone().into_iter().collect() }.options(&self.0);
        let compiled =
            downpour_cql::compile("script.cql", text, &options).map_err(|errors| Error::new(errors.0.join("\n")))?;
        Ok(Explained { plan: compiled.plan, warnings: compiled.checked.warnings })
    }

    fn companions(&self) -> Vec<(String, String)> {
        super::bundle::origin().into_iter().collect()
    }
}
