//! Keeps the table in docs/limits.md true. Each row is either tried at its figure and just past it, or has its figure
//! compared with a constant.

mod clusters;
mod declared;
mod jobs;
mod requests;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use crate::cases::repository;
use crate::support::{BINARY, Sandbox};

#[derive(Clone, Copy)]
struct Limit {
    /// In bytes, seconds or pieces.
    figure: usize,
    is_rough: bool,
}

/// By the text in the column "What".
static TABLE: LazyLock<BTreeMap<String, Limit>> = LazyLock::new(|| {
    let page = fs::read_to_string(repository("docs/limits.md")).unwrap();
    let mut table = BTreeMap::new();
    for row in page.lines().filter(|line| line.starts_with("| ")).skip(1) {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let mut words = cells[3].trim_start_matches("About ").split(' ').map(|word| word.replace([',', ';'], ""));
        let count: usize = words.next().unwrap().parse().expect(row);
        let unit = words.next().and_then(|unit| ["KiB", "MiB", "GiB"].iter().position(|known| *known == unit));
        let figure = count << unit.map_or(0, |unit| 10 * (unit + 1));
        let limit = Limit { figure, is_rough: cells[3].starts_with("About ") };
        assert!(table.insert(cells[2].to_owned(), limit).is_none(), "twice: {row}");
    }
    table
});

/// What the user is told, if the input was not taken.
type Outcome = Result<(), String>;

/// A row of the table, words of the refusal, and how to offer an input of some size.
type Trial<With> = (&'static str, &'static str, fn(&With, usize) -> Outcome);

fn try_both_sides<With>(&(what, words, offer): &Trial<With>, with: &With) {
    let Limit { figure, is_rough } = TABLE[what];
    let (within, past) = if is_rough { (figure - figure / 10, figure + figure / 10) } else { (figure, figure + 1) };
    assert_eq!(offer(with, within), Ok(()), "{what}: {within}");
    assert_refused(what, words, offer(with, past));
}

fn assert_refused(what: &str, words: &str, outcome: Outcome) {
    assert!(outcome.as_ref().is_err_and(|refusal| refusal.contains(words)), "{what}: no {words:?} in {outcome:?}");
}

/// The binary, with 2 GiB of memory and a minute of processor time, which does not depend on the machine's load.
fn capped(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.program("sh");
    command.args(["-c", r#"ulimit -d 2097152 && ulimit -t 60 && exec "$0" "$@""#, BINARY]).args(line.split(' '));
    command
}

#[test]
fn each_row_of_the_table_is_tested_once() {
    let tried = jobs::TRIALS.iter().map(|trial| trial.0).chain(requests::TRIALS.iter().map(|trial| trial.0));
    let tried = tried.chain(clusters::TRIALS.iter().map(|trial| trial.0));
    let mut tested: Vec<&str> = tried.chain(declared::constants().map(|[what, ..]| what)).collect();
    tested.sort_unstable();
    assert_eq!(tested, Vec::from_iter(TABLE.keys()));
}
