//! Decides who a request is from.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::served::Served;
use crate::wire::Refusal;
use crate::{Caller, Role};

/// Runs before each route's handler, with the role that the route needs.
pub async fn admit(State((_, needed)): State<(Served, Role)>, mut request: Request, next: Next) -> Response {
    if needed > Role::Read {
        return Refusal::new(StatusCode::UNAUTHORIZED, "this route needs a token").into_response();
    }
    request.extensions_mut().insert(Caller::anonymous(Role::Read));
    next.run(request).await
}
