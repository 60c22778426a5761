//! The OpenAPI document, made from the table of routes.

use axum::Json;
use serde_json::{Map, Value, json};

use super::schemas;
use crate::Role;
use crate::table::{Content, Route};

pub fn route() -> Route {
    Route::get("/api/openapi.json", Role::Read, "This document", async || Json(document()))
}

fn document() -> Value {
    let mut paths = Map::new();
    // OpenAPI takes a path with a final slash for another one.
    for route in crate::routes().iter().filter(|route| !route.path.ends_with("}/")) {
        let methods = paths.entry(route.path.replace("{*", "{")).or_insert(json!({}));
        methods[route.method.as_str().to_lowercase()] = operation(route);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "downpour", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {"schemas": schemas::all(), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}

fn operation(route: &Route) -> Value {
    let text = json!({"type": "string"});
    let segments = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let segments = segments
        .map(|name| json!({"name": name.trim_start_matches('*'), "in": "path", "required": true, "schema": text}));
    let query = route
        .parameters
        .iter()
        .map(|(name, meaning)| json!({"name": name, "in": "query", "description": meaning, "schema": text}));
    let words = route.path.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut operation = json!({
        "operationId": words.fold(route.method.as_str().to_lowercase(), |id, word| format!("{id}_{word}")),
        "summary": route.summary,
        "x-role": route.role,
        "security": if route.role == Role::Open { json!([]) } else { json!([{"token": []}]) },
        "parameters": segments.chain(query).collect::<Vec<_>>(),
        "responses": {
            "200": {"description": "Done", "content": content(route.gives)},
            "default": {"description": "Refused, or failed", "content": content(Content::Schema("Problem"))},
        },
    });
    if let Some(takes) = route.takes {
        operation["requestBody"] = json!({"content": content(takes)});
    }
    operation
}

fn content(content: Content) -> Value {
    let schema = match content {
        Content::Media(media) => return json!({media: {}}),
        Content::Json => json!({}),
        Content::Schema(name) => schemas::of(name),
        Content::List(name) => schemas::of(&format!("[{name}]")),
    };
    json!({"application/json": {"schema": schema}})
}
