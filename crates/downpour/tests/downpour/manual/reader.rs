//! Follows one page as a reader would, in a folder that has `examples` and `orders.txt`.

use std::collections::VecDeque;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::page::{Block, blocks};
use super::{is_unrun, matches};
use crate::cases::repository;
use crate::multilang::with_python;
use crate::support::{BINARY, Process, Sandbox, wait_for};

/// Only a command that is wrong takes this long to print what the page shows.
const PATIENCE: Duration = Duration::from_secs(90);

/// What a job or a nimbus says once it listens, with its port for HTTP.
static READY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:answering queries|taking jobs) at \S+:(\d+)\n").unwrap());

/// What differs from one run or one machine to the next.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let (times, sizes) = (r#"after [\d.]+ s( at [^:]+)?|silent for \d+ \w+|"timestamp":"[^"]+""#, r"of \d+ threads?");
    Regex::new(&format!(r#"{times}|{sizes}|epoch"?[: ]\d+|-[0-9a-f]{{8}}\."#)).unwrap()
});

/// Stand for the HTTP address of the newest job or daemon.
const OWN_ADDRESSES: [&str; 2] = ["localhost:8080", "nimbus.example:8080"];
/// Addresses that are not a test's own.
const OTHER_ADDRESSES: &str = r"localhost:\d{4}\b|\.example\b|example\.com|0\.0\.0\.0|(s3|etcd|zk|hdfs)://(shop|etcd|zk|namenode)|--(drpc|thrift) [1-9]";

pub struct Reader {
    /// What runs in other terminals. It ends before its folder goes.
    background: Vec<Background>,
    pub sandbox: Sandbox,
    blocks: VecDeque<Block>,
    replacements: Vec<(String, String)>,
    /// The commands that have changed the shell.
    prelude: String,
    /// The files, or their top folders, that no command has named yet.
    unused: Vec<String>,
}

impl Reader {
    pub fn of(page: &str) -> Self {
        let sandbox = Sandbox::new();
        std::os::unix::fs::symlink(repository("examples"), sandbox.path("examples")).unwrap();
        sandbox.write("orders.txt", crate::shop::orders(1, 50));
        sandbox.write(".curlrc", "silent\nshow-error\nfail-with-body\nnoproxy = \"*\"\n");
        let blocks = blocks(page).into_iter().filter(|block| block.source().is_none() && !is_unrun(block)).collect();
        let (background, replacements, prelude, unused) = Default::default();
        Self { background, sandbox, blocks, replacements, prelude, unused }
    }

    /// In the commands and files from here on.
    pub fn replace(&mut self, shown: &str, real: impl ToString) -> &mut Self {
        self.replacements.push((shown.into(), real.to_string()));
        self
    }

    /// The next block, for the caller to check.
    pub fn take(&mut self) -> Option<Block> {
        self.blocks.pop_front()
    }

    /// Does what the next block says.
    pub fn step(&mut self) -> &mut Self {
        let block = self.take().expect("another block");
        println!("{}", block.place);
        match block.file() {
            Some(name) => {
                self.sandbox.write(name, self.made_real(&block.text));
                self.unused.push(name.split('/').next().unwrap().into());
            }
            None => block.commands().iter().for_each(|(command, shown)| self.obey(command, shown.as_deref())),
        }
        self
    }

    /// Does what all the blocks that are left say.
    pub fn follow(&mut self) -> &mut Self {
        while !self.blocks.is_empty() {
            self.step();
        }
        self
    }

