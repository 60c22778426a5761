//! Finds the `?` marks of a query: those outside literals, quoted names and comments.

use super::dialect::Dialect;

/// The text before, between and after the marks, without a final semicolon. The error completes "the query ...".
pub fn split(query: &str, dialect: Dialect) -> Result<Vec<String>, &'static str> {
    let (mut pieces, mut piece, mut rest, mut has_ended) = (Vec::new(), String::new(), query, false);
    while !rest.is_empty() {
        let comment = comment_length(rest, dialect);
        let length =
            comment.unwrap_or_else(|| token_length(rest, dialect)).ok_or("has a quote or comment with no end")?;
        let token;
        (token, rest) = rest.split_at(length);
        match token {
            ";" => has_ended = true,
            _ if has_ended && comment.is_none() && !token.trim().is_empty() => return Err("must be one statement"),
            _ if has_ended => {}
            "?" => pieces.push(std::mem::take(&mut piece)),
            // JDBC's way to write PostgreSQL's operators that have a question mark.
            "??" => piece.push('?'),
            _ => piece.push_str(token),
        }
    }
    // Whatever is put after the query must not become part of a comment.
    pieces.push(piece + "\n");
    Ok(pieces)
}

/// If a comment starts here, its length if it ends.
fn comment_length(text: &str, dialect: Dialect) -> Option<Option<usize>> {
    let is_mysql = dialect == Dialect::MySql;
    let dashes =
        text.strip_prefix("--").is_some_and(|rest| !is_mysql || rest.bytes().next().is_none_or(|it| it <= b' '));
    if dashes || is_mysql && text.starts_with('#') {
        return Some(Some(text.find('\n').unwrap_or(text.len())));
    }
    text.starts_with("/*").then(|| {
        let (mut depth, mut length) = (1, 2);
        while depth > 0 {
            match text.as_bytes().get(length..length + 2)? {
                b"*/" => (depth, length) = (depth - 1, length + 2),
                b"/*" if dialect == Dialect::Postgres => (depth, length) = (depth + 1, length + 2),
                _ => length += 1,
            }
        }
        Some(length)
    })
}

fn token_length(text: &str, dialect: Dialect) -> Option<usize> {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_' || !character.is_ascii();
    match (text.as_bytes(), dialect) {
        ([b'\'' | b'"', ..], _) => quoted_length(text, dialect == Dialect::MySql),
        ([b'`', ..], Dialect::MySql | Dialect::Sqlite) => quoted_length(text, false),
        ([b'[', ..], Dialect::Sqlite) => Some(text.find(']')? + 1),
        ([b'E' | b'e', b'\'', ..], Dialect::Postgres) => Some(1 + quoted_length(&text[1..], true)?),
        ([b'?', b'?', ..], Dialect::Postgres) => Some(2),
        ([b'$', ..], Dialect::Postgres) if text[1..].trim_start_matches(is_in_word).starts_with('$') => {
            let tag = &text[..text[1..].find('$')? + 2];
            Some(text[tag.len()..].find(tag)? + 2 * tag.len())
        }
        _ if text.starts_with(is_in_word) => Some(text.find(|it| !is_in_word(it) && it != '$').unwrap_or(text.len())),
        _ => Some(1),
    }
}

fn quoted_length(text: &str, has_escapes: bool) -> Option<usize> {
    let (bytes, mut length) = (text.as_bytes(), 1);
    loop {
        length += match *bytes.get(length)? {
            b'\\' if has_escapes => 2,
            byte if byte != bytes[0] => 1,
            byte if bytes.get(length + 1) == Some(&byte) => 2,
            _ => return Some(length + 1),
        }
    }
}
