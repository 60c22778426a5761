//! Children written in a line or two, and a record of what they did.

use std::sync::Arc;
use std::time::{Duration, Instant};

use downpour_multilang::{Bolt, Emit, Error, Level, Listener, Origin, Program, Receivers, Setup};
use parking_lot::Mutex;
use serde_json::Value;

/// `each` calls a function with each tuple or command. It answers heartbeats by itself.
const PRELUDE: &str = r#"
import json, os, sys, time
queued, beats = [], []
def raw(text):
    sys.stdout.write(text); sys.stdout.flush()
def send(command, **rest):
    raw(json.dumps(dict(command=command, **rest)) + "\nend\n")
def read():
    lines = []
    while (line := sys.stdin.readline()) != "end\n":
        if not line: sys.exit(2)
        lines.append(line)
    return json.loads("".join(lines))
def task_ids():
    while not isinstance(message := read(), list): queued.append(message)
    return message
def emit(*values, **rest):
    send("emit", tuple=values, need_task_ids=False, **rest)
def greet():
    raw('{"pid": %d}\nend\n' % os.getpid())
def each(handle):
    greet()
    while True:
        message = queued.pop(0) if queued else read()
        if message.get("stream") == "__heartbeat":
            beats.append(message); send("sync")
        else: handle(message)
hello = read()
"#;

pub const SPOUT: Origin = Origin { component: "spout", stream: "default", task: 3 };

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<(Level, String)>>>);

impl Log {
    pub fn all(&self) -> Vec<(Level, String)> {
        self.0.lock().clone()
    }

    pub fn count(&self, text: &str) -> usize {
        self.all().iter().filter(|(_, line)| line.contains(text)).count()
    }
}

pub fn setup(code: &str, conf: Value) -> (Setup, Log) {
    let arguments = ["python3", "-S", "-X", "utf8", "-c", &format!("{PRELUDE}{code}")].map(str::to_owned).into();
    let log = Log::default();
    let lines = log.clone();
    let setup = Setup {
        program: Program { arguments, ..Program::default() },
        conf: conf.as_object().cloned().unwrap_or_default(),
        context: Default::default(),
        log: Arc::new(move |level, text| lines.0.lock().push((level, text.to_owned()))),
        wake: Arc::new(|| {}),
    };
    (setup, log)
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_so() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// What a bolt did, in words.
#[derive(Default)]
pub struct Events(pub Vec<String>);

impl Listener<String> for Events {
    fn emit(&mut self, emit: &Emit, anchors: &[&String]) -> Receivers {
        if emit.stream() == "undeclared" {
            return Err("there is no such stream".into());
        }
        let task = emit.task.map(|task| format!(" to {task}")).unwrap_or_default();
        let anchors: String = anchors.iter().map(|anchor| format!(" @{anchor}")).collect();
        self.0.push(format!("{} {}{task}{anchors}", emit.stream(), emit.values));
        Ok(vec![7, self.0.len() as i64])
    }

    fn ack(&mut self, tuple: String) {
        self.0.push(format!("ack {tuple}"));
    }

    fn fail(&mut self, tuple: String, cause: Option<&str>) {
        self.0.push(format!("fail {tuple}: {}", cause.unwrap_or("no cause")));
    }
}

pub struct Running {
    pub bolt: Bolt<String>,
    pub events: Events,
    pub log: Log,
}

impl Running {
    pub fn start((setup, log): (Setup, Log)) -> Result<Self, Error> {
        let mut events = Events::default();
        Ok(Self { bolt: Bolt::start(setup, &mut events)?, events, log })
    }

    pub fn of(code: &str) -> Self {
        Self::start(setup(code, Value::Null)).unwrap()
    }

    pub fn push(&mut self, word: &str, origin: Origin) {
        self.bolt.push(word.to_owned(), origin, |out| serde_json::to_writer(out, &[word]).unwrap());
    }

    pub fn poll(&mut self) {
        self.bolt.poll(&mut self.events, Duration::from_millis(5)).unwrap();
    }

    /// Sends each word as a tuple, and returns what came of them.
    pub fn run(&mut self, words: &[impl AsRef<str>]) -> Vec<String> {
        for word in words {
            while !self.bolt.has_room() {
                self.poll();
            }
            self.push(word.as_ref(), SPOUT);
        }
        self.bolt.drain(&mut self.events).unwrap();
        std::mem::take(&mut self.events.0)
    }
}

pub fn json_of(event: &str) -> Value {
    serde_json::from_str(event.strip_prefix("default ").unwrap()).unwrap()
}