    /// Runs a command that the page takes for granted.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> &mut Self {
        self.obey(command, None);
        self
    }

    /// Runs a command, again if need be, until it prints `text` among other things.
    #[track_caller]
    pub fn until(&mut self, command: &str, text: &str) -> &mut Self {
        self.repeat(command, text, |printed| printed.contains(text));
        self
    }

    /// Waits for the newest command in the background to print `text`, and returns the rest of that line.
    #[track_caller]
    pub fn said(&mut self, text: &str) -> String {
        let Background(process) = self.background.last_mut().expect("a job");
        process.until(text, |process| Some(process.stdout().split_once(text)?.1.split_once('\n')?.0.to_owned()))
    }

    /// Presses Ctrl-C in the other terminals, and opens a new shell.
    pub fn stop(&mut self) -> &mut Self {
        while self.background.pop().is_some() {}
        self.prelude.clear();
        self
    }

    #[track_caller]
    fn obey(&mut self, command: &str, shown: Option<&str>) {
        match shown {
            _ if matches("^(export|cd) ", command) => self.prelude += &format!("{}\n", self.made_real(command)),
            Some(shown) => {
                let masked = |text: &str| VARYING.replace_all(text.trim_end(), "…").into_owned();
                self.repeat(command, shown, |printed| masked(printed) == masked(shown));
            }
            None => self.repeat(command, "", |_| true),
        }
    }

    /// A job in the background may not have come so far yet. Without one, the first answer is the last.
    #[track_caller]
    fn repeat(&mut self, command: &str, shown: &str, is_right: impl Fn(&str) -> bool) {
        let (started, real) = (Instant::now(), self.made_real(command));
        self.unused.retain(|name| !real.contains(name));
        for attempt in 0.. {
            let mut process = self.start(&real);
            let ended = wait_for(command, || match process.child.try_wait().unwrap() {
                None => is_ready(&real, &process.stdout()).then_some(None),
                ended => Some(ended),
            });
            let printed = process.stdout();
            let Some(status) = ended else {
                self.background.push(Background(process));
                return assert!(shown.is_empty(), "`{real}` does not end");
            };
            let report = format!("`{real}` ended with {status} and printed:\n{printed}\nThe page has:\n{shown}");
            assert_eq!(status.success(), !matches("(?m)^(error:|FAILED) ", shown), "{report}");
            if is_right(&printed) {
                return;
            }
            if attempt == 0 {
                println!("{report}");
            }
            assert!(!self.background.is_empty() && started.elapsed() < PATIENCE, "{report}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    #[track_caller]
    fn made_real(&self, text: &str) -> String {
        let mut text = self.replacements.iter().fold(text.to_owned(), |text, (shown, real)| text.replace(shown, real));
        let port =
            |Background(process): &Background| Some(READY.captures(&process.stdout())?.get(1)?.as_str().to_owned());
        let port = self.background.iter().rev().find_map(port);
        let others =
            OWN_ADDRESSES.iter().filter(|_| port.is_some()).fold(text.clone(), |text, own| text.replace(own, ""));
        assert!(!matches(OTHER_ADDRESSES, &others), "the page's test must replace an address in: {text}");
        for (own, port) in OWN_ADDRESSES.iter().zip(port.iter().cycle()) {
            text = text.replace(own, &format!("localhost:{port}"));
        }
        text
    }

    /// Standard error goes where standard output does, as on a terminal.
    fn start(&self, command: &str) -> Process {
        let built = Path::new(BINARY).parent().unwrap().display();
        let command = Regex::new(r" &( +#.*)?$").unwrap().replace(command, "");
        let example = Regex::new(r"cargo run (?:--release )?--example (\w+)(?: -- )?").unwrap();
        let command = example.replace(&command, format!("'{built}'/examples/$1 "));
        let mut shell = self.sandbox.program("bash");
        shell.args(["-eo", "pipefail", "-c", &format!("exec 2>&1; PATH='{built}':$PATH\n{}{command}", self.prelude)]);
        let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
        shell.env("CURL_HOME", self.sandbox.path("")).env("DOWNPOUR_LISTEN", "127.0.0.1:0").env("DOWNPOUR_HOST", host);
        self.sandbox.spawn(with_python(&mut shell).process_group(0))
    }
}

/// A supervisor has no HTTP address of its own to announce.
fn is_ready(command: &str, printed: &str) -> bool {
    READY.is_match(printed) || command.contains("downpour supervisor") && printed.contains(" slots, and listens on ")
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop();
        if !std::thread::panicking() {
            assert_eq!(self.blocks.front().map(|block| &block.place), None, "nothing runs this block");
            assert_eq!(self.unused, [""; 0], "no command uses these");
        }
    }
}

/// A command that Ctrl-C must end well when this is dropped.
struct Background(Process);

impl Drop for Background {
    fn drop(&mut self) {
        let (child, started) = (&mut self.0.child, Instant::now());
        // SAFETY: `kill` touches no memory, and the group is that of our own child.
        unsafe { libc::kill(-(child.id() as i32), libc::SIGINT) };
        while child.try_wait().unwrap().is_none() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(3));
        }
        let has_ended_well = child.try_wait().unwrap().is_some_and(|status| status.success());
        println!("{}", self.0.stdout());
        assert!(has_ended_well || std::thread::panicking(), "Ctrl-C did not end that well");
    }
}
