//! What can hold a job back, and the sentence for each.

use serde::{Deserialize, Serialize};

/// How much a cause matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// All is as it should be.
    Ok,
    /// Nothing comes out, which may well be as meant.
    Info,
    /// The job is behind, or sets its rows aside.
    Warning,
    /// The job gets nowhere until something is done.
    Error,
}

/// A cause with its arguments, from which a page can word the sentence in another language.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "cause", content = "arguments", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each one's sentence says what it and its fields mean")]
pub enum Cause {
    Healthy { rate: u64 },
    Idle { seconds: u64 },
    Starting {},
    Finished {},
    Paused {},
    Stopped { state: String },
    Failed { error: String },
    NoSlots { needed: usize, free: usize },
    WorkerDown { worker: usize, error: String },
    BlockedSink { output: String, seconds: u64, error: String },
    SlowSink { output: String, percent: u64 },
    FailingCheckpoint { checkpoint: u64, seconds: u64, error: String },
    Outage { operator: String, seconds: u64, error: String },
    SlowOperator { operator: String, percent: u64 },
    HotKey { operator: String, percent: u64, threads: usize },
    Overloaded { percent: u64 },
    AllBad { operator: String, percent: u64, reason: String },
    AllLate { operator: String, percent: u64 },
    AllFiltered { operator: String },
    TuplesFailing { operator: String, percent: u64 },
    SilentPartition { input: String, partition: String, seconds: u64, operator: String },
    LaggingPartition { input: String, partition: String, lag: u64, unit: String },
    WindowWaiting { operator: String, closes_at: String, watermark: String, seconds: u64, moving: bool },
}

impl Cause {
    /// The name that it has in JSON.
    pub fn name(&self) -> String {
        let json = serde_json::to_value(self).expect("plain data serializes");
        json["cause"].as_str().unwrap_or_default().into()
    }

    pub(super) fn severity(&self) -> Severity {
        use Cause::*;
        match self {
            Healthy { .. } | Finished {} | WindowWaiting { moving: true, .. } => Severity::Ok,
            Idle { .. } | Starting {} | Paused {} | Stopped { .. } | AllFiltered { .. } | WindowWaiting { .. } => {
                Severity::Info
            }
            SlowSink { .. } | SlowOperator { .. } | HotKey { .. } | AllLate { .. } => Severity::Warning,
            SilentPartition { .. } | LaggingPartition { .. } | Overloaded { .. } => Severity::Warning,
            Failed { .. } | NoSlots { .. } | WorkerDown { .. } | BlockedSink { .. } | Outage { .. } => Severity::Error,
            FailingCheckpoint { .. } | AllBad { .. } | TuplesFailing { .. } => Severity::Error,
        }
    }

