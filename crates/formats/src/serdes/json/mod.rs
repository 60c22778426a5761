//! Tokenizes JsonSerDe.
//!
//! The general reader walks a record key by key and notes its [`Shape`]: the text between its values.
//! A later record with the same text between its values needs only those read, and no key looked up.

mod lexer;
mod marks;
mod shape;

use fearless_simd::{Level, Simd, dispatch};

use crate::Column;
use crate::decode::excerpt;
use crate::decode::table::{Span, Table, Tokenizer};
use crate::split::framing::line_at;
use lexer::{Unexpected, expected, skip_blanks};
use marks::Marks;
use shape::Shape;

/// How deep objects and arrays may lie inside each other, the record itself included.
const DEPTH_MAX: usize = 128;
/// How many shapes are remembered, for streams that mix a few kinds of record.
const SHAPES_MAX: usize = 4;

/// What a path of keys, in lower case and joined by dots, leads to.
#[derive(Clone, Copy, Default)]
struct Target {
    column: Option<usize>,
    has_columns_inside: bool,
}

pub(super) struct JsonTokenizer {
    level: Level,
    names: Vec<String>,
    /// Sorted by length and then by bytes.
    targets: Vec<(Vec<u8>, Target)>,
    /// The most recently matched first.
    shapes: Vec<Shape>,
    draft: Shape,
    marks: Marks,
    path: Vec<u8>,
    is_given: Vec<bool>,
}

enum Fault {
    Syntax(Unexpected),
    TooDeep,
    Twice { column: usize },
}

impl From<Unexpected> for Fault {
    fn from(unexpected: Unexpected) -> Fault {
        Fault::Syntax(unexpected)
    }
}

impl JsonTokenizer {
    pub fn new(columns: &[Column]) -> JsonTokenizer {
        let mut targets = std::collections::BTreeMap::<(usize, Vec<u8>), Target>::new();
        for (index, column) in columns.iter().enumerate() {
            let path = column.name.to_lowercase();
            targets.entry((path.len(), path.clone().into())).or_default().column.get_or_insert(index);
            for (dot, _) in path.match_indices('.') {
                targets.entry((dot, path[..dot].into())).or_default().has_columns_inside = true;
            }
        }
        JsonTokenizer {
            level: Level::new(),
            names: columns.iter().map(|column| column.name.clone()).collect(),
            targets: targets.into_iter().map(|((_, path), target)| (path, target)).collect(),
            shapes: Vec::new(),
            draft: Shape::default(),
            marks: Marks::default(),
            path: Vec::new(),
            is_given: vec![false; columns.len()],
        }
    }

    #[inline(always)]
    fn fill_with<S: Simd>(&mut self, simd: S, text: &[u8], mut at: usize, table: &mut Table) -> usize {
        if at == 0 {
            self.marks.scan(simd, text);
        }
        'records: while at < text.len() && table.room() > 0 {
            for (index, shape) in self.shapes.iter().enumerate() {
                let (row, rewritten) = table.next_row();
                let length = rewritten.len();
                if let Some(next) = shape.read(simd, text, &self.marks, at, row, rewritten) {
                    table.accept(1);
                    at = next;
                    if index > 0 {
                        self.shapes.swap(index, index - 1);
                    }
                    continue 'records;
                }
                rewritten.truncate(length);
            }
            at = self.read_any(simd, text, at, table);
        }
        at
    }

    /// Reads the record at `start` whatever its shape, and returns where the next starts.
    #[inline(never)]
    fn read_any<S: Simd>(&mut self, simd: S, text: &[u8], start: usize, table: &mut Table) -> usize {
        let (line, next) = line_at(text, start);
        if line.trim_ascii().is_empty() {
            table.skip(1);
            return next;
        }
        self.path.clear();
        self.is_given.fill(false);
        self.draft.begin(start);
        let (row, rewritten) = table.next_row();
        let outcome = Walk { simd, text, row, rewritten, tokenizer: self }.record(start);
        if outcome.is_ok() && self.draft.finish(&text[..next]) {
            let spare = if self.shapes.len() == SHAPES_MAX { self.shapes.pop() } else { None };
            self.shapes.insert(0, std::mem::replace(&mut self.draft, spare.unwrap_or_default()));
        }
        table.conclude(1, outcome.map_err(|fault| self.describe(fault, line, start)));
        next
    }

    fn describe(&self, fault: Fault, line: &[u8], start: usize) -> String {
        match fault {
            Fault::Syntax(Unexpected { at, expected }) => {
                let rest = line.get(at - start..).filter(|rest| !rest.is_empty());
                let found = rest.map_or("the end of the line".to_owned(), excerpt);
                format!("invalid JSON: expected {expected}, but found {found}")
            }
            Fault::TooDeep => format!("the JSON is nested more than {DEPTH_MAX} levels deep"),
            Fault::Twice { column } => format!("column \"{}\" is given twice", self.names[column]),
        }
    }

    /// Adds a key to the path, and returns what that leads to.
    fn enter(&mut self, key: &[u8]) -> Target {
        if key.is_ascii() {
            self.path.extend(key.iter().map(u8::to_ascii_lowercase));
        } else {
            self.path.extend_from_slice(String::from_utf8_lossy(key).to_lowercase().as_bytes());
        }
        let order = |(path, _): &(Vec<u8>, Target)| path.len().cmp(&self.path.len()).then_with(|| path.cmp(&self.path));
        self.targets.binary_search_by(order).map_or(Target::default(), |found| self.targets[found].1)
    }
}

