//! TCPServerInput. Each connection is a partition with a thread of its own, which reads no faster than the job.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use downpour_engine::source::{Feed, LogCodec, WorkerId};
use downpour_engine::{Guarantee, Result, Source};
use downpour_formats::{Chunk, Format, Properties, PropertyError};

use crate::reading::Reading;
use crate::{listening, stream};

const CONNECTIONS_MAX: u64 = 512;
const ACCEPT_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct TcpServerInput {
    address: String,
    connections_max: u64,
    reading: Reading,
    listener: Option<TcpListener>,
}

impl TcpServerInput {
    pub fn new(properties: &mut Properties, format: &Arc<dyn Format>) -> Result<Self, PropertyError> {
        Ok(Self {
            address: listening::address(properties)?,
            connections_max: crate::positive(properties, "maxConnections")?.map_or(CONNECTIONS_MAX, NonZeroU64::get),
            reading: Reading::new(properties, format)?,
            listener: None,
        })
    }

    fn accept_until_stopped(&self, listener: TcpListener, feed: &Feed<Chunk>, mut number: u32) {
        let connections = &AtomicU64::new(0);
        // Told once until the next connection, so that a lasting trouble is not a flood of messages.
        let mut has_complained = false;
        thread::scope(|scope| {
            loop {
                let is_stopping = feed.is_stopping();
                let trouble = loop {
                    if connections.load(Relaxed) >= self.connections_max {
                        break Some(format!("{} are open, which is maxConnections", self.connections_max));
                    }
                    let (socket, peer) = match listener.accept() {
                        Ok((socket, peer)) => (socket, peer.to_string()),
                        Err(error) if error.kind() == ErrorKind::WouldBlock => break None,
                        Err(error) => break Some(error.to_string()),
                    };
                    let partition = stream::open_partition(feed, &peer, number);
                    number = number.wrapping_add(1);
                    has_complained = false;
                    connections.fetch_add(1, Relaxed);
                    scope.spawn(move || {
                        super::receive(feed, &partition, &self.reading, &socket, &peer);
                        partition.close();
                        connections.fetch_sub(1, Relaxed);
                    });
                };
                if is_stopping {
                    return drop(listener);
                }
                if let Some(trouble) = trouble
                    && !std::mem::replace(&mut has_complained, true)
                {
                    feed.notify(&format!("new connections to {} have to wait: {trouble}", self.address));
                }
                feed.sleep(ACCEPT_INTERVAL);
            }
        });
    }
}

impl Source<Chunk> for TcpServerInput {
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
        if worker.index != 0 {
            return Ok(());
        }
        let (address, listener) = listening::bind(&self.address)?;
        (self.address, self.listener) = (address, Some(listener));
        Ok(())
    }

    fn run(mut self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let number = stream::forget_restored(&feed);
        feed.ready();
        if let Some(listener) = self.listener.take() {
            feed.listening_on(&self.address);
            self.accept_until_stopped(listener, &feed, number);
        }
        Ok(())
    }
}
