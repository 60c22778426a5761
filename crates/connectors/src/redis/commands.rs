//! The form in which commands travel to RedisOutput, lie in checkpoints and reach `publish.lua`.
//!
//! The script takes one MessagePack array, which it unpacks faster than as many arguments. In it, a command is its
//! number of words and then the words. The number is negative for each command of a row but the first. A record is one
//! row's items, after their length in bytes and their number, as four and two little-endian bytes.

use std::io::{self, BufRead};

/// A piece keeps the server busy for a few milliseconds. A checkpoint's output must be cut the same way each time,
/// so these are part of the stored format.
const PIECE_ROWS_MAX: usize = 1000;
const PIECE_ITEMS_MAX: usize = 16 << 10;
const PIECE_BYTES_MAX: usize = 512 << 10;
/// Well below the 512 MiB that the server takes in one argument.
const RECORD_BYTES_MAX: usize = 64 << 20;

const HEADER_BYTES: usize = 6;
const SHORT_TEXT: u8 = 0xa0;
const SHORT_TEXT_BYTES_MAX: usize = 31;
const TEXT: u8 = 0xdb;
const NUMBER: u8 = 0xd1;
const ARRAY: u8 = 0xdd;
/// How `SET key value` starts.
const PLAIN_SET: &[u8] = b"\xd1\x00\x03\xa3SET";

/// Writes one row's commands.
pub struct Record<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    items: u16,
    /// Where the present command's number of words is, and that number.
    command: (usize, i16),
}

impl<'a> Record<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        let start = out.len();
        out.extend_from_slice(&[0; HEADER_BYTES]);
        Self { out, start, items: 0, command: (0, 0) }
    }

    pub fn command(&mut self, name: &str, key: &[u8]) -> &mut Self {
        self.end_command();
        self.command = (self.out.len(), 0);
        self.out.extend_from_slice(&[NUMBER, 0, 0]);
        self.items += 1;
        self.word(name.as_bytes()).word(key)
    }

    pub fn word(&mut self, word: &[u8]) -> &mut Self {
        self.word_from(|out| out.extend_from_slice(word))
    }

    #[inline]
    pub fn word_from(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        let at = self.out.len();
        self.out.push(SHORT_TEXT);
        write(self.out);
        match self.out.len() - at - 1 {
            length @ ..=SHORT_TEXT_BYTES_MAX => self.out[at] |= length as u8,
            length => {
                self.out[at] = TEXT;
                self.out.splice(at + 1..at + 1, (length as u32).to_be_bytes());
            }
        }
        self.command.1 += 1;
        self.items += 1;
        self
    }

    fn end_command(&mut self) {
        if let (at, words @ 1..) = self.command {
            let words = if at == self.start + HEADER_BYTES { words } else { -words };
            self.out[at + 1..at + 3].copy_from_slice(&words.to_be_bytes());
        }
    }

    pub fn finish(mut self) -> Result<(), String> {
        self.end_command();
        let bytes = self.out.len() - self.start - HEADER_BYTES;
        if bytes > RECORD_BYTES_MAX {
            return Err(format!("the row needs {bytes} bytes, but at most {RECORD_BYTES_MAX} are sent to Redis"));
        }
        let header = &mut self.out[self.start..];
        header[..4].copy_from_slice(&(bytes as u32).to_le_bytes());
        header[4..HEADER_BYTES].copy_from_slice(&self.items.to_le_bytes());
        Ok(())
    }
}

/// Cuts the next records into an array for the script, and says whether they were the last. A run of SETs, none of which
/// can be rejected, becomes one MSET.
pub fn next_piece(records: &mut impl BufRead, piece: &mut Vec<u8>) -> io::Result<bool> {
    piece.clear();
    piece.extend_from_slice(&[ARRAY, 0, 0, 0, 0]);
    let (mut rows, mut items, mut run, mut record) = (0, 0, None, Vec::new());
    let has_room = |rows, items, bytes| rows < PIECE_ROWS_MAX && items < PIECE_ITEMS_MAX && bytes < PIECE_BYTES_MAX;
    while has_room(rows, items, piece.len()) && !records.fill_buf()?.is_empty() {
        let mut header = [0; HEADER_BYTES];
        records.read_exact(&mut header)?;
        let [length @ .., low, high] = header;
        record.resize(u32::from_le_bytes(length) as usize, 0);
        records.read_exact(&mut record)?;
        rows += 1;
        if let Some(pair) = record.strip_prefix(PLAIN_SET) {
            let (at, words) = run.get_or_insert_with(|| {
                let at = piece.len();
                piece.extend_from_slice(b"\xd1\0\0\xa4MSET");
                items += 2;
                (at, 1i16)
            });
            *words += 2;
            items += 2;
            piece[*at + 1..*at + 3].copy_from_slice(&words.to_be_bytes());
            piece.extend_from_slice(pair);
        } else {
            (items, run) = (items + usize::from(u16::from_le_bytes([low, high])), None);
            piece.extend_from_slice(&record);
        }
    }
    piece[1..5].copy_from_slice(&(items as u32).to_be_bytes());
    Ok(records.fill_buf()?.is_empty())
}

/// The commands of a piece as text, each with the place of its first item, from 1.
pub fn describe(piece: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let (mut rest, mut place) = (&piece[5..], 1);
    let mut next = || {
        let words = i16::from_be_bytes(rest.split_off(..3)?[1..].try_into().ok()?).unsigned_abs();
        let word = |_| {
            let length = match *rest.split_off_first()? {
                TEXT => u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?) as usize,
                short => usize::from(short - SHORT_TEXT),
            };
            rest.split_off(..length)
        };
        let command = (place, (0..words).map(word).collect::<Option<Vec<_>>>()?.join(&b' '));
        place += usize::from(words) + 1;
        Some(command)
    };
    std::iter::from_fn(&mut next).collect()
}
