//! Runs the files in `cases/`. Each line is `expression => value :: TYPE`, `… => error: reason` for a row that
//! fails, or `… => refused: message`. A line `zone NAME` holds for those after it.

use crate::harness::Table;

/// What an expression of constants gives. Where its literals may be columns, they must give the same.
pub fn outcome(text: &str, zone: &str) -> String {
    let mut constants = Table::new(1, zone);
    let expr = match constants.bind(text) {
        Ok(expr) => expr,
        Err(error) => return format!("refused: {error}"),
    };
    let cell = constants.eval(&expr).remove(0);
    let mut columns = Table::lifting(zone);
    if let Ok(lifted) = columns.bind(text)
        && lifted.ty == expr.ty
        && !expr.is_volatile()
    {
        let cells = columns.eval(&lifted);
        if cells[1..].iter().any(|other| other.as_ref().ok() != cell.as_ref().ok()) {
            return format!("{cell:?} from constants, but {cells:?} from columns");
        }
    }
    cell.map_or_else(|reason| format!("error: {reason}"), |value| format!("{value} :: {}", expr.ty))
}

fn check(cases: &str) {
    let mut zone = "UTC";
    let mut failures = Vec::new();
    for line in cases.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(name) = line.strip_prefix("zone ") {
            zone = name;
            continue;
        }
        let (text, expected) = line.rsplit_once(" => ").expect(line);
        let actual = outcome(text, zone);
        if actual.trim_start() != expected {
            failures.push(format!("{line}\n    but gives {actual}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn operators() {
    check(include_str!("cases/operators.txt"));
}

#[test]
fn casts() {
    check(include_str!("cases/casts.txt"));
}

#[test]
fn functions() {
    check(include_str!("cases/functions.txt"));
}

#[test]
fn datafusion() {
    check(include_str!("cases/datafusion.txt"));
}
