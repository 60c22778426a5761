//! A recursive-descent parser. This file is its cursor; the grammar is in the submodules.
//!
//! Every keyword tried in vain at the current token is remembered, so that when nothing fits, the
//! error can offer the one nearest to what was written.

mod expression;
mod from;
mod query;
mod schema;
mod statement;
mod window;

use downpour_formats::nearest;

use crate::ast::{Count, Name, Spanned, Text};
use crate::keywords::is_reserved;
use crate::{Diagnostic, Span, Token, TokenKind, Variables, literal, tokenize};

/// The most levels that an expression may have. Each operator of a chain like `a + b + c` is a level;
/// chains of `AND` or `OR`, lists after `IN` and branches of `CASE` may have any length.
pub const EXPRESSION_DEPTH_MAX: usize = 128;

/// The most subqueries that may stand one inside another.
pub const SUBQUERY_DEPTH_MAX: usize = 16;

const STATEMENTS_MAX: usize = 20_000;

type Parsed<T> = Result<T, Diagnostic>;

pub(crate) struct Parser<'a> {
    source: &'a str,
    tokens: Vec<Token>,
    at: usize,
    variables: Option<&'a mut Variables>,
    tried: Vec<&'static str>,
    /// The last token taken as an alias without AS, which may have been a misspelt keyword instead.
    bare_alias: Option<(usize, Vec<&'static str>)>,
    expression_depth: usize,
    subquery_depth: usize,
    /// How much text the branches of `FROM … INSERT` have shared so far.
    shared_bytes: usize,
}

impl<'a> Parser<'a> {
    pub(crate) fn new(source: &'a str, variables: Option<&'a mut Variables>) -> Parsed<Self> {
        let mut tokens = tokenize(source);
        tokens.retain(|token| token.kind != TokenKind::Comment);
        if let Some(bad) = tokens.iter().find(|t| matches!(t.kind, TokenKind::Unterminated | TokenKind::Invalid)) {
            return Err(lexical_error(&source[bad.span.start..bad.span.end], bad.span));
        }
        let (tried, bare_alias) = (Vec::new(), None);
        Ok(Parser {
            source,
            tokens,
            at: 0,
            variables,
            tried,
            bare_alias,
            expression_depth: 0,
            subquery_depth: 0,
            shared_bytes: 0,
        })
    }

    fn kind(&self, ahead: usize) -> Option<TokenKind> {
        self.tokens.get(self.at + ahead).map(|token| token.kind)
    }