impl Tokenizer for JsonTokenizer {
    fn fill(&mut self, text: &[u8], at: usize, table: &mut Table) -> usize {
        dispatch!(self.level, simd => self.fill_with(simd, text, at, table))
    }
}

/// The general reader's pass over one record.
struct Walk<'a, S> {
    simd: S,
    text: &'a [u8],
    row: &'a mut [Span],
    rewritten: &'a mut Vec<u8>,
    tokenizer: &'a mut JsonTokenizer,
}

impl<S: Simd> Walk<'_, S> {
    fn record(&mut self, start: usize) -> Result<(), Fault> {
        let at = skip_blanks(self.text, start);
        if self.text.get(at) != Some(&b'{') {
            expected(at, "an object")?
        }
        let end = skip_blanks(self.text, self.object(at, 1)?);
        match self.text.get(end) {
            None | Some(b'\n') => Ok(()),
            Some(_) => Ok(expected(end, "the end of the line")?),
        }
    }

    /// Reads an object that may hold columns, and returns its end.
    fn object(&mut self, at: usize, depth: usize) -> Result<usize, Fault> {
        let simd = self.simd;
        simd.vectorize(
            #[inline(always)]
            || {
                let path_length = self.tokenizer.path.len();
                let mut members = Members::open(self.text, at, depth)?;
                while let Some((key, at)) = members.next(simd, self.text, self.rewritten)? {
                    self.tokenizer.path.truncate(path_length);
                    let target = self.tokenizer.enter(key.bytes(self.text, self.rewritten));
                    members.at = self.member(target, at, depth)?;
                }
                Ok(members.at)
            },
        )
    }

    #[inline(always)]
    fn member(&mut self, target: Target, at: usize, depth: usize) -> Result<usize, Fault> {
        let (span, end) = if target.has_columns_inside && self.text.get(at) == Some(&b'{') {
            self.tokenizer.path.push(b'.');
            let end = self.object(at, depth + 1)?;
            if target.column.is_some() {
                self.tokenizer.draft.spoil();
            }
            (Span::of(at..end), end)
        } else {
            let (span, end) = value(self.simd, self.text, at, depth, self.rewritten)?;
            self.tokenizer.draft.add(self.text, at..end, target, depth);
            (span, end)
        };
        if let Some(column) = target.column {
            if std::mem::replace(&mut self.tokenizer.is_given[column], true) {
                return Err(Fault::Twice { column });
            }
            self.row[column] = span;
        }
        Ok(end)
    }
}

/// Steps through the members of an object or the elements of an array.
struct Members {
    /// Where the last value ended, and finally where the whole does.
    at: usize,
    closer: u8,
    is_first: bool,
}

impl Members {
    #[inline(always)]
    fn open(text: &[u8], at: usize, depth: usize) -> Result<Members, Fault> {
        let closer = if text[at] == b'{' { b'}' } else { b']' };
        if depth > DEPTH_MAX { Err(Fault::TooDeep) } else { Ok(Members { at: at + 1, closer, is_first: true }) }
    }

    /// The next key, which is NULL in an array, and where its value starts.
    #[inline(always)]
    fn next<S: Simd>(
        &mut self,
        simd: S,
        text: &[u8],
        rewritten: &mut Vec<u8>,
    ) -> Result<Option<(Span, usize)>, Unexpected> {
        let mut at = skip_blanks(text, self.at);
        match text.get(at) {
            Some(&byte) if byte == self.closer => {
                self.at = at + 1;
                return Ok(None);
            }
            _ if std::mem::take(&mut self.is_first) => {}
            Some(b',') => at = skip_blanks(text, at + 1),
            _ => return expected(at, if self.closer == b'}' { "\",\" or \"}\"" } else { "\",\" or \"]\"" }),
        }
        if self.closer == b']' {
            return Ok(Some((Span::NULL, at)));
        }
        if text.get(at) != Some(&b'"') {
            return expected(at, "a key in double quotes");
        }
        let (key, end) = lexer::string(simd, text, at, rewritten)?;
        let colon = skip_blanks(text, end);
        if text.get(colon) != Some(&b':') {
            return expected(colon, "\":\"");
        }
        Ok(Some((key, skip_blanks(text, colon + 1))))
    }
}

/// Reads any value of an object that is `depth` deep. The text of an object or array is its JSON.
#[inline(always)]
fn value<S: Simd>(
    simd: S,
    text: &[u8],
    at: usize,
    depth: usize,
    rewritten: &mut Vec<u8>,
) -> Result<(Span, usize), Fault> {
    match text.get(at) {
        Some(b'{' | b'[') => container_end(simd, text, at, depth + 1, rewritten).map(|end| (Span::of(at..end), end)),
        _ => Ok(lexer::scalar(simd, text, at, rewritten)?),
    }
}

#[inline(never)]
fn container_end<S: Simd>(
    simd: S,
    text: &[u8],
    at: usize,
    depth: usize,
    rewritten: &mut Vec<u8>,
) -> Result<usize, Fault> {
    simd.vectorize(
        #[inline(always)]
        || {
            let length = rewritten.len();
            let mut members = Members::open(text, at, depth)?;
            while let Some((_, at)) = members.next(simd, text, rewritten)? {
                members.at = value(simd, text, at, depth, rewritten)?.1;
            }
            rewritten.truncate(length);
            Ok(members.at)
        },
    )
}
