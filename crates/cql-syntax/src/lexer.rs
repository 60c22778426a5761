//! Cuts text into tokens. It never fails: what makes no sense becomes a token that says so.

use crate::Span;
use crate::keywords::is_keyword;

/// Longer symbols come before their prefixes.
const SYMBOLS: &[&str] = &[
    "<=>", "<=", ">=", "<>", "!=", "==", "||", "(", ")", "[", "]", ",", ";", ".", "*", "/", "%", "+", "-", "=", "<",
    ">", "!", "&", "|", "^", "~",
];

/// A piece of a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    /// What it is.
    pub kind: TokenKind,
    /// Where it is, quotes included.
    pub span: Span,
}

/// The classes of token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// One of [`KEYWORDS`](crate::KEYWORDS), whether or not it is used as a name here.
    Keyword,
    /// Any other bare word.
    Word,
    /// A name in backquotes.
    QuotedName,
    /// A string literal.
    String,
    /// A number with its suffix.
    Number,
    /// An operator or punctuation.
    Symbol,
    /// Either form of comment.
    Comment,
    /// A string, name or comment that is still open at the end of the text.
    Unterminated,
    /// Characters that start no token.
    Invalid,
}

/// All the tokens of `text`, comments included and blanks left out.
pub fn tokenize(text: &str) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        if first.is_whitespace() || first == '\u{feff}' {
            start += first.len_utf8();
            continue;
        }
        let touches_name = tokens
            .last()
            .is_some_and(|last| last.span.end == start && matches!(last.kind, TokenKind::Word | TokenKind::QuotedName));
        let (kind, length) = next_token(&text[start..], first, touches_name);
        tokens.push(Token { kind, span: Span { start, end: start + length } });
        start += length;
    }
    tokens
}

/// Whether a shell may run `text`: it ends with a semicolon, or holds nothing but comments.
pub fn is_complete(text: &str) -> bool {
    let last = tokenize(text).into_iter().rfind(|token| token.kind != TokenKind::Comment);
    last.is_none_or(|token| &text[token.span.start..token.span.end] == ";")
}

fn next_token(rest: &str, first: char, touches_name: bool) -> (TokenKind, usize) {
    let closed = |kind, length: Option<usize>| length.map_or((TokenKind::Unterminated, rest.len()), |n| (kind, n));
    let bytes = rest.as_bytes();
    match first {
        '-' if rest.starts_with("--") => (TokenKind::Comment, rest.find(['\n', '\r']).unwrap_or(rest.len())),
        '/' if rest.starts_with("/*") => closed(TokenKind::Comment, rest[2..].find("*/").map(|end| end + 4)),
        '\'' | '"' => closed(TokenKind::String, quoted_length(bytes, b"'\"", true)),
        '`' => closed(TokenKind::QuotedName, quoted_length(bytes, b"`", false)),
        // In `s.1a` the dot qualifies a name.
        '.' if touches_name => (TokenKind::Symbol, 1),
        _ => {
            if let Some(length) = number_length(bytes) {
                return (TokenKind::Number, length);
            }
            if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                return (TokenKind::Symbol, symbol.len());
            }
            let word = &rest[..rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len())];
            if !first.is_ascii_alphanumeric() || !word.is_ascii() {
                return (TokenKind::Invalid, word.len().max(first.len_utf8()));
            }
            (if is_keyword(word) { TokenKind::Keyword } else { TokenKind::Word }, word.len())
        }
    }
}

/// The length of a run of quoted pieces that touch, or `None` if one stays open.
fn quoted_length(bytes: &[u8], quotes: &[u8], escapes: bool) -> Option<usize> {
    let mut at = 0;
    while let Some(quote) = bytes.get(at).filter(|byte| quotes.contains(byte)) {
        at += 1;
        while bytes.get(at)? != quote {
            at += if escapes && bytes[at] == b'\\' { 2 } else { 1 };
        }
        at += 1;
    }
    Some(at)
}

/// `None` also for a name that starts with digits, such as `1a`.
fn number_length(bytes: &[u8]) -> Option<usize> {
    let run = |from: usize, test: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|byte| test(byte)).count();
    let whole = run(0, u8::is_ascii_digit);
    let mut end = if bytes.get(whole) == Some(&b'.') { run(whole + 1, u8::is_ascii_digit) } else { whole };
    if whole == 0 && end <= 1 {
        return None;
    }
    let has_point = end > whole;
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let digits = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if bytes.get(digits).is_some_and(u8::is_ascii_digit) {
            end = run(digits, u8::is_ascii_digit);
        }
    }
    let suffix_end = run(end, |byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    let known = ["", "l", "f", "d", "bd"].iter().any(|s| s.as_bytes().eq_ignore_ascii_case(&bytes[end..suffix_end]));
    (known || has_point).then_some(suffix_end)
}
