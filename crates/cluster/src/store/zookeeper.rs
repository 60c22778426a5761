//! A member of ZooKeeper 3.6 or later.
//!
//! A key is the node `PREFIX/_FOLDER/_NAME`, percent-encoded, and its revision is the zxid of its last change. But a
//! transaction can check only a node's version, which starts again when the node is made anew. So each deletion also
//! raises the version of the prefix's node, and each transaction checks that.
//!
//! New nodes get the ACL of the prefix's node.

use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use downpour_engine::Error as SetupError;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use url::form_urlencoded;
use zookeeper_client::{
    Acl, Acls, AddWatchMode, Client, CreateMode, Error, EventType, MultiReadResult, MultiWriteError, Stat, TlsOptions,
};

use super::address::Address;
use super::replicated::{Member, Members, Snapshot, WATCH_SILENCE_MAX};
use super::{Entry, Result, StoreError, Write, split, start_of};
use crate::tls::{self, TlsFiles};

/// No node belongs to a session, so this only says when the client gives up on a silent member.
const SESSION_TIMEOUT: Duration = Duration::from_secs(20);
const ANY_VERSION: i32 = -1;

/// The client's tasks run on a thread of their own, so that a caller may be on any other runtime or none.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime for ZooKeeper's client");
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("zookeeper".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).expect("a thread for ZooKeeper's client");
    handle
});

#[derive(Clone)]
struct ZooKeeper {
    host: String,
    prefix: String,
    tls: Option<TlsOptions>,
    /// Empty after a failure. The client would reconnect by itself, but backs off for longer than a call may take.
    session: Arc<Mutex<Option<Arc<Session>>>>,
}

struct Session {
    client: Client,
    prefix: String,
    acl: Vec<Acl>,
}

pub(super) fn members(address: &Address, files: Option<&TlsFiles>) -> Result<Members, SetupError> {
    let tls = files.map(tls_options).transpose()?;
    let member = |host: &String| {
        // The client panics at a name that no certificate can bear.
        tls.as_ref().map(|_| tls::server_name(host)).transpose()?;
        let (host, prefix) = (host.clone(), address.prefix.clone());
        Ok(Box::new(ZooKeeper { host, prefix, tls: tls.clone(), session: Arc::default() }) as Box<dyn Member>)
    };
    address.members.iter().map(member).collect()
}

fn tls_options(files: &TlsFiles) -> Result<TlsOptions, SetupError> {
    files.check()?;
    // The client takes the process's provider, and panics if a program links two and has chosen none.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let options = || -> Result<_, Box<dyn std::error::Error>> {
        let [authority, certificate, key] =
            [&files.authority, &files.certificate, &files.key].map(std::fs::read_to_string);
        Ok(TlsOptions::new().with_pem_ca(&authority?)?.with_pem_identity(&certificate?, &key?)?)
    };
    options().map_err(|error| SetupError::new(format!("cannot use the TLS files for ZooKeeper: {error}")))
}

/// The underscore makes names such as "" and ".." legal.
fn encode(name: &str) -> String {
    std::iter::once("_").chain(form_urlencoded::byte_serialize(name.as_bytes())).collect()
}

fn decode(node: &str) -> Option<String> {
    Some(form_urlencoded::parse(node.strip_prefix('_')?.as_bytes()).next()?.0.into_owned())
}

fn entry(key: String, data: Vec<u8>, stat: &Stat) -> Entry {
    Entry { key, value: data.into(), revision: stat.mzxid as u64 }
}

fn unless_missing<T>(found: Result<T, Error>) -> Result<Option<T>, Error> {
    match found {
        Err(Error::NoNode) => Ok(None),
        found => found.map(Some),
    }
}

impl ZooKeeper {
    async fn session(&self) -> Result<Arc<Session>, Error> {
        if let Some(session) = self.session.lock().clone() {
            return Ok(session);
        }
        let connector = Client::connector().with_session_timeout(SESSION_TIMEOUT).with_fail_eagerly();
        let client = match self.tls.clone() {
            Some(tls) => connector.with_tls(tls).secure_connect(&self.host).await?,
            None => connector.connect(&self.host).await?,
        };
        let acl = loop {
            match unless_missing(client.get_acl(&self.prefix).await)? {
                Some((acl, _)) => break acl,
                None => client.mkdir(&self.prefix, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?,
            }
        };
        let session = Arc::new(Session { client, prefix: self.prefix.clone(), acl });
        Ok(self.session.lock().get_or_insert(session).clone())
    }

    fn run<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send>(
        &self,
        limit: Duration,
        action: impl FnOnce(Arc<Session>) -> F + Send + 'static,
    ) -> Result<T> {
        let (member, (sender, outcome)) = (self.clone(), mpsc::channel());
        let task = RUNTIME.spawn(async move {
            let _ = sender.send(async { action(member.session().await?).await }.await);
        });
        outcome.recv_timeout(limit).unwrap_or(Err(Error::Timeout)).map_err(|error| {
            task.abort();
            self.session.lock().take();
            match error {
                Error::NoAuth | Error::InvalidAcl | Error::QuotaExceeded | Error::Unimplemented => StoreError::Refused(
                    format!("{error}; it needs ZooKeeper 3.6 or later, and all rights on the prefix"),
                ),
                Error::NoHosts => {
                    StoreError::Unavailable("no session: it is down, has no leader, or TLS failed".into())
                }
                Error::Timeout => StoreError::Unavailable("no answer in time".into()),
                error => StoreError::Unavailable(error.to_string()),
            }
        })
    }
}

impl Session {
    fn folder(&self, folder: &str) -> String {
        format!("{}/{}", self.prefix, encode(folder))
    }

