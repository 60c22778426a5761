//! `downpour test`: runs each case folder plainly, on several threads, and with crashes, and compares the rows.
//!
//! A case touches nothing outside: files stand in for its inputs, and its outputs and checkpoints stay in memory.
//! Cases run one after another, because each has its folder as the working directory.

mod capture;
mod case;
mod classes;
mod crash;
mod inputs;
mod replay;
mod runner;
mod verdict;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use downpour_cql::Registry;
use downpour_engine::Error;

use self::case::{Case, SCRIPT};
use self::classes::Classes;
use self::runner::Runner;
use super::failure::{self, Failure};
use super::script::{self, Variables};
use super::{execute, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// Case folders, or folders to search for them. A case has query.cql, its inputs and expected.txt
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    variables: Variables,

    /// Threads of the second run; the plain run has one
    #[arg(long, value_name = "N", default_value = "3")]
    threads: NonZeroUsize,

    /// Crashes in the third run, if the input is long enough; 0 leaves that run out
    #[arg(long, value_name = "N", default_value = "3")]
    crashes: usize,

    /// Also run each case on this many workers, linked over loopback, and compare its rows in any order
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    /// Chooses the places of the crashes, and the thread counts between them
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,

    /// Fail a case if one start of its job takes longer
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = execute::duration)]
    timeout: Duration,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    crashes: usize,
    restores: usize,
}

pub fn run(arguments: Arguments, registry: &Registry) -> ExitCode {
    let tally = match test_all(&arguments, registry) {
        Ok(tally) => tally,
        // A verdict that nobody could read must not pass for success.
        Err(Failure::OutputClosed) => return ExitCode::FAILURE,
        Err(failure) => return failure::exit_code(Err(failure)),
    };
    if tally.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn test_all(arguments: &Arguments, registry: &Registry) -> Result<Tally, Failure> {
    let mut folders = Vec::new();
    for path in &arguments.paths {
        let found = case::find(path).map_err(|message| Failure::Usage(Error::new(message)))?;
        if found.is_empty() {
            let error = Error::new(format!("there is no case in {}", path.display()));
            return Err(Failure::Usage(error.hint("a case is a folder with query.cql, its inputs and expected.txt")));
        }
        folders.extend(found);
    }
    let start = std::env::current_dir().map_err(|error| Error::new(format!("no working directory: {error}")))?;
    let mut tally = Tally::default();
    for folder in folders {
        let name = print::one_line(&folder.to_string_lossy());
        match test(&start.join(&folder), arguments, registry, &mut tally) {
            Ok(()) => {
                tally.passed += 1;
                print::line(format!("ok     {name}"))?;
            }
            Err(report) => {
                tally.failed += 1;
                print::line(format!("FAILED {name}\n    {}", report.trim_end().replace('\n', "\n    ")))?;
            }
        }
    }
    let Tally { passed, failed, crashes, restores } = tally;
    print::line(format!("{passed} passed, {failed} failed; {crashes} crashes, {restores} restores in mid-input"))?;
    Ok(tally)
}

/// Runs a case in each way until one fails.
fn test(folder: &Path, arguments: &Arguments, registry: &Registry, tally: &mut Tally) -> Result<(), String> {
    let Arguments { variables, threads, crashes, workers, seed, timeout, .. } = arguments;
    std::env::set_current_dir(folder).map_err(|error| format!("cannot enter the folder: {error}"))?;
    let text = script::read(SCRIPT.as_ref()).map_err(|failure| match failure {
        Failure::Usage(error) => failure::explained(error),
        _ => format!("cannot read {SCRIPT}"),
    });
    let mut case = Case::read(text?)?;
    case.variables.extend(variables.values.iter().cloned());
    let runner = Runner { case: &case, classes: Classes::of(&case), registry, timeout: *timeout };

    let plain = runner.check().and_then(|()| runner.straight(1, 1, None));
    verdict::judge(&case, &plain).and_then(|()| verdict::judge_messages(&case, &plain))?;
    let Ok(plain) = plain else { return Ok(()) };

    let threaded = runner.straight(1, threads.get(), Some(plain.input_bytes));
    verdict::judge(&case, &threaded).map_err(|report| format!("on {threads} threads:\n{report}"))?;

    if *crashes > 0 {
        // Cases of one length get different crashes, and a case gets the same ones alone as among others.
        let salt = case.script.bytes().fold(0, |hash: u64, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let crashed = runner.crashing(*crashes, &mut fastrand::Rng::with_seed(seed ^ salt), plain.input_bytes);
        verdict::judge(&case, &crashed).map_err(|report| format!("with crashes (--seed {seed}):\n{report}"))?;
        tally.crashes += crashed.as_ref().map_or(0, |observed| observed.crashes);
        tally.restores += crashed.as_ref().map_or(0, |observed| observed.restores);
    }
    if let Some(workers) = workers {
        let spread = runner.straight(workers.get(), 1, Some(plain.input_bytes));
        // Each worker writes its own share of an output.
        case.is_ordered = false;
        verdict::judge(&case, &spread).map_err(|report| format!("on {workers} workers:\n{report}"))?;
    }
    Ok(())
}
