//! What the stores have in common: a runtime to wait on, and reading through [`ObjectStore`].

use std::sync::LazyLock;
use std::time::Duration;

use downpour_engine::{Error, Result};
use futures_util::StreamExt;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore};
use tokio::runtime::{Builder, Runtime};

use super::store::{Attempt, Body, Object};
use crate::outage::Failure;

/// How long a server may take over one request. Copying a large object is one.
const REQUEST_TIME_MAX: Duration = Duration::from_secs(120);
/// The same for the first request, which shows whether the address is right.
pub(super) const GREETING_TIME_MAX: Duration = Duration::from_secs(10);

pub(super) type Classify = fn(object_store::Error) -> Failure;

pub(super) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("remote").enable_all().build());
    RUNTIME.as_ref().map_err(|error| Error::new(format!("cannot start an I/O runtime: {error}")))
}

pub(super) fn wait<T>(request: impl Future<Output = T>) -> Attempt<T> {
    wait_up_to(REQUEST_TIME_MAX, request)
}

pub(super) fn wait_up_to<T>(time: Duration, request: impl Future<Output = T>) -> Attempt<T> {
    let answer = runtime()?.block_on(async { tokio::time::timeout(time, request).await });
    answer.map_err(|_| Failure::Passing(format!("no answer within {time:?}")))
}

pub(super) fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::new(error.to_string()))
}

pub(super) fn object(meta: ObjectMeta) -> Object {
    let modified_millis = meta.last_modified.timestamp_millis().try_into().unwrap_or(0);
    Object { key: meta.location.into(), length: meta.size, modified_millis, version: meta.e_tag.unwrap_or_default() }
}

/// `None` for an object that is missing, or not the version that was asked for.
pub(super) fn found<T>(outcome: object_store::Result<T>, classify: Classify) -> Attempt<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. } | object_store::Error::Precondition { .. }) => Ok(None),
        outcome => outcome.map(Some).map_err(classify),
    }
}

pub(super) fn head(store: &dyn ObjectStore, key: &str, classify: Classify) -> Attempt<Option<Object>> {
    let answer = wait(store.get_opts(&path(key)?, GetOptions::new().with_head(true)))?;
    Ok(found(answer, classify)?.map(|answer| object(answer.meta)))
}

pub(super) fn get(
    store: &dyn ObjectStore,
    key: &str,
    offset: u64,
    version: Option<&str>,
    classify: Classify,
) -> Attempt<Option<(Object, Body)>> {
    let range = (offset > 0).then_some(GetRange::Offset(offset));
    let if_match = version.filter(|version| !version.is_empty()).map(String::from);
    let answer = wait(store.get_opts(&path(key)?, GetOptions { range, if_match, ..GetOptions::default() }))?;
    let Some(answer) = found(answer, classify)? else { return Ok(None) };
    let (object, mut stream) = (object(answer.meta.clone()), answer.into_stream());
    let next = move || wait(stream.next()).and_then(|piece| piece.transpose().map_err(classify)).transpose();
    Ok(Some((object, Box::new(std::iter::from_fn(next)))))
}

/// An error, and its causes in turn.
pub(super) fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}
