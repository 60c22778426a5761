//! Compares what a run gave with what its case expects.

use similar::TextDiff;

use super::case::{Case, EXPECTED, EXPECTED_ERROR, Expected};
use super::runner::Ran;

const DIFF_LINES_MAX: usize = 60;

/// Says what is wrong with a run, if anything.
pub fn judge(case: &Case, ran: &Ran) -> Result<(), String> {
    match (&case.expected, ran) {
        (Expected::Rows(_), Err(error)) => Err(format!("error: {error}")),
        (Expected::Rows(expected), Ok(observed)) => {
            compare(lines(expected, case.is_ordered), lines(&observed.rows, case.is_ordered))?;
            case.counts.iter().try_for_each(|count| match (count.figure)(&observed.ledger) {
                actual if actual == count.expected => Ok(()),
                actual => Err(format!("the ledger says {0} {actual}, not {0} {1}", count.name, count.expected)),
            })
        }
        (Expected::Error(_), Ok(_)) => Err(format!("the job succeeded, but the case has an {EXPECTED_ERROR}")),
        (Expected::Error(pieces), Err(error)) => {
            match pieces.lines().map(str::trim).find(|piece| !error.contains(piece)) {
                Some(piece) => Err(format!("the error lacks \"{piece}\":\n{error}")),
                None => Ok(()),
            }
        }
    }
}

/// Only a run without crashes is sure to give each message.
pub fn judge_messages(case: &Case, ran: &Ran) -> Result<(), String> {
    let Ok(observed) = ran else { return Ok(()) };
    let given = observed.messages.join("\n");
    match case.messages.iter().find(|piece| !given.contains(*piece)) {
        Some(piece) => Err(format!("no message says \"{piece}\"\n{given}")),
        None => Ok(()),
    }
}

fn lines(text: &[u8], is_ordered: bool) -> Vec<&[u8]> {
    let lines = text.split_inclusive(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    let mut lines: Vec<&[u8]> = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
    if !is_ordered {
        lines.sort_unstable();
    }
    lines
}

fn compare(expected: Vec<&[u8]>, actual: Vec<&[u8]>) -> Result<(), String> {
    if expected == actual {
        return Ok(());
    }
    let (old, new) = (readable(&expected), readable(&actual));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
    let diff = diff.unified_diff().header(EXPECTED, "output").to_string();
    let mut shown: Vec<&str> = diff.lines().take(DIFF_LINES_MAX).collect();
    let more = format!("… and {} more lines", diff.lines().count() - shown.len());
    shown.extend(diff.lines().nth(DIFF_LINES_MAX).map(|_| more.as_str()));
    let sorted = |mut lines: Vec<_>| (lines.sort_unstable(), lines).1;
    if sorted(expected) == sorted(actual) {
        shown.push("hint: only the order differs; if it does not matter, start the script with \"-- order: any\"");
    }
    Err(shown.join("\n"))
}

/// Bytes that are not UTF-8 are spelt out, so that lines that differ only in them show as different.
fn readable(lines: &[&[u8]]) -> String {
    let line = |line: &&[u8]| match std::str::from_utf8(line) {
        Ok(text) => format!("{}\n", text.replace('\r', "\\r")),
        Err(_) => format!("{}\n", line.escape_ascii()),
    };
    lines.iter().map(line).collect()
}
