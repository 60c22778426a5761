//! HDFS, over its own RPC protocol.
//!
//! A file is written under a name of its own and then renamed, so that it appears whole, no attempt meets the lease of
//! an earlier one, and of several rivals the name node picks one.

use bytes::Bytes;
use downpour_engine::{Error, Result};
use downpour_kerberos::Identity;
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use hdfs_native_object_store::HdfsObjectStore;

use super::objects::{self, GREETING_TIME_MAX, causes, wait, wait_up_to};
use super::site::Options;
use super::store::{self, Attempt, Body, Creation, Listed, Object, Parts, Store};
use crate::outage::Failure;

const DEFAULT_PORT: u16 = 8020;
/// The client only goes round the name nodes. Waiting is left to the caller, which tells the user.
const QUICK_FAILOVER: [(&str, &str); 3] = [
    ("dfs.client.failover.max.attempts", "4"),
    ("dfs.client.failover.sleep.base.millis", "10"),
    ("dfs.client.failover.sleep.max.millis", "20"),
];
/// What a name node throws while it starts, fails over or lacks data nodes.
const PASSING: [&str; 8] = [
    "IOException",
    "LeaseExpiredException",
    "NotReplicatedYetException",
    "ObserverRetryOnActiveException",
    "RecoveryInProgressException",
    "RetriableException",
    "SafeModeException",
    "StandbyException",
];

pub(super) struct Hdfs {
    client: Client,
    reader: HdfsObjectStore,
}

impl Hdfs {
    pub fn new(authority: &str, options: &Options) -> Result<Self> {
        let runtime = objects::runtime()?.handle();
        // The client would meet the same faults, and say less about them.
        options.kerberos.iter().try_for_each(Identity::check)?;
        let Identity { principal, keytab } = options.kerberos.clone().unwrap_or_default();
        let build = |url: String| {
            let secure = options.kerberos.as_ref().map(|_| ("hadoop.security.authentication", "kerberos"));
            let config =
                QUICK_FAILOVER.into_iter().chain(secure).map(|(key, value)| (key.to_owned(), value.to_owned()));
            let builder = ClientBuilder::new().with_url(url).with_io_runtime(runtime.clone());
            let builder = builder.with_config(config.chain(options.hadoop.clone()));
            let builder = principal.iter().fold(builder, ClientBuilder::with_kerberos_principal);
            let builder =
                keytab.iter().map(|file| file.to_string_lossy()).fold(builder, ClientBuilder::with_kerberos_keytab);
            options.user.iter().fold(builder, ClientBuilder::with_user).build()
        };
        let client = build(format!("hdfs://{authority}/")).or_else(|error| match error {
            // It is no name service, so it is a host.
            HdfsError::InvalidArgument(_) if !authority.is_empty() && !authority.contains(':') => {
                build(format!("hdfs://{authority}:{DEFAULT_PORT}/"))
            }
            error => Err(error),
        });
        let client = client.map_err(|error| Error::new(error.to_string()))?;
        Ok(Self { reader: HdfsObjectStore::new(client.clone()), client })
    }

    fn write(&self, key: &str, pieces: impl Iterator<Item = Result<Bytes>>) -> Attempt<()> {
        let options = WriteOptions::default().overwrite(true);
        let mut writer = wait(self.client.create(&absolute(key), options))?.map_err(failure)?;
        let write = || {
            for piece in pieces {
                let piece = piece?;
                for part in store::parts(0..piece.len() as u64) {
                    wait(writer.write_bytes(piece.slice(part.start as usize..part.end as usize)))?.map_err(failure)?;
                }
            }
            // The data nodes sync the last block before they acknowledge it.
            wait(writer.close())?.map_err(failure)
        };
        write().inspect_err(|_| _ = self.remove(key))
    }

    /// `None` if there is nothing at `from`, and else whether the name `to` was free or could be taken over.
    fn move_to(&self, from: &str, to: &str, overwrite: bool) -> Attempt<Option<bool>> {
        match wait(self.client.rename(&absolute(from), &absolute(to), overwrite))? {
            Err(HdfsError::AlreadyExists(_)) if !overwrite => Ok(Some(false)),
            outcome => Ok(found(outcome)?.map(|()| true)),
        }
    }

    fn holds(&self, key: &str, pieces: &[Bytes]) -> Attempt<bool> {
        let Some((_, body)) = self.get(key, 0, None)? else { return Ok(false) };
        Ok(body.collect::<Attempt<Vec<_>>>()?.iter().flatten().eq(pieces.iter().flatten()))
    }
}

impl Store for Hdfs {
    fn check(&self, folder: &str) -> Attempt<()> {
        found(wait_up_to(GREETING_TIME_MAX, self.client.get_file_info(&absolute(folder)))?).map(drop)
    }

