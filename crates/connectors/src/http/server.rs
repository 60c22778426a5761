//! HTTPInput's side of the protocol. A body is handed over whole or not at all. Connections, the bytes that they hold
//! and the time that a sender may take are all limited, so a job that is behind makes its senders wait.

use std::convert::Infallible;
use std::error::Error as _;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::{Method, Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::LengthLimitError;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};
use tokio::time::{sleep, timeout};

use super::token::Token;

const HEAD_BYTES_MAX: usize = 64 << 10;
/// For a request's head to arrive, and so also how long a connection may be idle.
const HEAD_TIME_MAX: Duration = Duration::from_secs(10);
const BODY_TIME_MAX: Duration = Duration::from_secs(60);
/// For all bodies that are not yet safe, unless one may be larger.
const HELD_BYTES_MAX: u32 = 64 << 20;
/// So that tiny bodies, whose senders may have left, cannot pile up.
const HELD_BYTES_MIN: u32 = 4 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Limits {
    pub body_bytes: u32,
    pub connections: u32,
}

/// The way to tell a sender that its body is safe. If it is dropped, the sender is told to try again.
pub struct Receipt {
    safe: oneshot::Sender<()>,
    _room: OwnedSemaphorePermit,
}

impl Receipt {
    pub fn send(self) {
        let _ = self.safe.send(());
    }
}

pub struct Server {
    token: Token,
    limits: Limits,
    room: Arc<Semaphore>,
    bodies: mpsc::Sender<(Bytes, Receipt)>,
}

impl Server {
    pub fn new(token: Token, limits: Limits, bodies: mpsc::Sender<(Bytes, Receipt)>) -> Arc<Self> {
        let room = Arc::new(Semaphore::new(HELD_BYTES_MAX.max(limits.body_bytes) as usize));
        Arc::new(Self { token, limits, room, bodies })
    }

    /// Once the sender of `closing` is dropped, it finishes the requests under way and returns.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, mut closing: watch::Receiver<()>) {
        let places = Arc::new(Semaphore::new(self.limits.connections as usize));
        loop {
            let accepting = async { (Arc::clone(&places).acquire_owned().await, listener.accept().await) };
            let (place, accepted) = tokio::select! {
                next = accepting => next,
                _ = closing.changed() => break,
            };
            let Ok((stream, _)) = accepted else {
                sleep(ACCEPT_RETRY).await;
                continue;
            };
            let (server, closing) = (Arc::clone(&self), closing.clone());
            tokio::spawn(async move {
                server.converse(stream, closing).await;
                drop(place);
            });
        }
        drop(listener);
        let _ = places.acquire_many(self.limits.connections).await;
    }

    async fn converse(&self, stream: TcpStream, mut closing: watch::Receiver<()>) {
        let _ = stream.set_nodelay(true);
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME_MAX).max_buf_size(HEAD_BYTES_MAX).half_close(true);
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request).await.into_response()) });
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            _ = closing.changed() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<StatusCode, Refusal> {
        self.admit(&request)?;
        let (most, body) = (self.limits.body_bytes, request.into_body());
        let too_large = || {
            let advice = format!("the body has more than {most} bytes: send fewer lines, or raise maxBodySize");
            Refusal(StatusCode::PAYLOAD_TOO_LARGE, advice)
        };
        let declared = body.size_hint().exact().unwrap_or(most.into());
        let declared = u32::try_from(declared).ok().filter(|&bytes| bytes <= most).ok_or_else(too_large)?;
        let room = Arc::clone(&self.room).acquire_many_owned(declared.max(HELD_BYTES_MIN)).await;
        let mut room = room.expect("it is never closed");
        let body = match timeout(BODY_TIME_MAX, axum::body::to_bytes(Body::new(body), most as usize)).await {
            Ok(Ok(body)) => body,
            Ok(Err(error)) if error.source().is_some_and(|cause| cause.is::<LengthLimitError>()) => {
                return Err(too_large());
            }
            Ok(Err(error)) => return Err(Refusal(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))),
            Err(_) => {
                return Err(Refusal(StatusCode::REQUEST_TIMEOUT, format!("the body took over {BODY_TIME_MAX:?}")));
            }
        };
        drop(room.split(room.num_permits() - body.len().max(HELD_BYTES_MIN as usize)));
        let (safe, outcome) = oneshot::channel();
        let _ = self.bodies.send((body, Receipt { safe, _room: room }));
        let stopping = |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "the job is stopping: send this again".into());
        outcome.await.map(|()| StatusCode::NO_CONTENT).map_err(stopping)
    }

    fn admit(&self, request: &Request<Incoming>) -> Result<(), Refusal> {
        let headers = request.headers();
        let (status, advice) =
            if !headers.get(header::AUTHORIZATION).is_some_and(|shown| self.token.admits(shown.as_bytes())) {
                (StatusCode::UNAUTHORIZED, "send the input's token as \"Authorization: Bearer TOKEN\"")
            } else if request.uri().path() != "/" {
                (StatusCode::NOT_FOUND, "POST lines to /")
            } else if request.method() != Method::POST {
                (StatusCode::METHOD_NOT_ALLOWED, "POST lines to /")
            } else if headers.get(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the lines uncompressed")
            } else {
                return Ok(());
            };
        Err(Refusal(status, advice.into()))
    }
}

struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let detail = match self.0 {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::METHOD_NOT_ALLOWED => Some([(header::ALLOW, "POST")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        // Otherwise a stranger could keep a connection's place for ever.
        (self.0, [(header::CONNECTION, "close")], detail, self.1 + "\n").into_response()
    }
}
