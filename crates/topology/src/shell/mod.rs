//! Spouts and bolts that are programs in any language, speaking Storm's multilang protocol.
//!
//! ```
//! # use downpour_topology::{TopologyBuilder, shell::Shell};
//! let mut builder = TopologyBuilder::new();
//! builder.shell_spout("lines", Shell::new(["python3", "lines.py"]).fields(["line"]));
//! builder.shell_bolt("split", Shell::new(["python3", "split.py"]).fields(["word"])).shuffle_grouping("lines");
//! # builder.build("words", Default::default()).unwrap();
//! ```

mod bolt;
mod exact;
mod spout;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use downpour_engine::metrics;
use downpour_multilang::{self as multilang, ByStream, Emit, Level, Program, Receivers, Setup};

use crate::runtime::troubles::fail_job;
use crate::{
    BoltDeclarer, Context, DEFAULT_STREAM, Declarer, Grouping, Result, SpoutDeclarer, TaskId, TopologyBuilder, Values,
};

/// A program and what it emits. Each task runs it once, and again if it dies, hangs or breaks the protocol.
#[derive(Clone)]
#[doc(alias("ShellBolt", "ShellSpout", "FluxShellBolt", "FluxShellSpout"))]
pub struct Shell {
    program: Program,
    streams: BTreeMap<String, Vec<String>>,
}

impl Shell {
    /// The program and its arguments. No shell sees them.
    pub fn new(command: impl IntoIterator<Item: Into<String>>) -> Self {
        let arguments = command.into_iter().map(Into::into).collect();
        Self { program: Program { arguments, ..Program::default() }, streams: BTreeMap::new() }
    }

    /// Declares the default stream.
    #[must_use]
    pub fn fields(self, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.stream(DEFAULT_STREAM, fields)
    }

    /// Declares a named stream.
    #[must_use]
    pub fn stream(mut self, id: &str, fields: impl IntoIterator<Item: Into<String>>) -> Self {
        self.streams.insert(id.into(), fields.into_iter().map(Into::into).collect());
        self
    }

    /// Runs it in this folder, rather than in the job's working directory.
    #[must_use]
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.program.folder = Some(folder.into());
        self
    }

    /// Sets an environment variable. `PATH` is appended to.
    #[must_use]
    #[doc(alias = "setEnv")]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.program.environment.insert(name.into(), value.into());
        self
    }

    fn declare(&self, declarer: &mut Declarer) {
        self.streams.iter().for_each(|(id, fields)| _ = declarer.stream(id, fields));
    }

    fn setup(&self, context: &Context, wake: impl Fn() + Send + Sync + 'static) -> Result<Setup> {
        let speaker = context.clone();
        Ok(Setup {
            program: self.program.clone(),
            conf: serde_json::from_value(serde_json::to_value(context.config())?)?,
            context: describe(context),
            log: Arc::new(move |level, text| match level {
                Level::Debug | Level::Info => speaker.log(text),
                Level::Warn => speaker.say(metrics::Level::Warning, format_args!("warning: {text}")),
                Level::Error => speaker.say(metrics::Level::Error, format_args!("error: {text}")),
                Level::Failure => speaker.report_error(text),
            }),
            wake: Arc::new(wake),
        })
    }
}

impl TopologyBuilder {
    /// Adds a spout that is a program.
    pub fn shell_spout(&mut self, id: &str, shell: Shell) -> SpoutDeclarer<'_> {
        self.spout(id, move || spout::ShellSpout::new(shell.clone()))
    }

    /// Adds a bolt that is a program. A tuple that it fails after an `error` message, or dies on, is
    /// [blamed](crate::Collector::blame).
    pub fn shell_bolt(&mut self, id: &str, shell: Shell) -> BoltDeclarer<'_> {
        self.bolt(id, move || bolt::ShellBolt::new(shell.clone()))
    }
}

fn describe(context: &Context) -> multilang::Context {
    fn put<T>(map: &mut ByStream<T>, outer: &str, inner: &str, value: T) {
        map.entry(outer.into()).or_default().insert(inner.into(), value);
    }
    let own = context.component();
    let mut told = multilang::Context { task: context.task().into(), component: own.id().into(), ..Default::default() };
    told.output_fields = own.streams().iter().map(|stream| (stream.id().into(), stream.fields().into())).collect();
    for component in context.components() {
        told.components.extend(component.tasks().map(|task| (task.into(), component.id().into())));
        for input in component.inputs() {
            let (stream, grouping) = (input.stream(), describe_grouping(input.grouping()));
            if stream.component() == own.id() {
                put(&mut told.targets, stream.id(), component.id(), grouping.clone());
            }
            if component.id() == own.id() {
                put(&mut told.sources, stream.component(), stream.id(), grouping);
                put(&mut told.input_fields, stream.component(), stream.id(), stream.fields().into());
            }
        }
    }
    told
}

fn describe_grouping(grouping: &Grouping) -> multilang::Grouping {
    match grouping {
        Grouping::Shuffle => multilang::Grouping::Shuffle,
        Grouping::LocalOrShuffle => multilang::Grouping::LocalOrShuffle,
        Grouping::None => multilang::Grouping::None,
        Grouping::Fields(fields) => multilang::Grouping::Fields { fields: fields.clone() },
        Grouping::Global => multilang::Grouping::Fields { fields: Vec::new() },
        Grouping::All => multilang::Grouping::All,
        Grouping::Direct => multilang::Grouping::Direct,
        Grouping::PartialKey(_) | Grouping::Custom(_) => multilang::Grouping::CustomSerialized,
    }
}

/// Hands `send` what a child has emitted, and the task that it is meant for.
fn pass_on<'a>(emit: &Emit, send: impl FnOnce(Values, Option<TaskId>) -> Result<&'a [TaskId]>) -> Receivers {
    let sent =
        exact::values(&emit.values).and_then(|values| send(values, emit.task.map(TaskId::try_from).transpose()?));
    sent.map(|tasks| tasks.iter().map(|&task| task.into()).collect()).map_err(|error| error.to_string())
}

/// A child is restarted without the task knowing, so an error means that the program does not run at all.
fn or_fail_job<T>(context: &Context, child: &mut Option<T>, act: impl FnOnce(&mut T) -> Result<(), multilang::Error>) {
    if let Some(Err(error)) = child.as_mut().map(act) {
        *child = None;
        fail_job(context, error.into());
    }
}
