//! The one table of routes, from which come the router, the OpenAPI document and each route's check of its caller.

use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Router, middleware};

use crate::guard::{self, Hosts};
use crate::served::Served;
use crate::wire::Refusal;
use crate::{Role, api, auth};

/// One method on one path.
pub struct Route {
    /// `GET`, `POST` or `DELETE`.
    pub method: Method,
    /// With `{name}` for each segment that varies.
    pub path: &'static str,
    /// The least that a caller needs.
    pub role: Role,
    /// What it does, in a few words.
    pub summary: &'static str,
    /// The names and meanings of its query parameters.
    pub(crate) parameters: &'static [(&'static str, &'static str)],
    pub(crate) takes: Option<Content>,
    pub(crate) gives: Content,
    handler: MethodRouter<Served>,
}

/// What a body holds, for the OpenAPI document.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    /// JSON that the document does not describe further.
    Json,
    /// JSON of the schema with this name.
    Schema(&'static str),
    /// A JSON array of those.
    List(&'static str),
    /// Any other media type.
    Media(&'static str),
}

impl Content {
    pub const TEXT: Self = Self::Media("text/plain");
}

/// Every route that a gateway serves.
pub fn routes() -> Vec<Route> {
    let modules: &[fn() -> Vec<Route>] =
        &[api::routes, auth::routes, crate::insight::routes, crate::storm::routes, crate::ui::routes];
    modules.iter().flat_map(|routes| routes()).collect()
}

impl Route {
    pub(crate) fn new<T: 'static>(
        method: Method,
        path: &'static str,
        role: Role,
        summary: &'static str,
        handler: impl Handler<T, Served>,
    ) -> Self {
        let handler = on(MethodFilter::try_from(method.clone()).expect("a standard method"), handler);
        Self { method, path, role, summary, parameters: &[], takes: None, gives: Content::Json, handler }
    }

    pub(crate) fn get<T: 'static>(
        path: &'static str,
        role: Role,
        summary: &'static str,
        handler: impl Handler<T, Served>,
    ) -> Self {
        Self::new(Method::GET, path, role, summary, handler)
    }

    pub(crate) fn post<T: 'static>(
        path: &'static str,
        role: Role,
        summary: &'static str,
        handler: impl Handler<T, Served>,
    ) -> Self {
        Self::new(Method::POST, path, role, summary, handler)
    }

    pub(crate) fn parameters(self, parameters: &'static [(&'static str, &'static str)]) -> Self {
        Self { parameters, ..self }
    }

    pub(crate) fn takes(self, content: Content) -> Self {
        Self { takes: Some(content), ..self }
    }

    pub(crate) fn gives(self, gives: Content) -> Self {
        Self { gives, ..self }
    }
}

pub(crate) fn router(served: Served, hosts: Hosts) -> Router {
    let admit = |role| {
        middleware::from_fn_with_state(auth::Need { served: served.clone(), hosts: hosts.clone(), role }, auth::admit)
    };
    let add = |router: Router<Served>, Route { path, role, handler, .. }| {
        router.route(path, handler.route_layer(admit(role)))
    };
    let unknown = "no such route; /api/openapi.json lists them all, such as /api/jobs, /api/views and /drpc/VIEW/KEYS";
    let wrong_method = async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method");
    (routes().into_iter().fold(Router::new(), add))
        .fallback((async move || Refusal::new(StatusCode::NOT_FOUND, unknown)).layer(admit(Role::Read)))
        .method_not_allowed_fallback(wrong_method.layer(admit(Role::Read)))
        .layer(middleware::from_fn_with_state(hosts.clone(), crate::ui::greet_browsers))
        .layer(middleware::map_response(guard::harden))
        .with_state(served)
}
