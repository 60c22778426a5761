//! One life of a child, from the handshake to its end.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use serde::Serialize;

use crate::message::{Emit, Message};
use crate::pipes::{self, Batch, Pipes};
use crate::process::Process;
use crate::{Fault, Receivers, Setup};

/// Ends each message.
pub const END: &[u8] = b"\nend\n";
/// How long each step of ending a child may take: closing its input, SIGTERM, and reading its last words.
const GRACE: Duration = Duration::from_secs(1);
/// How often to look whether the child has died and left its pipes to a process of its own.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// No more tuples are sent while this much waits to be written.
const TUPLE_BYTES_MAX: usize = 4 << 20;
/// Answers to emits cannot wait, so a child that lets this much pile up is not reading them.
const UNWRITTEN_BYTES_MAX: usize = 256 << 20;

pub struct Child {
    process: Process,
    pipes: Pipes,
    outgoing: Vec<u8>,
    /// Read, and not yet asked for.
    early: Batch,
    silence_max: Duration,
    /// When the child was last given reason to speak, or last kept waiting by the host.
    expected_since: Instant,
    looked_at: Instant,
    has_greeted: bool,
    is_faulty: bool,
}

impl Child {
    pub fn start(setup: &Setup, silence_max: Duration) -> Result<Self, Fault> {
        let (process, pipes) = pipes::start(setup).map_err(|error| format!("cannot be started: {error}"))?;
        let (handshake, now) = (setup.handshake(&process.pid_folder.path().to_string_lossy()), Instant::now());
        let mut child = Self {
            process,
            pipes,
            outgoing: Vec::new(),
            early: Batch::new(),
            silence_max,
            expected_since: now,
            looked_at: now,
            has_greeted: false,
            is_faulty: false,
        };
        child.send(&handshake);
        Ok(child)
    }

    /// Whether it has answered the handshake.
    pub fn has_greeted(&self) -> bool {
        self.has_greeted
    }

    pub fn await_greeting(&mut self) -> Result<(), Fault> {
        while !self.has_greeted {
            self.early = self.receive(Duration::MAX, true)?;
        }
        Ok(())
    }

    /// Keeps messages for the next [`Child::receive`].
    pub fn put_back(&mut self, messages: Batch) {
        self.early = messages;
    }

    pub fn send(&mut self, message: &impl Serialize) {
        serde_json::to_writer(&mut self.outgoing, message).expect("plain data serializes");
        self.outgoing.extend_from_slice(END);
    }

    /// Sends a message that is already framed.
    pub fn send_framed(&mut self, message: &[u8]) {
        self.outgoing.extend_from_slice(message);
    }

    pub fn is_congested(&self) -> bool {
        self.outgoing.len() + self.pipes.seen.unwritten_bytes.load(Relaxed) > TUPLE_BYTES_MAX
    }

    /// Tells the child where its tuple went, if it asked.
    pub fn answer(&mut self, emit: &Emit, receivers: Receivers) -> Result<(), Fault> {
        let receivers = receivers.map_err(|why| format!("emitted a tuple that cannot be sent: {why}"))?;
        if emit.wants_receivers {
            self.send(&receivers);
            self.expect();
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Fault> {
        if self.outgoing.is_empty() {
            return Ok(());
        }
        if self.pipes.seen.unwritten_bytes.fetch_add(self.outgoing.len(), Relaxed) > UNWRITTEN_BYTES_MAX {
            return Err("does not read its input".into());
        }
        let _ = self.pipes.input.send(Some(std::mem::take(&mut self.outgoing)));
        Ok(())
    }

    /// Starts the clock for an answer.
    pub fn expect(&mut self) {
        self.expected_since = Instant::now();
    }

    /// Flushes, and waits at most `patience` for messages. Silence counts only if the child `owes_answer`.
    pub fn receive(&mut self, patience: Duration, owes_answer: bool) -> Result<Batch, Fault> {
        self.flush()?;
        if !self.early.is_empty() {
            return Ok(std::mem::take(&mut self.early));
        }
        match self.pipes.output.recv_timeout(patience.min(LOOK_EVERY)) {
            Ok(mut batch) => {
                self.expect();
                batch.extend(self.pipes.output.try_iter().take(self.pipes.output.len()).flatten());
                if !self.has_greeted {
                    let Message::Pid = batch.remove(0)? else {
                        return Err("did not answer the handshake with its pid".into());
                    };
                    self.has_greeted = true;
                }
                Ok(batch)
            }
            Err(RecvTimeoutError::Disconnected) => Err(match self.process.wait(GRACE) {
                Some(status) => format!("ended ({status})"),
                None => "closed its standard output".into(),
            }),
            Err(RecvTimeoutError::Timeout) => {
                if self.looked_at.elapsed() >= LOOK_EVERY {
                    self.looked_at = Instant::now();
                    if self.process.wait(Duration::ZERO).is_some() {
                        self.process.kill();
                    }
                }
                let silence = self.expected_since.max(*self.pipes.seen.heard_at.lock()).elapsed();
                if owes_answer && silence > self.silence_max {
                    return Err(format!("did not answer for {:?}", self.silence_max));
                }
                Ok(Batch::new())
            }
        }
    }

    /// Kills the child, and adds its last words to the fault.
    pub fn bury(mut self, fault: Fault) -> Fault {
        self.is_faulty = true;
        self.process.kill();
        let _ = self.pipes.errors_ended.recv_timeout(GRACE);
        match &**self.pipes.seen.last_words.lock() {
            "" => fault,
            words => format!("{fault}; its last line on standard error was: {words}"),
        }
    }
}

impl Drop for Child {
    /// The end of its input comes first, since that lets most programs flush their files.
    fn drop(&mut self) {
        if self.is_faulty {
            return;
        }
        let _ = self.pipes.input.send(None);
        if self.process.wait(GRACE).is_none() {
            self.process.terminate();
            self.process.wait(GRACE);
        }
        self.process.kill();
        let _ = self.pipes.errors_ended.recv_timeout(GRACE);
    }
}
