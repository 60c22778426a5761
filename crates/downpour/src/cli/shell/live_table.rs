//! A table that is drawn a few rows at a time. Columns only grow, and the heading is repeated when they do.

use downpour_engine::query::Cell;

use crate::cli::print;

pub struct LiveTable {
    headings: Vec<String>,
    /// The line under the heading, as last drawn.
    rule: String,
    is_numeric: Vec<bool>,
}

impl LiveTable {
    pub fn new(headings: Vec<String>) -> Self {
        Self { is_numeric: vec![false; headings.len()], headings, rule: String::new() }
    }

    /// The lines that show `rows` under those drawn before.
    pub fn continue_with(&mut self, mut rows: Vec<Vec<Cell>>) -> String {
        for (index, is_numeric) in self.is_numeric.iter_mut().enumerate() {
            *is_numeric |= rows.iter().any(|row| matches!(row[index], Cell::Number(_)));
        }
        // A last row, which is not shown, holds each column at its width and alignment so far.
        let mut widths = self.rule.split('|').skip(1).map(|dashes| dashes.len().saturating_sub(2));
        let filler = self.is_numeric.iter().map(|&is_numeric| {
            let digits = "0".repeat(widths.next().unwrap_or(0));
            if is_numeric { Cell::Number(digits) } else { Cell::Text(digits) }
        });
        rows.push(filler.collect());
        let drawn = print::table(&self.headings, &rows);
        let lines: Vec<&str> = drawn.lines().collect();
        let first = if std::mem::replace(&mut self.rule, lines[1].into()) == lines[1] { 2 } else { 0 };
        lines[first..lines.len() - 1].join("\n")
    }
}
