//! Where records end. The splitter and the decoders both ask here, so they agree however input is cut.
//!
//! A record is one line, unless that line leaves a quote open. Then it runs on to the line that closes
//! the quote, provided that the lines up to there are well formed and within the size limit. If they
//! are not, the first line stands alone as a bad record and the next line starts afresh.

use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memchr_iter, memmem, memrchr};

/// How many quoted lines a cut inspects backwards before it reads forwards from the start instead.
const LINES_BACK_MAX: usize = 16;

/// How the fields of a line are separated and quoted.
#[derive(Clone)]
pub(crate) struct Dialect {
    pub separator: memmem::Finder<'static>,
    pub quote: Option<u8>,
}

/// The state that a line ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LineEnd {
    Closed,
    /// Inside a quoted field.
    Open,
    /// Something other than a separator followed a closing quote.
    Broken,
}

impl Dialect {
    pub fn new(separator: &str, quote: Option<u8>) -> Dialect {
        Dialect { separator: memmem::Finder::new(separator).into_owned(), quote }
    }

    /// Reports each field of `text`, without its quotes, and whether it holds doubled ones.
    /// A quote that does not start a field is an ordinary character.
    pub fn fields(&self, text: &[u8], mut in_quotes: bool, mut field: impl FnMut(Range<usize>, bool)) -> LineEnd {
        let separator = self.separator.needle();
        let mut at = 0;
        loop {
            if let Some(quote) = self.quote
                && (in_quotes || text.get(at) == Some(&quote))
            {
                at += usize::from(!std::mem::take(&mut in_quotes));
                let (start, mut doubled) = (at, false);
                loop {
                    let Some(distance) = memchr(quote, &text[at..]) else { return LineEnd::Open };
                    at += distance + 1;
                    if text.get(at) != Some(&quote) {
                        break;
                    }
                    (at, doubled) = (at + 1, true);
                }
                if at < text.len() && !text[at..].starts_with(separator) {
                    return LineEnd::Broken;
                }
                field(start..at - 1, doubled);
            } else {
                let end = self.separator.find(&text[at..]).map_or(text.len(), |distance| at + distance);
                field(at..end, false);
                at = end;
            }
            if at == text.len() {
                return LineEnd::Closed;
            }
            at += separator.len();
        }
    }
}

/// The text of the line at `start` without its line end, and where the next line starts.
#[inline]
pub(crate) fn line_at(bytes: &[u8], start: usize) -> (&[u8], usize) {
    let next = memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |distance| start + distance + 1);
    (without_line_end(&bytes[start..next]), next)
}

#[inline]
pub(crate) fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// How many lines there are, the last perhaps without a line end.
pub(crate) fn count_lines(bytes: &[u8]) -> usize {
    memchr_iter(b'\n', bytes).count() + usize::from(bytes.last().is_some_and(|&last| last != b'\n'))
}

/// How a stream is divided into records.
#[derive(Clone)]
pub(crate) enum Framing {
    Lines(Arc<LineFraming>),
    /// Records of this many bytes.
    Fixed(usize),
}

#[derive(Clone)]
pub(crate) struct LineFraming {
    /// The size limit of a record, not counting its final line feed.
    pub bytes_max: usize,
    pub encoding: &'static Encoding,
    /// The dialect, if a quoted field may hold line breaks.
    pub multiline: Option<Dialect>,
    /// The separator, if a line of nothing else is a spreadsheet's blank row rather than a row of NULLs.
    pub blank_row_separator: Option<Vec<u8>>,
}

/// What following an open quote has found so far. Every open quote sees the later lines alike, so
/// sharing this between them, and between reads, keeps the time linear.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lookahead {
    /// The start and end of the line that was last found to open a quote.
    opener: Option<(usize, usize)>,
    /// A quote that is open before this line is still open at its start.
    open_until: usize,
    /// How that line ends for such a quote, and where, once known.
    verdict: Option<(LineEnd, usize)>,
}

impl Lookahead {
    /// The same knowledge once the first `length` bytes have been removed.
    pub fn after(self, length: usize) -> Lookahead {
        let Some(open_until) = self.open_until.checked_sub(length) else { return Lookahead::default() };
        Lookahead {
            opener: self.opener.and_then(|(start, end)| Some((start.checked_sub(length)?, end - length))),
            open_until,
            verdict: self.verdict.map(|(verdict, end)| (verdict, end - length)),
        }
    }
}

