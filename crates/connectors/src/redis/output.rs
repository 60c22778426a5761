//! RedisOutput.
//!
//! Commands wait in the checkpoint. Once that is durable, a Lua script runs them piece by piece, and records each
//! piece's position and rejected rows in the same atomic step. It skips a piece that is not past the recorded position,
//! so neither recovery, nor a retry, nor a stale process changes anything.

use std::collections::VecDeque;
use std::io::BufRead;
use std::sync::Arc;

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{DeadLetter, Error, Guarantee, Result, Sink};
use downpour_formats::{Properties, PropertyError};
use redis::{Cmd, FromRedisValue};
use serde::{Deserialize, Serialize};

use super::client::{Address, Client};
use super::commands;
use super::layout::Layout;
use crate::outage::{Failure, Patience};
use crate::spool::{self, Spool};
use crate::{Output, OutputSpec, Records, records, stored};

/// When writing at once, this much is sent even if more output is waiting.
const UNSENT_BYTES_MAX: usize = 1 << 20;
/// The number of a batch's last piece, so that the next batch can name it before the pieces are cut.
const LAST_PIECE: usize = 999_999_999;

/// Orders all that a worker ever sends. Checkpoints and generations take their numbers from one sequence.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Position {
    /// The checkpoint, or for output that is written at once, the generation.
    number: u64,
    /// Counts the calls that write at once.
    batch: u64,
}

impl Position {
    fn of_piece(self, piece: usize) -> String {
        format!("{:020}{:020}{piece:010}", self.number, self.batch)
    }
}

/// Where one worker of a run records its progress.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    key: String,
    worker: usize,
}

impl Progress {
    fn rejections_key(&self) -> String {
        format!("{}:rejected:{}", self.key, self.worker)
    }

    fn script(&self, source: &str, position: &str) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(source).arg(2).arg(&self.key).arg(self.rejections_key()).arg(self.worker).arg(position);
        command
    }
}

/// What the script must know about a run of pieces.
#[derive(Serialize, Deserialize)]
struct Label {
    progress: Progress,
    /// The position of the piece before the first. If Redis is behind that, it has lost writes.
    follows: String,
    /// No commit before this can be repeated, so its rejected rows can be forgotten.
    oldest_needed: Position,
}

/// One checkpoint's commands, as the checkpoint holds them.
#[derive(Serialize, Deserialize)]
struct Parcel {
    label: Label,
    records: Bytes,
}

struct RedisOutput {
    client: Client,
    patience: Patience,
    stream: String,
    progress_prefix: String,
    guarantee: Guarantee,
    stops_at_loss: bool,
    replaces_rows: bool,
    is_checkpointed: bool,
    progress: Progress,
    /// The position of the last piece that was written or prepared.
    latest: String,
    /// That of the last batch that was written at once.
    at_once: Position,
    unsent: Vec<u8>,
    unprepared: Spool,
    unpublished: VecDeque<u64>,
    rejected: Vec<DeadLetter>,
}

pub(crate) fn output(spec: &OutputSpec, properties: &mut Properties) -> Result<Output, PropertyError> {
    let client = Client::new(Address::new(properties)?);
    let layout = Arc::new(Layout::new(spec, properties)?);
    let guarantees = [("exactlyOnce", Guarantee::ExactlyOnce), ("atLeastOnce", Guarantee::AtLeastOnce)];
    let sink = RedisOutput {
        client,
        patience: Patience::new(properties)?,
        stream: spec.stream.into(),
        progress_prefix: properties.text("progressPrefix").unwrap_or_else(|| "downpour:".into()),
        guarantee: properties.choice("guarantee", &guarantees)?.unwrap_or(Guarantee::ExactlyOnce),
        stops_at_loss: properties.choice("onLostWrites", &[("fail", true), ("continue", false)])?.unwrap_or(true),
        replaces_rows: layout.replaces_rows(),
        is_checkpointed: false,
        progress: Progress::default(),
        latest: String::new(),
        at_once: Position::default(),
        unsent: Vec::new(),
        unprepared: Spool::default(),
        unpublished: VecDeque::new(),
        rejected: Vec::new(),
    };
    Ok(Output { sink: Box::new(sink), uses_serde: layout.uses_serde(), encoder: Arc::new(move || layout.encoder()) })
}

