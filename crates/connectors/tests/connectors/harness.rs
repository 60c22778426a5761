//! Builds a job that copies one input to one output, and watches it.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use downpour_connectors::{Console, Input, Records, source};
use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::{Durability, Outcome};
use downpour_engine::source::{Decode, EventTime, Stamp, Summary};
use downpour_engine::{Context, Error, Graph, Job, Options, Result, Sink, Source};
use downpour_formats::{Chunk, Column, Decoded, Decoder, Encoder, Format, Properties, Type, Zone, serde};
use parking_lot::{Mutex, RwLock};

pub const PATIENCE: Duration = Duration::from_secs(30);
/// A checkpoint interval that leaves only the checkpoint of a clean stop.
pub const NEVER: Duration = Duration::from_secs(3600);

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

pub fn properties(owner: &str, pairs: Pairs) -> Properties {
    Properties::new(owner, pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect(), Vec::new())
}

/// A SerDe for the columns `id LONG, text STRING`.
pub fn format(name: &str, pairs: Pairs) -> Arc<dyn Format> {
    let columns = [Column::new("id", Type::Long), Column::new("text", Type::String)];
    serde(name, &columns, properties(name, pairs), &Zone::default()).unwrap()
}

pub fn csv() -> Arc<dyn Format> {
    format("CSVSerDe", &[])
}

pub fn input(name: &str, pairs: Pairs, format: &Arc<dyn Format>) -> Box<dyn Source<Chunk>> {
    match source(name, properties(name, pairs), format, &[]).unwrap() {
        Input::Bytes(source) => source,
        Input::Rows(_) => panic!("{name} yields rows"),
    }
}

pub fn output(name: &str, pairs: Pairs, format: &Arc<dyn Format>) -> Box<dyn Sink<Records>> {
    sink(name, "out", properties(name, pairs), format, &Console::to(io::sink())).unwrap()
}

