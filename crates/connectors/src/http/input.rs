//! HTTPInput. Each request's body is one chunk, and is answered once the input log holds it. A crash can repeat only
//! a request that got no answer and is sent again.

use std::collections::VecDeque;
use std::net::TcpListener;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use bytes::Bytes;
use downpour_engine::source::{Feed, LogCodec, Partition, Position, WorkerId};
use downpour_engine::{Error, Guarantee, Result, Source};
use downpour_formats::{Chunk, Format, Properties, PropertyError};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::server::{Limits, Receipt, Server};
use super::token::{Token, TokenSource};
use crate::listening;
use crate::stream::{self, SILENCE};

const BODY_BYTES: u64 = 8 << 20;
const BODY_BYTES_MAX: u64 = 256 << 20;
const CONNECTIONS: u16 = 256;
/// For the last answers to go out. The engine allows a stopping source a second.
const CLOSING_TIME: Duration = Duration::from_millis(900);

pub(crate) struct HttpInput {
    address: String,
    token: TokenSource,
    limits: Limits,
    format: Arc<dyn Format>,
    opened: Option<(TcpListener, Token)>,
}

/// The requests that wait for the log, each with the partition's offset after it.
type Unlogged = Mutex<VecDeque<(u64, Receipt)>>;

impl HttpInput {
    pub fn new(properties: &mut Properties, format: &Arc<dyn Format>) -> Result<Self, PropertyError> {
        let address = listening::address(properties)?;
        let body_bytes = properties.bytes("maxBodySize")?.unwrap_or(BODY_BYTES);
        if !(1..=BODY_BYTES_MAX).contains(&body_bytes) {
            return Err(properties.invalid("maxBodySize", "must be from 1 byte to 256MiB"));
        }
        let connections = properties.parsed("maxConnections", "from 1 to 65535", |value| value.trim().parse().ok())?;
        let connections = connections.map_or(CONNECTIONS, NonZeroU16::get).into();
        let limits = Limits { body_bytes: body_bytes as u32, connections };
        Ok(Self { address, token: TokenSource::new(properties)?, limits, format: Arc::clone(format), opened: None })
    }

    /// Until the job stops. The requests that are still queued then are refused.
    fn pump(&self, feed: &Feed<Chunk>, partition: &Partition<Chunk>, bodies: Receiver<(Bytes, Receipt)>) {
        let unlogged = Arc::new(Unlogged::default());
        let shared = Arc::clone(&unlogged);
        feed.on_logged(move |_, logged| {
            let mut unlogged = shared.lock();
            while let Some((_, receipt)) = unlogged.pop_front_if(|(offset, _)| *offset <= logged.offset) {
                receipt.send();
            }
        });
        let mut offset = 0;
        while partition.wait() {
            let Ok((body, receipt)) = bodies.recv_timeout(SILENCE) else {
                partition.caught_up();
                continue;
            };
            let mut splitter = self.format.splitter();
            splitter.push(&body);
            let Some(chunk) = splitter.finish() else {
                receipt.send();
                continue;
            };
            offset += body.len() as u64;
            if feed.is_checkpointed() {
                unlogged.lock().push_back((offset, receipt));
            } else {
                receipt.send();
            }
            partition.push(chunk, body.len(), Position { offset, ..Position::default() });
        }
    }
}

impl Source<Chunk> for HttpInput {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn log_codec(&self) -> Option<LogCodec<Chunk>> {
        Some(stream::LOG_CODEC)
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        if worker.index == 0 {
            let (address, listener) = listening::bind(&self.address)?;
            (self.address, self.opened) = (address, Some((listener, self.token.load()?)));
        }
        Ok(())
    }

    fn run(mut self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let number = stream::forget_restored(&feed);
        let Some((listener, token)) = self.opened.take() else {
            feed.ready();
            return Ok(());
        };
        let url = format!("http://{}", self.address);
        let partition = stream::open_partition(&feed, &url, number);
        feed.ready();

        let cannot_serve = |error| Error::new(format!("cannot listen on {}: {error}", self.address));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("http input").enable_all().build().map_err(cannot_serve)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) }).map_err(cannot_serve)?;
        let ((sender, bodies), (is_open, closing)) = (mpsc::channel(), watch::channel(()));
        let serving = runtime.spawn(Server::new(token, self.limits, sender).serve(listener, closing));
        if let TokenSource::File(path) = &self.token {
            feed.notify(&format!("requests need the token in {}", path.display()));
        }
        feed.listening_on(&url);

        self.pump(&feed, &partition, bodies);
        drop(is_open);
        let _ = runtime.block_on(async { tokio::time::timeout(CLOSING_TIME, serving).await });
        partition.close();
        Ok(())
    }
}
