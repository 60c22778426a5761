//! Plans CQL scripts and builds their operators.
//!
//! ```text
//! script ─▶ plan ─▶ build ─▶ operators, on the engine's threads
//!            └─▶ describe (explain, signatures)    └─▶ serve (queries on views)
//! ```
//!
//! ```
//! let script = "CREATE INPUT STREAM s (n INT) SOURCE RandomGen; SELECT sum(m) FROM s;";
//! let errors = downpour_cql::check("a.cql", script, &Default::default()).unwrap_err();
//! assert!(errors.0[0].starts_with("a.cql:1:60: stream \"s\" has no column \"m\""));
//! ```

mod aggregate;
mod build;
mod data;
mod describe;
mod operators;
mod options;
mod plan;
mod script;
mod serve;

use std::path::Path;
use std::sync::Arc;

use downpour_engine::Graph;
use downpour_formats::{Column, nearest};

pub use data::Value;
pub use options::{Options, Registry, RowOperator, StreamInfo};
use plan::{Closing, Planned};
use script::Script;

/// A script that is ready to run.
pub struct Compiled {
    /// The job, named by SUBMIT or EXPLAIN, or else after the script's file.
    pub graph: Graph,
    /// What the script's last statement asks for.
    pub action: Action,
    /// The plan, its state and its guarantee, for people. It holds no variable's value.
    pub plan: String,
    /// What else the script gave.
    pub checked: Checked,
}

/// What to do with a compiled script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// SUBMIT, or no closing statement.
    Run,
    /// EXPLAIN: print the plan and start nothing.
    Explain,
    /// EXPLAIN with a path: write `contents` there, for LOAD to read, and start nothing.
    Save {
        /// The file to write.
        path: String,
        /// The script, under its plan as a comment.
        contents: String,
    },
}

/// What a sound script defines and has to say.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    /// Every stream, table and view with its columns, in the order of definition.
    pub streams: Vec<(String, Vec<Column>)>,
    /// The answer to each GET and SHOW FUNCTIONS, in order.
    pub printed: Vec<String>,
    /// Each as `file:line:column: message`, with the line and a hint.
    pub warnings: Vec<String>,
}

/// Everything that is wrong with a script, each as `file:line:column: message`, with the line and a hint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptErrors(pub Vec<String>);

/// Turns a script into a job. It opens no input or output; only LOAD reads a file. `file_name` is for messages.
pub fn compile(file_name: &str, text: &str, options: &Options) -> Result<Compiled, ScriptErrors> {
    let script = Script::read(file_name, text, options)?;
    let (Planned { mut plan, environment, closing, .. }, mut checked) = planned(&script, options, true)?;
    for name in script.variables.unused() {
        let hint = nearest(name, script.variables.used()).map(|near| format!("\nhint: did you mean \"{near}\"?"));
        checked.warnings.push(format!("{file_name}: the script has no ${{{name}}}{}", hint.unwrap_or_default()));
    }
    let stem = Path::new(file_name).file_stem().map_or(file_name.into(), |stem| stem.to_string_lossy());
    let name = closing.as_ref().map_or(&*stem, |closing| &closing.name);
    let mut graph = build::build(&mut plan, name);
    graph.prefer_workers(plan.workers);
    let explained = describe::explain(&plan, name, graph.guarantee());
    if !plan.views.is_empty() {
        let views = plan.views.iter().map(|view| (view.clone(), plan.nodes[view.node].name.clone())).collect();
        graph.serve(Arc::new(serve::Views { views, environment }));
    }
    let action = match closing {
        Some(Closing { explain: Some(Some(path)), span, .. }) => {
            let comment: String =
                explained.lines().map(|line| format!("-- {line}").trim_end().to_owned() + "\n").collect();
            Action::Save { path, contents: format!("{comment}\n{}", &script.text[..span.start]) }
        }
        Some(Closing { explain: Some(None), .. }) => Action::Explain,
        _ => Action::Run,
    };
    Ok(Compiled { graph, action, plan: explained, checked })
}

/// Checks the statements so far of a script that need not be whole: it may lack outputs, or queries that feed them.
pub fn check(file_name: &str, text: &str, options: &Options) -> Result<Checked, ScriptErrors> {
    Ok(planned(&Script::read(file_name, text, options)?, options, false)?.1)
}

fn planned(script: &Script, options: &Options, is_whole: bool) -> Result<(Planned, Checked), ScriptErrors> {
    let planned = plan::plan(&script.statements, options, is_whole);
    if !planned.errors.is_empty() {
        return Err(script.errors(&planned.errors));
    }
    let warnings = script.render_all(&planned.warnings);
    let checked = Checked { streams: planned.streams.clone(), printed: planned.printed.clone(), warnings };
    Ok((planned, checked))
}