impl LineFraming {
    /// Whether these lines are over the size limit.
    pub fn is_too_long(&self, lines: &[u8]) -> bool {
        lines.len() - usize::from(lines.ends_with(b"\n")) > self.bytes_max
    }

    /// Whether a line without its line end is a spreadsheet's blank row.
    pub fn is_blank_row(&self, line: &[u8]) -> bool {
        let is_made_of = |separator: &Vec<u8>| line.chunks(separator.len()).all(|part| part == separator);
        self.blank_row_separator.as_ref().is_some_and(is_made_of)
    }

    fn line_end(&self, dialect: &Dialect, line: &[u8], in_quotes: bool) -> LineEnd {
        if self.is_too_long(line) {
            return LineEnd::Broken;
        }
        let line = without_line_end(line);
        if self.encoding == UTF_8 {
            return dialect.fields(line, in_quotes, |_, _| ());
        }
        // The second byte of a GBK character can look like a separator.
        dialect.fields(self.encoding.decode_without_bom_handling(line).0.as_bytes(), in_quotes, |_, _| ())
    }

    /// Where the record at `start` ends, or `None` if that depends on what follows `lines`.
    /// `more` is the length of the unfinished line that follows, or `None` at the end of input.
    pub fn record_end(&self, lines: &[u8], start: usize, more: Option<usize>, seen: &mut Lookahead) -> Option<usize> {
        let Some(dialect) = &self.multiline else { return Some(line_at(lines, start).1) };
        let first_end = match seen.opener {
            Some((opener, end)) if opener == start => end,
            _ => {
                let end = line_at(lines, start).1;
                if self.line_end(dialect, &lines[start..end], false) != LineEnd::Open {
                    return Some(end);
                }
                end
            }
        };
        seen.opener = Some((start, first_end));
        if seen.open_until < first_end {
            (seen.open_until, seen.verdict) = (first_end, None);
        }
        while seen.verdict.is_none() && seen.open_until < lines.len() {
            let end = line_at(lines, seen.open_until).1;
            match self.line_end(dialect, &lines[seen.open_until..end], true) {
                LineEnd::Open => seen.open_until = end,
                verdict => seen.verdict = Some((verdict, end)),
            }
        }
        match (seen.verdict, more) {
            (Some((LineEnd::Closed, end)), _) if !self.is_too_long(&lines[start..end]) => Some(end),
            (None, Some(more)) if lines.len() - start + more <= self.bytes_max => None,
            _ => Some(first_end),
        }
    }

    /// Where the last record that is known to be whole ends. `lines` starts with a record and ends with
    /// a line feed, and an unfinished line of `more` bytes follows.
    pub fn cut(&self, lines: &[u8], more: usize, seen: &mut Lookahead) -> usize {
        let Some(dialect @ Dialect { quote: Some(quote), .. }) = &self.multiline else { return lines.len() };
        // While a quote is pending, looking back would read the same lines again at every call.
        let mut at = if seen.opener.is_some() { 0 } else { self.settled(dialect, *quote, lines) };
        while let Some(distance) = memchr(*quote, &lines[at..]) {
            at += memrchr(b'\n', &lines[at..at + distance]).map_or(0, |newline| newline + 1);
            match self.record_end(lines, at, Some(more), seen) {
                Some(end) => at = end,
                None => return at,
            }
        }
        lines.len()
    }

    /// A late place where a record certainly starts, found without reading from the start: after a line
    /// that leaves no quote open, whether or not it began inside one.
    fn settled(&self, dialect: &Dialect, quote: u8, lines: &[u8]) -> usize {
        let mut before = lines.len();
        for _ in 0..LINES_BACK_MAX {
            let Some(last_quote) = memrchr(quote, &lines[..before]) else { return before };
            let start = memrchr(b'\n', &lines[..last_quote]).map_or(0, |newline| newline + 1);
            let end = line_at(lines, last_quote).1;
            let ends_open = |in_quotes| self.line_end(dialect, &lines[start..end], in_quotes) == LineEnd::Open;
            if !ends_open(false) && !ends_open(true) {
                return end;
            }
            before = start;
        }
        0
    }
}
