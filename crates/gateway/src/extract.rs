//! Reads the parts of a request, within limits. Whatever is wrong becomes a [`Refusal`].

use std::time::Duration;

use axum::body::to_bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::wire::Refusal;

/// The largest body of a request, as in Storm. Only an upload may be larger.
pub const REQUEST_BYTES_MAX: usize = 1 << 20;
const BODY_TIME_MAX: Duration = Duration::from_secs(10);

/// The segments that vary in a route's path: a `String`, a tuple or a struct.
pub struct Segments<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Segments<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(segments)| Self(segments)).map_err(|error| Refusal::invalid(error.body_text()))
    }
}

/// The query parameters.
pub struct Parameters<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Parameters<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(parameters)| Self(parameters)).map_err(|error| Refusal::invalid(error.body_text()))
    }
}

/// The body, as UTF-8 text.
pub struct Text(pub String);

impl<S: Sync> FromRequest<S> for Text {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let too_large = || {
            let message = format!("the body must be whole, and {REQUEST_BYTES_MAX} bytes at most");
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        if declared_length(request.headers()).is_some_and(|length| length > REQUEST_BYTES_MAX as u64) {
            return Err(too_large());
        }
        let read = timeout(BODY_TIME_MAX, to_bytes(request.into_body(), REQUEST_BYTES_MAX)).await;
        let read = read.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?;
        let bytes = read.map_err(|_| too_large())?;
        String::from_utf8(bytes.into()).map(Self).map_err(|_| Refusal::invalid("the body is not UTF-8 text"))
    }
}

/// The body, as JSON, whatever its stated type. An empty one is `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let Text(text) = Text::from_request(request, state).await?;
        let parsed = serde_json::from_str(if text.trim().is_empty() { "{}" } else { &text });
        parsed.map(Self).map_err(|error| Refusal::invalid(format!("the body is not what this route takes: {error}")))
    }
}

pub fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
