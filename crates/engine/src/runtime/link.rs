//! A connection to another worker, as Timely sees it.
//!
//! Timely panics on any I/O error, and so does every thread that then touches its queues. So it is shown none: when
//! the connection breaks, the job is failed with the cause and Timely reads an orderly goodbye. For that to fall
//! between two messages, only whole messages are passed on.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::networking::MessageHeader;

use super::Worker;
use crate::Error;
use crate::job::Connection;

const READ_BYTES: usize = 64 << 10;
const GOODBYE: MessageHeader =
    MessageHeader { channel: 0, source: 0, target_lower: 0, target_upper: 0, length: 0, seqno: 0 };

/// Timely clones a link, and then only reads one clone and only writes the other.
pub struct Halves {
    pub socket: TcpStream,
    reader: Mutex<Box<dyn Read + Send>>,
    writer: Mutex<Box<dyn Write + Send>>,
}

impl Halves {
    pub fn share(Connection { socket, reader, writer }: Connection) -> Arc<Self> {
        Arc::new(Self { socket, reader: reader.into(), writer: writer.into() })
    }
}

pub struct Link {
    halves: Arc<Halves>,
    peer: usize,
    worker: Arc<Worker>,
    /// What was received. Up to `passed` Timely has it, up to `whole` it may have it, and after `filled` is room.
    buffer: Vec<u8>,
    passed: usize,
    whole: usize,
    filled: usize,
    ended: bool,
}

impl Link {
    pub fn new(halves: Arc<Halves>, peer: usize, worker: Arc<Worker>) -> Self {
        Self { halves, peer, worker, buffer: Vec::new(), passed: 0, whole: 0, filled: 0, ended: false }
    }

    /// Blocks until there is at least one more whole message.
    fn receive(&mut self) -> io::Result<()> {
        self.buffer.copy_within(self.whole..self.filled, 0);
        (self.passed, self.whole, self.filled) = (0, 0, self.filled - self.whole);
        while self.whole == 0 {
            self.buffer.resize(self.buffer.len().max(self.filled + READ_BYTES), 0);
            self.filled += match self.halves.reader.lock().read(&mut self.buffer[self.filled..]) {
                Ok(0) => return Err(io::Error::other("the connection was closed")),
                Err(error) if error.kind() == ErrorKind::Interrupted => 0,
                read => read?,
            };
            while !self.ended
                && let Some(header) = MessageHeader::try_read(&self.buffer[self.whole..self.filled])
            {
                self.whole += header.required_bytes();
                self.ended = header.length == 0;
                let mut traffic = self.worker.traffic.lock();
                (traffic.messages, traffic.bytes) =
                    (traffic.messages + 1, traffic.bytes + header.required_bytes() as u64);
            }
        }
        Ok(())
    }
}

impl Read for Link {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.passed == self.whole
            && !self.ended
            && let Err(cause) = self.receive()
        {
            let error = Error::new(format!("the link to worker {} was lost: {cause}", self.peer));
            self.worker.fail_elsewhere(error.hint("start all of the job's workers again"));
            self.buffer.clear();
            GOODBYE.write_to(&mut self.buffer)?;
            (self.whole, self.ended) = (self.buffer.len(), true);
        }
        let count = (&self.buffer[self.passed..self.whole]).read(out)?;
        self.passed += count;
        Ok(count)
    }
}

impl Write for Link {
    /// Leaves a failure to the reading side to report, which may first find the other worker's own reason.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.halves.writer.lock().write_all(bytes).is_err() {
            let _ = self.halves.socket.shutdown(Shutdown::Both);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Link {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(Arc::clone(&self.halves), self.peer, Arc::clone(&self.worker)))
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.halves.socket.set_nonblocking(nonblocking)
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.halves.socket.shutdown(how).or(Ok(()))
    }
}
