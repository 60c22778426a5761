//! Runs the binary in a folder of its own. Tests wait for what they need to see, never for a set time.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use downpour::engine::checkpoint::{Manifest, ObjectStorage};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_downpour");
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(3));
    }
}

/// The seed for a test's random choices, printed so that a failure can be repeated.
pub fn seed() -> u64 {
    let seed = std::env::var("DOWNPOUR_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("DOWNPOUR_TEST_SEED={seed}");
    seed
}

pub fn signal(child: &Child, number: i32) {
    // SAFETY: `kill` touches no memory, and the id is that of our own child.
    assert_eq!(unsafe { libc::kill(child.id() as i32, number) }, 0);
}

/// A working directory, which also holds the list of running jobs, so that a test finds only its own.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let mut file = OpenOptions::new().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(contents.as_ref()).unwrap();
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path()).stdin(Stdio::null()).env_remove("DOWNPOUR_SERVER");
        command.env_remove("DOWNPOUR_TOKEN");
        command.env("XDG_STATE_HOME", self.path(".state")).env("TMPDIR", self.0.path());
        command
    }

    /// `line` is split at blanks.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(line.split_whitespace());
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        self.spawn_with_output(command, None)
    }

    /// Standard output goes to `output`, if there is one, and not to [`Process::stdout`].
    pub fn spawn_with_output(&self, command: &mut Command, output: Option<Stdio>) -> Process {
        let logs = TempDir::new().unwrap();
        let log = |name| File::create(logs.path().join(name)).unwrap();
        Process { child: command.stdout(output.unwrap_or(log("out").into())).stderr(log("err")).spawn().unwrap(), logs }
    }

    pub fn start(&self, line: &str) -> Process {
        self.spawn(&mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ended {
        self.start(line).wait()
    }

    /// Runs a line of the shell, in which `downpour` is the binary.
    #[track_caller]
    pub fn shell(&self, line: &str) -> Ended {
        let line = format!("downpour() {{ \"$0\" \"$@\"; }}; {line}");
        self.spawn(self.program("sh").args(["-c", &line, BINARY])).wait()
    }

    /// The newest manifest in a checkpoint folder.
    pub fn manifest(&self, folder: &str) -> Option<Manifest> {
        Manifest::latest(&ObjectStorage::shared_folder(&self.path(folder)).unwrap()).unwrap()
    }

    /// The files of a folder that are not hidden, sorted.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path(folder)).into_iter().flatten().map(Result::unwrap);
        let visible = files.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
        let mut paths: Vec<PathBuf> = visible.map(|file| file.path()).collect();
        paths.sort();
        paths
    }
}

/// A process, killed when dropped.
pub struct Process {
    pub child: Child,
    logs: TempDir,
}

impl Process {
    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into_owned()
    }

    pub fn stdout(&self) -> String {
        self.log("out")
    }

    pub fn stderr(&self) -> String {
        self.log("err")
    }

    /// Waits for something that the process must bring about before it ends.
    #[track_caller]
    pub fn until<T>(&mut self, what: &str, mut look: impl FnMut(&Self) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        wait_for(what, || {
            let status = self.child.try_wait().unwrap();
            let found = look(self);
            assert!(found.is_some() || status.is_none(), "ended with {status:?} before {what}:\n{}", self.stderr());
            assert!(found.is_some() || Instant::now() < deadline, "gave up waiting for {what}:\n{}", self.stderr());
            found
        })
    }

    /// Waits for a whole line with `text` on standard error, and returns the rest of that line.
    #[track_caller]
    pub fn says(&mut self, text: &str) -> String {
        self.until(text, |process| Some(process.stderr().split_once(text)?.1.split_once('\n')?.0.to_owned()))
    }

    #[track_caller]
    pub fn url(&mut self) -> String {
        self.says("answering queries at ")
    }

    #[track_caller]
    pub fn end_with(self, number: i32) -> Ended {
        signal(&self.child, number);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        let status = wait_for("the process to end", || self.child.try_wait().unwrap());
        Ended { status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "{}:\n{}", self.status, self.stderr);
        self
    }

    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    /// Demands this exit status, exactly one error, and all of `texts`.
    #[track_caller]
    pub fn failed(mut self, status: i32, texts: &[&str]) -> Self {
        assert_eq!(self.status.code(), Some(status), "{}", self.stderr);
        assert_eq!(self.stderr.lines().filter(|line| line.starts_with("error: ")).count(), 1, "{}", self.stderr);
        for text in texts {
            self = self.said(text);
        }
        self
    }

    /// The counts on the last line.
    #[track_caller]
    pub fn ledger(&self) -> &str {
        self.stderr.lines().last().and_then(|line| line.split_once(": ")).expect("a ledger").1
    }
}
