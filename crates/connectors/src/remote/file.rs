//! Reads one version of an object as if it were a file. A broken connection is taken up again where it broke.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use downpour_engine::Result;

use super::store::{Attempt, Body, Store};
use super::{Object, Remote};
use crate::outage::Failure;

/// Reading on through this much costs less than another request.
const SKIP_BYTES_MAX: u64 = 1 << 20;

pub(crate) struct RemoteFile {
    remote: Arc<Remote>,
    pub object: Object,
    position: u64,
    body: Option<Body>,
    /// What has arrived and is not read yet, and where in the object it starts.
    held: Bytes,
    held_at: u64,
}

impl RemoteFile {
    /// `None` if there is no such object.
    pub fn open(remote: &Arc<Remote>, key: &str) -> Result<Option<Self>> {
        let opened = remote.persist("read", key, |store| store.get(key, 0, None))?;
        Ok(opened.map(|(object, body)| Self {
            remote: Arc::clone(remote),
            object,
            position: 0,
            body: Some(body),
            held: Bytes::new(),
            held_at: 0,
        }))
    }

    /// Makes `held` start at the position, with at least a byte. Returns `false` if the object is no longer there.
    fn fill(&mut self, store: &dyn Store) -> Attempt<bool> {
        // Servers close a connection that has waited for the job too long, which is no outage.
        let mut is_fresh = false;
        loop {
            let end = self.held_at + self.held.len() as u64;
            if (self.held_at..end).contains(&self.position) {
                self.held.advance((self.position - self.held_at) as usize);
                self.held_at = self.position;
                return Ok(true);
            }
            let is_near = (end..end + SKIP_BYTES_MAX).contains(&self.position);
            let Some(mut body) = self.body.take().filter(|_| is_near) else {
                let opened = store.get(&self.object.key, self.position, Some(&self.object.version))?;
                let Some((_, body)) = opened else { return Ok(false) };
                (self.body, self.held, self.held_at, is_fresh) = (Some(body), Bytes::new(), self.position, true);
                continue;
            };
            match body.next().unwrap_or_else(|| Err(Failure::Passing("the answer was cut short".into()))) {
                Ok(bytes) => (self.body, self.held, self.held_at) = (Some(body), bytes, end),
                Err(Failure::Passing(_)) if !is_fresh => {}
                Err(failure) => return Err(failure),
            }
        }
    }
}

impl Read for RemoteFile {
    /// Fills the buffer, as the network's pieces would make very small chunks. An error holds the engine's.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (remote, key, mut filled) = (Arc::clone(&self.remote), self.object.key.clone(), 0);
        while filled < buffer.len() && self.position < self.object.length {
            if !remote.persist("read", &key, |store| self.fill(store)).map_err(io::Error::other)? {
                return Err(io::Error::new(ErrorKind::NotFound, "it was removed or replaced while it was read"));
            }
            let length = self.held.len().min(buffer.len() - filled);
            buffer[filled..filled + length].copy_from_slice(&self.held[..length]);
            (filled, self.position) = (filled + length, self.position + length as u64);
        }
        // Reaching the end of the answer frees its connection for another request.
        if let Some(mut body) = self.body.take_if(|_| self.held_at + self.held.len() as u64 == self.object.length) {
            body.next();
        }
        Ok(filled)
    }
}

impl Seek for RemoteFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(by) => self.object.length.checked_add_signed(by),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
