//! Checkpoint storage at an `s3://` or `hdfs://` URL.

use std::fmt;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use downpour_engine::checkpoint::Storage;
use downpour_engine::job::Notify;
use downpour_engine::{Error, Result};
use downpour_formats::Properties;

use super::{Kind, Remote, RemoteFile, Site, join};

/// A write that has lain unfinished for this long was cut short by a crash.
const PARTIAL_AGE_MAX: Duration = Duration::from_secs(3600);
/// An empty object, written twice to see whether the server refuses the second write.
const PROBE: &str = "lock";

/// A place for checkpoints on S3 or HDFS. Its query takes the properties that are no secrets, as in
/// `s3://bucket/job?region=eu-west-1`.
#[derive(Clone)]
pub struct CheckpointUrl {
    text: String,
    site: Box<Site>,
}

impl CheckpointUrl {
    /// Does no I/O. No error repeats the URL, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let (url, query) = text.split_once('?').unwrap_or((text, ""));
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let pairs: Vec<(String, String)> = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        let is_secret =
            |key: &str| key != "keytab" && ["key", "token"].iter().any(|word| key.to_ascii_lowercase().contains(word));
        if pairs.iter().any(|(key, _)| is_secret(key)) {
            return Err(Error::new("the checkpoint's URL holds a key, where others could see it")
                .hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead"));
        }
        let mut properties = Properties::new("the checkpoint", pairs, Vec::new());
        let site = Site::new("URL", url, &mut properties).and_then(|site| properties.finish().map(|()| site));
        let site = site.map_err(|error| Error {
            message: error.message.replace("the property \"URL\" of the checkpoint", "the checkpoint"),
            hint: error.hint,
        })?;
        Ok(Self { text: text.into(), site: Box::new(site) })
    }

    /// Connects, for a job to keep its checkpoints there. `notify` hears of outages, which are waited out.
    pub fn open(&self, notify: Notify) -> Result<Arc<dyn Storage>> {
        let storage = self.connect(notify, true)?;
        // Older servers take a conditional write for a plain one, and then nothing would fence a stale process.
        if self.site.kind == Kind::S3 && storage.create(PROBE, Vec::new())? && storage.create(PROBE, Vec::new())? {
            storage.delete(PROBE)?;
            return Err(Error::new(format!("the server of {} ignores conditional writes", storage.location()))
                .hint("checkpoints need If-None-Match on PutObject: upgrade the server, or keep them elsewhere"));
        }
        Ok(Arc::new(storage))
    }

    /// Connects, to read only.
    pub fn open_to_read(&self, notify: Notify) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(self.connect(notify, false)?))
    }

    fn connect(&self, notify: Notify, tidies: bool) -> Result<RemoteStorage> {
        let remote = self.site.connect()?;
        remote.watch(notify, || false);
        Ok(RemoteStorage { remote: Arc::new(remote), tidies })
    }
}

impl fmt::Display for CheckpointUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

struct RemoteStorage {
    remote: Arc<Remote>,
    tidies: bool,
}

impl RemoteStorage {
    fn key(&self, name: &str) -> String {
        join(&self.remote.site.key, name)
    }
}

impl Storage for RemoteStorage {
    fn location(&self) -> String {
        self.remote.site.url(&self.remote.site.key)
    }

    fn create(&self, name: &str, pieces: Vec<Bytes>) -> Result<bool> {
        self.remote.create(&self.key(name), pieces)
    }

    fn get(&self, name: &str) -> Result<Option<Bytes>> {
        let Some(mut file) = RemoteFile::open(&self.remote, &self.key(name))? else { return Ok(None) };
        let mut bytes = Vec::with_capacity(file.object.length as usize);
        match file.read_to_end(&mut bytes).map_err(std::io::Error::downcast::<Error>) {
            Ok(_) => Ok(Some(bytes.into())),
            Err(Ok(error)) => Err(error),
            // It has been deleted meanwhile.
            Err(Err(_)) => Ok(None),
        }
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for object in self.remote.list(&self.key(folder), "", usize::MAX)?.objects {
            let name = object.key.rsplit('/').next().unwrap_or_default();
            let age = (UNIX_EPOCH + Duration::from_millis(object.modified_millis)).elapsed().unwrap_or_default();
            if !name.starts_with('.') {
                names.push(join(folder, name));
            } else if self.tidies && name.ends_with(".partial") && age > PARTIAL_AGE_MAX {
                self.remote.remove(&object.key)?;
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.remote.remove(&self.key(name))
    }

    fn notify_with(&self, notify: &Notify) {
        self.remote.watch(Arc::clone(notify), || false);
    }
}
