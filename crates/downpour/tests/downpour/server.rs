//! A real server on loopback, run by `scripts/servers`. It ends with the tests, however they end.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::cases::repository;

/// What can be taken down and brought back, at the same address and with the same data.
pub trait Restart {
    /// Ends it abruptly.
    fn stop(&self);

    /// Returns once it answers.
    fn start(&self);

    fn restart_around(&self, meanwhile: &mut dyn FnMut()) {
        self.stop();
        meanwhile();
        self.start();
    }
}

/// Where `scripts/servers` installs something.
pub fn home(name: &str) -> PathBuf {
    let printed = Command::new(repository("scripts/servers")).args(["home", name]).output().unwrap();
    assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    String::from_utf8(printed.stdout).unwrap().trim_end().into()
}

pub struct Server {
    /// The words of the line that its script prints.
    pub addresses: Vec<String>,
    /// Holds its data and its `log`.
    pub folder: PathBuf,
    name: String,
    script: Mutex<Option<Child>>,
    /// Removes the folder once its input closes, so even for a server in a static, which is never dropped.
    janitor: Child,
}

impl Server {
    /// Starts the server of `scripts/servers.d/NAME.sh`, with no data.
    pub fn new(name: &str) -> Self {
        let mut server = Self::prepare(name);
        server.addresses = server.run();
        server
    }

    /// Starts so many as one cluster.
    pub fn cluster(name: &str, count: usize) -> Vec<Self> {
        let mut servers: Vec<_> = (0..count).map(|_| Self::prepare(name)).collect();
        let members: String = servers.iter().map(|server| format!("{}\n", server.folder.display())).collect();
        std::thread::scope(|threads| {
            for server in &mut servers {
                fs::write(server.folder.join("members"), &members).unwrap();
                threads.spawn(|| server.addresses = server.run());
            }
        });
        servers
    }

    fn prepare(name: &str) -> Self {
        let folder = TempDir::with_prefix(format!("{name}-")).unwrap().keep();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", r#"read _; flock --wait 60 "$0" rm -rf "$0""#]).arg(&folder).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self { addresses: Vec::new(), folder, name: name.into(), script: Mutex::new(None), janitor }
    }

    /// Where it is installed, with its clients.
    pub fn home(&self) -> PathBuf {
        home(&self.name)
    }

    fn run(&self) -> Vec<String> {
        let mut running = self.script.lock();
        assert!(running.is_none(), "{} is already running", self.name);
        let (mut script, errors) = (Command::new(repository("scripts/servers")), self.folder.join("script.log"));
        script.args(["run", &self.name]).arg(&self.folder).process_group(0);
        script.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(&errors).unwrap());
        let mut line = String::new();
        BufReader::new(running.insert(script.spawn().unwrap()).stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "cannot start {}:\n{}", self.name, fs::read_to_string(errors).unwrap());
        line.split_whitespace().map(str::to_owned).collect()
    }
}

impl Restart for Server {
    fn stop(&self) {
        // Waiting closes its input first.
        self.script.lock().take().map(|mut script| script.wait());
    }

    fn start(&self) {
        assert_eq!(self.run(), self.addresses);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
        let _ = self.janitor.wait();
    }
}

/// For a server inside a test. The port is below those that the system and the script hand out, so it stays free
/// during a restart.
pub fn listen_for_restarts() -> (u16, TcpListener) {
    let ports = std::iter::repeat_with(|| fastrand::u16(12_000..20_000));
    ports.take(1000).find_map(|port| Some((port, TcpListener::bind(("127.0.0.1", port)).ok()?))).expect("a free port")
}
