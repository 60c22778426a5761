//! A webhook that records its requests.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::server::{Restart, listen_for_restarts};
use crate::support::wait_for;

#[derive(Clone, Debug)]
pub struct Post {
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
    pub arrived: Instant,
    /// Whether the answer was 2xx.
    pub was_taken: bool,
}

impl Post {
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn key(&self) -> &str {
        self.header("idempotency-key")
    }
}

pub struct Hook {
    pub address: String,
    posts: Arc<Mutex<Vec<Post>>>,
    router: Router,
    runtime: Mutex<Option<Runtime>>,
}

impl Hook {
    pub fn taking_all() -> Self {
        Self::new(|_, _| StatusCode::OK.into_response())
    }

    /// `answer` also gets the number of earlier posts.
    pub fn new(answer: impl Fn(&Post, usize) -> Response + Clone + Send + Sync + 'static) -> Self {
        let posts = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&posts);
        let router = Router::new().fallback(async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            if method != Method::POST {
                assert!(uri == "/" && !headers.contains_key("authorization"), "{method} {uri} {headers:?}");
                return StatusCode::NOT_FOUND.into_response();
            }
            let post = Post { target: uri.to_string(), headers, body, arrived: Instant::now(), was_taken: false };
            let mut posts = shared.lock();
            let response = answer(&post, posts.len());
            posts.push(Post { was_taken: response.status().is_success(), ..post });
            response
        });
        let (port, listener) = listen_for_restarts();
        let hook = Self { address: format!("127.0.0.1:{port}"), posts, router, runtime: Mutex::new(None) };
        hook.serve(listener);
        hook
    }

    fn serve(&self, listener: TcpListener) {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let router = self.router.clone();
        listener.set_nonblocking(true).unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await });
        *self.runtime.lock() = Some(runtime);
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().clone()
    }

    pub fn taken(&self) -> Vec<String> {
        self.posts().into_iter().filter(|post| post.was_taken).map(|post| post.body).collect()
    }
}

impl Restart for Hook {
    fn stop(&self) {
        *self.runtime.lock() = None;
    }

    fn start(&self) {
        self.serve(wait_for("the port", || TcpListener::bind(&self.address).ok()));
    }
}
