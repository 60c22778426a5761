//! The line editor: its prompt, history, colours and completion.

use std::borrow::Cow;
use std::fs;
use std::io;

use downpour_connectors::{SINKS, SOURCES};
use downpour_cql_syntax::{KEYWORDS, TokenKind, is_complete, tokenize};
use downpour_formats::SERDES;
use nu_ansi_term::{Color, Style};
use reedline::{
    ColumnarMenu, Completer, CompletionResult, Emacs, FileBackedHistory, Highlighter, KeyCode, KeyModifiers,
    MenuBuilder, Prompt, PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu, Span, StyledText,
    Suggestion, ValidationResult, Validator, default_emacs_keybindings,
};

use super::Command;
use super::session::Streams;
use crate::cli::{print, running};

const HISTORY_ENTRIES_MAX: usize = 2000;
const MENU: &str = "completions";

pub fn open(streams: Streams) -> Reedline {
    let mut keys = default_emacs_keybindings();
    let complete = ReedlineEvent::UntilFound(vec![ReedlineEvent::Menu(MENU.into()), ReedlineEvent::MenuNext]);
    keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, complete);
    let editor = Reedline::create()
        .with_edit_mode(Box::new(Emacs::new(keys)))
        .with_validator(Box::new(Cql))
        .with_highlighter(Box::new(Cql))
        .with_completer(Box::new(Names(streams)))
        .with_menu(ReedlineMenu::EngineCompleter(Box::new(ColumnarMenu::default().with_name(MENU))))
        .with_quick_completions(true)
        .with_partial_completions(true)
        .with_history_exclusion_prefix(Some(" ".into()))
        .with_ansi_colors(std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()))
        .use_bracketed_paste(true);
    match history() {
        Ok(history) => editor.with_history(Box::new(history)),
        Err(error) => {
            print::note(format!("warning: the history will not be saved: {error}"));
            editor
        }
    }
}

fn history() -> io::Result<FileBackedHistory> {
    let folder = running::state_folder()?;
    fs::create_dir_all(&folder)?;
    let (path, mut options) = (folder.join("history"), fs::OpenOptions::new());
    // Statements may hold passwords.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(&path)?;
    FileBackedHistory::with_file(HISTORY_ENTRIES_MAX, path).map_err(io::Error::other)
}

/// What the editor knows of the language.
pub struct Cql;

impl Prompt for Cql {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        "cql".into()
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "> ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "...> ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!(" (search: {}) ", search.term).into()
    }
}

impl Validator for Cql {
    fn validate(&self, text: &str) -> ValidationResult {
        let is_whole = is_complete(text) || Command::parse(text).is_some();
        if is_whole { ValidationResult::Complete } else { ValidationResult::Incomplete }
    }
}

impl Highlighter for Cql {
    fn highlight(&self, text: &str, _: usize) -> StyledText {
        let (mut styled, mut done) = (StyledText::new(), 0);
        for token in tokenize(text) {
            let style = match token.kind {
                TokenKind::Keyword => Color::Blue.bold(),
                TokenKind::String => Color::Green.normal(),
                TokenKind::Number => Color::Magenta.normal(),
                TokenKind::Comment => Style::new().dimmed(),
                TokenKind::Unterminated => Color::Yellow.normal(),
                TokenKind::Invalid => Color::Red.normal(),
                TokenKind::Word | TokenKind::QuotedName | TokenKind::Symbol => continue,
            };
            styled.push((Style::new(), text[done..token.span.start].into()));
            styled.push((style, text[token.span.start..token.span.end].into()));
            done = token.span.end;
        }
        styled.push((Style::new(), text[done..].into()));
        styled
    }
}

struct Names(Streams);

impl Completer for Names {
    fn complete(&mut self, text: &str, cursor: usize) -> CompletionResult {
        let before = &text[..text.floor_char_boundary(cursor)];
        let is_of_name = |letter: char| letter.is_alphanumeric() || "_`".contains(letter);
        let (lead, typed) = before.split_at(before.trim_end_matches(is_of_name).len());
        let streams = self.0.lock();
        let qualifier = lead.strip_suffix('.').and_then(|lead| lead.rsplit(|letter| !is_of_name(letter)).next());
        // An alias could stand for any stream.
        let owner = streams.iter().find(|(name, _)| qualifier.is_some_and(|it| written(name).eq_ignore_ascii_case(it)));
        let columns = owner.map_or(&streams[..], std::slice::from_ref).iter().flat_map(|(_, columns)| columns);
        let mut words: Vec<String> = columns.map(|column| written(&column.name)).collect();
        if qualifier.is_none() {
            words.splice(..0, streams.iter().map(|(name, _)| written(name)));
            words.extend([KEYWORDS, SERDES, SOURCES, SINKS].concat().into_iter().map(String::from));
        }

        let prefix = typed.trim_start_matches('`').to_lowercase();
        let mut suggestions: Vec<Suggestion> = Vec::new();
        for value in words.into_iter().filter(|word| word.trim_start_matches('`').to_lowercase().starts_with(&prefix)) {
            if !suggestions.iter().any(|known| known.value.eq_ignore_ascii_case(&value)) {
                suggestions.push(Suggestion { value, span: Span::new(lead.len(), before.len()), ..Default::default() });
            }
        }
        CompletionResult::fresh(suggestions)
    }
}

/// A name as a script must spell it.
fn written(name: &str) -> String {
    let is_plain = downpour_cql_syntax::parse(&format!("CREATE STREAM s ({name} INT)")).is_ok()
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_plain { name.into() } else { format!("`{}`", print::one_line(name).replace('`', "``")) }
}
