//! Runs one SELECT as a job of its own, without checkpoints, and shows its rows as they come.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use downpour_connectors::Records;
use downpour_cql::Options;
use downpour_cql_syntax::ast::{ExprKind, Query, SelectItem};
use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::{Durability, Outcome};
use downpour_engine::query::Cell;
use downpour_engine::sink::Run;
use downpour_engine::{Error, Guarantee, Job, Sink, dead_letter};
use downpour_formats::Column;
use downpour_gateway::to_cell;
use serde_json::value::RawValue;

use super::NAME;
use super::draft::{Draft, Statement};
use super::live_table::LiveTable;
use crate::cli::execute::Settings;
use crate::cli::failure::Failure;
use crate::cli::interrupt::Interrupt;
use crate::cli::print;

/// Rows are gathered for this long, or up to this many, so that most columns have their width before they are drawn.
const GATHER_TIME: Duration = Duration::from_millis(150);
const GATHER_ROWS_MAX: usize = 500;
const PATIENCE: Duration = Duration::from_millis(10);
const DEAD_LETTERS_SHOWN_MAX: usize = 3;

pub fn show(
    needed: &Draft,
    statement: &Statement,
    query: &Query,
    options: &Options,
    settings: &Settings,
) -> Result<(), Failure> {
    let mut script = format!("{}INSERT INTO STREAM `preview rows` {};\n", needed.text(), statement.text);
    let (_, columns) = downpour_cql::check(NAME, &script, options)?.streams.pop().unwrap_or_default();
    // JSON keeps NULL, the empty string and separators apart.
    let declared: Vec<_> =
        columns.iter().enumerate().map(|(index, column)| format!("c{index} {}", column.ty)).collect();
    script += &format!(
        "CREATE OUTPUT STREAM `preview table` ({}) SERDE JsonSerDe SINK \"preview table\";
        INSERT INTO STREAM `preview table` SELECT * FROM `preview rows`;",
        declared.join(", ")
    );
    let (sender, rows) = mpsc::sync_channel(GATHER_ROWS_MAX);
    let mut options = options.clone();
    options.registry.sink("preview table", move |stream, _, _| {
        Ok(Box::new(Rows { sender: sender.clone(), columns: stream.columns.len() }))
    });
    let graph = downpour_cql::compile(NAME, &script, &options)?.graph;
    let is_bounded = graph.is_bounded();

    let folder = tempfile::tempdir().map_err(|error| Error::new(format!("cannot make a temporary folder: {error}")))?;
    let mut running = downpour_engine::Options {
        durability: Durability::None { dead_letters: Some(folder.path().into()) },
        notify: Arc::new(|message| print::note(message)),
        ..Default::default()
    };
    running.threads = settings.threads.map_or(running.threads, usize::from);
    let interrupt = Interrupt::watch();
    let job = Job::start(graph, running)?;
    if !is_bounded {
        print::note("showing rows as they come; Ctrl-C stops");
    }
    let handle = job.handle();
    let waiter = thread::spawn(move || job.wait());
    let table = LiveTable::new(headings(&statement.text, query, columns));
    let shown = draw(table, &rows, || waiter.is_finished(), &interrupt);
    // Rows that still wait are dropped rather than drawn, so that Ctrl-C acts at once.
    drop(rows);
    handle.stop();
    let outcome = waiter.join().map_err(|_| Error::new("the preview ended unexpectedly"))??;
    summarize(shown?, outcome, &ObjectStorage::shared_folder(folder.path())?)
}

/// A column that has no name of its own is headed by its expression.
fn headings(text: &str, query: &Query, columns: Vec<Column>) -> Vec<String> {
    let mut headings: Vec<String> = columns.into_iter().map(|column| column.name).collect();
    let is_single = |(item, _): &(&SelectItem, _)| matches!(item, SelectItem::Expr { .. });
    let (items, places) = (query.items.iter(), 0..headings.len());
    // A star stands for any number of columns, so the items after it are counted from the end.
    let after_stars = items.clone().rev().zip(places.clone().rev()).take_while(is_single);
    for (item, place) in items.zip(places).take_while(is_single).chain(after_stars) {
        if let SelectItem::Expr { expr, alias: None } = item
            && !matches!(expr.kind, ExprKind::Column { .. })
        {
            headings[place] = text[expr.span.start..expr.span.end].split_whitespace().collect::<Vec<_>>().join(" ");
        }
    }
    headings
}

/// Returns how many rows it drew.
fn draw(
    mut table: LiveTable,
    rows: &Receiver<Vec<Cell>>,
    has_ended: impl Fn() -> bool,
    interrupt: &Interrupt,
) -> Result<usize, Failure> {
    let (mut count, mut is_over) = (0, false);
    while !is_over {
        let (mut gathered, mut since) = (Vec::new(), None::<Instant>);
        while !is_over && gathered.len() < GATHER_ROWS_MAX && since.is_none_or(|since| since.elapsed() < GATHER_TIME) {
            let had_ended = has_ended();
            match rows.recv_timeout(PATIENCE) {
                Ok(row) => {
                    since.get_or_insert_with(Instant::now);
                    gathered.push(row);
                }
                Err(_) => is_over = had_ended,
            }
            is_over |= interrupt.has_come();
        }
        if interrupt.has_come() {
            // The terminal has echoed ^C, which would push the next line to the right.
            print::note("");
        }
        count += gathered.len();
        if !gathered.is_empty() || count == 0 {
            print::line(table.continue_with(gathered))?;
        }
    }
    Ok(count)
}

fn summarize(shown: usize, outcome: Outcome, dead_letters: &ObjectStorage) -> Result<(), Failure> {
    let Outcome { finished, ledger } = outcome;
    let mut left = DEAD_LETTERS_SHOWN_MAX;
    dead_letter::read(dead_letters, |letter| {
        let origin = letter.origin.map(|(partition, line)| format!("{partition}:{line}: ")).unwrap_or_default();
        print::note(format!("set aside: {origin}{}", letter.reason));
        left -= 1;
        left > 0
    })?;
    let (rows, ending) = (print::counted(shown, "row"), if finished { "" } else { ", stopped" });
    print::note(format!("{rows}{ending} (read {}, late {}, bad {})", ledger.read, ledger.late, ledger.bad));
    Ok(())
}

struct Rows {
    sender: SyncSender<Vec<Cell>>,
    columns: usize,
}

impl Sink<Records> for Rows {
    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: &Run) -> downpour_engine::Result<()> {
        Ok(())
    }

    fn write(&mut self, records: Records) -> downpour_engine::Result<()> {
        for record in records.iter() {
            let values: HashMap<&str, &RawValue> =
                serde_json::from_slice(record).map_err(|error| Error::new(format!("cannot show a row: {error}")))?;
            let row = (0..self.columns)
                .map(|index| values.get(&*format!("c{index}")).map_or(Cell::Null, |it| to_cell(it.get())));
            if self.sender.send(row.collect()).is_err() {
                break;
            }
        }
        Ok(())
    }
}