    fn node(&self, key: &str) -> String {
        let (folder, name) = split(key);
        format!("{}/{}", self.folder(folder), encode(name))
    }

    /// Makes the reads that follow current. A `sync` would not, as a deposed leader answers it too; a transaction
    /// needs a majority even if it changes nothing.
    async fn catch_up(&self) -> Result<(), Error> {
        let mut nothing = self.client.new_multi_writer();
        nothing.add_check_version(&self.prefix, ANY_VERSION)?;
        Ok(nothing.commit().await.map(drop)?)
    }

    async fn read(&self, keys: Vec<String>) -> Result<Snapshot, Error> {
        self.catch_up().await?;
        let mut reader = self.client.new_multi_reader();
        reader.add_get_data(&self.prefix)?;
        keys.iter().try_for_each(|key| reader.add_get_data(&self.node(key)))?;
        let mut snapshot = Snapshot::default();
        for (key, found) in std::iter::once(String::new()).chain(keys).zip(reader.commit().await?) {
            let found = match found {
                MultiReadResult::Data { data, stat } => {
                    snapshot.versions.insert(key.clone(), stat.version);
                    Some(entry(key.clone(), data, &stat))
                }
                MultiReadResult::Error { err } if err != Error::NoNode || key.is_empty() => return Err(err),
                _ => None,
            };
            snapshot.entries.insert(key, found);
        }
        snapshot.entries.remove("");
        Ok(snapshot)
    }

    async fn list(&self, folder: String) -> Result<Vec<Entry>, Error> {
        self.catch_up().await?;
        let children = unless_missing(self.client.list_children(&self.folder(&folder)).await)?.unwrap_or_default();
        let keys = children.iter().filter_map(|child| Some(start_of(&folder) + &decode(child)?));
        // Each request is sent when its future is made, so these overlap.
        let reads: Vec<_> = keys.map(|key| (self.node(&key), key)).collect();
        let reads: Vec<_> = reads.iter().map(|(node, key)| (self.client.get_data(node), key)).collect();
        let mut entries = Vec::new();
        for (read, key) in reads {
            entries.extend(unless_missing(read.await)?.map(|(data, stat)| entry(key.clone(), data, &stat)));
        }
        Ok(entries)
    }

    async fn commit(
        &self,
        keys: Vec<(String, Option<i32>)>,
        deletions: i32,
        writes: Vec<Write>,
    ) -> Result<bool, Error> {
        let options = CreateMode::Persistent.with_acls(Acls::new(&self.acl));
        let mut writer = self.client.new_multi_writer();
        writer.add_check_version(&self.prefix, deletions)?;
        for (key, version) in &keys {
            let node = self.node(key);
            match (writes.iter().find(|write| write.key() == key), *version) {
                (Some(Write::Put(_, value)), None) => writer.add_create(&node, value, &options)?,
                (Some(Write::Put(_, value)), version) => writer.add_set_data(&node, value, version)?,
                (Some(Write::Delete(_)), Some(version)) => {
                    writer.add_delete(&node, Some(version))?;
                    writer.add_set_data(&self.prefix, &[], None)?;
                }
                (None, Some(version)) => writer.add_check_version(&node, version)?,
                // The only way to demand that a node is absent.
                (_, None) => {
                    writer.add_create(&node, &[], &options)?;
                    writer.add_delete(&node, None)?;
                }
            }
        }
        match writer.commit().await {
            Ok(_) => Ok(true),
            Err(MultiWriteError::OperationFailed { source: Error::BadVersion | Error::NodeExists, .. }) => Ok(false),
            Err(MultiWriteError::OperationFailed { source: Error::NoNode, .. }) => {
                for (key, _) in &keys {
                    self.client.mkdir(&self.folder(split(key).0), &options).await?;
                }
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Member for ZooKeeper {
    fn read(&self, keys: &[&str], limit: Duration) -> Result<Snapshot> {
        let keys = keys.iter().map(|key| key.to_string()).collect();
        self.run(limit, async move |session| session.read(keys).await)
    }

    fn list(&self, folder: &str, limit: Duration) -> Result<Vec<Entry>> {
        let folder = folder.to_owned();
        self.run(limit, async move |session| session.list(folder).await)
    }

    fn commit(&self, unchanged: &Snapshot, writes: &[Write], limit: Duration) -> Result<bool> {
        let keys = unchanged.entries.keys().map(|key| (key.clone(), unchanged.versions.get(key).copied())).collect();
        let (deletions, writes) = (unchanged.versions[""], writes.to_vec());
        self.run(limit, async move |session| session.commit(keys, deletions, writes).await)
    }

    fn watch(&self, folder: &str, wake: &dyn Fn() -> bool) -> Result<()> {
        let folder = folder.to_owned();
        let mut watcher = self.run(WATCH_SILENCE_MAX, async move |session| {
            let watcher = session.client.watch(&session.folder(&folder), AddWatchMode::PersistentRecursive).await?;
            Ok((watcher, session))
        })?;
        // This is the watch's own thread, which is on no runtime.
        RUNTIME.block_on(async {
            while wake() {
                match tokio::time::timeout(WATCH_SILENCE_MAX, watcher.0.changed()).await {
                    Ok(event) if event.event_type == EventType::Session => {
                        self.session.lock().take();
                        return Err(StoreError::Unavailable("the session broke".into()));
                    }
                    Ok(_) => {}
                    Err(_) => break,
                }
            }
            Ok(())
        })
    }
}
