//! A thread for each of a child's three pipes, so that none waits for another and the host blocks on none.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use parking_lot::Mutex;

use crate::message::{Framer, Message};
use crate::process::Process;
use crate::{Fault, Level, Setup};

const READ_BYTES: usize = 64 << 10;
/// How many reads may wait for the host before the child is made to wait.
const READS_WAITING_MAX: usize = 64;
/// A longer line on standard error is logged in pieces.
const LINE_BYTES_MAX: u64 = 8 << 10;

/// The messages of one read. A fault is the last thing read.
pub type Batch = Vec<Result<Message, Fault>>;

/// What the threads have seen.
pub struct Seen {
    pub heard_at: Mutex<Instant>,
    /// The last line on standard error.
    pub last_words: Mutex<String>,
    pub unwritten_bytes: AtomicUsize,
}

pub struct Pipes {
    /// `None` closes the child's input. The caller bounds [`Seen::unwritten_bytes`].
    pub input: Sender<Option<Vec<u8>>>,
    pub output: Receiver<Batch>,
    /// Disconnects once standard error has been read to its end.
    pub errors_ended: Receiver<()>,
    pub seen: Arc<Seen>,
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("multilang".into()).spawn(work).map(drop)
}

/// The process must be dropped before the pipes.
pub fn start(setup: &Setup) -> io::Result<(Process, Pipes)> {
    let heard_at = Mutex::new(Instant::now());
    let seen = Arc::new(Seen { heard_at, last_words: Mutex::default(), unwritten_bytes: AtomicUsize::new(0) });
    let ((input, to_write), (started, process)) = (unbounded::<Option<Vec<u8>>>(), bounded(1));
    let (program, writer_seen) = (setup.whole_program(), Arc::clone(&seen));
    // The writer is the child's parent: it lasts until the pipes are dropped, whichever thread asked for them.
    spawn(move || {
        let mut process = Process::start(&program);
        let mut stdin = process.as_mut().ok().and_then(|process| process.child.stdin.take());
        let _ = started.send(process);
        for bytes in to_write {
            let length = bytes.as_ref().map_or(0, Vec::len);
            stdin.take_if(|stdin| bytes.is_none_or(|bytes| stdin.write_all(&bytes).is_err()));
            writer_seen.unwritten_bytes.fetch_sub(length, Relaxed);
        }
    })?;
    let mut process = process.recv().map_err(io::Error::other)??;
    let output = read_messages(process.child.stdout.take().expect("it is piped"), setup, Arc::clone(&seen))?;
    let errors_ended = read_errors(process.child.stderr.take().expect("it is piped"), setup, Arc::clone(&seen))?;
    Ok((process, Pipes { input, output, errors_ended, seen }))
}

fn read_messages(mut pipe: impl Read + Send + 'static, setup: &Setup, seen: Arc<Seen>) -> io::Result<Receiver<Batch>> {
    let ((batches, output), log, wake) = (bounded(READS_WAITING_MAX), setup.filtered_log(), Arc::clone(&setup.wake));
    spawn(move || {
        let (mut framer, mut buffer, mut is_sound) = (Framer::default(), vec![0; READ_BYTES], true);
        while is_sound {
            match pipe.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(length) => framer.push(&buffer[..length]),
            }
            let mut batch = Batch::new();
            while is_sound && let Some(message) = framer.next() {
                *seen.heard_at.lock() = Instant::now();
                is_sound = message.is_ok();
                if let Ok(Message::Log(level, text)) = &message {
                    log(*level, text);
                }
                // Only errors matter to the host, which may not be polling while a child chats.
                if !matches!(message, Ok(Message::Log(level, _)) if level < Level::Failure) {
                    batch.push(message);
                }
            }
            if !batch.is_empty() {
                is_sound &= batches.send(batch).is_ok();
                wake();
            }
        }
        drop(batches);
        wake();
    })?;
    Ok(output)
}

fn read_errors(pipe: impl Read + Send + 'static, setup: &Setup, seen: Arc<Seen>) -> io::Result<Receiver<()>> {
    let ((reading, ended), log) = (bounded(0), setup.filtered_log());
    spawn(move || {
        let (mut pipe, mut line, _reading) = (BufReader::new(pipe), Vec::new(), reading);
        while pipe.by_ref().take(LINE_BYTES_MAX).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            let text = String::from_utf8_lossy(line.trim_ascii_end());
            if !text.is_empty() {
                log(Level::Info, &text);
                *seen.last_words.lock() = text.into_owned();
            }
            line.clear();
        }
    })?;
    Ok(ended)
}
