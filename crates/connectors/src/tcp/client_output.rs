//! TCPClientOutput. TCP never says what the other end has read, so after a broken connection the rows that may
//! have been on their way are sent again, and after a crash those since the last checkpoint.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::Run;
use downpour_engine::{Error, Guarantee, Result, Sink};
use downpour_formats::{Format, Properties, PropertyError};

use super::remote::Remote;
use crate::Records;
use crate::outage::{Backoff, Outage};

/// Rows count as delivered if the connection still works this long after they were sent.
const IN_FLIGHT_TIME: Duration = Duration::from_secs(1);
/// More than the buffers of two sockets hold.
const IN_FLIGHT_BYTES_MAX: usize = 16 << 20;
/// How long a server that has gone takes to refuse a write.
const RESET_TIME: Duration = Duration::from_millis(200);

pub(crate) struct TcpClientOutput {
    remote: Remote,
    retry_timeout: Duration,
    preamble: Vec<u8>,
    link: Option<Link>,
    /// What a new connection must start with, and when each piece was last sent.
    in_flight: VecDeque<(Bytes, Instant)>,
    in_flight_bytes: usize,
    outage: Option<Outage>,
}

impl TcpClientOutput {
    pub fn new(properties: &mut Properties, format: &dyn Format) -> Result<Self, PropertyError> {
        Ok(Self {
            remote: Remote::new(properties)?,
            retry_timeout: properties.duration("retryTimeout")?.unwrap_or(Duration::from_secs(300)),
            preamble: format.preamble().unwrap_or_default(),
            link: None,
            in_flight: VecDeque::new(),
            in_flight_bytes: 0,
            outage: None,
        })
    }

    /// Connects and sends what is in flight, trying for as long as `patience`.
    fn connect(&mut self, patience: Duration) -> Result<()> {
        let was_connected = self.link.take().is_some();
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        while let Err(error) = self.connect_once() {
            let Some(left) = patience.checked_sub(started.elapsed()) else {
                return Err(Error::new(format!("cannot reach {} after trying for {patience:?}: {error}", self.remote))
                    .hint("start the server, or correct the properties \"server\" and \"port\""));
            };
            if was_connected && let Some(outage) = &mut self.outage {
                outage.lasts(&error.to_string());
            }
            thread::sleep(backoff.next_pause().min(left));
        }
        self.outage.iter_mut().for_each(Outage::is_over);
        Ok(())
    }

    fn connect_once(&mut self) -> io::Result<()> {
        let mut link = Link { socket: self.remote.connect()?, is_half_closed: false };
        link.socket.set_nodelay(true)?;
        link.socket.set_write_timeout(Some(self.retry_timeout.max(self.remote.timeout)))?;
        link.send(&self.preamble)?;
        for (bytes, sent) in &mut self.in_flight {
            link.send(bytes)?;
            *sent = Instant::now();
        }
        self.link = Some(link);
        Ok(())
    }

    /// Sends `bytes`, which are already counted as in flight. With none, it only checks the connection.
    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let checked = Instant::now();
        if self.link.as_mut().is_none_or(|link| link.send(bytes).is_err()) {
            return self.connect(self.retry_timeout);
        }
        while let Some((oldest, sent)) = self.in_flight.front()
            && (*sent + IN_FLIGHT_TIME < checked || self.in_flight_bytes - oldest.len() > IN_FLIGHT_BYTES_MAX)
        {
            self.in_flight_bytes -= oldest.len();
            self.in_flight.pop_front();
        }
        Ok(())
    }
}

impl Sink<Records> for TcpClientOutput {
    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn notify_with(&mut self, notify: &Notify) {
        let notify = Arc::clone(notify);
        self.outage = Some(Outage::new(format!("write to {}", self.remote), move |text| notify(text)));
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        self.connect(self.remote.timeout)
    }

    fn write(&mut self, records: Records) -> Result<()> {
        if records.bytes.is_empty() {
            return Ok(());
        }
        // A copy, because a few rows may keep a much larger buffer alive.
        self.in_flight.push_back((Bytes::copy_from_slice(&records.bytes), Instant::now()));
        self.in_flight_bytes += records.bytes.len();
        self.send(&records.bytes)
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        if !self.in_flight.is_empty() {
            self.send(&[])?;
        }
        Ok(None)
    }
}

impl Drop for TcpClientOutput {
    /// A reply to a closed socket resets the connection, and discards the rows that are still on their way.
    /// So this waits until the server closes too, or falls silent.
    fn drop(&mut self) {
        let Some(Link { socket, .. }) = &mut self.link else { return };
        if socket.shutdown(Shutdown::Write).and_then(|()| socket.set_read_timeout(Some(IN_FLIGHT_TIME))).is_ok() {
            let (started, mut replies) = (Instant::now(), [0; 4096]);
            while started.elapsed() < self.remote.timeout && socket.read(&mut replies).is_ok_and(|bytes| bytes > 0) {}
        }
    }
}

struct Link {
    socket: TcpStream,
    /// The server has closed its sending side but goes on reading.
    is_half_closed: bool,
}

impl Link {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let has_closed = self.discard_replies()?;
        self.socket.write_all(bytes)?;
        if has_closed && !self.is_half_closed && !bytes.is_empty() {
            // Writing to a server that has gone succeeds once. Only its answer tells it from one that still reads.
            thread::sleep(RESET_TIME);
            self.is_half_closed = true;
        }
        self.socket.take_error()?.map_or(Ok(()), Err)
    }

    /// Returns whether the server has closed its side. Replies left unread would block it in the end.
    fn discard_replies(&mut self) -> io::Result<bool> {
        self.socket.set_nonblocking(true)?;
        let mut replies = (&self.socket).take(IN_FLIGHT_BYTES_MAX as u64);
        let has_closed = match io::copy(&mut replies, &mut io::sink()) {
            Ok(_) => replies.limit() > 0,
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            Err(error) => return Err(error),
        };
        self.socket.set_nonblocking(false)?;
        Ok(has_closed)
    }
}