    fn list(&self, folder: &str, prefix: &str, enough: usize) -> Attempt<Listed> {
        let (statuses, mut listed) = (self.client.list_status_iter(&absolute(folder), false), Listed::default());
        while let Some(status) = found(wait(statuses.next())?.transpose())?.flatten() {
            let FileStatus { path, length, modification_time, isdir, .. } = status;
            let key = path.trim_start_matches('/').to_owned();
            // A file is listed as its own content.
            if key == folder || !key.rsplit('/').next().is_some_and(|name| name.starts_with(prefix)) {
                continue;
            }
            if isdir {
                listed.folders.push(key);
            } else {
                // As the reader spells it.
                let version = format!("{modification_time:x}-{length:x}");
                listed.objects.push(Object { key, length: length as u64, modified_millis: modification_time, version });
            }
            if listed.objects.len() + listed.folders.len() >= enough {
                break;
            }
        }
        Ok(listed)
    }

    fn head(&self, key: &str) -> Attempt<Option<Object>> {
        objects::head(&self.reader, key, classify)
    }

    fn get(&self, key: &str, offset: u64, version: Option<&str>) -> Attempt<Option<(Object, Body)>> {
        objects::get(&self.reader, key, offset, version, classify)
    }

    fn upload(&self, key: &str, parts: Parts) -> Attempt<()> {
        let partial = partial(key, &format!("{:016x}", fastrand::u64(..)));
        self.write(&partial, parts)?;
        let moved = self.move_to(&partial, key, true).inspect_err(|_| _ = self.remove(&partial))?;
        moved.map(drop).ok_or_else(|| Error::new("it was removed while it was written").into())
    }

    fn create(&self, key: &str, creation: &mut Creation) -> Attempt<bool> {
        let partial = partial(key, &creation.nonce);
        if !creation.is_in_doubt {
            self.write(&partial, creation.pieces.iter().cloned().map(Ok))?;
        }
        let was_in_doubt = std::mem::replace(&mut creation.is_in_doubt, true);
        match self.move_to(&partial, key, false)? {
            Some(true) => Ok(true),
            Some(false) => self.remove(&partial).map(|()| false),
            None => Ok(was_in_doubt && self.holds(key, &creation.pieces)?),
        }
    }

    fn rename(&self, from: &str, to: &str) -> Attempt<bool> {
        // A missing folder and a missing file are the same exception.
        if self.move_to(from, to, true)?.is_some() {
            return Ok(true);
        }
        if self.head(from)?.is_none() {
            return Ok(false);
        }
        let folder = to.rsplit_once('/').map_or("", |(folder, _)| folder);
        wait(self.client.mkdirs(&absolute(folder), 0o755, true))?.map_err(failure)?;
        Ok(self.move_to(from, to, true)?.is_some())
    }

    fn remove(&self, key: &str) -> Attempt<()> {
        wait(self.client.delete(&absolute(key), false))?.map(drop).map_err(failure)
    }

    fn remove_folder(&self, key: &str) -> Attempt<()> {
        wait(self.client.delete(&absolute(key), true))?.map(drop).map_err(failure)
    }
}

fn absolute(key: &str) -> String {
    format!("/{key}")
}

/// A hidden name beside `key`, which starts as that of a hidden `key` does.
fn partial(key: &str, nonce: &str) -> String {
    let (folder, name) = key.rsplit_once('/').unwrap_or(("", key));
    super::join(folder, &format!(".{}.{nonce}.partial", name.trim_start_matches('.')))
}

fn found<T>(outcome: hdfs_native::Result<T>) -> Attempt<Option<T>> {
    match outcome {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        Err(HdfsError::RPCError(class, _)) if class == "java.io.FileNotFoundException" => Ok(None),
        outcome => outcome.map(Some).map_err(failure),
    }
}

fn classify(error: object_store::Error) -> Failure {
    let own = causes(&error).find_map(|cause| cause.downcast_ref());
    own.map_or_else(|| Error::new(error.to_string()).into(), judge)
}

fn failure(error: HdfsError) -> Failure {
    judge(&error)
}

fn judge(error: &HdfsError) -> Failure {
    match error {
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            // A stack trace follows the first line.
            let (class, message) = (class.rsplit('.').next().unwrap_or(class), message.lines().next().unwrap_or(class));
            match class {
                _ if PASSING.contains(&class) => Failure::Passing(message.into()),
                "AccessControlException" => {
                    Error::new(message).hint("the property \"user\" or HADOOP_USER_NAME says who asks").into()
                }
                _ => Error::new(format!("{class}: {message}")).into(),
            }
        }
        // A ticket that has run out may be one that the KDC could not renew.
        HdfsError::GSSAPIError(_, minor, text) => {
            Failure::Passing(downpour_kerberos::Failure::of_status(0, *minor, text.clone()).error.message)
        }
        HdfsError::IOError(error) => Failure::Passing(error.to_string()),
        HdfsError::BlocksNotFound(_)
        | HdfsError::DataTransferError(_)
        | HdfsError::ErasureCodingError(_)
        | HdfsError::InternalError(_)
        | HdfsError::OperationFailed(_) => Failure::Passing(error.to_string()),
        _ => Error::new(error.to_string().lines().next().unwrap_or_default()).into(),
    }
}