pub fn records(rows: &[&str]) -> Records {
    let ends = (1..=rows.len()).map(|count| rows[..count].concat().len() as u32).collect();
    Records { bytes: rows.concat().into(), ends }
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The lines `id,row id`.
pub fn rows(ids: std::ops::Range<usize>) -> String {
    ids.map(|id| format!("{id},row {id}\n")).collect()
}

pub fn sorted(lines: &str) -> String {
    let mut lines: Vec<_> = lines.split_inclusive('\n').collect();
    lines.sort_by_key(|line| line.split(',').next().unwrap().parse::<i64>().unwrap());
    lines.concat()
}

pub fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(bytes.as_ref()).unwrap();
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

pub fn zstd(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// The visible files of a folder, one after another.
pub fn published(folder: &Path) -> String {
    let visible = names(folder).into_iter().filter(|name| !name.starts_with('.'));
    visible.map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "still waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A buffer that a job writes and a test reads.
#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Vec<u8>>>);

impl Shared {
    pub fn text(&self) -> String {
        String::from_utf8(self.0.lock().clone()).unwrap()
    }

    fn add_line(&self, line: &str) {
        writeln!(self.0.lock(), "{line}").unwrap();
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a job has shown so far.
#[derive(Clone, Default)]
pub struct Seen {
    pub printed: Shared,
    pub notices: Shared,
    /// `line: reason`, for each bad record.
    pub bad: Shared,
    pub chunk_sizes: Arc<Mutex<Vec<usize>>>,
    /// Decoding waits while a test holds this for writing.
    pub gate: Arc<RwLock<()>>,
}

pub struct Setup {
    pub source: Box<dyn Source<Chunk>>,
    pub read_as: Arc<dyn Format>,
    pub write_as: Arc<dyn Format>,
    /// Without one, rows are printed to [`Seen::printed`].
    pub sink: Option<Box<dyn Sink<Records>>>,
    /// Makes `id` the event time.
    pub idle_timeout: Option<Duration>,
    pub options: Options,
    pub seen: Seen,
}

impl Setup {
    pub fn new(name: &str, pairs: Pairs) -> Self {
        Self::reading(name, pairs, csv())
    }

    pub fn reading(name: &str, pairs: Pairs, read_as: Arc<dyn Format>) -> Self {
        let (source, options) = (input(name, pairs, &read_as), Options { threads: 1, ..Options::default() });
        Self { source, read_as, write_as: csv(), sink: None, idle_timeout: None, options, seen: Seen::default() }
    }

    pub fn file(path: &Path) -> Self {
        Self::new("FileInput", &[("path", text(path))])
    }

    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads;
        self
    }

    pub fn checkpoints(mut self, folder: &Path, interval: Duration) -> Self {
        self.options.durability = checkpoints(folder, interval);
        self
    }

    pub fn writing(self, name: &str, pairs: Pairs, write_as: Arc<dyn Format>) -> Self {
        Self { sink: Some(output(name, pairs, &write_as)), write_as, ..self }
    }

    pub fn publishing(self, folder: &Path) -> Self {
        self.writing("FileOutput", &[("path", text(folder))], csv())
    }

    pub fn try_start(self) -> Result<Running> {
        let Self { source, read_as, write_as, sink: chosen, idle_timeout, options, seen } = self;
        let (console, name) = (Console::to(seen.printed.clone()), "ConsoleOutput");
        let chosen = chosen.unwrap_or_else(|| sink(name, "out", properties(name, &[]), &write_as, &console).unwrap());
        let event_time = idle_timeout.map(|idle_timeout| EventTime { delay_ms: 0, idle_timeout, future_ms_max: 0 });
        let (mut graph, shown, notices) = (Graph::new("copy"), seen.clone(), seen.notices.clone());
        let copier =
            move || Copier { decoder: read_as.decoder(&[0, 1]), encoder: write_as.encoder(), seen: shown.clone() };
        let rows = graph.source("in", source, event_time, copier);
        graph.sink("out", rows, chosen);
        let job = Job::start(graph, Options { notify: Arc::new(move |notice| notices.add_line(notice)), ..options })?;
        Ok(Running { job, seen })
    }

    #[track_caller]
    pub fn start(self) -> Running {
        self.try_start().unwrap()
    }

    /// Runs to the end of the input.
    #[track_caller]
    pub fn run(self) -> Seen {
        let Running { job, seen } = self.start();
        assert!(job.wait().unwrap().finished);
        seen
    }

    /// The error that keeps the job from starting.
    #[track_caller]
    pub fn refusal(self) -> Error {
        self.try_start().err().expect("the job started")
    }

    /// The error that ends the job once it has started.
    #[track_caller]
    pub fn failure(self) -> Error {
        self.start().job.wait().unwrap_err()
    }
}

pub fn checkpoints(folder: &Path, interval: Duration) -> Durability {
    Durability::Checkpoints { storage: Arc::new(ObjectStorage::shared_folder(folder).unwrap()), interval, fresh: false }
}

pub struct Running {
    pub job: Job,
    pub seen: Seen,
}

impl Running {
    /// Waits for as many bytes as `expected` has, which must then be those.
    #[track_caller]
    pub fn expect(&self, expected: &str) {
        let started = Instant::now();
        eventually("rows", || self.seen.printed.text().len() >= expected.len() || started.elapsed() > PATIENCE / 2);
        assert_eq!(self.seen.printed.text(), expected);
    }

    /// Waits for a notice, and returns what follows `words` in it.
    #[track_caller]
    pub fn notice(&self, words: &str) -> String {
        eventually(words, || self.seen.notices.text().contains(words));
        self.seen.notices.text().split_once(words).unwrap().1.lines().next().unwrap().to_owned()
    }

    #[track_caller]
    pub fn await_event_time(&self, time: i64) {
        eventually("the clock", || self.job.handle().status().event_time >= Some(time));
        assert_eq!(self.job.handle().status().event_time, Some(time));
    }

    /// Stops cleanly, and returns all that was printed.
    #[track_caller]
    pub fn stop(self) -> String {
        self.job.handle().stop();
        assert!(matches!(self.job.wait().unwrap(), Outcome { finished: false, .. }));
        self.seen.printed.text()
    }

    pub fn crash(self) {
        self.job.handle().abort();
        self.job.wait().unwrap_err();
    }
}

struct Copier {
    decoder: Box<dyn Decoder>,
    encoder: Box<dyn Encoder>,
    seen: Seen,
}

impl Decode<Chunk> for Copier {
    type Decoded = Decoded;
    type Output = Records;

    fn decode(&mut self, chunk: Chunk, _: i64) -> (Decoded, Summary) {
        self.seen.chunk_sizes.lock().push(chunk.len());
        drop(self.seen.gate.read());
        let decoded = self.decoder.decode(&chunk);
        let time_max = decoded.columns[0].as_primitive::<Int64Type>().iter().flatten().max();
        let (lines, rows, bad) = (decoded.lines, decoded.rows as u64, decoded.bad.len() as u64);
        (decoded, Summary { lines, rows, bad, time_max, ..Summary::default() })
    }

    fn finish(&mut self, decoded: Decoded, stamp: &Stamp, context: &mut Context<'_, Records>) {
        for bad in &decoded.bad {
            self.seen.bad.add_line(&format!("{}: {}", stamp.first_line + bad.line + 1, bad.reason));
        }
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        assert_eq!(self.encoder.encode(&decoded.columns, decoded.rows, &mut bytes, &mut ends), []);
        context.send(Records { bytes: bytes.into(), ends });
    }
}

/// A sink that takes rows as `format` writes them.
pub fn sink(
    name: &str,
    stream: &str,
    properties: Properties,
    format: &Arc<dyn Format>,
    console: &Console,
) -> Result<Box<dyn Sink<Records>>, downpour_formats::PropertyError> {
    let spec = downpour_connectors::OutputSpec { stream, columns: &[], format, zone: &Default::default(), console };
    Ok(downpour_connectors::output(name, &spec, properties)?.sink)
}
