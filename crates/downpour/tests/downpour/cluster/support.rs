//! A cluster of real processes in a sandbox. Each daemon has a name, which is also its data folder.
//!
//! Dropping it kills the daemons and then their detached workers, so it must not live in a static.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::process::Command;
use std::time::{Duration, Instant};

use downpour_cluster::{ClusterInfo, JobInfo, JobState};
use serde_json::{Value, json};

use crate::support::{Ended, Process, Sandbox};

/// The name of the daemon of [`Cluster::server`].
pub const SERVER: &str = "server";
/// That of admin, at every nimbus.
pub const TOKEN: &str = "the-token-of-the-tests";
const PATIENCE: Duration = Duration::from_secs(120);

struct Daemon {
    line: String,
    process: Option<Process>,
    /// Where it serves HTTP, if it is running and does.
    url: Option<String>,
}

pub struct Cluster {
    /// Its folder `storage` is the shared storage.
    pub sandbox: Sandbox,
    store: String,
    daemons: BTreeMap<String, Daemon>,
}

impl Cluster {
    /// `downpour server`, with more options.
    pub fn server(options: &str) -> Self {
        let mut cluster = Self::on("");
        cluster.add(SERVER, "server", options);
        cluster
    }

    /// No daemons yet, and a store that the caller runs.
    pub fn on(store_url: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("token", TOKEN);
        Self { sandbox, store: store_url.into(), daemons: BTreeMap::new() }
    }