impl RedisOutput {
    fn persist<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T, Failure>) -> Result<T> {
        self.patience.clone().persist(&format!("write to {}", self.client.name()), || attempt(self))
    }

    fn call<T: FromRedisValue>(&mut self, command: &Cmd, meanwhile: impl FnOnce()) -> Result<T, Failure> {
        T::from_redis_value(self.client.call_while(command, meanwhile)?)
            .map_err(|error| Error::new(format!("{} gives a strange answer: {error}", self.client.name())).into())
    }

    fn publish<R: BufRead>(&mut self, label: &Label, position: Position, open_records: impl Fn() -> R) -> Result<()> {
        // Each attempt begins with the first piece, which a server that has restarted may have lost.
        let mut rejected = self.persist(|sink| {
            let (mut records, mut piece, mut next) = (open_records(), Vec::new(), Vec::new());
            let (mut follows, mut rejected) = (label.follows.clone(), Vec::new());
            let mut cut = commands::next_piece(&mut records, &mut next);
            for index in 0.. {
                let is_last = std::mem::replace(&mut cut, Ok(true)).map_err(stored::damaged)?;
                std::mem::swap(&mut piece, &mut next);
                let position = position.of_piece(if is_last { LAST_PIECE } else { index });
                let cut_next = || cut = commands::next_piece(&mut records, &mut next);
                let rejections = sink.publish_piece(label, (&position, &follows), &piece, cut_next)?;
                rejected.extend(sink.dead_letters(&piece, &rejections));
                if is_last {
                    break;
                }
                follows = position;
            }
            Ok(rejected)
        })?;
        self.rejected.append(&mut rejected);
        Ok(())
    }

    fn publish_piece(
        &mut self,
        label: &Label,
        (position, follows): (&str, &str),
        piece: &[u8],
        meanwhile: impl FnOnce(),
    ) -> Result<Vec<String>, Failure> {
        let command = |follows: &str| {
            let mut command = label.progress.script(include_str!("publish.lua"), position);
            command.arg(follows).arg(label.oldest_needed.of_piece(0)).arg(piece);
            command
        };
        if let Some(rejections) = self.call(&command(follows), meanwhile)? {
            return Ok(rejections);
        }
        let loss = format!(
            "{} has lost output that it had accepted, by a restart, a failover, eviction or a flush",
            self.client.name()
        );
        if self.stops_at_loss {
            let hint = "write it all again with --fresh, or set onLostWrites = \"continue\" to go on without it";
            return Err(Error::new(loss).hint(hint).into());
        }
        (self.patience.notify)(&format!("warning: {loss}"));
        self.call(&command(""), || {})
    }

    /// A rejection is the piece's position, the command's place in it and the server's message.
    fn dead_letters(&self, piece: &[u8], rejections: &[String]) -> Vec<DeadLetter> {
        let commands = if rejections.is_empty() { Vec::new() } else { commands::describe(piece) };
        let letter = |rejection: &String| {
            let (place, reason) = rejection.split_once(' ')?.1.split_once(' ')?;
            let index = commands.binary_search_by_key(&place.parse().ok()?, |(place, _)| *place).ok()?;
            Some(records::refused(&self.stream, commands[index].1.clone(), format!("Redis rejects it: {reason}")))
        };
        rejections.iter().filter_map(letter).collect()
    }
}

impl Sink<Records> for RedisOutput {
    fn guarantee(&self) -> Guarantee {
        self.guarantee
    }

    fn replaces_rows(&self) -> bool {
        self.replaces_rows
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.patience.notify = Arc::clone(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.is_checkpointed = run.checkpointed;
        let key = format!("{}{}:{}", self.progress_prefix, run.id, self.stream);
        self.progress = Progress { key, worker: run.worker.index };
        self.client.check()
    }

    fn start(&mut self, _: &Run, generation: u64) -> Result<()> {
        self.at_once = Position { number: generation, batch: 0 };
        let position = self.at_once.of_piece(0);
        let command = self.progress.script(include_str!("start.lua"), &position);
        let (latest, last_start): (String, String) = self.persist(|sink| sink.call(&command, || {}))?;
        if latest > position || last_start > position {
            return Err(stored::overtaken(self.client.name()));
        }
        self.latest = latest;
        Ok(())
    }

    fn write(&mut self, records: Records) -> Result<()> {
        // Without checkpoints there is no recovery, and the whole output would wait in memory for the job's end.
        if self.is_checkpointed && self.guarantee == Guarantee::ExactlyOnce {
            self.unprepared.push(&records.bytes);
            return Ok(());
        }
        self.unsent.extend_from_slice(&records.bytes);
        if self.unsent.len() >= UNSENT_BYTES_MAX { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            self.at_once.batch += 1;
            let label =
                Label { progress: self.progress.clone(), follows: self.latest.clone(), oldest_needed: self.at_once };
            let records = std::mem::take(&mut self.unsent);
            self.publish(&label, self.at_once, || &records[..])?;
            self.latest = self.at_once.of_piece(LAST_PIECE);
        }
        Ok(())
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        self.flush()?;
        if !self.is_checkpointed {
            // The run is over. Other workers may still need their fields, and the last to go takes the hash along.
            let Progress { key, worker } = &self.progress;
            let fields = (worker, format!("{worker}:resume"), "start");
            let commands = [
                redis::cmd("HDEL").arg(key).arg(fields).clone(),
                redis::cmd("DEL").arg(self.progress.rejections_key()).clone(),
            ];
            self.persist(|sink| sink.client.pipeline(&commands))?;
        }
        let Some(records) = self.unprepared.take() else { return Ok(None) };
        self.unpublished.push_back(checkpoint);
        let last = Position { number: checkpoint, batch: 0 }.of_piece(LAST_PIECE);
        let label = Label {
            progress: self.progress.clone(),
            follows: std::mem::replace(&mut self.latest, last),
            oldest_needed: Position { number: self.unpublished[0], batch: 0 },
        };
        Ok(Some(stored::encode(&Parcel { label, records })))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let Parcel { label, records } = stored::decode(&prepared.data, "prepared output")?;
        self.publish(&label, Position { number: prepared.checkpoint, batch: 0 }, || spool::reader(&records))?;
        self.unpublished.retain(|&checkpoint| checkpoint > prepared.checkpoint);
        Ok(())
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        std::mem::take(&mut self.rejected)
    }
}
