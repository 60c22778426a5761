//! ConsoleOutput.

use downpour_connectors::{Console, OUTPUT_CLOSED};
use downpour_engine::Result;

use crate::harness::*;

fn print(console: &Console, pairs: Pairs, batches: &[&[&str]]) -> Result<()> {
    let with_header = format("CSVSerDe", &[("header", "true")]);
    let mut sink = sink("ConsoleOutput", "out", properties("ConsoleOutput", pairs), &with_header, console).unwrap();
    batches.iter().try_for_each(|rows| sink.write(records(rows)))?;
    sink.flush()
}

#[test]
fn every_nth_row_is_printed_under_one_header() {
    let shown = Shared::default();
    let batches: [&[&str]; 2] = [&["1\n", "2\n", "3\n"], &["4\n", "5\n"]];
    print(&Console::to(shown.clone()), &[("operator.consoleprint.frequence", "2")], &batches).unwrap();
    assert_eq!(shown.text(), "id,text\n2\n4\n");
}

#[test]
fn a_reader_that_has_gone_is_told_from_other_failures() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let console = Console::to(writer);
    // A child process of another test may hold the reading end for a moment.
    eventually("the error", || print(&console, &[], &[&["1\n"]]).is_err_and(|error| error.message == OUTPUT_CLOSED));
}
