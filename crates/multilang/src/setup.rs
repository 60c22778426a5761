//! What to run, and what the handshake tells it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::Error;

/// A command line. No shell sees it.
#[derive(Clone, Default)]
pub struct Program {
    /// The program and its arguments. A program with a relative path is looked for from `folder`.
    pub arguments: Vec<String>,
    /// Its working directory, if not the host's.
    pub folder: Option<PathBuf>,
    /// Added to the host's environment. `PATH` is appended to.
    pub environment: BTreeMap<String, String>,
}

/// How much a child's message for the log matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Levels 0 and 1, and metrics.
    Debug,
    /// Level 2, the default, and each line on standard error.
    Info,
    /// Level 3.
    Warn,
    /// Level 4.
    Error,
    /// An `error` message or a restart: something to record as an error of the component.
    Failure,
}

/// By component and then stream, or by stream and then component.
pub type ByStream<T> = BTreeMap<String, BTreeMap<String, T>>;

/// A task's place in its topology.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Context {
    /// Its id.
    #[serde(rename = "taskid")]
    pub task: i64,
    /// Its component.
    #[serde(rename = "componentid")]
    pub component: String,
    /// The component of every task.
    #[serde(rename = "task->component")]
    pub components: BTreeMap<i64, String>,
    /// The fields of each stream that it emits on.
    #[serde(rename = "stream->outputfields")]
    pub output_fields: BTreeMap<String, Vec<String>>,
    /// Who subscribes to those streams, and how.
    #[serde(rename = "stream->target->grouping")]
    pub targets: ByStream<Grouping>,
    /// The fields of each stream that it subscribes to.
    #[serde(rename = "source->stream->fields")]
    pub input_fields: ByStream<Vec<String>>,
    /// How it subscribes to them.
    #[serde(rename = "source->stream->grouping")]
    pub sources: ByStream<Grouping>,
}

/// A grouping, as children are told of it.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Grouping {
    /// By the values of some fields. With none, it is the global grouping.
    Fields {
        /// Their names.
        fields: Vec<String>,
    },
    /// Evenly.
    Shuffle,
    /// To every task.
    All,
    /// At random.
    None,
    /// To the task that the sender names.
    Direct,
    /// Evenly, within the worker if possible.
    LocalOrShuffle,
    /// By the user's code, or by partial key.
    CustomSerialized,
}

/// The bounds that a child is kept within.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// A child that owes an answer and says nothing for this long has hung.
    pub silence: Duration,
    /// How many tuples may wait for a bolt to read them.
    pub unread_max: usize,
}

impl Limits {
    /// Reads Storm's keys, whose values may be numbers or text.
    pub fn of(conf: &Map<String, Value>) -> Result<Self, Error> {
        let number = |key: &str| {
            let read = |value: &Value| {
                let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
                let complaint = || Error(format!("{key} must be a number above 0 and up to 1000000"));
                number.filter(|&number| number > 0.0 && number <= 1e6).ok_or_else(complaint)
            };
            conf.get(key).filter(|value| !value.is_null()).map(read).transpose()
        };
        let serializer = conf.get("topology.multilang.serializer").and_then(Value::as_str);
        if let Some(other) = serializer.filter(|name| !name.ends_with("JsonSerializer")) {
            return Err(Error(format!("topology.multilang.serializer is {other}, but only JSON is spoken here")));
        }
        let seconds = number("topology.subprocess.timeout.secs")?.or(number("supervisor.worker.timeout.secs")?);
        Ok(Self {
            silence: Duration::from_secs_f64(seconds.unwrap_or(30.0)),
            unread_max: number("topology.shellbolt.max.pending")?.map_or(100, |count| count.ceil() as usize),
        })
    }
}

type Log = Arc<dyn Fn(Level, &str) + Send + Sync>;

/// All that is needed to start a task's child, any number of times.
#[derive(Clone)]
pub struct Setup {
    /// What to run.
    pub program: Program,
    /// The task's configuration. It also gives the [`Limits`], and `topology.environment`.
    pub conf: Map<String, Value>,
    /// The task's place.
    pub context: Context,
    /// Takes what the child has to say, on any thread. [`Level::Debug`] comes only with `topology.debug`.
    pub log: Log,
    /// Called on another thread whenever there is something for [`crate::Bolt::poll`] to do.
    pub wake: Arc<dyn Fn() + Send + Sync>,
}

impl Setup {
    pub(crate) fn handshake(&self, pid_folder: &str) -> Value {
        let mut context = serde_json::to_value(&self.context).expect("plain data serializes");
        context["streams"] = self.context.output_fields.keys().cloned().collect();
        serde_json::json!({ "conf": self.conf, "pidDir": pid_folder, "context": context })
    }

    /// The program, with the topology's environment under its own.
    pub(crate) fn whole_program(&self) -> Program {
        let mut program = self.program.clone();
        for (name, value) in self.conf.get("topology.environment").and_then(Value::as_object).into_iter().flatten() {
            let text = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            program.environment.entry(name.clone()).or_insert_with(text);
        }
        program
    }

    pub(crate) fn filtered_log(&self) -> Log {
        let is_debug = self.conf.get("topology.debug").is_some_and(|value| value == true || value == "true");
        let log = Arc::clone(&self.log);
        Arc::new(move |level, text| {
            if is_debug || level > Level::Debug {
                log(level, text);
            }
        })
    }
}
