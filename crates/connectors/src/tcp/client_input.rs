//! TCPClientInput. Each connection is a partition, and the next is made when one ends.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use downpour_engine::source::{Feed, LogCodec, WorkerId};
use downpour_engine::{Guarantee, Result, Source};
use downpour_formats::{Chunk, Format, Properties, PropertyError};

use super::remote::Remote;
use crate::outage::Backoff;
use crate::reading::Reading;
use crate::stream::{self, SILENCE};

/// A server that hangs up sooner than this is not called again at once.
const STEADY_TIME: Duration = Duration::from_secs(1);

pub(crate) struct TcpClientInput {
    remote: Remote,
    reading: Reading,
    is_first_worker: bool,
}

impl TcpClientInput {
    pub fn new(properties: &mut Properties, format: &Arc<dyn Format>) -> Result<Self, PropertyError> {
        let remote = Remote::new(properties)?;
        // Older scripts give it, but the SerDe knows where a record ends.
        properties.number::<u64>("packageLength")?;
        Ok(Self { remote, reading: Reading::new(properties, format)?, is_first_worker: true })
    }

    /// Connects on another thread, so that a stop need not wait for it. `None` if the job is stopping.
    fn connect(&self, feed: &Feed<Chunk>) -> Option<io::Result<TcpStream>> {
        let (sender, outcome) = mpsc::channel();
        let remote = self.remote.clone();
        thread::spawn(move || sender.send(remote.connect()));
        loop {
            match outcome.recv_timeout(SILENCE) {
                Err(RecvTimeoutError::Timeout) if !feed.is_stopping() => {}
                outcome => return outcome.ok(),
            }
        }
    }
}

impl Source<Chunk> for TcpClientInput {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnceFromLog
    }

    fn log_codec(&self) -> Option<LogCodec<Chunk>> {
        Some(stream::LOG_CODEC)
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        self.is_first_worker = worker.index == 0;
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let mut number = stream::forget_restored(&feed);
        if !self.is_first_worker {
            feed.ready();
            return Ok(());
        }
        let server = self.remote.to_string();
        // A partition is open even between connections: a server that is unreachable holds the clock back.
        let mut partition = stream::open_partition(&feed, &server, number);
        feed.ready();
        let (mut backoff, mut is_down) = (Backoff::default(), false);
        while let Some(connected) = self.connect(&feed) {
            match connected {
                Ok(socket) => {
                    if std::mem::take(&mut is_down) {
                        feed.notify(&format!("connected to {server}"));
                    }
                    let since = Instant::now();
                    super::receive(&feed, &partition, &self.reading, &socket, &server);
                    number = number.wrapping_add(1);
                    std::mem::replace(&mut partition, stream::open_partition(&feed, &server, number)).close();
                    if since.elapsed() >= STEADY_TIME {
                        backoff = Backoff::default();
                    }
                }
                Err(_) if is_down => {}
                Err(error) => {
                    is_down = true;
                    feed.notify(&format!("cannot connect to {server}, and will keep trying: {error}"));
                }
            }
            if !feed.sleep(backoff.next_pause()) {
                break;
            }
        }
        Ok(())
    }
}