    /// What holds the job back, and after a semicolon what to do.
    pub(super) fn sentence(&self) -> String {
        match self {
            Self::Healthy { rate: 0 } => "Nothing holds the job back: it keeps up with its input.".into(),
            Self::Healthy { rate } => {
                format!("Nothing holds the job back: it keeps up with {} a second.", counted(*rate, "record"))
            }
            Self::Idle { seconds } => format!(
                "The job has had nothing to read for {}; if there should be input, check whatever sends it.",
                time(*seconds)
            ),
            Self::Starting {} => "The job is starting; ask again in a few seconds.".into(),
            Self::Finished {} => "The job has read all of its input and published its output.".into(),
            Self::Paused {} => "The job is paused; `downpour activate` makes it read again.".into(),
            Self::Stopped { state } => format!("The job is {state}; ask again when that is over."),
            Self::Failed { error } => {
                format!("The job has failed ({error}); remove the cause, and see its log for more.")
            }
            Self::NoSlots { needed, free } => format!(
                "The job needs {} and the cluster has {free} free; start another supervisor, kill a job, or rebalance \
                 this one to fewer workers.",
                counted(*needed as u64, "more slot")
            ),
            Self::WorkerDown { worker, error } => {
                format!("Worker {worker} does not answer{}; check its host and its log.", aside(error))
            }
            Self::BlockedSink { output, seconds, error } => format!(
                "The output \"{output}\" has been blocked for at least {}{}; check the system that it writes to.",
                time(*seconds),
                aside(error)
            ),
            Self::SlowSink { output, percent } => format!(
                "The output \"{output}\" is busy {percent}% of the time and sets the job's pace; speed up the system \
                 that it writes to, or write fewer rows."
            ),
            Self::FailingCheckpoint { checkpoint, seconds, error } => format!(
                "Checkpoint {checkpoint} has not been stored after {}{}, and exactly-once output waits for it; check \
                 the checkpoint storage.",
                time(*seconds),
                aside(error)
            ),
            Self::Outage { operator, seconds, error } => format!(
                "\"{operator}\" has been waiting for {}{}; bring that system back, and the job goes on by itself.",
                time(*seconds),
                aside(error)
            ),
            Self::SlowOperator { operator, percent } => format!(
                "\"{operator}\" is busy {percent}% of the time and sets the job's pace; make its work cheaper, or give \
                 it more threads, tasks or workers."
            ),
            Self::HotKey { operator, percent, threads } => format!(
                "A hot key sends {percent}% of the rows of \"{operator}\" to one of its {threads} threads, so more \
                 would not help; find it in a sample of the rows, and split it or group by a finer key."
            ),
            Self::Overloaded { percent } => format!(
                "The job's threads are busy {percent}% of the time, with no one operator to blame; give it more \
                 threads or workers, or a host with less else to do."
            ),
            Self::AllBad { operator, percent, reason } => format!(
                "\"{operator}\" finds {} of its rows bad{}; see the dead letters, and correct the input or the job.",
                part(*percent),
                aside(reason)
            ),
            Self::AllLate { operator, percent } => format!(
                "\"{operator}\" gets {} of its rows after their window has closed; allow the watermark a longer delay, \
                 or look for a sender whose clock runs ahead.",
                part(*percent)
            ),
            Self::AllFiltered { operator } => format!(
                "\"{operator}\" filters out all of its rows; if some should pass, compare its condition with a sample \
                 of its input."
            ),
            Self::TuplesFailing { operator, percent } => format!(
                "\"{operator}\" sees {} of its tuples fail or time out; look at the job's errors, and at the message \
                 timeout.",
                part(*percent)
            ),
            Self::SilentPartition { input, partition, seconds, operator } => format!(
                "The partition \"{partition}\" of \"{input}\" has been silent for {} and keeps the windows of \
                 \"{operator}\" open; check its sender, or lower the input's idleTimeout.",
                time(*seconds)
            ),
            Self::LaggingPartition { input, partition, lag, unit } => {
                let behind = match &**unit {
                    "seconds" => format!("{} behind the others in event time", time(*lag)),
                    _ => format!("{lag} {unit} behind its end"),
                };
                format!(
                    "The partition \"{partition}\" of \"{input}\" is {behind}; let it catch up, or check its sender \
                     and the way from there."
                )
            }
            Self::WindowWaiting { seconds, moving: true, .. } => {
                format!("Nothing holds the job back: its next window closes in {} of event time.", time(*seconds))
            }
            Self::WindowWaiting { operator, closes_at, watermark, seconds, moving: false } => {
                let now = match &**watermark {
                    "" => "has not started".to_owned(),
                    _ => format!("is {} short of it", time(*seconds)),
                };
                format!(
                    "\"{operator}\" has its next result when the watermark reaches {closes_at}, and it {now}; only \
                     newer rows move it, unless the job sets advanceWhenIdle."
                )
            }
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn time(seconds: u64) -> String {
    match seconds {
        0..120 => counted(seconds, "second"),
        120..7200 => counted(seconds / 60, "minute"),
        7200..172_800 => counted(seconds / 3600, "hour"),
        _ => counted(seconds / 86_400, "day"),
    }
}

fn part(percent: u64) -> String {
    if percent == 100 { "all".into() } else { format!("{percent}%") }
}

fn aside(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(" ({text})") }
}
