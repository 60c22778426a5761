//! `downpour why`: says in one sentence what holds a job back.

use std::path::PathBuf;

use serde_json::Value;

use super::client::{Server, Wanted, job_route};
use super::failure::Failure;
use super::job_file::name_of;
use super::print::{self, one_line};

#[derive(clap::Args)]
pub struct Arguments {
    /// The job's name, or its file
    job: PathBuf,

    #[command(flatten)]
    server: Server,

    /// Print the cause, its arguments and its severity too
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let name = name_of(&arguments.job)?;
    // A later release's server may know causes that this one does not.
    let why: Value = arguments.server.find(Wanted::Job(&name))?.get(&job_route(&name, "/why"))?;
    print::line(if arguments.json { why.to_string() } else { one_line(why["sentence"].as_str().unwrap_or_default()) })
}
