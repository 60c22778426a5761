//! All that the commands print. No text from a user or a file can steer the terminal, tear the progress bar,
//! or cause a panic by meeting a closed pipe.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};

use comfy_table::{CellAlignment, Table, presets};
use downpour_connectors::Console;
use downpour_engine::query::Cell;
use indicatif::ProgressBar;

use super::failure::Failure;
use super::logging;

static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Says which bar is on the terminal, so that other output can go above it.
pub fn set_bar(bar: Option<ProgressBar>) {
    *BAR.lock().unwrap_or_else(PoisonError::into_inner) = bar;
}

fn above_bar<T>(print: impl FnOnce() -> T) -> T {
    let bar = BAR.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match bar {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

/// Spells out control characters, except for tabs and line ends.
pub fn printable(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// Spells out all control characters.
pub fn one_line(text: &str) -> String {
    escape(text, &[])
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders) && !kept.contains(&character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Text as one argument of a command that the user may paste into a shell, which on Windows is PowerShell.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |character: char| {
        character.is_alphanumeric() || "_-./:".contains(character) || std::path::is_separator(character)
    };
    if text.chars().all(is_plain) {
        return text.into();
    }
    let inside = if cfg!(windows) {
        ['\'', '‘', '’', '‚', '‛']
            .iter()
            .fold(text.to_owned(), |text, &quote| text.replace(quote, &format!("{quote}{quote}")))
    } else {
        text.replace('\'', r"'\''")
    };
    format!("'{inside}'").into()
}

/// As in "1 worker" and "2 workers".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints a line on standard error. If nobody is there to read it, the work goes on.
pub fn note(message: impl Display) {
    if logging::is_json() {
        return logging::event(&message.to_string());
    }
    let line = printable(&format!("{message}\n"));
    let _ = above_bar(|| io::stderr().write_all(line.as_bytes()));
}

/// Prints a line on standard output.
pub fn line(text: impl Display) -> Result<(), Failure> {
    Output::new().write_all(format!("{text}\n").as_bytes()).map_err(Failure::output)
}

/// Standard output, for a job's ConsoleOutput.
pub fn console() -> Console {
    Console::to(Output::new())
}

/// Standard output. A pipe or a file gets the bytes as they are, and a terminal gets them [`printable`].
/// Each write must hold whole characters.
pub struct Output {
    is_terminal: bool,
}

impl Output {
    pub fn new() -> Self {
        Self { is_terminal: io::stdout().is_terminal() }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_terminal {
            return io::stdout().write(bytes);
        }
        let text = printable(&String::from_utf8_lossy(bytes));
        above_bar(|| io::stdout().write_all(text.as_bytes())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Draws rows with their columns lined up by width on the screen, and numbers to the right. There is no last line end.
pub fn table(columns: &[impl AsRef<str>], rows: &[Vec<Cell>]) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(columns.iter().map(|name| one_line(name.as_ref())));
    for row in rows {
        table.add_row(row.iter().map(|cell| match cell {
            Cell::Null => "NULL".to_owned(),
            Cell::Boolean(value) => value.to_string(),
            Cell::Number(text) | Cell::Text(text) => one_line(text),
        }));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        if rows.iter().any(|row| matches!(row.get(index), Some(Cell::Number(_)))) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.to_string()
}
