//! The routes for dead letters. Every worker can list them all; the first takes corrections.

use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use downpour_engine::dead_letter::{self, FedBack, FeedError, FeedOptions, Order};
use downpour_engine::{Error, JobHandle};
use serde::{Deserialize, Serialize};

use super::{Corrected, Export, Filter, Letter, Page, read_corrections};
use crate::backend::Question;
use crate::extract::{Parameters, Segments, Text};
use crate::served::Served;
use crate::table::{Content, Route};
use crate::wire::Refusal;
use crate::{Caller, Role};

const PAGE_DEFAULT: usize = 50;
const PAGE_MAX: usize = 5000;
/// A page ends early when it has this much, or has taken this long.
const PAGE_BYTES_MAX: usize = 1 << 20;
const PAGE_TIME_MAX: Duration = Duration::from_secs(2);
const EXPORT_BYTES_MAX: usize = 32 << 20;
const EXPORT_TIME_MAX: Duration = Duration::from_secs(20);
/// How long corrections wait for their checkpoint.
const DURABLE_TIME_MAX: Duration = Duration::from_secs(20);

pub fn routes() -> Vec<Route> {
    const PATH: &str = "/api/jobs/{job}/dead-letters";
    vec![
        Route::get(PATH, Role::Read, "The late and bad records, newest first", list).parameters(&[
            ("kind", "late or bad"),
            ("by", "The input, query or output that set them aside"),
            ("contains", "Text in the record, the reason or the partition"),
            ("pending", "With true, only those that have not been fed back"),
            ("limit", "The most on a page: 50 by default, and up to 5000"),
            ("after", "The `next` of the page before"),
            ("format", "csv or jsonl, for a file of all that match"),
        ]),
        Route::post(PATH, Role::Operate, "Feed corrected dead letters back in", feed).takes(Content::TEXT).parameters(
            &[
                ("input", "The input, for those that do not show theirs"),
                ("header", "The header line, for an input that reads one"),
                ("force", "With true, also those that part of the job may have counted"),
            ],
        ),
        Route::question::<List>(),
        Route::question::<Feed>(),
    ]
}

fn unreadable(error: Error) -> Refusal {
    Refusal::of(StatusCode::SERVICE_UNAVAILABLE, error)
}

#[derive(Clone, Serialize, Deserialize)]
struct List {
    filter: Filter,
    after: Option<String>,
    limit: usize,
}

impl Question for List {
    const PATH: &str = "/api/worker/dead-letters";
    const SUMMARY: &str = "A page of the job's dead letters";
    type Answer = Page;

    fn answer(self, job: &JobHandle, _: &Served) -> Result<Page, Refusal> {
        let (mut page, mut bytes, started) = (Page::default(), 0, Instant::now());
        let Some(storage) = job.dead_letter_storage().map_err(unreadable)? else { return Ok(page) };
        let mut last_seen = None;
        let listed = dead_letter::list(&*storage, Order::NewestFirst(self.after.as_deref()), |entry| {
            let is_full = page.letters.len() >= self.limit || bytes >= PAGE_BYTES_MAX;
            if last_seen.is_some() && (is_full || started.elapsed() >= PAGE_TIME_MAX) {
                page.next = last_seen.take();
                return false;
            }
            last_seen = Some(entry.id.clone());
            let letter = Letter::from(entry);
            if self.filter.admits(&letter) {
                bytes += letter.record.len() + letter.reason.len();
                page.letters.push(letter);
            }
            true
        });
        listed.map(|()| page).map_err(unreadable)
    }
}

#[derive(Deserialize)]
struct Paging {
    limit: Option<usize>,
    after: Option<String>,
    format: Option<Export>,
}

async fn list(
    State(served): State<Served>,
    Segments(job): Segments<String>,
    Parameters(filter): Parameters<Filter>,
    Parameters(Paging { limit, after, format }): Parameters<Paging>,
) -> Result<Response, Refusal> {
    let limit = limit.unwrap_or(if format.is_some() { PAGE_MAX } else { PAGE_DEFAULT });
    if !(1..=PAGE_MAX).contains(&limit) {
        return Err(Refusal::invalid(format!("limit must be from 1 to {PAGE_MAX}")));
    }
    let question = List { filter, after: after.filter(|id| !id.is_empty()), limit };
    let Some(format) = format else {
        return Ok(Json(served.blocking(move |served| served.workers(&job)?.ask_any(&question)).await?).into_response());
    };
    let file = served.blocking(move |served| export(served, &job, question, format)).await?;
    let (kind, disposition) = match format {
        Export::Csv => ("text/csv; charset=utf-8", "attachment; filename=\"dead-letters.csv\""),
        Export::Jsonl => ("application/jsonl", "attachment; filename=\"dead-letters.jsonl\""),
    };
    Ok(([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, disposition)], file).into_response())
}

/// All that match, oldest first, which is the order to feed them back in.
fn export(served: &Served, job: &str, mut question: List, format: Export) -> Result<String, Refusal> {
    let (workers, started, mut rows, mut bytes) = (served.workers(job)?, Instant::now(), Vec::new(), 0);
    loop {
        let page = workers.ask_any(&question)?;
        rows.extend(page.letters.iter().map(|letter| format.row(letter)).inspect(|row| bytes += row.len()));
        question.after = page.next;
        if question.after.is_none() {
            return Ok([format.start()].into_iter().chain(rows.into_iter().rev()).collect());
        }
        if bytes > EXPORT_BYTES_MAX || started.elapsed() > EXPORT_TIME_MAX {
            let refusal = Refusal::invalid("there are too many dead letters for one download");
            return Err(refusal.hint("narrow the filter, or export them with `downpour dead-letters`"));
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Feed {
    corrections: Vec<Corrected>,
    options: FeedOptions,
}

impl Question for Feed {
    const PATH: &str = "/api/worker/corrections";
    const SUMMARY: &str = "Take corrected dead letters";
    const TIME_MAX: Duration = DURABLE_TIME_MAX.saturating_mul(2);
    type Answer = FedBack;

    fn answer(self, job: &JobHandle, _: &Served) -> Result<FedBack, Refusal> {
        let corrections = self.corrections.iter().map(Corrected::resolve).collect::<Result<_, _>>();
        job.feed_back(corrections.map_err(Refusal::invalid)?, &self.options, DURABLE_TIME_MAX).map_err(|error| {
            match error {
                FeedError::Impossible(why) => Refusal::new(StatusCode::CONFLICT, why),
                FeedError::Storage(error) => unreadable(error),
                FeedError::NotYetDurable => Refusal::new(StatusCode::GATEWAY_TIMEOUT, error.to_string()),
            }
        })
    }
}

async fn feed(
    State(served): State<Served>,
    caller: Caller,
    Segments(job): Segments<String>,
    Parameters(options): Parameters<FeedOptions>,
    Text(body): Text,
) -> Result<Json<FedBack>, Refusal> {
    let fed = served.blocking(move |served| {
        served.backend.permit(&caller, &job)?;
        let corrections =
            read_corrections(&body).map_err(|why| Refusal::invalid(format!("cannot read the body: {why}")))?;
        served.workers(&job)?.ask(0, &Feed { corrections, options })
    });
    fed.await.map(Json)
}
