//! The form of what goes to standard error: plain lines for people, or one JSON object a line for log collectors.

use std::io;
use std::sync::OnceLock;

use clap::ValueEnum;
use downpour_cluster::logs::FORMAT_VARIABLE as VARIABLE;
use downpour_engine::metrics::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

static FORMAT: OnceLock<Format> = OnceLock::new();
static JOB: OnceLock<String> = OnceLock::new();

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Arguments {
    /// The form of the messages on standard error
    #[arg(long, global = true, value_name = "FORM", value_enum, default_value_t, env = VARIABLE, display_order = 900)]
    log_format: Format,
}

impl Arguments {
    pub fn of_environment() -> Self {
        let named = std::env::var(VARIABLE).ok().and_then(|name| Format::from_str(&name, false).ok());
        Self { log_format: named.unwrap_or_default() }
    }

    /// For a program that builds its own job, which may want to install a subscriber of its own.
    pub fn apply_if_json(&self) {
        match self.log_format {
            Format::Json => self.apply(),
            Format::Text => _ = FORMAT.set(Format::Text),
        }
    }

    /// Only the first call counts. A program that has a subscriber of its own keeps it.
    pub fn apply(&self) {
        if FORMAT.set(self.log_format).is_err() {
            return;
        }
        // The clients of outside systems log too, in their own terms, and may show secrets.
        let own = tracing_subscriber::registry().with(Targets::new().with_target("downpour", LevelFilter::INFO));
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
        let _ = match self.log_format {
            Format::Text => tracing::subscriber::set_global_default(own.with(lines)),
            Format::Json => {
                std::panic::set_hook(Box::new(|panic| event(&format!("error: {panic}"))));
                tracing::subscriber::set_global_default(own.with(lines.json().flatten_event(true)))
            }
        };
    }

    /// Has the workers that this process starts write the same form. Call it before any thread is started.
    pub fn bequeath(&self) {
        let name = self.log_format.to_possible_value().expect("no form is hidden");
        if std::env::var(VARIABLE).unwrap_or("text".into()) != name.get_name() {
            // SAFETY: `main` has only just begun, so no other thread reads the environment.
            unsafe { std::env::set_var(VARIABLE, name.get_name()) };
        }
    }
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// Has every later message name the job.
pub fn set_job(name: &str) {
    JOB.get_or_init(|| name.into());
}

/// Logs what would have been a plain message, at the level that its first word names.
pub fn event(message: &str) {
    let job = JOB.get().map(String::as_str);
    let (level, text) = Level::of(message);
    let (text, hint) = text.split_once("\nhint: ").map_or((text, None), |(text, hint)| (text, Some(hint)));
    match level {
        Level::Info => tracing::info!(job, hint, "{text}"),
        Level::Warning => tracing::warn!(job, hint, "{text}"),
        Level::Error => tracing::error!(job, hint, "{text}"),
    }
}
