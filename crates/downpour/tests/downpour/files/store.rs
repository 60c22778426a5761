//! A place for files, as a client other than downpour sees it.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use parking_lot::Mutex;

use crate::server::Restart;
use crate::suites::sinks::{Delivery, Destination};
use crate::suites::sources::{Origin, Receipt};
use crate::suites::{Mistake, Row, Table};
use crate::support::{Process, Sandbox};

pub trait Store: Sync {
    fn url(&self, key: &str) -> String;

    /// What follows `path` among a connector's properties, from the comma on.
    fn access(&self) -> String {
        String::new()
    }

    /// Adds `--checkpoint`, and what that needs.
    fn keep_checkpoints(&self, key: &str, command: &mut Command) {
        command.args(["--checkpoint", &self.url(key)]);
    }

    /// The keys of all files below a folder, in any order.
    fn list(&self, folder: &str) -> Vec<String>;

    fn get(&self, key: &str) -> Vec<u8>;

    /// The file appears whole.
    fn put(&self, key: &str, bytes: &[u8]);

    fn server(&self) -> Option<&dyn Restart>;

    /// Properties that can be neither read nor written with, and what the error must say.
    fn mistakes(&self, dead_address: &str) -> Vec<(String, &'static str)>;

    fn properties(&self, key: &str) -> String {
        format!("path = '{}'{}", self.url(key), self.access())
    }

    /// The files below a folder that readers do not skip, from that folder, sorted.
    fn visible(&self, folder: &str) -> Vec<String> {
        let names = self.list(folder).into_iter().map(|key| key[folder.len() + 1..].to_owned());
        let mut names: Vec<_> =
            names.filter(|name| !name.split('/').any(|part| part.starts_with(['.', '_']))).collect();
        names.sort();
        names
    }

    fn hidden(&self, folder: &str) -> Vec<String> {
        self.list(folder).into_iter().filter(|key| key.contains("/.")).collect()
    }

    /// The visible files' text, by name.
    fn texts(&self, folder: &str) -> Vec<(String, String)> {
        let text = |name: &str| String::from_utf8(self.get(&format!("{folder}/{name}"))).unwrap();
        self.visible(folder).into_iter().map(|name| (name.clone(), text(&name))).collect()
    }

    fn text(&self, folder: &str) -> String {
        self.texts(folder).into_iter().map(|(_, text)| text).collect()
    }
}

/// A folder's name that no other test has.
pub fn unique(purpose: &str) -> String {
    format!("{purpose}-{:08x}", fastrand::u32(..))
}

pub struct Disk(pub Sandbox);

impl Store for Disk {
    fn url(&self, key: &str) -> String {
        self.0.path(key).display().to_string()
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.path(folder)).into_iter().flatten().flatten();
        let below = |entry: fs::DirEntry| {
            let key = format!("{folder}/{}", entry.file_name().to_str().unwrap());
            if entry.path().is_dir() { self.list(&key) } else { vec![key] }
        };
        entries.flat_map(below).collect()
    }

    fn get(&self, key: &str) -> Vec<u8> {
        fs::read(self.0.path(key)).unwrap()
    }

    fn put(&self, key: &str, bytes: &[u8]) {
        let hidden = Path::new(key).with_file_name(".putting");
        self.0.write(hidden.to_str().unwrap(), bytes);
        fs::rename(self.0.path(hidden.to_str().unwrap()), self.0.path(key)).unwrap();
    }

    fn server(&self) -> Option<&dyn Restart> {
        None
    }

    fn mistakes(&self, _: &str) -> Vec<(String, &'static str)> {
        self.put("file", b"");
        vec![(self.properties("file/below"), "Not a directory")]
    }
}

/// FileInput and FileOutput with JSON Lines in a store, for the suites.
pub struct Files<'a> {
    store: &'a dyn Store,
    /// A published file never changes, and the suites look often.
    seen: Mutex<HashMap<String, String>>,
}

impl<'a> Files<'a> {
    pub fn new(store: &'a dyn Store) -> Self {
        Self { store, seen: Mutex::default() }
    }
}

fn sink(properties: &str) -> String {
    format!("SERDE JsonSerDe SINK FileOutput PROPERTIES ({properties})")
}

fn source(properties: &str) -> String {
    format!("SOURCE FileInput PROPERTIES ({properties}, follow = 'true', pollInterval = '25ms')")
}

impl Destination for Files<'_> {
    fn delivery(&self) -> Delivery {
        Delivery::Appends
    }

    fn create(&self, table: &Table) -> String {
        sink(&self.store.properties(&table.name))
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        self.store.text(&table.name).lines().map(|line| table.parse_json(line)).collect()
    }

    fn read_without_waiting(&self, table: &Table) -> Vec<Row> {
        let (mut seen, mut rows) = (self.seen.lock(), Vec::new());
        for name in self.store.visible(&table.name) {
            let read = |key: &String| String::from_utf8(self.store.get(key)).unwrap();
            let text = seen.entry(format!("{}/{name}", table.name)).or_insert_with_key(read);
            rows.extend(text.lines().map(|line| table.parse_json(line)));
        }
        rows
    }

    fn server(&self) -> Option<&dyn Restart> {
        self.store.server()
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        let (mut mistakes, file) = (self.store.mistakes(dead_address), format!("{}-file", table.name));
        self.store.put(&file, b"mine");
        mistakes.push((self.store.properties(&file), "is a file, but FileOutput writes to a folder"));
        mistakes
            .iter()
            .map(|(wrong, complaint)| Mistake { clause: sink(wrong), complaint: (*complaint).into() })
            .collect()
    }
}

impl Origin for Files<'_> {
    fn receipt(&self) -> Receipt {
        Receipt::ExactlyOnce
    }

    fn create(&self, name: &str) -> String {
        self.store.put(&format!("{name}/_keep"), b"");
        source(&self.store.properties(name))
    }

    fn send(&self, name: &str, records: &[String], _: &mut Process) {
        self.store.put(&format!("{name}/{}.json", unique("rows")), (records.join("\n") + "\n").as_bytes());
    }

    fn server(&self) -> Option<&dyn Restart> {
        self.store.server()
    }

    fn mistakes(&self, _: &str, dead_address: &str) -> Vec<Mistake> {
        let mistakes = self.store.mistakes(dead_address).into_iter();
        mistakes.map(|(wrong, complaint)| Mistake { clause: source(&wrong), complaint: complaint.into() }).collect()
    }
}
