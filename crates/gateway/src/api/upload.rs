//! Streams an artifact from a request to the cluster, a few pieces at a time.

use std::io::{self, Read};
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use downpour_cluster::artifact::PACKED_BYTES_MAX;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use crate::Role;
use crate::extract::declared_length;
use crate::requests::Uploaded;
use crate::served::Served;
use crate::table::{Content, Route};
use crate::wire::Refusal;

const SILENCE_MAX: Duration = Duration::from_secs(30);
const PIECES_AHEAD_MAX: usize = 4;
/// Each takes room on the disk.
const UPLOADS_AT_ONCE_MAX: usize = 4;

static TURNS: Semaphore = Semaphore::const_new(UPLOADS_AT_ONCE_MAX);

pub fn route() -> Route {
    Route::post("/api/artifacts", Role::Operate, "Upload a job's files", upload)
        .takes(Content::Media("application/gzip"))
        .gives(Content::Schema("Uploaded"))
}

async fn upload(State(served): State<Served>, request: Request) -> Result<Json<Uploaded>, Refusal> {
    let control = served.backend.control("take new jobs")?.clone();
    if declared_length(request.headers()).is_some_and(|length| length > PACKED_BYTES_MAX) {
        return Err(too_large());
    }
    let turn = timeout(SILENCE_MAX, TURNS.acquire()).await.map_err(|_| {
        let message = format!("{UPLOADS_AT_ONCE_MAX} other uploads are under way");
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, message).hint("try again when one has ended")
    })?;
    let (sender, pieces) = mpsc::channel(PIECES_AHEAD_MAX);
    let store = served.blocking(move |_| {
        let _turn = turn;
        Ok(control.put_artifact(Arriving { pieces, piece: Some(Bytes::new()) })?)
    });
    let ((), hash) = tokio::try_join!(pass_on(request.into_body(), sender), store)?;
    Ok(Json(Uploaded { hash }))
}

fn too_large() -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("an artifact may have {} GiB", PACKED_BYTES_MAX >> 30))
}

/// Sends the body's pieces, and then `None` if it was whole.
async fn pass_on(body: Body, sender: mpsc::Sender<Option<Bytes>>) -> Result<(), Refusal> {
    let (mut body, mut bytes) = (body.into_data_stream(), 0);
    loop {
        let piece = timeout(SILENCE_MAX, body.next()).await;
        let piece = piece.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the upload has stalled"))?;
        let piece = piece.transpose().map_err(|error| Refusal::invalid(format!("the upload broke off: {error}")))?;
        bytes += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        if bytes > PACKED_BYTES_MAX {
            return Err(too_large());
        }
        let is_last = piece.is_none();
        if sender.send(piece).await.is_err() || is_last {
            return Ok(());
        }
    }
}

struct Arriving {
    pieces: mpsc::Receiver<Option<Bytes>>,
    /// `None` at the end.
    piece: Option<Bytes>,
}

impl Read for Arriving {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.as_ref().is_some_and(Bytes::is_empty) {
            self.piece = self.pieces.blocking_recv().ok_or(io::ErrorKind::UnexpectedEof)?;
        }
        let Some(piece) = &mut self.piece else { return Ok(0) };
        let taken = piece.split_to(piece.len().min(buffer.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}
