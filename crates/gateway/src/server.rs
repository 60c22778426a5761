//! Accepts connections. Their number and their time are limited, so that clients cannot use up the file
//! descriptors that the job needs for its checkpoints.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use downpour_engine::{Error, Result};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use crate::guard::Hosts;
use crate::served::Served;
use crate::{Backend, Listener, drpc, table};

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

/// Answers HTTP requests about one job or a cluster, until it is dropped.
pub struct Gateway {
    address: SocketAddr,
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

    fn spawn(Listener { socket, host }: Listener, backend: Backend) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let served = Served::new(backend);
        let router = table::router(served.clone(), Hosts::new(host, address));
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
        let handle = runtime.handle().clone();
        serve(&handle, socket, move |stream| converse(stream, router.clone()))?;
        let (alive, dropped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("gateway".into()).spawn(move || {
            let _ = runtime.block_on(dropped);
            // A query that is waiting for the job must not hold up the process's end.
            runtime.shutdown_background();
        })?;
        Ok(Self { address, served, runtime: handle, serving: Some((alive, thread)) })
    }

    /// Also answers Storm's DRPC clients, and returns where.
    pub fn serve_drpc(&self, Listener { socket, .. }: Listener) -> Result<SocketAddr> {
        let served = self.served.clone();
        let converse = move |stream| drpc::converse(stream, served.clone());
        let started = socket.local_addr().and_then(|address| serve(&self.runtime, socket, converse).map(|()| address));
        started.map_err(|error| Error::new(format!("cannot start the DRPC server: {error}")))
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
        format!("http://{address}")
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

async fn converse(stream: TcpStream, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME_MAX).max_buf_size(HEAD_BYTES_MAX).half_close(true);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    if timeout(CONNECTION_AGE_MAX, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(CONNECTION_AGE_MAX, connection).await;
    }
}