    /// Starts a `server`, a `nimbus` or a `supervisor`. `options` override those that it gets anyway.
    pub fn add(&mut self, name: &str, role: &str, options: &str) {
        // On a loopback address of its own, its ports stay free while it is down.
        let host = format!("127.{}.{}.{}", fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let defaults = [
            ("--data", name, true),
            ("--storage", "storage", true),
            ("--store", &self.store, role != "server"),
            ("--host", &host, role != "nimbus"),
            ("--listen", "127.0.0.1:0", role != "supervisor"),
            ("--token-file", "token", role != "supervisor"),
        ];
        let is_given = |option: &str| options.split_whitespace().any(|word| word == option);
        let defaults = defaults.iter().filter(|(option, _, applies)| *applies && !is_given(option));
        let defaults: String = defaults.map(|(option, value, _)| format!(" {option} {value}")).collect();
        self.daemons
            .insert(name.into(), Daemon { line: format!("{role}{defaults} {options}"), process: None, url: None });
        self.start(name);
    }

    /// Starts a daemon again. A nimbus gets a new port.
    pub fn start(&mut self, name: &str) {
        let daemon = self.daemons.get_mut(name).unwrap();
        assert!(daemon.process.is_none(), "{name} is running");
        let process = daemon.process.insert(self.sandbox.start(&daemon.line));
        if daemon.line.starts_with("supervisor") {
            process.says(" slots, and listens on ");
        } else {
            // In a JSON log, a quote ends the message.
            daemon.url = process.says("taking jobs at ").split('"').next().map(String::from);
        }
    }

    /// Waits for a daemon's line with `text`, and returns the rest of it.
    #[track_caller]
    pub fn says(&mut self, name: &str, text: &str) -> String {
        self.daemons.get_mut(name).unwrap().process.as_mut().unwrap().says(text)
    }

    /// Signals a daemon, and waits for its end.
    pub fn end(&mut self, name: &str, signal: i32) -> Ended {
        let daemon = self.daemons.get_mut(name).unwrap();
        daemon.url = None;
        daemon.process.take().unwrap().end_with(signal)
    }

    /// Kills a daemon. Its workers go on.
    pub fn crash(&mut self, name: &str) {
        self.end(name, libc::SIGKILL);
    }

    /// Kills a supervisor and its workers.
    pub fn lose_host(&mut self, name: &str) {
        self.crash(name);
        self.signal_workers(name, libc::SIGKILL);
    }

    pub fn process(&mut self, name: &str) -> &mut Process {
        self.daemons.get_mut(name).unwrap().process.as_mut().unwrap()
    }

    /// The processes in a supervisor's slots, whether or not it is running.
    pub fn workers(&self, name: &str) -> Vec<u32> {
        let pid = |slot: &std::path::PathBuf| {
            File::open(slot.join("alive")).ok()?.try_lock_shared().err()?;
            let process: Value = serde_json::from_slice(&fs::read(slot.join("process.json")).ok()?).ok()?;
            Some(process["pid"].as_u64()? as u32)
        };
        self.sandbox.files(&format!("{name}/slots")).iter().filter_map(pid).collect()
    }

    pub fn signal_workers(&self, name: &str, signal: i32) {
        self.workers(name).into_iter().for_each(|pid| signal_worker(pid, signal));
    }

    /// The name of the daemon that has this id in the cluster.
    pub fn name_of(&self, id: &str) -> String {
        let role = id.split('-').next().unwrap();
        let identity = |name: &str| fs::read_to_string(self.sandbox.path(&format!("{name}/{role}.json")));
        self.daemons.keys().find(|name| identity(name).is_ok_and(|json| json.contains(id))).unwrap().clone()
    }

    /// That of the first nimbus, by name, that is running.
    pub fn url(&self) -> &str {
        self.daemons.values().find_map(|daemon| daemon.url.as_deref()).expect("a running nimbus")
    }

    /// A client command that has the cluster's address and token. `line` is split at blanks.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        command.env("DOWNPOUR_SERVER", self.url()).env("DOWNPOUR_TOKEN", TOKEN);
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ended {
        self.sandbox.spawn(&mut self.command(line)).wait()
    }

    /// Asks as admin, over plain HTTP. An answer that is no JSON comes as a string.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Vec<u8>) -> (u16, Value) {
        let agent = downpour_cluster::tls::agent(None).unwrap().timeout_global(Some(PATIENCE)).build().new_agent();
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url()));
        let request = request.header("Authorization", format!("Bearer {TOKEN}"));
        let answer =
            if method == "GET" { agent.run(request.body(()).unwrap()) } else { agent.run(request.body(body).unwrap()) };
        let (mut answer, mut text) = (answer.unwrap(), String::new());
        answer.body_mut().as_reader().read_to_string(&mut text).unwrap();
        (answer.status().as_u16(), serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, Value) {
        self.request("GET", path, Vec::new())
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.request("POST", path, body.to_string().into())
    }

    /// A POST that must succeed.
    #[track_caller]
    pub fn change(&self, path: &str, body: &Value) -> Value {
        let (status, answer) = self.post(path, body);
        assert!((200..300).contains(&status), "{path}: {status} {answer}");
        answer
    }

    /// Submits a script, with more keys of a submission. `${root}` in it is the sandbox.
    #[track_caller]
    pub fn submit(&self, name: &str, script: &str, more: Value) -> JobInfo {
        serde_json::from_value(self.change("/api/scripts", &self.submission(name, script, more))).unwrap()
    }

    /// What [`Cluster::submit`] sends, with one thread and quick checkpoints unless `more` says otherwise.
    pub fn submission(&self, name: &str, script: &str, more: Value) -> Value {
        let text = script.replace("${root}/", &self.sandbox.path("").display().to_string());
        let mut submission = json!({"name": name, "text": text, "threads": 1, "checkpoint_interval_ms": 100});
        submission.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        submission
    }

    /// `None` if there is no such job, or the store does not answer.
    pub fn job(&self, name: &str) -> Option<JobInfo> {
        let (status, job) = self.get(&format!("/api/jobs/{name}"));
        (status == 200).then(|| serde_json::from_value(job).unwrap())
    }

    pub fn overview(&self) -> ClusterInfo {
        serde_json::from_value(self.get("/api/cluster").1).unwrap()
    }

    /// As `wait_for`, but gentler, as looking may take a request.
    #[track_caller]
    pub fn wait<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(found) = look() {
                return found;
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what}");
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    #[track_caller]
    pub fn until(&self, name: &str, what: &str, mut holds: impl FnMut(&JobInfo) -> bool) -> JobInfo {
        self.wait(&format!("{name}: {what}"), || self.job(name).filter(&mut holds))
    }

    /// Waits until a job runs on all of its workers.
    #[track_caller]
    pub fn running(&self, name: &str) -> JobInfo {
        self.until(name, "to run", |job| job.state == JobState::Running && job.workers.len() == job.workers_wanted)
    }

    fn print_logs(&self) {
        let tail = |text: &str| text[text.ceil_char_boundary(text.len().saturating_sub(6000))..].to_owned();
        for (name, daemon) in &self.daemons {
            daemon.process.iter().for_each(|process| println!("--- {name}\n{}", tail(&process.stderr())));
            let jobs = self.sandbox.files(&format!("{name}/logs"));
            for log in jobs.iter().flat_map(|job| self.sandbox.files(&job.to_string_lossy())) {
                println!("--- {}\n{}", log.display(), tail(&fs::read_to_string(&log).unwrap_or_default()));
            }
        }
    }
}

/// Signals a worker of a test's own cluster, and its children. It may just have ended.
pub fn signal_worker(pid: u32, signal: i32) {
    assert!(pid > 1);
    // SAFETY: `kill` touches no memory, and the group is that of a worker which this test had started.
    unsafe { libc::kill(-(pid as i32), signal) };
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
        self.daemons.values_mut().for_each(|daemon| daemon.process = None);
        self.daemons.keys().for_each(|name| self.signal_workers(name, libc::SIGKILL));
        // They must not write into the sandbox as it is deleted. One whose pid was not noted stops with its slot.
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.daemons.keys().any(|name| !self.workers(name).is_empty()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(3));
        }
    }
}
