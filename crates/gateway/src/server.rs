//! Accepts connections. Their number and their time are limited, so that clients cannot use up the file
//! descriptors that the job needs for its checkpoints.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use downpour_engine::{Error, Result};
use hyper::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::auth::{Gate, Peer};
use crate::guard::Hosts;
use crate::served::Served;
use crate::storm::drpc::Drpc;
use crate::storm::nimbus::Nimbus;
use crate::{Backend, Listener, REQUEST_BYTES_MAX, storm, table};

/// On each port. More wait in the system's queue.
const CONNECTIONS_MAX: usize = 128;
const HEAD_BYTES_MAX: usize = 64 << 10;
/// For a request's head to arrive, and so also how long a connection may be idle.
const HEAD_TIME_MAX: Duration = Duration::from_secs(10);
/// A connection this old takes no new request, and has as long again to finish its last.
const CONNECTION_AGE_MAX: Duration = Duration::from_secs(120);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// Queries are planned by recursion. This is what the main thread has.
const STACK_BYTES: usize = 8 << 20;
/// The first byte that a client sends with TLS.
pub const TLS_HANDSHAKE: u8 = 22;
const USE_TLS: &str = r#"{"error":"FAILED_REQUEST","errorMessage":"this server speaks TLS; use https://"}"#;

/// A connection, with or without TLS. What is written must be flushed.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Answers HTTP requests about one job or a cluster, until it is dropped.
pub struct Gateway {
    address: SocketAddr,
    /// That of its certificate, as far as can be told.
    name: Option<String>,
    served: Served,
    runtime: Handle,
    serving: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Gateway {
    /// Starts answering.
    pub fn start(listener: Listener, backend: impl Into<Backend>) -> Result<Self> {
        Self::spawn(listener, backend.into())
            .map_err(|error| Error::new(format!("cannot start the HTTP server: {error}")))
    }

    fn spawn(Listener { socket, host, access, tls }: Listener, backend: Backend) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let given: Arc<[String]> = [host].into_iter().chain(access.hosts.clone()).collect();
        let is_name = |host: &&String| host.trim_matches(['[', ']']).parse::<IpAddr>().is_err();
        let name = given.iter().find(is_name).filter(|_| tls.is_some()).cloned();
        let served = Served::new(backend, Gate::open(access, tls.clone())?);
        let router = table::router(served.clone(), Hosts { bound: address, given, has_tls: tls.is_some() });
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(1).thread_name("gateway").thread_stack_size(STACK_BYTES);
        // Idle threads take requests in turn, so with a long wait a few requests a second would keep them all.
        runtime.thread_keep_alive(Duration::from_millis(100));
        let runtime = runtime.on_thread_start(crate::priority::wake_promptly).enable_all().build()?;
        let handle = runtime.handle().clone();
        serve(&handle, socket, move |stream| converse(stream, tls.clone(), router.clone()))?;
        if let Some(job) = served.backend.local() {
            handle.spawn(Arc::clone(&served.history).keep(job.clone()));
            handle.spawn(Arc::clone(&served.past).keep(job.clone()));
        }
        let (alive, dropped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("gateway".into()).spawn(move || {
            let _ = runtime.block_on(dropped);
            // A query that is waiting for the job must not hold up the process's end.
            runtime.shutdown_background();
        })?;
        Ok(Self { address, name, served, runtime: handle, serving: Some((alive, thread)) })
    }

    /// Also answers Storm's DRPC clients, and returns where.
    pub fn serve_drpc(&self, Listener { socket, .. }: Listener) -> Result<SocketAddr> {
        let started = socket.local_addr().and_then(|address| {
            let (served, anonymous) = (self.served.clone(), self.served.gate.anonymous_role(address));
            let converse = move |stream| storm::converse(stream, served.clone(), anonymous, Drpc);
            serve(&self.runtime, socket, converse).map(|()| address)
        });
        started.map_err(|error| Error::new(format!("cannot start the DRPC server: {error}")))
    }

    /// Has the web UI open on `link`, the part of one of its addresses from `#` on. Only the first call counts.
    pub fn open_on(&self, link: &str) {
        self.served.home.get_or_init(|| link.into());
    }

    /// Also answers Storm's Nimbus clients, and returns where.
    pub fn serve_nimbus(&self, Listener { socket, .. }: Listener) -> Result<SocketAddr> {
        let started = socket.local_addr().and_then(|address| {
            let (served, nimbus) = (self.served.clone(), Nimbus::new(address));
            let anonymous = served.gate.anonymous_role(address);
            let anonymous = served.gate.access.thrift_anonymous.map_or(anonymous, |granted| granted.max(anonymous));
            let converse = move |stream: TcpStream| {
                let nimbus = nimbus.reached_at(stream.local_addr().ok());
                storm::converse(stream, served.clone(), anonymous, nimbus)
            };
            serve(&self.runtime, socket, converse).map(|()| address)
        });
        started.map_err(|error| Error::new(format!("cannot start the Thrift server: {error}")))
    }

    /// The address that is bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How a client on this machine reaches the job, with no final slash.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let scheme = if self.served.gate.tls.is_some() { "https" } else { "http" };
        match &self.name {
            Some(name) => format!("{scheme}://{name}:{}", address.port()),
            None => format!("{scheme}://{address}"),
        }
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.serving.take() {
            drop(alive);
            let _ = thread.join();
        }
    }
}

fn serve<F: Future + Send + 'static>(
    runtime: &Handle,
    socket: std::net::TcpListener,
    converse: impl Fn(TcpStream) -> F + Send + 'static,
) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    let _entered = runtime.enter();
    runtime.spawn(accept(TcpListener::from_std(socket)?, converse));
    Ok(())
}

async fn accept<F: Future + Send + 'static>(socket: TcpListener, converse: impl Fn(TcpStream) -> F) {
    let places = Arc::new(Semaphore::new(CONNECTIONS_MAX));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, _)) = socket.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let conversation = converse(stream);
        tokio::spawn(async move {
            conversation.await;
            drop(place);
        });
    }
}

/// Leads the client through the handshake, or tells it that there must be one.
async fn secure(mut stream: TcpStream, tls: TlsAcceptor) -> io::Result<Box<dyn Stream>> {
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first == [TLS_HANDSHAKE] {
        return Ok(Box::new(tls.accept(stream).await?));
    }
    let head = format!("HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-length: {}", USE_TLS.len());
    stream.write_all(format!("{head}\r\ncontent-type: application/json\r\n\r\n{USE_TLS}").as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with the request unread could cost the client this answer.
    tokio::io::copy(&mut stream.take(REQUEST_BYTES_MAX as u64), &mut tokio::io::sink()).await?;
    Err(io::ErrorKind::InvalidData.into())
}

async fn converse(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router) -> io::Result<()> {
    let (peer, router) = (Peer(stream.peer_addr()?), TowerToHyperService::new(router));
    let stream = match tls {
        Some(tls) => timeout(HEAD_TIME_MAX, secure(stream, tls)).await??,
        None => Box::new(stream),
    };
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME_MAX).max_buf_size(HEAD_BYTES_MAX).half_close(true);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    if timeout(CONNECTION_AGE_MAX, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(CONNECTION_AGE_MAX, connection).await;
    }
    Ok(())
}