    /// The text of a coming token; empty at the end.
    fn peek(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.at + ahead).map_or("", |token| self.slice(token.span))
    }

    fn slice(&self, span: Span) -> &'a str {
        &self.source[span.start..span.end]
    }

    fn is(&self, ahead: usize, text: &str) -> bool {
        self.peek(ahead).eq_ignore_ascii_case(text)
    }

    fn is_word(&self, ahead: usize) -> bool {
        matches!(self.kind(ahead), Some(TokenKind::Word | TokenKind::Keyword))
    }

    fn is_name(&self, ahead: usize) -> bool {
        self.kind(ahead) == Some(TokenKind::QuotedName) || (self.is_word(ahead) && !is_reserved(self.peek(ahead)))
    }

    /// The current token's span, or an empty one after the last token.
    fn span(&self) -> Span {
        let end = self.tokens.last().map_or(0, |token| token.span.end);
        self.tokens.get(self.at).map_or(Span { start: end, end }, |token| token.span)
    }

    /// From `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at - 1].span)
    }

    fn advance(&mut self) -> Span {
        let span = self.span();
        self.at += 1;
        self.tried.clear();
        span
    }

    /// Takes the keyword or symbol if it is next.
    fn eat(&mut self, text: &'static str) -> bool {
        let found = self.is(0, text);
        if found {
            self.advance();
        } else {
            self.tried.push(text);
        }
        found
    }

    fn expect(&mut self, text: &'static str) -> Parsed<()> {
        if self.eat(text) {
            Ok(())
        } else if text.starts_with(char::is_alphabetic) {
            Err(self.expected(text))
        } else {
            Err(self.expected(&format!("\"{text}\"")))
        }
    }

    /// Takes a phrase such as `GROUP BY`, all of which must follow if its first word does.
    fn eat_phrase(&mut self, phrase: &'static str) -> Parsed<bool> {
        let mut words = phrase.split(' ');
        if !words.next().is_some_and(|first| self.eat(first)) {
            return Ok(false);
        }
        words.try_for_each(|word| self.expect(word))?;
        Ok(true)
    }

    /// An optional clause: `phrase`, then `body`.
    fn clause<T>(&mut self, phrase: &'static str, body: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<Option<T>> {
        if self.eat_phrase(phrase)? { body(self).map(Some) } else { Ok(None) }
    }

    fn spanned_clause<T>(
        &mut self,
        phrase: &'static str,
        body: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<Spanned<T>>> {
        let start = self.span();
        Ok(self.clause(phrase, body)?.map(|value| Spanned { value, span: self.since(start) }))
    }

    /// One or more items with commas between them.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(",") {
                return Ok(items);
            }
        }
    }

    fn list_in_parentheses<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        if self.eat(")") { Ok(items) } else { Err(self.expected("\",\" or \")\"")) }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        if let Some((alias, tried_before)) = self.bare_alias.as_ref().filter(|(alias, _)| alias + 1 == self.at) {
            let span = self.tokens[*alias].span;
            if let Some(keyword) = nearest_keyword(self.slice(span), tried_before.iter().chain(&self.tried)) {
                return Diagnostic::new(span, format!("unexpected \"{}\"", self.slice(span)))
                    .hint(format!("did you mean {keyword}?"));
            }
        }
        let found = match self.kind(0) {
            None => "the end of the script".to_owned(),
            Some(TokenKind::String) => "a string".to_owned(),
            Some(_) => format!("\"{}\"", self.peek(0)),
        };
        let error = Diagnostic::new(self.span(), format!("expected {what}, found {found}"));
        match nearest_keyword(self.peek(0), &self.tried).filter(|_| self.is_name(0)) {
            Some(keyword) => error.hint(format!("did you mean {keyword}?")),
            None => error,
        }
    }

    fn name_as_written(&mut self, what: &str) -> Parsed<Name> {
        let word = self.peek(0);
        if !self.is_name(0) {
            let error = self.expected(what);
            return Err(match self.is_word(0) {
                true => error.hint(format!("{} is reserved; as a name, write `{word}`", word.to_uppercase())),
                false => error,
            });
        }
        let text = if word.starts_with('`') { word[1..word.len() - 1].replace("``", "`") } else { word.to_owned() };
        if text.is_empty() {
            return Err(Diagnostic::new(self.span(), "a name cannot be empty"));
        }
        Ok(Name { text, span: self.advance() })
    }

    fn name(&mut self, what: &str) -> Parsed<Name> {
        self.name_as_written(what).map(|name| Name { text: name.text.to_lowercase(), ..name })
    }

    fn text(&mut self, what: &str) -> Parsed<Text> {
        if self.kind(0) != Some(TokenKind::String) {
            return Err(self.expected(&format!("{what} in quotes")));
        }
        let span = self.advance();
        let written = literal::string(self.slice(span), span)?;
        let value = match &mut self.variables {
            Some(variables) => variables.expand(&written, span)?,
            None => written.clone(),
        };
        Ok(Text { value, written, span })
    }

    fn optional_text(&mut self) -> Parsed<Option<Text>> {
        (self.kind(0) == Some(TokenKind::String)).then(|| self.text("text")).transpose()
    }

    fn whole_number(&mut self) -> Parsed<u64> {
        let digits = self.peek(0).trim_end_matches(['l', 'L']);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(self.expected("a whole number"));
        }
        let span = self.advance();
        let number = digits.parse::<i64>().map_err(|_| Diagnostic::new(span, format!("{digits} is too large")))?;
        Ok(number.unsigned_abs())
    }

    fn positive(&mut self, what: &str) -> Parsed<u64> {
        let span = self.span();
        match self.whole_number()? {
            0 => Err(Diagnostic::new(span, format!("{what} must be at least 1"))),
            number => Ok(number),
        }
    }

    fn count_clause(&mut self, keyword: &'static str) -> Parsed<Option<Count>> {
        self.spanned_clause(keyword, |parser| parser.positive(keyword))
    }
}

fn nearest_keyword<'k>(word: &str, tried: impl IntoIterator<Item = &'k &'static str>) -> Option<&'static str> {
    let keywords = tried.into_iter().copied().filter(|text| text.starts_with(char::is_alphabetic));
    // A word of one or two letters is near to too much.
    nearest(&word.to_uppercase(), keywords).filter(|keyword| word.len() > 2 && !word.eq_ignore_ascii_case(keyword))
}

fn lexical_error(text: &str, span: Span) -> Diagnostic {
    let first = text.chars().next().unwrap_or_default();
    let unclosed = |what: &str, closer: &str| {
        Diagnostic::new(Span { end: span.start + closer.len(), ..span }, format!("this {what} is never closed"))
            .hint(format!("end it with {closer}"))
    };
    let unexpected = Diagnostic::new(span, format!("unexpected character \"{}\"", first.escape_debug()));
    match first {
        '/' => unclosed("comment", "*/"),
        '`' => unclosed("name", "`"),
        '\'' | '"' => unclosed("string", &text[..1]),
        '$' => unexpected.hint("variables are replaced only inside quotes, as in \"${name}\""),
        '#' => unexpected.hint("comments start with --"),
        '‘' | '’' | '“' | '”' => unexpected.hint("strings take straight quotes: ' or \""),
        _ if first.is_alphanumeric() || first == '_' => {
            Diagnostic::new(span, format!("\"{text}\" is not a plain name"))
                .hint(format!("write `{text}` for a name, or '{text}' for a string"))
        }
        // Chinese input methods type these twins of ASCII punctuation.
        '！'..='～' => unexpected.suggest(char::from_u32(u32::from(first) - 0xfee0)),
        _ => unexpected,
    }
}
