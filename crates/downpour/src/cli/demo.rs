//! `downpour demo`: the order statistics on generated orders, in a temporary folder.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use downpour_cql::Registry;
use downpour_engine::query::QueryError;
use downpour_engine::{Error, JobHandle};

use super::execute::{self, Settings, Started};
use super::failure::Failure;
use super::orders::Orders;
use super::print;
use super::progress::Progress;
use super::script::{self, Variables};

const SCRIPT: &str = include_str!("../../../../examples/order_stats.cql");
const TOTALS: &str = "SELECT day, sales, orders FROM sales_by_day ORDER BY day";
const TOP_CITIES: &str =
    "SELECT day, country, province, city, sales, orders FROM sales_by_city ORDER BY sales DESC LIMIT 5";
const SUGGESTION: &str = "SELECT minute, sales, orders FROM sales_by_minute ORDER BY minute DESC LIMIT 5";
const FIRST_PAGE: &str = "#/jobs/order_stats/views?view=sales_by_city";

const REDRAW_EVERY: Duration = Duration::from_millis(250);
const PRINT_EVERY: Duration = Duration::from_secs(1);
const QUERY_TIME_MAX: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// Orders a second
    #[arg(long, value_name = "N", default_value = "500")]
    rate: NonZeroU64,

    /// End after this many orders, each of which takes 80 bytes of temporary disk space
    #[arg(long, value_name = "N", default_value = "2000000")]
    count: NonZeroU64,

    /// Serve the web UI and answer queries at HOST:PORT [default: 127.0.0.1:8080 or the next free port]
    #[arg(long, value_name = "ADDRESS", value_parser = execute::address)]
    listen: Option<String>,
}

pub fn run(arguments: &Arguments, registry: &Registry) -> Result<(), Failure> {
    let unwritable = |error: io::Error| Error::new(format!("cannot write to a temporary folder: {error}"));
    let folder = tempfile::Builder::new().prefix("downpour-demo-").tempdir().map_err(unwritable)?;
    let path = |name: &str| folder.path().join(name).display().to_string();
    let (input, output) = (path("orders.txt"), path("stats"));
    let file = File::create(&input).map_err(unwritable)?;

    let values = [("input", input.as_str()), ("output", &output), ("follow", "true")];
    let variables = Variables { values: values.map(|(name, value)| (name.to_owned(), value.to_owned())).into() };
    let compiled = script::compile("order_stats.cql", SCRIPT, &variables.options(registry))?;
    let checkpoint = Some(folder.path().join("checkpoint"));
    let started = Started::new(
        compiled.graph,
        &Settings {
            checkpoint,
            listen: arguments.listen.clone(),
            scripts: super::UserCode::from(registry).scripts(),
            ..Settings::default()
        },
    )?;
    started.open_ui_on(FIRST_PAGE);
    introduce(&output, started.url());

    let orders = Orders { count: arguments.count.get(), rate: Some(arguments.rate), seed: fastrand::u64(..) };
    let (job, progress, has_ended) = (started.handle(), started.progress(), AtomicBool::new(false));
    let is_running = || !has_ended.load(Relaxed);
    thread::scope(|scope| {
        let shop = scope.spawn(|| orders.write(file, is_running).inspect_err(|_| job.stop()));
        let display = scope.spawn(|| {
            let shown = show_totals(&job, &progress, orders.count);
            job.stop();
            shown
        });
        let mut shown = Ok(());
        started.finish_with(|| {
            has_ended.store(true, Relaxed);
            display.thread().unpark();
            shown = display.join().expect("showing totals does not panic");
        })?;
        shop.join().expect("writing orders does not panic").map_err(unwritable)?;
        shown
    })
}

fn introduce(output: &str, url: Option<String>) {
    let program = std::env::args_os().next().unwrap_or_default();
    let program = print::shell_word(&program.to_string_lossy()).into_owned();
    let page = url.as_ref().map(|url| format!("Watch the sales by city, and the job itself, at {url}\n\n"));
    let page = page.unwrap_or_default();
    let server = url.map(|url| format!(" --server {url}")).unwrap_or_default();
    let today = jiff::Timestamp::now().strftime("%Y-%m-%d");
    print::note(format!(
        "\nThis is examples/order_stats.cql on generated orders. Each minute's totals are written to\n\
         {output}/minute as it closes. Ctrl-C ends the demo and removes its files.\n\n\
         {page}In another terminal, try:\n  \
         {program} query \"{SUGGESTION}\"{server}\n  \
         {program} drpc sales_by_day {today}{server}\n"
    ));
}

/// Returns when the totals cover `count` orders, or the job has stopped.
fn show_totals(job: &JobHandle, progress: &Progress, count: u64) -> Result<(), Failure> {
    let is_terminal = io::stderr().is_terminal() && io::stdout().is_terminal();
    let mut last = None;
    loop {
        thread::park_timeout(if is_terminal { REDRAW_EVERY } else { PRINT_EVERY });
        let (days, cities) = match (job.select(TOTALS, QUERY_TIME_MAX), job.select(TOP_CITIES, QUERY_TIME_MAX)) {
            (Ok(days), Ok(cities)) => (days, cities),
            (Err(QueryError::NotRunning), _) | (_, Err(QueryError::NotRunning)) => break,
            (Err(error), _) | (_, Err(error)) => return Err(Error::new(error.to_string()).into()),
        };
        let tables = [&days, &cities].map(|answer| print::table(&answer.columns, &answer.rows) + "\n").join("\n");
        if is_terminal {
            progress.set_heading(format!("{}\n", last.insert(tables)));
        } else {
            print::line(tables)?;
        }
        if days.cut.positions.iter().map(|position| position.lines).sum::<u64>() >= count {
            break;
        }
    }
    // The bar takes its heading with it.
    progress.set_heading(String::new());
    last.map_or(Ok(()), print::line)
}
